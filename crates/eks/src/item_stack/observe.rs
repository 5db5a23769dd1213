//! Which of a region's stacks a plan needs to read for the cluster's items.

use std::collections::BTreeSet;

use keelctl_stack::LiveStack;

use super::kind::ItemStack;
use crate::{Cluster, Live, names};

/// The stacks that are not the cluster's by their tags, but have names that its files may need.
pub fn namesakes(listing: &[LiveStack], cluster: &Cluster) -> Vec<LiveStack> {
    let name = cluster.name();
    let implied = ItemStack::AddonRole("vpc-cni".to_owned());
    let items = cluster.config.item_stacks().into_iter().map(|(_, item)| item).chain([implied]);
    let needed: BTreeSet<String> = items.map(|item| item.stack_name(name)).collect();
    // Only EKS's catalogue knows the service accounts of an add-on's default pod identities.
    let is_needed = |stack: &str| {
        let of_addon = stack.split_once("-podidentityrole-").map(|(addon, _)| addon);
        needed.contains(stack) || of_addon.is_some_and(|addon| needed.contains(addon))
    };
    let others = listing.iter().filter(|stack| names::owner(stack) != Some(name));
    others.filter(|stack| is_needed(&stack.name)).cloned().collect()
}

/// The stacks whose contents the plan may need: those of declared items, and all add-ons' roles.
pub fn stacks_to_read(listing: &[LiveStack], cluster: &Cluster, live: &Live) -> Vec<LiveStack> {
    let (name, declared) = (cluster.name(), cluster.config.item_stacks());
    let is_needed = |stack: &&LiveStack| {
        declared.iter().any(|(_, item)| item.is_in(stack, name))
            || cluster.config.pod_identities().iter().any(|it| it.inherits(stack, name))
            || matches!(
                ItemStack::of(stack, name),
                Some(ItemStack::AddonRole(_) | ItemStack::AddonIdentityRole { .. })
            )
    };
    live.other_stacks.iter().filter(is_needed).cloned().chain(namesakes(listing, cluster)).collect()
}
