//! Rolling replacement of a group's nodes.
//!
//! A roll is a loop: observe the group and its nodes, work out the next move, and make it. The
//! moves are to grow the group, to wait for new nodes to be healthy, and to drain and terminate old
//! ones. All its progress is in the cloud, so a run that was killed is finished by the next.

mod moves;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Failure, Pace, StepContext, count};
use tokio::time::Instant;

pub use self::moves::Goal;
use self::moves::{Health, Load, Move};
use crate::cordon::mark;
use crate::drain::Drainer;
use crate::node::{NodeState, NodesByInstance};
use crate::settle::{let_traffic_leave, settle};
use crate::workload::Workload;
use crate::{
    ApiError, Connect, DrainTerms, EvictablePod, Fleet, FleetSnapshot, Limits, Member, restore,
};

/// The same move this many times in a row means that something else undoes it.
const MOST_REPEATS: u32 = 20;
const REASONS_SHOWN: usize = 3;

/// A roll in progress. What it remembers only saves calls: a new run can start from nothing.
struct Roller<'a, C, F> {
    cluster: &'a C,
    fleet: &'a F,
    limits: &'a Limits,
    step: &'a StepContext,
    goal: Goal,
    drainer: Drainer<'a, C>,
    /// The workloads whose pods wait for nodes that are still to be launched.
    awaited: Vec<Workload>,
    /// Terminated by this run. The cloud may list them a little longer.
    gone: BTreeSet<String>,
    /// The new members whose system pods were seen to be ready.
    verified: BTreeSet<String>,
}

/// A group and its nodes at one moment.
struct View {
    snapshot: FleetSnapshot,
    nodes: NodesByInstance,
    health: BTreeMap<String, Health>,
    /// Why each new member that is not usable is not.
    unusable_reasons: Vec<String>,
}

impl View {
    fn is_whole(&self) -> bool {
        self.unusable_reasons.is_empty()
            && self.snapshot.members.len() >= self.snapshot.size as usize
    }
}

/// Takes a group to `goal`, from wherever an earlier run left it.
pub async fn roll(
    cluster: &impl Connect,
    fleet: &impl Fleet,
    goal: Goal,
    terms: &DrainTerms,
    step: &StepContext,
) -> Result<(), Failure> {
    // A drain that was cut short may have cordoned nodes that now stay.
    let mut snapshot = fleet.snapshot().await?;
    snapshot.members.retain(|member| !member.is_outdated);
    if snapshot.surge.is_some() {
        restore(cluster, &snapshot.ids()).await?;
    }
    let most_gone = match goal {
        Goal::Trim { size: Some(size) } => snapshot.size.saturating_sub(size) as usize,
        Goal::Trim { size: None } | Goal::Renew => usize::MAX,
    };
    let (awaited, gone, verified) = Default::default();
    let (drainer, limits) = (Drainer { cluster, terms, step, taints: None }, &terms.limits);
    Roller { cluster, fleet, limits, step, goal, drainer, awaited, gone, verified }
        .run(most_gone)
        .await
}

impl<C: Connect, F: Fleet> Roller<'_, C, F> {
    async fn run(&mut self, most_gone: usize) -> Result<(), Failure> {
        let (mut pace, mut last, mut repeats) = (Pace::default(), Move::Done, 0);
        let mut launch_failure = None;
        loop {
            let view = self.observe().await?;
            let next = self.decide(&view).await?;
            repeats = if next == last && next != Move::Wait { repeats + 1 } else { 0 };
            let takes_too_many =
                matches!(&next, Move::Retire(going) if self.gone.len() + going.len() > most_gone);
            if repeats > MOST_REPEATS || takes_too_many {
                return Err(Failure::new("something else keeps resizing the group")
                    .hint("Pause the autoscaler, and run this again."));
            }
            match &next {
                // A write takes a moment to show in reads.
                _ if repeats % 4 != 0 => pace.wait().await,
                Move::Record(surge) => self.fleet.record(Some(*surge)).await?,
                Move::Resize { size, max } => self.fleet.resize(*size, *max).await?,
                Move::Retire(members) => self.retire(&view, members).await?,
                Move::Forget => {
                    restore(self.cluster, &view.snapshot.ids()).await?;
                    self.fleet.record(None).await?;
                }
                Move::Done => {
                    let verb = if self.goal == Goal::Renew { "replaced" } else { "removed" };
                    self.step.status(format!("{} {verb}", count(self.gone.len(), "node")));
                    return Ok(());
                }
                Move::Wait => {
                    if view.snapshot.members.len() < view.snapshot.size as usize {
                        let failure = self.fleet.launch_failure().await?;
                        if let Some(reason) = failure.as_ref().filter(|_| launch_failure.is_none())
                        {
                            self.step.warn(format!("the group cannot launch a node: {reason}"));
                        }
                        launch_failure = failure.or(launch_failure);
                    }
                    let reason = waiting_for(&view, launch_failure.as_deref());
                    if pace.quiet_for() > self.limits.join_timeout {
                        return Err(self.gave_up(&reason));
                    }
                    self.step.status(format!("{}; {reason}", self.progress(&view.snapshot)));
                    pace.wait().await;
                }
            }
            if next != Move::Wait {
                pace.news();
                launch_failure = None;
            }
            last = next;
        }
    }

    async fn decide(&mut self, view: &View) -> Result<Move, Failure> {
        let Self { limits, goal, .. } = *self;
        let next = |loads: &_| moves::next(&view.snapshot, (&view.health, loads), goal, limits);
        let chosen = next(&BTreeMap::new());
        if matches!(chosen, Move::Retire(_) | Move::Forget | Move::Done) && !self.awaited.is_empty()
        {
            if !view.is_whole() {
                return Ok(Move::Wait);
            }
            let awaited = std::mem::take(&mut self.awaited);
            if let Err(failure) = settle(self.cluster, &awaited, limits, self.step).await {
                self.drainer.uncordon(&view.snapshot.ids()).await;
                return Err(failure);
            }
        }
        let has_choice =
            goal != Goal::Renew || !view.snapshot.members.iter().any(|it| it.is_outdated);
        if !(has_choice && matches!(chosen, Move::Retire(_))) {
            return Ok(chosen);
        }
        Ok(next(&self.loads().await?))
    }

    async fn loads(&self) -> Result<BTreeMap<String, Load>, ApiError> {
        let survey = self.cluster.with_retries(|api| async move { api.survey().await }).await?;
        let may_go = &self.drainer.terms.losses.pods;
        let load = |pod: &EvictablePod| {
            if pod.workload.is_none() && !may_go.contains(&pod.name) {
                Load::Irreplaceable
            } else {
                Load::Busy
            }
        };
        let nodes = survey.nodes.into_iter();
        Ok(nodes.filter_map(|it| Some((it.instance, it.pods.iter().map(load).max()?))).collect())
    }

    async fn observe(&mut self) -> Result<View, Failure> {
        let mut snapshot = self.fleet.snapshot().await?;
        snapshot.members.retain(|member| !self.gone.contains(&member.id));
        let nodes = self.cluster.with_retries(|api| async move { api.nodes().await }).await?;
        let (mut health, mut unusable_reasons) = (BTreeMap::new(), Vec::new());
        for member in &snapshot.members {
            let reason = self.why_unusable(member, &nodes).await?;
            if nodes.contains_key(&member.id) {
                let state = if reason.is_none() { Health::Usable } else { Health::Unusable };
                health.insert(member.id.clone(), state);
            }
            unusable_reasons.extend(reason.filter(|_| !member.is_outdated));
        }
        Ok(View { snapshot, nodes, health, unusable_reasons })
    }

    /// Why a member cannot take pods, if it cannot.
    async fn why_unusable(
        &mut self,
        member: &Member,
        nodes: &NodesByInstance,
    ) -> Result<Option<String>, ApiError> {
        let id = &member.id;
        let Some(node) = nodes.get(id) else {
            return Ok(Some(format!("instance {id} has not joined the cluster")));
        };
        let name = node.name.as_str();
        if let Some(reason) = &node.not_ready_reason {
            return Ok(Some(format!("node {name} is not Ready: {reason}")));
        } else if node.is_cordoned {
            return Ok(Some(format!("node {name} is cordoned")));
        } else if !member.is_in_service {
            return Ok(Some(format!("instance {id} is not in service")));
        } else if member.is_outdated || self.verified.contains(id) {
            return Ok(None);
        }
        let sick =
            self.cluster.with_retries(|api| async move { api.unready_system_pod(name).await });
        let sick = sick.await?;
        self.verified.extend(sick.is_none().then(|| id.clone()));
        Ok(sick.map(|pod| format!("pod {pod} on node {name} is not ready")))
    }

    async fn retire(&mut self, view: &View, members: &[(String, bool)]) -> Result<(), Failure> {
        let (cluster, fleet, step) = (self.cluster, self.fleet, self.step);
        step.status(self.progress(&view.snapshot));
        if view.snapshot.surge.is_none() {
            // The record is also how a later plan learns that nodes may be left cordoned.
            let FleetSnapshot { size, max, .. } = view.snapshot;
            fleet.record(Some(crate::Surge { size, extra: 0, max })).await?;
        }
        if self.goal == Goal::Renew && members.iter().any(|(id, _)| view.nodes.contains_key(id)) {
            let old = view.snapshot.members.iter().filter(|member| member.is_outdated);
            let old = old.filter_map(|member| view.nodes.get(&member.id)).collect();
            mark(cluster, old).await?;
        }
        if let Err(failure) = self.drain_and_terminate(view, members).await {
            self.drainer.uncordon(&view.snapshot.ids()).await;
            return Err(failure);
        }
        Ok(())
    }

    async fn drain_and_terminate(
        &mut self,
        view: &View,
        members: &[(String, bool)],
    ) -> Result<(), Failure> {
        let nodes: Vec<&NodeState> =
            members.iter().filter_map(|(id, _)| view.nodes.get(id)).collect();
        if self.goal == Goal::Renew && self.leaves_short(view, members) {
            // The room for these pods comes only once their nodes have gone, so that is when it is checked.
            let began = Instant::now();
            self.awaited = self.drainer.empty(&nodes).await?;
            let_traffic_leave(self.cluster, began, self.step).await?;
        } else {
            self.drainer.drain(&nodes).await?;
        }
        for (id, shrinks) in members {
            self.fleet.terminate(id, *shrinks).await?;
            self.gone.insert(id.clone());
        }
        Ok(())
    }

    /// Whether the group falls below its own size without `members`, as its limits may allow.
    fn leaves_short(&self, view: &View, members: &[(String, bool)]) -> bool {
        let FleetSnapshot { size, surge, .. } = view.snapshot;
        let size = surge.map_or(size, |surge| surge.own_size(size));
        self.limits.unavailable_of(size) > 0
            && view.snapshot.members.len().saturating_sub(members.len()) < size as usize
    }

    fn progress(&self, snapshot: &FleetSnapshot) -> String {
        let left = snapshot.members.iter().filter(|member| member.is_outdated).count();
        format!("{} gone, {left} outdated", self.gone.len())
    }

    fn gave_up(&self, reason: &str) -> Failure {
        let so_far = match self.gone.len() {
            0 => "No node was drained.".to_owned(),
            gone => format!("It stopped after {}.", count(gone, "node")),
        };
        Failure::new(format!("new nodes are not healthy in time: {reason}")).hint(format!(
            "{so_far} `aws ec2 get-console-output` shows an instance's boot. Fix the cause, or raise --node-timeout, and run this again."
        ))
    }
}

fn waiting_for(view: &View, launch_failure: Option<&str>) -> String {
    let (has, size) = (view.snapshot.members.len(), view.snapshot.size);
    match launch_failure {
        Some(reason) if has < size as usize => format!("the group cannot launch a node: {reason}"),
        _ if view.unusable_reasons.is_empty() => {
            format!("the group has {has} of its {size} instances")
        }
        _ => {
            view.unusable_reasons.iter().take(REASONS_SHOWN).cloned().collect::<Vec<_>>().join("; ")
        }
    }
}
