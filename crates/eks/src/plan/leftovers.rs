//! The part of a destroy that is about what lies outside the stacks.

use keelctl_plan::{Action, Change, Refusal, StepId};
use keelctl_stack::{Deletion, StackOp};

use super::Draft;
use crate::leftovers::{Chore, Leftovers, Maker, Sweep};
use crate::{Op, names};

fn sweep(found: &Leftovers, chore: Chore) -> Op {
    Op::Sweep(Box::new(Sweep { scope: found.scope.clone(), chore }))
}

/// Deletes a stack that leftovers may hold.
pub fn delete_stack(found: Option<&Leftovers>, deletion: Deletion) -> Op {
    match found {
        Some(found) => sweep(found, Chore::Stack(deletion)),
        None => StackOp::Delete(deletion).into(),
    }
}

impl Draft {
    pub(super) fn refuse_for_leftovers(&mut self, found: &Leftovers) {
        let address = names::cluster_address(&found.scope.cluster).join("loadbalancer");
        for balancer in found.balancers.balancers.iter().filter(|it| it.is_protected) {
            let reason = format!("it serves {}, and has deletion protection", balancer.serves);
            let hint = "If the cluster is meant to go, turn that off first.";
            self.section.refusals.push(Refusal::new(&address.join(&balancer.name), reason, hint));
        }
    }

    /// Shows the leftovers, and gives the steps that the node groups wait for.
    pub(super) fn delete_leftovers(&mut self, found: &Leftovers) -> Vec<StepId> {
        let Leftovers { scope, balancers, network, .. } = found;
        let address = names::cluster_address(&scope.cluster);
        let delete =
            |kind: &str, name: &str| Change::new(address.join(kind).join(name), Action::Delete);
        let changes = &mut self.section.changes;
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

        let is_own =
            |id: &String| network.groups.iter().any(|it| it.id == *id && it.maker != Maker::Others);
        let loose = network.interfaces.iter().filter(|it| it.is_loose && !it.is_own);
        let blocking =
            loose.filter(|it| scope.owns_vpc || it.groups.iter().any(is_own)).map(|it| it.label());
        let groups = network.foreign_groups().filter(|_| scope.owns_vpc).map(|it| it.label());
        for blocker in blocking.chain(groups) {
            self.section.notice(
                &address,
                format!("{blocker} is not the cluster's: it stays, and will be in the way"),
            );
        }

        let mut first = Vec::new();
        if !balancers.balancers.is_empty() {
            first.push(self.step("delete load balancers", [], sweep(found, Chore::Balancers)));
        }
        if !leaked.is_empty() {
            first.push(self.step(
                "delete detached interfaces",
                [],
                sweep(found, Chore::Interfaces),
            ));
        }
        first
    }

    /// The step between all that stands on the cluster and the cluster's own stack.
    pub(super) fn clear_vpc(&mut self, found: &Leftovers, after: Vec<StepId>) -> StepId {
        self.step("delete what has come loose", after, sweep(found, Chore::Everything))
    }

    pub(super) fn tell_kept(&mut self, found: &Leftovers) {
        let address = names::cluster_address(&found.scope.cluster);
        found.kept.iter().for_each(|thing| {
            self.section.notice(&address.join("afterwards"), format!("kept: {thing}"))
        });
        if !found.kept.is_empty() {
            self.step(
                "list what is kept",
                self.all_steps(),
                sweep(found, Chore::Tell(found.kept.clone())),
            );
        }
    }
}
