//! The part of a destroy that is about what lies outside the stacks.

use keelctl_plan::{Action, Change, Shown, StepId};

use super::leftovers::{Leftovers, Sweep, SweepTask};
use crate::{Draft, Op, names};

pub fn sweep(found: &Leftovers, task: SweepTask) -> Op {
    Op::Sweep(Box::new(Sweep { scope: found.scope.clone(), task, holds: Vec::new() }))
}

/// Refuses the destroy for whatever would stop it halfway.
pub fn refuse(draft: &mut Draft, found: &Leftovers) {
    let cluster = names::cluster_address(&found.scope.cluster);
    for obstacle in &found.obstacles {
        let of_stack = obstacle.stack.as_ref().map(|name| format!(", of stack {name},"));
        let reason = format!(
            "{}{} is not the cluster's, and would stop the deletion halfway",
            obstacle.label,
            of_stack.unwrap_or_default()
        );
        let hint = match obstacle.stack {
            Some(_) => {
                "Delete that stack first. If it has left your project's files, `apply --prune` does that."
            }
            None => {
                "keelctl deletes only what is provably the cluster's. Remove the rest, then run this again."
            }
        };
        draft.refuse(&cluster.join("vpc"), reason, hint);
    }
    for balancer in found.balancers.balancers.iter().filter(|it| it.is_protected) {
        let reason = format!("it serves {}, and has deletion protection", balancer.serves);
        let hint = "If the cluster is meant to go, turn that off first.";
        draft.refuse(&cluster.join("loadbalancer").join(&balancer.name), reason, hint);
    }
}

/// Shows the leftovers. Gives their changes, and the steps that the node groups wait for.
pub fn begin(draft: &mut Draft, found: &Leftovers) -> (Vec<Shown>, Vec<StepId>) {
    let Leftovers { scope, balancers, network, .. } = found;
    let address = names::cluster_address(&scope.cluster);
    let mut shown = Vec::new();
    let mut show = |kind: &str, name: &str, note: Option<String>| {
        let change = Change::new(address.join(kind).join(name), Action::Delete);
        let change = draft.show(Change { notes: Vec::from_iter(note), ..change });
        shown.push(change);
        change
    };
    let (mut of_balancers, mut of_interfaces) = (Vec::new(), Vec::new());
    for it in &balancers.balancers {
        of_balancers.push(show(
            "loadbalancer",
            &it.name,
            Some(format!("{}, for {}", it.kind, it.serves)),
        ));
    }
    for (name, _) in &balancers.target_groups {
        show("targetgroup", name, None);
    }
    for it in found.groups() {
        show("securitygroup", &it.id, Some(it.name.clone()));
    }
    for it in network.interfaces.iter().filter(|it| it.is_leaked()) {
        of_interfaces.push(show(
            "interface",
            &it.id,
            Some(format!("detached; {}", it.description)),
        ));
    }
    for it in network.endpoints.iter().filter(|it| it.is_of_guard_duty) {
        show("vpcendpoint", &it.id, Some(it.service.clone()));
    }
    for doubt in &found.doubts {
        draft.notice(
            &address,
            format!("{} is not the cluster's: it must go with another stack", doubt.label),
        );
    }

    let mut first = Vec::new();
    for (changes, title, task) in [
        (of_balancers, "delete load balancers", SweepTask::Balancers),
        (of_interfaces, "delete detached interfaces", SweepTask::Interfaces),
    ] {
        let Some((one, others)) = changes.split_first() else { continue };
        let step = draft.step(*one, title, [], sweep(found, task));
        others.iter().for_each(|change| draft.also_serves(&step, *change));
        first.push(step);
    }
    (shown, first)
}

/// Lists what outlives the cluster, in the plan and again when the run ends.
pub fn report_kept(draft: &mut Draft, found: &Leftovers) {
    let address = names::cluster_address(&found.scope.cluster).join("afterwards");
    found.kept.iter().for_each(|thing| draft.notice(&address, format!("kept: {thing}")));
    if !found.kept.is_empty() {
        let (after, task) = (draft.all_steps(), SweepTask::ReportKept(found.kept.clone()));
        draft.check("list what is kept", after, sweep(found, task));
    }
}
