//! Looking up the roles, users and policies that a plan is about to use.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_aws::Service::{Eks, Iam};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_manifest::{FieldPath, Problem, closest};
use serde_json::Value;

use super::findings::{Checked, Findings};
use super::named::{Kind, Named, OF_NODES};
use super::subject::Subject;
use crate::iam::{Arn, name_in_arn, policies_of};
use crate::lookups::can_look_up;
use crate::nodegroup::model::NodeRoleSource;
use crate::role_drift::declared::of_type;
use crate::role_drift::observe::LiveRole;

const ROLE: (&str, &str) = ("AWS::IAM::Role", "RoleName");
const POLICY: (&str, &str) = ("AWS::IAM::ManagedPolicy", "ManagedPolicyName");
const WORKER_POLICY: &str = "AmazonEKSWorkerNodePolicy";

/// The names that a template gives to its resources of one type.
fn names_in<'a>(template: &'a Value, (kind, key): (&'a str, &str)) -> Vec<&'a str> {
    of_type(template, kind).filter_map(|(_, it)| it["Properties"][key].as_str()).collect()
}

/// Whether one of the stacks that this plan deploys holds it.
fn is_made(subject: &Subject, kind: (&str, &str), arn: &str) -> bool {
    subject.stacks.iter().any(|stack| names_in(stack.after, kind).contains(&name_in_arn(arn)))
}

fn missing(subject: &Subject, named: &Named, noun: &str) -> Problem {
    let message = format!("there is no {noun} `{}`", named.text);
    subject.cx.problem(&named.path, message, "Check the name and the account.").missing(&named.text)
}

/// A role's or user's whole ARN, and a role's trust policy.
async fn read_principal(aws: &Aws, arn: &str) -> Result<Option<(String, Value)>, AwsError> {
    let name = name_in_arn(arn);
    if Arn::parse(arn).is_some_and(|it| it.kind == "role") {
        return Ok(LiveRole::read_bare(aws, name).await?.map(|role| (role.arn, role.trust)));
    }
    let reply = aws.call(Iam, "GetUser", aws.iam().get_user().user_name(name).send()).await;
    Ok(reply.found()?.and_then(|reply| Some((reply.user?.arn, Value::Null))))
}

pub async fn principals(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, .. }, mut findings) = (subject, Findings::default());
    let mut due = Named::due(subject, |it| {
        matches!(it, Kind::Principal | Kind::Mentioned | Kind::PassedTo(_))
    });
    due.retain(|it| Arn::parse(&it.text).is_some() && !is_made(subject, ROLE, &it.text));
    // A stack that this plan updates may be about to change whom its role trusts.
    let updated = cx
        .live
        .other_stacks
        .iter()
        .filter(|it| subject.stacks.iter().any(|next| next.name == it.name));
    due.retain(|named| {
        !updated.clone().any(|it| it.outputs.values().any(|arn| *arn == named.text))
    });
    if due.is_empty() {
        return Ok(findings);
    }
    let account = &aws.identity().await?.account;
    let is_ours = |it: &Named| Arn::parse(&it.text).is_some_and(|arn| arn.account == account);
    let (ours, theirs): (Vec<_>, Vec<_>) = due.into_iter().partition(is_ours);
    for named in theirs.iter().filter(|it| matches!(it.kind, Kind::PassedTo(_))) {
        let message = format!("this role is not in the account {account}");
        let help = "AWS hands a service only the roles of the caller's own account.";
        findings.problems.push(cx.problem(&named.path, message, help));
    }
    let arns = BTreeSet::from_iter(ours.iter().map(|it| it.text.as_str()));
    let reads: Vec<_> = arns.iter().map(|arn| read_principal(aws, arn)).collect();
    let found = BTreeMap::from_iter(arns.iter().copied().zip(try_join_all(reads).await?));
    for named in &ours {
        let Named { path, kind, text } = named;
        let noun = Arn::parse(text).map_or("role", |arn| arn.kind);
        match (found.get(text.as_str()).and_then(Option::as_ref), kind) {
            (None, Kind::Mentioned) => {
                let message = format!("`{path}` names {text}, which does not exist yet");
                findings.notice(&cx.address(), message);
            }
            (Some(_), Kind::Mentioned) => {}
            (None, _) => findings.problems.push(missing(subject, named, noun)),
            // A node's role may be written without its path, as eksctl does.
            (Some((arn, _)), _) if !arn.eq_ignore_ascii_case(text) && *kind != OF_NODES => {
                let message = format!("the ARN of this {noun} is `{arn}`");
                findings.problems.push(cx.problem(path, message, "Write it with its path."));
            }
            (Some((_, trust)), Kind::PassedTo(service)) if !trusts(trust, service) => {
                let message =
                    format!("role {} does not trust {service}.amazonaws.com", name_in_arn(text));
                let help = "Let that service assume it, in the role's trust policy.";
                // Another document may be about to mend it.
                findings.problems.push(cx.problem(path, message, help).missing(text));
            }
            _ => {}
        }
    }
    Ok(findings)
}

fn trusts(document: &Value, service: &str) -> bool {
    let text = document.to_string();
    [&format!("\"{service}."), "\"Principal\":\"*\"", "\"AWS\":\"*\""]
        .iter()
        .any(|it| text.contains(*it))
}

async fn has_policy(aws: &Aws, arn: &str) -> Result<bool, AwsError> {
    let request = aws.iam().get_policy().policy_arn(arn).send();
    Ok(aws.call(Iam, "GetPolicy", request).await.found()?.is_some())
}

pub async fn policies(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, .. }, mut findings) = (subject, Findings::default());
    let mut due = Named::due(subject, |it| it == Kind::Policy);
    due.retain(|it| !is_made(subject, POLICY, &it.text));
    if due.is_empty() {
        return Ok(findings);
    }
    let account = aws.identity().await?.account.as_str();
    let partition = keelctl_aws::partition(aws.region());
    let is_in_reach = |it: &Named| {
        let arn = Arn::parse(&it.text);
        arn.is_some_and(|it| it.partition == partition && ["aws", account].contains(&it.account))
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = due.into_iter().partition(is_in_reach);
    for named in theirs {
        let message = "this policy is in another account or partition, so no role here can have it";
        let help =
            format!("Name one under arn:{partition}:iam::aws or arn:{partition}:iam::{account}.");
        findings.problems.push(cx.problem(&named.path, message, help));
    }
    let arns = BTreeSet::from_iter(ours.iter().map(|it| it.text.as_str()));
    let reads: Vec<_> = arns.iter().map(|arn| has_policy(aws, arn)).collect();
    let found = BTreeMap::from_iter(arns.iter().copied().zip(try_join_all(reads).await?));
    let lacking = ours.iter().filter(|it| found.get(it.text.as_str()) == Some(&false));
    findings.problems.extend(lacking.map(|it| missing(subject, it, "policy")));
    Ok(findings)
}

pub async fn access_policies(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, .. }, mut findings) = (subject, Findings::default());
    let due = Named::due(subject, |it| it == Kind::AccessPolicy);
    if due.is_empty() {
        return Ok(findings);
    }
    let request = aws.eks().list_access_policies().into_paginator().items().send().try_collect();
    let listed = aws.call(Eks, "ListAccessPolicies", request).await?;
    let arns: Vec<String> = listed.into_iter().filter_map(|it| it.arn).collect();
    for Named { path, text, .. } in due.iter().filter(|it| !arns.contains(&it.text)) {
        let near = closest(name_in_arn(text), arns.iter().map(|arn| name_in_arn(arn)));
        let help = match arns.iter().find(|arn| Some(name_in_arn(arn)) == near) {
            Some(arn) => format!("Did you mean `{arn}`?"),
            None => "`aws eks list-access-policies` lists them.".to_owned(),
        };
        findings.problems.push(cx.problem(
            path,
            format!("EKS has no access policy `{text}`"),
            help,
        ));
    }
    Ok(findings)
}

/// CloudFormation makes no role whose name is taken.
pub async fn new_roles(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, .. }, mut findings) = (subject, Findings::default());
    let mut new = Vec::new();
    for stack in &subject.stacks {
        let remains = cx.remains.get(stack.name).map_or(&[][..], Vec::as_slice);
        let is_held = |name: &str| {
            names_in(stack.before, ROLE).iter().any(|it| it.eq_ignore_ascii_case(name))
                || remains.iter().any(|it| it.exists() && it.physical_id.as_deref() == Some(name))
        };
        new.extend(
            names_in(stack.after, ROLE).into_iter().filter(|it| can_look_up(it) && !is_held(it)),
        );
    }
    let reads: Vec<_> = new.iter().map(|name| LiveRole::read_bare(aws, name)).collect();
    let (found, in_files) = (try_join_all(reads).await?, Named::all(cx.cluster));
    for (at, (name, found)) in new.iter().zip(found).enumerate() {
        let message = if found.is_some() {
            format!("IAM has a role named `{name}` already")
        } else if new[..at].iter().any(|other| other.eq_ignore_ascii_case(name)) {
            format!("two roles would be named `{name}`")
        } else {
            continue;
        };
        let (path, help) = match in_files
            .iter()
            .rfind(|it| it.kind == Kind::RoleName && it.text == *name)
        {
            Some(named) => (named.path.clone(), "Choose another name, or give that role's ARN."),
            None => (
                FieldPath::dotted("metadata.name"),
                "It is named after the cluster. Delete it, or rename the cluster.",
            ),
        };
        findings.problems.push(cx.problem(&path, message, help));
    }
    Ok(findings)
}

/// EKS makes no managed group whose role cannot act as a node. What a user's policy allows is not known.
pub async fn node_roles(subject: &Subject<'_>) -> Checked {
    let mut findings = Findings::default();
    for group in subject.growth.iter().filter(|it| it.live.is_none() && it.model.is_managed()) {
        let role = &group.model.role;
        let (field, attached, has_inline) = match &group.model.role_source {
            NodeRoleSource::Role(arn) if can_look_up(arn) && !is_made(subject, ROLE, arn) => {
                let (attached, inline) = policies_of(subject.aws, name_in_arn(arn)).await?;
                ("instanceRoleARN", attached, !inline.is_empty())
            }
            NodeRoleSource::Role(_) | NodeRoleSource::Profile(_) => continue,
            _ => ("attachPolicyARNs", role.policies.clone(), role.inline_policy.is_some()),
        };
        let may_do = |arn: &String| {
            !arn.contains(":iam::aws:policy/")
                || [WORKER_POLICY, "AdministratorAccess"].contains(&name_in_arn(arn))
        };
        if !has_inline && !attached.iter().any(may_do) {
            let message = format!("the nodes' role lacks {WORKER_POLICY}");
            let help = "EKS makes no group without it. Attach it too.";
            let problem = subject.cx.problem(&group.path.key("iam").key(field), message, help);
            findings.problems.push(match &group.model.role_source {
                NodeRoleSource::Role(arn) => problem.missing(arn),
                _ => problem,
            });
        }
    }
    Ok(findings)
}
