//! The parts of a plan that every provider builds alike.

use keelctl_plan::{Address, Draft, Fate, Loss, StepId};

/// The pods that a new `NoExecute` taint ends at once, whatever their budgets.
pub const NO_EXECUTE: &str = "that do not tolerate the new NoExecute taint";

/// Some of a pool's pods, which an edit ends although the pool stays.
pub fn undrained_pods(pool: &Address, which: &str) -> Loss {
    let kind = format!("the pods {which}, with no drain");
    Loss { part_of: Some(pool.clone()), ..Loss::new(pool.join("pods"), kind, Fate::Removed) }
}

/// Adds the one step that carries out every change in `draft`, as a write of a Shoot or a `tofu
/// apply` does. There is none if the draft shows no change or is refused.
pub fn step_for_all<Op>(
    draft: &mut Draft<Op>,
    title: &str,
    after: Option<StepId>,
    op: Op,
) -> Option<StepId> {
    let changes: Vec<_> = draft.shown().map(|(change, _)| change).collect();
    let (first, rest) = changes.split_first().filter(|_| !draft.is_refused())?;
    let step = draft.step(*first, title, after, op);
    rest.iter().for_each(|change| draft.also_serves(&step, *change));
    Some(step)
}
