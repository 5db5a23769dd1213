//! Access entries, through the EKS API.

use std::time::Duration;

use aws_sdk_eks::types::{AccessScope, AccessScopeType};
use keelctl_aws::Service::Eks;
use keelctl_aws::{ErrorClass, Found, Pace};
use keelctl_plan::{Failure, Input};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::model::Entry;
use super::spec::EntryType;
use crate::attached::apply::{On, Retag, once_visible, tag_map};
use crate::attached::observe::Object;
use crate::marks::Marks;

/// How long EKS may take to make a capability's entry.
const PATIENCE: Duration = Duration::from_secs(2 * 60);

/// Makes an entry if there is none, and gives it these settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
        Self {
            principal,
            entry,
            dropped_policies: Vec::new(),
            tags: Tags::new(),
            intent: None,
            is_made_by_eks: false,
        }
    }
}

impl On<'_> {
    pub async fn put_entry(self, put: &PutEntry) -> Result<(), Failure> {
        let On { aws, cluster, .. } = self;
        let (principal, wanted) = (&self.step.resolve(&put.principal)?, &put.entry);
        let mut live = self.find_or_make_entry(principal, put).await?;
        if (live.model.entry_type == EntryType::Standard)
            != (wanted.entry_type == EntryType::Standard)
        {
            let message = format!("{principal} already has an access entry of another type");
            return Err(Failure::new(message).hint("Delete that entry, or use another role."));
        }
        let is_recorded = put.tags.iter().all(|(key, value)| live.tags.get(key) == Some(value));
        if let Some(intent) = put.intent.clone().filter(|_| !is_recorded) {
            crate::eks_update::tag(aws, &live.arn, intent.clone()).await?;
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
            let kind = if namespaces.is_empty() {
                AccessScopeType::Cluster
            } else {
                AccessScopeType::Namespace
            };
            let scope = AccessScope::builder()
                .r#type(kind)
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
        self,
        principal: &str,
        put: &PutEntry,
    ) -> Result<Object<Entry>, Failure> {
        let On { aws, cluster, .. } = self;
        let (pace, mut is_coming) = (Pace::default(), put.is_made_by_eks);
        loop {
            if let Some(live) = crate::access::observe::entry(aws, cluster, principal).await? {
                return Ok(live);
            }
            if is_coming && pace.quiet_for() > PATIENCE {
                let message = format!("EKS has not made the access entry of {principal}");
                return Err(Failure::new(message).hint("Run this again."));
            }
            if !is_coming {
                let entry = &put.entry;
                let request =
                    aws.eks().create_access_entry().cluster_name(cluster).principal_arn(principal);
                let request = request
                    .set_type(serde_json::json!(entry.entry_type).as_str().map(str::to_owned))
                    .set_username(entry.username.clone())
                    .set_kubernetes_groups(
                        entry.groups.as_ref().map(|it| it.iter().cloned().collect()),
                    )
                    .set_tags(tag_map(&put.tags));
                let send = || aws.call(Eks, "CreateAccessEntry", request.clone().send());
                match once_visible(&[&put.principal], self.step, send).await {
                    Err(error) if error.class != ErrorClass::InUse => return Err(error.into()),
                    _ => {
                        is_coming = true;
                        continue;
                    }
                }
            }
            pace.wait().await;
        }
    }

    pub async fn delete_entry(self, principal: &str) -> Result<(), Failure> {
        let request = self.aws.eks().delete_access_entry().cluster_name(self.cluster);
        self.aws
            .call(Eks, "DeleteAccessEntry", request.principal_arn(principal).send())
            .await
            .found()?;
        Ok(())
    }
}
