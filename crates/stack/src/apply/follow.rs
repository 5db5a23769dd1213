//! Following one operation to its end, and saying what happens on the way.

use std::collections::BTreeMap;

use keelctl_aws::Found;
use keelctl_plan::{Failure, StepContext};

use crate::cause::{Cause, is_real_failure};
use crate::events::{Since, StackEvent};
use crate::{LiveStack, Phase, StackRef, Stacks};

/// Whether a failed resource is this step's failure, to be told the moment it is seen.
#[derive(Clone, Copy)]
pub(super) enum Alarm<'a> {
    /// With each resource's place in the user's file, if there is one.
    AtOnce(&'a BTreeMap<String, String>),
    Never,
}

impl Alarm<'_> {
    pub(super) const PLAIN: Alarm<'static> = Alarm::AtOnce(&BTreeMap::new());
}

/// How an operation ended.
pub(super) struct Ending {
    /// Unset if the stack is deleted.
    pub(super) stack: Option<LiveStack>,
    /// The resources that failed, first to last.
    pub(super) causes: Vec<Cause>,
    /// The first reason that the stack gave for itself, other than that a user asked.
    reason: Option<String>,
}

impl Ending {
    pub(super) fn phase(&self) -> Phase {
        self.stack.as_ref().map_or(Phase::Deleted, |stack| stack.status.phase())
    }

    pub(super) fn failure(&self, name: &str) -> Failure {
        let status = self.stack.as_ref().map_or("deleted", |stack| stack.status.as_str());
        let Some((first, later)) = self.causes.split_first() else {
            let reason = self.stack.as_ref().and_then(|stack| stack.status_reason.as_ref());
            let reason =
                self.reason.as_ref().or(reason).map_or(keelctl_aws::NO_REASON, String::as_str);
            return Failure::new(format!("stack {name} is {status}: {reason}"))
                .hint("Fix the cause and run this again.");
        };
        let mut failure = first.failure(name);
        // Later failures matter when they are what the stack is now stuck on.
        if self.stack.as_ref().is_some_and(|stack| stack.status.is_failed()) {
            for cause in later {
                failure.message += &format!("\nthen {}", cause.describe());
            }
            failure.message += &format!("\nThe stack is {status}.");
        }
        let stuck = self.causes.last().unwrap_or(first);
        match self.phase() {
            Phase::RollbackFailed => failure.hint(format!(
                "Fix what stops the rollback; the next apply finishes it and carries on. To leave that resource as it is: keelctl stack recover {name} --skip {}",
                stuck.name_for_skipping(),
            )),
            Phase::DeleteFailed => failure.hint(format!(
                "{} To keep that resource instead: keelctl stack delete {name} --retain {}",
                first.hint().unwrap_or("Remove what blocks it and run this again."),
                first.outermost(),
            )),
            _ => failure,
        }
    }
}

/// What is going on in a stack, in a few words.
#[derive(Default)]
struct Activity {
    running: Vec<String>,
    done: usize,
    stage: &'static str,
}

impl Activity {
    fn record(&mut self, event: &StackEvent) {
        let status = event.status.as_str();
        if event.is_about_stack {
            self.stage = match status {
                _ if status.contains("ROLLBACK") => "rolling back: ",
                _ if status.contains("CLEANUP") => "cleaning up: ",
                _ => "",
            };
        } else if !event.status.is_in_progress() {
            self.running.retain(|id| *id != event.logical_id);
            self.done += 1;
        } else if !self.running.contains(&event.logical_id) {
            self.running.push(event.logical_id.clone());
        }
    }

    fn describe(&self) -> String {
        match self.running.as_slice() {
            [] if self.done == 0 => format!("{}starting", self.stage),
            [] => format!("{}{} done", self.stage, self.done),
            [only] => format!("{}{only}", self.stage),
            [oldest, others @ ..] => format!("{}{oldest} and {} more", self.stage, others.len()),
        }
    }
}

impl Stacks {
    /// Waits for an operation that another run began. How it ends is for the next plan to deal with.
    pub(super) async fn attach(&self, stack: &StackRef, step: &StepContext) -> Result<(), Failure> {
        let ending = self.follow(stack, Since::OperationStart, step, Alarm::Never).await?;
        if let Some(cause) = ending.causes.first() {
            step.warn(format!(
                "the operation that was running on stack {} failed: {}",
                stack.name,
                cause.describe()
            ));
        }
        Ok(())
    }

    pub(super) async fn follow(
        &self,
        stack: &StackRef,
        since: Since,
        step: &StepContext,
        alarm: Alarm<'_>,
    ) -> Result<Ending, Failure> {
        let pause = self.following.as_ref().map(|following| following.pause);
        let mut news = self.watcher.follow(&stack.id, since, pause);
        self.following.iter().for_each(|following| following.began.notify_one());
        let mut ending = Ending { stack: None, causes: Vec::new(), reason: None };
        let mut activity = Activity::default();
        let mut first: Option<StackEvent> = None;
        let (mut is_cleaning_up, mut has_ended) = (false, false);
        step.status(activity.describe());
        loop {
            let batch =
                news.recv().await.ok_or_else(|| Failure::new("the stack watcher stopped"))?;
            let Some(events) = batch.found()? else { return Ok(ending) };
            for event in &events {
                let began = first.get_or_insert_with(|| event.clone());
                activity.record(event);
                if event.is_about_stack {
                    is_cleaning_up = event.status.as_str() == "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS";
                    let reason = event.reason.clone().filter(|reason| reason != "User Initiated");
                    ending.reason = ending.reason.take().or(reason);
                } else if event.status.as_str() == "DELETE_SKIPPED" {
                    let name = event.physical_id.as_deref().unwrap_or(&event.logical_id);
                    step.warn(format!(
                        "kept {} ({} {name})",
                        event.logical_id, event.resource_type
                    ));
                } else if is_real_failure(event) {
                    let mut cause = Cause::behind(&self.aws, event, began).await;
                    if let Alarm::AtOnce(places) = alarm {
                        cause.place = places.get(&event.logical_id).cloned();
                        // An update succeeds even if its cleanup fails.
                        if ending.causes.is_empty() && !is_cleaning_up {
                            step.cause(&cause.failure(&stack.name));
                        }
                    }
                    if !ending.causes.contains(&cause) {
                        ending.causes.push(cause);
                    }
                }
            }
            has_ended |= events.iter().any(StackEvent::ends_operation);
            if !has_ended && !events.is_empty() {
                step.status(activity.describe());
                continue;
            }
            // Events and status can each lag behind the other, and a deleted stack may say nothing.
            let live = self.describe(&stack.id).await?;
            if live.as_ref().is_none_or(|live| has_ended && live.status.phase() != Phase::Busy) {
                step.status("");
                return Ok(Ending { stack: live, ..ending });
            }
        }
    }
}
