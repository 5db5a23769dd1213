//! The checks of service accounts and pod identities that need no cloud.

use keelctl_manifest::FieldPath;
use serde_json::Value;

use super::model::ROLE_ANNOTATION;
use super::spec::PodIdentity;
use crate::Checker;
use crate::iam::{iam_arn, item_role, statements};
use crate::item::check::{idle, item_tags, object_name};
use crate::item::list::filled;

pub fn service_accounts(check: &mut Checker) {
    let config = &check.cluster.config;
    for (path, spec) in config.service_accounts().with_paths() {
        let (metadata, role) = (path.key("metadata"), spec.role());
        object_name(check, &metadata.key("name"), &spec.metadata.name, true);
        object_name(check, &metadata.key("namespace"), &spec.account().namespace, false);
        item_role(check, &path, &role, true);
        item_tags(check, &path, spec.tags.as_ref(), true);
        let has_own = role.own.is_some();
        if has_own && spec.role_only == Some(true) {
            let message = "with `roleOnly` and a role of yours, there is nothing to make";
            check.warn(&path.key("roleOnly"), message, "Remove it, or the whole item.");
        }
        let of_role = [("subjectPattern", has_own && filled(&spec.subject_pattern).is_some())];
        idle(check, &path, &of_role, "beside `attachRoleARN`");
        let has_status = spec.status.as_ref().is_some_and(|it| *it != serde_json::json!({}));
        idle(check, &path, &[("status", has_status)], "in a file: eksctl prints it");
        let annotations = spec.metadata.annotations.as_ref();
        if annotations.is_some_and(|it| it.contains_key(ROLE_ANNOTATION)) {
            let path = metadata.key("annotations").key(ROLE_ANNOTATION);
            let message = format!("`{ROLE_ANNOTATION}` is set from the service account's role");
            check.problems.push(check.cluster.problem(&path, message).warning());
        }
    }
}

pub fn pod_identities(check: &mut Checker) {
    for (path, spec) in check.cluster.config.pod_identities().with_paths() {
        pod_identity(check, &path, spec);
        if let Some(arn) = filled(&spec.target_role_arn) {
            iam_arn(check, &path.key("targetRoleARN"), arn, &["role"]);
        }
        let Some(text) = filled(&spec.policy) else { continue };
        let path = path.key("policy");
        match serde_json::from_str(text) {
            Ok(Value::Object(document)) => statements(check, &path, &document),
            _ => check.fault(&path, "this policy is not a JSON object", "Write it as JSON."),
        }
        if spec.disable_session_tags != Some(true) {
            let help = "Set disableSessionTags: true.";
            check.fault(&path, "EKS takes a session policy only without session tags", help);
        }
    }
}

pub fn pod_identity(check: &mut Checker, path: &FieldPath, spec: &PodIdentity) {
    object_name(check, &path.key("namespace"), &spec.namespace, false);
    object_name(check, &path.key("serviceAccountName"), &spec.service_account_name, true);
    item_role(check, path, &spec.role(), true);
    item_tags(check, path, spec.tags.as_ref(), spec.role().own.is_none());
}
