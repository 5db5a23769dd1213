//! Parameter Store: users' parameters, and the public ones that name EKS's images.

pub mod state;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::state::Parameter;
use super::eks::images;
use super::item::Item;
use super::service::Service;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service =
    Service { name: "ssm", protocol: Protocol::Json, handle, tick: |_| false, inventory };

pub fn find(cx: &Cx, name: &str) -> Option<Parameter> {
    let public =
        |value| Parameter { kind: "String".to_owned(), value, version: 1, ..Parameter::default() };
    cx.ssm.parameters.get(name).cloned().or_else(|| {
        images::parameter(cx.region, name, cx.faults.holds_back_images().into()).map(public)
    })
}

pub fn put(cx: &mut Cx, name: &str, input: &Value, overwrite: bool) -> Result<u64> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "_.-/".contains(c);
    if name.is_empty() || !name.chars().all(legal) || (name.contains('/') && !name.starts_with('/'))
    {
        refuse!("ValidationException", "Parameter name must be a fully qualified name.");
    }
    if ["aws", "ssm"]
        .iter()
        .any(|word| name.trim_start_matches('/').to_lowercase().starts_with(word))
    {
        refuse!("AccessDeniedException", "No access to reserved parameter name: {name}.");
    }
    let old = cx.ssm.parameters.get(name);
    if old.is_some() && !overwrite {
        refuse!(
            "ParameterAlreadyExists",
            "The parameter {name} already exists. To overwrite this value, set the overwrite option in the request to true."
        );
    }
    let kind = input.text("Type").or_else(|| Some(old?.kind.clone())).unwrap_or_default();
    if !["String", "StringList", "SecureString"].contains(&kind.as_str()) {
        refuse!(
            "ValidationException",
            "A parameter type must be String, StringList or SecureString."
        );
    }
    let value = input.need("Value")?;
    if value.is_empty() {
        refuse!(
            "ValidationException",
            "1 validation error detected: Value at 'value' failed to satisfy constraint: Member must have length greater than or equal to 1"
        );
    }
    let version = old.map_or(1, |old| old.version + 1);
    let tags = old.map_or_else(|| input.tags("Tags"), |old| old.tags.clone());
    let description = input.text("Description").or_else(|| old?.description.clone());
    let parameter = Parameter { kind, value, tags, description, version, modified: cx.clock.now };
    cx.ssm.parameters.insert(name.to_owned(), parameter);
    Ok(version)
}

pub fn arn(cx: &Cx, name: &str) -> String {
    cx.region.arn("ssm", &format!("parameter/{}", name.trim_start_matches('/')))
}

fn describe(cx: &Cx, name: &str, input: &Value) -> Option<Value> {
    let mut found = find(cx, name)?;
    if found.kind == "SecureString" && !input.is("WithDecryption") {
        found.value = format!("AQICAH{}", hex::encode(Sha256::digest(&found.value)));
    }
    Some(json!({
        "Name": name, "Type": found.kind, "Value": found.value, "Version": found.version,
        "LastModifiedDate": found.modified.epoch(), "ARN": arn(cx, name), "DataType": "text",
    }))
}

fn by_path(cx: &Cx, input: &Value) -> Result<Value> {
    const PAGE: usize = 10;
    let path = input.need("Path")?;
    if !path.starts_with('/') {
        refuse!("ValidationException", "The parameter path must begin with a forward slash.");
    }
    let (folder, after) = (format!("{}/", path.trim_end_matches('/')), input.text("NextToken"));
    let is_inside = |name: &&String| {
        name.strip_prefix(&folder).is_some_and(|rest| input.is("Recursive") || !rest.contains('/'))
    };
    let names = cx.ssm.parameters.keys().filter(is_inside);
    let names: Vec<_> = names.filter(|it| Some(*it) > after.as_ref()).take(PAGE + 1).collect();
    let page: Vec<_> = names.iter().take(PAGE).filter_map(|it| describe(cx, it, input)).collect();
    Ok(json!({"Parameters": page, "NextToken": (names.len() > PAGE).then(|| names[PAGE - 1])}))
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let not_found = || ApiError::new("ParameterNotFound", "");
    match action {
        "GetParameter" => Ok(
            json!({"Parameter": describe(cx, &input.need("Name")?, input).ok_or_else(not_found)?}),
        ),
        "GetParameters" => {
            let names = input.texts("Names");
            if !(1..=10).contains(&names.len()) {
                refuse!(
                    "ValidationException",
                    "Value at 'names' failed to satisfy constraint: Member must have length between 1 and 10"
                );
            }
            let found: Vec<_> = names.iter().filter_map(|name| describe(cx, name, input)).collect();
            let missing: Vec<_> = names.iter().filter(|name| find(cx, name).is_none()).collect();
            Ok(json!({"Parameters": found, "InvalidParameters": missing}))
        }
        "GetParametersByPath" => by_path(cx, input),
        "PutParameter" => {
            let version = put(cx, &input.need("Name")?, input, input.is("Overwrite"))?;
            Ok(json!({"Version": version, "Tier": "Standard"}))
        }
        "DeleteParameter" => {
            cx.ssm.parameters.remove(&input.need("Name")?).ok_or_else(not_found)?;
            Ok(json!({}))
        }
        "AddTagsToResource" | "RemoveTagsFromResource" | "ListTagsForResource" => {
            let Some(parameter) = cx.ssm.parameters.get_mut(&input.need("ResourceId")?) else {
                refuse!("InvalidResourceId", "The resource ID is not valid.");
            };
            let dropped = input.texts("TagKeys");
            parameter.tags.retain(|key, _| !dropped.contains(key));
            parameter.tags.extend(input.tags("Tags"));
            Ok(
                json!({"TagList": (action == "ListTagsForResource").then(|| tag_list(&parameter.tags))}),
            )
        }
        _ => Err(ApiError::unknown_action(action)),
    }
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let item = |(name, p): (&String, &Parameter)| {
        let properties = json!({"Name": name, "Type": p.kind, "Value": p.value, "Description": p.description, "Tags": p.tags});
        Item::new("AWS::SSM::Parameter", name, properties)
    };
    cx.ssm.parameters.iter().map(item).collect()
}
