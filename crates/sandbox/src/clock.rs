//! Simulated time. Deadlines are wall-clock instants, so they outlive the process that set them.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(i64);

impl Time {
    pub fn wall() -> Time {
        Time(Timestamp::now().as_microsecond())
    }

    pub fn millis(self) -> i64 {
        self.0 / 1000
    }

    /// The form of the JSON protocols.
    pub fn epoch(self) -> f64 {
        self.millis() as f64 / 1000.0
    }

    /// The form of the XML protocols.
    pub fn iso(self) -> String {
        format!("{:.3}", self.timestamp())
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

/// Makes each piece of work take from half to three times its usual time.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variation {
    seed: u32,
    /// One series for each usual time, so that two tools meet the same durations although they
    /// work in different orders.
    #[serde(skip)]
    series: HashMap<u32, StdRng>,
}

impl Variation {
    fn factor(&mut self, seconds: u32) -> f64 {
        let seed = u64::from(self.seed) << 32 | u64::from(seconds);
        let series = self.series.entry(seconds).or_insert_with(|| StdRng::seed_from_u64(seed));
        series.random_range(0.5_f64.ln()..3.0_f64.ln()).exp()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Clock {
    pub now: Time,
    alarms: BTreeSet<Time>,
    #[serde(skip)]
    pub scale: f64,
    #[serde(skip)]
    pub variation: Option<Variation>,
}

impl Clock {
    /// The instant at which something that takes AWS `seconds` is done. The world will stop there.
    pub fn after(&mut self, seconds: u32) -> Time {
        let factor = self.variation.as_mut().map_or(1.0, |it| it.factor(seconds));
        self.after_micros((f64::from(seconds) * factor * self.scale * 1e6) as i64)
    }

    /// The same for a timer, such as a timeout, which does not vary.
    pub fn after_exactly(&mut self, seconds: u32) -> Time {
        self.after_micros((f64::from(seconds) * self.scale * 1e6) as i64)
    }

    /// The same for a wait that the time scale does not shorten.
    pub fn after_unscaled(&mut self, wait: Duration) -> Time {
        self.after_micros(wait.as_micros() as i64)
    }

    fn after_micros(&mut self, micros: i64) -> Time {
        let due = Time(self.now.0.saturating_add(micros.max(1)));
        self.alarms.insert(due);
        due
    }

    pub fn reached(&self, due: Time) -> bool {
        due <= self.now
    }

    /// Moves to the next alarm and returns true, or to `limit` if there is none before it.
    pub fn step(&mut self, limit: Time) -> bool {
        let alarm = self.alarms.first().copied().filter(|due| *due <= limit);
        if alarm.is_some() {
            self.alarms.pop_first();
        }
        self.now = self.now.max(alarm.unwrap_or(limit));
        alarm.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stops_at_each_alarm_in_order_and_never_goes_back() {
        let mut clock = Clock { scale: 0.001, ..Clock::default() };
        let (late, early) = (clock.after(9), clock.after(2));
        assert!(clock.step(Time(5_000)));
        assert_eq!(clock.now, early);
        assert!(!clock.step(Time(5_000)));
        assert!(!clock.reached(late));
        assert!(!clock.step(Time(0)));
        assert_eq!(clock.now, Time(5_000));
    }

    #[test]
    fn work_varies_by_the_seed_alone_and_timers_do_not() {
        let durations = |seed, other_work| {
            let variation = Some(Variation { seed, series: HashMap::new() });
            let mut clock = Clock { scale: 1e-6, variation, ..Clock::default() };
            clock.after(other_work);
            assert_eq!(clock.after_exactly(1000), Time(1000));
            Vec::from_iter((0..200).map(|_| clock.after(1000).0))
        };
        let all = durations(1, 5);
        assert!((500..550).contains(all.iter().min().unwrap()));
        assert!((2700..3000).contains(all.iter().max().unwrap()));
        assert_eq!(all, durations(1, 7));
        assert_ne!(all, durations(2, 5));
    }
}
