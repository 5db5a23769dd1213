//! What kubelets do: register Nodes, report on them, and start and end their Pods.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::node;
use super::state::Kubelets;
use super::store::{Store, timestamp};
use super::writes::Writes;
use crate::fields::Fields;
use crate::services::ec2::user_data::Taint;
use crate::services::eks::nodes::Node;
use crate::world::Cx;

const START_SECONDS: u32 = 10;
const END_SECONDS: u32 = 5;
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

fn ready_condition(object: &Value) -> &Value {
    let mut conditions = object["status"].list("conditions").iter();
    conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

fn path_of(pod: &Value) -> String {
    let part = |key| pod["metadata"].text_or(key, "");
    format!("/api/v1/namespaces/{}/pods/{}", part("namespace"), part("name"))
}

impl Kubelets {
    pub fn tend_nodes(&mut self, cx: &Cx, nodes: &[Node], store: &Store, writes: &mut Writes) {
        self.registered.retain(|id, _| cx.ec2.instances.get(id).is_ok());
        for node in nodes {
            let name = &node.instance.private_dns_name;
            match store.get("nodes", "", name) {
                Some(object) => self.report(cx, node, object, writes),
                None if self.registered.contains_key(node.id) => {}
                None => writes.create("/api/v1/nodes", &node::object(cx, node)),
            }
        }
        for object in store.all("nodes") {
            let provider = object["spec"].text_or("providerID", "");
            let id = provider.strip_prefix("aws:///").and_then(|rest| rest.rsplit('/').next());
            if id.is_some_and(|id| id.starts_with("i-") && cx.ec2.instances.get(id).is_err()) {
                let name = object["metadata"].text_or("name", "");
                let pods = store.all("pods").filter(|pod| pod["spec"]["nodeName"] == name);
                pods.for_each(|pod| writes.delete(&path_of(pod), pod));
                writes.delete(&format!("/api/v1/nodes/{name}"), object);
            }
        }
    }

    fn report(&mut self, cx: &Cx, node: &Node, object: &Value, writes: &mut Writes) {
        let path = format!("/api/v1/nodes/{}", node.instance.private_dns_name);
        let wanted = (node.labels(), node.taints());
        let given = self.registered.entry(node.id.to_owned()).or_insert_with(|| wanted.clone());
        if ready_condition(object)["message"] != node.message() {
            let status = json!({"conditions": [node::ready_condition(cx, node)]});
            return writes.patch(&format!("{path}/status"), object, json!({"status": status}));
        }

        // EKS carries a managed group's edits over to the nodes that it has.
        let mut labels = object["metadata"].tags("labels");
        let old_taints = Taint::on(object);
        let mut taints = old_taints.clone();
        if *given != wanted {
            labels.retain(|key, _| !given.0.contains_key(key));
            labels.extend(wanted.0.clone());
            taints.retain(|taint| wanted.1.contains(taint) || !given.1.contains(taint));
            taints.extend(wanted.1.iter().filter(|taint| !old_taints.contains(taint)).cloned());
        }
        // A real cluster has a controller for these two.
        let marks = [
            (NOT_READY, node.problem.is_some()),
            (UNSCHEDULABLE, object["spec"].is("unschedulable")),
        ];
        for (key, is_due) in marks.into_iter().filter(|_| !cx.has_real_kubernetes) {
            match (is_due, taints.iter().any(|taint| taint.key == key)) {
                (true, false) => taints.push(Taint::new(key, "", "NoSchedule")),
                (false, true) => taints.retain(|taint| taint.key != key),
                _ => {}
            }
        }
        if taints == old_taints && labels == object["metadata"].tags("labels") {
            return *given = wanted;
        }
        let mut changes: Value = given.0.keys().map(|key| (key.as_str(), Value::Null)).collect();
        labels.into_iter().for_each(|(key, value)| changes.set(&key, value));
        let taints = (!taints.is_empty()).then_some(taints);
        writes.patch(
            &path,
            object,
            json!({"metadata": {"labels": changes}, "spec": {"taints": taints}}),
        );
    }

    /// Pods on a Node that is not Ready neither start nor end.
    pub fn tend_pods(&mut self, cx: &mut Cx, store: &Store, writes: &mut Writes) {
        let is_ready = |object: &Value| ready_condition(object)["status"] == "True";
        let nodes = store.all("nodes").map(|node| (&node["metadata"]["name"], is_ready(node)));
        let nodes: HashMap<&Value, bool> = nodes.collect();
        let mut earlier = std::mem::take(&mut self.due);
        for pod in store.all("pods") {
            let is_ending = pod["metadata"].has("deletionTimestamp");
            let has_work = match is_ending {
                true => pod["metadata"]["deletionGracePeriodSeconds"] != 0,
                false => pod["status"]["phase"] == "Pending",
            };
            if !has_work || nodes.get(&pod["spec"]["nodeName"]) != Some(&true) {
                continue;
            }
            let task = format!("{} {is_ending}", pod["metadata"].text_or("uid", ""));
            let seconds = if is_ending { END_SECONDS } else { START_SECONDS };
            let due = earlier.remove(&task).unwrap_or_else(|| cx.clock.after(seconds));
            self.due.insert(task, due);
            match (cx.clock.reached(due), is_ending) {
                (false, _) => {}
                (true, true) => writes.delete(&path_of(pod), pod),
                (true, false) => {
                    let status = json!({"status": running(pod, &timestamp(cx.clock.now))});
                    writes.patch(&format!("{}/status", path_of(pod)), pod, status);
                }
            }
        }
    }
}

fn running(pod: &Value, now: &str) -> Value {
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let containers = pod["spec"].list("containers").iter().map(|container| {
        json!({
            "name": container["name"], "image": container.text_or("image", ""), "imageID": "",
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": now}},
        })
    });
    json!({
        "phase": "Running", "startTime": now, "conditions": conditions,
        "containerStatuses": containers.collect::<Value>(),
    })
}
