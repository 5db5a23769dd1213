//! Looking up the KMS keys that secrets and volumes are about to be encrypted with.

use keelctl_aws::Service::Kms;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_manifest::closest;

use super::findings::{Checked, Findings};
use super::named::{Kind, Named};
use super::subject::Subject;

const SYMMETRIC: &str = "SYMMETRIC_DEFAULT";

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, .. }, mut findings) = (subject, Findings::default());
    for Named { path, text, .. } in Named::due(subject, |it| it == Kind::Key) {
        let request = aws.kms().describe_key().key_id(&text).send();
        let key = match aws.call(Kms, "DescribeKey", request).await.found() {
            Ok(reply) => reply.and_then(|reply| reply.key_metadata),
            // Each key has a policy of its own, so the next may well be readable.
            Err(error) => {
                findings.pass_over(&cx.address(), &format!("the state and type of {text}"), error);
                continue;
            }
        };
        let Some(key) = key else {
            let help = match nearest(aws, &text).await {
                Ok(Some(name)) => format!("Did you mean `{name}`?"),
                _ => "Check the name, the account and the region.".to_owned(),
            };
            let problem = cx.problem(&path, format!("there is no KMS key `{text}`"), help);
            findings.problems.push(problem.missing(text));
            continue;
        };
        let state = key.key_state().map_or("Enabled", |it| it.as_str());
        let spec = key.key_spec().map_or(SYMMETRIC, |it| it.as_str());
        let (message, help) = match (state, spec) {
            ("Enabled" | "Updating", SYMMETRIC) => continue,
            (_, SYMMETRIC) => (format!("this key is {state}"), "Enable it, or choose another."),
            _ => (format!("this key is of the type {spec}"), "EKS and EBS need a symmetric key."),
        };
        findings.problems.push(cx.problem(&path, message, help));
    }
    Ok(findings)
}

/// The alias or ID that `text` most likely misspells, written as `text` is.
async fn nearest(aws: &Aws, text: &str) -> Result<Option<String>, AwsError> {
    let (start, names): (_, Vec<String>) = match text.find("alias/") {
        Some(at) => {
            let request = aws.kms().list_aliases().into_paginator().items().send().try_collect();
            let aliases = aws.call(Kms, "ListAliases", request).await?;
            (at, aliases.into_iter().filter_map(|it| it.alias_name).collect())
        }
        None => {
            let request = aws.kms().list_keys().into_paginator().items().send().try_collect();
            let keys = aws.call(Kms, "ListKeys", request).await?;
            (
                text.rfind('/').map_or(0, |at| at + 1),
                keys.into_iter().filter_map(|it| it.key_id).collect(),
            )
        }
    };
    let (head, name) = text.split_at(start);
    Ok(closest(name, names.iter().map(String::as_str)).map(|name| format!("{head}{name}")))
}
