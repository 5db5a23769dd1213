//! A group's Auto Scaling group, where it is not as the template says or no template reaches.

use std::collections::BTreeSet;

use keelctl_asg::{Launch, LaunchTemplate, Settings};
use keelctl_plan::FieldChange;

use super::group::Running;
use crate::names::tag;
use crate::network::layout::{Layout, Subnet};
use crate::nodegroup::apply::tuning::Tuning;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::spec::nested::NodeRepair;

impl Tuning {
    /// What a new group's stack cannot give it.
    pub fn of_new(group: &GroupModel) -> Self {
        let tags = group.fleet.tags.iter().filter(|_| group.fixed.is_managed());
        Self {
            tags: tags.map(|(key, tag)| (key.clone(), Some(tag.clone()))).collect(),
            suspend: group.fleet.suspended_processes.clone(),
            ..Self::default()
        }
    }

    /// Takes out what has to wait until the template records it as ours. Sent earlier, a killed run
    /// would leave it looking like someone else's.
    pub fn split_off_unrecorded(&mut self, recorded: &Settings) -> Self {
        let suspend = &self.suspend - &recorded.suspended_processes;
        self.suspend = &self.suspend - &suspend;
        let tags = self.tags.extract_if(.., |key, _| !recorded.tags.contains_key(key)).collect();
        Self { tags, suspend, ..Self::default() }
    }
}

impl Running<'_> {
    fn live_fleet(&self) -> Option<&Settings> {
        self.live.scaling_group.as_ref().map(|group| &group.settings)
    }

    /// eksctl leaves the effect out of a taint's tag. That is no reason to change a live one.
    pub fn keep_eksctls_taint_tags(&mut self) {
        let Some(live) = self.live.scaling_group.as_ref() else { return };
        for taint in &self.wanted.config.taints {
            let key = tag::node_template("taint", &taint.key);
            let is_eksctls =
                live.settings.tags.get(&key).is_some_and(|tag| tag.value == taint.value);
            if let Some(tag) = self.wanted.fleet.tags.get_mut(&key).filter(|_| is_eksctls) {
                tag.value.clone_from(&taint.value);
            }
        }
    }

    pub fn suspended_by_others(&self) -> BTreeSet<String> {
        self.live_fleet()
            .map(|live| &live.suspended_processes - &self.applied.fleet.suspended_processes)
            .unwrap_or_default()
    }

    /// Our part of it as it is now, and what must go through its API to make that as wanted.
    pub fn fleet_drift(&self) -> (Settings, Tuning) {
        let (applied, wanted) = (&self.applied.fleet, &self.wanted.fleet);
        let Some(live) = self.live_fleet() else { return (applied.clone(), Tuning::default()) };
        let (mut now, mut tuning) = (applied.clone(), Tuning::default());
        now.suspended_processes = &live.suspended_processes
            & &(&applied.suspended_processes | &wanted.suspended_processes);
        tuning.suspend = &wanted.suspended_processes - &now.suspended_processes;
        tuning.resume = &now.suspended_processes - &wanted.suspended_processes;

        for key in applied.tags.keys().chain(wanted.tags.keys()) {
            let (wanted_tag, live_tag) = (wanted.tags.get(key), live.tags.get(key));
            // A self-managed group's stack sends what its template changes.
            if !self.live.is_managed && applied.tags.get(key) != wanted_tag {
                continue;
            }
            let is_right = wanted_tag.map(|tag| &tag.value) == live_tag.map(|tag| &tag.value);
            match if is_right { wanted_tag } else { live_tag } {
                Some(tag) => now.tags.insert(key.clone(), tag.clone()),
                None => now.tags.remove(key),
            };
            tuning.tags.extend((!is_right).then(|| (key.clone(), wanted_tag.cloned())));
        }

        tuning.load_balancers =
            &(&applied.load_balancers & &wanted.load_balancers) - &live.load_balancers;
        tuning.target_groups =
            &(&applied.target_groups & &wanted.target_groups) - &live.target_groups;
        now.load_balancers = &now.load_balancers - &tuning.load_balancers;
        now.target_groups = &now.target_groups - &tuning.target_groups;
        if !self.live.is_managed {
            self.restore_stack_settings(live, &mut now, &mut tuning);
        }
        (now, tuning)
    }

    /// Adds what a self-managed group has lost of its stack, and this edit does not send anyway.
    fn restore_stack_settings(&self, live: &Settings, now: &mut Settings, tuning: &mut Tuning) {
        let (applied, wanted) = (&self.applied.fleet, &self.wanted.fleet);
        if applied.mixed == wanted.mixed {
            now.mixed.clone_from(&live.mixed);
        }
        if self.live.lost_launch.is_some() || now.mixed != applied.mixed {
            let template = self.live.lost_launch.clone().or(live.launch_template.clone());
            let mixed = applied.mixed.clone();
            tuning.update.launch = template.map(|template| Launch { template, mixed });
        }
        let lifetime = wanted.max_instance_lifetime;
        if lifetime.is_some()
            && lifetime == applied.max_instance_lifetime
            && lifetime != live.max_instance_lifetime
        {
            now.max_instance_lifetime = live.max_instance_lifetime;
            tuning.update.max_instance_lifetime = lifetime;
        }
        if wanted.capacity_rebalance && applied.capacity_rebalance && !live.capacity_rebalance {
            (now.capacity_rebalance, tuning.update.capacity_rebalance) = (false, Some(true));
        }
        tuning.metrics = &(&applied.metrics & &wanted.metrics) - &live.metrics;
        now.metrics = &now.metrics - &tuning.metrics;
    }

    pub fn launch_drift(&self) -> Option<FieldChange> {
        let shown = |it: &LaunchTemplate| format!("{} version {}", it.name, it.version);
        let live = self.live_fleet()?.launch_template.as_ref().map(shown);
        Some(FieldChange::new("launchTemplate", live, shown(self.live.lost_launch.as_ref()?)))
    }

    /// A managed group's repair settings as EKS has them and as wanted, if only EKS has changed.
    pub fn repair_drift(&self) -> Option<(Option<NodeRepair>, NodeRepair)> {
        let (live, wanted) = (&self.live.eks.as_ref()?.repair, &self.wanted.repair);
        let is_drift = self.applied.repair == *wanted && live != wanted;
        wanted.clone().filter(|_| is_drift).map(|wanted| (live.clone(), wanted))
    }

    /// The subnets of a self-managed group's stack that were taken from it. Putting one back would
    /// have Auto Scaling even out the zones, with no drain.
    pub fn lost_subnets<'s>(&'s self, layout: &'s Layout) -> Vec<&'s String> {
        let Some(live) = self.live_fleet().filter(|_| !self.live.is_managed) else {
            return Vec::new();
        };
        let ids = self.applied.fixed.subnets.iter().filter_map(|subnet| match subnet {
            Subnet::Id(id) => Some(id),
            listed => layout.get(listed)?.id.as_ref(),
        });
        ids.filter(|id| !live.subnets.contains(*id)).collect()
    }

    /// What others gave its Auto Scaling group, which its successor should have too.
    pub fn fleet_additions(&self, cluster: &str) -> Tuning {
        let Some(live) = self.live_fleet() else { return Tuning::default() };
        let of_eks = [
            tag::in_cluster(cluster),
            format!("{}{cluster}", tag::AUTOSCALER),
            format!("{}enabled", tag::AUTOSCALER),
        ];
        let is_of_eks = |key: &String| {
            self.live.is_managed && (key.starts_with("eks:") || of_eks.contains(key))
        };
        let (applied, wanted) = (&self.applied.fleet, &self.wanted.fleet);
        let is_theirs = |key: &String| {
            let ours = [applied, wanted].iter().any(|fleet| fleet.tags.contains_key(key));
            !ours
                && !is_of_eks(key)
                && !tag::is_reserved(key)
                && !self.live.stack.tags.contains_key(key)
        };
        Tuning {
            tags: live
                .tags
                .iter()
                .filter(|(key, _)| is_theirs(key))
                .map(|(key, tag)| (key.clone(), Some(tag.clone())))
                .collect(),
            load_balancers: &live.load_balancers - &applied.load_balancers,
            target_groups: &live.target_groups - &applied.target_groups,
            suspend: self.suspended_by_others(),
            // EKS has its own groups collect all metrics.
            metrics: if self.live.is_managed {
                BTreeSet::new()
            } else {
                &live.metrics - &applied.metrics
            },
            ..Tuning::default()
        }
    }
}
