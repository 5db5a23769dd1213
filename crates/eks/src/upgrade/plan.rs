//! Upgrades. One plan moves the cluster by one minor version, checks the whole way to the file's,
//! and announces the steps that later plans of the same run will take.

use std::collections::BTreeMap;

use keelctl_plan::{Action, Change, FieldChange, Shown, StepId};

use super::checks::UpgradePlanner;
use super::observe::version_of;
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::control_plane::plan::defaults::check_version;
use crate::control_plane::spec::SupportType;
use crate::nodegroup::plan::lookup::follows_upgrades;
use crate::nodegroup::spec::group::NodeGroup;
use crate::spec::cluster::VersionChoice;
use crate::values::given;
use crate::{ControlPlane, Draft, Op, PlannedCluster, Version};

impl<'a> UpgradePlanner<'a> {
    /// The version that this plan leaves the control plane on, and the one at which the run ends.
    pub fn wanted_version(
        &self,
        draft: &mut Draft,
        live: &ControlPlane,
        support: SupportType,
    ) -> (Version, Version) {
        let current = live.version;
        let goal = match self.cx.cluster.config.metadata.version() {
            Some(VersionChoice::Exactly(version)) => version,
            _ => current,
        };
        if goal < current {
            let hint = format!("Set metadata.version to \"{current}\", or leave it out.");
            draft.refuse(
                &self.cx.address(),
                format!("it runs Kubernetes {current}, and cannot go back to {goal}"),
                hint,
            );
        }
        let needs_check = goal > current || (goal == current && support != live.settings.support);
        if !(needs_check && check_version(self.cx, draft, goal, support)) || goal == current {
            return (current, current);
        }
        self.check_insights(draft);
        self.check_addon_versions(draft, current, goal);
        self.name_unmanaged_addons(draft, live);
        self.check_families(draft, goal);
        let must_catch_up = self.check_managed_groups(draft, current, goal)
            | self.check_skew(draft, current, goal)
            | self.has_lagging_addon(current)
            | !self.addons_ahead().is_empty();
        (if must_catch_up { current } else { current.next() }, goal)
    }

    /// Mends the insights that fail on add-ons. One plan moves those, and the next has EKS look again
    /// before it upgrades the control plane.
    pub fn mend_insights(&self, draft: &mut Draft, cluster: &mut PlannedCluster) {
        let Some(live) = self.cx.live.control_plane.as_ref().filter(|_| !draft.is_refused()) else {
            return;
        };
        let ahead = self.addons_ahead().into_iter();
        cluster.addons_ahead = ahead.map(|(name, it)| (name.clone(), it.clone())).collect();
        let is_upgrade =
            |op: &Op| matches!(op, Op::ControlPlane { op: ControlPlaneOp::Upgrade { .. }, .. });
        let upgrade = draft.steps().iter().position(|step| is_upgrade(&step.op));
        if let Some((at, shown)) = upgrade.zip(cluster.updates.change)
            && self.blocking_insights().next().is_some()
        {
            let op = Op::RefreshInsights { cluster: live.name.clone(), version: live.version };
            let after = draft.steps()[at].after.clone();
            let refreshed = draft.step(shown, "refresh upgrade insights", after, op);
            draft.steps_mut()[at].after = vec![refreshed];
        }
    }

    /// In an upgrade, new nodes come up on add-ons that suit them.
    /// Gives the step that the node groups then wait for.
    pub fn finish_addons_first(
        &self,
        draft: &mut Draft,
        cluster: &PlannedCluster,
        addons: &BTreeMap<String, StepId>,
    ) -> Option<StepId> {
        let live = self.cx.live;
        let updates = addons.iter().filter(|(name, _)| live.addons.contains_key(*name));
        let updates: Vec<_> = updates.map(|(_, step)| step.clone()).collect();
        let lags = live.control_plane.as_ref().is_some_and(|it| it.version < cluster.goal)
            || live.eks_groups().any(|it| it.version < Some(cluster.version));
        let has_groups = self.cx.cluster.groups().next().is_some();
        let op = Op::AwaitRest { cluster: self.cx.name().to_owned(), group: None };
        (lags && cluster.is_version_named && !updates.is_empty() && has_groups)
            .then(|| draft.check("finish add-ons before nodes", updates, op))
    }

    /// Shows the steps that follow this plan's, which makes it partial. Gives the last of them.
    pub fn announce_later_steps(
        &self,
        draft: &mut Draft,
        cluster: &PlannedCluster,
    ) -> Option<Shown> {
        let (live, address) = (self.cx.live, self.cx.address());
        let moves_something = |change: &Change| {
            ["nodegroup", "addon"]
                .iter()
                .any(|it| change.address.relative_to(&address.join(it)).is_some())
        };
        let stands_still =
            live.control_plane.as_ref().is_some_and(|it| it.version == cluster.version);
        if stands_still && !draft.section().changes.iter().any(moves_something) {
            let reason = format!(
                "nodes or add-ons are behind {}, and nothing in these files moves them",
                cluster.version
            );
            let hint = "Upgrade them first; `keelctl status` shows their versions.";
            draft.refuse(&address, reason, hint);
            return None;
        }
        let mut addons: BTreeMap<&String, &String> = live
            .addons
            .iter()
            .filter(|(name, _)| !self.is_addon_leaving(name))
            .map(|(name, it)| (name, &it.model.version))
            .collect();
        let mut groups: BTreeMap<&String, (bool, Version)> = BTreeMap::new();
        for (_, spec) in
            self.cx.cluster.groups().filter(|(_, spec)| follows_upgrades(self.machines, spec))
        {
            let version =
                self.oldest_node(spec).filter(|it| !cluster.outgrows(*it, spec.is_managed()));
            groups.insert(&spec.name, (spec.is_managed(), version.unwrap_or(cluster.version)));
        }
        self.move_addons(&mut addons, cluster.version);
        addons.extend(self.addons_ahead());
        let (mut before, mut last) = (cluster.version, None);
        for version in cluster.version.steps_to(cluster.goal) {
            let mut fields =
                vec![FieldChange::new("control plane", before.to_string(), version.to_string())];
            fields.extend(self.move_addons(&mut addons, version));
            for (name, (is_managed, runs)) in &mut groups {
                if *is_managed || version == cluster.goal || !runs.is_within_skew_of(version.next())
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
            last = Some(
                draft
                    .show(step.note(format!("after the step to {before}, and checked again then"))),
            );
            before = version;
        }
        last
    }

    /// The lowest version among a self-managed group's nodes.
    fn oldest_node(&self, spec: &NodeGroup) -> Option<Version> {
        let groups = self
            .cx
            .live
            .groups
            .iter()
            .filter(|it| it.declared_name == spec.name && !it.is_managed());
        let ids: Vec<&String> = groups
            .flat_map(|it| &it.scaling_group)
            .flat_map(|it| it.members())
            .map(|it| &it.id)
            .collect();
        let kubelets = self.readiness.kubelets.iter();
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
                .cx
                .cluster
                .config
                .addons()
                .iter()
                .find(|it| it.name() == **name)
                .and_then(|it| given(&it.version));
            if let Some(next) = self
                .offered(name, version)
                .and_then(|it| it.choose(asked.map(String::as_str), Some(now)))
                .filter(|it| it != now)
            {
                fields.push(FieldChange::new(format!("addon/{name}"), now.as_str(), next.as_str()));
                *now = next;
            }
        }
        fields
    }
}
