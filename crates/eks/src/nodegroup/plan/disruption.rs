//! How much a change disturbs: the nodes and pods that it moves, and the budgets that will hold it up.

use std::collections::BTreeSet;

use keelctl_nodes::{ApiError, SpentBudget, Survey};
use keelctl_plan::{count, listed};

use super::evictions::{Eviction, Members};
use crate::Draft;

/// Notes that on each change that evicts pods.
pub fn note(draft: &mut Draft, survey: &Survey, budgets: &Result<Vec<SpentBudget>, ApiError>) {
    let mut evictions = draft.evictions.all.clone();
    // Fargate stops a profile's pods whatever their budgets, and its change says so.
    evictions.retain(|it| !matches!(it.members, Members::Profile(_)));
    let mut done = Vec::new();
    for &Eviction { change, .. } in &evictions {
        if done.contains(&change) {
            continue;
        }
        done.push(change);
        let (mut nodes, mut pods, mut holding) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for eviction in evictions.iter().filter(|it| it.change == change) {
            for node in eviction.nodes(survey) {
                for pod in node.pods.iter().filter(|pod| eviction.evicts(pod)) {
                    pods.insert(&pod.name);
                    nodes.insert(&node.instance);
                    if !draft.evictions.losses.abandons(pod.namespace()) {
                        let covering = budgets.iter().flatten().filter(|it| it.covers(pod));
                        holding.extend(covering.map(|it| &it.name));
                    }
                }
            }
        }
        if pods.is_empty() {
            continue;
        }
        let notes = &mut draft[change].notes;
        notes.push(format!(
            "evicts {} from {}",
            count(pods.len(), "pod"),
            count(nodes.len(), "node")
        ));
        match budgets {
            Err(error) => {
                notes.push(format!("their disruption budgets were not looked at: {error}"))
            }
            Ok(_) if holding.is_empty() => {}
            Ok(_) => notes.push(format!(
                "the drain will wait for disruption budgets that allow no eviction now: {}",
                listed(holding)
            )),
        }
    }
}
