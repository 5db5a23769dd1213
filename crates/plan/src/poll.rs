//! Waiting for the cloud: the one polling loop, the one retry, and the pace of both.
//!
//! A state machine that keeps state between its looks, such as a roll, calls [`Pace::wait`] itself.

use std::time::Duration;

use tokio::time::Instant;

const QUICKEST: Duration = Duration::from_millis(200);
/// Most of what AWS does takes seconds or tens of seconds, and may end at any moment of those.
const STEADY: Duration = Duration::from_millis(900);
const SLOWEST: Duration = Duration::from_secs(10);
/// In a long wait, the pause is this fraction of the time since the last news. That adds at most 4%
/// to the wait, while the number of polls grows only with the logarithm of its length.
const FRACTION: u32 = 24;

/// Paces a polling loop: quick at first, then steady, then slower the longer nothing happens.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    began: Instant,
    last_news: Instant,
    steady: Duration,
    slowest: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { began: Instant::now(), last_news: Instant::now(), steady: STEADY, slowest: SLOWEST }
    }
}

impl Pace {
    /// For what is over within a few seconds as a rule, such as waiting for a lock.
    pub fn brisk() -> Self {
        Self { steady: STEADY / 3, ..Self::default() }
    }

    /// For a look that costs much, such as starting a program: it slows to one every `pause`.
    pub fn slowing_to(pause: Duration) -> Self {
        Self { steady: pause, slowest: pause.max(QUICKEST), ..Self::default() }
    }

    /// The same pace, with this for its steady pause.
    pub fn settling_at(self, steady: Duration) -> Self {
        Self { steady, ..self }
    }

    /// Calls `look` until it gives a value or fails. It is told how long the wait has lasted.
    pub async fn poll<T, E, F>(self, mut look: impl FnMut(Duration) -> F) -> Result<T, E>
    where
        F: Future<Output = Result<Option<T>, E>>,
    {
        loop {
            if let Some(value) = look(self.quiet_for()).await? {
                return Ok(value);
            }
            self.wait().await;
        }
    }

    /// Calls `send` again while `is_passing` says so of its error, until the pauses add up to
    /// `patience`. The calls themselves do not count, so one that hangs is still repeated.
    pub async fn retry<T, E, F>(
        self,
        patience: Duration,
        is_passing: impl Fn(&E) -> bool,
        send: impl Fn() -> F,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut paused = Duration::ZERO;
        loop {
            match send().await {
                Err(error) if paused < patience && is_passing(&error) => paused += self.pause(),
                result => return result,
            }
            self.wait().await;
        }
    }

    /// Notes that something changed, so that more is likely to at once.
    pub fn news(&mut self) {
        self.began = Instant::now();
        self.progress();
    }

    /// Notes that something changed, though not so that the end is near.
    pub fn progress(&mut self) {
        self.last_news = Instant::now();
    }

    /// How long nothing has happened.
    pub fn quiet_for(&self) -> Duration {
        self.last_news.elapsed()
    }

    /// The pause before the next poll.
    pub fn pause(&self) -> Duration {
        self.pause_after(self.began.elapsed(), self.quiet_for())
    }

    /// Sleeps until the next poll is due.
    pub async fn wait(&self) {
        tokio::time::sleep(self.pause()).await;
    }

    fn pause_after(&self, age: Duration, quiet: Duration) -> Duration {
        age.min(self.steady).max(quiet / FRACTION).clamp(QUICKEST, self.slowest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polls_in(seconds: u64) -> usize {
        let next = |quiet: &Duration| Some(*quiet + Pace::default().pause_after(*quiet, *quiet));
        std::iter::successors(Some(Duration::ZERO), next)
            .take_while(|quiet| quiet.as_secs() < seconds)
            .count()
    }

    #[test]
    fn long_waits_cost_few_polls() {
        assert!(polls_in(30) < 40, "{}", polls_in(30));
        assert!(polls_in(600) < 130, "{}", polls_in(600));
    }
}
