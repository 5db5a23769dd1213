//! Looking up users, managed policies, and all roles at once.

use serde_json::{Value, json};

use super::create::entity;
use super::describe::{describe, encode, listing};
use super::state::{AWS_POLICIES, Entity, Role, no_such};
use crate::error::{Result, refuse};
use crate::fields::{Fields, page, page_size};
use crate::world::Cx;

const CALLER: &str = "sandbox";

fn user(it: &Entity) -> Value {
    json!({"UserName": it.name, "UserId": it.id, "Arn": it.arn, "Path": it.path, "CreateDate": it.created.iso()})
}

fn all_users(cx: &Cx) -> impl Iterator<Item = Value> {
    let caller = json!({
        "UserName": CALLER, "UserId": "AIDASANDBOXSANDBOX00", "Path": "/",
        "Arn": cx.region.iam_arn(&format!("user/{CALLER}")), "CreateDate": "2026-01-01T00:00:00Z",
    });
    cx.iam.users.values().map(user).chain([caller])
}

pub fn users(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let name = input.text_or("UserName", CALLER);
    let found = all_users(cx).find(|it| it.text_or("UserName", "").eq_ignore_ascii_case(&name));
    match (action, found) {
        ("ListUsers", _) => listing("Users", all_users(cx), input),
        ("CreateUser", Some(_)) => {
            refuse!(409 "EntityAlreadyExists", "User with name {name} already exists.")
        }
        ("CreateUser", None) => {
            let made = entity(cx, "user", "AIDA", &name, input)?;
            Ok(json!({"User": user(cx.iam.users.entry(name).or_insert(made))}))
        }
        (_, None) => Err(no_such(format!("The user with name {name} cannot be found."))),
        ("DeleteUser", _) => {
            cx.iam.users.remove(&name);
            Ok(json!({}))
        }
        (_, found) => Ok(json!({"User": found})),
    }
}

fn policy_row(arn: &str) -> Value {
    json!({"Arn": arn, "PolicyName": arn.rsplit('/').next(), "IsAttachable": true, "DefaultVersionId": "v1"})
}

pub fn policy(cx: &Cx, arn: &str) -> Result<Value> {
    cx.iam.check_policy(cx.region, arn).map(|()| json!({"Policy": policy_row(arn)}))
}

pub fn policies(cx: &Cx, input: &Value) -> Result<Value> {
    let (scope, partition) = (input.text_or("Scope", "All"), cx.region.partition());
    let of_aws = AWS_POLICIES.lines().map(|name| format!("arn:{partition}:iam::aws:policy/{name}"));
    let own = cx.iam.policies.keys().filter(|_| scope != "AWS").cloned();
    let arns = own.chain(of_aws.filter(|_| scope != "Local"));
    listing("Policies", arns.map(|arn| policy_row(&arn)), input)
}

/// Only roles are listed, whatever the filter.
pub fn roles_in_full(cx: &Cx, input: &Value) -> Result<Value> {
    let row = |role: &Role| {
        let inline = role.inline.iter();
        let inline =
            inline.map(|(name, it)| json!({"PolicyName": name, "PolicyDocument": encode(it)}));
        let attached = role.attached.iter();
        let attached =
            attached.map(|arn| json!({"PolicyArn": arn, "PolicyName": arn.rsplit('/').next()}));
        let holding = cx.iam.profiles.values().filter(|it| it.roles.contains(&role.entity.name));
        let profiles = holding.map(|profile| {
            let it = &profile.entity;
            json!({
                "InstanceProfileName": it.name, "InstanceProfileId": it.id, "Arn": it.arn,
                "Path": it.path, "CreateDate": it.created.iso(), "Roles": [describe(role)],
            })
        });
        let mut row = describe(role);
        row.set("RolePolicyList", inline.collect::<Value>());
        row.set("AttachedManagedPolicies", attached.collect::<Value>());
        row.set("InstanceProfileList", profiles.collect::<Value>());
        row
    };
    let (roles, next) =
        page(cx.iam.roles.values(), input.text("Marker"), page_size(input, "MaxItems", 1000))?;
    let rows: Value = roles.into_iter().map(row).collect();
    Ok(json!({"RoleDetailList": rows, "IsTruncated": next.is_some(), "Marker": next}))
}
