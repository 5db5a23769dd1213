//! Whether a node's labels and taints let a pod run there. Room and other pods are the scheduler's
//! to judge, so "fits" means only that nothing rules it out.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self, Node, NodeSelectorRequirement, PodSpec, Toleration};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

/// The domains of the labels that a kubelet, its cloud or a device's software gives a node.
const SYSTEM_DOMAINS: [&str; 6] =
    ["kubernetes.io", "k8s.io", "amazonaws.com", "aws.com", "aws", "nvidia.com"];

/// A taint, with its effect as Kubernetes spells it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value, which may be empty.
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

/// The labels that a node may have beyond those that are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OtherLabels {
    /// None, as for a node that exists.
    #[default]
    None,
    /// Those that the system gives a new node.
    System,
    /// Any, as for a node with a bootstrap script of its own.
    Any,
}

/// A node that exists or is to come, as a pod's constraints see it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeTraits {
    /// Its known labels. A value of `None` means that it is known to lack that label.
    pub labels: BTreeMap<String, Option<String>>,
    /// What else it may have.
    pub other_labels: OtherLabels,
    /// Its lasting taints.
    pub taints: Vec<Taint>,
}

/// Whether a label or taint of this key comes from the system, and not from a group's settings.
pub fn is_system_key(key: &str) -> bool {
    key.split_once('/').is_some_and(|(prefix, _)| {
        let is_in = |domain| prefix.strip_suffix(domain).is_some_and(is_subdomain);
        SYSTEM_DOMAINS.into_iter().any(is_in)
    })
}

fn is_subdomain(start: &str) -> bool {
    start.is_empty() || start.ends_with('.')
}

impl Taint {
    fn is_matched_by(&self, toleration: &Toleration) -> bool {
        let is_or_any = |given: &Option<String>, own: &str| {
            given.as_deref().is_none_or(|given| given.is_empty() || given == own)
        };
        let has_value = match toleration.operator.as_deref() {
            None | Some("" | "Equal") => toleration.value.as_deref().unwrap_or("") == self.value,
            Some(_) => true,
        };
        is_or_any(&toleration.key, &self.key)
            && is_or_any(&toleration.effect, &self.effect)
            && has_value
    }
}

pub(crate) fn taints(node: &Node) -> impl Iterator<Item = &v1::Taint> {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten())
}

/// Whether none of `taints` keeps the pod off a node.
pub(crate) fn tolerates(pod: &PodSpec, taints: &[Taint]) -> bool {
    taints.iter().all(|taint| {
        taint.effect == "PreferNoSchedule"
            || pod.tolerations.iter().flatten().any(|it| taint.is_matched_by(it))
    })
}

impl NodeTraits {
    pub(crate) fn of(node: &Node) -> Self {
        // Taints with this prefix tell of a passing state, such as a cordon.
        let lasting = taints(node).filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        let taint = |taint: &v1::Taint| Taint {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: taint.effect.clone(),
        };
        Self {
            labels: node.labels().iter().map(|(k, v)| (k.clone(), Some(v.clone()))).collect(),
            other_labels: OtherLabels::None,
            taints: lasting.map(taint).collect(),
        }
    }

    /// The value of a label that it is known to have.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)?.as_deref()
    }

    /// Whether the label may be such that `test` holds.
    fn may_have(&self, key: &str, test: impl Fn(Option<&str>) -> bool) -> bool {
        let is_unknown = match self.other_labels {
            _ if self.labels.contains_key(key) => false,
            OtherLabels::None => false,
            OtherLabels::System => is_system_key(key),
            OtherLabels::Any => true,
        };
        is_unknown || test(self.label(key))
    }

    fn may_meet(&self, requirement: &NodeSelectorRequirement) -> bool {
        let values = requirement.values.as_deref().unwrap_or_default();
        self.may_have(&requirement.key, |value| {
            let is_listed = value.is_some_and(|value| values.iter().any(|it| it == value));
            match requirement.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "DoesNotExist" => value.is_none(),
                _ => value.is_some(),
            }
        })
    }

    pub(crate) fn fits(&self, pod: &PodSpec) -> bool {
        let mut selector = pod.node_selector.iter().flatten();
        let affinity = pod.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        let required =
            affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        tolerates(pod, &self.taints)
            && selector.all(|(key, wanted)| self.may_have(key, |it| it == Some(wanted.as_str())))
            && required.is_none_or(|required| {
                required
                    .node_selector_terms
                    .iter()
                    .any(|term| term.match_expressions.iter().flatten().all(|it| self.may_meet(it)))
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fits(traits: &NodeTraits, mut spec: Value) -> bool {
        spec["containers"] = json!([]);
        traits.fits(&serde_json::from_value(spec).unwrap())
    }

    fn coming() -> NodeTraits {
        let labels = [("role".to_owned(), Some("web".to_owned()))].into();
        NodeTraits { labels, other_labels: OtherLabels::System, taints: Vec::new() }
    }

    #[test]
    fn a_node_to_come_may_have_any_label_of_the_system_but_no_other() {
        let selects = |key: &str, value| fits(&coming(), json!({"nodeSelector": {key: value}}));
        assert!(selects("role", "web") && selects("topology.kubernetes.io/zone", "a"));
        assert!(!selects("role", "api") && !selects("disk", "ssd") && !selects("paws/x", "1"));
    }

    #[test]
    fn one_term_of_an_affinity_is_enough() {
        let term = |operator, value| json!({"matchExpressions": [{"key": "role", "operator": operator, "values": [value]}]});
        let needs = |terms: Value| {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            fits(&coming(), json!({"affinity": {"nodeAffinity": required}}))
        };
        assert!(needs(json!([term("In", "api"), term("NotIn", "api")])));
        assert!(!needs(json!([term("In", "api"), term("NotIn", "web")])));
    }

    #[test]
    fn a_toleration_must_match_key_value_and_effect() {
        let taint = Taint { key: "gpu".into(), value: "1".into(), effect: "NoSchedule".into() };
        let traits = NodeTraits { taints: vec![taint], ..coming() };
        let with = |toleration: Value| fits(&traits, json!({"tolerations": [toleration]}));
        assert!(with(json!({"operator": "Exists"})) && with(json!({"key": "gpu", "value": "1"})));
        assert!(!with(json!({"key": "gpu", "value": "2"})));
        assert!(!with(json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"})));
    }
}
