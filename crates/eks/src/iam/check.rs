//! The checks of roles, policies and their ARNs.

use keelctl_manifest::{FieldPath, placeholder};
use serde_json::Value;

use super::arn::Arn;
use super::policies::Grants;
use super::spec::{PolicyDocument, RoleSpec};
use crate::Checker;
use crate::item::check::{aws_name, idle, without_effect};

/// What IAM allows in a name, beside letters and digits.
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

/// Checks the ARN of an IAM `role`, `user` or `policy`.
pub fn iam_arn(check: &mut Checker, path: &FieldPath, text: &str, kinds: &[&str]) {
    if !Arn::parse(text).is_some_and(|arn| arn.service == "iam" && kinds.contains(&arn.kind)) {
        let kind = kinds.first().unwrap_or(&"role");
        check.fault(
            path,
            format!("`{text}` is not the ARN of an IAM {}", kinds.join(" or ")),
            format!("Write it like arn:aws:iam::111122223333:{kind}/NAME."),
        );
    }
}

pub fn item_role(check: &mut Checker, item: &FieldPath, role: &RoleSpec, needs_policy: bool) {
    let keys = role.keys;
    if let Some(arn) = role.own {
        iam_arn(check, &item.key(keys.own), arn, &["role"]);
        let others = [
            (keys.managed, !role.managed.is_empty()),
            (keys.inline, role.inline.is_some()),
            (keys.boundary, role.boundary.is_some()),
            ("wellKnownPolicies", role.grants != Grants::default()),
            ("roleName", role.name.is_some()),
        ];
        idle(check, item, &others, &format!("beside `{}`", keys.own));
    } else if needs_policy && !role.has_policies() {
        let (own, managed, inline) = (keys.own, keys.managed, keys.inline);
        let help = format!("Give it {managed}, {inline}, wellKnownPolicies or {own}.");
        check.fault(item, format!("`{item}` has no role and no policy"), help);
    }
    for (index, arn) in role.managed.iter().enumerate() {
        iam_arn(check, &item.key(keys.managed).index(index), arn, &["policy"]);
    }
    if let Some(arn) = role.boundary {
        iam_arn(check, &item.key(keys.boundary), arn, &["policy"]);
    }
    if let Some(document) = role.inline {
        statements(check, &item.key(keys.inline), document);
    }
    if let Some(name) = role.name {
        aws_name(check, &item.key("roleName"), name, IAM_NAME, 64);
    }
    if let Some(name) = role.inline_name {
        aws_name(check, &item.key("permissionPolicyName"), name, IAM_NAME, 64);
        let is_idle = [("permissionPolicyName", role.inline.is_none())];
        without_effect(check, item, &is_idle, "without `permissionPolicy`");
    }
}

pub fn statements(check: &mut Checker, path: &FieldPath, document: &PolicyDocument) {
    if let Some(found) = document.values().find_map(unfilled) {
        let message = format!("`{path}` holds the unfilled placeholder `{found}`");
        check.fault(path, message, placeholder::HELP);
    }
    if !document.get("Statement").is_some_and(|it| it.is_object() || it[0].is_object()) {
        let help = "An IAM policy has a `Version` and a list under `Statement`.";
        check.fault(path, "this policy has no statement", help);
    }
    whole_statements(check, path, document);
}

/// IAM takes no statement that lacks an effect, actions or resources.
pub fn whole_statements(check: &mut Checker, path: &FieldPath, document: &PolicyDocument) {
    let (path, all) = (path.key("Statement"), document.get("Statement").unwrap_or(&Value::Null));
    let statements = all.as_array().map_or(std::slice::from_ref(all), Vec::as_slice);
    for (index, statement) in statements.iter().enumerate() {
        let is_plain = |it: &&PolicyDocument| !it.keys().any(|key| key.starts_with("Fn::"));
        let Some(statement) = statement.as_object().filter(is_plain) else { continue };
        let has =
            |key: &str| statement.contains_key(key) || statement.contains_key(&format!("Not{key}"));
        let effect = statement.get("Effect").and_then(Value::as_str);
        if let Some(key) = ["Effect", "Action", "Resource"].into_iter().find(|key| !has(key)) {
            let help = "Each needs an Effect, an Action and a Resource.";
            check.fault(&path.index(index), format!("this statement has no `{key}`"), help);
        } else if effect.is_some_and(|it| !["Allow", "Deny"].contains(&it)) {
            check.fault(
                &path.index(index).key("Effect"),
                "IAM has no such effect",
                "Use Allow or Deny.",
            );
        }
    }
}
