//! A group that has machines, seen three ways: live, as its template says, and as the file wants it.
//!
//! Wanted against applied finds the user's edits, which go through the stack. Applied against live
//! finds drift, which CloudFormation would not repair, and what others added, which stays.

use std::collections::BTreeSet;

use keelctl_asg::{Launch, LaunchTemplate, Settings};
use keelctl_plan::{FieldChange, Shown, StepId};

use super::inputs::Declared;
use crate::names::tag;
use crate::network::Layout;
use crate::nodegroup::apply::{AsgUpdate, EksUpdate};
use crate::nodegroup::model::{GroupConfig, GroupModel, ResizeIntent};
use crate::nodegroup::observe::LiveGroup;
use crate::nodegroup::spec::{NodeRepair, Sizes};

pub struct RunningGroup<'a> {
    pub declared: Declared<'a>,
    pub live: &'a LiveGroup,
    /// As the cloud has them.
    pub sizes: Sizes,
    pub applied: GroupModel,
    pub wanted: GroupModel,
}

/// What was planned for the stack that carries a group.
pub struct PlannedStack {
    /// The group as the plan leaves it.
    pub model: GroupModel,
    /// Its change, if it has one.
    pub shown: Option<Shown>,
    /// The last step that changes it.
    pub last: Option<StepId>,
    /// The step after which its nodes may join, if they may not yet.
    pub admitted: Option<StepId>,
}

impl<'a> RunningGroup<'a> {
    pub fn new(
        declared: Declared<'a>,
        live: &'a LiveGroup,
        sizes: Sizes,
        applied: GroupModel,
        mut wanted: GroupModel,
    ) -> Self {
        // eksctl leaves the effect out of a taint's tag. That is no reason to change a live one.
        for taint in &wanted.config.taints {
            let key = tag::node_template("taint", &taint.key);
            let live_tag = live.scaling_group.as_ref().and_then(|it| it.settings.tags.get(&key));
            let is_eksctls = live_tag.is_some_and(|tag| tag.value == taint.value);
            if let Some(tag) = wanted.asg.tags.get_mut(&key).filter(|_| is_eksctls) {
                tag.value.clone_from(&taint.value);
            }
        }
        Self { declared, live, sizes, applied, wanted }
    }

    /// Whether it can become what the file wants without a successor. EKS gives no launch template to
    /// a group that was made without one.
    pub fn is_editable(&self) -> bool {
        self.wanted.is_edit_of(&self.applied)
            && self.live.previous_name.is_none()
            && (self.live.stack.is_some() || self.wanted.launch() == self.applied.launch())
    }

    /// The resize that a killed run began, unless the template has caught up with it.
    pub fn unfinished_resize(&self) -> Option<ResizeIntent> {
        let intent = ResizeIntent::parse(self.live.resize_mark()?)?;
        (intent.recorded == self.applied.memo.sizes).then_some(intent)
    }

    /// The sizes that an edit starts from: those that it would have if no run had been cut short.
    pub fn settled_sizes(&self) -> Sizes {
        self.unfinished_resize().map_or(self.sizes, |intent| intent.undone(self.sizes))
    }

    /// Whether the file's `desiredCapacity` is not the one last applied.
    pub fn is_size_edited(&self) -> bool {
        let in_file = self.declared.spec.desired_capacity;
        in_file.is_some() && in_file != self.applied.memo.sizes.desired
    }

    /// Whether its live size is not the one to keep, so that a successor need not grow to it.
    pub fn is_resized(&self) -> bool {
        self.is_size_edited() || self.settled_sizes().size() != self.sizes.size()
    }

    fn live_asg(&self) -> Option<&Settings> {
        self.live.scaling_group.as_ref().map(|group| &group.settings)
    }

    pub fn suspended_by_others(&self) -> BTreeSet<String> {
        self.live_asg()
            .map(|live| &live.suspended_processes - &self.applied.asg.suspended_processes)
            .unwrap_or_default()
    }

    /// Our part of its Auto Scaling group as it is now, and what must go through its API to make that as wanted.
    pub fn asg_drift(&self) -> (Settings, AsgUpdate) {
        let (applied, wanted) = (&self.applied.asg, &self.wanted.asg);
        let Some(live) = self.live_asg() else { return (applied.clone(), AsgUpdate::default()) };
        let (mut now, mut repair) = (applied.clone(), AsgUpdate::default());
        now.suspended_processes = &live.suspended_processes
            & &(&applied.suspended_processes | &wanted.suspended_processes);
        repair.suspend = &wanted.suspended_processes - &now.suspended_processes;
        repair.resume = &now.suspended_processes - &wanted.suspended_processes;

        for key in applied.tags.keys().chain(wanted.tags.keys()) {
            let (wanted_tag, live_tag) = (wanted.tags.get(key), live.tags.get(key));
            // A self-managed group's stack sends what its template changes.
            if !self.live.is_managed() && applied.tags.get(key) != wanted_tag {
                continue;
            }
            let is_right = wanted_tag.map(|tag| &tag.value) == live_tag.map(|tag| &tag.value);
            match if is_right { wanted_tag } else { live_tag } {
                Some(tag) => now.tags.insert(key.clone(), tag.clone()),
                None => now.tags.remove(key),
            };
            repair.tags.extend((!is_right).then(|| (key.clone(), wanted_tag.cloned())));
        }

        repair.load_balancers =
            &(&applied.load_balancers & &wanted.load_balancers) - &live.load_balancers;
        repair.target_groups =
            &(&applied.target_groups & &wanted.target_groups) - &live.target_groups;
        now.load_balancers = &now.load_balancers - &repair.load_balancers;
        now.target_groups = &now.target_groups - &repair.target_groups;
        if !self.live.is_managed() {
            self.restore_stack_settings(live, &mut now, &mut repair);
        }
        (now, repair)
    }

    /// Adds what a self-managed group has lost of its stack, and this edit does not send anyway.
    fn restore_stack_settings(&self, live: &Settings, now: &mut Settings, repair: &mut AsgUpdate) {
        let (applied, wanted) = (&self.applied.asg, &self.wanted.asg);
        if applied.mixed == wanted.mixed {
            now.mixed.clone_from(&live.mixed);
        }
        if self.live.declared_launch().is_some() || now.mixed != applied.mixed {
            let template = self.live.declared_launch().or(live.launch_template.as_ref()).cloned();
            let mixed = applied.mixed.clone();
            repair.update.launch = template.map(|template| Launch { template, mixed });
        }
        let lifetime = wanted.max_instance_lifetime;
        if lifetime.is_some()
            && lifetime == applied.max_instance_lifetime
            && lifetime != live.max_instance_lifetime
        {
            now.max_instance_lifetime = live.max_instance_lifetime;
            repair.update.max_instance_lifetime = lifetime;
        }
        if wanted.capacity_rebalance && applied.capacity_rebalance && !live.capacity_rebalance {
            (now.capacity_rebalance, repair.update.capacity_rebalance) = (false, Some(true));
        }
        repair.metrics = &(&applied.metrics & &wanted.metrics) - &live.metrics;
        now.metrics = &now.metrics - &repair.metrics;
    }

    pub fn launch_drift(&self) -> Option<FieldChange> {
        let shown = |it: &LaunchTemplate| format!("{} version {}", it.name, it.version);
        let live = self.live_asg()?.launch_template.as_ref().map(shown);
        Some(FieldChange::new("launchTemplate", live, shown(self.live.declared_launch()?)))
    }

    /// A managed group's repair settings as EKS has them and as wanted, if only EKS has changed.
    pub fn repair_drift(&self) -> Option<(Option<NodeRepair>, NodeRepair)> {
        let (live, wanted) = (&self.live.eks()?.repair, &self.wanted.managed()?.repair);
        let is_drift = self.applied.managed()?.repair == *wanted && live != wanted;
        wanted.clone().filter(|_| is_drift).map(|wanted| (live.clone(), wanted))
    }

    /// The subnets of a self-managed group's stack that were taken from it. Putting one back would
    /// have Auto Scaling even out the zones, with no drain.
    pub fn lost_subnets<'s>(&'s self, layout: &'s Layout) -> Vec<&'s String> {
        let Some(live) = self.live_asg().filter(|_| !self.live.is_managed()) else {
            return Vec::new();
        };
        let ids = self.applied.subnets.iter().filter_map(|subnet| layout.id_of(subnet));
        ids.filter(|id| !live.subnets.contains(*id)).collect()
    }

    /// The labels, taints and tags that others gave a managed group.
    pub fn eks_additions(&self) -> EksUpdate {
        let Some(live) = self.live.eks() else { return EksUpdate::default() };
        let GroupConfig { mut labels, mut taints, .. } = live.config.clone();
        let mut tags = live.tags.clone();
        for ours in [&self.applied, &self.wanted] {
            labels.retain(|key, _| !tag::is_reserved(key) && !ours.config.labels.contains_key(key));
            taints.retain(|taint| !ours.config.taints.iter().any(|it| it.replaces(taint)));
            tags.retain(|key, _| {
                !tag::is_reserved(key) && !key.starts_with("aws:") && !ours.tags.contains_key(key)
            });
        }
        EksUpdate { labels, taints, tags, ..EksUpdate::default() }
    }

    /// What others gave its Auto Scaling group, which its successor should have too.
    pub fn asg_additions(&self, cluster: &str) -> AsgUpdate {
        let Some(live) = self.live_asg() else { return AsgUpdate::default() };
        let of_eks = [
            tag::in_cluster(cluster),
            format!("{}{cluster}", tag::AUTOSCALER),
            format!("{}enabled", tag::AUTOSCALER),
        ];
        let is_of_eks = |key: &String| {
            self.live.is_managed() && (key.starts_with("eks:") || of_eks.contains(key))
        };
        let (applied, wanted) = (&self.applied.asg, &self.wanted.asg);
        let is_theirs = |key: &String| {
            let ours = [applied, wanted].iter().any(|asg| asg.tags.contains_key(key));
            !ours
                && !is_of_eks(key)
                && !tag::is_reserved(key)
                && self.live.stack.iter().all(|it| !it.tags.contains_key(key))
        };
        let tags = live.tags.iter().filter(|(key, _)| is_theirs(key));
        AsgUpdate {
            tags: tags.map(|(key, tag)| (key.clone(), Some(tag.clone()))).collect(),
            load_balancers: &live.load_balancers - &applied.load_balancers,
            target_groups: &live.target_groups - &applied.target_groups,
            suspend: self.suspended_by_others(),
            // EKS has its own groups collect all metrics.
            metrics: if self.live.is_managed() {
                BTreeSet::new()
            } else {
                &live.metrics - &applied.metrics
            },
            ..AsgUpdate::default()
        }
    }
}
