//! What an edit does beyond its fields, and the edits that AWS would not take.

use keelctl_plan::{Address, Refusal, count, listed};

use super::calls::{must_be_remade, tags_meanwhile};
use crate::model::QUOTA;
use crate::observe::Observed;
use crate::op::Launch;
use crate::{LiveGroup, MixedPolicy, Settings};

fn is_policy_resent(before: &Settings, after: &Settings) -> bool {
    before.mixed.is_some() && Launch::of(before) != Launch::of(after)
}

pub fn refusals(
    address: &Address,
    seen: &Observed,
    live: &LiveGroup,
    after: &Settings,
) -> Vec<Refusal> {
    let (before, mut refusals) = (&live.settings, Vec::new());
    let mut refuse =
        |reason: String, hint: &str| refusals.push(Refusal::new(address, reason, hint));
    let vpc = |settings: &Settings| settings.subnets.iter().find_map(|id| seen.vpcs.get(id));
    if let Some((old, new)) = vpc(before).zip(vpc(after)).filter(|(old, new)| old != new) {
        let reason = format!(
            "`subnets` would move it from {old} to {new}, and a group cannot change its VPC"
        );
        refuse(reason, "Make a group of another name there, then destroy this one.");
    }
    let tags = tags_meanwhile(before, after).len();
    if tags > QUOTA {
        let reason = format!(
            "with keelctl's own and those of others it would have {tags} tags, and AWS allows {QUOTA}"
        );
        refuse(reason, "Remove some tags.");
    }
    for (name, old, new) in [
        ("loadBalancers", &before.load_balancers, &after.load_balancers),
        ("targetGroupARNs", &before.target_groups, &after.target_groups),
    ] {
        let both = old.union(new).count();
        if both > QUOTA && !new.is_subset(old) {
            let reason = format!(
                "`{name}` would have {both} attached until the old ones go, and AWS allows {QUOTA}"
            );
            refuse(reason, "Drop the old ones in an apply of their own first.");
        }
    }
    if after.warm_pool.is_some() && after.mixed.as_ref().is_some_and(MixedPolicy::has_spot) {
        let reason =
            "it would have both a warm pool and Spot instances, and AWS allows only one".to_owned();
        refuse(reason, "The file has only one of them. Remove the other from the group first.");
    }
    // Only a policy that the file has may lose what the file cannot say.
    if is_policy_resent(before, after)
        && (live.is_weighted || (before.mixed == after.mixed && !live.unmodelled.is_empty()))
    {
        let what = if live.is_weighted { "weights".to_owned() } else { listed(&live.unmodelled) };
        let reason = format!(
            "its mixed policy has {what}, which the file cannot express and this edit would drop"
        );
        refuse(
            reason,
            "Remove them from the group first, or leave its launch template and policy as they are.",
        );
    }
    refusals
}

/// The ways in which the edit has AWS replace healthy instances.
pub fn replacements(live: &LiveGroup, after: &Settings) -> impl Iterator<Item = &'static str> {
    let (before, has_instances) = (&live.settings, live.members().next().is_some());
    let shares = |settings: &Settings| {
        let spot = settings.mixed.as_ref().filter(|policy| policy.has_spot());
        spot.map(|policy| (policy.on_demand_base, policy.on_demand_percentage))
    };
    let is_shorter = |new| before.max_instance_lifetime.is_none_or(|old| new < old);
    let ways = [
        (
            after.mixed.is_some() && shares(before) != shares(after),
            "AWS replaces running instances to reach the new on-demand share",
        ),
        (
            !before.subnets.is_subset(&after.subnets),
            "AWS may replace the instances in the subnets that are dropped",
        ),
        (
            !after.suspended_processes.contains("AZRebalance")
                && (!after.subnets.is_subset(&before.subnets)
                    || before.suspended_processes.contains("AZRebalance"))
                && live.members().nth(1).is_some(),
            "AWS may replace instances to even out the zones",
        ),
        (
            after.max_instance_lifetime.is_some_and(is_shorter),
            "AWS replaces the instances that are older than the new lifetime",
        ),
    ];
    ways.into_iter().filter_map(move |(is_so, text)| (has_instances && is_so).then_some(text))
}

pub fn notes(live: &LiveGroup, after: &Settings) -> Vec<String> {
    let (before, mut notes) = (&live.settings, Vec::new());
    let (size, moved) =
        (live.desired_capacity, live.desired_capacity.min(after.max_size).max(after.min_size));
    if moved != size {
        let bound = if moved > size { "minimum" } else { "maximum" };
        notes.push(format!("the new {bound} moves the desired capacity from {size} to {moved}"));
    }
    if moved < size && (after.instance_protection || live.members().any(|it| it.is_protected)) {
        notes.push("instances that are protected from scale-in keep running".to_owned());
    }
    notes.extend(replacements(live, after).map(str::to_owned));
    let has_instances = live.members().next().is_some();
    let mut note = |is_so: bool, text: &str| notes.extend(is_so.then(|| text.to_owned()));
    let is_attaching = !after.load_balancers.is_subset(&before.load_balancers)
        || !after.target_groups.is_subset(&before.target_groups);
    note(
        has_instances
            && (!after.health_check.types.is_subset(&before.health_check.types)
                || (is_attaching && after.health_check.asks_balancers())),
        "AWS replaces each instance that fails the new health check",
    );
    note(
        before.warm_pool.is_some() && after.warm_pool.is_none(),
        "the warm pool's instances are terminated",
    );
    if is_policy_resent(before, after) && !live.unmodelled.is_empty() {
        notes.push(format!(
            "the policy is sent whole, so it loses its {}",
            listed(&live.unmodelled)
        ));
    }
    for (name, new) in &after.hooks {
        if before.hooks.get(name).is_some_and(|old| must_be_remade(old, new)) {
            notes.push(format!(
                "hook {name} is deleted and made again, which ends the pauses that it holds"
            ));
        }
    }
    notes
}

/// What is to be said if running instances lack the protection that they are to have.
pub fn protection(live: &LiveGroup, is_on: bool) -> Option<String> {
    let number = live.members().filter(|instance| instance.is_protected != is_on).count();
    let verb = if is_on { "is set on" } else { "is taken off" };
    (number > 0)
        .then(|| format!("scale-in protection {verb} {}", count(number, "running instance")))
}
