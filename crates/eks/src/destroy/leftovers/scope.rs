//! What proves that a thing in the cluster's VPC is the cluster's. A name alone never does, and
//! neither does the cluster's tag alone, which people put on things of their own.

use keelctl_aws::InterfaceMaker;
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

pub(super) use crate::names::tag::STACK;

const CLUSTER_PREFIX: &str = "kubernetes.io/cluster/";
/// Those of the AWS Load Balancer Controller and of Auto Mode.
const CONTROLLER_CLUSTER: [&str; 2] = ["elbv2.k8s.aws/cluster", "eks:eks-cluster-name"];
const CNI_CLUSTER: [&str; 3] =
    ["cluster.k8s.amazonaws.com/name", "eks:cluster-name", "eks:eks-cluster-name"];

/// Where to look, and for whose things.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub cluster: String,
    pub vpc_id: String,
    /// Whether the cluster's stack made the VPC.
    pub owns_vpc: bool,
    /// The names of the cluster's stacks.
    pub stacks: Vec<String>,
}

/// Something of others that stops the deletion of the VPC or of a security group.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub(super) id: String,
    pub label: String,
    /// The stack that its tags name.
    pub stack: Option<String>,
}

impl Obstacle {
    pub(super) fn new(id: &str, label: String, stack: &Option<String>) -> Self {
        Self { id: id.to_owned(), label, stack: stack.clone() }
    }

    pub(super) fn tagged(id: &str, label: String, tags: &Tags) -> Self {
        Self { id: id.to_owned(), label, stack: tags.get(STACK).cloned() }
    }
}

impl Scope {
    fn is_named_by(&self, tags: &Tags, keys: &[&str]) -> bool {
        keys.iter().any(|key| tags.get(*key) == Some(&self.cluster))
    }

    fn is_tagged_owner(&self, tags: &Tags) -> bool {
        tags.get(&format!("{CLUSTER_PREFIX}{}", self.cluster)).is_some_and(|it| it == "owned")
    }

    /// The Service or Ingress of this cluster that a thing with these tags was made for.
    pub(super) fn served<'a>(&self, tags: &'a Tags) -> Option<&'a String> {
        let in_tree = ["kubernetes.io/service-name", "kubernetes.io/ingress-name"];
        let in_tree =
            in_tree.iter().find_map(|key| tags.get(*key)).filter(|_| self.is_tagged_owner(tags));
        let is_subject = |key: &str| {
            key.strip_suffix("/stack")
                .is_some_and(|it| it.contains(".k8s.aws") || it.ends_with(".eks.amazonaws.com"))
        };
        let subject = tags.iter().find(|(key, _)| is_subject(key)).map(|(_, name)| name);
        let controlled = subject.filter(|_| self.is_named_by(tags, &CONTROLLER_CLUSTER));
        in_tree.or(controlled).filter(|_| !tags.contains_key(STACK))
    }

    pub(super) fn is_balancers_group(&self, name: &str, tags: &Tags) -> bool {
        let is_in_tree = name.starts_with("k8s-elb-") && self.is_tagged_owner(tags);
        let is_shared =
            name.starts_with("k8s-traffic-") && self.is_named_by(tags, &CONTROLLER_CLUSTER);
        self.served(tags).is_some() || ((is_in_tree || is_shared) && !tags.contains_key(STACK))
    }

    /// Whether it is the security group that EKS made. Only EKS can set this tag.
    pub(super) fn is_eks_group(&self, tags: &Tags) -> bool {
        self.is_named_by(tags, &["aws:eks:cluster-name"])
    }

    /// Whether GuardDuty made it to watch this VPC, which goes with the cluster. In a VPC that
    /// stays, it serves whatever else runs there.
    pub(super) fn is_of_guard_duty(&self, tags: &Tags) -> bool {
        self.owns_vpc && tags.get("GuardDutyManaged").is_some_and(|it| it == "true")
    }

    /// Whether an instance is one of the cluster's nodes.
    pub(super) fn is_own_instance(&self, tags: &Tags) -> bool {
        self.is_of_stacks(tags)
            || self.is_named_by(tags, &CNI_CLUSTER)
            || self.is_named_by(tags, &[crate::names::tag::CLUSTER])
            || self.is_tagged_owner(tags)
    }

    pub(super) fn is_of_stacks(&self, tags: &Tags) -> bool {
        tags.get(STACK).is_some_and(|stack| self.stacks.contains(stack))
    }

    /// Whether the CNI or EKS made this interface. Older CNIs tag none with a cluster, and then
    /// `has_own_group` has to tell whose it is.
    pub(super) fn is_own_interface(
        &self,
        description: &str,
        tags: &Tags,
        has_own_group: bool,
    ) -> bool {
        let names_a_cluster = tags
            .keys()
            .any(|key| CNI_CLUSTER.contains(&key.as_str()) || key.starts_with(CLUSTER_PREFIX));
        let is_ours = match names_a_cluster {
            true => self.is_named_by(tags, &CNI_CLUSTER) || self.is_tagged_owner(tags),
            false => has_own_group,
        };
        let maker = InterfaceMaker::of(description);
        ((maker == InterfaceMaker::Cni && is_ours)
            || maker == InterfaceMaker::ControlPlane(&self.cluster))
            && !tags.contains_key(STACK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(text: &str) -> Tags {
        text.split_whitespace()
            .filter_map(|it| it.split_once('='))
            .map(|(k, v)| (k.into(), v.into()))
            .collect()
    }

    fn shop() -> Scope {
        Scope { cluster: "shop".into(), vpc_id: "vpc-1".into(), owns_vpc: true, stacks: Vec::new() }
    }

    #[test]
    fn a_load_balancer_needs_this_very_cluster_and_a_controllers_mark() {
        for (text, is_ours) in [
            ("kubernetes.io/cluster/shop=owned kubernetes.io/service-name=a/b", true),
            ("elbv2.k8s.aws/cluster=shop ingress.k8s.aws/stack=a/b", true),
            ("eks:eks-cluster-name=shop service.eks.amazonaws.com/stack=a/b", true),
            ("kubernetes.io/cluster/shop=owned", false),
            ("elbv2.k8s.aws/cluster=shop", false),
            ("kubernetes.io/cluster/shop=shared kubernetes.io/service-name=a/b", false),
            ("kubernetes.io/cluster/shop-2=owned kubernetes.io/service-name=a/b", false),
            ("elbv2.k8s.aws/cluster=shop-2 ingress.k8s.aws/stack=a/b", false),
            (
                "elbv2.k8s.aws/cluster=shop ingress.k8s.aws/stack=a/b aws:cloudformation:stack-name=s",
                false,
            ),
        ] {
            assert_eq!(shop().served(&tags(text)).is_some(), is_ours, "{text}");
        }
    }

    #[test]
    fn an_interface_needs_the_cnis_description_and_no_other_clusters_tag() {
        for (description, text, has_own_group, is_ours) in [
            ("aws-K8S-i-1", "cluster.k8s.amazonaws.com/name=shop", false, true),
            ("aws-K8S-i-1", "", true, true),
            ("Amazon EKS shop", "", false, true),
            ("aws-K8S-i-1", "", false, false),
            ("aws-K8S-i-1", "cluster.k8s.amazonaws.com/name=shop-2", true, false),
            ("Amazon EKS shop-2", "", true, false),
            ("my database", "kubernetes.io/cluster/shop=owned", true, false),
        ] {
            assert_eq!(
                shop().is_own_interface(description, &tags(text), has_own_group),
                is_ours,
                "{description} {text}"
            );
        }
    }
}
