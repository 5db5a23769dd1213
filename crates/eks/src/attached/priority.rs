//! Keeping a crowd of stacks from holding up the steps that a new cluster's nodes wait for.

use std::collections::BTreeSet;

use keelctl_plan::StepId;

use super::part::{Account, Part};
use crate::addon::plan::addons::CNI;
use crate::plan::Planner;

/// As many as a region takes calls at once. Fewer stacks than this queue behind nothing.
const CROWD: usize = 12;

impl Planner<'_> {
    /// All steps share one queue of calls, and EKS gives up on a group whose nodes have no CNI for
    /// long. So a crowd of stacks that would start beside a new CNI starts after it.
    pub fn put_the_cni_first(&mut self) {
        let is_new = !self.seen.live.addons.contains_key(CNI);
        let Some(cni) = self.ledger.addons.get(CNI).filter(|_| is_new) else { return };
        let role = Part::ServiceAccountRole(Account::of_cni()).stack_name(self.cluster.name());
        let steps = self.draft.steps_mut();
        let of_role =
            steps.iter().filter(|it| it.op.deployment().is_some_and(|it| it.name == role));
        let heads: Vec<StepId> = (of_role.map(|it| &it.id))
            .chain([cni])
            .chain(self.ledger.identities.get(&Account::of_cni()))
            .chain(&self.ledger.doorway)
            .cloned()
            .collect();
        let mut urgent: BTreeSet<StepId> = heads.iter().cloned().collect();
        for step in steps.iter().rev() {
            if urgent.contains(&step.id) {
                urgent.extend(step.after.iter().cloned());
            }
        }
        // A stack that waits for nothing is made long before the control plane is.
        let mut crowd: Vec<_> = steps.iter_mut().filter(|it| !urgent.contains(&it.id)).collect();
        crowd.retain(|it| it.op.deployment().is_some() && !it.after.is_empty());
        if crowd.len() <= CROWD {
            return;
        }
        for step in crowd {
            step.after = crate::attached::plan::distinct(step.after.iter().chain(&heads).cloned())
                .into_iter()
                .collect();
        }
        steps.sort_by_key(|it| !urgent.contains(&it.id));
    }
}
