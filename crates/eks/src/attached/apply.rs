//! The operations on what hangs on a cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_ec2::types::Tag;
use keelctl_aws::Service::{Ec2, Eks};
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_plan::{Failure, Input, Outputs, StepContext};
use keelctl_stack::{Deployment, Stacks, Tags};
use serde::{Deserialize, Serialize};

use super::apply_inside::InsideOp;
use super::apply_objects::NewProfile;
use super::model::{Association, Provider};
use super::part::Account;
use super::side_stacks::CapabilitySettings;
use crate::access::apply::PutEntry;
use crate::iam::apply::Restoration;
use crate::iam::observe::Holds;
use crate::marks::Marks;
use crate::network::subnet_id::SubnetId;

/// One operation. Each can be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum AttachOp {
    /// Its output is the issuer.
    CreateOidc {
        tags: Tags,
    },
    DeleteOidc {
        arn: String,
    },
    PutEntry(PutEntry),
    DeleteEntry {
        principal: String,
    },
    CreateAssociation {
        account: Account,
        settings: Association,
        tags: Tags,
    },
    UpdateAssociation {
        id: String,
        /// As the plan saw it.
        was: Association,
        settings: Association,
    },
    DeleteAssociation {
        id: String,
    },
    CreateProfile(NewProfile),
    AwaitProfile {
        name: String,
    },
    DeleteProfile {
        name: String,
    },
    AssociateProvider {
        name: String,
        provider: Provider,
        tags: Tags,
    },
    AwaitProvider {
        name: String,
    },
    DisassociateProvider {
        name: String,
    },
    DeleteAddon {
        name: String,
        /// Whether its software stays in the cluster.
        preserves: bool,
    },
    /// Gives a capability back what its stack says. What others added stays.
    RestoreCapability {
        name: String,
        lost: CapabilitySettings,
    },
    Retag(Retag),
    /// Tags subnets and security groups.
    TagNetwork {
        subnets: Vec<SubnetId>,
        groups: Vec<Input>,
        tags: Tags,
    },
    Inside(InsideOp),
    /// Gives a role back what its stack says.
    RestoreRole(Restoration),
    /// Takes off a role what would keep CloudFormation from deleting it.
    ReleaseRole(Holds),
}

impl AttachOp {
    pub async fn run(
        &self,
        aws: &Aws,
        cluster: &str,
        step: &StepContext,
    ) -> Result<Outputs, Failure> {
        let on = On { aws, cluster, step };
        match self {
            Self::CreateOidc { tags } => return on.create_oidc(tags).await,
            Self::DeleteOidc { arn } => on.delete_oidc(arn).await,
            Self::PutEntry(put) => on.put_entry(put).await,
            Self::DeleteEntry { principal } => on.delete_entry(principal).await,
            Self::CreateAssociation { account, settings, tags } => {
                on.create_association(account, settings, tags).await
            }
            Self::UpdateAssociation { id, was, settings } => {
                on.update_association(id, was, settings).await
            }
            Self::DeleteAssociation { id } => on.delete_association(id).await,
            Self::CreateProfile(profile) => on.create_profile(profile).await,
            Self::AwaitProfile { name } => on.await_profile(name).await,
            Self::DeleteProfile { name } => on.delete_profile(name).await,
            Self::AssociateProvider { name, provider, tags } => {
                on.associate_provider(name, provider, tags).await
            }
            Self::AwaitProvider { name } => on.await_provider(name).await.map(drop),
            Self::DisassociateProvider { name } => on.disassociate_provider(name).await,
            Self::DeleteAddon { name, preserves } => {
                crate::addon::apply::delete(aws, (cluster, name), *preserves, step).await
            }
            Self::RestoreCapability { name, lost } => on.restore_capability(name, lost).await,
            Self::Retag(retag) => retag.run(aws).await,
            Self::TagNetwork { subnets, groups, tags } => {
                on.tag_network(subnets, groups, tags).await
            }
            Self::Inside(op) => on.inside(op).await,
            Self::RestoreRole(restoration) => on.restore_role(restoration).await,
            Self::ReleaseRole(holds) => holds.release(aws).await.map(drop).map_err(Failure::from),
        }?;
        Ok(Outputs::new())
    }
}

/// A step at work on one cluster.
#[derive(Clone, Copy)]
pub struct On<'a> {
    pub aws: &'a Aws,
    pub cluster: &'a str,
    pub step: &'a StepContext,
}

impl On<'_> {
    pub async fn tag_network(
        self,
        subnets: &[SubnetId],
        groups: &[Input],
        tags: &Tags,
    ) -> Result<(), Failure> {
        let ids = subnets.iter().map(|subnet| subnet.resolve(self.step));
        let ids = ids.chain(groups.iter().map(|group| self.step.resolve(group)));
        let tags = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let request =
            self.aws.ec2().create_tags().set_resources(Some(ids.collect::<Result<_, _>>()?));
        self.aws.call(Ec2, "CreateTags", request.set_tags(Some(tags.collect())).send()).await?;
        Ok(())
    }
}

/// How long EKS may take to see a role that this run made.
pub const NEW_ROLE: Duration = Duration::from_secs(2 * 60);
/// The same for another role. It may be as new, but more often it is wrong.
pub const OTHER_ROLE: Duration = Duration::from_secs(10);

/// Sends a request that names `roles` again, for as long as IAM may not have told EKS of them.
pub async fn once_visible<T, F: Future<Output = Result<T, AwsError>>>(
    roles: &[&Input],
    step: &StepContext,
    send: impl Fn() -> F,
) -> Result<T, AwsError> {
    let is_new = roles.iter().any(|role| matches!(role, Input::Output { .. }));
    let on_wait = || step.status("waiting for EKS to see the role");
    let patience = if is_new { NEW_ROLE } else { OTHER_ROLE };
    keelctl_aws::retry_while(ErrorClass::NotYetVisible, patience, on_wait, send).await
}

/// EKS refuses an empty map of tags.
pub fn tag_map(tags: &Tags) -> Option<std::collections::HashMap<String, String>> {
    (!tags.is_empty()).then(|| tags.clone().into_iter().collect())
}

/// A change to the tags of an EKS object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retag {
    pub arn: String,
    pub set: Tags,
    pub remove: Vec<String>,
}

impl Retag {
    /// `None` if they do not differ.
    pub fn between(arn: &str, before: &Tags, after: &Tags) -> Option<Self> {
        let mut set = after.clone();
        set.retain(|key, value| before.get(key) != Some(value));
        let dropped =
            before.keys().filter(|key| !after.contains_key(*key) && !key.starts_with("aws:"));
        let retag = Self { arn: arn.to_owned(), set, remove: dropped.cloned().collect() };
        (!retag.set.is_empty() || !retag.remove.is_empty()).then_some(retag)
    }

    /// Removal comes first, while the record of what is ours still lists the keys. The mark of an
    /// unfinished edit goes last.
    pub async fn run(&self, aws: &Aws) -> Result<(), Failure> {
        let (last, first) = self.remove.iter().cloned().partition(|key| key == Marks::INTENT);
        self.untag(aws, first).await?;
        if !self.set.is_empty() {
            crate::eks_update::tag(aws, &self.arn, self.set.clone()).await?;
        }
        self.untag(aws, last).await
    }

    pub async fn untag(&self, aws: &Aws, keys: Vec<String>) -> Result<(), Failure> {
        if !keys.is_empty() {
            let request = aws.eks().untag_resource().resource_arn(&self.arn);
            aws.call(Eks, "UntagResource", request.set_tag_keys(Some(keys)).send())
                .await
                .found()?;
        }
        Ok(())
    }
}

/// A deployment whose template needs what earlier steps give.
///
/// A parameter would not do: a trust policy has the issuer in its keys, where no function reaches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub deployment: Box<Deployment>,
    /// Each text that stands in the template for a value, with that value.
    pub pending: BTreeMap<String, Input>,
}

impl Completion {
    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<Outputs, Failure> {
        let mut deployment = self.deployment.clone();
        for (stand_in, input) in &self.pending {
            let quoted = keelctl_stack::ascii_json(&step.resolve(input)?.into());
            let value = quoted.get(1..quoted.len() - 1).unwrap_or_default();
            deployment.template = deployment.template.replace(stand_in, value);
        }
        stacks.deploy(&deployment, step).await
    }
}
