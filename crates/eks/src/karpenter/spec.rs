//! The `karpenter` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Edit;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Karpenter {
    /// The chart's version.
    pub version: String,
    /// Whether the chart makes the service account. If not, keelctl does.
    pub create_service_account: Option<bool>,
    /// The name of the nodes' instance profile.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub default_instance_profile: Option<String>,
    /// Adds a queue, and rules that send it news of interruptions.
    pub with_spot_interruption_queue: Option<bool>,
}

impl Karpenter {
    /// The major and minor version.
    pub fn release(&self) -> Option<(u32, u32)> {
        release_of(&self.version)
    }
}

pub fn release_of(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
