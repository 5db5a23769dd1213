//! Seeing that add-ons are healthy once a plan has touched them or their nodes.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, StepId, listed};

use super::addons::PlannedAddons;
use super::dns::hosts;
use crate::addon::apply::AddonOp;
use crate::addon::defaults::DAEMONS;
use crate::apply::Op;
use crate::context::Context;
use crate::control_plane::planned::PlannedCluster;
use crate::draft::Draft;
use crate::fargate::plan::{DNS, PlannedProfiles};
use crate::nodegroup::plan::planned::PlannedGroup;

/// Waits for the add-ons that are new, or were healthy before nodes changed, and records that no
/// default one is owed any more. It comes after the steps for all groups.
pub fn plan(
    cx: Context,
    draft: &mut Draft,
    planned: &PlannedCluster,
    addons: &PlannedAddons,
    profiles: &PlannedProfiles,
    groups: &[PlannedGroup],
    caller_ready: &[StepId],
) {
    let (live, made, owed) = (cx.live, &addons.steps, &planned.owed_addons);
    let is_host =
        |it: &&PlannedGroup| !it.model.is_windows() && hosts(it.size, &it.model.config.taints, &[]);
    let host = groups.iter().find(is_host);
    // The groups may be in other files.
    let has_other_host = groups.is_empty()
        && !draft.removes_nodes()
        && live.eks_groups().any(|it| hosts(it.size(), &it.config.taints, &[]));
    let has_nodes = host.is_some() || has_other_host || planned.is_auto_mode;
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
        let after = made.values().chain(host.map(|it| &it.ready)).chain(&planned.ready);
        draft.step(change, "check add-ons", after.chain(caller_ready).cloned(), op);
    } else if has_waits {
        // A live cluster's add-ons may suffer from any step.
        let after = draft.all_steps();
        draft.check("check add-ons", after, op);
    }
}
