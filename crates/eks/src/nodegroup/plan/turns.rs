//! The order of the steps that evict pods: a few groups at a time, and only once all new room is there.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_nodes::Losses;
use keelctl_plan::{Step, StepId};

use crate::Op;
use crate::nodegroup::apply::{GroupOp, NodeOp};

/// The node group operation of a step, if it has one, and the name of its group.
fn node_op(step: &mut Step<Op>) -> Option<(&String, &mut NodeOp)> {
    if let Op::Group(GroupOp::On(group, op)) = &mut step.op {
        Some((&group.name, op))
    } else {
        None
    }
}

/// Whether a step drains a group in order to delete it.
pub fn removes_nodes(step: &Step<Op>) -> bool {
    matches!(step.op, Op::Group(GroupOp::On(_, NodeOp::Evacuate(_))))
}

/// Orders `steps` so, with `at_once` groups at a time, and tells each what it may lose.
pub fn take_turns(steps: &mut [Step<Op>], losses: &Losses, at_once: usize) {
    // The steps that evict, and all that wait for one.
    let mut late: BTreeSet<StepId> = BTreeSet::new();
    for step in steps.iter_mut() {
        if node_op(step).and_then(|(_, op)| op.terms()).is_some()
            || step.after.iter().any(|id| late.contains(id))
        {
            late.insert(step.id.clone());
        }
    }
    // The others wait for none of those, so they can all come first.
    steps.sort_by_key(|step| late.contains(&step.id));
    let must_see_nodes = steps.iter().any(removes_nodes);
    // The checks of new room, and in each queue the steps that the next one to evict waits for.
    let mut room: Vec<StepId> = Vec::new();
    let mut queues: BTreeMap<usize, Vec<StepId>> = BTreeMap::new();
    let mut queue_of: BTreeMap<String, usize> = BTreeMap::new();
    for step in steps {
        let id = step.id.clone();
        let Some((group, op)) = node_op(step) else { continue };
        if let Some(terms) = op.terms() {
            terms.losses = losses.clone();
            let next = queue_of.len() % at_once.max(1);
            let queue = *queue_of.entry(group.clone()).or_insert(next);
            let mut turn = queues.insert(queue, vec![id]).unwrap_or_else(|| room.clone());
            turn.retain(|id| !step.after.contains(id));
            step.needs = Some(step.after.iter().chain(&room).cloned().collect());
            step.after.append(&mut turn);
        } else if let NodeOp::Await(wait) = op {
            // Nodes are removed on the strength of these checks, so none may be skipped.
            wait.must_see_nodes = must_see_nodes;
            if wait.needs_all && late.contains(&id) {
                let queue = queue_of.get(group).copied().unwrap_or_default();
                queues.entry(queue).or_default().push(id);
            } else if wait.needs_all {
                room.push(id);
            }
        }
    }
}
