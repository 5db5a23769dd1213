//! KMS: the keys that stacks make can be looked at. Nothing is encrypted.

use serde_json::{Value, json};

use super::service::Service;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, page, page_size};
use crate::wire::Protocol;
use crate::world::Cx;

pub const KMS_KEY: &str = "AWS::KMS::Key";
/// The one key that AWS keeps in every account, and its alias.
const OF_EBS: (&str, &str) = ("00000000-0000-4000-8000-000000000eb5", "alias/aws/ebs");

pub const SERVICE: Service = Service {
    name: "kms",
    protocol: Protocol::Json,
    handle,
    tick: |_| false,
    inventory: |_| Vec::new(),
};

/// The key that an ID, an alias or the ARN of either names, as DescribeKey has it.
pub fn describe(cx: &Cx, name: &str) -> Result<Value> {
    let resource = name.strip_prefix(&cx.region.arn("kms", "")).unwrap_or(name);
    if resource.starts_with("arn:") && resource.split(':').nth(3) == Some(cx.region.name) {
        refuse!("AccessDeniedException", "No resource-based policy allows access to {name}");
    }
    let id = if resource == OF_EBS.1 { OF_EBS.0 } else { resource.trim_start_matches("key/") };
    let Some(key) = cx.inert.get(KMS_KEY, id).or((id == OF_EBS.0).then_some(&Value::Null)) else {
        refuse!("NotFoundException", "Key '{name}' does not exist");
    };
    let is_enabled = key.flag("Enabled").unwrap_or(true);
    Ok(json!({
        "KeyId": id, "Arn": cx.region.arn("kms", &format!("key/{id}")), "Enabled": is_enabled,
        "KeyState": if is_enabled { "Enabled" } else { "Disabled" },
        "KeySpec": key.text_or("KeySpec", "SYMMETRIC_DEFAULT"),
        "KeyUsage": key.text_or("KeyUsage", "ENCRYPT_DECRYPT"),
    }))
}

/// Whether EBS and EKS can encrypt with it. A key of another account is taken on trust.
pub fn is_usable(cx: &Cx, name: &str) -> bool {
    match describe(cx, name) {
        Ok(key) => key.is("Enabled") && key["KeySpec"] == "SYMMETRIC_DEFAULT",
        Err(error) => error.code == "AccessDeniedException",
    }
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let (list, rows) = match action {
        "DescribeKey" => return Ok(json!({"KeyMetadata": describe(cx, &input.need("KeyId")?)?})),
        "ListAliases" => {
            let (id, name) = OF_EBS;
            let arn = cx.region.arn("kms", name);
            ("Aliases", vec![json!({"AliasName": name, "AliasArn": arn, "TargetKeyId": id})])
        }
        "ListKeys" => {
            let ids = cx.inert.inventory().filter(|it| it.kind == KMS_KEY).map(|it| it.id);
            let row =
                |id| json!({"KeyArn": cx.region.arn("kms", &format!("key/{id}")), "KeyId": id});
            ("Keys", ids.chain([OF_EBS.0.to_owned()]).map(row).collect())
        }
        _ => return Err(ApiError::unknown_action(action)),
    };
    let (rows, next) = page(rows, input.text("Marker"), page_size(input, "Limit", 100))?;
    Ok(json!({list: rows, "Truncated": next.is_some(), "NextMarker": next}))
}
