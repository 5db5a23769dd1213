//! When to look at an object again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::api::StackObject;

/// Whatever an object says, it is not retried faster.
const SHORTEST: Duration = Duration::from_secs(1);
/// It stands for never, which is what an interval of zero means to Flux.
pub(super) const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
/// For a spec with no usable interval, while that is being reported.
const FALLBACK: Duration = Duration::from_secs(10 * 60);
const USUAL_POLL: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
/// Objects made together drift apart by up to this part of their interval.
const MOST_JITTER: f64 = 0.05;

#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) interval: Duration,
    pub(super) retry: Duration,
    pub(super) poll: Duration,
    pub(super) drift: Option<Duration>,
}

fn parse(text: Option<&String>) -> Option<Duration> {
    humantime::parse_duration(text?).ok()
}

fn period(text: Option<&String>) -> Option<Duration> {
    parse(text).map(|it| if it.is_zero() { LONGEST } else { it.clamp(SHORTEST, LONGEST) })
}

impl Timing {
    pub(super) fn of(object: &StackObject) -> Self {
        let spec = object.spec.as_ref().ok();
        let interval = spec.and_then(|it| period(it.interval.as_ref())).unwrap_or(FALLBACK);
        let poll = spec.and_then(|it| parse(it.poll_interval.as_ref())).unwrap_or(USUAL_POLL);
        let drift = spec.and_then(|it| it.drift_detection.as_ref());
        let mut hasher = DefaultHasher::new();
        object.metadata.uid.hash(&mut hasher);
        let jitter = MOST_JITTER * hasher.finish() as f64 / u64::MAX as f64;
        Self {
            interval: interval.mul_f64(1.0 + jitter),
            retry: spec.and_then(|it| period(it.retry_interval.as_ref())).unwrap_or(interval),
            poll: poll.min(LONGEST_BACKOFF),
            drift: drift.map(|it| period(it.interval.as_ref()).unwrap_or(interval)),
        }
    }

    /// After calls that did not get through: quick at first, then up to the retry interval.
    pub(super) fn after_errors(&self, earlier: u32) -> Duration {
        doubled(SHORTEST, earlier).min(self.retry)
    }

    /// After failed operations, each of which may have made and removed resources.
    pub(super) fn after_failures(&self, earlier: u32) -> Duration {
        doubled(self.retry, earlier).min(self.retry.max(LONGEST_BACKOFF))
    }
}

fn doubled(first: Duration, times: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn timing(spec: serde_json::Value) -> Timing {
        Timing::of(&serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap())
    }

    #[test]
    fn pauses_double_between_their_bounds() {
        let timing = timing(json!({"interval": "1.5h", "retryInterval": "5m"}));
        let counts = [0, 1, 2, 9, u32::MAX];
        assert_eq!(counts.map(|it| timing.after_errors(it).as_secs()), [1, 2, 4, 300, 300]);
        assert_eq!(
            counts.map(|it| timing.after_failures(it).as_secs()),
            [300, 600, 1200, 3600, 3600]
        );
        assert!((5400..=5670).contains(&timing.interval.as_secs()));
    }

    #[test]
    fn no_spec_makes_a_hot_loop_or_an_overflow() {
        for text in ["0s", "1ns", "-5m", "soon", "500000000000y"] {
            let timing = timing(json!({"interval": text, "retryInterval": text}));
            for pause in [timing.interval, timing.after_errors(0), timing.after_failures(40)] {
                assert!((SHORTEST..LONGEST * 2).contains(&pause), "{text}: {pause:?}");
            }
        }
    }
}
