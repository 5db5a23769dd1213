//! Planning that the cluster's stack and the groups' stacks have in common.

use keelctl_plan::Address;
use keelctl_stack::{LiveStack, Phase, Tags};

use crate::{Context, Draft, names};

/// Whether the stack is this cluster's by its tags. An empty stack has none yet, and holds nothing.
pub fn is_ours(stack: &LiveStack, cluster: &str) -> bool {
    names::owner(stack).map_or(stack.status.phase() == Phase::Empty, |owner| owner == cluster)
}

/// A stack's tags after the user's went from `before` to `after`. Others' tags stay.
pub fn retagged(mut tags: Tags, before: &Tags, after: &Tags) -> Tags {
    if before != after {
        tags.retain(|key, _| !before.contains_key(key));
        // CloudFormation takes no empty value. The resources that matter are tagged directly.
        tags.extend(
            after
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(k, v)| (k.clone(), v.clone())),
        );
    }
    tags
}

/// The tags of `wanted` that the template has as wanted, but the live object does not.
pub fn drifted_tags(wanted: &Tags, applied: &Tags, live: &Tags) -> Tags {
    let drifted = wanted
        .iter()
        .filter(|(key, value)| applied.get(*key) == Some(value) && live.get(*key) != Some(value));
    drifted.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `applied`, with the live value of each tag that drifted.
pub fn tags_now(applied: &Tags, drifted: &Tags, live: &Tags) -> Tags {
    let now = applied.iter().filter_map(|(key, value)| {
        Some((key.clone(), if drifted.contains_key(key) { live.get(key)? } else { value }.clone()))
    });
    now.collect()
}

/// Whether `stack` is ours or may be adopted. If not, the plan is refused.
pub fn may_use(cx: Context, draft: &mut Draft, address: &Address, stack: &LiveStack) -> bool {
    match names::owner(stack) {
        _ if is_ours(stack, cx.name()) => return true,
        Some(other) => draft.refuse(
            address,
            format!("stack {} belongs to cluster {other}", stack.name),
            "Choose another name.",
        ),
        None if cx.options.adopt && stack.status.phase() == Phase::Stable => return true,
        None => draft.refuse(
            address,
            format!("stack {} has neither eksctl's nor keelctl's tags", stack.name),
            "If it is this cluster's, take it over with --adopt once it is at rest.",
        ),
    }
    false
}
