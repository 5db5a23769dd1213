//! Checks that a plan says what it does. It shares no logic with the planners, and judges only
//! their result, so one mistake in a planner is not enough to run what nobody saw.

use std::collections::{HashMap, HashSet};

use crate::{
    Action, Address, Change, Impact, Operation, Plan, Secrets, Section, Step, StepId, Target,
};

/// What holds no data and no identity, and so may be deleted as part of an update.
const HARMLESS: &[&str] = &["AWS::EC2::KeyPair", "AWS::EC2::SecurityGroupIngress"];

/// One way in which a plan cannot be trusted. Each is a bug in a planner.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// Two steps have one ID, so a wait for either is ambiguous.
    #[error("step `{0}` appears twice")]
    DuplicateStep(StepId),
    /// A step waits for one that is missing, or that is not before it, as in a cycle.
    #[error("step `{0}` waits for `{1}`, which is not before it")]
    Unordered(StepId, StepId),
    /// A step writes, and no change shows that.
    #[error("step `{0}` writes, but belongs to no change")]
    UnshownWrite(StepId),
    /// A change is shown that nothing would carry out.
    #[error("no step carries out the change of {0}")]
    MissingStep(Address),
    /// A step deletes something, and its changes show neither a deletion nor a loss.
    #[error("step `{0}` deletes {1}, which its change does not show")]
    UnshownDeletion(StepId, String),
    /// What the plan shows of a target holds a secret.
    #[error("the plan of {0} holds a secret")]
    Secret(Target),
}

/// Every violation in `plan`. `secrets` are the values that it must not show.
pub fn lint<Op: Operation>(plan: &Plan<Op>, secrets: &Secrets) -> Vec<Violation> {
    let mut found = order(&plan.steps);
    // Documents of two kinds may have one target.
    let mut shown: HashMap<&Target, Vec<&Change>> = HashMap::new();
    for section in &plan.sections {
        shown.entry(&section.target).or_default().extend(&section.changes);
    }
    // A refused plan never runs, so its planners need not have finished it.
    if plan.refusals().next().is_none() {
        for step in &plan.steps {
            found.extend(unshown(step, shown.get(&step.target).map_or(&[], Vec::as_slice)));
        }
        found.extend(missing_steps(plan));
    }
    let leaking = plan.sections.iter().filter(|section| shows_secret(section, secrets));
    found.extend(leaking.map(|section| Violation::Secret(section.target.clone())));
    found
}

/// If each step follows all that it waits for, there is no cycle.
fn order<Op>(steps: &[Step<Op>]) -> Vec<Violation> {
    let (mut earlier, mut found) = (HashSet::new(), Vec::new());
    for step in steps {
        let missing = step.after.iter().filter(|id| !earlier.contains(id));
        found.extend(missing.map(|id| Violation::Unordered(step.id.clone(), id.clone())));
        if !earlier.insert(&step.id) {
            found.push(Violation::DuplicateStep(step.id.clone()));
        }
    }
    found
}

fn unshown<Op: Operation>(step: &Step<Op>, shown: &[&Change]) -> Option<Violation> {
    let addresses: HashSet<_> = step.serves().iter().collect();
    let served: Vec<_> =
        shown.iter().copied().filter(|it| addresses.contains(&it.address)).collect();
    let shows_deletion = |change: &&Change| {
        matches!(change.action, Action::Delete | Action::Replace) || !change.destroys.is_empty()
    };
    let deletion = |what: &str| Violation::UnshownDeletion(step.id.clone(), what.to_owned());
    match step.op.impact() {
        Impact::Reads => None,
        _ if served.is_empty() => Some(Violation::UnshownWrite(step.id.clone())),
        Impact::Writes => None,
        Impact::Deletes(kind) => (!HARMLESS.contains(&kind) && !served.iter().any(shows_deletion))
            .then(|| deletion(kind)),
        Impact::Loses(addresses) => {
            let losses = shown.iter().flat_map(|change| &change.destroys);
            let losses: HashSet<_> = losses.map(|loss| &loss.address).collect();
            addresses.iter().find(|it| !losses.contains(it)).map(|it| deletion(it.as_str()))
        }
    }
}

fn missing_steps<Op>(plan: &Plan<Op>) -> Vec<Violation> {
    let served = plan.steps.iter().flat_map(|it| it.serves().iter().map(|at| (&it.target, at)));
    let served: HashSet<_> = served.collect();
    let is_partial = plan.is_partial();
    let mut found = Vec::new();
    for section in &plan.sections {
        let is_for_later = |change: &Change| {
            change.action == Action::Wait
                || section.deferral.is_some()
                || (is_partial && section.announced.contains(&change.address))
        };
        let due = section.changes.iter().filter(|change| !is_for_later(change));
        let missing = due.filter(|change| !served.contains(&(&section.target, &change.address)));
        found.extend(missing.map(|change| Violation::MissingStep(change.address.clone())));
    }
    found
}

/// Names are not searched: a secret that equals the name of a stack does not make that name one.
fn shows_secret(section: &Section, secrets: &Secrets) -> bool {
    let fields = section.changes.iter().flat_map(|change| &change.fields);
    let mut texts = (section.changes.iter().flat_map(|change| &change.notes))
        .chain(section.notices.iter().map(|notice| &notice.message))
        .chain(section.refusals.iter().flat_map(|it| [&it.reason, &it.hint]));
    texts.any(|text| secrets.are_shown_in(text))
        || fields.flat_map(|it| [&it.before, &it.after]).any(|it| secrets.are_shown_in_value(it))
}
