//! From aws-auth to access entries: which entries match its rows, and who loses access when the
//! authentication mode `API` ends it.

use keelctl_plan::{Fate, Loss, listed, word};
use serde_json::json;

use super::entries::entry_marks;
use super::node_roles::NodeRoles;

use crate::access::model::{Entry, Mapping};
use crate::access::observe::LiveAccess;
use crate::iam::{Arn, principal};
use crate::{Context, Draft};

/// What no entry's user name may start with.
const RESERVED_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];

/// Whoever aws-auth allows more than an entry will. The nodes of groups, Fargate and Karpenter get
/// entries.
pub fn lost_rows(cx: Context, live: &LiveAccess, node_roles: &NodeRoles) -> Option<Loss> {
    let whom = match &live.aws_auth {
        None if live.kubernetes_error.is_none() => return None,
        Some(Ok(_)) => listed(unmatched(cx, live, node_roles).into_iter().map(Mapping::rights)),
        _ => "whoever is in aws-auth, which cannot be read".to_owned(),
    };
    let address = cx.address().join("aws-auth");
    (!whom.is_empty()).then(|| Loss::new(address, format!("the access of {whom}"), Fate::Removed))
}

/// The rows that count, and that allow more than an entry will.
fn unmatched<'a>(cx: Context, live: &'a LiveAccess, node_roles: &NodeRoles) -> Vec<&'a Mapping> {
    let is_lost = |row: &&Mapping| {
        let gets_entry = row.groups.contains("system:node-proxier")
            || (cx.cluster.config.karpenter.is_some() && row.subject.contains("KarpenterNodeRole"))
            || node_roles.live.contains(&principal(&row.subject));
        !gets_entry && !entry_after(cx, live, &row.subject).is_some_and(|it| it.covers(row))
    };
    let Some(Ok(auth)) = &live.aws_auth else { return Vec::new() };
    auth.rows.iter().filter(|row| auth.row(&row.subject) == Some(*row)).filter(is_lost).collect()
}

/// When the files move the authentication mode on, says for each row that has no entry yet which
/// one would match it, and what no entry can give.
pub fn suggest_entries(cx: Context, draft: &mut Draft, live: &LiveAccess, node_roles: &NodeRoles) {
    let wanted = cx.cluster.config.access_config.as_ref().and_then(|it| it.authentication_mode);
    if cx.live.control_plane.as_ref().is_none_or(|it| wanted <= Some(it.settings.authentication)) {
        return;
    }
    let (address, partition) =
        (cx.address().join("aws-auth"), keelctl_aws::partition(cx.cluster.region()));
    for row in unmatched(cx, live, node_roles) {
        let subject = &row.subject;
        let arn = match live.whole_arns.get(subject) {
            _ if Arn::parse(subject).is_none() => {
                Err("an entry is for one user or role, and not for an account")
            }
            _ if row.is_for_emr() => Err("EMR on EKS makes its own"),
            Some(arn) => arn.as_ref().ok_or("IAM has no such role"),
            None => Ok(subject),
        };
        match arn.map(|arn| matching_entry(row, arn, partition)) {
            Ok((entry, lost)) => {
                draft.notice(&address, format!("for accessEntries: `- {entry}`"));
                if !lost.is_empty() {
                    draft.notice(
                        &address,
                        format!(
                            "with that entry {subject} would lose {}, which EKS keeps from entries",
                            listed(lost)
                        ),
                    );
                }
            }
            Err(why) => draft.notice(&address, format!("no entry matches {}: {why}", row.rights())),
        }
    }
}

/// The entry that comes nearest to a row, as one line of YAML, and what it lacks of that row.
fn matching_entry(row: &Mapping, arn: &str, partition: &str) -> (String, Vec<String>) {
    let (mut fields, mut lost) = (vec![format!("principalARN: {}", json!(arn))], Vec::new());
    if row.is_for_nodes() {
        let is_windows = row.groups.contains("eks:kube-proxy-windows");
        fields.push(format!("type: {}", word(Entry::for_nodes(is_windows).entry_type)));
        return (format!("{{{}}}", fields.join(", ")), lost);
    }
    let is_reserved = |name: &str| RESERVED_PREFIXES.iter().any(|it| name.starts_with(it));
    match &row.username {
        // EKS fills in only the session's name, and only after a colon.
        Some(name)
            if is_reserved(name)
                || name.split_once("{{").is_some_and(|(before, rest)| {
                    !before.contains(':') || !rest.starts_with("SessionName")
                }) =>
        {
            lost.push(format!("the name {name}"))
        }
        Some(name) => fields.push(format!("kubernetesUsername: {}", json!(name))),
        None => {}
    }
    let (reserved, groups): (Vec<_>, Vec<_>) =
        row.groups.iter().partition(|it| it.starts_with("system:"));
    if !groups.is_empty() {
        fields.push(format!("kubernetesGroups: {}", json!(groups)));
    }
    if row.is_admin() {
        let policy = json!(format!(
            "arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
        ));
        fields.push(format!(
            "accessPolicies: [{{policyARN: {policy}, accessScope: {{type: cluster}}}}]"
        ));
        lost.clear();
    } else {
        lost.extend(reserved.into_iter().map(|it| format!("the group {it}")));
    }
    (format!("{{{}}}", fields.join(", ")), lost)
}

/// The access entry that a user or role has once the files are applied.
fn entry_after(cx: Context, live: &LiveAccess, arn: &str) -> Option<Entry> {
    let mut declared = cx.cluster.config.access_entries().iter();
    let wanted = declared.find(|it| principal(&it.principal_arn) == principal(arn)).map(Entry::of);
    match (wanted, live.entry(arn)) {
        (Some(wanted), Some((arn, live))) => {
            Some(wanted.over(&live.model, &mut entry_marks(cx, arn, live)))
        }
        (wanted, live) => wanted.or(live.map(|(_, it)| it.model.clone())),
    }
}
