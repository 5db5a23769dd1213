//! What speaks against an upgrade, anywhere on its way.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{count, listed};

use super::insights::Insight;
use super::observe::{UpgradeReadiness, version_of};
use crate::addon::catalog::{AddonVersions, numbers};
use crate::addon::defaults::usual_addons;
use crate::nodegroup::image::Flavor;
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::observe::machines::Machines;
use crate::nodegroup::plan::inputs::Declared;
use crate::nodegroup::plan::lookup::{follows_upgrades, is_pruned};
use crate::nodegroup::plan::resolve_launch::no_image;
use crate::nodegroup::spec::group::NodeGroup;
use crate::values::given;
use crate::{Context, ControlPlane, Draft, Version, names};

const COMPUTE_LABEL: &str = "eks.amazonaws.com/compute-type";
const MANAGED_LABEL: &str = "eks.amazonaws.com/nodegroup";

/// What the planning of an upgrade reads.
pub struct UpgradePlanner<'a> {
    pub cx: Context<'a>,
    pub readiness: &'a UpgradeReadiness,
    pub machines: &'a Machines,
}

impl<'a> UpgradePlanner<'a> {
    fn is_forced(&self) -> bool {
        self.cx.cluster.config.metadata.force_update_version == Some(true)
    }

    /// The versions to which add-ons must move for an insight to pass, and which the control plane of
    /// today takes too. `None` if moving add-ons does not mend it.
    fn remedy(&self, insight: &'a Insight) -> Option<BTreeMap<&'a String, &'a String>> {
        let now = self.cx.live.control_plane.as_ref()?.version;
        let mut moves = BTreeMap::new();
        for name in &insight.addons {
            let runs = &self.cx.live.addons.get(name)?.model.version;
            let later = self.offered(name, insight.version)?;
            // A later step's insight is mended when its turn comes.
            if insight.version > now.next() || later.compatible.contains(runs) {
                continue;
            }
            let today = &self.offered(name, now)?.compatible;
            let spec = self.cx.cluster.config.addons().iter().find(|it| it.name() == *name);
            let asked = spec.and_then(|it| given(&it.version)).map(String::as_str);
            let newest = || later.compatible.intersection(today).max_by_key(|it| numbers(it));
            moves.insert(
                name,
                later.choose(asked, None).filter(|it| today.contains(*it)).or_else(newest)?,
            );
        }
        (!insight.addons.is_empty()).then_some(moves)
    }

    /// The errors that keep the control plane from its next version.
    pub fn blocking_insights(&self) -> impl Iterator<Item = &'a Insight> + use<'a> {
        let next = self.cx.live.control_plane.as_ref().map(|it| it.version.next());
        let (insights, is_forced) = (self.readiness.insights.iter(), self.is_forced());
        insights.filter(move |it| it.blocks && !is_forced && Some(it.version) == next)
    }

    /// The add-ons that move before the control plane does, each with its version.
    pub fn addons_ahead(&self) -> BTreeMap<&'a String, &'a String> {
        self.blocking_insights().filter_map(|it| self.remedy(it)).flatten().collect()
    }

    pub fn check_insights(&self, draft: &mut Draft) {
        for insight in &self.readiness.insights {
            let finding = format!("for {}: {}", insight.version, insight.text);
            match (insight.blocks, self.is_forced()) {
                (true, false) if self.remedy(insight).is_some() => draft.notice(
                    &self.cx.address(),
                    format!(
                        "an EKS upgrade insight fails {finding}; it is checked again once {} fits",
                        listed(&insight.addons)
                    ),
                ),
                (true, false) => {
                    let hint = "Fix it, and let EKS check again. `metadata.forceUpdateVersion: true` goes ahead regardless.";
                    draft.refuse(
                        &self.cx.address(),
                        format!("an EKS upgrade insight fails {finding}"),
                        hint,
                    );
                }
                (true, true) => draft.notice(
                    &self.cx.address(),
                    format!("forceUpdateVersion overrides an EKS upgrade insight {finding}"),
                ),
                (false, _) => draft
                    .notice(&self.cx.address(), format!("an EKS upgrade insight warns {finding}")),
            }
        }
    }

    pub fn offered(&self, addon: &str, version: Version) -> Option<&'a AddonVersions> {
        self.cx.catalog.addons.get(addon)?.versions.get(&version)
    }

    /// Whether `--prune` removes it in this plan.
    pub fn is_addon_leaving(&self, name: &str) -> bool {
        let config = &self.cx.cluster.config;
        self.cx.options.prune
            && config.addons.is_some()
            && config.addons().iter().all(|it| it.name() != name)
            && !usual_addons(self.cx.cluster.region()).contains(&name)
    }

    pub fn check_addon_versions(&self, draft: &mut Draft, current: Version, goal: Version) {
        let declared = self.cx.cluster.config.addons().iter().map(|it| it.name());
        let names: BTreeSet<String> = self.cx.live.addons.keys().cloned().chain(declared).collect();
        for name in names.iter().filter(|name| self.cx.catalog.addons.contains_key(*name)) {
            let gap = current.steps_to(goal).find(|version| self.offered(name, *version).is_none());
            if let Some(version) = gap.filter(|_| !self.is_addon_leaving(name)) {
                let address = names::addon_address(self.cx.name(), name);
                draft.refuse(
                    &address,
                    format!("EKS has no version of it for Kubernetes {version}"),
                    "Remove the add-on, or stop at an earlier version.",
                );
            }
        }
    }

    /// Older clusters run these as plain manifests, which nothing upgrades.
    pub fn name_unmanaged_addons(&self, draft: &mut Draft, live: &ControlPlane) {
        for name in ["vpc-cni", "kube-proxy", "coredns"] {
            let is_managed = self.cx.live.addons.contains_key(name)
                || self.cx.cluster.config.addons().iter().any(|it| it.name() == name);
            if !is_managed && live.settings.auto_mode.is_none() {
                draft.notice(
                    &names::addon_address(self.cx.name(), name),
                    "is no EKS add-on here, so it is not upgraded; listing it under `addons` makes it one",
                );
            }
        }
    }

    pub fn has_lagging_addon(&self, current: Version) -> bool {
        // EKS drops old builds from its catalogue while they still run, so only a listed one tells.
        let lags = |name: &String, now: &String| {
            let offer = self.cx.catalog.addons.get(name);
            offer.is_some_and(|it| it.versions.values().any(|it| it.compatible.contains(now)))
                && self.offered(name, current).is_some_and(|it| !it.compatible.contains(now))
        };
        self.cx.live.addons.iter().any(|(name, live)| lags(name, &live.model.version))
    }

    fn spec_of(&self, group: &LiveGroup) -> Option<&'a NodeGroup> {
        self.cx.cluster.groups().map(|(_, spec)| spec).find(|spec| spec.name == group.declared_name)
    }

    pub fn check_families(&self, draft: &mut Draft, goal: Version) {
        for (path, spec) in self.cx.cluster.groups().filter(|(_, spec)| spec.image().is_none()) {
            let live = self.cx.live.groups.iter().filter(|it| it.declared_name == spec.name);
            let running =
                live.filter_map(|it| Flavor::of_ami_type(it.eks()?.ami_type.as_ref()?)).next_back();
            let family = spec
                .ami_family()
                .or(running.map(|it| it.family))
                .filter(|_| follows_upgrades(self.machines, spec));
            // The group's own planner reports the first step.
            if let Some((family, last)) = family.and_then(|it| Some((it, it.last_version()?)))
                && last < goal
                && self.cx.live.control_plane.as_ref().is_some_and(|it| it.version < last)
            {
                draft.problems.push(no_image(
                    self.cx,
                    Declared { path: &path, spec },
                    family,
                    last.next(),
                ));
            }
        }
    }

    /// EKS upgrades a control plane only while every managed group is on its version. Gives whether
    /// some have to get there first.
    pub fn check_managed_groups(&self, draft: &mut Draft, current: Version, goal: Version) -> bool {
        let live = self.cx.live;
        let held = live.groups.iter().filter_map(|it| Some((Some(it), it.eks()?)));
        let mut must_catch_up = false;
        for (group, eks) in held.chain(live.stackless_groups.iter().map(|eks| (None, eks))) {
            let EksGroup { name, version: Some(version), .. } = eks else { continue };
            let spec = group.and_then(|it| self.spec_of(it));
            if spec.is_some_and(|it| follows_upgrades(self.machines, it))
                || group.is_some_and(|it| is_pruned(self.cx, it))
            {
                must_catch_up |= *version < current;
                continue;
            }
            let address =
                names::group_address(self.cx.name(), group.map_or(name, |it| &it.declared_name));
            let (why, hint) = match spec {
                Some(_) => (
                    "has an image of your own",
                    "Go one version at a time, and give it that version's image each time.",
                ),
                None => (
                    "is not in these files",
                    "Add it to the files, or upgrade it by other means between steps.",
                ),
            };
            if *version < current || goal > current.next() {
                let needed = if *version < current { current } else { current.next() };
                draft.refuse(&address, format!("EKS needs it on {needed} before the control plane goes further, but it {why}"), hint);
            } else if spec.is_none() {
                draft.notice(&address, format!("stays on {version}, as it {why}"));
            }
        }
        must_catch_up
    }

    /// A kubelet may be three minor versions behind. Gives whether self-managed nodes have to move first.
    pub fn check_skew(&self, draft: &mut Draft, current: Version, goal: Version) -> bool {
        let (live, readiness) = (self.cx.live, self.readiness);
        if let Some(reason) = &readiness.kubelets_unknown {
            draft.notice(
                &self.cx.address(),
                format!(
                    "version skew of nodes outside managed groups is not checked, since {reason}"
                ),
            );
        }
        let (mut must_catch_up, mut stuck, mut on_fargate) =
            (false, BTreeMap::<_, Vec<&str>>::new(), Vec::new());
        for (kubelet, version) in
            readiness.kubelets.iter().filter_map(|it| Some((it, version_of(it)?)))
        {
            let compute = kubelet.labels.get(COMPUTE_LABEL).map(String::as_str);
            let holds_it = |group: &&LiveGroup| {
                group
                    .scaling_group
                    .iter()
                    .flat_map(|it| it.members())
                    .any(|it| Some(&it.id) == kubelet.instance.as_ref())
            };
            let group = live.groups.iter().find(holds_it);
            if compute == Some("fargate") {
                on_fargate.push(version);
            } else if compute == Some("auto") || kubelet.labels.contains_key(MANAGED_LABEL) {
                continue;
            } else if group.is_some_and(|it| {
                is_pruned(self.cx, it)
                    || self.spec_of(it).is_some_and(|it| follows_upgrades(self.machines, it))
            }) {
                must_catch_up |= !version.is_within_skew_of(current.next());
            } else if self.cx.cluster.config.karpenter.is_some()
                && crate::karpenter::nodes::is_karpenters(kubelet)
                && version.is_within_skew_of(current.next())
            {
                // Each step of the upgrade waits for Karpenter to replace it.
            } else if !version.is_within_skew_of(goal) {
                stuck.entry(version).or_default().push(&kubelet.node);
            }
        }
        for (version, nodes) in stuck {
            let reason = format!(
                "{} on {version}, such as {}, would be more than three versions behind {goal}",
                count(nodes.len(), "node"),
                listed(nodes.iter().take(3))
            );
            draft.refuse(
                &self.cx.address(),
                reason,
                "These files do not move them. Upgrade them first, or stop at an earlier version.",
            );
        }
        // EKS wants them on the control plane's version, as it does managed groups.
        let behind = on_fargate.iter().filter(|version| **version < current).count();
        if behind > 0 {
            let reason = format!(
                "{} on Fargate must be on {current} before the control plane goes further",
                count(behind, "pod")
            );
            draft.refuse(
                &self.cx.address(),
                reason,
                "Restart them, as with `kubectl rollout restart`.",
            );
        } else if !on_fargate.is_empty() && goal > current.next() {
            let reason = format!(
                "pods on Fargate must be on {} before the control plane goes further, and only a restart moves them",
                current.next()
            );
            draft.refuse(
                &self.cx.address(),
                reason,
                "Go one version at a time, and restart them after each.",
            );
        } else if !on_fargate.is_empty() {
            draft.notice(
                &self.cx.address(),
                format!(
                    "the version of {} on Fargate changes only with a restart",
                    count(on_fargate.len(), "pod")
                ),
            );
        }
        must_catch_up
    }
}
