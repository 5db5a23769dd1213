//! What to say when another run gets to a stack first.

use keelctl_plan::Failure;

use crate::{Base, Deployment, LiveStack, Phase, Stacks};

/// The name in a change set's ARN.
pub(crate) fn change_set_name(arn: &str) -> Option<&str> {
    arn.split('/').nth(1)
}

/// The stack as it is now, if that is still the one that was planned against.
pub(crate) fn current_base(
    deployment: &Deployment,
    live: Option<&LiveStack>,
) -> Result<Base, Failure> {
    let live = live.filter(|live| live.status.phase() != Phase::Empty);
    let difference = match (&deployment.base, live) {
        (Base::Absent, None) => return Ok(Base::Absent),
        (Base::Absent, Some(_)) => "made",
        (Base::Stack { id, changed_at }, Some(live)) if *id == live.id => {
            let is_untouched = changed_at.as_ref().is_none_or(|time| *time == live.changed_at);
            if is_untouched
                && (live.status.phase() == Phase::Stable || deployment.options.retries(live))
            {
                return Ok(Base::of(live));
            }
            "changed"
        }
        (Base::Stack { .. }, _) => "deleted",
    };
    let name = &deployment.name;
    let mut message = format!("stack {name} was {difference} by another run after the plan");
    if let Some(live) = live {
        message += &format!(": it began at {}", live.changed_at);
        let change_set = live.change_set.as_deref().and_then(change_set_name);
        message.extend(change_set.map(|name| format!(" with change set {name}")));
        message += &format!(", and the stack is {}", live.status);
    }
    Err(Failure::refused(message).hint("keelctl left it alone. Plan again."))
}

impl Stacks {
    /// `failure`, or else the other run that is behind it.
    pub(crate) async fn blame_race(&self, deployment: &Deployment, failure: Failure) -> Failure {
        match self.describe(&deployment.name).await {
            Ok(live) => current_base(deployment, live.as_ref()).err().unwrap_or(failure),
            Err(_) => failure,
        }
    }
}
