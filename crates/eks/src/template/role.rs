//! IAM roles.

use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::{Builder, Unreadable, in_stack_name, items, properties};
use crate::model::Role;

pub(super) const NODE_ROLE: &str = "NodeInstanceRole";
const INLINE_POLICY: &str = "Policy1";

pub(super) fn trust(service: &str, actions: &[&str]) -> Value {
    json!({
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": {"Service": [service]}, "Action": actions}],
    })
}

pub(super) fn ec2_service(partition: &str) -> &'static str {
    match partition {
        "aws-cn" => "ec2.amazonaws.com.cn",
        "aws-iso" => "ec2.c2s.ic.gov",
        "aws-iso-b" => "ec2.sc2s.sgov.gov",
        _ => "ec2.amazonaws.com",
    }
}

pub(super) fn policy_arn(arn: &str) -> Value {
    if arn.contains("${") { json!({"Fn::Sub": arn}) } else { arn.into() }
}

impl Role {
    pub(super) fn render(&self, template: &mut Builder, partition: &str) {
        let ec2 = ec2_service(partition);
        let role = json!({
            "Path": "/",
            "AssumeRolePolicyDocument": trust(ec2, &["sts:AssumeRole"]),
            "ManagedPolicyArns": self.policies.iter().map(|arn| policy_arn(arn)).collect::<Value>(),
        });
        let role = template.add_named(NODE_ROLE, "AWS::IAM::Role", role, &Tags::new());
        if let Some(document) = &self.inline_policy {
            let name = in_stack_name(&format!("-{INLINE_POLICY}"));
            template.add(
                INLINE_POLICY,
                "AWS::IAM::Policy",
                json!({"PolicyName": name, "Roles": [role], "PolicyDocument": document}),
            );
        }
    }

    pub(super) fn read(template: &Value) -> Result<Self, Unreadable> {
        let role = properties(template, NODE_ROLE);
        if role.is_null() {
            return Err(
                "uses a node role from outside the stack, which is not supported yet".to_owned()
            );
        }
        let arns = items(&role["ManagedPolicyArns"])
            .iter()
            .filter_map(|arn| arn.as_str().or(arn["Fn::Sub"].as_str()));
        Ok(Self {
            policies: arns.map(str::to_owned).collect(),
            inline_policy: properties(template, INLINE_POLICY)["PolicyDocument"]
                .as_object()
                .cloned(),
        })
    }
}
