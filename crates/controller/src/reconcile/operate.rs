//! Running the first step of a plan, with the reconciler as the session's operator.

use std::sync::Arc;

use keelctl_plan::{Consent, Event, Failure, FailureKind, Origin, Progress, Stop};
use keelctl_session::{Error, Operator, Plan, Run};
use keelctl_stack::{Base, Following, LiveStack, StackOp, Stacks};
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Reconciler;
use super::error::{EarlyExit, ReconcileError, Retry, in_time};
use crate::api::{Reason, State};
use crate::events::Severity;

struct Relay(UnboundedSender<Event>);

impl Progress for Relay {
    fn report(&self, event: Event) {
        if matches!(event, Event::Cause { .. } | Event::Warning { .. }) {
            let _ = self.0.send(event);
        }
    }
}

/// What is being done, and the reason that its failure will have.
fn describe(op: &StackOp) -> (&'static str, Reason) {
    match op {
        StackOp::Deploy(it) if it.base == Base::Absent => {
            ("creating", Reason::UnrecoverableStackFailure)
        }
        StackOp::Deploy(_) => ("updating", Reason::ChangeSetFailed),
        StackOp::MakeBucket(_) => ("making the bucket for", Reason::TemplateUploadFailed),
        StackOp::Adopt { .. } => ("adopting", Reason::OwnershipConflict),
        StackOp::SetPolicy { .. } => ("setting the policy of", Reason::ChangeSetFailed),
        StackOp::Refactor(_) => ("moving resources into", Reason::ChangeSetFailed),
        StackOp::Delete(_) => ("deleting", Reason::UnrecoverableStackFailure),
        StackOp::Recover { .. } => ("rolling back", Reason::StackRollbackFailed),
        StackOp::Follow(_) => ("waiting for the running operation of", Reason::ChangeSetFailed),
        StackOp::Protect { .. } => {
            ("setting the termination protection of", Reason::ChangeSetFailed)
        }
    }
}

/// Oversees one step of a plan that the reconciler has reviewed already.
struct StepOperator<'a> {
    reconciler: &'a mut Reconciler,
    consent: Consent,
    /// The reason that a failure of the step will have.
    reason: Reason,
    following: &'a Following,
    relay: Arc<Relay>,
    events: UnboundedReceiver<Event>,
    /// Whether CloudFormation has the request.
    is_waiting: bool,
}

impl Operator for StepOperator<'_> {
    async fn review(&mut self, _: &Plan) -> Result<Consent, Error> {
        Ok(self.consent.clone())
    }

    fn has_paused(&self) -> bool {
        false
    }

    fn progress(&mut self) -> Arc<dyn Progress> {
        self.relay.clone()
    }

    /// Reports the step's events until an edit or a shutdown ends the wait.
    async fn stopped(&mut self) -> Stop {
        loop {
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => self.reconciler.relay(event, self.reason).await,
                () = self.following.began.notified(), if !self.is_waiting => {
                    (self.is_waiting, self.reconciler.worker) = (true, None);
                }
                // Not before: a request that is cut off could land after the next pass has looked.
                () = self.reconciler.triggers.clone().edited(), if self.is_waiting => return Stop::Interrupted,
            }
        }
    }
}

impl Reconciler {
    /// How this object's operations are followed. Give it to the session, and to [`Self::operate`].
    pub(super) fn following(&self) -> Arc<Following> {
        Arc::new(Following { pause: self.timing.poll, began: Notify::new() })
    }

    /// Runs the first step of `plan` to its end. An edit or a shutdown ends the wait, but not the
    /// operation.
    pub(super) async fn operate(
        &mut self,
        (api, following): (&Stacks, &Following),
        run: &mut Run,
        mut plan: Plan,
        consent: Consent,
    ) -> Result<(), EarlyExit> {
        let Some(op) = plan.stack_ops().first().copied() else { return Ok(()) };
        let (doing, reason) = describe(op);
        let keeps_resources = matches!(
            op,
            StackOp::MakeBucket(_) | StackOp::Adopt { .. } | StackOp::SetPolicy { .. }
        );
        let (deploys, only_waits) = (op.deployment().is_some(), matches!(op, StackOp::Follow(_)));
        let change_set = in_time(run.stage(&mut plan)).await??;
        if deploys {
            let Some(change_set) = &change_set else { return Ok(()) };
            self.status.last_attempted_change_set = Some(change_set.clone());
            self.state.knows_ending = false;
        }
        let name = self.object.stack_name().to_owned();
        self.report(State::Progressing, Reason::Progressing, &format!("{doing} stack {name}"));
        if !keeps_resources {
            self.status.drift = None;
        }
        self.state.evaluation = None;
        self.save().await?;

        let (relay, events) = unbounded_channel();
        let relay = Arc::new(Relay(relay));
        let mut operator = StepOperator {
            reconciler: self,
            consent,
            reason,
            following,
            relay,
            events,
            is_waiting: false,
        };
        let result = run.apply_first_step(plan, &mut operator).await;
        let mut events = operator.events;
        while let Ok(event) = events.try_recv() {
            self.relay(event, reason).await;
        }

        let failure = match result {
            Ok(()) => None,
            Err(Error::Steps { failed, .. }) => failed.into_iter().next(),
            Err(Error::Stopped { .. }) => return Err(EarlyExit::Interrupted),
            Err(error) => return Err(error.into()),
        };
        let Some((_, failure)) = failure else {
            self.state.knows_ending |= !only_waits;
            if deploys {
                self.status.last_applied_change_set = change_set;
            }
            return Ok(());
        };
        if failure.kind != FailureKind::Error {
            return Err(
                ReconcileError::new(Reason::ChangeSetFailed, Retry::Soon, failure.message).into()
            );
        }
        if failure.origin == Origin::Upload {
            let message =
                [Some(failure.message), failure.hint].into_iter().flatten().collect::<Vec<_>>();
            return Err(ReconcileError::new(
                Reason::TemplateUploadFailed,
                Retry::Soon,
                message.join("\n"),
            )
            .into());
        }
        if failure.origin != Origin::Work {
            return Err(failure.into());
        }
        let live = api.describe(&name).await?;
        self.state.knows_ending = true;
        Err(ReconcileError::of_operation(live.as_ref(), failure).into())
    }

    async fn relay(&mut self, event: Event, reason: Reason) {
        match event {
            // The rollback may take long, and the cause is known now.
            Event::Cause { failure, .. } => {
                self.report(State::Retrying, reason, &failure.message);
                // The end of the pass tries again.
                let _ = self.save().await;
            }
            Event::Warning { text, .. } => self.tell(Severity::Info, "Notice", &text),
            _ => {}
        }
    }

    /// Why the last operation of `live` failed, when no step of this process saw it.
    pub(super) async fn explain(&mut self, api: &Stacks, live: &LiveStack) -> ReconcileError {
        let cause = match api.explain(live).await {
            Ok(causes) => causes.first().map(|cause| cause.describe()),
            Err(failure) => return failure.into(),
        };
        self.state.knows_ending = true;
        let cause = cause.or_else(|| live.shown_reason());
        let cause = cause.as_deref().unwrap_or(keelctl_aws::NO_REASON);
        ReconcileError::of_operation(
            Some(live),
            Failure::new(format!("stack {} is {}: {cause}", live.name, live.status)),
        )
    }
}
