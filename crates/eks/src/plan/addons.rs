//! Planning the default add-ons.
//!
//! They belong to a cluster's creation: its template lists them, and a tag on the cluster says that
//! they were all made. So an interrupted create is finished, and one that a user removes stays away.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, Fate, FieldChange, Loss, StepId, listed};

use super::group::Nodes;
use super::{Ground, Planner};
use crate::apply::{AddonOp, AddonVerb};
use crate::names;
use crate::observe::{AddonVersions, EksGroup};
use crate::spec::{Taint, TaintEffect};
use crate::{AddonStatus, Op};

/// These run on every node, so they are healthy even with none.
const DAEMONS: [&str; 2] = ["vpc-cni", "kube-proxy"];

/// eksctl's default add-ons.
pub fn default_addons(region: &str) -> Vec<&'static str> {
    let has_metrics_server = matches!(keelctl_aws::partition(region), "aws" | "aws-eusc");
    DAEMONS
        .into_iter()
        .chain(["coredns"])
        .chain(has_metrics_server.then_some("metrics-server"))
        .collect()
}

fn is_outdated(live: &AddonStatus, versions: &AddonVersions) -> bool {
    let has_failed =
        live.status == "UPDATE_FAILED" && versions.default.as_ref() == Some(&live.version);
    has_failed || !versions.compatible.contains(&live.version)
}

/// Whether a group has nodes that run a pod which tolerates only the taints named.
fn hosts(size: u32, taints: &BTreeSet<Taint>, tolerated: &[&str]) -> bool {
    size > 0
        && taints.iter().all(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule || tolerated.contains(&taint.key.as_str())
        })
}

impl Planner<'_> {
    pub(super) fn addons(&mut self, ground: &Ground) -> Vec<StepId> {
        default_addons(self.cluster.region())
            .into_iter()
            .filter_map(|name| self.addon(ground, name))
            .collect()
    }

    fn addon(&mut self, ground: &Ground, name: &str) -> Option<StepId> {
        let live = self.seen.live.addons.iter().find(|addon| addon.name == name);
        let versions = self.seen.catalog.addons.get(&(name.to_owned(), ground.version));
        let is_owed = ground.owed_addons.iter().any(|owed| owed == name);
        let (verb, action, word) = match live {
            None if is_owed => (AddonVerb::Create, Action::Create, "create"),
            Some(live) if is_owed && live.status == "CREATE_FAILED" => {
                (AddonVerb::Recreate, Action::Replace, "create")
            }
            Some(live)
                if ground.is_version_named && versions.is_some_and(|it| is_outdated(live, it)) =>
            {
                (AddonVerb::Update, Action::Update, "update")
            }
            _ => return None,
        };
        let Some(version) = versions.and_then(|versions| versions.default.clone()) else {
            let message = format!("EKS has no {name} add-on for Kubernetes {}", ground.version);
            self.fault(&FieldPath::dotted("metadata.version"), message, "Choose another version.");
            return None;
        };
        let field =
            FieldChange::new("version", live.map(|live| live.version.as_str()), version.as_str());
        let mut change = Change::new(names::addon_address(self.cluster.name(), name), action)
            .with_fields(vec![field]);
        match verb {
            AddonVerb::Create => {}
            AddonVerb::Recreate => {
                change.notes.push("its creation failed: it is deleted and made again".to_owned())
            }
            AddonVerb::Update => {
                change.notes.push(format!("EKS does not support the old one on {}", ground.version))
            }
        }
        self.change(change);
        let awaits_health = DAEMONS.contains(&name);
        let op = AddonOp {
            cluster: self.cluster.name().to_owned(),
            name: name.to_owned(),
            version,
            verb,
            awaits_health,
        };
        Some(self.step(format!("{word} add-on {name}"), ground.ready.clone(), Op::Addon(op)))
    }

    /// Waits for the add-ons that are new, or were healthy before nodes changed, and records that
    /// none is owed any more. It comes after the steps for all groups.
    pub(super) fn check_addons(&mut self, ground: &Ground, made: Vec<StepId>, groups: &[Nodes]) {
        let records = !ground.owed_addons.is_empty();
        if records && made.is_empty() {
            self.change(
                Change::new(self.address().join("addon"), Action::Update)
                    .note("see the default add-ons to the end"),
            );
        }
        self.guard_dns(groups);
        let host = groups.iter().find(|nodes| hosts(nodes.size, &nodes.taints, &[]));
        let can_run = |name: &String| host.is_some() || DAEMONS.contains(&name.as_str());
        let mut awaited = ground.owed_addons.clone();
        for name in awaited.extract_if(.., |name| !can_run(name)) {
            self.notice(
                &names::addon_address(self.cluster.name(), &name),
                "cannot run until there is an untainted node",
            );
        }
        let disturbs = !made.is_empty()
            || self.draft.removes_nodes()
            || groups.iter().any(|nodes| nodes.is_changed);
        let others =
            self.seen.live.addons.iter().filter(|addon| !ground.owed_addons.contains(&addon.name));
        for addon in others {
            if ["ACTIVE", "UPDATING"].contains(&addon.status.as_str()) {
                awaited.extend((disturbs && can_run(&addon.name)).then(|| addon.name.clone()));
            } else if !addon.issues.is_empty() {
                self.notice(
                    &names::addon_address(self.cluster.name(), &addon.name),
                    format!("is {}: {}", addon.status, listed(&addon.issues)),
                );
            }
        }
        // A new cluster's add-ons need one group. A live one's may suffer from any step.
        let after = match records {
            true => made
                .into_iter()
                .chain(host.map(|nodes| nodes.ready.clone()))
                .chain(ground.ready.clone())
                .collect(),
            false if awaited.is_empty() => return,
            false => self.draft.all_steps(),
        };
        self.step(
            "check add-ons",
            after,
            Op::CheckAddons { cluster: self.cluster.name().to_owned(), awaited, records },
        );
    }

    /// Pruning or tainting the last nodes that coredns can run on takes the cluster's DNS with it.
    fn guard_dns(&mut self, declared: &[Nodes]) {
        const TOLERATED: [&str; 1] = ["CriticalAddonsOnly"];
        let live = &self.seen.live;
        let runs_dns = |group: &EksGroup| hosts(group.size(), &group.config.taints, &TOLERATED);
        let is_declared =
            |name: &String| self.cluster.groups().any(|(_, group)| group.name == *name);
        let staying = live.groups.iter().filter(|it| {
            !is_declared(&it.declared_name)
                && !self.draft.removing.contains(&self.group_address(&it.declared_name))
        });
        let still_runs = declared.iter().any(|nodes| hosts(nodes.size, &nodes.taints, &TOLERATED))
            || live.stackless_groups.iter().any(runs_dns)
            || staying
                .into_iter()
                .any(|group| !group.is_managed || group.eks.as_ref().is_some_and(runs_dns));
        // Scaling every group to nothing says clearly enough that nothing is to run.
        let is_asked_for =
            !self.draft.removes_nodes() && declared.iter().all(|nodes| nodes.size == 0);
        if live.eks_groups().any(runs_dns) && !still_runs && !is_asked_for {
            let loss = Loss::new(
                self.address().join("dns"),
                "the last place where coredns can run",
                Fate::Removed,
            );
            let groups = self.address().join("nodegroup");
            let cause = self
                .draft
                .section
                .changes
                .iter_mut()
                .rfind(|change| change.address.relative_to(&groups).is_some());
            cause.into_iter().for_each(|change| change.destroys.push(loss.clone()));
        }
    }
}
