//! A stack as `keelctl status` reports it.

use std::collections::BTreeMap;

use keelctl_plan::Secrets;
use serde::Serialize;

use crate::{LiveStack, Phase, manager};

/// One CloudFormation stack.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StackStatus {
    /// Its name.
    pub name: String,
    /// Its region.
    pub region: String,
    /// Whether it is at rest, and its last operation succeeded.
    pub healthy: bool,
    /// CloudFormation's status, or `ABSENT`.
    pub status: String,
    /// Why it has that status.
    pub reason: Option<String>,
    /// When its last operation began.
    pub changed_at: Option<String>,
    /// What manages it.
    pub managed_by: Option<String>,
    /// Its outputs, with `(hidden)` for those that are built from a secret.
    pub outputs: BTreeMap<String, String>,
}

impl StackStatus {
    /// How `live` is, with `secrets` hidden.
    #[doc(hidden)]
    pub fn of(live: &LiveStack, region: &str, secrets: &Secrets) -> Self {
        let mut status = Self {
            name: live.name.clone(),
            region: region.to_owned(),
            healthy: live.status.phase() == Phase::Stable && live.status.is_deployed(),
            status: live.status.to_string(),
            reason: live.shown_reason(),
            changed_at: Some(live.changed_at.clone()),
            managed_by: manager(live),
            outputs: live.outputs.clone(),
        };
        status.outputs.values_mut().chain(&mut status.reason).for_each(|text| secrets.hide(text));
        status
    }
}
