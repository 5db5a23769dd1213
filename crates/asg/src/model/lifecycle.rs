//! Warm pools and lifecycle hooks.

use keelctl_plan::Fields;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Instances that are kept ready to join the group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WarmPool {
    /// The fewest instances in the pool.
    #[schemars(range(max = 2_147_483_647))]
    pub min_size: u32,
    /// The most instances in the pool and the group together. Unset is the group's `maxSize`.
    #[schemars(range(max = 2_147_483_647))]
    pub max_size: Option<u32>,
    /// The state in which they wait.
    pub state: PoolState,
    /// Whether instances return to the pool when the group shrinks.
    pub reuse_on_scale_in: bool,
}

/// The state in which a warm pool's instances wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum PoolState {
    #[default]
    Stopped,
    Running,
    Hibernated,
}

/// A pause in an instance's launch or termination.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// What it pauses.
    pub transition: Transition,
    /// Seconds until the pause ends by itself.
    pub heartbeat_timeout: u32,
    /// What happens then.
    pub default_result: HookResult,
    /// The topic or queue that is told.
    pub target: Option<String>,
    /// The role that tells it.
    pub role: Option<String>,
    /// Text that goes with each message.
    pub metadata: Option<String>,
}

/// What a hook pauses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum Transition {
    Launching,
    Terminating,
}

/// What happens when a hook's time is up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[allow(missing_docs)]
pub enum HookResult {
    Continue,
    #[default]
    Abandon,
}

impl Transition {
    /// AWS's name for it.
    pub fn event(self) -> &'static str {
        match self {
            Self::Launching => "autoscaling:EC2_INSTANCE_LAUNCHING",
            Self::Terminating => "autoscaling:EC2_INSTANCE_TERMINATING",
        }
    }
}

impl Hook {
    pub(crate) const DEFAULT_TIMEOUT: u32 = 3600;

    pub(super) fn describe(&self, hook: &str, fields: &mut Fields) {
        let mut set = |name, value| fields.set(format!("lifecycleHooks.{hook}.{name}"), value);
        set("transition", json!(self.transition));
        set("heartbeatTimeout", json!(self.heartbeat_timeout));
        set("defaultResult", json!(self.default_result));
        set("notificationTargetARN", json!(self.target));
        set("roleARN", json!(self.role));
        set("notificationMetadata", json!(self.metadata));
    }
}
