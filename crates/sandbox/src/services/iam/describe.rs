//! Roles and listings, in the shapes of IAM's replies.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::state::Role;
use crate::error::Result;
use crate::fields::{Fields, page, page_size, tag_list};

pub fn listing(key: &str, items: impl Iterator<Item = Value>, input: &Value) -> Result<Value> {
    let (items, next) = page(items, input.text("Marker"), page_size(input, "MaxItems", 100))?;
    Ok(json!({key: items, "IsTruncated": next.is_some(), "Marker": next}))
}

/// IAM returns documents percent-encoded.
pub fn encode(document: &Value) -> String {
    utf8_percent_encode(&document.to_string(), NON_ALPHANUMERIC).to_string()
}

pub fn describe(role: &Role) -> Value {
    let boundary = role
        .boundary
        .as_ref()
        .map(|arn| json!({"PermissionsBoundaryType": "Policy", "PermissionsBoundaryArn": arn}));
    json!({
        "RoleName": role.entity.name, "RoleId": role.entity.id, "Arn": role.entity.arn, "Path": role.entity.path,
        "CreateDate": role.entity.created.iso(), "AssumeRolePolicyDocument": encode(&role.trust),
        "Description": role.description, "MaxSessionDuration": role.session_seconds,
        "PermissionsBoundary": boundary, "Tags": tag_list(&role.tags),
    })
}
