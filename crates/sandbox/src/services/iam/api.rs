//! IAM's actions.

use serde_json::{Value, json};

use super::create::{create_policy, create_role, document};
use super::describe::{describe, encode, listing};
use super::state::{POLICIES_PER_ROLE, no_such};
use crate::error::Result;
use crate::fields::Fields;
use crate::world::Cx;

pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let role_name = || input.need("RoleName");
    let no_inline = |name| no_such(format!("The role policy with name {name} cannot be found."));
    match action {
        "CreateRole" => {
            create_role(cx, &role_name()?, input)?;
            return Ok(json!({"Role": describe(cx.iam.role(&role_name()?)?)}));
        }
        "GetRole" => return Ok(json!({"Role": describe(cx.iam.role(&role_name()?)?)})),
        _ if action.contains("InstanceProfile") => {
            return super::profiles::handle(cx, action, input);
        }
        "CreateUser" | "DeleteUser" | "GetUser" | "ListUsers" => {
            return super::directory::users(cx, action, input);
        }
        "GetPolicy" => return super::directory::policy(cx, &input.need("PolicyArn")?),
        "ListPolicies" => return super::directory::policies(cx, input),
        "GetAccountAuthorizationDetails" => return super::directory::roles_in_full(cx, input),
        "GetAccountSummary" => {
            let entry = json!({"key": "AttachedPoliciesPerRoleQuota", "value": POLICIES_PER_ROLE});
            return Ok(json!({"SummaryMap": {"entry": entry}}));
        }
        "ListEntitiesForPolicy" => {
            let arn = input.need("PolicyArn")?;
            cx.iam.check_policy(cx.region, &arn)?;
            let roles = cx.iam.roles.values().filter(|role| role.attached.contains(&arn));
            return listing(
                "PolicyRoles",
                roles.map(|it| json!({"RoleName": it.entity.name})),
                input,
            );
        }
        "UpdateAssumeRolePolicy" => {
            cx.iam.role(&role_name()?)?.trust = document(&input["PolicyDocument"])?
        }
        "PutRolePermissionsBoundary" => {
            let arn = input.need("PermissionsBoundary")?;
            cx.iam.check_policy(cx.region, &arn)?;
            cx.iam.role(&role_name()?)?.boundary = Some(arn);
        }
        "DeleteRolePermissionsBoundary" => cx.iam.role(&role_name()?)?.boundary = None,
        "ListRoles" => {
            let prefix = input.text_or("PathPrefix", "/");
            let roles = cx.iam.roles.values().filter(|role| role.entity.path.starts_with(&prefix));
            return listing("Roles", roles.map(describe), input);
        }
        "ListAttachedRolePolicies" => {
            let attached = cx.iam.role(&role_name()?)?.attached.iter();
            let policies =
                attached.map(|arn| json!({"PolicyArn": arn, "PolicyName": arn.rsplit('/').next()}));
            return listing("AttachedPolicies", policies, input);
        }
        "ListRolePolicies" => {
            return listing(
                "PolicyNames",
                cx.iam.role(&role_name()?)?.inline.keys().map(|n| json!(n)),
                input,
            );
        }
        "GetRolePolicy" => {
            let name = input.need("PolicyName")?;
            let policy = cx
                .iam
                .role(&role_name()?)?
                .inline
                .get(&name)
                .ok_or_else(|| no_inline(name.clone()))?;
            return Ok(
                json!({"RoleName": role_name()?, "PolicyName": name, "PolicyDocument": encode(policy)}),
            );
        }
        "CreatePolicy" => {
            let arn = create_policy(cx, &input.need("PolicyName")?, input)?;
            let policy = cx.iam.policies.get(&arn).map(|policy| &policy.entity).map(|entity| {
                json!({
                    "PolicyName": entity.name, "PolicyId": entity.id, "Arn": arn, "Path": entity.path,
                    "DefaultVersionId": "v1", "IsAttachable": true, "CreateDate": entity.created.iso(),
                })
            });
            return Ok(json!({"Policy": policy}));
        }
        "DeletePolicy" => cx.iam.delete_policy(&input.need("PolicyArn")?)?,
        "DeleteRole" => cx.iam.delete_role(&role_name()?)?,
        "AttachRolePolicy" => cx.iam.attach(cx.region, &role_name()?, &input.need("PolicyArn")?)?,
        "DetachRolePolicy" => {
            let arn = input.need("PolicyArn")?;
            if !cx.iam.role(&role_name()?)?.attached.shift_remove(&arn) {
                return Err(no_such(format!("Policy {arn} was not found.")));
            }
        }
        "UntagRole" => {
            let keys = input.texts("TagKeys");
            cx.iam.role(&role_name()?)?.tags.retain(|key, _| !keys.contains(key));
        }
        "PutRolePolicy" => {
            let policy = document(&input["PolicyDocument"])?;
            cx.iam.role(&role_name()?)?.put_inline(input.need("PolicyName")?, policy)?;
        }
        "DeleteRolePolicy" => {
            let name = input.need("PolicyName")?;
            cx.iam
                .role(&role_name()?)?
                .inline
                .shift_remove(&name)
                .ok_or_else(|| no_inline(name))?;
        }
        _ => return super::oidc::handle(cx, action, input),
    }
    Ok(json!({}))
}
