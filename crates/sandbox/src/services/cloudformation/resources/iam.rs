//! Roles, policies and instance profiles.

use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind};
use crate::error::Result;
use crate::fields::Fields;
use crate::services::iam::create::{self, document};
use crate::services::iam::state::no_such;
use crate::world::Cx;

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::IAM::Role",
        properties: "AssumeRolePolicyDocument! RoleName* Path* Description ManagedPolicyArns[ Policies[ PermissionsBoundary MaxSessionDuration MaxSigninSessionDuration Tags[",
        members: &[("Policies", "PolicyName! PolicyDocument!")],
        attributes: "Arn RoleId",
        named_by: "RoleName",
        seconds: (18, 16, 8),
        create: |cx, job| {
            check_policies(cx, job.new)?;
            let name = job.name(cx, "RoleName", 64);
            create::create_role(cx, &name, job.new)?;
            if let Err(error) = set_policies(cx, &name, &Value::Null, job.new) {
                cx.iam.roles.remove(&name);
                return Err(error);
            }
            Ok(name)
        },
        update: update_role,
        // A policy that someone else attached blocks the deletion, as on AWS.
        delete: |cx, job| {
            set_policies(cx, job.id, job.old, &Value::Null)
                .and_then(|()| cx.iam.delete_role(job.id))
        },
        read: |cx, name, _| {
            cx.iam.role(name).map(|role| json!({"Arn": role.entity.arn, "RoleId": role.entity.id}))
        },
        ..BASE
    },
    Kind {
        name: "AWS::IAM::Policy",
        properties: "PolicyName! PolicyDocument! Roles[ Users[ Groups[",
        attributes: "Id",
        drift: None,
        seconds: (16, 16, 2),
        create: |cx, job| set_inline(cx, &Value::Null, job.new).map(|()| job.name(cx, "", 40)),
        update: |cx, job| set_inline(cx, job.old, job.new),
        delete: |cx, job| set_inline(cx, job.old, &Value::Null),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::IAM::ManagedPolicy",
        properties: "PolicyDocument! ManagedPolicyName* Path* Description* Roles[ Users[ Groups[",
        attributes: "PolicyArn PolicyId",
        named_by: "ManagedPolicyName",
        seconds: (16, 16, 2),
        create: |cx, job| {
            check_holders(cx, job.new)?;
            let name = job.name(cx, "ManagedPolicyName", 128);
            let arn = create::create_policy(cx, &name, job.new)?;
            set_attachments(cx, &arn, &Value::Null, job.new).map(|()| arn)
        },
        update: |cx, job| {
            check_holders(cx, job.new)?;
            let policy = cx
                .iam
                .policies
                .get_mut(job.id)
                .ok_or_else(|| no_such(format!("Policy {} was not found.", job.id)))?;
            policy.document = document(&job.new["PolicyDocument"])?;
            set_attachments(cx, job.id, job.old, job.new)
        },
        delete: |cx, job| {
            set_attachments(cx, job.id, job.old, &Value::Null)
                .and_then(|()| cx.iam.delete_policy(job.id))
        },
        read: |cx, arn, _| {
            Ok(
                json!({"PolicyArn": arn, "PolicyId": cx.iam.policies.get(arn).map(|policy| &policy.entity.id)}),
            )
        },
        ..BASE
    },
    Kind {
        name: "AWS::IAM::InstanceProfile",
        properties: "Roles![ InstanceProfileName* Path*",
        attributes: "Arn",
        named_by: "InstanceProfileName",
        seconds: (130, 130, 2),
        create: |cx, job| {
            check_holders(cx, job.new)?;
            let name = job.name(cx, "InstanceProfileName", 128);
            create::create_profile(cx, &name, job.new).map(|()| name)
        },
        update: |cx, job| {
            check_holders(cx, job.new)?;
            let profile =
                cx.iam.profiles.get_mut(job.id).ok_or_else(|| {
                    no_such(format!("Instance Profile {} cannot be found.", job.id))
                })?;
            profile.roles = job.new.texts("Roles");
            Ok(())
        },
        delete: |cx, job| {
            cx.iam.profiles.remove(job.id);
            Ok(())
        },
        read: |cx, name, _| {
            Ok(json!({"Arn": cx.iam.profiles.get(name).map(|profile| &profile.entity.arn)}))
        },
        ..BASE
    },
];

/// Checked first, so that a refusal leaves the role as it was.
fn check_policies(cx: &Cx, role: &Value) -> Result<()> {
    role.list("Policies")
        .iter()
        .try_for_each(|policy| document(&policy["PolicyDocument"]).map(drop))?;
    let mut arns =
        role.texts("ManagedPolicyArns").into_iter().chain(role.text("PermissionsBoundary"));
    arns.try_for_each(|arn| cx.iam.check_policy(cx.region, &arn))
}

fn check_holders(cx: &mut Cx, properties: &Value) -> Result<()> {
    if let Some(name) =
        properties.texts("Users").into_iter().chain(properties.texts("Groups")).next()
    {
        return Err(no_such(format!("The user or group with name {name} cannot be found.")));
    }
    properties.texts("Roles").iter().try_for_each(|name| cx.iam.role(name).map(drop))
}

fn update_role(cx: &mut Cx, job: &Job) -> Result<()> {
    check_policies(cx, job.new)?;
    let role = cx.iam.role(job.id)?;
    if job.changed("AssumeRolePolicyDocument") {
        role.trust = document(&job.new["AssumeRolePolicyDocument"])?;
    }
    role.description = job.new.text("Description");
    role.boundary = job.new.text("PermissionsBoundary");
    role.session_seconds = job.new.int("MaxSessionDuration").unwrap_or(3600);
    job.retag(&mut role.tags);
    set_policies(cx, job.id, job.old, job.new)
}

fn set_policies(cx: &mut Cx, name: &str, old: &Value, new: &Value) -> Result<()> {
    let role = cx.iam.role(name)?;
    for policy in old.list("Policies") {
        role.inline.shift_remove(&policy.need("PolicyName")?);
    }
    for policy in new.list("Policies") {
        role.inline.insert(policy.need("PolicyName")?, document(&policy["PolicyDocument"])?);
    }
    let (before, after) = (old.texts("ManagedPolicyArns"), new.texts("ManagedPolicyArns"));
    role.attached.retain(|arn| after.contains(arn) || !before.contains(arn));
    after
        .iter()
        .filter(|arn| !before.contains(arn))
        .try_for_each(|arn| cx.iam.attach(cx.region, name, arn))
}

fn set_inline(cx: &mut Cx, old: &Value, new: &Value) -> Result<()> {
    check_holders(cx, new)?;
    let policy = if new.is_null() { Value::Null } else { document(&new["PolicyDocument"])? };
    for name in old.texts("Roles") {
        if let Ok(role) = cx.iam.role(&name) {
            role.inline.shift_remove(&old.need("PolicyName")?);
        }
    }
    for name in new.texts("Roles") {
        cx.iam.role(&name)?.put_inline(new.need("PolicyName")?, policy.clone())?;
    }
    Ok(())
}

fn set_attachments(cx: &mut Cx, arn: &str, old: &Value, new: &Value) -> Result<()> {
    for name in old.texts("Roles") {
        if let Ok(role) = cx.iam.role(&name) {
            role.attached.shift_remove(arn);
        }
    }
    new.texts("Roles").iter().try_for_each(|name| cx.iam.attach(cx.region, name, arn))
}
