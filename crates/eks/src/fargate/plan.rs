//! `fargateProfiles`. EKS changes nothing of one but its tags, and works on one at a time.

use keelctl_plan::{Action, Change, Fate, Input, Loss, StepId};

use super::spec::{FargateProfile, Selector};
use crate::attached::apply::AttachOp;
use crate::attached::apply_inside::InsideOp;
use crate::attached::apply_objects::NewProfile;
use crate::attached::model::{Profile, shown};
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::marks::Marks;
use crate::network::subnet_id::SubnetId;
use crate::network::topology::Topology;
use crate::nodegroup::plan::evictions::{Evicted, Members};
use crate::nodegroup::plan::planned::PlannedGroup;
use crate::plan::Planner;

const KIND: &str = "fargateprofile";
const DNS: &str = "coredns";

/// Whether a selector takes the pods of an add-on, as far as their labels are known.
fn selects(selector: &Selector, addon: &str, namespace: &str) -> bool {
    let labels = [("k8s-app", "kube-dns"), ("eks.amazonaws.com/component", DNS)];
    let labels = labels.into_iter().filter(|_| addon == DNS);
    selector.selects(namespace, &labels.map(|(key, value)| (key.into(), value.into())).collect())
}

impl Planner<'_> {
    pub fn fargate_profiles(&mut self, ground: &PlannedCluster) {
        let list = self.cluster.config.fargate_profiles();
        let mut last = None;
        for spec in list.iter() {
            last = self.fargate_profile(ground, spec, last.clone()).or(last);
        }
        for name in self
            .seen
            .attached
            .profiles
            .keys()
            .filter(|name| list.iter().all(|it| it.name != **name))
        {
            if self.prunes(&self.item_address(KIND, name), list.is_given()) {
                self.ledger.pruned_profiles.push(name.clone());
            }
        }
        self.ledger.last_profile = last;
        // Pods that found no node stay pending, whatever profile comes later.
        let is_waiting = self.seen.live.addons.get(DNS).is_some_and(|dns| dns.status == "DEGRADED");
        let has_nodes = !self.seen.live.groups.is_empty() || ground.is_auto_mode;
        let is_due = |steps: &Vec<StepId>| is_waiting && !(steps.is_empty() && has_nodes);
        if let Some(after) = self.fargate_for(DNS, "kube-system").filter(is_due) {
            let address = self.item_address("addon", DNS).join("pods");
            self.change(
                Change::new(address.clone(), Action::Update).note("made again, to run on Fargate"),
            );
            let step =
                self.inside_step(ground, (&address, "move"), after, InsideOp::MoveDnsToFargate);
            self.ledger.addons.insert(DNS.to_owned(), step);
        }
    }

    /// A profile goes only once the `groups` that are to take its pods are Ready.
    pub fn prune_profiles(&mut self, ground: &PlannedCluster, groups: &[PlannedGroup]) {
        let ready: Vec<StepId> = groups.iter().map(|nodes| nodes.ready.clone()).collect();
        let mut last = self.ledger.last_profile.take();
        for name in std::mem::take(&mut self.ledger.pruned_profiles) {
            let address = self.item_address(KIND, &name);
            self.draft.needs_kubernetes(&address, "its pods would be stopped");
            if let Some(shown) = self.draft.last(|it| it.address == address) {
                self.draft.evictions.add(shown, Members::Profile(name.clone()), Evicted::All);
            }
            last = Some(self.delete_profile(&name, ready.iter().cloned().chain(last)));
        }
        self.guard_dns_profile(ground, groups);
        let list = self.cluster.config.fargate_profiles();
        if self.options.prune && list.is_given() && list.iter().next().is_none() {
            crate::control_plane::plan::roles::prune_fargate_role(
                self.cx,
                &mut self.draft,
                ground,
                ground.after().into_iter().chain(last).collect(),
            );
        }
    }

    /// Pruning the last profile that takes coredns, with no node to fall back on, ends the cluster's DNS.
    fn guard_dns_profile(&mut self, ground: &PlannedCluster, groups: &[PlannedGroup]) {
        if self.has_place_for_dns(ground, groups) {
            return;
        }
        let takes_dns =
            |live: &Profile| live.selectors.iter().any(|it| selects(it, DNS, "kube-system"));
        let hosts = self.seen.attached.profiles.iter().filter(|(_, live)| takes_dns(&live.model));
        let addresses: Vec<_> = hosts.map(|(name, _)| self.item_address(KIND, name)).collect();
        let loss = Loss::new(
            self.address().join("dns"),
            "the last place where coredns can run",
            Fate::Removed,
        );
        if let Some(change) = self.draft.first(|it| addresses.contains(&it.address)) {
            self.draft[change].destroys.push(loss);
        }
    }

    /// If the files' profiles take an add-on's pods, the steps that make those profiles.
    pub fn fargate_for(&self, addon: &str, namespace: &str) -> Option<Vec<StepId>> {
        let takes = |it: &&FargateProfile| {
            it.selectors.iter().flatten().any(|it| selects(it, addon, namespace))
        };
        let profiles: Vec<_> =
            self.cluster.config.fargate_profiles().iter().filter(takes).collect();
        let steps = profiles.iter().filter_map(|it| self.ledger.profiles.get(&it.name)).cloned();
        (!profiles.is_empty()).then(|| steps.collect())
    }

    fn delete_profile(&mut self, name: &str, after: impl IntoIterator<Item = StepId>) -> StepId {
        self.attach(
            format!("delete {KIND}/{name}"),
            after,
            AttachOp::DeleteProfile { name: name.to_owned() },
        )
    }

    fn fargate_profile(
        &mut self,
        ground: &PlannedCluster,
        spec: &FargateProfile,
        previous: Option<StepId>,
    ) -> Option<StepId> {
        let (name, address) = (&spec.name, self.item_address(KIND, &spec.name));
        let live = self.seen.attached.profiles.get(name);
        let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
        let now = live.map(|live| live.model.clone()).unwrap_or_default();
        let of_cluster = self
            .cluster
            .config
            .iam
            .as_ref()
            .and_then(|iam| filled(&iam.fargate_pod_execution_role_arn));
        let named_role = filled(&spec.pod_execution_role_arn).or(of_cluster).map(str::to_owned);
        let role = marks.choose("podExecutionRoleARN", named_role, now.role.clone());
        let role = role.map(Input::Known).or_else(|| ground.fargate_role.clone())?;
        let named_subnets = spec.subnets.as_ref().filter(|ids| !ids.is_empty());
        let wanted = Profile {
            selectors: spec.selectors.iter().flatten().cloned().collect(),
            role: Some(shown(&role).to_owned()),
            subnets: marks.choose(
                "subnets",
                named_subnets.map(|ids| ids.iter().cloned().collect()),
                now.subnets.clone(),
            ),
        };
        // Both have defaults, so a live profile always has them.
        marks.kept.clear();

        let mut after: Vec<_> = ground.after().into_iter().chain(previous).collect();
        let subnets = self.profile_subnets(ground, &address, &wanted);
        let change = match live {
            None => Change::new(address, Action::Create).with_fields(wanted.fields().added()),
            Some(live)
                if now == wanted && ["ACTIVE", "CREATING"].contains(&live.status.as_str()) =>
            {
                self.retag_object((&address, live), (&mut marks, spec.tags.as_ref()));
                let op = (live.status == "CREATING")
                    .then(|| AttachOp::AwaitProfile { name: name.clone() })?;
                let step = self.attach(format!("wait for {KIND}/{name}"), [], op);
                self.ledger.profiles.insert(name.clone(), step.clone());
                return Some(step);
            }
            Some(live) => {
                after.push(self.delete_profile(name, after.clone()));
                let mut change = Change::new(address.clone(), Action::Replace)
                    .with_fields(now.fields().diff(&wanted.fields()));
                if live.status == "ACTIVE" {
                    change.destroys.push(Loss::new(address, "Fargate profile", Fate::Replaced));
                    change.note("its pods stop until it is made again; move them to a profile under a new name first")
                } else {
                    change.note(format!("it is {}: it is deleted and made again", live.status))
                }
            }
        };
        let tags = self.new_object(change, &mut marks, spec.tags.as_ref());
        let profile =
            NewProfile { name: name.clone(), selectors: wanted.selectors, role, subnets, tags };
        let step =
            self.attach(format!("create {KIND}/{name}"), after, AttachOp::CreateProfile(profile));
        self.ledger.profiles.insert(name.clone(), step.clone());
        Some(step)
    }

    fn profile_subnets(
        &mut self,
        ground: &PlannedCluster,
        address: &keelctl_plan::Address,
        wanted: &Profile,
    ) -> Vec<SubnetId> {
        let Some(ids) = &wanted.subnets else {
            let private = ground.layout.exported(Topology::Private);
            let subnets: Vec<_> =
                private.filter_map(|(subnet, _)| ground.subnet_id(&subnet)).collect();
            if subnets.is_empty() {
                self.refuse(
                    address,
                    "Fargate needs private subnets, and the cluster has none",
                    "List some under the profile's `subnets`.",
                );
            }
            return subnets;
        };
        let is_public = |id: &&String| ground.layout.by_id(id).topology() == Some(Topology::Public);
        let is_live = self.seen.attached.profiles.values().any(|live| live.model == *wanted);
        if let Some(id) = ids.iter().find(is_public).filter(|_| !is_live) {
            self.refuse(
                address,
                format!("{id} is a public subnet"),
                "Fargate runs only in private ones.",
            );
        }
        ids.iter().map(|id| SubnetId::known(id)).collect()
    }
}
