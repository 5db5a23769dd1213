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
    let mut calls = [untag(&before.tags, &meanwhile), tag(&before.tags, &meanwhile)].concat();

    // Whatever holds instances back comes before the update that may move them.
    calls.extend(whole(Call::Suspend, &after.suspended_processes - &before.suspended_processes));
    calls.extend((protection == Some(true)).then_some(Call::Protect(true)));
    for (name, hook) in
        after.hooks.iter().filter(|(name, hook)| before.hooks.get(*name) != Some(hook))
    {
        let is_remade = before.hooks.get(name).is_some_and(|old| must_be_remade(old, hook));
        calls.extend(is_remade.then(|| Call::DeleteHook(name.clone())));
        calls.push(Call::PutHook(name.clone(), hook.clone()));
    }
    calls.extend(batches(Call::AttachBalancers, &after.load_balancers - &before.load_balancers));
    calls.extend(batches(Call::AttachTargets, &after.target_groups - &before.target_groups));
    // AWS takes no Spot instances beside a warm pool, and no new pool beside one that is going.
    if live.is_pool_deleting || (before.warm_pool.is_some() && after.warm_pool.is_none()) {
        calls.push(Call::DeletePool);
    }

    let update = update(before, after);
    calls.extend((update != Update::default()).then(|| Call::Update(Box::new(update))));
    // An instance may have launched since the first round, before the group's own flag changed.
    calls.extend(protection.map(Call::Protect));
    calls.extend(changed(&before.warm_pool, &after.warm_pool).flatten().map(Call::PutPool));
    calls.extend(batches(Call::DetachBalancers, &before.load_balancers - &after.load_balancers));
    calls.extend(batches(Call::DetachTargets, &before.target_groups - &after.target_groups));
    let dropped = before.hooks.keys().filter(|name| !after.hooks.contains_key(*name));
    calls.extend(dropped.cloned().map(Call::DeleteHook));
    calls.extend(whole(Call::EnableMetrics, &after.metrics - &before.metrics));
    calls.extend(whole(Call::DisableMetrics, &before.metrics - &after.metrics));
    calls.extend(whole(Call::Resume, &before.suspended_processes - &after.suspended_processes));
    calls.extend(tag(&meanwhile, &after.tags));
    calls.extend(untag(&meanwhile, &after.tags));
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

/// No call for no names: AWS would take an empty list to mean all.
fn whole(call: fn(Vec<String>) -> Call, names: BTreeSet<String>) -> Option<Call> {
    (!names.is_empty()).then(|| call(names.into_iter().collect()))
}

fn batches(call: fn(Vec<String>) -> Call, names: BTreeSet<String>) -> Vec<Call> {
    Vec::from_iter(names).chunks(MOST_ATTACHMENTS).map(|batch| call(batch.to_vec())).collect()
}

fn tag(before: &BTreeMap<String, Tag>, after: &BTreeMap<String, Tag>) -> Vec<Call> {
    let mut new = Vec::from_iter(after.clone());
    new.retain(|(key, tag)| before.get(key) != Some(tag));
    // The record goes in the first batch, whole.
    new.sort_by_key(|(key, _)| !owner::is_reserved(key));
    new.chunks(MOST_TAGS).map(|batch| Call::Tag(batch.iter().cloned().collect())).collect()
}

fn untag(before: &BTreeMap<String, Tag>, after: &BTreeMap<String, Tag>) -> Vec<Call> {
    let dropped: Vec<String> =
        before.keys().filter(|key| !after.contains_key(*key)).cloned().collect();
    dropped.chunks(MOST_TAGS).map(|batch| Call::Untag(batch.to_vec())).collect()
}
