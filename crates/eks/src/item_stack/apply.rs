//! Deploying a stack whose template needs the outputs of earlier steps.

use std::collections::BTreeMap;

use keelctl_plan::{Failure, Input, Outputs, StepContext};
use keelctl_stack::{Deployment, Stacks};
use serde::{Deserialize, Serialize};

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
