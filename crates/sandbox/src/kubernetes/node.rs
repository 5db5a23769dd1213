//! An instance as a Kubernetes Node.

use serde_json::{Value, json};

use super::store::timestamp;
use crate::fields::without_nulls;
use crate::services::ec2::catalogue;
use crate::services::eks::nodes::Node;
use crate::world::Cx;

pub fn provider_id(node: &Node) -> String {
    format!("aws:///{}/{}", node.instance.availability_zone, node.id)
}

pub fn ready_condition(cx: &Cx, node: &Node) -> Value {
    let (status, reason) = match node.problem {
        None => ("True", "KubeletReady"),
        Some(Node::SILENT) => ("Unknown", "NodeStatusUnknown"),
        Some(_) => ("False", "KubeletNotReady"),
    };
    let now = timestamp(cx.clock.now);
    json!({
        "type": "Ready", "status": status, "reason": reason, "message": node.message(),
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    })
}

/// The Node that the instance's kubelet registers.
pub fn object(cx: &Cx, node: &Node) -> Value {
    let Node { id, instance, kubelet, .. } = node;
    let kind = catalogue::find(&instance.instance_type);
    let arch = if kind.is_some_and(|kind| kind.is_arm()) { "arm64" } else { "amd64" };
    let os = if kubelet.os_image.starts_with("Windows") { "windows" } else { "linux" };
    let mut labels = node.labels();
    let own = [
        ("kubernetes.io/arch", arch),
        ("kubernetes.io/os", os),
        ("kubernetes.io/hostname", &instance.private_dns_name),
        ("node.kubernetes.io/instance-type", &instance.instance_type),
        ("topology.kubernetes.io/region", cx.region.name),
        ("topology.kubernetes.io/zone", &instance.availability_zone),
    ];
    labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let taints = node.taints();
    let pods = kubelet.max_pods.unwrap_or(110).to_string();
    let capacity = kind.map(|k| json!({"cpu": k.cpus().to_string(), "memory": format!("{}Mi", k.memory_mib()), "pods": pods}));
    let version = format!("v{}-eks-sandbox", instance.kubernetes_version);
    without_nulls(json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": instance.private_dns_name, "labels": labels},
        "spec": {"providerID": provider_id(node), "taints": (!taints.is_empty()).then_some(taints)},
        "status": {
            "conditions": [ready_condition(cx, node)], "capacity": capacity, "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": instance.private_ip_address}],
            "nodeInfo": {
                "architecture": arch, "operatingSystem": os, "osImage": kubelet.os_image, "kernelVersion": "6.12.0",
                "kubeletVersion": version, "kubeProxyVersion": "", "containerRuntimeVersion": "containerd://2.1.0",
                "bootID": id, "machineID": id, "systemUUID": id,
            },
        },
    }))
}
