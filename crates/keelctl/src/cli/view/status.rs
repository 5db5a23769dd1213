//! `status` as people read it.

use console::Style;
use keelctl_eks::{ClusterStatus, GroupStatus};
use keelctl_plan::count;

use super::table::{Row, pairs, table};
use super::text::safe;
use crate::{AutoScalingGroupStatus, OtherClusterStatus, StackStatus, Status};

fn heading(kind: &str, name: &str, region: &str) -> impl std::fmt::Display + use<> {
    Style::new().bold().apply_to(safe(&format!("{kind}/{name} ({region})")))
}

/// With no `is_healthy`, the thing does not exist.
fn health(is_healthy: Option<bool>) -> impl std::fmt::Display {
    match is_healthy {
        None => Style::new().red().apply_to("does not exist"),
        Some(true) => Style::new().green().apply_to("healthy"),
        Some(false) => Style::new().red().apply_to("not healthy"),
    }
}

fn indented<'a>(remarks: impl IntoIterator<Item = &'a String>) -> String {
    remarks.into_iter().map(|remark| format!("  {}\n", safe(remark))).collect()
}

fn not_checked(reason: &Option<String>) -> Option<String> {
    reason.as_ref().map(|reason| format!("Nodes were not checked: {reason}."))
}

fn control_plane(status: &str, version: &str, issues: &[String]) -> Row {
    (["control plane", status, version].map(str::to_owned).into(), issues.to_vec())
}

fn group_cells(group: &GroupStatus) -> Vec<String> {
    let mut cells = vec![format!("nodegroup/{}", group.name), group.status.clone()];
    if let (Some(min), Some(size), Some(max)) =
        (group.min_size, group.desired_capacity, group.max_size)
    {
        let ready = group.ready_nodes.map_or("?".to_owned(), |ready| ready.to_string());
        cells.extend([
            group.version.clone().unwrap_or_default(),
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
    let first =
        cluster.version.as_ref().map(|it| control_plane(&cluster.status, it, &cluster.issues));
    let mut rows = Vec::from_iter(first);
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
        not_checked(&cluster.nodes_not_checked),
    ];
    let insights =
        cluster.failing_insights.iter().map(|it| format!("An upgrade insight fails for {it}"));
    let remarks: Vec<String> = remarks.into_iter().flatten().chain(insights).collect();
    let heading = heading("cluster", &cluster.name, &cluster.region);
    let health = health(cluster.version.is_some().then_some(cluster.healthy));
    format!("{heading}: {health}\n{}{}", table(&rows, "  "), indented(&remarks))
}

fn stack(stack: &StackStatus) -> String {
    let heading = heading("stack", &stack.name, &stack.region);
    let style = if stack.healthy { Style::new().green() } else { Style::new().red() };
    let status = style.apply_to(safe(&stack.status));
    format!("{heading}: {status}\n{}{}", indented(&stack.reason), pairs(&stack.outputs, "  "))
}

fn other_cluster(cluster: &OtherClusterStatus) -> String {
    let heading = heading("cluster", &cluster.name, &cluster.location);
    if cluster.status == "ABSENT" {
        return format!("{heading}: {}\n", health(None));
    }
    let version = cluster.version.as_deref().unwrap_or_default();
    let mut rows = vec![control_plane(&cluster.status, version, &cluster.issues)];
    for pool in &cluster.node_pools {
        let sizes = pool.min_size.zip(pool.max_size).map(|(min, max)| format!("{min}-{max} nodes"));
        let cells = vec![
            format!("nodepool/{}", pool.name),
            pool.status.clone().unwrap_or_default(),
            pool.version.clone().unwrap_or_default(),
            pool.machine_type.clone(),
            sizes.unwrap_or_default(),
        ];
        rows.push((cells, Vec::new()));
    }
    let remark = indented(&not_checked(&cluster.nodes_not_checked));
    format!("{heading}: {}\n{}{remark}", health(Some(cluster.healthy)), table(&rows, "  "))
}

fn scaling_group(group: &AutoScalingGroupStatus) -> String {
    let heading = heading("asg", &group.name, &group.region);
    let Some(((min, max), size)) = group.min_size.zip(group.max_size).zip(group.desired_capacity)
    else {
        return format!("{heading}: {}\n", health(None));
    };
    let sizes = format!("{}/{size} in service ({min}-{max})", group.in_service);
    let mut cells = vec![group.status.clone(), sizes];
    let template = group.launch_template.as_ref().zip(group.launch_template_version.as_ref());
    cells.extend(template.map(|(name, version)| format!("{name} version {version}")));
    cells.extend((group.old_instances > 0).then(|| count(group.old_instances, "old instance")));
    let row = table(&[(cells, group.issues.clone())], "  ");
    format!("{heading}: {}\n{row}", health(Some(group.healthy)))
}

fn workload(it: &crate::WorkloadStatus) -> String {
    let heading = Style::new().bold().apply_to(safe(&format!("{} ({})", it.address, it.region)));
    if it.status == "absent" {
        return format!("{heading}: {}\n", health(None));
    }
    let cells = std::iter::once(it.status.clone()).chain(it.version.clone()).collect();
    format!(
        "{heading}: {}\n{}",
        health(Some(it.healthy)),
        table(&[(cells, it.issues.clone())], "  ")
    )
}

pub fn status(status: &Status) -> String {
    let parts = status.clusters.iter().map(cluster).chain(status.stacks.iter().map(stack));
    let parts = parts.chain(status.other_clusters.iter().map(other_cluster));
    let parts = parts.chain(status.auto_scaling_groups.iter().map(scaling_group));
    let parts = parts.chain(status.releases.iter().chain(&status.objects).map(workload));
    parts.collect::<Vec<_>>().join("\n")
}
