//! One stack, one object. The stack's tags say which, or else the record of its adoption.

use keelctl_stack::{LiveStack, Object, Phase, manager};

use super::Reconciler;
use super::error::{ReconcileError, Retry};
use crate::api::{ADOPT, Key, Reason};

pub(super) fn conflict(live: &LiveStack, advice: &str) -> ReconcileError {
    let whose = manager(live).map_or_else(
        || "was made by something else".to_owned(),
        |manager| format!("belongs to {manager}"),
    );
    let message = format!("stack {} {whose}. {advice}", live.name);
    ReconcileError::new(Reason::OwnershipConflict, Retry::Stalled, message)
}

impl Reconciler {
    /// Stricter than the command line, to which a missing namespace matches any. A nested stack only
    /// inherits its tags.
    pub(super) fn owns(&self, live: &LiveStack) -> bool {
        !live.is_nested && Object::of(live) == Some(self.key.as_owner())
    }

    /// Whether `live` has to be adopted first. The error is why it may not be used at all.
    pub(super) async fn needs_adoption(&self, live: &LiveStack) -> Result<bool, ReconcileError> {
        if self.owns(live) || live.status.phase() == Phase::Empty {
            return Ok(false);
        }
        if let Some(Object { name, namespace: Some(namespace) }) = Object::of(live)
            && let Some(owner) = self.shared.objects.get(&Key { namespace, name }).await?
            && owner.stack_name() == live.name
        {
            return Err(conflict(live, "Choose another stackName."));
        }
        if self.object.requested().adopts && self.shared.settings.policy.allows_adoption {
            return Ok(true);
        }
        let advice = format!(
            "Choose another stackName, or take it over with the annotation {ADOPT}=true, which needs the controller's --allow-adoption."
        );
        Err(conflict(live, &advice))
    }
}
