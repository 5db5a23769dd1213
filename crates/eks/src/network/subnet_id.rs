//! Subnets in operations.

use keelctl_plan::{Failure, Input, StepContext};
use serde::{Deserialize, Serialize};

/// A subnet's ID, as a place in a comma-separated list that may be an earlier step's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubnetId {
    pub list: Input,
    pub index: usize,
}

impl SubnetId {
    pub fn known(id: &str) -> Self {
        Self { list: Input::Known(id.to_owned()), index: 0 }
    }

    pub fn resolve(&self, step: &StepContext) -> Result<String, Failure> {
        let list = step.resolve(&self.list)?;
        let id = list.split(',').nth(self.index).map(str::to_owned);
        id.ok_or_else(|| Failure::new(format!("the cluster's stack lists too few subnets: {list}")))
    }
}
