//! Service accounts, pod identities, and the roles that any item asks for.

use keelctl_manifest::{FieldPath, placeholder};
use serde_json::Value;

use super::spec::{PodIdentity, PolicyDocument};
use crate::attached::model::ROLE_ANNOTATION;
use crate::attached::spec::{RoleSpec, filled};
use crate::iam::policies::Grants;
use crate::spec::check::Checker;

pub const IAM_NAME: &str = "+=,.@_-";

/// The first placeholder in a policy. IAM's own variables have a colon, and `Fn::Sub` fills its own.
fn unfilled(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => {
            let mut rest = text.as_str();
            loop {
                match placeholder::find(rest)? {
                    found if found.contains(':') => rest = rest.split_once(found)?.1,
                    found => return Some(found),
                }
            }
        }
        Value::Array(items) => items.iter().find_map(unfilled),
        Value::Object(map) => {
            map.iter().filter(|(key, _)| *key != "Fn::Sub").find_map(|(_, it)| unfilled(it))
        }
        _ => None,
    }
}

impl Checker<'_> {
    pub fn item_role(&mut self, item: &FieldPath, role: &RoleSpec, needs_policy: bool) {
        let keys = role.keys;
        if let Some(arn) = role.own {
            self.iam_arn(&item.key(keys.own), arn, &["role"]);
            let others = [
                (keys.managed, !role.managed.is_empty()),
                (keys.inline, role.inline.is_some()),
                (keys.boundary, role.boundary.is_some()),
                ("wellKnownPolicies", role.grants != Grants::default()),
                ("roleName", role.name.is_some()),
            ];
            self.idle(item, &others, &format!("beside `{}`", keys.own));
        } else if needs_policy && !role.has_policies() {
            let (own, managed, inline) = (keys.own, keys.managed, keys.inline);
            let help = format!("Give it {managed}, {inline}, wellKnownPolicies or {own}.");
            self.fault(item, format!("`{item}` has no role and no policy"), help);
        }
        for (index, arn) in role.managed.iter().enumerate() {
            self.iam_arn(&item.key(keys.managed).index(index), arn, &["policy"]);
        }
        if let Some(arn) = role.boundary {
            self.iam_arn(&item.key(keys.boundary), arn, &["policy"]);
        }
        if let Some(document) = role.inline {
            self.statements(&item.key(keys.inline), document);
        }
        if let Some(name) = role.name {
            self.aws_name(&item.key("roleName"), name, IAM_NAME, 64);
        }
        if let Some(name) = role.inline_name {
            self.aws_name(&item.key("permissionPolicyName"), name, IAM_NAME, 64);
            let is_idle = [("permissionPolicyName", role.inline.is_none())];
            self.without_effect(item, &is_idle, "without `permissionPolicy`");
        }
    }

    pub fn statements(&mut self, path: &FieldPath, document: &PolicyDocument) {
        if let Some(found) = document.values().find_map(unfilled) {
            let message = format!("`{path}` holds the unfilled placeholder `{found}`");
            self.fault(path, message, placeholder::HELP);
        }
        if !document.get("Statement").is_some_and(|it| it.is_object() || it[0].is_object()) {
            let help = "An IAM policy has a `Version` and a list under `Statement`.";
            self.fault(path, "this policy has no statement", help);
        }
    }

    pub fn service_accounts(&mut self) {
        let config = &self.cluster.config;
        for (path, spec) in config.service_accounts().with_paths() {
            let (metadata, role) = (path.key("metadata"), spec.role());
            self.object_name(&metadata.key("name"), &spec.metadata.name, true);
            self.object_name(&metadata.key("namespace"), &spec.account().namespace, false);
            self.item_role(&path, &role, true);
            self.item_tags(&path, spec.tags.as_ref(), true);
            let has_own = role.own.is_some();
            if has_own && spec.role_only == Some(true) {
                let message = "with `roleOnly` and a role of yours, there is nothing to make";
                self.warn(&path.key("roleOnly"), message, "Remove it, or the whole item.");
            }
            let of_role = [("subjectPattern", has_own && filled(&spec.subject_pattern).is_some())];
            self.idle(&path, &of_role, "beside `attachRoleARN`");
            let has_status = spec.status.as_ref().is_some_and(|it| *it != serde_json::json!({}));
            self.idle(&path, &[("status", has_status)], "in a file: eksctl prints it");
            let annotations = spec.metadata.annotations.as_ref();
            if annotations.is_some_and(|it| it.contains_key(ROLE_ANNOTATION)) {
                let path = metadata.key("annotations").key(ROLE_ANNOTATION);
                let message = format!("`{ROLE_ANNOTATION}` is set from the service account's role");
                self.problems.push(self.cluster.problem(&path, message).warning());
            }
        }
    }

    pub fn pod_identities(&mut self) {
        for (path, spec) in self.cluster.config.pod_identities().with_paths() {
            self.pod_identity(&path, spec);
            if let Some(arn) = filled(&spec.target_role_arn) {
                self.iam_arn(&path.key("targetRoleARN"), arn, &["role"]);
            }
            let Some(text) = filled(&spec.policy) else { continue };
            let path = path.key("policy");
            match serde_json::from_str(text) {
                Ok(Value::Object(document)) => self.statements(&path, &document),
                _ => self.fault(&path, "this policy is not a JSON object", "Write it as JSON."),
            }
            if spec.disable_session_tags != Some(true) {
                let help = "Set disableSessionTags: true.";
                self.fault(&path, "EKS takes a session policy only without session tags", help);
            }
        }
    }

    pub fn pod_identity(&mut self, path: &FieldPath, spec: &PodIdentity) {
        self.object_name(&path.key("namespace"), &spec.namespace, false);
        self.object_name(&path.key("serviceAccountName"), &spec.service_account_name, true);
        self.item_role(path, &spec.role(), true);
        self.item_tags(path, spec.tags.as_ref(), spec.role().own.is_none());
    }
}
