//! The status of a `Cluster` as people read it.

use console::Style;
use keelctl_cluster::{PoolStatus, Status};

use super::table::table;
use super::text::safe;

fn pool_row(pool: &PoolStatus) -> (Vec<String>, Vec<String>) {
    let sizes = pool.min_size.zip(pool.max_size).map(|(min, max)| format!("{min}-{max} nodes"));
    let cells = vec![
        format!("nodepool/{}", pool.name),
        pool.status.clone().unwrap_or_default(),
        pool.version.clone().unwrap_or_default(),
        pool.machine_type.clone(),
        sizes.unwrap_or_default(),
    ];
    (cells, Vec::new())
}

pub(super) fn cluster(cluster: &Status) -> String {
    let heading = safe(&format!("cluster/{} ({})", cluster.name, cluster.location));
    let heading = Style::new().bold().apply_to(heading);
    let health = match cluster.healthy {
        _ if cluster.status == "ABSENT" => {
            return format!("{heading}: {}\n", Style::new().red().apply_to("does not exist"));
        }
        true => Style::new().green().apply_to("healthy"),
        false => Style::new().red().apply_to("not healthy"),
    };
    let version = cluster.version.clone().unwrap_or_default();
    let cells = vec!["control plane".to_owned(), cluster.status.clone(), version];
    let mut rows = vec![(cells, cluster.issues.clone())];
    rows.extend(cluster.node_pools.iter().map(pool_row));
    let unchecked = cluster.nodes_not_checked.as_ref();
    let remark = unchecked.map(|reason| format!("  Nodes were not checked: {}.\n", safe(reason)));
    format!("{heading}: {health}\n{}{}", table(&rows, "  "), remark.unwrap_or_default())
}
