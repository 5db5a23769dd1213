//! All that IAM remembers.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clock::Time;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Tags, tag_list};
use crate::regions::Region;

#[derive(Default, Serialize, Deserialize)]
pub struct Iam {
    pub roles: BTreeMap<String, Role>,
    /// By ARN.
    pub policies: BTreeMap<String, Policy>,
    pub profiles: BTreeMap<String, Profile>,
    /// Beside the caller, who is always there.
    #[serde(default)]
    pub users: BTreeMap<String, Entity>,
    /// By ARN.
    #[serde(default)]
    pub providers: BTreeMap<String, Provider>,
    /// Whether a cluster's issuer is at its own endpoint, for clients that call it.
    #[serde(default)]
    pub has_local_issuers: bool,
}

/// What every IAM entity has.
#[derive(Serialize, Deserialize)]
pub struct Entity {
    pub name: String,
    pub id: String,
    pub arn: String,
    pub path: String,
    pub created: Time,
    /// The region of the call that made it, under which the inventory lists it.
    pub made_in: String,
}

#[derive(Serialize, Deserialize)]
pub struct Role {
    pub entity: Entity,
    pub trust: Value,
    pub description: Option<String>,
    pub boundary: Option<String>,
    pub session_seconds: i64,
    pub attached: IndexSet<String>,
    pub inline: IndexMap<String, Value>,
    pub tags: Tags,
}

#[derive(Serialize, Deserialize)]
pub struct Policy {
    pub entity: Entity,
    pub document: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub entity: Entity,
    pub roles: Vec<String>,
    #[serde(default)]
    pub tags: Tags,
}

impl Iam {
    pub fn role(&mut self, name: &str) -> Result<&mut Role> {
        self.roles
            .get_mut(name)
            .ok_or_else(|| no_such(format!("The role with name {name} cannot be found.")))
    }

    pub fn role_by_arn(&self, arn: &str) -> Option<&Role> {
        self.roles.values().find(|role| role.entity.arn == arn)
    }

    pub fn check_policy(&self, region: &Region, arn: &str) -> Result<()> {
        let of_aws = arn.strip_prefix(&format!("arn:{}:iam::aws:policy/", region.partition()));
        if self.policies.contains_key(arn) || AWS_POLICIES.lines().any(|name| Some(name) == of_aws)
        {
            return Ok(());
        }
        Err(no_such(format!("Policy {arn} does not exist or is not attachable.")))
    }

    pub fn attach(&mut self, region: &Region, role: &str, arn: &str) -> Result<()> {
        self.check_policy(region, arn)?;
        let attached = &mut self.role(role)?.attached;
        if attached.len() >= POLICIES_PER_ROLE && !attached.contains(arn) {
            refuse!(409 "LimitExceeded", "Cannot exceed quota for PoliciesPerRole: {POLICIES_PER_ROLE}");
        }
        attached.insert(arn.to_owned());
        Ok(())
    }

    pub fn delete_role(&mut self, name: &str) -> Result<()> {
        let role = self.role(name)?;
        if !role.attached.is_empty() {
            refuse!(409 "DeleteConflict", "Cannot delete entity, must detach all policies first.");
        }
        if !role.inline.is_empty() {
            refuse!(409 "DeleteConflict", "Cannot delete entity, must delete policies first.");
        }
        if self.profiles.values().any(|profile| profile.roles.iter().any(|role| role == name)) {
            refuse!(409 "DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.");
        }
        self.roles.remove(name);
        Ok(())
    }

    pub fn delete_policy(&mut self, arn: &str) -> Result<()> {
        if self.roles.values().any(|role| role.attached.contains(arn)) {
            refuse!(409 "DeleteConflict", "Cannot delete a policy attached to entities.");
        }
        self.policies
            .remove(arn)
            .map(drop)
            .ok_or_else(|| no_such(format!("Policy {arn} was not found.")))
    }
}

impl Role {
    pub fn trusts(&self, service: &str) -> bool {
        self.trust.to_string().contains(&format!("\"{service}.amazonaws.com"))
    }

    /// Adds an inline policy, or replaces the one of that name.
    pub fn put_inline(&mut self, name: String, document: Value) -> Result<()> {
        let others = self.inline.iter().filter(|(other, _)| **other != name).map(|(_, it)| it);
        let text: String = others.chain([&document]).map(Value::to_string).collect();
        if text.chars().filter(|c| !c.is_whitespace()).count() > INLINE_CHARACTERS {
            refuse!(409 "LimitExceeded", "Maximum policy size of {INLINE_CHARACTERS} bytes exceeded for role {}", self.entity.name);
        }
        self.inline.insert(name, document);
        Ok(())
    }

    pub fn has_policy(&self, name: &str) -> bool {
        self.attached.iter().any(|arn| arn.rsplit('/').next() == Some(name))
    }
}

pub const AWS_POLICIES: &str = include_str!("aws_policies.txt");
const INLINE_CHARACTERS: usize = 10_240;
pub const POLICIES_PER_ROLE: usize = 20;

pub fn no_such(message: String) -> ApiError {
    ApiError::new("NoSuchEntity", message).status(404)
}

#[derive(Serialize, Deserialize)]
pub struct Provider {
    /// With neither scheme nor port.
    pub url: String,
    pub clients: Vec<String>,
    pub tags: Tags,
    pub made_in: String,
}

impl Provider {
    pub fn describe(&self) -> Value {
        json!({"Url": self.url, "ClientIDList": self.clients, "Tags": tag_list(&self.tags)})
    }
}
