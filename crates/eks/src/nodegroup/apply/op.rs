//! The operations on node groups that a plan can hold. Stacks are deployed by the cluster's own.

use futures::FutureExt;
use keelctl_nodes::{Connect, DrainTerms, Goal, NodePrerequisite, Taint};
use keelctl_plan::{Failure, Impact, Input, Operation, Outputs, StepContext};
use keelctl_stack::{Deployment, Stacks, Tags, ascii_json};
use serde::{Deserialize, Serialize};

use super::asg::AsgUpdate;
use super::key;
use super::machines::{GroupRef, Job};
use super::managed::{self, EksUpdate, Roll};
use super::resize::Resize;
use super::retag::Retag;
use super::wait::NodeWait;
use crate::names::tag;
use crate::nodegroup::observe::{AddedPolicies, AddedRules};
use crate::nodegroup::template::launch::fill_in_cluster;
use crate::nodegroup::user_data::boot::Join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(clippy::large_enum_variant, reason = "a plan has a few of these for each group")]
pub enum GroupOp {
    /// Import an SSH key into EC2.
    ImportKey { name: String, public_key: String, tags: Tags },
    /// Delete a key pair that keelctl imported.
    DeleteKey { name: String },
    /// Create a group whose nodes must be told of a cluster that the same plan makes.
    CreateJoining(Box<JoiningGroup>),
    /// Take away others' rules that name security groups which are about to be deleted.
    RevokeRules(AddedRules),
    /// Act on a group that exists by then.
    On(GroupRef, NodeOp),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum NodeOp {
    /// Wait until its nodes are Ready.
    Await(NodeWait),
    /// Have EKS replace a managed group's nodes.
    EksRoll(Roll),
    /// Replace a self-managed group's outdated nodes, or give back a surge.
    Roll { goal: Goal, terms: DrainTerms },
    /// Drain every node, because the group is about to be deleted.
    Evacuate(DrainTerms),
    /// Drain every node of a group that stays, and leave them cordoned.
    Drain(DrainTerms),
    /// Uncordon the nodes that `Drain` left.
    Undrain,
    /// Delete a managed group that no stack holds.
    Delete,
    /// Drain the pods that these taints, which it is about to get, would evict.
    DrainFor { taints: Vec<Taint>, terms: DrainTerms },
    /// Uncordon a managed group's nodes.
    Uncordon,
    /// Change its sizes, and drain the nodes that go.
    Resize(Box<Resize>),
    /// Set or clear the tag of a resize that the template does not have yet.
    MarkResize(Option<String>),
    /// Record which tags are about to be edited, until `Retag` has run.
    MarkRetag(String),
    /// Tag its Auto Scaling group and its running machines.
    Retag(Retag),
    /// Give a managed group settings that its stack would not send.
    UpdateEks(EksUpdate),
    /// Give its Auto Scaling group settings that its stack would not send.
    UpdateAsg(AsgUpdate),
    /// Put into the cluster what nodes of these types need.
    Install { support: NodePrerequisite, instance_types: Vec<String> },
    /// Give its role the policies that others gave its predecessor's.
    CopyPolicies(AddedPolicies),
    /// Give its security groups the rules that others gave its predecessor's.
    CopyRules(AddedRules),
}

impl Operation for GroupOp {
    fn impact(&self) -> Impact {
        match self {
            // A wait grows its group if one that it relieves is larger.
            Self::On(_, NodeOp::Await(wait)) if wait.relieves.is_empty() => Impact::Reads,
            Self::On(_, NodeOp::Delete) => Impact::Deletes("AWS::EKS::Nodegroup"),
            Self::ImportKey { .. } | Self::CreateJoining(_) | Self::On(..) => Impact::Writes,
            Self::DeleteKey { .. } => Impact::Deletes("AWS::EC2::KeyPair"),
            Self::RevokeRules(_) => Impact::Deletes("AWS::EC2::SecurityGroupIngress"),
        }
    }
}

impl GroupOp {
    pub fn deployment(&self) -> Option<&Deployment> {
        if let Self::CreateJoining(group) = self { Some(&group.deployment) } else { None }
    }

    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<Outputs, Failure> {
        let aws = stacks.aws();
        match self {
            Self::ImportKey { name, public_key, tags } => {
                key::import(aws, name, public_key, tags).await?
            }
            Self::DeleteKey { name } => key::delete(aws, name).await?,
            Self::CreateJoining(group) => return group.run(stacks, step).await,
            Self::RevokeRules(rules) => rules.revoke(aws).boxed().await?,
            Self::On(group, op) => op.run(Job { aws, group, step }).boxed().await?,
        }
        Ok(Outputs::new())
    }
}

impl NodeOp {
    /// This as an operation on `group`.
    pub fn on(self, group: &GroupRef) -> GroupOp {
        GroupOp::On(group.clone(), self)
    }

    /// The terms on which it evicts pods, if it does.
    pub fn terms(&mut self) -> Option<&mut DrainTerms> {
        match self {
            Self::EksRoll(Roll { terms, .. })
            | Self::Roll { terms, .. }
            | Self::Evacuate(terms)
            | Self::Drain(terms)
            | Self::DrainFor { terms, .. } => Some(terms),
            Self::Resize(resize) if resize.most_lost > 0 => Some(&mut resize.terms),
            _ => None,
        }
    }

    async fn run(&self, job: Job<'_>) -> Result<(), Failure> {
        match self {
            Self::Await(wait) => wait.run(job).boxed().await,
            Self::EksRoll(roll) => roll.run(job).boxed().await,
            Self::Roll { goal, terms } => job.roll(*goal, terms).await,
            Self::Evacuate(terms) => job.drain(&[], terms).await,
            Self::DrainFor { taints, terms } => job.drain(taints, terms).await,
            Self::Uncordon => job.uncordon().await,
            Self::Drain(terms) => job.drain_to_stay(terms).boxed().await,
            Self::Undrain => job.undrain().await,
            Self::Delete => managed::delete(job).boxed().await,
            Self::Resize(resize) => resize.run(job).await,
            Self::MarkResize(mark) => job.machines().await?.mark(tag::RESIZE, mark.clone()).await,
            Self::MarkRetag(keys) => {
                job.machines().await?.mark(tag::RETAG, Some(keys.clone())).await
            }
            Self::Retag(retag) => retag.run(job).boxed().await,
            Self::UpdateEks(update) => update.run(job).await,
            Self::UpdateAsg(update) => update.run(job.aws, &job.machines().await?.names).await,
            Self::Install { support, instance_types } => {
                let install = |api| async move { support.install(&api, instance_types).await };
                Ok(job.api().await?.with_retries(install).await?)
            }
            Self::CopyPolicies(policies) => policies.copy_to(job).await,
            Self::CopyRules(rules) => rules.copy_to(job).boxed().await,
        }
    }
}

/// A new group whose user data has blanks for what an earlier step makes known of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoiningGroup {
    pub deployment: Deployment,
    pub cluster: String,
    pub endpoint: Input,
    pub authority: Input,
    pub service_cidr: Input,
}

impl JoiningGroup {
    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<Outputs, Failure> {
        let [endpoint, authority, cidr] =
            [&self.endpoint, &self.authority, &self.service_cidr].map(|it| step.resolve(it));
        let join = Join::new(&self.cluster, Some(&endpoint?), Some(&authority?), Some(&cidr?));
        let mut template = serde_json::from_str(&self.deployment.template).unwrap_or_default();
        fill_in_cluster(&mut template, &join).ok_or_else(|| {
            Failure::new("the cluster's endpoint and certificate cannot be put into user data")
        })?;
        stacks
            .deploy(
                &Deployment { template: ascii_json(&template), ..self.deployment.clone() },
                step,
            )
            .await
    }
}
