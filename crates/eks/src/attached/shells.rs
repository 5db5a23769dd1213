//! The empty stacks that a run leaves if it is cut short before a first change set is executed.

use keelctl_aws::AwsError;
use keelctl_stack::{LiveStack, Stacks};

use crate::names;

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

/// The cluster's shells, whatever its files say now. One that has lost its change set holds nothing
/// at all, so its name is proof enough.
pub async fn shells(
    stacks: &Stacks,
    listing: &[LiveStack],
    cluster: &str,
) -> Result<Vec<LiveStack>, AwsError> {
    let prefix = format!("eksctl-{cluster}-");
    let mut shells = stacks.shells(listing, &prefix).await?;
    shells.retain(|shell| match names::owner(shell) {
        Some(owner) => owner == cluster,
        None => shell.tags.is_empty() && is_named_for(&shell.name, &prefix, listing),
    });
    Ok(shells)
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
