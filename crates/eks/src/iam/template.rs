//! What all IAM roles have.

use serde_json::{Value, json};

pub fn trust(service: &str, actions: &[&str]) -> Value {
    json!({
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": {"Service": [service]}, "Action": actions}],
    })
}

pub fn ec2_service(partition: &str) -> &'static str {
    match partition {
        "aws-cn" => "ec2.amazonaws.com.cn",
        "aws-iso" => "ec2.c2s.ic.gov",
        "aws-iso-b" => "ec2.sc2s.sgov.gov",
        _ => "ec2.amazonaws.com",
    }
}

pub fn policy_arn(arn: &str) -> Value {
    if arn.contains("${") { json!({"Fn::Sub": arn}) } else { arn.into() }
}

const LONGEST_POLICY_NAME: usize = 128;
const SHORT_PREFIX: &str = "keelctl-";

/// eksctl names an inline policy after its stack. Where IAM would find that too long, it gets a short
/// name, which has to be unique only within its role.
pub fn fit_policy_names(stack: &str, template: &mut Value) {
    let resources = template.get_mut("Resources").and_then(Value::as_object_mut);
    let policies = resources.into_iter().flat_map(|it| it.values_mut());
    for policy in policies.filter(|it| it["Type"] == "AWS::IAM::Policy") {
        let end = policy_name_end(&policy["Properties"]["PolicyName"]);
        if let Some(end) = end.filter(|end| is_too_long(stack, end)) {
            policy["Properties"]["PolicyName"] = format!("{SHORT_PREFIX}{end}").into();
        }
    }
}

fn is_too_long(stack: &str, end: &str) -> bool {
    stack.len() + 1 + end.len() > LONGEST_POLICY_NAME
}

/// What follows the stack's name, or the short prefix, in a template's name for an inline policy.
pub fn policy_name_end(name: &Value) -> Option<&str> {
    let usual = name["Fn::Sub"].as_str().and_then(|it| it.strip_prefix("${AWS::StackName}-"));
    usual.or_else(|| name.as_str()?.strip_prefix(SHORT_PREFIX))
}

/// Whether an inline policy in IAM has a name that this stack would give it.
pub fn is_named_by(stack: &str, policy: &str) -> bool {
    policy.starts_with(&format!("{stack}-"))
        || policy.strip_prefix(SHORT_PREFIX).is_some_and(|end| is_too_long(stack, end))
}
