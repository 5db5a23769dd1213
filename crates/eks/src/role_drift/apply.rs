//! Writes to the roles of the cluster's stacks that CloudFormation does not make.

use std::collections::BTreeSet;

use aws_sdk_iam::types::Tag;
use keelctl_aws::Service::Iam;
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_plan::{Failure, Input};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::observe::{Differences, LiveRole, RoleAdditions};
use crate::access::apply::entry::{PutEntry, delete_entry, put_entry};
use crate::access::model::Entry;
use crate::access::observe::read_entry;
use crate::access::spec::EntryType;
use crate::eks_update::{gone, overtaken};
use crate::iam::policies;
use crate::item::apply::ClusterStep;
use crate::names::tag;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RoleOp {
    /// Gives a role back what its stack says.
    Restore(Box<Restoration>),
    /// Takes off a role what would keep CloudFormation from deleting it.
    Release(RoleAdditions),
}

impl RoleOp {
    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        match self {
            Self::Restore(restoration) => restore_role(on, restoration).await,
            Self::Release(additions) => Ok(additions.release(on.aws).await.map(drop)?),
        }
    }
}

/// What a role lacks of its stack, or has left of an earlier one. Each write can be repeated, and
/// whatever a run that was cut short did not get to is found again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restoration {
    pub role: String,
    /// Set if the role itself was deleted.
    pub creation: Option<Creation>,
    /// Set if an earlier run made the role, and did not get through its access entry.
    pub stale_entry: Option<StaleEntry>,
    pub found: Differences,
}

/// Under its old name and path it has its old ARN, so all that names it is right again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Creation {
    pub path: Option<String>,
    pub trust: Value,
    pub tags: Tags,
    pub may_have_entry: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaleEntry {
    pub principal: String,
    /// What EKS gives such a role, since that run may have deleted the entry.
    pub usual: Option<Entry>,
}

fn unless_there<T>(sent: Result<T, AwsError>) -> Result<Option<T>, AwsError> {
    match sent {
        Err(error) if error.class == ErrorClass::AlreadyExists => Ok(None),
        sent => sent.map(Some),
    }
}

async fn restore_role(on: ClusterStep<'_>, it: &Restoration) -> Result<(), Failure> {
    let (aws, role) = (on.aws, &it.role);
    if let Some(creation) = &it.creation {
        make_role(on, it, creation).await?;
    } else if let Some(arn) = &it.found.boundary {
        let request = aws.iam().put_role_permissions_boundary().role_name(role);
        aws.call(Iam, "PutRolePermissionsBoundary", request.permissions_boundary(arn).send())
            .await?;
    }
    if let Some(stale) = &it.stale_entry {
        renew_entry(on, role, stale).await?;
    }
    for arn in &it.found.detached {
        let request = aws.iam().attach_role_policy().role_name(role).policy_arn(arn);
        aws.call(Iam, "AttachRolePolicy", request.send()).await?;
    }
    for (name, document) in &it.found.inline {
        let request = aws.iam().put_role_policy().role_name(role).policy_name(name);
        aws.call(Iam, "PutRolePolicy", request.policy_document(document.to_string()).send())
            .await?;
    }
    delete_policies(aws, role, &it.found.abandoned).await?;
    if !it.found.trust.is_empty() {
        add_trust(aws, role, &it.found.trust).await?;
    }
    for name in &it.found.profiles {
        let request = aws.iam().create_instance_profile().instance_profile_name(name);
        unless_there(aws.call(Iam, "CreateInstanceProfile", request.send()).await)?;
        let request = aws.iam().add_role_to_instance_profile().instance_profile_name(name);
        aws.call(Iam, "AddRoleToInstanceProfile", request.role_name(role).send()).await?;
    }
    Ok(())
}

async fn make_role(
    on: ClusterStep<'_>,
    it: &Restoration,
    creation: &Creation,
) -> Result<(), Failure> {
    let aws = on.aws;
    let tags = creation.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let tags = tags.chain(creation.may_have_entry.then_some((tag::STALE_ENTRY, tag::MARK)));
    let tags = tags.filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
    let request = aws.iam().create_role().role_name(&it.role).set_path(creation.path.clone());
    let request = request
        .assume_role_policy_document(creation.trust.to_string())
        .set_permissions_boundary(it.found.boundary.clone())
        .set_tags(Some(tags.collect()));
    let made = unless_there(aws.call(Iam, "CreateRole", request.send()).await)?;
    let made = made.and_then(|it| it.role);
    let arn = made.ok_or_else(|| overtaken(&format!("role {}", it.role)))?.arn;
    if creation.may_have_entry {
        renew_entry(on, &it.role, &StaleEntry { principal: arn, usual: None }).await?;
    }
    Ok(())
}

/// EKS binds an entry to the role's ID, which is new.
async fn renew_entry(on: ClusterStep<'_>, role: &str, stale: &StaleEntry) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, .. } = on;
    let StaleEntry { principal, usual } = stale;
    let put = |entry| PutEntry::new(Input::Known(principal.clone()), entry);
    if let Some(mut old) = read_entry(aws, cluster, principal).await? {
        if old.model.entry_type != EntryType::Standard {
            old.model = Entry { username: None, groups: None, ..old.model };
        }
        old.model.policies.extend(usual.iter().flat_map(|it| it.policies.clone()));
        old.tags.retain(|key, _| !key.starts_with("aws:"));
        delete_entry(on, principal).await?;
        put_entry(on, &PutEntry { tags: old.tags, ..put(old.model) }).await?;
    } else if let Some(usual) = usual {
        put_entry(on, &put(usual.clone())).await?;
    }
    let request = aws.iam().untag_role().role_name(role).tag_keys(tag::STALE_ENTRY);
    aws.call(Iam, "UntagRole", request.send()).await?;
    Ok(())
}

async fn add_trust(aws: &Aws, role: &str, lost: &[Value]) -> Result<(), Failure> {
    let live = LiveRole::read_bare(aws, role).await?.ok_or_else(|| gone("role", role))?;
    let mut statements = policies::statements_of(&live.trust).to_vec();
    statements.retain(|statement| !lost.contains(statement));
    statements.extend_from_slice(lost);
    let request = aws.iam().update_assume_role_policy().role_name(role);
    let request = request.policy_document(policies::document(statements.into()).to_string());
    aws.call(Iam, "UpdateAssumeRolePolicy", request.send()).await?;
    Ok(())
}

/// Says whether any was there.
async fn delete_policies(
    aws: &Aws,
    role: &str,
    names: &BTreeSet<String>,
) -> Result<bool, AwsError> {
    let mut was_any = false;
    for name in names {
        let request = aws.iam().delete_role_policy().role_name(role).policy_name(name);
        was_any |= aws.call(Iam, "DeleteRolePolicy", request.send()).await.found()?.is_some();
    }
    Ok(was_any)
}

impl RoleAdditions {
    /// Says whether any of them was still there.
    pub async fn release(&self, aws: &Aws) -> Result<bool, AwsError> {
        let role = &self.role;
        let mut was_any = delete_policies(aws, role, &self.inline).await?;
        for arn in &self.attached {
            let request = aws.iam().detach_role_policy().role_name(role).policy_arn(arn);
            was_any |= aws.call(Iam, "DetachRolePolicy", request.send()).await.found()?.is_some();
        }
        for (name, is_clusters) in &self.profiles {
            let request = aws.iam().remove_role_from_instance_profile().instance_profile_name(name);
            let sent =
                aws.call(Iam, "RemoveRoleFromInstanceProfile", request.role_name(role).send());
            was_any |= sent.await.found()?.is_some();
            if *is_clusters {
                let request = aws.iam().delete_instance_profile().instance_profile_name(name);
                aws.call(Iam, "DeleteInstanceProfile", request.send()).await.found()?;
            }
        }
        Ok(was_any)
    }
}
