//! An inventory of a cluster's nodes and their pods, from which a plan can say what taking nodes
//! away would cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod, PodSpec};
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use crate::api::list_all;
use crate::node::{NodeState, instance_of};
use crate::placement::tolerates;
use crate::pod::{controller, has_to_leave, is_ending, is_ready, pod_name, workload_name};
use crate::{ApiError, ClusterApi, NodeTraits, OtherLabels, Requests, Taint};

/// The label that has a node's zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// Karpenter gives it to each node that it makes.
const KARPENTER_LABEL: &str = "karpenter.sh/nodepool";

/// A cluster's nodes and their pods at one moment.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Every node.
    pub nodes: Vec<SurveyedNode>,
    /// Whether Karpenter runs, which may make any kind of node for a pod.
    pub has_karpenter: bool,
    /// Whether Cluster Autoscaler runs, which may grow an empty group for a pod.
    pub has_autoscaler: bool,
}

/// A node, with the pods that a drain would evict.
#[derive(Clone, Debug)]
pub struct SurveyedNode {
    /// The last part of its `providerID`, or else its name.
    pub instance: String,
    /// Its labels and taints.
    pub traits: NodeTraits,
    /// Its pods, less those of DaemonSets, mirror pods, and those that are ending.
    pub pods: Vec<EvictablePod>,
    /// Whether it is Ready and not cordoned.
    pub is_usable: bool,
}

/// A pod that a drain would evict.
#[derive(Clone, Debug)]
pub struct EvictablePod {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// `NAMESPACE/NAME` of what would make it again. With none, it is lost.
    pub workload: Option<String>,
    /// Whether it is Ready, and meant to run for good.
    pub is_serving: bool,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    spec: PodSpec,
    /// For each of its volumes that only some zones can reach, those zones.
    volume_zones: Vec<BTreeSet<String>>,
}

/// The zones that can reach each claimed volume, by the claim's `NAMESPACE/NAME`.
type VolumeZones = BTreeMap<String, BTreeSet<String>>;

fn claims(pod: &Pod) -> impl Iterator<Item = String> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let names = volumes.filter_map(|it| Some(&it.persistent_volume_claim.as_ref()?.claim_name));
    names.map(|name| format!("{}/{name}", pod.namespace().unwrap_or_default()))
}

/// Each storage driver has a zone label of its own.
fn volume_zones(volumes: Vec<PersistentVolume>) -> VolumeZones {
    let of = |volume: PersistentVolume| {
        let spec = volume.spec?;
        let (claim, terms) = (spec.claim_ref?, spec.node_affinity?.required?.node_selector_terms);
        let tests = terms.into_iter().flat_map(|term| term.match_expressions.unwrap_or_default());
        let zonal = tests.filter(|it| it.key.ends_with("/zone") && it.operator == "In");
        let zones: BTreeSet<_> = zonal.flat_map(|it| it.values.unwrap_or_default()).collect();
        let name = format!("{}/{}", claim.namespace?, claim.name?);
        (!zones.is_empty()).then_some((name, zones))
    };
    volumes.into_iter().filter_map(of).collect()
}

impl EvictablePod {
    fn of(pod: Pod, zones: &VolumeZones) -> Self {
        Self {
            labels: pod.labels().clone(),
            volume_zones: claims(&pod).filter_map(|it| zones.get(&it).cloned()).collect(),
            name: pod_name(&pod),
            workload: workload_name(&pod),
            is_serving: is_ready(&pod) && controller(&pod).is_none_or(|it| it.kind != "Job"),
            spec: pod.spec.unwrap_or_default(),
        }
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Whether it keeps files on its node's disk that go with it.
    pub fn has_empty_dir(&self) -> bool {
        self.spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some())
    }

    /// Whether nothing in its selector, affinity, tolerations and volumes rules `traits` out.
    pub fn fits(&self, traits: &NodeTraits) -> bool {
        let zone = traits.label(ZONE_LABEL);
        traits.fits(&self.spec)
            && self.volume_zones.iter().all(|zones| zone.is_none_or(|it| zones.contains(it)))
    }

    /// The room that it needs on a node.
    pub fn requests(&self) -> Requests {
        Requests::of(&self.spec)
    }

    /// Whether it is Karpenter's controller.
    pub fn is_karpenter(&self) -> bool {
        self.name.split('/').nth(1).is_some_and(|name| name.contains("karpenter"))
    }

    /// Whether Karpenter could make a node for it. Such a node may have any label but `lacks`.
    pub fn fits_karpenter(&self, lacks: &str) -> bool {
        let with = |pool: Option<&str>| {
            let labels = [(lacks, None), (KARPENTER_LABEL, pool.map(str::to_owned))];
            let labels = labels.map(|(key, value)| (key.to_owned(), value)).into();
            NodeTraits { labels, other_labels: OtherLabels::Any, taints: Vec::new() }
        };
        let mut in_any_pool = with(None);
        in_any_pool.labels.remove(KARPENTER_LABEL);
        let shuns_pools = self.fits(&with(None)) && !self.fits(&with(Some("")));
        self.fits(&in_any_pool) && !shuns_pools
    }

    /// Whether it may stay on a node that has these.
    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        tolerates(&self.spec, taints)
    }
}

impl SurveyedNode {
    /// Those of a group's nodes that go when it shrinks to `size`. They leave its zones even, or the
    /// cloud would do that with no drain. Within that, pods that would be lost are spared.
    pub fn beyond(size: usize, mut nodes: Vec<&Self>) -> Vec<&Self> {
        let mut going = Vec::new();
        while nodes.len() > size {
            let mut zone_sizes = BTreeMap::new();
            for node in &nodes {
                *zone_sizes.entry(node.traits.label(ZONE_LABEL)).or_insert(0) += 1;
            }
            nodes.sort_by_cached_key(|node| {
                let lost = node.pods.iter().filter(|it| it.workload.is_none()).count();
                let zone_size = zone_sizes.get(&node.traits.label(ZONE_LABEL)).copied();
                Reverse((node.is_usable, Reverse(zone_size), lost, node.instance.clone()))
            });
            going.extend(nodes.pop());
        }
        going
    }
}

impl ClusterApi {
    /// Reads every node and pod.
    pub async fn survey(&self) -> Result<Survey, ApiError> {
        let (nodes, pods) = tokio::try_join!(
            self.list_nodes(""),
            list_all(Api::<Pod>::all(self.client()), ListParams::default()),
        )?;
        let runs = |name: &str| pods.iter().any(|pod| pod.name_any().contains(name));
        let (has_karpenter, has_autoscaler) = (runs("karpenter"), runs("cluster-autoscaler"));
        // A caller that may not list volumes leaves their zones to the drain.
        let zones = match pods.iter().flat_map(claims).next() {
            None => VolumeZones::new(),
            Some(_) => match list_all(Api::all(self.client()), ListParams::default()).await {
                Err(ApiError::Denied(_)) => VolumeZones::new(),
                volumes => volume_zones(volumes?),
            },
        };
        let mut by_node: BTreeMap<String, Vec<EvictablePod>> = BTreeMap::new();
        for pod in pods.into_iter().filter(|pod| has_to_leave(pod) && !is_ending(pod)) {
            if let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()) {
                by_node.entry(node).or_default().push(EvictablePod::of(pod, &zones));
            }
        }
        let surveyed = |node: &Node| {
            let state = NodeState::of(node);
            SurveyedNode {
                instance: instance_of(node),
                traits: NodeTraits::of(node),
                pods: by_node.remove(&state.name).unwrap_or_default(),
                is_usable: state.not_ready_reason.is_none() && !state.is_cordoned,
            }
        };
        Ok(Survey { nodes: nodes.iter().map(surveyed).collect(), has_karpenter, has_autoscaler })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn evictable(mut spec: Value, zones: &VolumeZones) -> EvictablePod {
        spec["containers"] = json!([]);
        let pod = json!({"metadata": {"name": "db-0", "namespace": "shop"}, "spec": spec});
        EvictablePod::of(from_value(pod).unwrap(), zones)
    }

    fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
        let test = json!({"key": key, "operator": operator, "values": values});
        json!({"nodeSelectorTerms": [{"matchExpressions": [test]}]})
    }

    #[test]
    fn a_pod_fits_only_the_zone_of_its_volume() {
        let volume = json!({"spec": {
            "claimRef": {"namespace": "shop", "name": "data"},
            "nodeAffinity": {"required": requiring("topology.ebs.csi.aws.com/zone", "In", &["a"])},
        }});
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let zones = volume_zones(vec![from_value(volume).unwrap()]);
        let pod = evictable(json!({"volumes": volumes}), &zones);
        let fits = |zone: Option<&str>| {
            let labels = [(ZONE_LABEL.to_owned(), zone.map(str::to_owned))].into();
            pod.fits(&NodeTraits { labels, ..NodeTraits::default() })
        };
        assert_eq!([Some("a"), Some("b"), None].map(fits), [true, false, true]);
    }

    #[test]
    fn karpenter_makes_no_node_for_a_pod_that_shuns_its_nodes() {
        let fits = |required: Value| {
            let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
            let spec = json!({"affinity": {"nodeAffinity": affinity}});
            evictable(spec, &VolumeZones::new()).fits_karpenter("group")
        };
        assert!(fits(requiring("role", "In", &["web"])));
        assert!(fits(requiring(KARPENTER_LABEL, "In", &["batch"])));
        assert!(!fits(requiring(KARPENTER_LABEL, "DoesNotExist", &[])));
        assert!(!fits(requiring("group", "In", &["web"])));
    }
}
