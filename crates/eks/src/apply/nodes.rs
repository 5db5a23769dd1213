//! Waiting until a group's nodes are Ready.

use std::time::Duration;

use keelctl_aws::{Aws, Pace};
use keelctl_nodes::{ApiError, Readiness};
use keelctl_plan::{Failure, StepContext, count, listed};
use serde::{Deserialize, Serialize};

use super::{Adjustment, gone};
use crate::Access;
use crate::observe::EksGroup;
use crate::spec::Sizes;

/// How long the number of Ready nodes may stand still.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// Failed calls in a row after which the Kubernetes API counts as out of reach.
const ATTEMPTS: u32 = 3;
const REASONS_SHOWN: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeWait {
    pub cluster: String,
    pub group: String,
    /// Whether every node must be Ready. For a group that this run did not touch, its minimum will
    /// do: one sick node of hundreds is worth a warning, not a failed apply.
    pub needs_all: bool,
    /// Whether other nodes are removed on the strength of this check, so that it cannot be skipped.
    pub must_see_nodes: bool,
    /// The groups that it takes over from. It is grown to the size that they have by then.
    pub relieves: Vec<String>,
}

impl NodeWait {
    pub(super) async fn run(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        let access = Access::find(aws, &self.cluster).await?;
        let mut pace = Pace::default();
        let (mut most_ready, mut failures, mut growths) = (0, 0, 0);
        loop {
            let group = EksGroup::read(aws, &self.cluster, &self.group)
                .await?
                .ok_or_else(|| gone("node group", &self.group))?;
            if let Some(size) = self.shortfall(aws, &group).await? {
                growths += 1;
                if growths > ATTEMPTS {
                    let name = &self.group;
                    let message = format!("node group {name} keeps falling short of {size} nodes");
                    let hint = "No group was removed. Pause the autoscaler, and run this again.";
                    return Err(Failure::new(message).hint(hint));
                }
                let scaling = Some(Sizes { desired: Some(size), ..group.config.scaling });
                Adjustment { scaling, ..Adjustment::default() }
                    .run(aws, &self.cluster, &self.group, step)
                    .await?;
                continue;
            }
            let size = group.size() as usize;
            let needed = if self.needs_all {
                size
            } else {
                size.min(group.config.scaling.min.max(1) as usize)
            };
            let is_broken = group.status == "DEGRADED" || group.status.ends_with("_FAILED");
            match access.nodes(aws, &self.group).await? {
                Ok(nodes) => {
                    failures = 0;
                    step.status(format!("{} of {size} Ready", nodes.ready));
                    let usable =
                        nodes.ready - if self.relieves.is_empty() { 0 } else { nodes.cordoned };
                    if usable >= needed && !group.status.ends_with("_FAILED") {
                        if nodes.ready < size || is_broken {
                            step.warn(self.trouble(&group, &nodes));
                        }
                        return Ok(());
                    }
                    if is_broken || pace.quiet_for() > PATIENCE {
                        return Err(self.failure(&group, &nodes));
                    }
                    if nodes.ready > most_ready {
                        most_ready = nodes.ready;
                        pace.news();
                    }
                    if let Some(reason) = nodes.not_ready.first() {
                        step.status(format!("{} of {size} Ready; {reason}", nodes.ready));
                    }
                }
                Err(ApiError::Unreachable(_)) if failures + 1 < ATTEMPTS => failures += 1,
                Err(_) if is_broken => return Err(self.failure(&group, &Readiness::default())),
                Err(reason) if self.must_see_nodes => {
                    return Err(Failure::new(format!(
                        "the nodes of {} cannot be checked: {reason}",
                        self.group
                    ))
                    .hint("No group was removed. Run this again once the API answers."));
                }
                Err(reason) => {
                    step.status("not checked");
                    step.warn(format!("the nodes of {} were not checked: {reason}", self.group));
                    return Ok(());
                }
            }
            pace.wait().await;
        }
    }

    /// The size that `group` must grow to, if a group that it relieves is larger.
    async fn shortfall(&self, aws: &Aws, group: &EksGroup) -> Result<Option<u32>, Failure> {
        let mut floor = 0;
        for name in &self.relieves {
            floor = floor
                .max(EksGroup::read(aws, &self.cluster, name).await?.map_or(0, |old| old.size()));
        }
        Ok(Some(floor.min(group.config.scaling.max)).filter(|floor| *floor > group.size()))
    }

    fn trouble(&self, group: &EksGroup, nodes: &Readiness) -> String {
        let reasons = listed(group.issues.iter().chain(nodes.not_ready.iter().take(REASONS_SHOWN)));
        let reasons = if reasons.is_empty() { "the others have not joined" } else { &reasons };
        let size = count(group.size() as usize, "node");
        format!(
            "node group {} is {}, with {} of {size} Ready: {reasons}",
            self.group, group.status, nodes.ready
        )
    }

    fn failure(&self, group: &EksGroup, nodes: &Readiness) -> Failure {
        Failure::new(self.trouble(group, nodes))
            .hint("`kubectl describe nodes` says more. Fix the cause and run this again.")
    }
}
