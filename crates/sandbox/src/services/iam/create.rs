//! Creating roles, policies and instance profiles.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::state::{Entity, Policy, Profile, Role};
use crate::error::{Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

pub fn entity(
    cx: &mut Cx,
    kind: &str,
    id_prefix: &str,
    name: &str,
    input: &Value,
) -> Result<Entity> {
    let longest = if kind == "role" { 64 } else { 128 };
    let legal = |c: char| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c);
    if !(1..=longest).contains(&name.len()) || !name.chars().all(legal) {
        invalid!(
            "The specified value for {kind} name is invalid. It must have at most {longest} characters, and contain only alphanumeric characters and/or the following: +=,.@_-"
        );
    }
    let path = input.text_or("Path", "/");
    if !(path.starts_with('/') && path.ends_with('/')) {
        invalid!("The specified value for path is invalid. It must begin and end with /");
    }
    Ok(Entity {
        name: name.to_owned(),
        id: format!("{id_prefix}{}", cx.ids.suffix(16)),
        arn: cx.region.iam_arn(&format!("{kind}{path}{name}")),
        path,
        created: cx.clock.now,
        made_in: cx.region.name.to_owned(),
    })
}

/// A policy document, which may come as JSON text.
pub fn document(value: &Value) -> Result<Value> {
    let parsed =
        value.as_str().map_or_else(|| Some(value.clone()), |text| serde_json::from_str(text).ok());
    let Some(document) = parsed.filter(|document| document.has("Statement")) else {
        refuse!("MalformedPolicyDocument", "Syntax errors in policy.");
    };
    let single = std::slice::from_ref(&document["Statement"]);
    let statements = document["Statement"].as_array().map_or(single, Vec::as_slice);
    let complete = |statement: &Value| {
        matches!(statement["Effect"].as_str(), Some("Allow" | "Deny"))
            && (statement.has("Action") || statement.has("NotAction"))
    };
    if statements.is_empty() || !statements.iter().all(complete) {
        refuse!("MalformedPolicyDocument", "Syntax errors in policy.");
    }
    Ok(document)
}

pub fn create_role(cx: &mut Cx, name: &str, input: &Value) -> Result<()> {
    if cx.iam.roles.keys().any(|other| other.eq_ignore_ascii_case(name)) {
        refuse!(409 "EntityAlreadyExists", "Role with name {name} already exists.");
    }
    let boundary = input.text("PermissionsBoundary");
    boundary.iter().try_for_each(|arn| cx.iam.check_policy(cx.region, arn))?;
    let role = Role {
        entity: entity(cx, "role", "AROA", name, input)?,
        trust: document(&input["AssumeRolePolicyDocument"])?,
        description: input.text("Description"),
        boundary,
        session_seconds: input.int("MaxSessionDuration").unwrap_or(3600),
        attached: IndexSet::new(),
        inline: IndexMap::new(),
        tags: input.tags("Tags"),
    };
    cx.iam.roles.insert(name.to_owned(), role);
    Ok(())
}

/// Returns the ARN.
pub fn create_policy(cx: &mut Cx, name: &str, input: &Value) -> Result<String> {
    if cx.iam.policies.values().any(|policy| policy.entity.name == name) {
        refuse!(409 "EntityAlreadyExists", "A policy called {name} already exists. Duplicate names are not allowed.");
    }
    let entity = entity(cx, "policy", "ANPA", name, input)?;
    let arn = entity.arn.clone();
    cx.iam
        .policies
        .insert(arn.clone(), Policy { entity, document: document(&input["PolicyDocument"])? });
    Ok(arn)
}

pub fn create_profile(cx: &mut Cx, name: &str, input: &Value) -> Result<()> {
    if cx.iam.profiles.contains_key(name) {
        refuse!(409 "EntityAlreadyExists", "Instance Profile {name} already exists.");
    }
    let entity = entity(cx, "instance-profile", "AIPA", name, input)?;
    let profile = Profile { entity, roles: input.texts("Roles"), tags: input.tags("Tags") };
    cx.iam.profiles.insert(name.to_owned(), profile);
    Ok(())
}
