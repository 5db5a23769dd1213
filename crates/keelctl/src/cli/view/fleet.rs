//! `status` of a project: one row for each thing of each environment.

use std::time::SystemTime;

use keelctl_plan::{Address, count};
use serde::Serialize;

use super::plan_text::is_told;
use super::table::table;
use crate::{ClusterStatus, Plan, Status};

const DAY_SECONDS: u64 = 24 * 60 * 60;

#[derive(Default, Serialize)]
pub struct Fleet {
    fleet: Vec<Row>,
    /// The whole status of each environment that could be read.
    environments: Vec<Detail>,
}

#[derive(Serialize)]
struct Detail {
    name: String,
    #[serde(flatten)]
    status: Status,
}

/// What is unset could not be read, or does not apply.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    environment: String,
    account: Option<String>,
    address: Option<Address>,
    region: String,
    version: Option<String>,
    /// Of the support that its version is in now.
    support_days_left: Option<u64>,
    extended_support: bool,
    healthy: bool,
    status: String,
    /// Refusals count too.
    pending_changes: Option<usize>,
    #[serde(skip)]
    issues: Vec<String>,
}

fn days_left(cluster: &ClusterStatus) -> Option<u64> {
    let standard = cluster.end_of_standard_support.as_ref().filter(|_| !cluster.extended_support);
    let day = standard.or(cluster.end_of_support.as_ref())?.get(..10)?;
    let end = humantime::parse_rfc3339(&format!("{day}T00:00:00Z")).ok()?;
    Some(end.duration_since(SystemTime::now()).unwrap_or_default().as_secs().div_ceil(DAY_SECONDS))
}

fn rows(status: &Status) -> Vec<Row> {
    let row = |kind, name: &str, region: &str, healthy, status: &str| Row {
        address: Some(Address::new(kind, name)),
        region: region.to_owned(),
        healthy,
        status: status.to_owned(),
        ..Row::default()
    };
    let clusters = status.clusters.iter().map(|it| {
        let of_groups = it.node_groups.iter().flat_map(|group| &group.issues);
        let of_addons = it.addons.iter().flat_map(|addon| &addon.issues);
        Row {
            version: it.version.clone(),
            support_days_left: days_left(it),
            extended_support: it.extended_support,
            issues: it.issues.iter().chain(of_groups).chain(of_addons).cloned().collect(),
            ..row("cluster", &it.name, &it.region, it.healthy, &it.status)
        }
    });
    let others = status.other_clusters.iter().map(|it| Row {
        version: it.version.clone(),
        issues: it.issues.clone(),
        ..row("cluster", &it.name, &it.location, it.healthy, &it.status)
    });
    let stacks =
        status.stacks.iter().map(|it| row("stack", &it.name, &it.region, it.healthy, &it.status));
    let groups = status
        .auto_scaling_groups
        .iter()
        .map(|it| row("asg", &it.name, &it.region, it.healthy, &it.status));
    let workloads = status.releases.iter().chain(&status.objects).map(|it| Row {
        address: Some(it.address.clone()),
        region: it.region.clone(),
        version: it.version.clone(),
        healthy: it.healthy,
        status: it.status.clone(),
        issues: it.issues.clone(),
        ..Row::default()
    });
    clusters.chain(others).chain(stacks).chain(groups).chain(workloads).collect()
}

impl Row {
    fn cells(&self) -> Vec<String> {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let period = if self.extended_support { ", extended" } else { "" };
        let health = match self.status.as_str() {
            _ if self.healthy => "healthy".to_owned(),
            "" | "unknown" => "not known".to_owned(),
            "ABSENT" | "absent" => "does not exist".to_owned(),
            status => format!("not healthy ({status})"),
        };
        let pending = self
            .pending_changes
            .map(|it| if it == 0 { "none".to_owned() } else { count(it, "change") });
        vec![
            self.environment.clone(),
            or_dash(self.account.clone()),
            or_dash(self.address.as_ref().map(Address::to_string)),
            self.region.clone(),
            or_dash(self.version.clone()),
            or_dash(self.support_days_left.map(|days| count(days as usize, "day") + period)),
            health,
            pending.unwrap_or_else(|| "not known".to_owned()),
        ]
    }
}

impl Fleet {
    /// Adds an environment. What could not be read of it is unset.
    pub fn add(&mut self, environment: &str, status: Option<&Status>, plan: Option<&Plan>) {
        for mut row in status.map_or_else(|| vec![Row::default()], rows) {
            let is_own = |target: &keelctl_plan::Target| {
                Some(&target.address) == row.address.as_ref() && target.region == row.region
            };
            let own = || plan.into_iter().flat_map(Plan::sections).filter(|it| is_own(&it.target));
            let pending = own()
                .map(|it| it.changes.iter().filter(|it| is_told(it)).count() + it.refusals.len());
            let pending = plan.filter(|_| status.is_some()).map(|_| pending.sum());
            let account = own().find_map(|it| it.account.clone());
            (row.environment, row.account, row.pending_changes) =
                (environment.to_owned(), account, pending);
            self.fleet.push(row);
        }
        self.environments
            .extend(status.map(|it| Detail { name: environment.to_owned(), status: it.clone() }));
    }

    /// Whether all of it is healthy, and as the files say.
    pub fn is_well(&self) -> bool {
        self.fleet.iter().all(|it| it.healthy && it.pending_changes == Some(0))
    }

    pub fn text(&self) -> String {
        let heads =
            ["ENV", "ACCOUNT", "NAME", "REGION", "VERSION", "SUPPORT LEFT", "HEALTH", "PENDING"];
        let rows = self.fleet.iter().map(|it| (it.cells(), it.issues.clone()));
        table(
            &Vec::from_iter(
                [(heads.map(str::to_owned).into(), Vec::new())].into_iter().chain(rows),
            ),
            "",
        )
    }
}
