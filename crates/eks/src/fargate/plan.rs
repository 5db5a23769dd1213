//! Plans Fargate profiles. EKS changes nothing of one but its tags, and works on one at a time.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, Shown, StepId};

use super::apply::{FargateOp, NewProfile};
use super::observe::Profile;
use super::spec::{FargateProfile, Selector};
use crate::access::plan::planned::PlannedAccess;
use crate::item::list::filled;
use crate::item::object::{EksObjects, shown};
use crate::item::plan::{ObjectEdit, prune, show_new_object};
use crate::marks::Marks;
use crate::network::{SubnetId, Topology};
use crate::{Draft, ItemContext};

const KIND: &str = "fargateprofile";
pub const DNS: &str = "coredns";

#[derive(Default)]
pub struct PlannedProfiles {
    /// The selectors of each declared profile, with the step that makes it or waits for it.
    declared: Vec<(Vec<Selector>, Option<StepId>)>,
    /// The profiles that are deleted once the node groups are Ready.
    pub pruned: Vec<(String, Shown)>,
    /// The live profiles that take coredns.
    pub dns_hosts: Vec<Address>,
    /// The change that moves coredns to Fargate.
    pub dns_restart: Option<(Shown, StepId)>,
}

/// Whether a selector takes the pods of an add-on, as far as their labels are known.
fn selects(selector: &Selector, addon: &str, namespace: &str) -> bool {
    let labels = [("k8s-app", "kube-dns"), ("eks.amazonaws.com/component", DNS)];
    let labels = labels.into_iter().filter(|_| addon == DNS);
    selector.selects(namespace, &labels.map(|(key, value)| (key.into(), value.into())).collect())
}

impl PlannedProfiles {
    /// If the files' profiles take an add-on's pods, the steps that make those profiles.
    pub fn hosting(&self, addon: &str, namespace: &str) -> Option<Vec<StepId>> {
        let hosts = self.declared.iter();
        let hosts = hosts.filter(|(all, _)| all.iter().any(|it| selects(it, addon, namespace)));
        let steps: Vec<_> = hosts.map(|(_, step)| step.clone()).collect();
        (!steps.is_empty()).then(|| steps.into_iter().flatten().collect())
    }

    fn last_step(&self) -> Option<StepId> {
        self.declared.iter().rev().find_map(|(_, step)| step.clone())
    }

    /// Deletes the pruned profiles once the groups that are to take their pods are `ready`. Gives
    /// the last step on any profile.
    pub fn prune_after_groups(&self, draft: &mut Draft, ready: &[StepId]) -> Option<StepId> {
        let mut last = self.last_step();
        for (name, change) in &self.pruned {
            let address = draft[*change].address.clone();
            draft.needs_kubernetes(&address, "its pods would be stopped");
            let after = ready.iter().cloned().chain(last);
            last = Some(draft.item_step(*change, "delete", after, FargateOp::Delete(name.clone())));
        }
        last
    }
}

pub fn plan(
    cx: ItemContext,
    draft: &mut Draft,
    live: &EksObjects<Profile>,
    access: &PlannedAccess,
) -> PlannedProfiles {
    let (list, mut profiles) = (cx.cluster.config.fargate_profiles(), PlannedProfiles::default());
    for spec in list.iter() {
        let step = declared(cx, draft, spec, live, profiles.last_step());
        profiles.declared.push((spec.selectors.clone().unwrap_or_default(), step));
    }
    for (name, live) in live {
        let address = cx.item_address(KIND, name);
        if list.iter().all(|it| it.name != *name)
            && let Some(change) = prune(cx, draft, &address, list.is_given())
        {
            profiles.pruned.push((name.clone(), draft.announce(change)));
        }
        if live.model.selectors.iter().any(|it| selects(it, DNS, "kube-system")) {
            profiles.dns_hosts.push(address);
        }
    }
    // Pods that found no node stay pending, whatever profile comes later.
    let is_waiting = cx.live.addons.get(DNS).is_some_and(|dns| dns.status == "DEGRADED");
    let has_nodes = !cx.live.groups.is_empty() || cx.planned.is_auto_mode;
    let is_due = |steps: &Vec<StepId>| is_waiting && !(steps.is_empty() && has_nodes);
    if let Some(mut after) = profiles.hosting(DNS, "kube-system").filter(is_due) {
        let change = Change::new(cx.item_address("addon", DNS).join("pods"), Action::Update);
        after.extend(access.use_kubernetes(draft, &change.address));
        let change = draft.show(change.note("made again, to run on Fargate"));
        let step = draft.item_step(change, "move", after, FargateOp::RestartDns);
        profiles.dns_restart = Some((change, step));
    }
    profiles
}

/// Gives the step that makes the profile or waits for it. A new one follows the `previous`.
fn declared(
    cx: ItemContext,
    draft: &mut Draft,
    spec: &FargateProfile,
    all: &EksObjects<Profile>,
    previous: Option<StepId>,
) -> Option<StepId> {
    let (name, address) = (spec.name.clone(), cx.item_address(KIND, &spec.name));
    let live = all.get(&name);
    let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
    let now = live.map(|live| live.model.clone()).unwrap_or_default();
    let iam = cx.cluster.config.iam.as_ref();
    let of_cluster = iam.and_then(|iam| filled(&iam.fargate_pod_execution_role_arn));
    let named_role = filled(&spec.pod_execution_role_arn).or(of_cluster).map(str::to_owned);
    let role = marks.choose("podExecutionRoleARN", named_role, now.role.clone());
    let Some(role) = role.map(Input::Known).or_else(|| cx.planned.fargate_role.clone()) else {
        let reason = "it names no role, and the cluster has no stack of ours to hold one";
        draft.refuse(&address, reason, "Give it a podExecutionRoleARN.");
        return None;
    };
    let named_subnets = spec.subnets.clone().filter(|ids| !ids.is_empty()).map(BTreeSet::from_iter);
    let wanted = Profile {
        selectors: spec.selectors.iter().flatten().cloned().collect(),
        role: Some(shown(&role).to_owned()),
        subnets: marks.choose("subnets", named_subnets, now.subnets.clone()),
    };
    // Both have defaults, so a live profile always has them, and neither is worth a notice.
    marks.kept.clear();

    let exists = all.values().any(|live| live.model == wanted);
    let subnets = subnets(cx, draft, &address, &wanted, exists);
    let change = match live {
        None => Change::new(address, Action::Create).with_fields(wanted.fields().added()),
        Some(live) if now == wanted && ["ACTIVE", "CREATING"].contains(&live.status.as_str()) => {
            ObjectEdit { address: &address, live, marks, tags: spec.tags.as_ref() }.retag(draft);
            let is_busy = live.status == "CREATING";
            return is_busy.then(|| draft.item_wait(&address, FargateOp::Await(name)));
        }
        Some(live) => {
            let fields = now.fields().diff(&wanted.fields());
            let mut change = Change::new(address.clone(), Action::Replace).with_fields(fields);
            if live.status == "ACTIVE" {
                change.destroys.push(Loss::new(address, "Fargate profile", Fate::Replaced));
                change.note("its pods stop until it is made again; move them to a profile under a new name first")
            } else {
                change.note(format!("it is {}: it is deleted and made again", live.status))
            }
        }
    };
    let (change, tags) = show_new_object(draft, change, &mut marks, spec.tags.as_ref());
    let mut after: Vec<_> = cx.planned.after().into_iter().chain(previous).collect();
    if live.is_some() {
        let op = FargateOp::Delete(name.clone());
        after.push(draft.item_step(change, "delete", after.clone(), op));
    }
    let profile = NewProfile { name, selectors: wanted.selectors, role, subnets, tags };
    Some(draft.item_step(change, "create", after, FargateOp::Create(profile)))
}

/// The subnets that a profile names, or else all private ones. EKS has accepted one that `exists`.
fn subnets(
    cx: ItemContext,
    draft: &mut Draft,
    address: &Address,
    wanted: &Profile,
    exists: bool,
) -> Vec<SubnetId> {
    let Some(ids) = &wanted.subnets else {
        let private = cx.planned.layout.exported(Topology::Private);
        let subnets: Vec<_> = private.filter_map(|(it, _)| cx.planned.subnet_id(&it)).collect();
        if subnets.is_empty() {
            let reason = "Fargate needs private subnets, and the cluster has none";
            draft.refuse(address, reason, "List some under the profile's `subnets`.");
        }
        return subnets;
    };
    let is_public = |id: &&String| cx.planned.layout.by_id(id).topology() == Some(Topology::Public);
    if let Some(id) = ids.iter().find(is_public).filter(|_| !exists) {
        let reason = format!("{id} is a public subnet");
        draft.refuse(address, reason, "Fargate runs only in private ones.");
    }
    ids.iter().map(|id| SubnetId::known(id)).collect()
}
