//! `status` as people read it.

use console::{Alignment, Style, measure_text_width, pad_str};
use keelctl_eks::{ClusterStatus, GroupStatus};

use super::text::safe;
use crate::{StackStatus, Status};

/// Rows of cells in aligned columns, each followed by its issues.
pub(super) fn table(rows: &[(Vec<String>, Vec<String>)], indent: &str) -> String {
    let rows: Vec<(Vec<String>, _)> = rows
        .iter()
        .map(|(cells, issues)| (cells.iter().map(|cell| safe(cell)).collect(), issues))
        .collect();
    // A row's last cell is never padded, so a long one does not widen the column.
    let width_of = |column: usize| {
        let inner = rows.iter().filter(|(cells, _)| column + 1 < cells.len());
        inner.map(|(cells, _)| measure_text_width(&cells[column])).max().unwrap_or(0)
    };
    let widths: Vec<usize> =
        (0..rows.iter().map(|(cells, _)| cells.len()).max().unwrap_or(0)).map(width_of).collect();
    let mut text = String::new();
    for (cells, issues) in &rows {
        let cells: Vec<_> = cells
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect();
        text += &format!("{indent}{}\n", cells.join("  ").trim_end());
        for issue in *issues {
            text += &format!("{indent}  {}\n", Style::new().red().apply_to(safe(issue)));
        }
    }
    text
}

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
