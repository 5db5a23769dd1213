//! What `--target` and `--exclude` mean for whole documents. `Selection` then narrows their plan.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Refusal, Section, Selection, listed};

use crate::op::Graph;
use crate::references::Needs;

/// The documents that `--target` and `--exclude` leave to plan, and those among them that are wanted
/// only because a target needs them.
pub(crate) fn choose(
    needs: &Needs,
    selection: &Selection,
    is_destroy: bool,
) -> [BTreeSet<usize>; 2] {
    let target = |at: usize| &needs.0[at].target;
    let own: BTreeSet<usize> =
        (0..needs.0.len()).filter(|at| selection.may_select(target(*at))).collect();
    if selection.targets.is_empty() {
        return [own, BTreeSet::new()];
    }
    let is_inside = |inner: usize, outer: usize| {
        target(inner).address.relative_to(&target(outer).address).is_some()
    };
    let follows = |from: usize, to: usize| {
        // A destroy deletes no document that was not named, but for those inside a cluster.
        let is_tied = if is_destroy {
            is_inside(to, from) && selection.targets(&target(from).address, &target(from).region)
        } else {
            needs.needs(from, to) || is_inside(from, to)
        };
        is_tied && !selection.excludes(&target(to).address, &target(to).region)
    };
    let chosen = needs.closure(own, follows);
    // Of a cluster, what runs in it takes only the steps that it waits for.
    let is_needed =
        |to: &usize| chosen.iter().any(|from| follows(*from, *to) && !is_inside(*from, *to));
    let needed = chosen.iter().copied().filter(is_needed).collect();
    [chosen, needed]
}

/// Refuses to delete a document that one which the run leaves out refers to.
pub(crate) fn refuse_if_needed(needs: &Needs, chosen: &BTreeSet<usize>, graph: &mut Graph) {
    let staying: Vec<usize> = (0..needs.0.len()).filter(|at| !chosen.contains(at)).collect();
    for going in chosen {
        let target = &needs.0[*going].target;
        let users = staying.iter().filter(|at| needs.refers_to(**at, *going));
        let users = listed(users.map(|at| &needs.0[*at].target.address));
        let is_deleted = |it: &&mut Section| {
            it.target == *target && it.changes.iter().any(|it| it.address == target.address)
        };
        if !users.is_empty()
            && let Some(section) = graph.sections.iter_mut().find(is_deleted)
        {
            let hint = "Destroy them together, or take the reference out of the files.";
            section.refusals.push(Refusal::new(
                &target.address,
                format!("{users} would stay, and refers to it"),
                hint,
            ));
        }
    }
}

/// What `--prune` deletes is in no file, so only the plan tells whether an exclusion of it is a typo.
pub(crate) fn refuse_idle_exclusions(needs: &Needs, selection: &Selection, graph: &mut Graph) {
    let is_of_pruned = |it: &&String| {
        !it.contains(['*', '?']) && (it.starts_with("stack/") || it.contains("/nodegroup/"))
    };
    for pattern in selection.excludes.iter().filter(is_of_pruned) {
        let (plain, place) =
            pattern.split_once('@').map_or((&**pattern, None), |(a, b)| (a, Some(b)));
        let alone = Selection { excludes: vec![pattern.clone()], ..selection.clone() };
        let is_declared = needs.0.iter().any(|it| {
            let has =
                |name: &str| it.document.document().is_some_and(|it| it.texts().contains(&name));
            alone.reaches(plain, &it.target) && plain.split("/nodegroup/").nth(1).is_none_or(has)
        });
        let is_planned = graph.sections.iter().any(|section| {
            let addresses =
                section.changes.iter().map(|it| &it.address).chain([&section.target.address]);
            addresses.into_iter().any(|it| alone.excludes(it, &section.target.region))
        });
        let is_here = |it: &Section| {
            place.is_none_or(|place| {
                place == it.target.region || Some(place) == selection.environment.as_deref()
            })
        };
        let deletes = |it: &&mut Section| {
            is_here(it) && it.changes.iter().any(|it| it.action == Action::Delete)
        };
        if !is_declared
            && !is_planned
            && let Some(section) = graph.sections.iter_mut().find(deletes)
        {
            let reason =
                format!("--exclude {pattern} names nothing, so it may have been meant for this");
            let hint = "Correct it. For a thing of another environment, add @ and that one's name.";
            section.refusals.push(Refusal::new(&section.target.address.clone(), reason, hint));
        }
    }
}
