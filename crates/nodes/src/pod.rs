//! What a drain needs to know of a pod.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// `NAMESPACE/NAME`.
pub(crate) fn pod_name(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

pub(crate) fn controller(pod: &Pod) -> Option<&OwnerReference> {
    pod.owner_references().iter().find(|owner| owner.controller == Some(true))
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(crate) fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

pub(crate) fn is_ending(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

/// Whether a drain evicts it. A DaemonSet's pod would only come back, and the API cannot stop a
/// mirror pod.
pub(crate) fn has_to_leave(pod: &Pod) -> bool {
    controller(pod).is_none_or(|owner| owner.kind != "DaemonSet")
        && !pod.annotations().contains_key(MIRROR_ANNOTATION)
        && !has_ended(pod)
}

/// `NAMESPACE/NAME` of a pod's controller. A Deployment's pods go by its name, which outlasts a rollout.
pub(crate) fn workload_name(pod: &Pod) -> Option<String> {
    let name = &controller(pod)?.name;
    let hash = pod.labels().get("pod-template-hash");
    let stem = hash.and_then(|hash| name.strip_suffix(hash.as_str())?.strip_suffix('-'));
    Some(format!("{}/{}", pod.namespace().unwrap_or_default(), stem.unwrap_or(name)))
}
