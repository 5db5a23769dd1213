//! Writes to access entries through the EKS API, for what no stack would send.

use std::time::Duration;

use aws_sdk_eks::types::AccessScope;
use keelctl_aws::Service::Eks;
use keelctl_aws::{ErrorClass, Found};
use keelctl_plan::{Failure, Input, Pace, word};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::access::model::Entry;
use crate::access::observe::read_entry;
use crate::access::spec::{EntryType, ScopeType};
use crate::eks_update::tag;
use crate::item::apply::{ClusterStep, Retag, tag_map};
use crate::item::object::EksObject;
use crate::marks::Marks;

/// How long EKS may take to make a capability's entry.
const PATIENCE: Duration = Duration::from_secs(2 * 60);

/// Makes an entry if there is none, and gives it these settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PutEntry {
    pub principal: Input,
    /// A user name or groups that it leaves unset stay as they are.
    pub entry: Entry,
    pub dropped_policies: Vec<String>,
    /// Tags to add.
    pub tags: Tags,
    /// The tag to write before all else.
    pub intent: Option<Tags>,
    /// Whether EKS is about to make the entry itself.
    pub is_made_by_eks: bool,
}

impl PutEntry {
    pub fn new(principal: Input, entry: Entry) -> Self {
        let (dropped_policies, tags) = Default::default();
        Self { principal, entry, dropped_policies, tags, intent: None, is_made_by_eks: false }
    }

    /// Sends what differs between `live` and `target`, and records `marks`.
    pub fn between(
        principal: Input,
        live: &EksObject<Entry>,
        target: &Entry,
        marks: &mut Marks,
    ) -> Self {
        let dropped = live.model.policies.keys().filter(|arn| !target.policies.contains_key(*arn));
        let mut entry = target.beyond(&live.model);
        if target.groups != live.model.groups {
            entry.groups.get_or_insert_default();
        }
        Self {
            dropped_policies: dropped.cloned().collect(),
            tags: marks.tags(None, &Tags::new()),
            intent: marks.intent(&live.tags),
            ..Self::new(principal, entry)
        }
    }
}

pub async fn put_entry(on: ClusterStep<'_>, put: &PutEntry) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, .. } = on;
    let (principal, wanted) = (&on.step.resolve(&put.principal)?, &put.entry);
    let mut live = find_or_make_entry(on, principal, put).await?;
    if (live.model.entry_type == EntryType::Standard) != (wanted.entry_type == EntryType::Standard)
    {
        let message = format!("{principal} already has an access entry of another type");
        return Err(Failure::new(message).hint("Delete that entry, or use another role."));
    }
    let is_recorded = put.tags.iter().all(|(key, value)| live.tags.get(key) == Some(value));
    if let Some(intent) = put.intent.clone().filter(|_| !is_recorded) {
        tag(aws, &live.arn, intent.clone()).await?;
        live.tags.extend(intent);
    }
    let username = wanted.username.clone().or(live.model.username.clone());
    let live_groups = live.model.groups.clone().unwrap_or_default();
    let groups = wanted.groups.as_ref().unwrap_or(&live_groups);
    // Policies come first, so that a caller who edits its own entry is never without access.
    for (arn, namespaces) in &wanted.policies {
        if live.model.policies.get(arn) == Some(namespaces) {
            continue;
        }
        let scope = AccessScope::builder()
            .r#type(word(ScopeType::of(namespaces)).as_str().into())
            .set_namespaces(Some(namespaces.iter().cloned().collect()));
        let request =
            aws.eks().associate_access_policy().cluster_name(cluster).principal_arn(principal);
        let request = request.policy_arn(arn).access_scope(scope.build());
        aws.call(Eks, "AssociateAccessPolicy", request.send()).await?;
    }
    if username != live.model.username || *groups != live_groups {
        let request =
            aws.eks().update_access_entry().cluster_name(cluster).principal_arn(principal);
        let request = request
            .set_username(username)
            .set_kubernetes_groups(Some(groups.iter().cloned().collect()));
        aws.call(Eks, "UpdateAccessEntry", request.send()).await?;
    }
    for arn in &put.dropped_policies {
        let request = aws.eks().disassociate_access_policy().cluster_name(cluster);
        let request = request.principal_arn(principal).policy_arn(arn).send();
        aws.call(Eks, "DisassociateAccessPolicy", request).await.found()?;
    }
    let mut tags: Tags = live.tags.clone().into_iter().chain(put.tags.clone()).collect();
    tags.remove(Marks::INTENT);
    match Retag::between(&live.arn, &live.tags, &tags) {
        Some(retag) => retag.run(aws).await,
        None => Ok(()),
    }
}

async fn find_or_make_entry(
    on: ClusterStep<'_>,
    principal: &str,
    put: &PutEntry,
) -> Result<EksObject<Entry>, Failure> {
    let (ClusterStep { aws, cluster, .. }, entry) = (on, &put.entry);
    if !put.is_made_by_eks {
        if let Some(live) = read_entry(aws, cluster, principal).await? {
            return Ok(live);
        }
        let request =
            aws.eks().create_access_entry().cluster_name(cluster).principal_arn(principal);
        let request = request
            .r#type(word(entry.entry_type))
            .set_username(entry.username.clone())
            .set_kubernetes_groups(entry.groups.as_ref().map(|it| it.iter().cloned().collect()))
            .set_tags(tag_map(&put.tags));
        let send = || aws.call(Eks, "CreateAccessEntry", request.clone().send());
        if let Err(error) = on.once_visible(&[&put.principal], send).await
            && error.class != ErrorClass::InUse
        {
            return Err(error.into());
        }
    }
    let look = |waited| async move {
        let live = read_entry(aws, cluster, principal).await?;
        if live.is_none() && waited > PATIENCE {
            let message = format!("EKS has not made the access entry of {principal}");
            return Err(Failure::new(message).hint("Run this again."));
        }
        Ok(live)
    };
    Pace::default().poll(look).await
}

pub async fn delete_entry(on: ClusterStep<'_>, principal: &str) -> Result<(), Failure> {
    let request = on.aws.eks().delete_access_entry().cluster_name(on.cluster);
    on.aws.call(Eks, "DeleteAccessEntry", request.principal_arn(principal).send()).await.found()?;
    Ok(())
}
