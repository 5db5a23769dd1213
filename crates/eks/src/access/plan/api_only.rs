//! Who loses access when the authentication mode becomes `API`, which ends aws-auth.

use keelctl_plan::{Fate, Loss, listed};

use super::entries::entry_marks;
use super::node_roles::NodeRoles;
use crate::Context;
use crate::access::model::{Entry, Mapping};
use crate::access::observe::LiveAccess;
use crate::iam::principal;

/// Whoever aws-auth allows more than an entry will. The nodes of groups, Fargate and Karpenter get
/// entries.
pub fn lost_rows(cx: Context, live: &LiveAccess, node_roles: &NodeRoles) -> Option<Loss> {
    let is_lost = |row: &&Mapping| {
        let gets_entry = row.groups.contains("system:node-proxier")
            || (cx.cluster.config.karpenter.is_some() && row.subject.contains("KarpenterNodeRole"))
            || node_roles.live.contains(&principal(&row.subject));
        !gets_entry && !entry_after(cx, live, &row.subject).is_some_and(|it| it.covers(row))
    };
    let whom = match &live.aws_auth {
        None if live.kubernetes_error.is_none() => return None,
        Some(Ok(auth)) => {
            let rows = auth.rows.iter().filter(|row| auth.row(&row.subject) == Some(*row));
            listed(rows.filter(is_lost).map(Mapping::rights))
        }
        _ => "whoever is in aws-auth, which cannot be read".to_owned(),
    };
    let address = cx.address().join("aws-auth");
    (!whom.is_empty()).then(|| Loss::new(address, format!("the access of {whom}"), Fate::Removed))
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
