//! Whether objects are ready, and if not, which pod is the cause.

use std::time::Duration;

use keelctl_nodes::ApiError;
use keelctl_plan::{Failure, Pace, StepContext, listed};
use serde_json::Value;

use crate::kube::Kube;
use crate::object::{LiveObjects, ObjectId, items};

const MOST_CAUSES: usize = 5;

/// How much is asked of a workload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bar {
    /// All its pods are new and ready, as they should be after a change.
    RolledOut,
    /// It serves. Pods come and go all the time, and that is no fault.
    Available,
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.find(|it| it["type"] == kind && it["status"] == status)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

/// A condition's or a container state's reason and message.
fn reason(state: &Value) -> String {
    let exit =
        state["exitCode"].as_i64().map(|code| format!("exit code {code}")).unwrap_or_default();
    let parts = [text(&state["reason"]), &exit, text(&state["message"])];
    parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": ")
}

fn has_failed(id: &ObjectId, object: &Value) -> bool {
    id.is_transient()
        && (condition(object, "Failed", "True").is_some() || object["status"]["phase"] == "Failed")
}

/// Why a live object is not ready, in words that follow its name.
pub fn shortfall(id: &ObjectId, object: &Value, bar: Bar) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let number = |key: &str| status[key].as_u64().unwrap_or_default();
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    let (wanted, ready, updated) = match id.sort() {
        ("apps", "Deployment") if spec["paused"] != true => {
            let old = number("replicas").saturating_sub(number("updatedReplicas"));
            (replicas, number("availableReplicas"), number("updatedReplicas").saturating_sub(old))
        }
        ("apps", "StatefulSet") => (replicas, number("readyReplicas"), number("updatedReplicas")),
        ("apps", "DaemonSet") => (
            number("desiredNumberScheduled"),
            number("numberAvailable"),
            number("updatedNumberScheduled"),
        ),
        ("batch", "Job") if spec["suspend"] != true => {
            let failed = condition(object, "Failed", "True");
            let is_due = bar == Bar::RolledOut && condition(object, "Complete", "True").is_none();
            return (failed.map(|it| format!("failed ({})", reason(it))))
                .or(is_due.then(|| "has not finished".to_owned()));
        }
        ("", "Pod") => return pod_trouble(object),
        _ if id.is_crd() && condition(object, "Established", "True").is_none() => {
            let why =
                condition(object, "NamesAccepted", "False").map(|it| format!(" ({})", reason(it)));
            return Some(format!("is not established{}", why.unwrap_or_default()));
        }
        _ => return None,
    };
    let strategy = &spec["updateStrategy"];
    let is_held =
        strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    let is_seen =
        status["observedGeneration"].as_u64() >= object["metadata"]["generation"].as_u64();
    let is_short = match bar {
        Bar::RolledOut => !is_seen || ready < wanted || (updated < wanted && !is_held),
        Bar::Available => {
            (ready == 0 && wanted > 0) || condition(object, "Progressing", "False").is_some()
        }
    };
    let ready = if is_held { ready } else { ready.min(updated) };
    let refusal =
        condition(object, "ReplicaFailure", "True").map(|it| format!(" ({})", reason(it)));
    is_short.then(|| format!("has {ready} of {wanted} pods ready{}", refusal.unwrap_or_default()))
}

fn pod_trouble(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    if status["phase"] == "Succeeded" || condition(pod, "Ready", "True").is_some() {
        return None;
    }
    if let Some(unplaced) = condition(pod, "PodScheduled", "False") {
        return Some(format!("has no place to run ({})", reason(unplaced)));
    }
    let of_container = |container: &Value| {
        let (state, name) = (&container["state"], text(&container["name"]));
        let ends = [&state["terminated"], &container["lastState"]["terminated"]];
        let end = ends.into_iter().find(|it| it["exitCode"].as_i64().is_some_and(|code| code != 0));
        let waiting = Some(&state["waiting"])
            .filter(|it| it.is_object() && it["reason"] != "PodInitializing");
        let reasons = listed(waiting.into_iter().chain(end).map(reason));
        (!reasons.is_empty()).then(|| format!("container {name}: {reasons}"))
    };
    let containers = items(&status["initContainerStatuses"]).iter();
    let cause = containers.chain(items(&status["containerStatuses"])).find_map(of_container);
    Some(format!("is not ready ({})", cause.unwrap_or_else(|| text(&status["phase"]).to_owned())))
}

/// What is wrong with those of `live` that are not ready, each with a pod that shows why.
pub async fn causes(kube: &Kube, live: &LiveObjects, bar: Bar) -> Result<Vec<String>, ApiError> {
    let mut found = Vec::new();
    for (id, object) in live {
        let Some(why) = shortfall(id, object, bar).filter(|_| found.len() < MOST_CAUSES) else {
            continue;
        };
        let selector = object["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector: Vec<_> = selector.map(|(key, it)| format!("{key}={}", text(it))).collect();
        let pods = match selector.is_empty() {
            true => Vec::new(),
            false => kube.list(("", "Pod"), &id.namespace, &selector.join(",")).await?,
        };
        let staying = pods.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        let troubled = staying.filter_map(|pod| Some((pod, pod_trouble(pod)?)));
        let newest = troubled.max_by_key(|(pod, _)| text(&pod["metadata"]["creationTimestamp"]));
        let pod =
            newest.map(|(pod, why)| format!(": pod {} {why}", text(&pod["metadata"]["name"])));
        found.push(format!("{} {why}{}", id.label(""), pod.unwrap_or_default()));
    }
    Ok(found)
}

/// Whether objects of its kind can be anything but ready.
pub fn has_readiness(id: &ObjectId) -> bool {
    id.group == "apps" || id.is_transient() || id.is_crd()
}

/// Waits until all of `ids` that exist are ready. A job that has failed ends the wait.
pub async fn wait(
    kube: &Kube,
    ids: &[ObjectId],
    (bar, timeout): (Bar, Duration),
    step: &StepContext,
) -> Result<(), Failure> {
    let look = |waited| async move {
        let live =
            kube.get_all(ids.iter().filter(|id| has_readiness(id)).cloned().collect()).await?;
        let causes = causes(kube, &live, bar).await?;
        let Some(first) = causes.first() else { return Ok(Some(())) };
        if waited > timeout || live.iter().any(|(id, it)| has_failed(id, it)) {
            let hint =
                "Fix the cause and apply again. If it only needs more time, raise `spec.timeout`.";
            return Err(Failure::new(causes.join("\n")).hint(hint));
        }
        step.status(first);
        Ok(None)
    };
    Pace::default().poll(look).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_with_old_pods_serves_but_is_not_rolled_out() {
        let id = ObjectId::new("apps", "Deployment", "shop", "web");
        let status = json!({"replicas": 3, "updatedReplicas": 2, "availableReplicas": 2});
        let object = json!({"spec": {"replicas": 2}, "status": status});
        assert_eq!(shortfall(&id, &object, Bar::Available), None);
        assert_eq!(shortfall(&id, &object, Bar::RolledOut).unwrap(), "has 1 of 2 pods ready");
    }

    #[test]
    fn a_crashing_container_gives_its_last_exit() {
        let container = json!({
            "name": "app",
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        });
        assert_eq!(
            pod_trouble(&json!({"status": {"containerStatuses": [container]}})).unwrap(),
            "is not ready (container app: CrashLoopBackOff, OOMKilled: exit code 137)"
        );
    }
}
