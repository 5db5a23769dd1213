//! Which instances join a cluster, and whether they become Ready.

use std::cell::LazyCell;

use super::state::{Cluster, Issue, Nodegroup, Status};
use super::subresources::access::has_node_entry;
use crate::fields::{Fields, Tags};
use crate::kubernetes::{aws_auth, objects};
use crate::services::ec2::state::Instance;
use crate::services::ec2::user_data::{Kubelet, Taint};
use crate::world::Cx;

const NO_CNI: &str = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized";

/// An instance that has joined its cluster.
pub struct Node<'a> {
    pub id: &'a str,
    pub instance: &'a Instance,
    pub kubelet: &'a Kubelet,
    /// Its managed group, if it is in one.
    pub group: Option<&'a Nodegroup>,
    /// Why it is not Ready.
    pub problem: Option<&'static str>,
}

impl Node<'_> {
    pub const SILENT: &'static str = "Kubelet stopped posting node status.";

    pub fn message(&self) -> &'static str {
        self.problem.unwrap_or("kubelet is posting ready status")
    }

    pub fn labels(&self) -> Tags {
        let mut labels = self.kubelet.labels.clone();
        if let Some(group) = self.group {
            let own = [
                ("nodegroup", &group.name),
                ("nodegroup-image", &self.instance.image_id),
                ("capacityType", &group.capacity_type),
            ];
            labels.extend(group.settings.labels.clone());
            labels.extend(
                own.map(|(key, value)| (format!("eks.amazonaws.com/{key}"), value.clone())),
            );
        }
        labels
    }

    pub fn taints(&self) -> Vec<Taint> {
        let managed = self.group.iter().flat_map(|group| &group.settings.taints).map(|taint| {
            let effect = match taint.effect.as_str() {
                "NO_EXECUTE" => "NoExecute",
                "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
                _ => "NoSchedule",
            };
            Taint::new(&taint.key, taint.value.as_deref().unwrap_or(""), effect)
        });
        let mut taints = self.kubelet.taints.clone();
        taints.extend(managed.filter(|taint| !self.kubelet.taints.contains(taint)));
        taints
    }
}

pub fn has_cni(cluster: &Cluster) -> bool {
    cluster.self_managed_addons
        || cluster.addons.get("vpc-cni").is_some_and(|addon| addon.status != Status::Creating)
}

/// Whether the CNI on an instance gets credentials that let it assign addresses. Of policies, only
/// that of IPv6 is looked for, since the usual one lacks it.
fn cni_can_assign(cx: &Cx, cluster: &Cluster, instance: &Instance) -> bool {
    let mut identities = cluster.subresources.associations.values();
    if identities.any(|it| it.fields["serviceAccount"] == "aws-node") {
        return cx.ec2.reaches_internet(&instance.subnet_id)
            || cx.ec2.has_endpoint(&cluster.vpc_id, ".eks-auth");
    }
    let Some(addon) = cluster.addons.get("vpc-cni").filter(|_| cluster.ip_family == "ipv6") else {
        return true;
    };
    let account = objects::object(cx, &cluster.name, "serviceaccounts", "kube-system", "aws-node");
    let annotated =
        account.is_some_and(|it| it["metadata"]["annotations"].has("eks.amazonaws.com/role-arn"));
    let role = instance.role.as_ref().and_then(|arn| cx.iam.role_by_arn(arn));
    let mut documents = role.into_iter().flat_map(|role| {
        let attached = role.attached.iter().filter_map(|arn| cx.iam.policies.get(arn));
        role.inline.values().chain(attached.map(|policy| &policy.document))
    });
    let assigns = |text: String| text.contains("ec2:AssignIpv6Addresses") || text.contains("ec2:*");
    addon.settings.role_arn.is_some() || annotated || documents.any(|it| assigns(it.to_string()))
}

/// Whether an add-on's pods have a node to run on.
pub fn has_room(cx: &Cx, cluster: &Cluster) -> bool {
    let is_tolerated =
        |it: &Taint| it.effect == "PreferNoSchedule" || it.key == "CriticalAddonsOnly";
    list(cx, cluster)
        .iter()
        .any(|node| node.problem.is_none() && node.taints().iter().all(is_tolerated))
}

fn has_route(cx: &Cx, instance: &Instance) -> bool {
    let subnet = &instance.subnet_id;
    let has_address = instance.has_public_address || !cx.ec2.is_public(subnet);
    (cx.ec2.reaches_internet(subnet) && has_address) || cx.ec2.has_node_endpoints(subnet)
}

/// Whether its kubelet is up and can talk to the cluster that has this endpoint.
fn can_call(cx: &Cx, instance: &Instance, (url, authority): &(String, String)) -> bool {
    let knows = |kubelet: &Kubelet| {
        kubelet.looks_up_cluster
            || (kubelet.endpoint.trim_end_matches('/') == url
                && kubelet.authority.trim() == authority)
    };
    cx.clock.reached(instance.booted_at)
        && instance.ends_at.is_none()
        && !instance.is_warm
        && instance.kubelet.as_ref().is_some_and(knows)
        && has_route(cx, instance)
        && !(instance.is_kept_out && cx.faults.blocks_join(&instance.group_names))
}

pub fn list<'a>(cx: &'a Cx, cluster: &'a Cluster) -> Vec<Node<'a>> {
    let Some(api) = cx.apis.get(&cluster.name) else { return Vec::new() };
    let (endpoint, mode) = (cluster.endpoint.address(), &cluster.config.authentication_mode);
    let mapped = LazyCell::new(|| aws_auth::node_roles(&api.store));
    let is_admitted = |role: &String, is_managed: bool| {
        let row = aws_auth::without_path(role);
        // EKS admits a managed group by itself. Only a row that it wrote can go missing.
        (is_managed && (mode != "CONFIG_MAP" || !api.mapped_roles.contains(&row)))
            || (mode != "CONFIG_MAP" && has_node_entry(cluster, role))
            || (mode != "API" && mapped.contains(&row))
    };
    let node = |(id, instance): (&'a String, &'a Instance)| {
        let kubelet = instance.kubelet.as_ref().filter(|it| it.cluster == cluster.name)?;
        let group = cluster.nodegroups.values().find(|group| group.owns(instance));
        let is_heard = can_call(cx, instance, &endpoint)
            && instance.role.as_ref().is_some_and(|role| is_admitted(role, group.is_some()));
        let problem = match is_heard {
            false if !api.kubelets.registered.contains_key(id) => return None,
            false => Some(Node::SILENT),
            true if !has_cni(cluster) || !cni_can_assign(cx, cluster, instance) => Some(NO_CNI),
            true => (instance.group_names.iter().any(|name| cx.faults.nodes_unready(name)))
                .then_some("container runtime is down"),
        };
        Some(Node { id, instance, kubelet, group, problem })
    };
    cx.ec2.instances.iter().filter_map(node).collect()
}

/// What keeps a managed group's instances from being Ready nodes, a `nodes` fault aside.
pub fn obstacle<'a>(
    cx: &Cx,
    instances: impl IntoIterator<Item = &'a Instance>,
    endpoint: &(String, String),
    has_cni: bool,
) -> Option<Issue> {
    let message =
        instances.into_iter().find_map(|instance| match can_call(cx, instance, endpoint) {
            false => Some("Instances failed to join the kubernetes cluster"),
            true => (!has_cni).then_some("Unhealthy nodes in the kubernetes cluster"),
        });
    message.map(|message| Issue::new("NodeCreationFailure", message))
}
