//! The resources that a stack is making and that cannot be done yet, so that it is polled less.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::events::StackEvent;

/// A failure can come at any time, and is told no later than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// A pause is at most this fraction of the resource's age, which bounds the cost of a wrong guess.
const FRACTION: u32 = 3;

/// About half of what users' logs show as usual for a creation.
fn least_time(resource_type: &str) -> Option<Duration> {
    let seconds = match resource_type {
        "AWS::EKS::Cluster" => 240,
        "AWS::EKS::Nodegroup" => 50,
        "AWS::EC2::NatGateway" => 45,
        _ => return None,
    };
    Some(Duration::from_secs(seconds))
}

/// When each was first seen in progress, and the least that it takes, by its logical ID.
#[derive(Default)]
pub(crate) struct SlowResources(HashMap<String, (Instant, Duration)>);

impl SlowResources {
    pub(crate) fn record(&mut self, event: &StackEvent) {
        let is_creating = event.status.as_str() == "CREATE_IN_PROGRESS";
        match least_time(&event.resource_type) {
            Some(least) if is_creating => {
                self.0.entry(event.logical_id.clone()).or_insert((Instant::now(), least));
            }
            // A failure calls the other creations off.
            _ if event.status.as_str().ends_with("FAILED") => self.0.clear(),
            _ if event.is_about_stack && !is_creating => self.0.clear(),
            _ => drop(self.0.remove(&event.logical_id)),
        }
    }

    /// How long after `polled_at` the stack need not be polled again.
    pub(crate) fn pause(&self, polled_at: Instant) -> Duration {
        let pauses = self.0.values().map(|(seen_at, least)| {
            let age = polled_at.saturating_duration_since(*seen_at);
            least.saturating_sub(age).min(age / FRACTION)
        });
        pauses.max().unwrap_or_default().min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use aws_smithy_types::DateTime;

    use super::*;
    use crate::Status;

    fn after(events: &[(&str, &str)]) -> SlowResources {
        let mut slow = SlowResources::default();
        for (resource_type, status) in events {
            slow.record(&StackEvent {
                id: String::new(),
                stack_id: String::new(),
                time: DateTime::from_secs(0),
                logical_id: (*resource_type).to_owned(),
                physical_id: None,
                resource_type: format!("AWS::{resource_type}"),
                status: Status::new(status),
                reason: None,
                token: None,
                is_about_stack: false,
            });
        }
        slow
    }

    fn pause_at(slow: &SlowResources, seconds: u64) -> u64 {
        slow.pause(Instant::now() + Duration::from_secs(seconds)).as_secs_f32().round() as u64
    }

    const CLUSTER: (&str, &str) = ("EKS::Cluster", "CREATE_IN_PROGRESS");

    #[test]
    fn the_pause_grows_and_ends_when_the_resource_could_be_done() {
        let slow = after(&[CLUSTER, ("EC2::Route", "CREATE_COMPLETE")]);
        assert_eq!([0, 9, 120, 235, 240, 900].map(|it| pause_at(&slow, it)), [0, 3, 20, 5, 0, 0]);
    }

    #[test]
    fn an_end_or_any_failure_ends_the_pause() {
        for last in [("EKS::Cluster", "CREATE_COMPLETE"), ("EC2::Route", "CREATE_FAILED")] {
            assert_eq!(pause_at(&after(&[CLUSTER, last]), 120), 0);
        }
        assert_eq!(pause_at(&after(&[("EKS::Cluster", "UPDATE_IN_PROGRESS")]), 120), 0);
    }
}
