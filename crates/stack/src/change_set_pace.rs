//! When to look at a change set that CloudFormation is still working out.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// An emulator is done by now, and a failed change set of AWS's may be.
const FIRST_LOOK: Duration = Duration::from_millis(50);
/// Otherwise AWS takes some seconds.
const LEAST_TIME: Duration = Duration::from_secs(1);
/// The pause for each change set that is awaited, so that a region's looks do not grow with them.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// In a long wait, the pause is this fraction of it.
const FRACTION: u32 = 8;

/// Paces the waits of one region. Each wait subscribes to the channel, which counts them.
#[derive(Clone, Default)]
pub(crate) struct ChangeSetPace(watch::Sender<()>);

impl ChangeSetPace {
    /// Calls `look` until it gives a value or fails.
    pub(crate) async fn poll<T, E, F>(&self, is_new: bool, look: impl Fn() -> F) -> Result<T, E>
    where
        F: Future<Output = Result<Option<T>, E>>,
    {
        let (began, _counted) = (Instant::now(), self.0.subscribe());
        if is_new {
            sleep(FIRST_LOOK).await;
        }
        loop {
            if let Some(value) = look().await? {
                return Ok(value);
            }
            sleep(pause(began.elapsed(), self.0.receiver_count())).await;
        }
    }
}

fn pause(age: Duration, awaited: usize) -> Duration {
    let shared = PAUSE_FOR_EACH.saturating_mul(awaited.try_into().unwrap_or(u32::MAX));
    shared.max(LEAST_TIME.saturating_sub(age)).max(age / FRACTION).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of the looks at a change set that takes `seconds`, in milliseconds.
    fn looks(awaited: usize, seconds: u64) -> Vec<u128> {
        let next = |age: &Duration| (age.as_secs() < seconds).then(|| *age + pause(*age, awaited));
        std::iter::successors(Some(FIRST_LOOK), next).map(|age| age.as_millis()).collect()
    }

    #[test]
    fn one_is_watched_closely_and_many_take_few_looks_each() {
        assert_eq!(looks(1, 2), [50, 1000, 1400, 1800, 2200]);
        assert_eq!(looks(100, 5), [50, 3050, 6050]);
        assert!(looks(1, 120).len() < 60);
    }
}
