//! Adding waits to a plan's steps without ever making a cycle.

use std::collections::{BTreeSet, HashMap};

use keelctl_plan::{Action, Change, Plan, Step, Target};

/// For each step, by its place in the plan, the steps that it waits for.
pub(super) struct Order {
    before: Vec<BTreeSet<usize>>,
    added: Vec<(usize, usize)>,
}

impl Order {
    pub(super) fn of<Op>(steps: &[Step<Op>]) -> Self {
        let places: HashMap<_, _> = steps.iter().enumerate().map(|(at, it)| (&it.id, at)).collect();
        let before = |step: &Step<Op>| -> BTreeSet<usize> {
            step.after.iter().filter_map(|id| places.get(id).copied()).collect()
        };
        Self { before: steps.iter().map(before).collect(), added: Vec::new() }
    }

    fn waits_for(&self, step: usize, other: usize) -> bool {
        let (mut seen, mut open) = (BTreeSet::new(), vec![step]);
        while let Some(at) = open.pop() {
            open.extend(self.before[at].iter().filter(|it| seen.insert(**it)));
        }
        seen.contains(&other)
    }

    /// Has `step` wait for `first`. False if `first` waits for it already.
    pub(super) fn order(&mut self, first: usize, step: usize) -> bool {
        if first == step || self.waits_for(first, step) {
            return false;
        }
        if self.before[step].insert(first) {
            self.added.push((first, step));
        }
        true
    }

    /// Has each of `steps` wait for each of `first`, as far as they can. False if one cannot.
    pub(super) fn order_all(&mut self, first: &[usize], steps: &[usize]) -> bool {
        let mut is_whole = true;
        for step in steps {
            first.iter().for_each(|first| is_whole &= self.order(*first, *step));
        }
        is_whole
    }

    /// Writes the new waits into `plan`, and moves each step behind those that it waits for.
    pub(super) fn write_into<Op>(self, plan: &mut Plan<Op>) {
        for (first, step) in self.added {
            let id = plan.steps[first].id.clone();
            plan.steps[step].require(id);
        }
        plan.sort_steps();
    }
}

pub(super) fn changes_of<'a, Op>(
    plan: &'a Plan<Op>,
    target: &'a Target,
) -> impl Iterator<Item = &'a Change> {
    plan.sections.iter().filter(move |it| it.target == *target).flat_map(|it| &it.changes)
}

/// Whether `plan` deletes all of `target`.
pub(super) fn deletes<Op>(plan: &Plan<Op>, target: &Target) -> bool {
    changes_of(plan, target).any(|it| is_deletion_of(target, it))
}

pub(super) fn is_deletion_of(target: &Target, change: &Change) -> bool {
    change.address == target.address && change.action == Action::Delete
}

/// Where the steps of `target` are in `plan`.
pub(super) fn steps_of<Op>(plan: &Plan<Op>, target: &Target) -> Vec<usize> {
    (0..plan.steps.len()).filter(|at| plan.steps[*at].target == *target).collect()
}

#[cfg(test)]
mod tests {
    use keelctl_plan::{Address, Draft};

    use super::*;

    #[test]
    fn a_wait_moves_its_step_back_and_one_that_would_close_a_cycle_is_not_added() {
        let target = Target { address: Address::new("stack", "shop"), region: "eu-west-1".into() };
        let mut draft = Draft::<()>::new(target);
        let first = draft.check("a", [], ());
        draft.check("b", [first], ());
        draft.check("c", [], ());
        let mut plan = draft.finish();
        let mut order = Order::of(&plan.steps);
        assert!(order.order(2, 0));
        assert!(!order.order(1, 2));
        order.write_into(&mut plan);
        assert_eq!(plan.steps.iter().map(|it| &it.title).collect::<Vec<_>>(), ["c", "a", "b"]);
        assert_eq!(plan.steps[1].after, [plan.steps[0].id.clone()]);
    }
}
