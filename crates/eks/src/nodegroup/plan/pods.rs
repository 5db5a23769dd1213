//! What a plan costs the pods that run now: which are lost, and which are left with no place.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_nodes::{
    ApiError, Host, Losses, OtherLabels, Place, Survey, Tenant, ZONE_LABEL, is_system_key,
};
use keelctl_plan::{Address, Change, Fate, Loss, Shown, count, listed};

use crate::control_plane::planned::PlannedCluster;
use crate::draft::Draft;
use crate::fargate::spec::Selector;
use crate::kube_access::GROUP_LABEL;
use crate::live::cluster::LiveGroup;
use crate::nodegroup::instance::{Architecture, InstanceType};
use crate::nodegroup::model::group::{Capacity, Config, GroupModel};
use crate::nodegroup::spec::taint::Taint;
use crate::plan::Planner;

/// The workload whose loss has an address of its own.
const DNS: &str = "kube-system/coredns";
const PROFILE_LABEL: &str = "eks.amazonaws.com/fargate-profile";
const PODS_SHOWN: usize = 8;

/// The nodes of a live group.
#[derive(Clone, Debug)]
pub enum Members {
    /// A managed group's, by its name in EKS.
    Labelled(String),
    Instances(Vec<String>),
    /// Those that Fargate made for the profile of this name.
    Profile(String),
}

/// Which pods of a group's nodes are evicted.
#[derive(Clone, Debug)]
pub enum Reach {
    All,
    /// Those on the nodes that go when it shrinks to this size.
    Beyond(u32),
    /// Those on the nodes that go when a roll's surge above this size is given back.
    Surge(u32),
    /// Those that do not tolerate these.
    Taints(Vec<keelctl_nodes::Taint>),
    /// None: the nodes only get other labels or taints.
    Nothing,
}

/// What one change does to a group's nodes.
#[derive(Debug)]
struct Disruption {
    change: Shown,
    members: Members,
    reach: Reach,
}

/// A declared group as the plan leaves it.
#[derive(Debug)]
pub struct Outcome {
    pub model: GroupModel,
    pub size: u32,
    /// Its live forms, each with the labels and taints that the file last gave it.
    pub forms: Vec<(Members, Config)>,
    /// The zones of its subnets, if all are known.
    pub zones: Option<BTreeSet<String>>,
    /// If EKS rolls it, the labels that EKS gives its nodes.
    pub eks_labels: Option<BTreeMap<String, String>>,
}

/// All that the planner decided about nodes, for when their pods are known.
#[derive(Debug, Default)]
pub struct Upheaval {
    disruptions: Vec<Disruption>,
    pub outcomes: Vec<Outcome>,
    /// The pods that may get a node which no group has.
    provisioned: Vec<Selector>,
    pub losses: Losses,
}

impl From<&Taint> for keelctl_nodes::Taint {
    fn from(Taint { key, value, effect }: &Taint) -> Self {
        Self { key: key.clone(), value: value.clone(), effect: format!("{effect:?}") }
    }
}

impl Members {
    pub fn of(group: &LiveGroup) -> Self {
        if group.is_managed {
            return Self::Labelled(group.actual_name.clone());
        }
        let instances = group.scaling_group.iter().flat_map(|it| it.members());
        Self::Instances(instances.map(|it| it.id.clone()).collect())
    }

    fn has(&self, host: &Host) -> bool {
        match self {
            Self::Labelled(name) => host.place.label(GROUP_LABEL) == Some(name),
            Self::Instances(ids) => ids.contains(&host.instance),
            Self::Profile(name) => {
                host.tenants.iter().any(|pod| pod.labels.get(PROFILE_LABEL) == Some(name))
            }
        }
    }
}

impl Outcome {
    /// `place` with the group's labels and taints in place of those that it had.
    fn edited(&self, mut place: Place) -> Place {
        for (_, was) in &self.forms {
            place.labels.extend(was.labels.keys().map(|key| (key.clone(), None)));
            place.taints.retain(|taint| was.taints.iter().all(|ours| ours.key != taint.key));
        }
        let Config { labels, taints, .. } = &self.model.config;
        place.labels.extend(labels.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
        place.taints.extend(taints.iter().map(Into::into));
        place
    }

    /// Its new nodes, one of each type in each zone. They are taken to get what others' software gave the old ones.
    fn new_places(&self, cluster: &str, hosts: &[Host]) -> Vec<Place> {
        let model = &self.model;
        let old = hosts.iter().filter(|host| self.forms.iter().any(|(it, _)| it.has(host)));
        let labels = old.flat_map(|host| host.place.labels.clone());
        // EKS's roll cannot be stopped halfway, so there a label that looks hand-made gets no credit.
        let may_return = |key: &String| {
            key.contains('/') || self.eks_labels.as_ref().is_none_or(|it| it.contains_key(key))
        };
        let has_own_boot = model.launch.as_ref().map(|it| &it.boot).is_none_or(|boot| {
            boot.instead.is_some() || !boot.before.is_empty() || !boot.bottlerocket.is_empty()
        });
        let mut place = self.edited(Place {
            labels: labels.filter(|(key, _)| !is_system_key(key) && may_return(key)).collect(),
            other_labels: if has_own_boot { OtherLabels::Any } else { OtherLabels::System },
            taints: Vec::new(),
        });
        let identity = model.identity(cluster).labels;
        place.labels.extend(identity.into_iter().map(|(key, value)| (key, Some(value))));
        let mut set = |key: &str, value: Option<&str>| {
            place.labels.insert(key.to_owned(), value.map(str::to_owned));
        };
        set("kubernetes.io/hostname", Some(""));
        if let Some(family) = model.family() {
            set("kubernetes.io/os", Some(if family.is_windows() { "windows" } else { "linux" }));
        }
        if model.fixed.is_managed() {
            set(GROUP_LABEL, Some(&model.actual_name));
            let capacity = match model.fixed.capacity {
                Capacity::Spot => "SPOT",
                Capacity::Block => "CAPACITY_BLOCK",
                Capacity::OnDemand | Capacity::Split { .. } => "ON_DEMAND",
            };
            set("eks.amazonaws.com/capacityType", Some(capacity));
        } else {
            set(GROUP_LABEL, None);
        }
        let types = model.instance_types();
        let of_type = |name: &String| {
            let mut place = place.clone();
            let is_arm = InstanceType::parse(name).map(|it| it.architecture() == Architecture::Arm);
            let arch =
                is_arm.map(|is_arm| ("kubernetes.io/arch", if is_arm { "arm64" } else { "amd64" }));
            let known =
                [("node.kubernetes.io/instance-type", name.as_str())].into_iter().chain(arch);
            place.labels.extend(known.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))));
            place
        };
        let places = if types.is_empty() {
            vec![place.clone()]
        } else {
            types.iter().map(of_type).collect()
        };
        let Some(zones) = &self.zones else { return places };
        let in_zone = |mut place: Place, zone: &String| {
            place.labels.insert(ZONE_LABEL.to_owned(), Some(zone.clone()));
            place
        };
        places.iter().flat_map(|it| zones.iter().map(|zone| in_zone(it.clone(), zone))).collect()
    }
}

impl Disruption {
    /// The nodes that it concerns.
    fn hosts<'s>(&self, survey: &'s Survey) -> Vec<&'s Host> {
        let mut all: Vec<_> = survey.hosts.iter().filter(|host| self.members.has(host)).collect();
        match self.reach {
            Reach::Beyond(size) => Host::beyond(size as usize, all),
            Reach::Surge(size) => {
                let is_bare = |pod: &Tenant| pod.workload.is_none();
                all.sort_by_key(|host| {
                    (host.tenants.iter().any(is_bare), !host.tenants.is_empty())
                });
                all.truncate(all.len().saturating_sub(size as usize));
                all
            }
            _ => all,
        }
    }

    fn evicts(&self, pod: &Tenant) -> bool {
        match &self.reach {
            Reach::All | Reach::Beyond(_) | Reach::Surge(_) => true,
            Reach::Taints(taints) => !pod.tolerates(taints),
            Reach::Nothing => false,
        }
    }
}

impl Upheaval {
    /// Every node that there will be.
    fn places(&self, cluster: &str, survey: &Survey) -> Vec<Place> {
        let takes_nodes = |it: &&Disruption| !matches!(it.reach, Reach::Taints(_) | Reach::Nothing);
        let going = self.disruptions.iter().filter(takes_nodes).flat_map(|it| it.hosts(survey));
        let going: BTreeSet<&String> = going.map(|host| &host.instance).collect();
        let staying = survey.hosts.iter().filter(|host| !going.contains(&host.instance));
        let staying = staying.map(|host| {
            let group = self.outcomes.iter().find(|it| it.forms.iter().any(|(it, _)| it.has(host)));
            group.map_or_else(|| host.place.clone(), |it| it.edited(host.place.clone()))
        });
        let mut places: Vec<Place> = staying.collect();
        // An autoscaler needs a node to run on too.
        let can_grow = survey.has_autoscaler
            && (!places.is_empty() || self.outcomes.iter().any(|it| it.size > 0));
        let has_nodes =
            |it: &&Outcome| it.size > 0 || (can_grow && it.model.config.scaling.max > 0);
        let groups = self.outcomes.iter().filter(has_nodes);
        places.extend(groups.flat_map(|it| it.new_places(cluster, &survey.hosts)));
        places
    }
}

fn some_of(names: BTreeSet<&String>) -> Option<String> {
    let more = names.len().checked_sub(PODS_SHOWN + 1).map(|n| format!(" and {} more", n + 1));
    let shown = listed(names.into_iter().take(PODS_SHOWN));
    (!shown.is_empty()).then(|| shown + &more.unwrap_or_default())
}

/// EKS deletes a profile's pods all at once, whatever their budgets.
fn note_stopped_pods(change: &mut Change, pods: BTreeSet<&String>) {
    let number = count(pods.len(), "pod");
    if let Some(names) = some_of(pods) {
        change.notes.push(format!("Fargate stops {number} at once, with no drain: {names}"));
        let what = "a Fargate profile that runs pods";
        change.destroys.push(Loss::new(change.address.clone(), what, Fate::Removed));
    }
}

impl Draft {
    /// Notes what the last change at `address` does to `members`.
    pub fn disrupt(&mut self, address: &Address, members: Members, reach: Reach) {
        if let Some(change) = self.last(|it| it.address == *address) {
            self.upheaval.disruptions.push(Disruption { change, members, reach });
        }
    }

    pub fn moves_pods(&self) -> bool {
        !self.upheaval.disruptions.is_empty()
    }

    /// Shows on each change what it costs the pods in `survey`. Only a cost that is certain is a
    /// loss: what the scheduler alone can tell stops the drain when it happens.
    pub fn review_pods(&mut self, survey: &Survey) {
        let (cluster, upheaval) = (&self.target().address.clone(), &self.upheaval);
        let name = cluster.as_str().rsplit('/').next().unwrap_or_default();
        let places = upheaval.places(name, survey);
        let has_place = |pod: &Tenant| {
            upheaval.provisioned.iter().any(|it| it.selects(pod.namespace(), &pod.labels))
                || places.iter().any(|place| pod.fits(place))
        };
        // Karpenter makes no node while it has none itself.
        let mut controllers = survey
            .hosts
            .iter()
            .flat_map(|it| &it.tenants)
            .filter(|it| it.is_karpenter())
            .peekable();
        let has_karpenter =
            survey.has_karpenter && (controllers.peek().is_none() || controllers.any(has_place));
        let is_stranded = |pod: &Tenant| {
            pod.is_serving && !has_place(pod) && !(has_karpenter && pod.fits_karpenter(GROUP_LABEL))
        };
        let mut losses = Losses {
            // Scaling every group to nothing says clearly enough that the cluster's own pods are to stop.
            system_pods: places.is_empty()
                && !self.removes_nodes()
                && !survey.has_karpenter
                && upheaval.provisioned.is_empty(),
            ..Losses::default()
        };
        let mut named = self.section().changes.iter().flat_map(|change| &change.destroys);
        if named.any(|loss| loss.address == cluster.join("dns")) {
            losses.workloads.insert(DNS.to_owned());
        }
        for disruption in &upheaval.disruptions {
            let change = &mut self.plan[disruption.change];
            if let Members::Profile(_) = disruption.members {
                let pods = disruption.hosts(survey).into_iter().flat_map(|host| &host.tenants);
                note_stopped_pods(change, pods.map(|pod| &pod.name).collect());
                continue;
            }
            let (mut with_files, mut stuck) = (BTreeSet::new(), BTreeSet::new());
            for pod in disruption.hosts(survey).into_iter().flat_map(|host| &host.tenants) {
                if pod.workload.is_some() && losses.abandons(pod.namespace()) {
                    continue;
                }
                let is_evicted = disruption.evicts(pod);
                with_files.extend((is_evicted && pod.has_empty_dir()).then_some(&pod.name));
                let (kind, name, what) = match &pod.workload {
                    None if is_evicted && losses.pods.insert(pod.name.clone()) => {
                        ("pod", &pod.name, "pod with no controller")
                    }
                    Some(name) if is_stranded(pod) && !losses.workloads.contains(name) => {
                        if !is_evicted {
                            stuck.insert(name);
                            continue;
                        }
                        losses.workloads.insert(name.clone());
                        ("workload", name, "the last place where its pods can run")
                    }
                    _ => continue,
                };
                change.destroys.push(Loss::new(cluster.join(kind).join(name), what, Fate::Removed));
            }
            change.destroys.sort_by(|a, b| a.address.cmp(&b.address));
            stuck.retain(|name| !losses.workloads.contains(*name));
            let notes = [
                some_of(with_files).map(|pods| format!("the emptyDir volumes of {pods} are lost")),
                some_of(stuck).map(|names| format!("no node will fit new pods of {names}")),
            ];
            for note in notes.into_iter().flatten() {
                if !change.notes.contains(&note) {
                    change.notes.push(note);
                }
            }
        }
        self.upheaval.losses = losses;
    }

    /// Says of the changes that go ahead without the Kubernetes API what could not be looked at.
    pub fn note_unseen_pods(&mut self, reason: &ApiError) {
        let rolls = self.upheaval.disruptions.iter().filter(|it| matches!(it.reach, Reach::All));
        let is_refused = self.is_refused();
        for roll in rolls.filter(|_| !is_refused) {
            self.plan[roll.change].notes.push(format!("its pods were not looked at: {reason}"));
        }
    }
}

impl Planner<'_> {
    /// Notes where Auto Mode or Fargate may find a pod a place.
    pub fn note_provisioners(&mut self, ground: &PlannedCluster) {
        let profiles = self.cluster.config.fargate_profiles().iter();
        let selectors = profiles.flat_map(|it| it.selectors.iter().flatten()).cloned();
        let all = || Selector { namespace: "*".to_owned(), labels: BTreeMap::new() };
        self.draft.upheaval.provisioned = selectors.chain(ground.is_auto_mode.then(all)).collect();
    }

    /// A later step of an upgrade replaces these nodes, and what that loses is known now.
    pub fn foresee_upgrade_rolls(&mut self, ground: &PlannedCluster) {
        let last_step = self.address().join("upgrade").join(&ground.goal.to_string());
        for group in &self.seen.live.groups {
            let mut specs = self.cluster.groups().map(|(_, spec)| spec);
            if specs.any(|spec| spec.name == group.declared_name && self.follows(spec)) {
                self.draft.disrupt(&last_step, Members::of(group), Reach::All);
                if !group.is_managed && group.size() > 0 {
                    let address = self.group_address(&group.declared_name);
                    self.draft.needs_kubernetes(&address, "its nodes would be drained");
                }
            }
        }
    }
}
