//! How an object's task learns that there is news.

use tokio::sync::watch;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counts {
    edits: u64,
    others: u64,
}

/// Dropping it tells the task to stop.
pub(crate) struct Trigger(watch::Sender<Counts>);

#[derive(Clone)]
pub(crate) struct Triggers {
    counts: watch::Receiver<Counts>,
    seen: Counts,
}

/// A wait was given up, because there is news or the task is to stop.
pub(crate) struct Interrupted;

pub(crate) fn channel() -> (Trigger, Triggers) {
    let (sender, counts) = watch::channel(Counts::default());
    (Trigger(sender), Triggers { counts, seen: Counts::default() })
}

impl Trigger {
    /// The object itself asks for something else.
    pub(crate) fn edited(&self) {
        self.0.send_modify(|counts| counts.edits += 1);
    }

    /// Its source, or an object that it needs, has changed.
    pub(crate) fn nudge(&self) {
        self.0.send_modify(|counts| counts.others += 1);
    }
}

impl Triggers {
    /// Takes note of all news so far. False if the task is to stop.
    pub(crate) fn catch_up(&mut self) -> bool {
        self.seen = *self.counts.borrow();
        !self.is_stopped()
    }

    fn is_stopped(&self) -> bool {
        self.counts.has_changed().is_err()
    }

    /// Fails if the object was edited, or the task is to stop.
    pub(crate) fn check_unedited(&self) -> Result<(), Interrupted> {
        let is_edited = self.counts.borrow().edits != self.seen.edits;
        if is_edited || self.is_stopped() { Err(Interrupted) } else { Ok(()) }
    }

    /// Waits until [`Wakes::check_unedited`] would fail.
    pub(crate) async fn edited(mut self) {
        let _ = self.counts.wait_for(|counts| counts.edits != self.seen.edits).await;
    }

    /// Waits for `work`, unless there is any news first.
    pub(crate) async fn unless_woken<T>(
        mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupted> {
        let woken = async { drop(self.counts.wait_for(|counts| *counts != self.seen).await) };
        tokio::select! {
            biased;
            () = woken => Err(Interrupted),
            done = work => Ok(done),
        }
    }
}
