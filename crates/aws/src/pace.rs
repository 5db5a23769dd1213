//! How often to ask whether something has ended.

use std::time::Duration;

use tokio::time::Instant;

const QUICKEST: Duration = Duration::from_millis(200);
const SLOWEST: Duration = Duration::from_secs(5);
/// The pause is this fraction of the time since the last news. That bounds the delay added to any
/// wait at about 6%, while the number of polls grows only with the logarithm of its length.
const FRACTION: u32 = 16;

/// Paces a polling loop: quick just after news, slower the longer nothing happens.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    last_news: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self { last_news: Instant::now() }
    }
}

impl Pace {
    /// Notes that something changed, so that more is likely to.
    pub fn news(&mut self) {
        self.last_news = Instant::now();
    }

    /// How long nothing has happened.
    pub fn quiet_for(&self) -> Duration {
        self.last_news.elapsed()
    }

    /// The pause before the next poll.
    pub fn pause(&self) -> Duration {
        pause_after(self.quiet_for())
    }

    /// Sleeps until the next poll is due.
    pub async fn wait(&self) {
        tokio::time::sleep(self.pause()).await;
    }
}

fn pause_after(quiet: Duration) -> Duration {
    (quiet / FRACTION).clamp(QUICKEST, SLOWEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polls_in(seconds: u64) -> usize {
        std::iter::successors(Some(Duration::ZERO), |quiet| Some(*quiet + pause_after(*quiet)))
            .take_while(|quiet| quiet.as_secs() < seconds)
            .count()
    }

    #[test]
    fn long_waits_cost_few_polls() {
        assert!(polls_in(30) < 60, "{}", polls_in(30));
        assert!(polls_in(600) < 180, "{}", polls_in(600));
    }
}
