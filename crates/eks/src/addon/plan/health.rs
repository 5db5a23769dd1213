//! Seeing that add-ons are healthy once a plan has touched them or their nodes, and that
//! coredns keeps a place to run.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, Fate, Loss, StepId, listed};

use super::addons::PlannedAddons;
use crate::addon::apply::AddonOp;
use crate::addon::defaults::DAEMONS;
use crate::fargate::plan::{DNS, PlannedProfiles};
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::plan::lookup::{is_declared, is_pruned};
use crate::nodegroup::plan::planned::PlannedGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::taint::{Taint, TaintEffect};
use crate::{Draft, ItemContext, Op};

/// Waits for the add-ons that are new, or were healthy before nodes changed, and records that no
/// default one is owed any more. It comes after the steps for all groups.
pub fn plan(
    cx: ItemContext,
    draft: &mut Draft,
    addons: &PlannedAddons,
    profiles: &PlannedProfiles,
    groups: &[PlannedGroup],
    caller_ready: &[StepId],
) {
    let (live, made, owed) = (cx.live, &addons.steps, &cx.planned.owed_addons);
    let is_host =
        |it: &&PlannedGroup| !it.model.is_windows() && hosts(it.size, &it.model.config.taints, &[]);
    let host = groups.iter().find(is_host);
    // The groups may be in other files.
    let has_other_host = groups.is_empty()
        && !draft.removes_nodes()
        && live.eks_groups().any(|it| hosts(it.size(), &it.config.taints, &[]));
    let has_nodes = host.is_some() || has_other_host || cx.planned.is_auto_mode;
    let disturbs =
        !made.is_empty() || draft.removes_nodes() || groups.iter().any(|it| it.is_changed);
    let names: BTreeSet<&String> =
        owed.iter().chain(made.keys()).chain(live.addons.keys()).collect();
    let mut awaited = Vec::new();
    for name in names.into_iter().filter(|name| !addons.pruned.contains(*name)) {
        let (addon, address) = (live.addons.get(name), cx.item_address("addon", name));
        let namespace = addon.and_then(|it| it.model.namespace.as_deref()).unwrap_or("kube-system");
        let is_daemon = DAEMONS.contains(&name.as_str());
        let can_run = has_nodes || is_daemon || profiles.hosting(name, namespace).is_some();
        let is_declared = cx.cluster.config.addons().iter().any(|it| it.name() == *name);
        let status = addon.map_or("", |it| it.status.as_str());
        let is_new =
            made.contains_key(name) || owed.contains(name) || (is_declared && status == "CREATING");
        if is_new && !can_run {
            draft.notice(&address, "cannot run until there is an untainted node");
        } else if is_new || (disturbs && can_run && ["ACTIVE", "UPDATING"].contains(&status)) {
            awaited.push(name.clone());
        } else if let Some(addon) = addon.filter(|it| !it.issues.is_empty()) {
            draft.notice(&address, format!("is {status}: {}", listed(&addon.issues)));
            // A run that failed on it must not pass when it is repeated.
            let matters = is_declared || name == DNS || is_daemon;
            awaited.extend((matters && can_run && status == "DEGRADED").then(|| name.clone()));
        }
    }
    let (records, has_waits) = (!owed.is_empty(), !awaited.is_empty());
    let op = Op::item(cx.name(), AddonOp::Check { awaited, records });
    if records {
        let change = addons.first_change.unwrap_or_else(|| {
            let change = Change::new(cx.address().join("addon"), Action::Update);
            draft.show(change.note("see the default add-ons to the end"))
        });
        // A new cluster's add-ons need only one group.
        let after = made.values().chain(host.map(|it| &it.ready)).chain(&cx.planned.ready);
        draft.step(change, "check add-ons", after.chain(caller_ready).cloned(), op);
    } else if has_waits {
        // A live cluster's add-ons may suffer from any step.
        let after = draft.all_steps();
        draft.check("check add-ons", after, op);
    }
}

const DNS_TOLERATES: [&str; 1] = ["CriticalAddonsOnly"];

/// Whether a group has nodes that run a pod which tolerates only the taints named.
fn hosts(size: u32, taints: &BTreeSet<Taint>, tolerated: &[&str]) -> bool {
    size > 0
        && taints.iter().all(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule || tolerated.contains(&taint.key.as_str())
        })
}

fn runs_dns(group: &EksGroup) -> bool {
    hosts(group.size(), &group.config.taints, &DNS_TOLERATES)
}

fn may_run_dns(group: &LiveGroup) -> bool {
    group.eks().map_or(group.size() > 0, runs_dns)
}

/// A cluster whose coredns has nowhere to run has no DNS. So the change of a Fargate profile, or of
/// a group, that takes its last place is a loss.
pub fn guard_dns(
    cx: ItemContext,
    draft: &mut Draft,
    profiles: &PlannedProfiles,
    groups: &[PlannedGroup],
) {
    let undeclared = || cx.live.groups.iter().filter(|it| !is_declared(*cx, it));
    let will_host = |it: &PlannedGroup| {
        !it.model.is_windows() && hosts(it.size, &it.model.config.taints, &DNS_TOLERATES)
    };
    let has_place = groups.iter().any(will_host)
        || cx.planned.is_auto_mode
        || cx.live.stackless_groups.iter().any(runs_dns)
        || profiles.hosting(DNS, "kube-system").is_some()
        || undeclared().filter(|it| !is_pruned(*cx, it)).any(may_run_dns);
    if has_place {
        return;
    }
    let mut before = groups.iter().flat_map(|it| &it.before);
    let runs_on_nodes = cx.live.eks_groups().any(runs_dns)
        || undeclared().any(may_run_dns)
        || before.any(|it| {
            it.kind == GroupKind::SelfManaged && hosts(it.size, &it.config.taints, &DNS_TOLERATES)
        });
    // Scaling every group to nothing says clearly enough that nothing is to run.
    let is_asked_for = !draft.removes_nodes() && groups.iter().all(|it| it.size == 0);
    let of_group =
        draft.last(|it| it.address.relative_to(&cx.address().join("nodegroup")).is_some());
    let of_profile = draft.first(|it| profiles.dns_hosts.contains(&it.address));
    for cause in of_profile.into_iter().chain(of_group.filter(|_| runs_on_nodes && !is_asked_for)) {
        let what = "the last place where coredns can run";
        draft[cause].destroys.push(Loss::new(cx.address().join("dns"), what, Fate::Removed));
    }
}
