//! The part of a destroy that is about what lies outside the stacks.

use keelctl_plan::{Action, Change, StepId};
use keelctl_stack::{Deletion, StackOp};

use super::leftovers::{Leftovers, Sweep, SweepTask};
use crate::apply::Op;
use crate::draft::Draft;
use crate::names;

fn sweep(found: &Leftovers, task: SweepTask) -> Op {
    Op::Sweep(Box::new(Sweep { scope: found.scope.clone(), task, holds: Vec::new() }))
}

/// Deletes a stack that leftovers may hold.
pub fn delete_stack(found: Option<&Leftovers>, deletion: Deletion) -> Op {
    match found {
        Some(found) => sweep(found, SweepTask::Stack(deletion)),
        None => StackOp::Delete(deletion).into(),
    }
}

impl Draft {
    pub fn refuse_for_leftovers(&mut self, found: &Leftovers) {
        let cluster = names::cluster_address(&found.scope.cluster);
        for obstacle in &found.obstacles {
            let of_stack = obstacle.stack.as_ref().map(|name| format!(", of stack {name},"));
            let reason = format!(
                "{}{} is not the cluster's, and would stop the deletion halfway",
                obstacle.label,
                of_stack.unwrap_or_default()
            );
            let hint = "keelctl deletes only what is provably the cluster's. Remove the rest, then run this again.";
            self.refuse(&cluster.join("vpc"), reason, hint);
        }
        let address = cluster.join("loadbalancer");
        for balancer in found.balancers.balancers.iter().filter(|it| it.is_protected) {
            let reason = format!("it serves {}, and has deletion protection", balancer.serves);
            let hint = "If the cluster is meant to go, turn that off first.";
            self.refuse(&address.join(&balancer.name), reason, hint);
        }
    }

    /// Shows the leftovers, and gives the steps that the node groups wait for.
    pub fn delete_leftovers(&mut self, found: &Leftovers) -> Vec<StepId> {
        let Leftovers { scope, balancers, network, .. } = found;
        let address = names::cluster_address(&scope.cluster);
        let delete =
            |kind: &str, name: &str| Change::new(address.join(kind).join(name), Action::Delete);
        let mut changes = Vec::new();
        changes.extend(balancers.balancers.iter().map(|it| {
            delete("loadbalancer", &it.name).note(format!("{}, for {}", it.kind, it.serves))
        }));
        changes.extend(balancers.target_groups.iter().map(|(name, _)| delete("targetgroup", name)));
        changes.extend(found.groups().map(|it| delete("securitygroup", &it.id).note(&it.name)));
        let leaked: Vec<_> = network.interfaces.iter().filter(|it| it.is_leaked()).collect();
        changes.extend(
            leaked.iter().map(|it| {
                delete("interface", &it.id).note(format!("detached; {}", it.description))
            }),
        );

        let endpoints = network.endpoints.iter().filter(|it| it.is_of_guard_duty);
        changes.extend(endpoints.map(|it| delete("vpcendpoint", &it.id).note(&it.service)));
        for change in changes {
            self.show(change);
        }
        for doubt in &found.doubts {
            let message =
                format!("{} is not the cluster's: it must go with another stack", doubt.label);
            self.notice(&address, message);
        }

        let mut first = Vec::new();
        if !balancers.balancers.is_empty() {
            first.push(self.check("delete load balancers", [], sweep(found, SweepTask::Balancers)));
        }
        if !leaked.is_empty() {
            first.push(self.check(
                "delete detached interfaces",
                [],
                sweep(found, SweepTask::Interfaces),
            ));
        }
        first
    }

    /// The step between all that stands on the cluster and the cluster's own stack.
    pub fn clear_vpc(&mut self, found: &Leftovers, after: Vec<StepId>) -> StepId {
        self.check("delete what has come loose", after, sweep(found, SweepTask::Everything))
    }

    pub fn tell_kept(&mut self, found: &Leftovers) {
        let address = names::cluster_address(&found.scope.cluster);
        found
            .kept
            .iter()
            .for_each(|thing| self.notice(&address.join("afterwards"), format!("kept: {thing}")));
        if !found.kept.is_empty() {
            let after = self.all_steps();
            self.check(
                "list what is kept",
                after,
                sweep(found, SweepTask::ReportKept(found.kept.clone())),
            );
        }
    }
}
