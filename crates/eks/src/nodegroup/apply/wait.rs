//! Waiting until a group's nodes are Ready.

use keelctl_nodes::{Fleet, Limits, Readiness};
use keelctl_plan::{Failure, Pace, count, listed};
use serde::{Deserialize, Serialize};

use super::machines::{GroupRef, Job, NewSizes, ScalingGroups};
use super::resize::Resize;
use crate::nodegroup::observe::scaling;
use crate::nodegroup::spec::{GroupKind, Sizes};

/// Failed calls in a row after which the Kubernetes API counts as out of reach.
const ATTEMPTS: u32 = 3;
const REASONS_SHOWN: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeWait {
    /// Whether every node must be Ready. For a group that this run did not touch, its minimum will
    /// do: one sick node of hundreds is worth a warning, not a failed apply.
    pub needs_all: bool,
    /// Whether other nodes are removed on the strength of this check, so that it cannot be skipped.
    pub must_see_nodes: bool,
    /// The groups that it takes over from. It is grown to the size that they have by then.
    pub relieves: Vec<GroupRef>,
    pub limits: Limits,
}

/// A group as its cloud has it.
struct State {
    sizes: Sizes,
    /// EKS's status, which only a managed group has.
    status: Option<String>,
    issues: Vec<String>,
    /// The IDs of a self-managed group's instances.
    instances: Vec<String>,
}

impl State {
    /// A self-managed group's `machines` are found at the first read, and kept.
    async fn read<'a>(
        job: Job<'a>,
        machines: &mut Option<ScalingGroups<'a>>,
    ) -> Result<Option<Self>, Failure> {
        if job.group.kind == GroupKind::Managed {
            return Ok(job.eks().await?.map(|group| Self {
                sizes: group.config.scaling,
                status: Some(group.status),
                issues: group.issues,
                instances: Vec::new(),
            }));
        }
        if machines.is_none() {
            *machines = job.find().await?;
        }
        let Some(machines) = machines else { return Ok(None) };
        let Some(group) = machines.read().await?.pop() else { return Ok(None) };
        let instances: Vec<String> = group.members().map(|instance| instance.id.clone()).collect();
        let is_short = instances.len() < group.desired_capacity as usize;
        let issues = if is_short { machines.launch_failure().await? } else { None };
        Ok(Some(Self {
            sizes: scaling::own_sizes(&group),
            status: None,
            issues: Vec::from_iter(issues),
            instances,
        }))
    }

    fn has_failed(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.ends_with("_FAILED"))
    }

    fn is_broken(&self) -> bool {
        self.has_failed() || self.status.as_deref() == Some("DEGRADED")
    }

    fn trouble(&self, name: &str, nodes: &Readiness) -> String {
        let reasons = listed(self.issues.iter().chain(nodes.not_ready.iter().take(REASONS_SHOWN)));
        let reasons = if reasons.is_empty() { "the others have not joined" } else { &reasons };
        let size = count(self.sizes.size() as usize, "node");
        let verb =
            self.status.as_ref().map_or("has".to_owned(), |status| format!("is {status}, with"));
        format!("node group {name} {verb} {} of {size} Ready: {reasons}", nodes.ready)
    }

    fn failure(&self, name: &str, nodes: &Readiness) -> Failure {
        Failure::new(self.trouble(name, nodes))
            .hint("`kubectl describe nodes` says more. Fix the cause and run this again.")
    }
}

impl NodeWait {
    pub async fn run(&self, job: Job<'_>) -> Result<(), Failure> {
        let Job { group: GroupRef { name, kind, .. }, step, .. } = job;
        let api = job.api().await?;
        let (mut pace, mut machines) = (Pace::default(), None);
        let (mut most_ready, mut failures, mut growths) = (0, 0, 0);
        loop {
            let group = State::read(job, &mut machines).await?.ok_or_else(|| job.gone())?;
            if let Some(size) = self.shortfall(job, &group).await? {
                growths += 1;
                if growths > ATTEMPTS {
                    let message = format!("node group {name} keeps falling short of {size} nodes");
                    let hint = "No group was removed. Pause the autoscaler, and run this again.";
                    return Err(Failure::new(message).hint(hint));
                }
                let sizes = NewSizes { size: Some(size), ..NewSizes::default() };
                Resize { sizes, ..Resize::default() }.run(job).await?;
                continue;
            }
            let size = group.sizes.size() as usize;
            let needed =
                if self.needs_all { size } else { size.min(group.sizes.min.max(1) as usize) };
            match api.readiness(*kind, name, &group.instances).await {
                Ok(nodes) => {
                    failures = 0;
                    step.status(format!("{} of {size} Ready", nodes.ready));
                    let usable =
                        nodes.ready - if self.relieves.is_empty() { 0 } else { nodes.cordoned };
                    if usable >= needed && !group.has_failed() {
                        if nodes.ready < size || group.is_broken() {
                            step.warn(group.trouble(name, &nodes));
                        }
                        return Ok(());
                    }
                    if nodes.ready > most_ready {
                        most_ready = nodes.ready;
                        pace.news();
                    }
                    if group.is_broken() || pace.quiet_for() > self.limits.join_timeout {
                        return Err(group.failure(name, &nodes));
                    }
                    if let Some(reason) = group.issues.first().or(nodes.not_ready.first()) {
                        step.status(format!("{} of {size} Ready; {reason}", nodes.ready));
                    }
                }
                Err(error) if error.may_pass() && failures + 1 < ATTEMPTS => failures += 1,
                Err(_)
                    if group.is_broken()
                        || (self.needs_all
                            && group.status.is_none()
                            && !group.issues.is_empty()) =>
                {
                    return Err(group.failure(name, &Readiness::default()));
                }
                Err(reason) if self.must_see_nodes => {
                    return Err(Failure::new(format!(
                        "the nodes of {name} cannot be checked: {reason}"
                    ))
                    .hint("No group was removed. Run this again once the API answers."));
                }
                // Only EKS can vouch for nodes that cannot be seen.
                Err(reason) if group.status.is_none() && size > 0 => {
                    let message = format!("the nodes of {name} were not checked: {reason}");
                    return Err(Failure::unverified(message));
                }
                Err(reason) => {
                    step.status("not checked");
                    step.warn(format!("the nodes of {name} were not checked: {reason}"));
                    return Ok(());
                }
            }
            pace.wait().await;
        }
    }

    /// The size that `group` must grow to, if a group that it relieves is larger.
    async fn shortfall(&self, job: Job<'_>, group: &State) -> Result<Option<u32>, Failure> {
        let mut floor = 0;
        for group in &self.relieves {
            let old = State::read(Job { group, ..job }, &mut None).await?;
            floor = floor.max(old.map_or(0, |old| old.sizes.size()));
        }
        Ok(Some(floor.min(group.sizes.max)).filter(|floor| *floor > group.sizes.size()))
    }
}
