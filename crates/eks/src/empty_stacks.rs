//! The empty stacks that a run leaves if it is cut short before a first change set is executed.

use keelctl_aws::AwsError;
use keelctl_plan::{Action, Change};
use keelctl_stack::{LiveStack, Stacks};

use crate::{Context, Draft, names};

/// How the names of a cluster's other stacks go on, after its own name.
const KINDS: [&str; 6] =
    ["nodegroup-", "addon-", "podidentityrole-", "accessentry-", "capability-", "karpenter"];

/// Whether a name is one of this cluster's, and could not be one of a cluster with a longer name.
fn is_named_for(name: &str, prefix: &str, listing: &[LiveStack]) -> bool {
    let clusters = listing.iter().filter_map(|stack| stack.name.strip_suffix("cluster"));
    let mut longer = clusters.filter(|other| other.len() > prefix.len() && other.ends_with('-'));
    name.strip_prefix(prefix).is_some_and(|rest| KINDS.iter().any(|kind| rest.starts_with(kind)))
        && !longer.any(|other| name.starts_with(other))
}

/// The cluster's empty stacks, whatever its files say now. One that has lost its change set has no
/// tags and holds nothing at all, so its name is proof enough.
pub async fn read(
    stacks: &Stacks,
    listing: &[LiveStack],
    cluster: &str,
) -> Result<Vec<LiveStack>, AwsError> {
    let prefix = names::stack_prefix(cluster);
    let mut empty = stacks.empty_stacks(listing, &prefix).await?;
    empty.retain(|stack| match names::owner(stack) {
        Some(owner) => owner == cluster,
        None => stack.tags.is_empty() && is_named_for(&stack.name, &prefix, listing),
    });
    Ok(empty)
}

/// Deletes those that no step fills or deletes, which are left from files that have changed since.
/// They hold nothing, so this needs no `--prune`.
pub fn delete_unused(cx: Context, draft: &mut Draft, empty: &[LiveStack]) {
    if draft.is_partial() || draft.is_refused() {
        return;
    }
    for stack in empty {
        let is_used = draft.steps().iter().any(|step| {
            step.op.deployment().is_some_and(|it| it.name == stack.name)
                || step.op.deletion().is_some_and(|it| it.stack.id == stack.id)
        });
        if !is_used {
            let change = Change::new(cx.address().join(&stack.name), Action::Delete);
            let change =
                draft.show(change.note("an empty stack, left by a run that was cut short"));
            draft.delete_stack(change, format!("delete {}", stack.name), [], stack);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_sibling_cluster_could_have_is_no_proof() {
        let listing = ["eksctl-shop-cluster", "eksctl-shop-addon-cluster"]
            .map(|name| LiveStack { name: name.to_owned(), ..LiveStack::default() });
        let is_ours = |name| is_named_for(name, "eksctl-shop-", &listing);
        assert!(is_ours("eksctl-shop-nodegroup-web"));
        assert!(!is_ours("eksctl-shop-addon-nodegroup-web") && !is_ours("eksctl-shop-2-karpenter"));
    }
}
