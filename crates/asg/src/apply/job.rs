//! A running step's handle on its group.

use std::time::Duration;

use keelctl_aws::Aws;
use keelctl_plan::{Failure, Pace, StepContext};

use crate::LiveGroup;

/// How long a thing that was just made may be missing from AWS's listings.
pub(super) const LISTING_DELAY: Duration = Duration::from_secs(20);

/// One step at work on one group.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub aws: &'a Aws,
    pub name: &'a str,
    pub step: &'a StepContext,
}

impl Job<'_> {
    pub(super) fn outdated(self, how: &str) -> Failure {
        Failure::outdated(format!("group {} {how} after the plan", self.name))
    }

    /// The group as it is now. It is a failure if the group has gone or is going.
    pub(super) async fn live(self) -> Result<LiveGroup, Failure> {
        let look = |waited| async move {
            match LiveGroup::read(self.aws, self.name).await? {
                Some(live) if !live.is_deleting => Ok(Some(live)),
                None if waited < LISTING_DELAY => Ok(None),
                _ => {
                    let message = format!("something else has deleted group {}", self.name);
                    Err(Failure::new(message).hint("Run this again to make it anew."))
                }
            }
        };
        Pace::default().poll(look).await
    }
}
