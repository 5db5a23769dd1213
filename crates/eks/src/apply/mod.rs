//! Carrying out the operations that a plan holds.

use futures::FutureExt;
use keelctl_plan::{Address, Failure, Outputs, StepContext};
use keelctl_stack::{Deletion, Deployment, StackOp, Stacks, Tags};
use serde::{Deserialize, Serialize};

use crate::addon::apply::AddonOp;
use crate::attached::apply::{AttachOp, Completion};
use crate::control_plane::apply::guard::Guard;
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::eks_update::tag;
use crate::network::apply::give_public_addresses;
use crate::nodegroup::apply::group::{Adjustment, Roll};
use crate::nodegroup::apply::node_op::{JoiningGroup, NodeOp};
use crate::nodegroup::apply::nodes::NodeWait;
use crate::nodegroup::apply::pool::Pool;
use crate::nodegroup::observe::departure::AddedPolicies;
use crate::nodegroup::observe::rules::AddedRules;

/// One operation on a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Op {
    /// Create, delete or wait for a stack.
    Stack(StackOp),
    /// Update a stack, for the change at `serves`.
    UpdateStack { serves: Address, deployment: Box<Deployment>, guard: Option<Box<Guard>> },
    /// Wait until EKS has finished with the control plane, or with one group.
    AwaitRest { cluster: String, group: Option<String> },
    /// Change the control plane outside its stack.
    ControlPlane { cluster: String, op: ControlPlaneOp },
    /// Have these subnets give new instances public addresses.
    GivePublicAddresses { subnets: Vec<String> },

    /// Give a managed group settings that its stack would not send.
    AdjustGroup { cluster: String, group: String, adjustment: Adjustment },
    /// Put back tags that were changed outside the stack.
    Tag { arn: String, tags: Tags },
    /// Remove what the cluster's own software left in the VPC.
    Sweep(Box<crate::destroy::leftovers::Sweep>),
    /// Import an SSH key into EC2.
    ImportKey { name: String, public_key: String, tags: Tags },
    /// Delete a key pair that keelctl imported.
    DeleteKey { name: String },
    /// Create a group whose nodes must be told of a cluster that the same plan makes.
    CreateJoiningGroup(Box<JoiningGroup>),
    /// Act on a group's machines.
    Nodes { pool: Pool, op: NodeOp },
    /// Give a successor's role the policies that others gave the old one.
    CopyPolicies { policies: AddedPolicies, heir: Pool },
    /// Give a successor's security groups the rules that others tied to the old ones.
    CopyRules { rules: AddedRules, heir: Pool },
    /// Take away others' rules that name security groups which are about to be deleted.
    RevokeRules(AddedRules),
    /// Have EKS replace a managed group's nodes.
    Roll(Roll),
    /// Wait until a group's nodes are Ready.
    AwaitNodes(NodeWait),
    /// Create or update an add-on.
    Addon(Box<AddonOp>),
    /// Make, change or delete something else that hangs on a cluster.
    Attach { cluster: String, op: Box<AttachOp> },
    /// Create or update a stack whose template needs the outputs of earlier steps.
    Complete(Completion),
    /// Wait until these add-ons are healthy, and with `records` note that the default ones were all made.
    CheckAddons { cluster: String, awaited: Vec<String>, records: bool },
}

impl From<StackOp> for Op {
    fn from(op: StackOp) -> Self {
        Op::Stack(op)
    }
}

impl ControlPlaneOp {
    /// This operation on the cluster of that name.
    pub fn on(self, cluster: &str) -> Op {
        Op::ControlPlane { cluster: cluster.to_owned(), op: self }
    }
}

impl Op {
    /// The deletion of a stack that this is, if it is one.
    pub fn deletion(&self) -> Option<&Deletion> {
        match self {
            Op::Stack(StackOp::Delete(deletion)) => Some(deletion),
            Op::Sweep(sweep) => sweep.deletion(),
            _ => None,
        }
    }

    /// The create or update that this is, if it is one.
    pub fn deployment(&self) -> Option<&Deployment> {
        match self {
            Op::UpdateStack { deployment, .. }
            | Op::Complete(Completion { deployment, .. })
            | Op::Stack(StackOp::Deploy(deployment)) => Some(deployment),
            Op::CreateJoiningGroup(group) => Some(&group.deployment),
            _ => None,
        }
    }

    /// Carries it out, and returns when the cloud has finished.
    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<Outputs, Failure> {
        let aws = stacks.aws();
        match self {
            Op::Stack(op) => return stacks.run(op, step).await,
            Op::UpdateStack { deployment, guard: Some(guard), .. } => {
                return guard.deploy(stacks, deployment, step).await;
            }
            Op::UpdateStack { deployment, .. } => return stacks.deploy(deployment, step).await,
            Op::AwaitRest { cluster, group } => {
                crate::eks_update::await_rest(aws, cluster, group.as_deref(), step).await?
            }
            Op::ControlPlane { cluster, op } => op.run(aws, cluster, step).await?,
            Op::GivePublicAddresses { subnets } => give_public_addresses(aws, subnets).await?,
            Op::AdjustGroup { cluster, group, adjustment } => {
                adjustment.run(aws, cluster, group, step).await?
            }
            Op::Tag { arn, tags } => tag(aws, arn, tags.clone()).await?,
            Op::ImportKey { name, public_key, tags } => {
                crate::nodegroup::apply::key::import(aws, name, public_key, tags).await?
            }
            Op::Sweep(sweep) => sweep.run(stacks, step).await?,
            Op::DeleteKey { name } => crate::nodegroup::apply::key::delete(aws, name).await?,
            Op::CreateJoiningGroup(group) => return group.run(stacks, step).await,
            Op::Nodes { pool, op } => op.run(aws, pool, step).boxed().await?,
            Op::CopyPolicies { policies, heir } => policies.copy_to(aws, heir).await?,
            Op::CopyRules { rules, heir } => rules.copy_to(aws, heir).boxed().await?,
            Op::RevokeRules(rules) => rules.revoke(aws).boxed().await?,
            Op::Roll(roll) => roll.run(aws, step).boxed().await?,
            Op::AwaitNodes(wait) => wait.run(aws, step).await?,
            Op::Attach { cluster, op } => return op.run(aws, cluster, step).await,
            Op::Complete(completion) => return completion.run(stacks, step).await,
            Op::Addon(op) => op.run(aws, step).await?,
            Op::CheckAddons { cluster, awaited, records } => {
                crate::addon::apply::check(aws, cluster, awaited, *records, step).await?
            }
        }
        Ok(Outputs::new())
    }
}
