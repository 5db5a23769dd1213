//! `status` as people read it.

use console::Style;
use keelctl_eks::{ClusterStatus, GroupStatus};

use super::table::table;
use super::text::safe;
use crate::{StackStatus, Status};

fn group_cells(group: &GroupStatus) -> Vec<String> {
    let mut cells = vec![format!("nodegroup/{}", group.name), group.status.clone()];
    if let (Some(min), Some(size), Some(max)) =
        (group.min_size, group.desired_capacity, group.max_size)
    {
        let ready = group.ready_nodes.map_or("?".to_owned(), |ready| ready.to_string());
        cells.extend([
            group.release.clone().unwrap_or_default(),
            format!("{ready}/{size} Ready ({min}-{max})"),
        ]);
    }
    cells.extend((group.actual_name != group.name).then(|| format!("as {}", group.actual_name)));
    cells.extend(group.newer_release.as_ref().map(|release| format!("newer AMI: {release}")));
    cells
}

fn support(cluster: &ClusterStatus) -> Option<String> {
    let (version, end) = (cluster.version.as_ref()?, cluster.end_of_support.as_ref()?);
    let standard_end = cluster.end_of_standard_support.as_ref().filter(|it| *it != end);
    let period = match standard_end {
        _ if cluster.extended_support => {
            format!("is in extended support, which costs more, until {end}")
        }
        Some(standard_end) => {
            format!("has standard support until {standard_end}, and extended until {end}")
        }
        None => format!("is supported until {end}, when EKS upgrades it"),
    };
    let newer = cluster.newer_version.as_ref().map(|it| format!(" The newest is {it}."));
    Some(format!("{version} {period}.{}", newer.unwrap_or_default()))
}

fn cluster(cluster: &ClusterStatus) -> String {
    let health = match cluster.healthy {
        _ if cluster.version.is_none() => Style::new().red().apply_to("does not exist"),
        true => Style::new().green().apply_to("healthy"),
        false => Style::new().red().apply_to("not healthy"),
    };
    let mut rows = Vec::new();
    if let Some(version) = &cluster.version {
        rows.push((
            vec!["control plane".to_owned(), cluster.status.clone(), version.clone()],
            cluster.issues.clone(),
        ));
    }
    rows.extend(cluster.node_groups.iter().map(|group| (group_cells(group), group.issues.clone())));
    for addon in &cluster.addons {
        rows.push((
            vec![format!("addon/{}", addon.name), addon.status.clone(), addon.version.clone()],
            addon.issues.clone(),
        ));
    }
    let has_newer_ami = cluster.node_groups.iter().any(|group| group.newer_release.is_some());
    let remarks = [
        support(cluster),
        has_newer_ami.then(|| "`apply --update-ami` moves nodes to a newer AMI.".to_owned()),
        match &cluster.stack_status {
            Some(status) if !["CREATE_COMPLETE", "UPDATE_COMPLETE"].contains(&status.as_str()) => {
                Some(format!("Its stack is {status}."))
            }
            None if cluster.version.is_some() => {
                Some("It was made by neither eksctl nor keelctl.".to_owned())
            }
            _ => None,
        },
        cluster
            .nodes_not_checked
            .as_ref()
            .map(|reason| format!("Nodes were not checked: {reason}.")),
    ];
    let remarks: String =
        remarks.iter().flatten().map(|remark| format!("  {}\n", safe(remark))).collect();
    let heading = Style::new()
        .bold()
        .apply_to(safe(&format!("cluster/{} ({})", cluster.name, cluster.region)));
    format!("{heading}: {health}\n{}{remarks}", table(&rows, "  "))
}

fn stack(stack: &StackStatus) -> String {
    let heading =
        Style::new().bold().apply_to(safe(&format!("stack/{} ({})", stack.name, stack.region)));
    let style = if stack.healthy { Style::new().green() } else { Style::new().red() };
    let reason: String =
        stack.reason.iter().map(|reason| format!("  {}\n", safe(reason))).collect();
    let outputs: Vec<_> = stack
        .outputs
        .iter()
        .map(|(key, value)| (vec![key.clone(), value.clone()], Vec::new()))
        .collect();
    format!("{heading}: {}\n{reason}{}", style.apply_to(safe(&stack.status)), table(&outputs, "  "))
}

pub fn status(status: &Status) -> String {
    let parts = status.clusters.iter().map(cluster).chain(status.stacks.iter().map(stack));
    let parts = parts.chain(status.other_clusters.iter().map(super::clouds::cluster));
    let parts = parts.chain(status.auto_scaling_groups.iter().map(super::groups::group));
    parts.collect::<Vec<_>>().join("\n")
}
