//! Telling that Flux or Argo CD manages an object.

use serde_json::Value;

/// The GitOps controller that manages a live object, and would undo any change of it.
pub fn controller_of(object: &Value) -> Option<&'static str> {
    let metadata = &object["metadata"];
    let has_label = |key: &str| metadata["labels"][key].is_string();
    if has_label("helm.toolkit.fluxcd.io/name") || has_label("kustomize.toolkit.fluxcd.io/name") {
        return Some("Flux");
    }
    let managers = metadata["managedFields"].as_array().into_iter().flatten();
    (has_label("argocd.argoproj.io/instance")
        || metadata["annotations"]["argocd.argoproj.io/tracking-id"].is_string()
        || managers.filter_map(|it| it["manager"].as_str()).any(|it| it.starts_with("argocd-")))
    .then_some("Argo CD")
}
