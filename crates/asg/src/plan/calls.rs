//! The calls that take a group from one set of settings to another, in a safe order.

use std::collections::{BTreeMap, BTreeSet};

use crate::op::{Call, Launch, Update};
use crate::owner::{self, Record};
use crate::{Hook, LiveGroup, Settings, Tag};

const MOST_ATTACHMENTS: usize = 10;
const MOST_TAGS: usize = 25;

/// The tags while the calls run. They claim both what goes and what comes, so that a run which is
/// cut off forgets neither.
pub fn tags_meanwhile(before: &Settings, after: &Settings) -> BTreeMap<String, Tag> {
    Record::of(&before.tags).union(&Record::of(&after.tags)).onto(after.tags.clone())
}

/// The calls that make a group. What its first instances need is in the first call.
pub fn creation(after: &Settings) -> Vec<Call> {
    let is_launch_suspended = after.suspended_processes.contains("Launch");
    let first = Settings {
        min_size: if is_launch_suspended { 0 } else { after.min_size },
        metrics: BTreeSet::new(),
        suspended_processes: BTreeSet::new(),
        load_balancers: BTreeSet::new(),
        target_groups: BTreeSet::new(),
        warm_pool: None,
        ..after.clone()
    };
    let made = LiveGroup { settings: first.clone(), ..LiveGroup::default() };
    [vec![Call::Create(Box::new(first))], between(&made, after, None)].concat()
}

/// The calls that give `live` the settings `after`, and its running instances this `protection`.
pub fn between(live: &LiveGroup, after: &Settings, protection: Option<bool>) -> Vec<Call> {
    let before = &live.settings;
    let meanwhile = tags_meanwhile(before, after);
    // Dropped tags go first, to make room.
    let mut calls = vec![untag(&before.tags, &meanwhile), tag(&before.tags, &meanwhile)];

    // Whatever holds instances back comes before the update that may move them.
    calls.push(Call::Suspend(beyond(&after.suspended_processes, &before.suspended_processes)));
    calls.extend((protection == Some(true)).then_some(Call::Protect(true)));
    for (name, hook) in
        after.hooks.iter().filter(|(name, hook)| before.hooks.get(*name) != Some(hook))
    {
        let is_remade = before.hooks.get(name).is_some_and(|old| must_be_remade(old, hook));
        calls.extend(is_remade.then(|| Call::DeleteHook(name.clone())));
        calls.push(Call::PutHook(name.clone(), hook.clone()));
    }
    calls.push(Call::AttachBalancers(beyond(&after.load_balancers, &before.load_balancers)));
    calls.push(Call::AttachTargets(beyond(&after.target_groups, &before.target_groups)));
    // AWS takes no Spot instances beside a warm pool, and no new pool beside one that is going.
    if live.is_pool_deleting || (before.warm_pool.is_some() && after.warm_pool.is_none()) {
        calls.push(Call::DeletePool);
    }

    calls.push(Call::Update(Box::new(update(before, after))));
    // An instance may have launched since the first round, before the group's own flag changed.
    calls.extend(protection.map(Call::Protect));
    calls.extend(changed(&before.warm_pool, &after.warm_pool).flatten().map(Call::PutPool));
    calls.push(Call::DetachBalancers(beyond(&before.load_balancers, &after.load_balancers)));
    calls.push(Call::DetachTargets(beyond(&before.target_groups, &after.target_groups)));
    let dropped = before.hooks.keys().filter(|name| !after.hooks.contains_key(*name));
    calls.extend(dropped.cloned().map(Call::DeleteHook));
    calls.push(Call::EnableMetrics(beyond(&after.metrics, &before.metrics)));
    calls.push(Call::DisableMetrics(beyond(&before.metrics, &after.metrics)));
    calls.push(Call::Resume(beyond(&before.suspended_processes, &after.suspended_processes)));
    calls.extend([tag(&meanwhile, &after.tags), untag(&meanwhile, &after.tags)]);
    let mut calls = within_limits(calls);
    calls.dedup();
    calls
}

/// AWS has no value that clears a hook's metadata.
pub fn must_be_remade(old: &Hook, new: &Hook) -> bool {
    old.metadata.is_some() && new.metadata.is_none()
}

fn changed<T: Clone + PartialEq>(before: &T, after: &T) -> Option<T> {
    (before != after).then(|| after.clone())
}

fn update(before: &Settings, after: &Settings) -> Update {
    Update {
        min_size: changed(&before.min_size, &after.min_size),
        max_size: changed(&before.max_size, &after.max_size),
        subnets: changed(&before.subnets, &after.subnets),
        launch: changed(&Launch::of(before), &Launch::of(after)).flatten(),
        capacity_rebalance: changed(&before.capacity_rebalance, &after.capacity_rebalance),
        max_instance_lifetime: changed(&before.max_instance_lifetime, &after.max_instance_lifetime)
            .map(Option::unwrap_or_default),
        health_check_type: changed(&before.health_check.list(), &after.health_check.list()),
        health_check_grace_period: changed(
            &before.health_check.grace_period,
            &after.health_check.grace_period,
        ),
        instance_protection: changed(&before.instance_protection, &after.instance_protection),
    }
}

/// Splits the calls that name more than AWS takes at once. It drops those that name nothing, since
/// AWS would take an empty list to mean all.
pub fn within_limits(calls: impl IntoIterator<Item = Call>) -> Vec<Call> {
    let batches = |call: fn(Vec<String>) -> Call, names: Vec<String>, most| {
        names.chunks(most).map(|batch| call(batch.to_vec())).collect()
    };
    let split = |call| match call {
        Call::Suspend(names) => batches(Call::Suspend, names, usize::MAX),
        Call::Resume(names) => batches(Call::Resume, names, usize::MAX),
        Call::EnableMetrics(names) => batches(Call::EnableMetrics, names, usize::MAX),
        Call::DisableMetrics(names) => batches(Call::DisableMetrics, names, usize::MAX),
        Call::AttachBalancers(names) => batches(Call::AttachBalancers, names, MOST_ATTACHMENTS),
        Call::DetachBalancers(names) => batches(Call::DetachBalancers, names, MOST_ATTACHMENTS),
        Call::AttachTargets(arns) => batches(Call::AttachTargets, arns, MOST_ATTACHMENTS),
        Call::DetachTargets(arns) => batches(Call::DetachTargets, arns, MOST_ATTACHMENTS),
        Call::Untag(keys) => batches(Call::Untag, keys, MOST_TAGS),
        Call::Tag(tags) => {
            let mut tags = Vec::from_iter(tags);
            // The record goes in the first batch, whole.
            tags.sort_by_key(|(key, _)| !owner::is_reserved(key));
            tags.chunks(MOST_TAGS).map(|batch| Call::Tag(batch.iter().cloned().collect())).collect()
        }
        Call::Update(update) if *update == Update::default() => Vec::new(),
        other => vec![other],
    };
    calls.into_iter().flat_map(split).collect()
}

/// Those of `names` that `others` lacks.
fn beyond(names: &BTreeSet<String>, others: &BTreeSet<String>) -> Vec<String> {
    names.difference(others).cloned().collect()
}

fn tag(before: &BTreeMap<String, Tag>, after: &BTreeMap<String, Tag>) -> Call {
    Call::Tag(after.clone().into_iter().filter(|(key, tag)| before.get(key) != Some(tag)).collect())
}

fn untag(before: &BTreeMap<String, Tag>, after: &BTreeMap<String, Tag>) -> Call {
    Call::Untag(before.keys().filter(|key| !after.contains_key(*key)).cloned().collect())
}
