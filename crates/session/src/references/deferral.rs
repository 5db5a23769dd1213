//! Documents that are shown now and carried out by a later plan, since a value that they take is not
//! there yet or may be about to change.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use keelctl_manifest::{Problems, Reference, is_unknown, replace_unknown};
use keelctl_plan::{
    Action, Change, Deferral, FieldChange, PlanError, Section, Step, Target, listed,
};
use serde_json::Value;

use super::check::problem;
use super::needs::Needs;
use crate::Error;
use crate::op::{Graph, Op};

/// The documents among `chosen` that lack a value, and those that need one of these.
pub(crate) fn unplannable(needs: &Needs, chosen: &BTreeSet<usize>) -> BTreeSet<usize> {
    let is_active = |at: &usize| chosen.contains(at) && !needs.0[*at].document.is_suspended();
    let lacks_value = |at: &usize| needs.0[*at].uses.iter().any(|(used, _)| !used.is_known);
    let lacking: Vec<usize> =
        chosen.iter().copied().filter(is_active).filter(lacks_value).collect();
    // One that merely names a thing of theirs does not wait if they wait for it, or nothing would move.
    let upstream = needs.closure(lacking.clone(), |from, to| needs.refers_to(from, to));
    needs.closure(lacking, |from, to| {
        is_active(&to)
            && (needs.refers_to(to, from) || (needs.needs(to, from) && !upstream.contains(&to)))
    })
}

fn mask(value: &mut Value) {
    match value {
        Value::String(text) => *text = replace_unknown(text, FieldChange::UNKNOWN),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(map) => {
            map.retain(|key, _| !is_unknown(key));
            map.values_mut().for_each(mask);
        }
        _ => {}
    }
}

/// The plan to show for a document that lacks a value, given what came of planning it with
/// stand-ins. Such a plan can tell what is made, but a refusal or a loss in it may be due to a
/// stand-in. The document then only waits.
pub(crate) fn preview(target: &Target, planned: Result<Graph, PlanError>, is_whole: bool) -> Graph {
    let is_sound = |plan: &Graph| {
        let is_harmless = |it: &Change| {
            matches!(it.action, Action::Create | Action::Update | Action::Wait)
                && it.destroys.is_empty()
        };
        is_whole
            && plan.has_changes()
            && plan.refusals().next().is_none()
            && plan.changes().all(is_harmless)
    };
    let (mut plan, mut doubts) = (Graph::default(), Vec::new());
    match planned {
        Ok(sound) if is_sound(&sound) => plan = sound,
        Ok(other) => doubts.extend(other.refusals().map(|it| it.reason.clone())),
        Err(PlanError::Files(problems)) => doubts.extend(problems.iter().map(ToString::to_string)),
        Err(PlanError::Cloud(_)) => {}
    }
    if plan.sections.is_empty() {
        let mut section = Section::new(target.clone());
        section.changes.push(Change::new(target.address.clone(), Action::Wait));
        for doubt in doubts.into_iter().filter(|it| !is_unknown(it)) {
            section.notice(&target.address, format!("may be refused then: {doubt}"));
        }
        plan.sections.push(section);
    }
    let masked = |text: &str| replace_unknown(text, FieldChange::UNKNOWN);
    for section in &mut plan.sections {
        section.deferral = Some(Deferral::Unknown);
        section.notices.retain(|it| !is_unknown(&it.message) && !is_unknown(it.address.as_str()));
        for change in &mut section.changes {
            change.address = masked(change.address.as_str()).as_str().into();
            change.notes.iter_mut().for_each(|note| *note = masked(note));
            for field in &mut change.fields {
                field.path = masked(&field.path);
                mask(&mut field.after);
            }
        }
    }
    plan
}

/// Whether `maker`'s changes may give the reference another value.
fn may_change(reference: &Reference, maker: &Section) -> bool {
    let vpc = maker.target.address.join("vpc");
    let is_of_values = |field: &FieldChange| {
        ["parameter", "output", "mapping", "condition"]
            .iter()
            .any(|it| field.path.to_lowercase().starts_with(it))
    };
    maker.changes.iter().any(|change| match reference {
        Reference::Attribute { .. } => change.address == vpc,
        Reference::Parameter(_) | Reference::Secret { .. } => true,
        Reference::Output { .. } => {
            matches!(change.action, Action::Replace | Action::Delete)
                || (change.address == maker.target.address
                    && change.fields.iter().any(is_of_values))
        }
    })
}

/// Takes the steps of all that has to wait out of `plan`, and gives them.
pub(crate) fn defer(needs: &Needs, plan: &mut Graph) -> Result<Vec<Step<Op>>, Error> {
    if needs.0.iter().all(|node| node.named.is_empty()) {
        return Ok(Vec::new());
    }
    // Of several sections about one thing, the first is its own kind's.
    let places = plan.sections.iter().enumerate().rev();
    let places: HashMap<Target, usize> = places.map(|(at, it)| (it.target.clone(), at)).collect();
    check_makers(needs, plan, &places)?;
    let section_of = |at: usize| Some(&plan.sections[*places.get(&needs.0[at].target)?]);
    // Each document that waits, with those that it waits for.
    let mut waiting: BTreeMap<Target, BTreeSet<Target>> = BTreeMap::new();
    // Those whose plan cannot show all that the later one will.
    let mut open_ended = BTreeSet::new();
    for (user, node) in needs.0.iter().enumerate() {
        let Some(own) = section_of(user) else { continue };
        let (mut makers, has_changes) = (BTreeSet::new(), !own.changes.is_empty());
        for (used, maker) in node.makers().filter_map(|(used, at)| Some((used, section_of(at)?))) {
            let is_fixed = matches!(used.reference, Reference::Attribute { .. });
            let is_stale = used.is_known && may_change(&used.reference, maker);
            open_ended.extend(is_stale.then(|| node.target.clone()));
            let is_unsure = has_changes && !is_fixed && !maker.changes.is_empty();
            makers.extend((!used.is_known || is_stale || is_unsure).then(|| maker.target.clone()));
        }
        // Between two stacks, their own kind has seen to a wait already.
        let named = node.named.iter().filter_map(|at| section_of(*at));
        let late = named.filter(|it| has_changes && it.is_partial() && !own.is_partial());
        makers.extend(late.map(|it| it.target.clone()));
        if !makers.is_empty() || own.deferral.is_some() {
            waiting.insert(node.target.clone(), makers);
        }
    }
    let owners: HashMap<_, _> = plan.steps.iter().map(|it| (&it.id, &it.target)).collect();
    let mut open: Vec<Target> = waiting.keys().cloned().collect();
    while let Some(first) = open.pop() {
        let steps = plan
            .steps
            .iter()
            .filter(|it| it.after.iter().any(|id| owners.get(id) == Some(&&first)));
        let place = needs.0.iter().position(|it| it.target == first);
        let users =
            (0..needs.0.len()).filter(|at| place.is_some_and(|it| needs.refers_to(*at, it)));
        let users = users.filter_map(section_of).map(|it| &it.target);
        for user in steps.map(|it| &it.target).chain(users).filter(|it| **it != first) {
            if plan.sections.iter().any(|it| it.target == *user && !it.changes.is_empty()) {
                open.extend((!waiting.contains_key(user)).then(|| user.clone()));
                waiting.entry(user.clone()).or_default().insert(first.clone());
            }
        }
    }
    for section in &mut plan.sections {
        if let Some(makers) = waiting.get(&section.target) {
            announce(section, makers, open_ended.remove(&section.target));
        }
    }
    let taken: Vec<_> = plan.steps.extract_if(.., |it| waiting.contains_key(&it.target)).collect();
    // What is left of those that waited for them is checks, which the later plan makes too.
    let mut gone: BTreeSet<_> = taken.iter().map(|it| it.id.clone()).collect();
    plan.sort_steps();
    plan.steps
        .retain(|it| !it.after.iter().any(|id| gone.contains(id)) || !gone.insert(it.id.clone()));
    Ok(taken)
}

/// Says in `section` that it waits for `makers`.
fn announce(section: &mut Section, makers: &BTreeSet<Target>, is_open_ended: bool) {
    section.deferral.get_or_insert(Deferral::Stale);
    section.after.extend(makers.iter().cloned());
    if is_open_ended && section.changes.iter().all(|it| it.action != Action::Wait) {
        section.changes.insert(0, Change::new(section.target.address.clone(), Action::Wait));
    }
    let others = match makers.is_empty() {
        true => "what it needs".to_owned(),
        false => listed(makers.iter().map(|it| &it.address)),
    };
    if let Some(first) = section.changes.first_mut() {
        first.notes.push(match first.action {
            Action::Wait => format!("is planned after {others}, which may change what it takes"),
            _ => format!("starts after {others}"),
        });
    }
}

/// A value that is not there must come from a document that this plan does something about.
fn check_makers(needs: &Needs, plan: &Graph, places: &HashMap<Target, usize>) -> Result<(), Error> {
    let mut problems = Problems::default();
    let planned =
        needs.0.iter().filter(|it| places.contains_key(&it.target) && !it.document.is_suspended());
    for (used, maker) in planned.flat_map(|it| it.makers()).filter(|(used, _)| !used.is_known) {
        let maker = &needs.0[maker].target;
        let section = places.get(maker).map(|at| &plan.sections[*at]);
        if section.is_none_or(|it| it.changes.is_empty() && it.refusals.is_empty()) {
            let predicate = format!("has no value, and this run does not change {}", maker.address);
            let help =
                "Check that it gives this value, and that it is neither suspended nor left out.";
            problems.push(problem(used, predicate).help(help));
        }
    }
    if problems.has_errors() { Err(Error::Files(problems)) } else { Ok(()) }
}
