//! The nodes' role, its instance profile, and its access entry.

use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::launch::launch_data;
use crate::iam::policies::ready_made;
use crate::iam::template::{ec2_service, policy_arn, trust};
use crate::network::layout::Layout;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::node_role::{NodeRoleSource, Role, Switch, name_in_arn};
use crate::template::{Builder, attribute, in_stack_name, items, properties, reference, typed};

pub const NODE_ROLE: &str = "NodeInstanceRole";
pub const ACCESS_ENTRY: &str = "AccessEntry";
/// In the stacks of self-managed groups.
pub const NODE_ROLE_OUTPUT: &str = "InstanceRoleARN";
pub const PROFILE_OUTPUT: &str = "InstanceProfileARN";
pub const NODE_PROFILE: &str = "NodeInstanceProfile";
const INLINE_POLICY: &str = "Policy1";

impl GroupModel {
    pub fn render_role(&self, template: &mut Builder, layout: &Layout) {
        let source = &self.fixed.role;
        if source.is_in_stack() {
            self.role.render(template, layout.partition, source.text());
        }
        if self.fixed.is_managed() {
            return;
        }
        let (name, arn) = match source {
            NodeRoleSource::Profile(arn) => return template.export(PROFILE_OUTPUT, json!(arn)),
            NodeRoleSource::Role(arn) => (json!(name_in_arn(arn)), json!(arn)),
            _ => (reference(NODE_ROLE), attribute(NODE_ROLE, "Arn")),
        };
        template.add(
            NODE_PROFILE,
            "AWS::IAM::InstanceProfile",
            json!({"Path": "/", "Roles": [name]}),
        );
        template.export(PROFILE_OUTPUT, attribute(NODE_PROFILE, "Arn"));
        if self.has_access_entry {
            let kind = if self.fixed.is_windows { "EC2_WINDOWS" } else { "EC2_LINUX" };
            let entry = json!({"ClusterName": layout.cluster, "PrincipalArn": arn, "Type": kind});
            template.add(ACCESS_ENTRY, "AWS::EKS::AccessEntry", entry);
            template.output("NodeGroupUsesAccessEntry", "true".into());
        }
        template.export(NODE_ROLE_OUTPUT, arn);
    }
}

impl NodeRoleSource {
    /// A managed group's own resource names the user's role; this reads every other source.
    pub fn read(template: &Value) -> Self {
        let profile = typed(&launch_data(template)["IamInstanceProfile"]["Arn"]).map(Self::Profile);
        let role = typed(&template["Outputs"][NODE_ROLE_OUTPUT]["Value"]).map(Self::Role);
        let named = typed(&properties(template, NODE_ROLE)["RoleName"]).map(Self::Named);
        profile.or(role).or(named).unwrap_or_default()
    }
}

impl Role {
    fn render(&self, template: &mut Builder, partition: &str, name: Option<&str>) {
        let role = json!({
            "Path": "/",
            "RoleName": name,
            "AssumeRolePolicyDocument": trust(ec2_service(partition), &["sts:AssumeRole"]),
            "ManagedPolicyArns": self.policies.iter().map(|arn| policy_arn(arn)).collect::<Value>(),
            "PermissionsBoundary": self.boundary,
        });
        let role = template.add_named(NODE_ROLE, "AWS::IAM::Role", role, &Tags::new());
        // One of an older eksctl has no text here. It is only ever kept as deployed, or removed.
        let documents = self.ready_made.iter().map(|id| (id.as_str(), json!(ready_made(id))));
        for (id, document) in
            documents.chain(self.inline_policy.as_ref().map(|it| (INLINE_POLICY, json!(it))))
        {
            let name = in_stack_name(&format!("-{id}"));
            template.add(
                id,
                "AWS::IAM::Policy",
                json!({"PolicyName": name, "Roles": [role], "PolicyDocument": document}),
            );
        }
    }

    pub fn read(template: &Value) -> Self {
        let role = properties(template, NODE_ROLE);
        let arns = items(&role["ManagedPolicyArns"])
            .iter()
            .filter_map(|arn| arn.as_str().or(arn["Fn::Sub"].as_str()));
        let known = Switch::all().flat_map(|it| {
            it.grants.ready_made.into_iter().chain(it.old_policy.map(str::to_owned))
        });
        Self {
            policies: arns.map(Self::spelt).collect(),
            ready_made: known.filter(|id| !properties(template, id).is_null()).collect(),
            inline_policy: properties(template, INLINE_POLICY)["PolicyDocument"]
                .as_object()
                .cloned(),
            boundary: typed(&role["PermissionsBoundary"]),
        }
    }
}
