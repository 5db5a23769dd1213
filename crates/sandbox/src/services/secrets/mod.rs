//! Secrets Manager: secrets of text, each with only its current version.

pub mod state;

use serde_json::{Value, json};

use self::state::Secret;
use super::item::Item;
use super::service::Service;
use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "secretsmanager",
    protocol: Protocol::Json,
    handle,
    tick: |_| false,
    inventory,
};

fn create(cx: &mut Cx, input: &Value) -> Result<Value> {
    let name = input.need("Name")?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+=.@-!".contains(c))
    {
        refuse!(
            "ValidationException",
            "Invalid name. Must be a valid name containing alphanumeric characters, or any of the following: -/_+=.@!"
        );
    }
    match cx.secrets.0.get(&name).map(|it| it.is_deleted) {
        Some(true) => refuse!(
            "InvalidRequestException",
            "You can't create this secret because a secret with this name is already scheduled for deletion."
        ),
        Some(false) => refuse!(
            "ResourceExistsException",
            "The operation failed because the secret {name} already exists."
        ),
        None => {}
    }
    let arn = cx.region.arn("secretsmanager", &format!("secret:{name}-{}", cx.ids.suffix(6)));
    let secret =
        Secret { arn, text: input.text("SecretString"), version: cx.ids.uuid(), is_deleted: false };
    let reply = json!({"ARN": secret.arn, "Name": name, "VersionId": secret.version});
    cx.secrets.0.insert(name, secret);
    Ok(reply)
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    if action == "CreateSecret" {
        return create(cx, input);
    }
    if !["GetSecretValue", "PutSecretValue", "DeleteSecret"].contains(&action) {
        return Err(ApiError::unknown_action(action));
    }
    let id = input.need("SecretId")?;
    let Some((name, secret)) =
        cx.secrets.0.iter_mut().find(|(name, it)| **name == id || it.arn == id)
    else {
        refuse!("ResourceNotFoundException", "Secrets Manager can't find the specified secret.");
    };
    let (name, arn) = (name.clone(), secret.arn.clone());
    match action {
        "DeleteSecret" if input.is("ForceDeleteWithoutRecovery") => {
            drop(cx.secrets.0.remove(&name))
        }
        "DeleteSecret" => secret.is_deleted = true,
        _ if secret.is_deleted => refuse!(
            "InvalidRequestException",
            "You can't perform this operation on the secret because it was marked for deletion."
        ),
        "PutSecretValue" => {
            (secret.text, secret.version) = (Some(input.need("SecretString")?), cx.ids.uuid())
        }
        _ if secret.text.is_none() => refuse!(
            "ResourceNotFoundException",
            "Secrets Manager can't find the specified secret value for staging label: AWSCURRENT"
        ),
        _ => {
            return Ok(json!({
                "ARN": arn, "Name": name, "SecretString": secret.text,
                "VersionId": secret.version, "VersionStages": ["AWSCURRENT"],
            }));
        }
    }
    Ok(json!({"ARN": arn, "Name": name}))
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let item = |(name, it): (&String, &Secret)| {
        Item::new("AWS::SecretsManager::Secret", &it.arn, json!({"Name": name}))
    };
    cx.secrets.0.iter().filter(|(_, it)| !it.is_deleted).map(item).collect()
}
