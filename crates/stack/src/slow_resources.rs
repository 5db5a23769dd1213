//! The resources that take minutes, so that a stack which has yet to make one is polled less.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::evaluate::entries;
use crate::events::StackEvent;

/// The pause while a resource cannot be done yet. A failure is told no later than this.
const EARLY_PAUSE: Duration = Duration::from_secs(30);
/// After that it may end at any moment, and the pause is this fraction of its age, within bounds.
const FRACTION: u32 = 24;
const PAUSES: (Duration, Duration) = (Duration::from_secs(6), Duration::from_secs(15));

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

/// Since when each is known of, and the least that it takes, by its logical ID.
#[derive(Default)]
pub(crate) struct SlowResources(HashMap<String, (Instant, Duration)>);

impl SlowResources {
    /// Those that a new stack is sure to make. `template` is evaluated.
    pub(crate) fn of(template: &Value) -> Self {
        let sure = entries(&template["Resources"]).filter(|(_, it)| it["Condition"].is_null());
        let slow = sure.filter_map(|(id, it)| {
            Some((id.clone(), (Instant::now(), least_time(it["Type"].as_str()?)?)))
        });
        Self(slow.collect())
    }

    pub(crate) fn record(&mut self, event: &StackEvent) {
        let is_creating = event.status.as_str() == "CREATE_IN_PROGRESS";
        match least_time(&event.resource_type) {
            Some(least) if is_creating => {
                self.0.entry(event.logical_id.clone()).or_insert((Instant::now(), least));
            }
            // A failure calls the other creations off.
            _ if event.status.is_failed() => self.0.clear(),
            _ if event.is_about_stack && !is_creating => self.0.clear(),
            _ => drop(self.0.remove(&event.logical_id)),
        }
    }

    /// How long after `polled_at` the stack need not be polled again.
    pub(crate) fn pause(&self, polled_at: Instant) -> Duration {
        let pauses = self.0.values().map(|(known_at, least)| {
            let age = polled_at.saturating_duration_since(*known_at);
            let early = least.saturating_sub(age).min(EARLY_PAUSE);
            // The age bounds the cost of a wrong guess, and has an early failure told early.
            early.max((age / FRACTION).clamp(PAUSES.0, PAUSES.1)).min(age)
        });
        pauses.max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(events: &[(&str, &str)]) -> SlowResources {
        let mut slow = SlowResources::default();
        for (resource_type, status) in events {
            slow.record(&StackEvent::made_up(resource_type, status));
        }
        slow
    }

    fn pause_at(slow: &SlowResources, seconds: u64) -> u64 {
        slow.pause(Instant::now() + Duration::from_secs(seconds)).as_secs_f32().round() as u64
    }

    const CLUSTER: (&str, &str) = ("EKS::Cluster", "CREATE_IN_PROGRESS");

    #[test]
    fn the_pause_grows_and_is_shorter_once_the_resource_could_be_done() {
        let slow = after(&[CLUSTER, ("EC2::Route", "CREATE_COMPLETE")]);
        let pauses = [0, 10, 120, 228, 264, 900].map(|it| pause_at(&slow, it));
        assert_eq!(pauses, [0, 10, 30, 12, 11, 15]);
    }

    #[test]
    fn a_new_stack_waits_for_what_it_is_sure_to_make() {
        let pause = |it| pause_at(&SlowResources::of(&json!({"Resources": {"It": it}})), 120);
        assert_eq!(pause(json!({"Type": "AWS::EKS::Cluster"})), 30);
        assert_eq!(pause(json!({"Type": "AWS::EKS::Cluster", "Condition": "Unknown"})), 0);
        assert_eq!(pause(json!({"Type": "AWS::SQS::Queue"})), 0);
    }

    #[test]
    fn an_end_or_any_failure_ends_the_pause() {
        for last in [("EKS::Cluster", "CREATE_COMPLETE"), ("EC2::Route", "CREATE_FAILED")] {
            assert_eq!(pause_at(&after(&[CLUSTER, last]), 120), 0);
        }
        assert_eq!(pause_at(&after(&[("EKS::Cluster", "UPDATE_IN_PROGRESS")]), 120), 0);
    }
}
