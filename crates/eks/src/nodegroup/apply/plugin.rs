//! The steps on a device plugin that is there already.

use keelctl_nodes::DevicePlugin;
use keelctl_plan::{Failure, Impact};
use serde::{Deserialize, Serialize};

use crate::item::apply::ClusterStep;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PluginOp {
    /// Have it run this image.
    Upgrade(DevicePlugin, String),
    Remove(DevicePlugin),
}

impl PluginOp {
    pub fn impact(&self) -> Impact {
        match self {
            Self::Upgrade(..) => Impact::Writes,
            Self::Remove(_) => Impact::Deletes("DaemonSet"),
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        let call = |api| async move {
            match self {
                Self::Upgrade(plugin, image) => plugin.upgrade(&api, image).await,
                Self::Remove(plugin) => plugin.remove(&api).await,
            }
        };
        on.kubernetes(call).await
    }
}
