//! Updating the stack that holds the control plane, without undoing what was changed around it.

use keelctl_plan::{Failure, Outputs, StepContext};
use keelctl_stack::{Deployment, Stacks};
use serde::{Deserialize, Serialize};

use super::update::configure;
use crate::control_plane::model::settings::Setting;
use crate::eks_update::{gone, overtaken};
use crate::{ControlPlane, Version};

/// A template spells out settings that its update is not meant to change. They are as the plan
/// saw them, and the step may start long after that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Guard {
    pub cluster: String,
    /// What EKS said of the settings that no earlier step changes.
    pub seen: Vec<Setting>,
    pub version: Version,
    /// What the deployed template says where it is behind EKS. A rollback goes back to that.
    pub stale: Vec<Setting>,
}

impl Guard {
    async fn look(&self, stacks: &Stacks) -> Result<ControlPlane, Failure> {
        let live = ControlPlane::read(stacks.aws(), &self.cluster).await?;
        live.ok_or_else(|| gone("cluster", &self.cluster))
    }

    pub async fn deploy(
        &self,
        stacks: &Stacks,
        deployment: &Deployment,
        step: &StepContext,
    ) -> Result<Outputs, Failure> {
        let before = self.look(stacks).await?;
        let changed = self.seen.iter().find(|it| !before.settings.has(it)).map(Setting::name);
        if let Some(what) = changed.or((before.version != self.version).then_some("version")) {
            return Err(overtaken(&format!("the {what} of {}", self.cluster)));
        }
        let result = stacks.deploy(deployment, step).await;
        for stale in &self.stale {
            if let Some(setting) = before.settings.like(stale).filter(|it| it != stale)
                && self.look(stacks).await?.settings.has(stale)
            {
                step.warn(format!("CloudFormation sent an old {}; it is put back", stale.name()));
                configure(stacks.aws(), &self.cluster, &setting, Some(stale), step).await?;
            }
        }
        result
    }
}
