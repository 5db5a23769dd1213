//! The limits of CloudFormation and IAM that only a whole template can pass.

use aws_sdk_iam::types::SummaryKeyType;
use keelctl_aws::Service::Iam;
use keelctl_stack::INLINE_LIMIT;
use serde_json::Value;

use super::findings::{Checked, Findings};
use super::subject::{Deployed, Subject};
use crate::role_drift::declared::of_type;
use crate::template::items;

const MOST_RESOURCES: usize = 500;
const MOST_BYTES: usize = 1_000_000;
const MOST_INLINE_CHARACTERS: usize = 10_240;
/// Every account may attach so many managed policies to a role.
const USUAL_POLICIES: usize = 10;

/// The fewest characters that IAM counts in a document, once CloudFormation has filled it in.
fn characters(value: &Value) -> usize {
    match value {
        Value::String(text) => {
            text.replace("${AWS::Partition}", "aws").chars().filter(|c| !c.is_whitespace()).count()
                + 2
        }
        Value::Array(items) => items.iter().map(|it| characters(it) + 1).sum::<usize>() + 1,
        Value::Object(map) if map.contains_key("Fn::Sub") => characters(&value["Fn::Sub"]),
        Value::Object(map) => {
            map.iter().map(|(key, it)| key.len() + characters(it) + 4).sum::<usize>() + 1
        }
        other => other.to_string().len(),
    }
}

fn inline_characters(template: &Value, role: &str) -> usize {
    let apart = of_type(template, "AWS::IAM::Policy").map(|(_, it)| &it["Properties"]);
    let apart = apart.filter(|it| items(&it["Roles"]).iter().any(|held| held["Ref"] == role));
    let own = items(&template["Resources"][role]["Properties"]["Policies"]);
    apart.chain(own).map(|policy| characters(&policy["PolicyDocument"])).sum()
}

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, draft, .. }, mut findings) = (subject, Findings::default());
    let mut crowded = Vec::new();
    for &Deployed { name, before, after } in &subject.stacks {
        let mut steps = draft.steps().iter().rev();
        let last =
            steps.find_map(|it| Some((it, it.op.deployment().filter(|it| it.name == name)?)));
        let Some((step, deployment)) = last else { continue };
        let address = step.serves().first().cloned().unwrap_or_else(|| cx.address());
        let (bytes, resources) =
            (deployment.template.len(), after["Resources"].as_object().map_or(0, |it| it.len()));
        if resources > MOST_RESOURCES || bytes > MOST_BYTES {
            let reason = format!("stack {name} would have {resources} resources in {bytes} bytes");
            let hint = format!(
                "CloudFormation takes {MOST_RESOURCES} in {MOST_BYTES}. List fewer ranges, or wider ones."
            );
            findings.refuse(&address, reason, hint);
        } else if bytes > INLINE_LIMIT && deployment.bucket.is_none() {
            let reason = format!(
                "the template of stack {name} is {bytes} bytes; over {INLINE_LIMIT}, it has to go through S3"
            );
            findings.refuse(
                &address,
                reason,
                "Pass --template-bucket with a bucket in the cluster's region.",
            );
        }
        for (id, _) in of_type(after, "AWS::IAM::Role") {
            let size = inline_characters(after, id);
            if size > MOST_INLINE_CHARACTERS.max(inline_characters(before, id)) {
                let reason = format!(
                    "its role's inline policies have {size} characters, and IAM takes {MOST_INLINE_CHARACTERS}"
                );
                findings.refuse(
                    &address,
                    reason,
                    "Make a managed policy of some, and attach that by its ARN.",
                );
            }
            let [had, has] = [before, after]
                .map(|it| items(&it["Resources"][id]["Properties"]["ManagedPolicyArns"]).len());
            crowded.extend((has > had.max(USUAL_POLICIES)).then(|| (address.clone(), has)));
        }
    }
    if crowded.is_empty() {
        return Ok(findings);
    }
    let summary = aws.call(Iam, "GetAccountSummary", aws.iam().get_account_summary().send()).await;
    let limit = match summary {
        Ok(reply) => reply
            .summary_map
            .and_then(|mut it| it.remove(&SummaryKeyType::AttachedPoliciesPerRoleQuota)),
        Err(error) => {
            findings.pass_over(&cx.address(), "the quotas of IAM", error);
            None
        }
    };
    let Some(limit) = limit.and_then(|it| usize::try_from(it).ok()) else { return Ok(findings) };
    for (address, has) in crowded.into_iter().filter(|(_, has)| *has > limit) {
        let reason = format!(
            "the quota of managed policies on a role is {limit}, and its role would have {has}"
        );
        let hint = "Attach fewer, or ask Service Quotas in us-east-1 for more of iam's L-0DA4ABF3.";
        findings.refuse(&address, reason, hint);
    }
    Ok(findings)
}
