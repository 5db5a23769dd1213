//! Instances as Kubernetes Nodes.

use serde_json::{Value, json};

use crate::fields::{Fields, Tags, without_nulls};
use crate::services::ec2::catalogue;
use crate::services::eks::nodes::Node;
use crate::world::Cx;

pub fn object(cx: &Cx, node: &Node) -> Value {
    let Node { id, instance, group, problem } = node;
    let kind = catalogue::find(&instance.instance_type);
    let arch = if kind.is_some_and(|kind| kind.is_arm()) { "arm64" } else { "amd64" };
    let mut labels = group.settings.labels.clone();
    let own = [
        ("eks.amazonaws.com/nodegroup", group.name.as_str()),
        ("eks.amazonaws.com/nodegroup-image", &instance.image_id),
        ("eks.amazonaws.com/capacityType", &group.capacity_type),
        ("kubernetes.io/arch", arch),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/hostname", &instance.private_dns_name),
        ("node.kubernetes.io/instance-type", &instance.instance_type),
        ("topology.kubernetes.io/region", cx.region.name),
        ("topology.kubernetes.io/zone", &instance.availability_zone),
    ];
    labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let taints = group.settings.taints.iter().map(|taint| {
        let effect = match taint.effect.as_str() {
            "NO_EXECUTE" => "NoExecute",
            "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
            _ => "NoSchedule",
        };
        json!({"key": taint.key, "value": taint.value, "effect": effect})
    });
    let not_ready =
        problem.map(|_| json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}));
    let taints: Vec<_> = taints.chain(not_ready).collect();
    let joined = format!("{:.0}", instance.booted_at.timestamp());
    let ready = json!({
        "type": "Ready", "status": if problem.is_none() { "True" } else { "False" },
        "reason": if problem.is_none() { "KubeletReady" } else { "KubeletNotReady" },
        "message": problem.unwrap_or("kubelet is posting ready status"),
        "lastHeartbeatTime": format!("{:.0}", cx.clock.now.timestamp()), "lastTransitionTime": joined,
    });
    let capacity = kind.map(|k| json!({"cpu": k.cpus().to_string(), "memory": format!("{}Mi", k.memory_mib()), "pods": "110"}));
    let version = format!("v{}-eks-sandbox", instance.kubernetes_version);
    let os = if group.ami_type.starts_with("BOTTLEROCKET") {
        "Bottlerocket OS"
    } else {
        "Amazon Linux 2023"
    };
    without_nulls(json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": instance.private_dns_name, "uid": id, "resourceVersion": "1",
            "creationTimestamp": joined, "labels": labels,
        },
        "spec": {
            "providerID": format!("aws:///{}/{id}", instance.availability_zone),
            "taints": (!taints.is_empty()).then_some(taints),
        },
        "status": {
            "conditions": [ready], "capacity": capacity, "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": instance.private_ip_address}],
            "nodeInfo": {
                "architecture": arch, "operatingSystem": "linux", "osImage": os, "kernelVersion": "6.12.0",
                "kubeletVersion": version, "kubeProxyVersion": "", "containerRuntimeVersion": "containerd://2.1.0",
                "bootID": id, "machineID": id, "systemUUID": id,
            },
        },
    }))
}

/// The columns that `kubectl get nodes` asks the server for.
pub fn table(nodes: &[Value], metadata: Value) -> Value {
    let columns = ["Name", "Status", "Version"].map(|name| json!({"name": name, "type": "string"}));
    let rows = nodes.iter().map(|node| {
        let status = if node["status"]["conditions"][0]["status"] == "True" { "Ready" } else { "NotReady" };
        json!({"cells": [node["metadata"]["name"], status, node["status"]["nodeInfo"]["kubeletVersion"]], "object": node})
    });
    json!({
        "apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata,
        "columnDefinitions": columns, "rows": rows.collect::<Value>(),
    })
}

pub fn selected(node: &Value, selector: &str) -> bool {
    matches(&node["metadata"].tags("labels"), selector)
}

fn matches(labels: &Tags, selector: &str) -> bool {
    // Commas separate requirements, except within the parentheses of a set.
    let mut in_set = false;
    let requirements = selector.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    requirements.map(str::trim).filter(|requirement| !requirement.is_empty()).all(|requirement| {
        let among = |key: &str, values: &str| {
            let mut values = values.trim().trim_matches(['(', ')']).split(',');
            values.any(|value| labels.get(key.trim()).is_some_and(|has| has == value.trim()))
        };
        let operators =
            [(" notin", false), (" in", true), ("!=", false), ("==", true), ("=", true)];
        let compared = operators.into_iter().find_map(|(operator, wanted)| {
            requirement.split_once(operator).map(|(key, values)| among(key, values) == wanted)
        });
        compared.unwrap_or_else(|| match requirement.strip_prefix('!') {
            Some(key) => !labels.contains_key(key),
            None => labels.contains_key(requirement),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors() {
        let labels = Tags::from([("a".into(), "1".into()), ("b".into(), "2".into())]);
        for selector in ["", "a", "!c", "a=1,b==2", "a!=2", "a in (0, 1),b notin (1,3)"] {
            assert!(matches(&labels, selector), "{selector}");
        }
        for selector in ["c", "!a", "a=1,b=1", "a!=1", "a in (2,3)", "a notin (1)"] {
            assert!(!matches(&labels, selector), "{selector}");
        }
    }
}
