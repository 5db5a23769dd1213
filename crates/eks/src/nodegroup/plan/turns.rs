//! The order of the steps that evict pods: one group at a time, and only once all new room is there.

use std::collections::BTreeSet;

use keelctl_nodes::Losses;
use keelctl_plan::{Step, StepId};

use crate::apply::Op;

/// Orders `steps` so, and tells each what it may lose.
pub fn take_turns(steps: &mut [Step<Op>], losses: &Losses) {
    // The steps that evict, and all that wait for one.
    let mut late: BTreeSet<StepId> = BTreeSet::new();
    for step in steps.iter_mut() {
        if step.op.terms().is_some() || step.after.iter().any(|id| late.contains(id)) {
            late.insert(step.id.clone());
        }
    }
    // The others wait for none of those, so they can all come first.
    steps.sort_by_key(|step| late.contains(&step.id));
    let mut turn: Vec<StepId> = Vec::new();
    for step in steps {
        if let Some(terms) = step.op.terms() {
            terms.losses = losses.clone();
            turn.retain(|id| !step.after.contains(id));
            step.after.append(&mut turn);
            turn.push(step.id.clone());
        } else if matches!(&step.op, Op::AwaitNodes(wait) if wait.needs_all) {
            turn.push(step.id.clone());
        }
    }
}
