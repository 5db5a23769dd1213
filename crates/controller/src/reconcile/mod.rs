//! One object's task: a loop of passes.
//!
//! A pass plans through a session and runs at most one step, so the next pass starts from fresh
//! inputs, exactly as one after a crash would. It holds a worker only until CloudFormation has the
//! request.

mod approval;
mod converge;
mod drift;
mod error;
mod gather;
mod operate;
mod outputs;
mod ownership;
mod remove;
mod report;
mod task_state;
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

use self::error::{EarlyExit, ReconcileError, Retry};
use self::task_state::TaskState;
use self::timing::{LONGEST, Timing};
use crate::api::{Key, Reason, StackObject, Status};
use crate::policy::Destination;
use crate::shared::{Queue, Shared};
use crate::triggers::{Interrupted, Triggers};

/// A long way to Ready has about ten: wait, roll back, move, import, protect, update, verify and the like.
const MOST_ROUNDS: u32 = 12;

pub(crate) struct Reconciler {
    shared: Arc<Shared>,
    key: Key,
    object: Arc<StackObject>,
    timing: Timing,
    triggers: Triggers,
    /// Only this task writes the status, so its own copy is ahead of the watch's.
    status: Status,
    written: Status,
    secrets: Secrets,
    state: TaskState,
    worker: Option<OwnedSemaphorePermit>,
}

/// When the next pass is due, if nothing wakes the task before.
enum Next {
    Now,
    After(Duration),
    Never,
}

impl Reconciler {
    pub(crate) fn new(shared: Arc<Shared>, object: Arc<StackObject>, triggers: Triggers) -> Self {
        Self {
            key: Key::of(&*object),
            timing: Timing::of(&object),
            status: object.status.clone(),
            written: object.status.clone(),
            secrets: Secrets::default(),
            state: TaskState::default(),
            worker: None,
            shared,
            object,
            triggers,
        }
    }

    pub(crate) async fn run(mut self) {
        while self.triggers.catch_up() && self.refresh() {
            // Boxed, so that a task at rest is small.
            let pause = Box::pin(self.turn()).await;
            let _ = self.triggers.clone().unless_woken(sleep(pause)).await;
        }
        self.shared.metrics.forget(&self.key);
    }

    /// Takes the newest object from the watch. False if it is gone.
    fn refresh(&mut self) -> bool {
        let newest = self.shared.objects.cached(&self.key);
        let Some(newest) = newest.filter(|it| it.metadata.uid == self.object.metadata.uid) else {
            return false;
        };
        if newest.requested() != self.object.requested() {
            (self.state.errors, self.state.failures) = (0, 0);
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
            Err(ReconcileError::new(Reason::UnexpectedStatus, Retry::Soon, message).into())
        });
        let has_failed =
            matches!(&ending, Err(EarlyExit::Error(it)) if it.retry != Retry::WhenReady);
        let is_settled = matches!(ending, Ok(Next::After(_) | Next::Never));
        let rounds = std::mem::take(&mut self.state.rounds);
        let mut pause = match ending {
            Ok(Next::Now) => {
                self.state.rounds = rounds.saturating_add(1);
                let excess = rounds.checked_sub(MOST_ROUNDS);
                excess.map_or(Duration::ZERO, |excess| self.timing.after_errors(excess))
            }
            Ok(Next::After(pause)) => pause,
            Ok(Next::Never) => LONGEST,
            Err(EarlyExit::Interrupted) => Duration::ZERO,
            Err(EarlyExit::Error(error)) => {
                self.report_error(&error);
                self.pause_after(&error)
            }
        };
        if let Err(error) = self.save().await {
            tracing::warn!("cannot write the status: {}", error.message);
            pause = pause.min(self.pause_after(&error));
        } else if is_settled {
            self.state.errors = 0;
        }
        self.worker = None;
        self.shared.metrics.record_pass(&self.key, began.elapsed(), has_failed);
        tracing::debug!(took = ?began.elapsed(), next_in = ?pause, "pass ended");
        pause
    }

    fn pause_after(&mut self, error: &ReconcileError) -> Duration {
        let earlier = |count: &mut u32| std::mem::replace(count, count.saturating_add(1));
        match error.retry {
            Retry::Soon => self.timing.after_errors(earlier(&mut self.state.errors)),
            Retry::Later => self.timing.after_failures(earlier(&mut self.state.failures)),
            Retry::WhenReady if error.reason == Reason::DependencyNotReady => {
                self.shared.settings.dependency_interval.clamp(Duration::from_secs(1), LONGEST)
            }
            Retry::WhenReady | Retry::Stalled => self.timing.retry,
        }
    }

    async fn pass(&mut self) -> Result<Next, EarlyExit> {
        let object = self.object.clone();
        if object.is_deleted() {
            return self.remove().await;
        }
        self.shared.kubernetes.set_finalizer(&object, true).await?;
        if object.is_suspended() {
            self.status.suspend_at(object.generation());
            return Ok(Next::Never);
        }
        let invalid = |why: &String| ReconcileError::new(Reason::InvalidSpec, Retry::Stalled, why);
        if let Some(reference) = &object.reference {
            let why = format!(
                "the controller does not fill in {reference}; use valueFrom, or write $${{ for that very text"
            );
            return Err(invalid(&why).into());
        }
        self.converge(object.spec.as_ref().map_err(invalid)?).await
    }

    fn destination(&self, spec: &Spec) -> Result<Destination, ReconcileError> {
        let destination = self.shared.settings.policy.destination(&self.key.namespace, spec);
        destination.map_err(|why| ReconcileError::new(Reason::AccessDenied, Retry::Stalled, why))
    }

    /// Waits for a worker, which is kept until the pass ends or only waits.
    async fn take_worker(&mut self, queue: Queue) -> Result<(), Interrupted> {
        self.worker = None;
        let worker = self.shared.workers(queue).acquire_owned();
        self.worker = self.triggers.clone().unless_woken(worker).await?.ok();
        Ok(())
    }
}
