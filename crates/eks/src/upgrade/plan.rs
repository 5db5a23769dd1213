//! Upgrades. One plan moves the cluster by one minor version, checks the whole way to the file's,
//! and announces the steps that later plans of the same run will take.

use std::collections::BTreeMap;

use keelctl_nodes::Kubelet;
use keelctl_plan::{Action, Change, FieldChange, StepId};

use crate::addon::catalog::AddonVersions;
use crate::apply::Op;
use crate::control_plane::plan::defaults::check_version;
use crate::control_plane::planned::PlannedCluster;
use crate::control_plane::spec::SupportType;
use crate::live::eks::ControlPlane;
use crate::network::spec::given;
use crate::nodegroup::plan::lookup::follows_upgrades;
use crate::nodegroup::spec::group::NodeGroup;
use crate::plan::Planner;
use crate::spec::cluster::VersionChoice;
use crate::version::Version;

pub fn version_of(kubelet: &Kubelet) -> Option<Version> {
    let mut parts = kubelet.version.trim_start_matches('v').split('.');
    Version::parse(&format!("{}.{}", parts.next()?, parts.next()?))
}

/// The version that an add-on gets on a Kubernetes version, as its own planner will choose it.
fn addon_version<'v>(
    offered: &'v AddonVersions,
    asked: Option<&String>,
    now: &'v String,
) -> Option<&'v String> {
    let fitting = offered.compatible.get(now);
    let pinned = match asked {
        Some(text) if text.eq_ignore_ascii_case("latest") => offered.newest(""),
        Some(text) => fitting
            .filter(|now| AddonVersions::starts_with(now, text))
            .or_else(|| offered.newest(text)),
        None => None,
    };
    pinned.or(fitting).or(offered.default.as_ref()).or_else(|| offered.newest(""))
}

impl<'a> Planner<'a> {
    /// The version that this plan leaves the control plane on, and the one at which the run ends.
    pub fn wanted_version(
        &mut self,
        live: &ControlPlane,
        support: SupportType,
    ) -> (Version, Version) {
        let current = live.version;
        let goal = match self.cluster.config.metadata.version() {
            Some(VersionChoice::Exactly(version)) => version,
            _ => current,
        };
        if goal < current {
            let hint = format!("Set metadata.version to \"{current}\", or leave it out.");
            self.refuse(
                &self.address(),
                format!("it runs Kubernetes {current}, and cannot go back to {goal}"),
                hint,
            );
        }
        let needs_check = goal > current || (goal == current && support != live.settings.support);
        if !(needs_check && check_version(self.cx, &mut self.draft, goal, support))
            || goal == current
        {
            return (current, current);
        }
        self.check_insights();
        self.check_addon_versions(current, goal);
        self.name_unmanaged_addons(live);
        self.check_families(goal);
        let must_catch_up = self.check_managed_groups(current, goal)
            | self.check_skew(current, goal)
            | self.has_lagging_addon(current);
        (if must_catch_up { current } else { current.next() }, goal)
    }

    /// In an upgrade, new nodes come up on add-ons that suit them.
    pub fn finish_addons_first(
        &mut self,
        ground: &mut PlannedCluster,
        addons: &BTreeMap<String, StepId>,
    ) {
        let live = &self.seen.live;
        let updates = addons.iter().filter(|(name, _)| live.addons.contains_key(*name));
        let updates: Vec<_> = updates.map(|(_, step)| step.clone()).collect();
        let lags = live.control_plane.as_ref().is_some_and(|it| it.version < ground.goal)
            || live.eks_groups().any(|it| it.version < Some(ground.version));
        if lags
            && ground.is_version_named
            && !updates.is_empty()
            && self.cluster.groups().next().is_some()
        {
            let op = Op::AwaitRest { cluster: self.cluster.name().to_owned(), group: None };
            ground.ready = Some(self.step("finish add-ons before nodes", updates, op));
        }
    }

    /// Shows the steps that follow this plan's, which makes it partial.
    pub fn announce_later_steps(&mut self, ground: &PlannedCluster) {
        let (live, address) = (&self.seen.live, self.address());
        let is_part = |change: &Change| {
            ["nodegroup", "addon"]
                .iter()
                .any(|it| change.address.relative_to(&address.join(it)).is_some())
        };
        let stands_still =
            live.control_plane.as_ref().is_some_and(|it| it.version == ground.version);
        if stands_still && !self.draft.section().changes.iter().any(is_part) {
            let reason = format!(
                "nodes or add-ons are behind {}, and nothing in these files moves them",
                ground.version
            );
            return self.refuse(
                &address,
                reason,
                "Upgrade them first; `keelctl status` shows their versions.",
            );
        }
        let mut addons: BTreeMap<&String, &String> = live
            .addons
            .iter()
            .filter(|(name, _)| !self.is_addon_leaving(name))
            .map(|(name, it)| (name, &it.model.version))
            .collect();
        let mut groups: BTreeMap<&String, (bool, Version)> = BTreeMap::new();
        for (_, spec) in self
            .cluster
            .groups()
            .filter(|(_, spec)| follows_upgrades(&self.seen.groups.machines, spec))
        {
            let version =
                self.oldest_node(spec).filter(|it| !ground.outgrows(*it, spec.is_managed()));
            groups.insert(&spec.name, (spec.is_managed(), version.unwrap_or(ground.version)));
        }
        self.move_addons(&mut addons, ground.version);
        let mut before = ground.version;
        for version in ground.version.steps_to(ground.goal) {
            let mut fields =
                vec![FieldChange::new("control plane", before.to_string(), version.to_string())];
            fields.extend(self.move_addons(&mut addons, version));
            for (name, (is_managed, runs)) in &mut groups {
                if *is_managed || version == ground.goal || !runs.is_within_skew_of(version.next())
                {
                    fields.push(FieldChange::new(
                        format!("nodegroup/{name}"),
                        runs.to_string(),
                        version.to_string(),
                    ));
                    *runs = version;
                }
            }
            let step = Change::new(
                address.join("upgrade").join(version.to_string().as_str()),
                Action::Wait,
            )
            .with_fields(fields);
            self.change(step.note(format!("after the step to {before}, and checked again then")));
            before = version;
        }
    }

    /// The lowest version among a self-managed group's nodes.
    fn oldest_node(&self, spec: &NodeGroup) -> Option<Version> {
        let groups = self
            .seen
            .live
            .groups
            .iter()
            .filter(|it| it.declared_name == spec.name && !it.is_managed());
        let ids: Vec<&String> = groups
            .flat_map(|it| &it.scaling_group)
            .flat_map(|it| it.members())
            .map(|it| &it.id)
            .collect();
        let kubelets = self.seen.outlook.kubelets.iter();
        kubelets
            .filter(|it| it.instance.as_ref().is_some_and(|id| ids.contains(&id)))
            .filter_map(version_of)
            .min()
    }

    /// Moves `addons` to the versions that they get on `version`, and gives the changes.
    fn move_addons(
        &self,
        addons: &mut BTreeMap<&'a String, &'a String>,
        version: Version,
    ) -> Vec<FieldChange> {
        let mut fields = Vec::new();
        for (name, now) in addons {
            let asked = self
                .cluster
                .config
                .addons()
                .iter()
                .find(|it| it.name() == **name)
                .and_then(|it| given(&it.version));
            if let Some(next) = self
                .offered(name, version)
                .and_then(|it| addon_version(it, asked, now))
                .filter(|it| it != now)
            {
                fields.push(FieldChange::new(format!("addon/{name}"), now.as_str(), next.as_str()));
                *now = next;
            }
        }
        fields
    }
}
