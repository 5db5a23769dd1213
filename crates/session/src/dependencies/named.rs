//! A reference, or a `dependsOn` that names another kind, orders its two ends.

use std::collections::HashMap;

use super::order::{Order, steps_of};
use crate::op::Graph;
use crate::references::Needs;

/// A document is made after those that it names, and deleted before them.
pub(crate) fn order_named(needs: &Needs, is_destroy: bool, plan: &mut Graph) {
    if needs.0.iter().all(|node| node.named.is_empty()) {
        return;
    }
    let mut order = Order::of(&plan.steps);
    for node in &needs.0 {
        let own = steps_of(plan, &node.target);
        for other in node.named.iter().map(|at| &needs.0[*at]).filter(|_| !own.is_empty()) {
            // A cluster's own kind knows which of its steps a document inside it needs.
            if node.target.address.relative_to(&other.target.address).is_none() {
                let theirs = steps_of(plan, &other.target);
                if is_destroy {
                    order.order_all(&own, &theirs)
                } else {
                    order.order_all(&theirs, &own)
                };
            }
        }
    }
    order.write_into(plan);
}

/// Tells each section whose steps it waits for.
pub(crate) fn note_order(plan: &mut Graph) {
    let owners: HashMap<_, _> = plan.steps.iter().map(|it| (&it.id, &it.target)).collect();
    let mut sections: HashMap<_, _> =
        plan.sections.iter_mut().map(|it| (&it.target, &mut it.after)).collect();
    for step in &plan.steps {
        let others =
            step.after.iter().filter_map(|id| owners.get(id)).filter(|it| ***it != step.target);
        if let Some(after) = sections.get_mut(&step.target) {
            after.extend(others.map(|it| (*it).clone()));
        }
    }
}
