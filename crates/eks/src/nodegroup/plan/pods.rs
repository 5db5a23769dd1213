//! What a plan costs the pods that run now: which are lost, and which are left with no place.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_nodes::{
    ApiError, EvictablePod, Losses, NodeTraits, OtherLabels, Survey, SurveyedNode, ZONE_LABEL,
    is_system_key,
};
use keelctl_plan::{Change, Fate, Loss, Shown, count, listed, word};

use super::evictions::{Evicted, Eviction, Members};
use super::inputs::Inputs;
use super::lookup::follows_upgrades;
use super::planned::{LiveForm, PlannedGroup, PlannedGroups};
use crate::kube_access::GROUP_LABEL;
use crate::nodegroup::instance::{Architecture, InstanceType, TypeFacts};
use crate::nodegroup::model::GroupConfig;
use crate::{Draft, names};

/// The workload whose loss has an address of its own.
const DNS: &str = "kube-system/coredns";
pub const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
const PODS_SHOWN: usize = 8;

impl PlannedGroup {
    fn has(&self, node: &SurveyedNode) -> bool {
        self.before.iter().any(|it| it.members.has(node))
    }

    /// `traits` with the group's labels and taints in place of those that it had.
    fn edited(&self, mut traits: NodeTraits) -> NodeTraits {
        for LiveForm { config: was, .. } in &self.before {
            traits.labels.extend(was.labels.keys().map(|key| (key.clone(), None)));
            traits.taints.retain(|taint| was.taints.iter().all(|ours| ours.key != taint.key));
        }
        let GroupConfig { labels, taints, .. } = &self.model.config;
        traits.labels.extend(labels.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
        traits.taints.extend(taints.iter().map(Into::into));
        traits
    }

    /// Its new nodes, one of each type in each zone. They are assumed to get the labels that others'
    /// software gave the old ones.
    fn new_nodes(&self, cluster: &str, nodes: &[SurveyedNode]) -> Vec<NodeTraits> {
        let model = &self.model;
        let old = nodes.iter().filter(|node| self.has(node));
        let labels = old.flat_map(|node| node.traits.labels.clone());
        // EKS's roll cannot be stopped halfway, so there a label that looks hand-made gets no credit.
        let may_return = |key: &String| {
            key.contains('/') || self.eks_labels.as_ref().is_none_or(|it| it.contains_key(key))
        };
        let has_own_boot = model.launch().map(|it| &it.boot).is_none_or(|boot| {
            boot.instead.is_some() || !boot.before.is_empty() || !boot.bottlerocket.is_empty()
        });
        let mut traits = self.edited(NodeTraits {
            labels: labels.filter(|(key, _)| !is_system_key(key) && may_return(key)).collect(),
            other_labels: if has_own_boot { OtherLabels::Any } else { OtherLabels::System },
            taints: Vec::new(),
        });
        let identity = model.identity(cluster).labels;
        traits.labels.extend(identity.into_iter().map(|(key, value)| (key, Some(value))));
        let mut set = |key: &str, value: Option<&str>| {
            traits.labels.insert(key.to_owned(), value.map(str::to_owned));
        };
        set("kubernetes.io/hostname", Some(""));
        if let Some(family) = model.family() {
            set("kubernetes.io/os", Some(if family.is_windows() { "windows" } else { "linux" }));
        }
        set(GROUP_LABEL, model.managed().and(Some(&model.actual_name)));
        if let Some(managed) = model.managed() {
            set("eks.amazonaws.com/capacityType", Some(&word(managed.capacity)));
        }
        let types = model.instance_types();
        let of_type = |name: &String| {
            let node = labelled(&traits, TYPE_LABEL, name);
            match InstanceType::parse(name).map(InstanceType::architecture) {
                Some(Architecture::Arm) => labelled(&node, "kubernetes.io/arch", "arm64"),
                Some(Architecture::X86) => labelled(&node, "kubernetes.io/arch", "amd64"),
                None => node,
            }
        };
        let nodes =
            if types.is_empty() { vec![traits] } else { types.iter().map(of_type).collect() };
        let Some(zones) = &self.zones else { return nodes };
        let in_zones = |node| zones.iter().map(move |zone| labelled(node, ZONE_LABEL, zone));
        nodes.iter().flat_map(in_zones).collect()
    }
}

fn labelled(node: &NodeTraits, key: &str, value: &str) -> NodeTraits {
    let mut node = node.clone();
    node.labels.insert(key.to_owned(), Some(value.to_owned()));
    node
}

/// Every node that there will be to take a pod. Those of the `drained` groups stay cordoned.
fn future_nodes(
    cluster: &str,
    (groups, drained): (&[PlannedGroup], &[Members]),
    evictions: &[Eviction],
    survey: &Survey,
) -> Vec<NodeTraits> {
    let takes_nodes = |it: &&Eviction| !matches!(it.evicted, Evicted::Taints(_) | Evicted::Nothing);
    let going = evictions.iter().filter(takes_nodes).flat_map(|it| it.nodes(survey));
    let going: BTreeSet<&String> = going.map(|node| &node.instance).collect();
    let staying = survey.nodes.iter().filter(|node| !going.contains(&node.instance));
    let is_drained = |node: &SurveyedNode| !node.is_usable && drained.iter().any(|it| it.has(node));
    let staying = staying.filter(|node| !is_drained(node)).map(|node| {
        let group = groups.iter().find(|it| it.has(node));
        group.map_or_else(|| node.traits.clone(), |it| it.edited(node.traits.clone()))
    });
    let mut candidates: Vec<NodeTraits> = staying.collect();
    // An autoscaler needs a node to run on too.
    let can_grow =
        survey.has_autoscaler && (!candidates.is_empty() || groups.iter().any(|it| it.size > 0));
    let stays_drained = |group: &PlannedGroup| {
        let mut own = survey.nodes.iter().filter(|node| group.has(node)).peekable();
        !group.is_changed && own.peek().is_some() && own.all(is_drained)
    };
    let has_nodes = |it: &&PlannedGroup| {
        (it.size > 0 && !stays_drained(it)) || (can_grow && it.model.config.scaling.max > 0)
    };
    let groups = groups.iter().filter(has_nodes);
    candidates.extend(groups.flat_map(|it| it.new_nodes(cluster, &survey.nodes)));
    candidates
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

/// Whether a pod could run even alone on such a node. The kubelet keeps some of its CPU and memory.
fn has_room(node: &TypeFacts, pod: &EvictablePod) -> bool {
    let asked = pod.requests();
    asked.millicpus < u64::from(node.cpus) * 1000
        && asked.memory_mib < node.memory_mib
        && (asked.gpus == 0 || node.gpus > 0)
}

/// Shows on each change what it costs the pods in `survey`. Only a cost that is certain is a loss:
/// what the scheduler alone can tell stops the drain when it happens.
pub fn review(
    draft: &mut Draft,
    cluster: &str,
    (groups, drained): (&PlannedGroups, &[Members]),
    (survey, sizes): (&Survey, &BTreeMap<String, TypeFacts>),
) {
    let evictions = draft.evictions.all.clone();
    let candidates = future_nodes(cluster, (&groups.declared, drained), &evictions, survey);
    let cluster = names::cluster_address(cluster);
    let has_place = |pod: &EvictablePod| {
        groups.provisioned.iter().any(|it| it.selects(pod.namespace(), &pod.labels))
            || candidates.iter().any(|traits| {
                let size = traits.label(TYPE_LABEL).and_then(|name| sizes.get(name));
                pod.fits(traits) && size.is_none_or(|size| has_room(size, pod))
            })
    };
    // Karpenter makes no node while it has none itself.
    let mut controllers =
        survey.nodes.iter().flat_map(|it| &it.pods).filter(|it| it.is_karpenter()).peekable();
    let has_karpenter =
        survey.has_karpenter && (controllers.peek().is_none() || controllers.any(has_place));
    let is_stranded = |pod: &EvictablePod| {
        pod.is_serving && !has_place(pod) && !(has_karpenter && pod.fits_karpenter(GROUP_LABEL))
    };
    let mut losses = Losses {
        // Scaling every group to nothing says clearly enough that the cluster's own pods are to stop.
        system_pods: candidates.is_empty()
            && !draft.removes_nodes()
            && !survey.has_karpenter
            && groups.provisioned.is_empty(),
        ..Losses::default()
    };
    let mut named = draft.section().changes.iter().flat_map(|change| &change.destroys);
    if named.any(|loss| loss.address == cluster.join("dns")) {
        losses.workloads.insert(DNS.to_owned());
    }
    for eviction in &evictions {
        let change = &mut draft[eviction.change];
        if let Members::Profile(_) = eviction.members {
            let pods = eviction.nodes(survey).into_iter().flat_map(|node| &node.pods);
            note_stopped_pods(change, pods.map(|pod| &pod.name).collect());
            continue;
        }
        let (mut with_files, mut stuck) = (BTreeSet::new(), BTreeSet::new());
        for pod in eviction.nodes(survey).into_iter().flat_map(|node| &node.pods) {
            if pod.workload.is_some() && losses.abandons(pod.namespace()) {
                continue;
            }
            let is_evicted = eviction.evicts(pod);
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
    draft.evictions.losses = losses;
}

/// Says of the changes that go ahead without the Kubernetes API what could not be looked at.
pub fn note_unseen(draft: &mut Draft, reason: &ApiError) {
    for Eviction { change, evicted, .. } in draft.evictions.all.clone() {
        if matches!(evicted, Evicted::All) && !draft.is_refused() {
            draft[change].notes.push(format!("its pods were not looked at: {reason}"));
        }
    }
}

/// The last step of an upgrade, which `shown` announces, replaces nodes. What that loses is known now.
pub fn foresee_upgrade_rolls(inputs: Inputs, draft: &mut Draft, shown: Option<Shown>) {
    let specs = || inputs.cx.cluster.groups().map(|(_, spec)| spec);
    let follows = |spec| follows_upgrades(&inputs.seen.machines, spec);
    for group in &inputs.cx.live.groups {
        if specs().any(|spec| spec.name == group.declared_name && follows(spec)) {
            if let Some(shown) = shown {
                draft.evictions.add(shown, Members::of(group), Evicted::All);
            }
            if !group.is_managed() && group.size() > 0 {
                let address = inputs.address(&group.declared_name);
                draft.needs_kubernetes(&address, "its nodes would be drained");
            }
        }
    }
}
