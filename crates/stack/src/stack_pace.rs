//! How often to poll one stack, going by what it still has to do.
//!
//! In users' logs a creation ends about a second after its last resource, and an update, which has a
//! cleanup, about two. Polling at that pace sees the end coming in time to look closely.

use std::collections::HashSet;
use std::time::Duration;

use keelctl_plan::Pace;
use tokio::time::Instant;

use crate::events::StackEvent;
use crate::slow_resources::SlowResources;

const WHILE_WORKING: Duration = Duration::from_secs(1);
const WHILE_UPDATING: Duration = Duration::from_secs(2);
const WHILE_ENDING: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(crate) struct StackPace {
    pace: Pace,
    slow: SlowResources,
    /// The logical IDs of the resources in progress.
    running: HashSet<String>,
    has_cleanup_ahead: bool,
    /// Whether all that was started is done, so that the stack may end at once.
    may_end: bool,
}

impl StackPace {
    pub(crate) fn expecting(slow: SlowResources) -> Self {
        Self { slow, ..Self::default() }
    }

    pub(crate) fn record(&mut self, event: &StackEvent) {
        self.pace.progress();
        self.slow.record(event);
        let status = event.status.as_str();
        if event.is_about_stack {
            self.has_cleanup_ahead = status == "UPDATE_IN_PROGRESS";
            // Most cleanups have nothing to do.
            self.may_end = status.contains("CLEANUP");
        } else if event.status.is_in_progress() {
            self.running.insert(event.logical_id.clone());
            self.may_end = false;
        } else {
            self.running.remove(&event.logical_id);
            self.may_end = self.running.is_empty();
        }
    }

    /// Notes that the stack has come to rest, though its last events are not read yet.
    pub(crate) fn has_ended(&mut self) {
        *self = Self { may_end: true, ..Self::default() };
    }

    /// How long after the poll at `polled_at` the next is due.
    pub(crate) fn pause(&self, polled_at: Instant) -> Duration {
        self.pace.settling_at(self.steady_pause()).pause().max(self.slow.pause(polled_at))
    }

    fn steady_pause(&self) -> Duration {
        match (self.may_end, self.has_cleanup_ahead) {
            (true, _) => WHILE_ENDING,
            (false, true) => WHILE_UPDATING,
            (false, false) => WHILE_WORKING,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_watched_closely_only_once_nothing_is_running() {
        let mut pace = StackPace::default();
        for (resource_type, status, pause) in [
            ("CloudFormation::Stack", "UPDATE_IN_PROGRESS", WHILE_UPDATING),
            ("SQS::Queue", "UPDATE_IN_PROGRESS", WHILE_UPDATING),
            ("SNS::Topic", "CREATE_IN_PROGRESS", WHILE_UPDATING),
            ("SQS::Queue", "UPDATE_COMPLETE", WHILE_UPDATING),
            ("SNS::Topic", "CREATE_COMPLETE", WHILE_ENDING),
            ("CloudFormation::Stack", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", WHILE_ENDING),
            ("S3::Bucket", "DELETE_IN_PROGRESS", WHILE_WORKING),
            ("S3::Bucket", "DELETE_COMPLETE", WHILE_ENDING),
        ] {
            pace.record(&StackEvent::made_up(resource_type, status));
            assert_eq!(pace.steady_pause(), pause, "{resource_type} {status}");
        }
    }
}
