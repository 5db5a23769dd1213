//! The operations on a stack, as a plan holds them.

use keelctl_kind::{Product, Source, Work};
use keelctl_plan::{Address, Impact, Operation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Adoption, Base, Bucket, DeployPath, Deployment, LiveResource, LiveStack, StackRef,
    stack_address,
};

/// One operation on one stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StackOp {
    /// Create or update it. The step's outputs are the stack's.
    Deploy(Box<Deployment>),
    /// Delete it.
    Delete(Deletion),
    /// Wait for an operation that is already running, however that ends.
    Follow(StackRef),
    /// Turn its termination protection on or off.
    Protect {
        /// The stack.
        stack: StackRef,
        /// Which.
        on: bool,
    },
    /// Make keelctl's own bucket.
    MakeBucket(Bucket),
    /// Record that it is ours.
    Adopt {
        /// Its name.
        stack: String,
        /// The record.
        record: Adoption,
    },
    /// Give it a stack policy.
    SetPolicy {
        /// Its ID, or the name of one that an earlier step makes.
        stack: String,
        /// The policy.
        policy: Value,
    },
    /// Move resources into it, or within it.
    Refactor(Refactor),
    /// Bring it back from a failed update.
    Recover {
        /// The stack.
        stack: StackRef,
        /// The way back.
        how: Recovery,
        /// The role that CloudFormation uses.
        role: Option<String>,
    },
}

/// A resource that gets another address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The stack that has it.
    pub(crate) stack: String,
    pub(crate) from: String,
    pub(crate) to: String,
}

impl Move {
    pub(crate) fn source(&self) -> Address {
        stack_address(&self.stack).join(&self.from)
    }
}

/// Everything needed for one stack refactoring.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refactor {
    /// The stack that gets the resources.
    pub(crate) into: String,
    pub(crate) moves: Vec<Move>,
    /// Each stack that takes part, with the template that it then has.
    pub(crate) stacks: Vec<Deployment>,
}

/// A way back from a failed update.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Recovery {
    /// From UPDATE_IN_PROGRESS.
    Cancel,
    /// From UPDATE_FAILED.
    RollBack,
    /// From UPDATE_ROLLBACK_FAILED.
    ContinueRollback {
        /// Resources to leave as they are, though they then differ from the template.
        skip: Vec<String>,
    },
}

impl From<Deployment> for StackOp {
    fn from(deployment: Deployment) -> Self {
        StackOp::Deploy(Box::new(deployment))
    }
}

impl StackOp {
    /// The create or update that this is, if it is one.
    pub fn deployment(&self) -> Option<&Deployment> {
        match self {
            StackOp::Deploy(deployment) => Some(deployment),
            _ => None,
        }
    }
}

impl Operation for StackOp {
    fn impact(&self) -> Impact {
        match self {
            StackOp::Follow(_) => Impact::Reads,
            StackOp::Deploy(deployment) => Impact::Loses(deployment.data_losses.clone()),
            StackOp::Protect { .. }
            | StackOp::Recover { .. }
            | StackOp::MakeBucket(_)
            | StackOp::Adopt { .. }
            | StackOp::SetPolicy { .. }
            | StackOp::Refactor(_) => Impact::Writes,
            StackOp::Delete(deletion) => deletion.impact(),
        }
    }
}

impl Work for StackOp {
    fn request(&self, region: &str) -> Value {
        self.deployment().map_or_else(|| json!(self), |deployment| deployment.evaluated(region))
    }

    fn product(&self) -> Option<Product<'_>> {
        self.deployment().filter(|it| !it.is_stage).map(Product::from)
    }
}

impl<'a> From<&'a Deployment> for Product<'a> {
    fn from(deployment: &'a Deployment) -> Self {
        let Deployment { name, base, template, edited_launch_templates, .. } = deployment;
        Product {
            source: Source::Stack(name.clone()),
            is_new: *base == Base::Absent,
            template,
            edited_launch_templates,
        }
    }
}

/// Everything needed to delete one stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    /// The stack. One made later under the same name is safe from this.
    pub stack: StackRef,
    /// Whether to lift termination protection first.
    pub unprotect: bool,
    /// Resources to let go of instead of deleting. CloudFormation takes these only in DELETE_FAILED.
    pub retain: Vec<String>,
    /// The role that CloudFormation uses. Unset keeps the stack's.
    pub role: Option<String>,
    /// For a stack that is not in service, the resources in it that may hold data.
    #[serde(skip)]
    pub remains: Option<Vec<Address>>,
    /// Whether the record of its adoption goes with it.
    #[serde(skip)]
    pub is_adopted: bool,
}

impl Deletion {
    /// Deletes `stack`, protected or not.
    pub fn of(stack: &LiveStack, role: Option<String>) -> Self {
        let is_dead =
            matches!(DeployPath::of(Some(stack)), DeployPath::Create | DeployPath::Recreate);
        let remains = is_dead.then(Vec::new);
        Self {
            stack: stack.reference(),
            unprotect: true,
            retain: Vec::new(),
            role,
            remains,
            is_adopted: stack.adoption.is_some(),
        }
    }

    /// The same for a failed stack that is made again, and that still has `resources`.
    pub fn of_failed(stack: &LiveStack, resources: &[LiveResource], role: Option<String>) -> Self {
        let losses = resources.iter().filter_map(|resource| resource.loss(&stack.name));
        Self { remains: Some(losses.map(|loss| loss.address).collect()), ..Self::of(stack, role) }
    }
}

impl Operation for Deletion {
    fn impact(&self) -> Impact {
        self.remains.clone().map_or(Impact::Deletes("AWS::CloudFormation::Stack"), Impact::Loses)
    }
}
