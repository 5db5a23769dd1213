//! A stack's policy, which says what an update may do to its resources.

use keelctl_aws::AwsError;
use keelctl_aws::Service::CloudFormation;
use serde_json::Value;

use crate::Stacks;

const LONGEST: usize = 16_384;

/// Why CloudFormation would not take `policy`. It completes the sentence "The policy …".
pub(crate) fn fault(policy: &Value) -> Option<String> {
    let statements = match &policy["Statement"] {
        Value::Array(all) if !all.is_empty() => all.as_slice(),
        one @ Value::Object(_) => std::slice::from_ref(one),
        _ => return Some("has no `Statement`".to_owned()),
    };
    if policy.to_string().len() > LONGEST {
        return Some(format!("is over the {LONGEST} bytes that CloudFormation takes"));
    }
    statements.iter().zip(1..).find_map(|(statement, number)| {
        let has =
            |key: &str| !statement[key].is_null() || !statement[format!("Not{key}")].is_null();
        let lacking = match statement["Effect"].as_str() {
            Some("Allow" | "Deny") => {
                ["Action", "Principal", "Resource"].into_iter().find(|it| !has(it))?
            }
            _ => "Effect of Allow or Deny",
        };
        Some(format!("has no {lacking} in statement {number}"))
    })
}

impl Stacks {
    /// The stack's policy, if it has one.
    pub(crate) async fn policy(&self, stack: &str) -> Result<Option<Value>, AwsError> {
        let request = self.aws.cloudformation().get_stack_policy().stack_name(stack).send();
        let body =
            self.aws.call(CloudFormation, "GetStackPolicy", request).await?.stack_policy_body;
        let body = body.filter(|text| !text.trim().is_empty());
        Ok(body.map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text))))
    }

    pub(crate) async fn set_policy(&self, stack: &str, policy: &Value) -> Result<(), AwsError> {
        let request = self.aws.cloudformation().set_stack_policy().stack_name(stack);
        let request = request.stack_policy_body(policy.to_string()).send();
        self.aws.call(CloudFormation, "SetStackPolicy", request).await.map(drop)
    }
}
