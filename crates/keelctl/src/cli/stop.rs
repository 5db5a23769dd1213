//! Ctrl-C and `--timeout`.

use std::time::Duration;

use keelctl_plan::Stop;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::Error;

/// Tells when a run must stop. While one exists, a signal no longer ends the process by itself.
pub struct Stopper {
    interrupt: Signal,
    terminate: Signal,
    deadline: Option<Instant>,
}

impl Stopper {
    pub fn new(timeout: Option<Duration>) -> Result<Self, Error> {
        let listen = |kind| {
            signal(kind).map_err(|error| Error::new(format!("cannot listen for signals: {error}")))
        };
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        })
    }

    pub async fn interrupted(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    pub async fn stopped(&mut self) -> Stop {
        let Some(deadline) = self.deadline else {
            self.interrupted().await;
            return Stop::Interrupted;
        };
        tokio::time::timeout_at(deadline, self.interrupted())
            .await
            .map_or(Stop::TimedOut, |()| Stop::Interrupted)
    }

    /// Waits for the user, whose time does not count against the timeout.
    pub async fn awaiting_user<T>(&mut self, answer: impl Future<Output = T>) -> Result<T, Stop> {
        let asked = Instant::now();
        let answer = tokio::select! {
            answer = answer => Ok(answer),
            () = self.interrupted() => Err(Stop::Interrupted),
        };
        self.deadline = self.deadline.and_then(|deadline| deadline.checked_add(asked.elapsed()));
        answer
    }
}
