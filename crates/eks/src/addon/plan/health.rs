//! Seeing that add-ons are healthy once a plan has touched them or their nodes.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, Fate, Loss, listed};

use super::addons::DAEMONS;
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::names;
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::plan::lookup::{is_declared, is_pruned};
use crate::nodegroup::plan::planned::PlannedGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::taint::{Taint, TaintEffect};
use crate::plan::Planner;

/// Whether a group has nodes that run a pod which tolerates only the taints named.
fn hosts(size: u32, taints: &BTreeSet<Taint>, tolerated: &[&str]) -> bool {
    size > 0
        && taints.iter().all(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule || tolerated.contains(&taint.key.as_str())
        })
}

const DNS_TOLERATES: [&str; 1] = ["CriticalAddonsOnly"];

fn runs_dns(group: &EksGroup) -> bool {
    hosts(group.size(), &group.config.taints, &DNS_TOLERATES)
}

fn may_run_dns(group: &LiveGroup) -> bool {
    group.eks().map_or(group.size() > 0, runs_dns)
}

impl Planner<'_> {
    /// Waits for the add-ons that are new, or were healthy before nodes changed, and records that
    /// none is owed any more. It comes after the steps for all groups.
    pub fn check_addons(&mut self, ground: &PlannedCluster, groups: &[PlannedGroup]) {
        let (cluster, live, made) =
            (self.cluster.name(), &self.seen.live, self.ledger.addons.clone());
        let records = !ground.owed_addons.is_empty();
        if records && made.is_empty() {
            self.change(
                Change::new(self.address().join("addon"), Action::Update)
                    .note("see the default add-ons to the end"),
            );
        }
        self.guard_dns(ground, groups);
        let host = groups.iter().find(|nodes| {
            !nodes.model.is_windows() && hosts(nodes.size, &nodes.model.config.taints, &[])
        });
        // The groups may be in other files.
        let has_other_host = groups.is_empty()
            && !self.draft.removes_nodes()
            && live.eks_groups().any(|it| hosts(it.size(), &it.config.taints, &[]));
        let disturbs = !made.is_empty()
            || self.draft.removes_nodes()
            || groups.iter().any(|nodes| nodes.is_changed);
        let names: BTreeSet<&String> =
            ground.owed_addons.iter().chain(made.keys()).chain(live.addons.keys()).collect();
        let mut awaited = Vec::new();
        for name in names {
            let (addon, address) = (live.addons.get(name), names::addon_address(cluster, name));
            let namespace =
                addon.and_then(|it| it.model.namespace.as_deref()).unwrap_or("kube-system");
            let can_run = host.is_some()
                || has_other_host
                || ground.is_auto_mode
                || DAEMONS.contains(&name.as_str())
                || self.fargate_for(name, namespace).is_some();
            let is_declared = self.cluster.config.addons().iter().any(|it| it.name() == *name);
            let status = addon.map_or("", |it| it.status.as_str());
            let is_new = made.contains_key(name)
                || ground.owed_addons.contains(name)
                || (is_declared && status == "CREATING");
            if self.ledger.pruned_addons.contains(name) {
                continue;
            } else if is_new && !can_run {
                self.notice(&address, "cannot run until there is an untainted node");
            } else if is_new || (disturbs && can_run && ["ACTIVE", "UPDATING"].contains(&status)) {
                awaited.push(name.clone());
            } else if let Some(addon) = addon.filter(|it| !it.issues.is_empty()) {
                self.notice(&address, format!("is {status}: {}", listed(&addon.issues)));
                // A run that failed on it must not pass when it is repeated.
                let matters = is_declared || name == "coredns" || DAEMONS.contains(&name.as_str());
                awaited.extend((matters && can_run && status == "DEGRADED").then(|| name.clone()));
            }
        }
        // A new cluster's add-ons need one group. A live one's may suffer from any step.
        let after = match records {
            true => made
                .into_values()
                .chain(host.map(|nodes| nodes.ready.clone()))
                .chain(ground.ready.clone())
                .chain(self.ledger.doorway.clone())
                .collect(),
            false if awaited.is_empty() => return,
            false => self.draft.all_steps(),
        };
        self.step(
            "check add-ons",
            after,
            Op::CheckAddons { cluster: cluster.to_owned(), awaited, records },
        );
    }

    /// Whether coredns can run anywhere once this plan is applied.
    pub fn has_place_for_dns(&self, ground: &PlannedCluster, declared: &[PlannedGroup]) -> bool {
        let live = &self.seen.live;
        let mut staying =
            live.groups.iter().filter(|it| !is_declared(self.cx, it) && !is_pruned(self.cx, it));
        declared.iter().any(|it| {
            !it.model.is_windows() && hosts(it.size, &it.model.config.taints, &DNS_TOLERATES)
        }) || ground.is_auto_mode
            || live.stackless_groups.iter().any(runs_dns)
            || self.fargate_for("coredns", "kube-system").is_some()
            || staying.any(may_run_dns)
    }

    /// Pruning or tainting the last nodes that coredns can run on takes the cluster's DNS with it.
    fn guard_dns(&mut self, ground: &PlannedCluster, declared: &[PlannedGroup]) {
        let (live, still_runs) = (&self.seen.live, self.has_place_for_dns(ground, declared));
        let mut undeclared = live.groups.iter().filter(|it| !is_declared(self.cx, it));
        let mut self_managed = declared
            .iter()
            .flat_map(|nodes| &nodes.before)
            .filter(|it| it.kind == GroupKind::SelfManaged);
        let runs_now = live.eks_groups().any(runs_dns)
            || undeclared.any(may_run_dns)
            || self_managed.any(|it| hosts(it.size, &it.config.taints, &DNS_TOLERATES));
        // Scaling every group to nothing says clearly enough that nothing is to run.
        let is_asked_for =
            !self.draft.removes_nodes() && declared.iter().all(|nodes| nodes.size == 0);
        if runs_now && !still_runs && !is_asked_for {
            let loss = Loss::new(
                self.address().join("dns"),
                "the last place where coredns can run",
                Fate::Removed,
            );
            let groups = self.address().join("nodegroup");
            if let Some(cause) = self.draft.last(|it| it.address.relative_to(&groups).is_some()) {
                self.draft[cause].destroys.push(loss.clone());
            }
        }
    }
}
