//! The status of an Auto Scaling group as people read it.

use console::Style;
use keelctl_asg::Status;
use keelctl_plan::count;

use super::table::table;
use super::text::safe;

pub(super) fn group(group: &Status) -> String {
    let heading =
        Style::new().bold().apply_to(safe(&format!("asg/{} ({})", group.name, group.region)));
    let (Some(min), Some(size), Some(max)) =
        (group.min_size, group.desired_capacity, group.max_size)
    else {
        return format!("{heading}: {}\n", Style::new().red().apply_to("does not exist"));
    };
    let health = match group.healthy {
        true => Style::new().green().apply_to("healthy"),
        false => Style::new().red().apply_to("not healthy"),
    };
    let mut cells =
        vec![group.status.clone(), format!("{}/{size} in service ({min}-{max})", group.in_service)];
    let template = group.launch_template.as_ref().zip(group.launch_template_version.as_ref());
    cells.extend(template.map(|(name, version)| format!("{name} version {version}")));
    cells.extend((group.old_instances > 0).then(|| count(group.old_instances, "old instance")));
    format!("{heading}: {health}\n{}", table(&[(cells, group.issues.clone())], "  "))
}
