//! The next stage on the way to a stack's moves.

use std::collections::BTreeSet;

use keelctl_manifest::template;
use keelctl_plan::Refusal;
use serde_json::Value;

use super::holder::{Holder, PLACEHOLDER, placeholder};
use super::moves::Holders;
use super::templates::refactored;
use crate::op::{Move, Refactor};
use crate::{DeployPath, Deployment, Import, LiveStack, Phase, stack_address};

/// CloudFormation's limit for one refactor.
const MOST_STACKS: usize = 5;
pub(crate) const RETAIN_AND_IMPORT: &str = "To keep a resource without a refactor, take three applies: \
    give it DeletionPolicy: Retain; take it out of its template; then declare it in its new place, \
    and name it in `imports`.";

/// What comes before one stack's update.
#[derive(Clone, Debug, Default)]
pub(crate) struct Staging {
    /// The resources that have yet to move into it, or within it.
    pub(crate) arrivals: Vec<Move>,
    /// Those that have yet to be imported.
    pub(crate) imports: Vec<Import>,
    /// What this round does about moves, into it or out of it.
    pub(crate) stage: Option<Stage>,
    /// The stack itself, if either has work to do.
    pub(crate) holder: Option<Holder>,
}

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    Refuse(Refusal),
    /// Nothing, until this has happened in another stack's plan.
    Wait(String),
    /// Wait for the running operation of a stack that may have one of its resources.
    Follow(Box<LiveStack>),
    /// Make the stack, with only a placeholder in it.
    Create,
    /// Give a placeholder to a stack that would be left empty.
    Pad(Box<Deployment>),
    Refactor(Refactor),
}

fn refusal(into: &str, it: &Move, wanted: &Value, holders: &Holders) -> Option<Refusal> {
    let refuse = |reason: String, hint: &str| {
        Some(Refusal::new(&stack_address(into).join(&it.to), reason, hint))
    };
    let (source, from) = (holders.get(&it.stack)?, it.source());
    let (old, new) =
        (&source.resources.get(&it.from)?.resource_type, &wanted["Resources"][&it.to]["Type"]);
    let mut both = [Some(source), holders.get(into)].into_iter().flatten();
    if let Some(why) = source.off_limits.as_ref().filter(|_| it.stack != into) {
        let hint = "A resource moves only out of a stack that is ours, and at rest.";
        refuse(format!("{from} cannot leave its stack: {why}"), hint)
    } else if let Some(holder) = both.find(|it| it.has_policy) {
        let name = &holder.live.name;
        let reason =
            format!("stack {name} has a stack policy, and AWS refactors no stack that has one");
        refuse(reason, &format!("A policy cannot be removed. {RETAIN_AND_IMPORT}"))
    } else if source.template["Resources"][&it.from]["Type"] != **old {
        refuse(
            format!("{from} is made by a transform, which a refactor cannot follow"),
            RETAIN_AND_IMPORT,
        )
    } else if new != old {
        refuse(format!("it cannot be {from}, which is a {old}"), "Correct its entry in `moved`.")
    } else if it.stack != into
        && source.wanted.iter().any(|own| own["Resources"].get(&it.from).is_some())
    {
        refuse(
            format!("the template of stack {} still has {}", it.stack, it.from),
            "Take it out there.",
        )
    } else {
        None
    }
}

/// `engaged` has the stacks that another refactor of this round changes, and gains this one's.
pub(crate) fn next_stage(
    into: &str,
    (moves, wanted): (&[Move], &Value),
    holders: &Holders,
    engaged: &mut BTreeSet<String>,
) -> Stage {
    if let Some(refusal) = moves.iter().find_map(|it| refusal(into, it, wanted, holders)) {
        return Stage::Refuse(refusal);
    }
    let Some(own) = holders.get(into) else { return Stage::Create };
    let names: BTreeSet<_> = moves.iter().map(|it| &it.stack).filter(|it| *it != into).collect();
    let sources: Vec<_> =
        names.into_iter().filter_map(|it| holders.get(it)).take(MOST_STACKS - 1).collect();
    let all = || sources.iter().copied().chain([own]).map(|it| &it.live);
    if let Some(live) = all().find(|it| it.status.phase() == Phase::Busy) {
        return Stage::Follow(Box::new(live.clone()));
    }
    let is_unready = |it: &&LiveStack| {
        engaged.contains(&it.name) || DeployPath::of(Some(it)) != DeployPath::Update
    };
    if let Some(live) = all().find(is_unready) {
        return Stage::Wait(format!("stack {} is at rest", live.name));
    }
    engaged.extend(all().map(|it| it.name.clone()));

    let moves: Vec<_> =
        moves.iter().filter(|it| all().any(|live| live.name == it.stack)).cloned().collect();
    let templates = match refactored(own, &sources, &moves) {
        Ok(templates) => templates,
        Err(reason) => {
            let hint = "Move both together. Or first apply, on its own, a template that has that value as an output or does without it.";
            return Stage::Refuse(Refusal::new(&stack_address(into), reason, hint));
        }
    };
    let is_emptied = |holder: &&&Holder| {
        moves.iter().filter(|it| it.stack == holder.live.name).count() == holder.resources.len()
    };
    if let Some(holder) = sources.iter().find(is_emptied) {
        let mut padded = holder.editable.clone();
        padded["Resources"][PLACEHOLDER] = placeholder();
        let mut deployment = Deployment::keeping(&holder.live, template::write(&padded));
        deployment.shown_effects = Some([PLACEHOLDER.to_owned()].into());
        return Stage::Pad(Box::new(deployment));
    }
    let stack = |live: &LiveStack| {
        Some(Deployment::keeping(live, template::write(templates.get(&live.name)?)))
    };
    Stage::Refactor(Refactor {
        into: into.to_owned(),
        stacks: all().filter_map(stack).collect(),
        moves,
    })
}
