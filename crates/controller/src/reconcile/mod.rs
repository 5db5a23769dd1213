//! One object's task: a loop of passes.
//!
//! A pass plans with the stack engine and runs at most one step, so the next pass starts from fresh
//! inputs, exactly as one after a crash would. It holds a worker only until CloudFormation has the
//! request.

mod approval;
mod converge;
mod drift;
mod gather;
mod memory;
mod operate;
mod outputs;
mod ownership;
mod remove;
mod report;
mod setback;
mod timing;
mod values;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use keelctl_plan::Secrets;
use keelctl_stack::fields::Spec;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use self::memory::Memory;
use self::setback::{Halt, Retry, Setback};
use self::timing::{LONGEST, Timing};
use crate::api::{Key, Reason, StackObject, Status};
use crate::policy::Place;
use crate::shared::{Lane, Shared};
use crate::wakes::{Interrupted, Wakes};

/// The longest way to Ready takes five: wait, roll back, protect, update, verify.
const MOST_ROUNDS: u32 = 8;

pub(crate) struct Reconciler {
    shared: Arc<Shared>,
    key: Key,
    object: Arc<StackObject>,
    timing: Timing,
    wakes: Wakes,
    /// Only this task writes the status, so its own copy is ahead of the watch's.
    status: Status,
    written: Status,
    secrets: Secrets,
    memory: Memory,
    worker: Option<OwnedSemaphorePermit>,
}

/// When the next pass is due, if nothing wakes the task before.
enum Next {
    Now,
    After(Duration),
    Never,
}

impl Reconciler {
    pub(crate) fn new(shared: Arc<Shared>, object: Arc<StackObject>, wakes: Wakes) -> Self {
        Self {
            key: Key::of(&*object),
            timing: Timing::of(&object),
            status: object.status.clone(),
            written: object.status.clone(),
            secrets: Secrets::default(),
            memory: Memory::default(),
            worker: None,
            shared,
            object,
            wakes,
        }
    }

    pub(crate) async fn run(mut self) {
        while self.wakes.catch_up() && self.refresh() {
            // Boxed, so that a task at rest is small.
            let pause = Box::pin(self.turn()).await;
            let _ = self.wakes.clone().unless_woken(sleep(pause)).await;
        }
        self.shared.metrics.forget(&self.key);
    }

    /// Takes the newest object from the watch. False if it is gone.
    fn refresh(&mut self) -> bool {
        let newest = self.shared.objects.cached(&self.key);
        let Some(newest) = newest.filter(|it| it.metadata.uid == self.object.metadata.uid) else {
            return false;
        };
        if newest.asked() != self.object.asked() {
            (self.memory.errors, self.memory.failures) = (0, 0);
        }
        self.timing = Timing::of(&newest);
        self.object = newest;
        true
    }

    /// Makes one pass and reports it. Gives the pause before the next.
    async fn turn(&mut self) -> Duration {
        let began = Instant::now();
        let ending = AssertUnwindSafe(self.pass()).catch_unwind().await.unwrap_or_else(|_| {
            let message = "the controller hit a bug; its log says where";
            Err(Setback::new(Reason::UnexpectedStatus, Retry::Soon, message).into())
        });
        let has_failed = matches!(&ending, Err(Halt::Setback(it)) if it.retry != Retry::WhenReady);
        let is_settled = matches!(ending, Ok(Next::After(_) | Next::Never));
        let rounds = std::mem::take(&mut self.memory.rounds);
        let mut pause = match ending {
            Ok(Next::Now) => {
                self.memory.rounds = rounds.saturating_add(1);
                let excess = rounds.checked_sub(MOST_ROUNDS);
                excess.map_or(Duration::ZERO, |excess| self.timing.after_errors(excess))
            }
            Ok(Next::After(pause)) => pause,
            Ok(Next::Never) => LONGEST,
            Err(Halt::Interrupted) => Duration::ZERO,
            Err(Halt::Setback(setback)) => {
                self.report_setback(&setback);
                self.pause_after(&setback)
            }
        };
        if let Err(setback) = self.save().await {
            tracing::warn!("cannot write the status: {}", setback.message);
            pause = pause.min(self.pause_after(&setback));
        } else if is_settled {
            self.memory.errors = 0;
        }
        self.worker = None;
        self.shared.metrics.record_pass(&self.key, began.elapsed(), has_failed);
        tracing::debug!(took = ?began.elapsed(), next_in = ?pause, "pass ended");
        pause
    }

    fn pause_after(&mut self, setback: &Setback) -> Duration {
        let earlier = |count: &mut u32| std::mem::replace(count, count.saturating_add(1));
        match setback.retry {
            Retry::Soon => self.timing.after_errors(earlier(&mut self.memory.errors)),
            Retry::Later => self.timing.after_failures(earlier(&mut self.memory.failures)),
            Retry::WhenReady if setback.reason == Reason::DependencyNotReady => {
                self.shared.settings.dependency_interval.clamp(Duration::from_secs(1), LONGEST)
            }
            Retry::WhenReady | Retry::Stalled => self.timing.retry,
        }
    }

    async fn pass(&mut self) -> Result<Next, Halt> {
        let object = self.object.clone();
        if object.is_deleted() {
            return self.remove().await;
        }
        self.shared.kubernetes.set_finalizer(&object, true).await?;
        if object.is_suspended() {
            self.status.suspend_at(object.generation());
            return Ok(Next::Never);
        }
        let invalid = |why: &String| Setback::new(Reason::InvalidSpec, Retry::Stalled, why);
        self.converge(object.spec.as_ref().map_err(invalid)?).await
    }

    fn place(&self, spec: &Spec) -> Result<Place, Setback> {
        let place = self.shared.settings.policy.place(&self.key.namespace, spec);
        place.map_err(|why| Setback::new(Reason::AccessDenied, Retry::Stalled, why))
    }

    /// Waits for a worker, which is kept until the pass ends or only waits.
    async fn take_worker(&mut self, lane: Lane) -> Result<(), Interrupted> {
        self.worker = None;
        let worker = self.shared.workers(lane).acquire_owned();
        self.worker = self.wakes.clone().unless_woken(worker).await?.ok();
        Ok(())
    }
}
