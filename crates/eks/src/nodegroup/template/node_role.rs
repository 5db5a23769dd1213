//! The nodes' role in a group's stack, with its instance profile and its access entry.

use serde_json::{Map, Value, json};

use super::ids::{ACCESS_ENTRY, NODE_PROFILE, NODE_ROLE, NODE_ROLE_OUTPUT, PROFILE_OUTPUT};
use super::launch::LaunchData;
use crate::iam::template::trust;
use crate::iam::{ec2_service, name_in_arn, policy_arn, ready_made};
use crate::network::Layout;
use crate::nodegroup::model::{AddonSwitch, GroupModel, NodeRole, NodeRoleSource};
use crate::template::read::{self, Expr, Unreadable, properties};
use crate::template::{Builder, attribute, in_stack_name, reference};

const INLINE_POLICY: &str = "Policy1";

properties! {
    #[derive(Default)]
    struct Role {
        role_name: Option<String>,
        managed_policy_arns: Option<Vec<Expr>>,
        permissions_boundary: Option<String>,
    }
    struct Policy { policy_document: Map<String, Value> }
}

pub fn render(template: &mut Builder, group: &GroupModel, layout: &Layout) {
    let source = &group.role_source;
    if source.is_in_stack() {
        render_role(template, &group.role, layout.partition, source.text());
    }
    // EKS makes a managed group's instance profile and access entry.
    let Some(own) = group.self_managed() else { return };
    let (name, arn) = match source {
        NodeRoleSource::Profile(arn) => return template.export(PROFILE_OUTPUT, json!(arn)),
        NodeRoleSource::Role(arn) => (json!(name_in_arn(arn)), json!(arn)),
        _ => (reference(NODE_ROLE), attribute(NODE_ROLE, "Arn")),
    };
    template.add(NODE_PROFILE, "AWS::IAM::InstanceProfile", json!({"Path": "/", "Roles": [name]}));
    template.export(PROFILE_OUTPUT, attribute(NODE_PROFILE, "Arn"));
    if own.has_access_entry {
        let kind = if group.is_windows() { "EC2_WINDOWS" } else { "EC2_LINUX" };
        let entry = json!({"ClusterName": layout.cluster, "PrincipalArn": arn, "Type": kind});
        template.add(ACCESS_ENTRY, "AWS::EKS::AccessEntry", entry);
        template.output("NodeGroupUsesAccessEntry", "true".into());
    }
    template.export(NODE_ROLE_OUTPUT, arn);
}

fn render_role(template: &mut Builder, role: &NodeRole, partition: &str, name: Option<&str>) {
    let NodeRole { policies, ready_made: ready_made_ids, inline_policy, boundary } = role;
    let role = json!({
        "Path": "/",
        "RoleName": name,
        "AssumeRolePolicyDocument": trust(ec2_service(partition), &["sts:AssumeRole"]),
        "ManagedPolicyArns": policies.iter().map(|arn| policy_arn(arn)).collect::<Value>(),
        "PermissionsBoundary": boundary,
    });
    let role = template.add_named(NODE_ROLE, "AWS::IAM::Role", role);
    // A policy of an older eksctl has no text here. It is only ever kept as deployed, or removed.
    let documents = ready_made_ids.iter().map(|id| (id.as_str(), json!(ready_made(id))));
    for (id, document) in documents.chain(inline_policy.iter().map(|it| (INLINE_POLICY, json!(it))))
    {
        let name = in_stack_name(&format!("-{id}"));
        let policy = json!({"PolicyName": name, "Roles": [role], "PolicyDocument": document});
        template.add(id, "AWS::IAM::Policy", policy);
    }
}

/// Empty if the stack has no role.
pub fn read(template: &Value) -> Result<NodeRole, Unreadable> {
    let role: Role = read::resource(template, NODE_ROLE)?.unwrap_or_default();
    // Neither tool writes another intrinsic than `Fn::Sub`, so one was added by hand, and stays.
    let arns = role.managed_policy_arns.iter().flatten().filter_map(|arn| match arn {
        Expr::Literal(arn) => Some(arn.as_str()),
        Expr::Intrinsic(function) => function["Fn::Sub"].as_str(),
    });
    let known = AddonSwitch::all()
        .flat_map(|it| it.grants.ready_made.into_iter().chain(it.old_policy.map(str::to_owned)));
    let inline: Option<Policy> = read::resource(template, INLINE_POLICY)?;
    Ok(NodeRole {
        policies: arns.map(NodeRole::canonical_arn).collect(),
        ready_made: known.filter(|id| read::has(template, id)).collect(),
        inline_policy: inline.map(|it| it.policy_document),
        boundary: role.permissions_boundary,
    })
}

/// Where the role comes from, unless a managed group's own resource names the user's.
pub fn read_source(template: &Value) -> Result<NodeRoleSource, Unreadable> {
    let profile =
        LaunchData::read(template)?.and_then(|it| it.iam_instance_profile?.arn?.literal());
    let arn = read::output(template, NODE_ROLE_OUTPUT)?.and_then(Expr::literal);
    let name = read::resource::<Role>(template, NODE_ROLE)?.and_then(|it| it.role_name);
    let given = profile.map(NodeRoleSource::Profile).or(arn.map(NodeRoleSource::Role));
    Ok(given.or(name.map(NodeRoleSource::Named)).unwrap_or_default())
}
