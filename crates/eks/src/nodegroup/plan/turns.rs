//! The order of the steps that evict pods: one group at a time, and only once all new room is there.

use std::collections::BTreeSet;

use keelctl_nodes::Losses;
use keelctl_plan::{Step, StepId};

use crate::Op;
use crate::nodegroup::apply::{GroupOp, NodeOp};

/// The node group operation of a step, if it has one.
fn node_op(step: &mut Step<Op>) -> Option<&mut NodeOp> {
    if let Op::Group(GroupOp::On(_, op)) = &mut step.op { Some(op) } else { None }
}

/// Whether a step drains a group in order to delete it.
pub fn removes_nodes(step: &Step<Op>) -> bool {
    matches!(step.op, Op::Group(GroupOp::On(_, NodeOp::Evacuate(_))))
}

/// Orders `steps` so, and tells each what it may lose.
pub fn take_turns(steps: &mut [Step<Op>], losses: &Losses) {
    // The steps that evict, and all that wait for one.
    let mut late: BTreeSet<StepId> = BTreeSet::new();
    for step in steps.iter_mut() {
        if node_op(step).and_then(NodeOp::terms).is_some()
            || step.after.iter().any(|id| late.contains(id))
        {
            late.insert(step.id.clone());
        }
    }
    // The others wait for none of those, so they can all come first.
    steps.sort_by_key(|step| late.contains(&step.id));
    let must_see_nodes = steps.iter().any(removes_nodes);
    let mut turn: Vec<StepId> = Vec::new();
    for step in steps {
        if let Some(terms) = node_op(step).and_then(NodeOp::terms) {
            terms.losses = losses.clone();
            turn.retain(|id| !step.after.contains(id));
            step.after.append(&mut turn);
            turn.push(step.id.clone());
        } else if let Some(NodeOp::Await(wait)) = node_op(step) {
            // Nodes are removed on the strength of these checks, so none may be skipped.
            wait.must_see_nodes = must_see_nodes;
            if wait.needs_all {
                turn.push(step.id.clone());
            }
        }
    }
}
