//! Instance profiles.

use serde_json::{Value, json};

use super::create::create_profile;
use super::describe::{describe, listing};
use super::state::{Iam, Profile, no_such};
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, tag_list};
use crate::world::Cx;

fn described(iam: &Iam, profile: &Profile) -> Value {
    let (entity, roles) =
        (&profile.entity, profile.roles.iter().filter_map(|it| iam.roles.get(it)));
    json!({
        "InstanceProfileName": entity.name, "InstanceProfileId": entity.id, "Arn": entity.arn,
        "Path": entity.path, "CreateDate": entity.created.iso(), "Roles": roles.map(describe).collect::<Value>(),
    })
}

pub(super) fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    if action == "ListInstanceProfilesForRole" {
        let role = input.need("RoleName")?;
        cx.iam.role(&role)?;
        // As on AWS, a listing has no tags.
        let holding = cx.iam.profiles.values().filter(|it| it.roles.contains(&role));
        return listing("InstanceProfiles", holding.map(|it| described(cx.iam, it)), input);
    }
    let name = input.need("InstanceProfileName")?;
    let missing = || no_such(format!("Instance Profile {name} cannot be found."));
    match action {
        "CreateInstanceProfile" | "GetInstanceProfile" => {
            if action.starts_with("Create") {
                create_profile(cx, &name, input)?;
            }
            let profile = cx.iam.profiles.get(&name).ok_or_else(missing)?;
            let mut reply = described(cx.iam, profile);
            reply.set("Tags", tag_list(&profile.tags));
            return Ok(json!({"InstanceProfile": reply}));
        }
        "AddRoleToInstanceProfile" => {
            let role = input.need("RoleName")?;
            cx.iam.role(&role)?;
            let roles = &mut cx.iam.profiles.get_mut(&name).ok_or_else(missing)?.roles;
            if !roles.is_empty() {
                refuse!(409 "LimitExceeded", "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1");
            }
            roles.push(role);
        }
        "RemoveRoleFromInstanceProfile" => {
            let role = input.need("RoleName")?;
            let roles = &mut cx.iam.profiles.get_mut(&name).ok_or_else(missing)?.roles;
            if !roles.contains(&role) {
                return Err(no_such(format!("Role {role} is not in Instance Profile {name}.")));
            }
            roles.clear();
        }
        "DeleteInstanceProfile" => {
            if !cx.iam.profiles.get(&name).ok_or_else(missing)?.roles.is_empty() {
                refuse!(409 "DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.");
            }
            cx.iam.profiles.remove(&name);
        }
        _ => return Err(ApiError::unknown_action(action)),
    }
    Ok(json!({}))
}
