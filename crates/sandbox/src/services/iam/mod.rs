//! IAM's roles, policies and instance profiles. Policies are kept, never evaluated.

mod api;
pub mod create;
mod describe;
mod directory;
mod oidc;
mod profiles;
pub mod state;

use serde_json::{Value, json};

use self::state::Entity;
use super::item::Item;
use super::service::Service;
use crate::fields::tag_list;
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "iam",
    protocol: Protocol::Query,
    handle: api::handle,
    tick: |_| false,
    inventory,
};

fn inventory(cx: &Cx) -> Vec<Item> {
    let here = |entity: &Entity| entity.made_in == cx.region.name;
    let providers = cx.iam.providers.iter().filter(|(_, it)| it.made_in == cx.region.name);
    let mut items: Vec<_> = providers
        .map(|(arn, it)| Item::new("AWS::IAM::OIDCProvider", arn, it.describe()))
        .collect();
    for (name, role) in cx.iam.roles.iter().filter(|(_, role)| here(&role.entity)) {
        let inline = role
            .inline
            .iter()
            .map(|(name, doc)| json!({"PolicyName": name, "PolicyDocument": doc}));
        let properties = json!({
            "RoleName": name, "Arn": role.entity.arn, "Path": role.entity.path,
            "AssumeRolePolicyDocument": role.trust, "Description": role.description,
            "PermissionsBoundary": role.boundary, "MaxSessionDuration": role.session_seconds,
            "ManagedPolicyArns": role.attached, "Policies": inline.collect::<Value>(), "Tags": tag_list(&role.tags),
        });
        items.push(Item::new("AWS::IAM::Role", name, properties));
    }
    for (arn, policy) in cx.iam.policies.iter().filter(|(_, policy)| here(&policy.entity)) {
        let properties =
            json!({"ManagedPolicyName": policy.entity.name, "PolicyDocument": policy.document});
        items.push(Item::new("AWS::IAM::ManagedPolicy", arn, properties));
    }
    for (name, profile) in cx.iam.profiles.iter().filter(|(_, profile)| here(&profile.entity)) {
        let properties = json!({"InstanceProfileName": name, "Roles": profile.roles});
        items.push(Item::new("AWS::IAM::InstanceProfile", name, properties));
    }
    items
}
