//! Following one operation to its end, and saying what happens on the way.

use keelctl_aws::{Found, StackReason};
use keelctl_plan::{Failure, StepContext};

use crate::cause::{Cause, is_real_failure};
use crate::events::{self, Since, StackEvent};
use crate::slow_resources::SlowResources;
use crate::stack_pace::StackPace;
use crate::staging::import_hint;
use crate::stuck::own_failure;
use crate::{Deployment, LiveStack, Phase, Secrecy, StackRef, Stacks, cleanup};

/// Whether a failed resource is this step's failure, to be told the moment it is seen.
#[derive(Clone, Copy)]
pub(super) enum Alarm<'a> {
    /// At once, with the resource's place in the user's file.
    Deploying(&'a Deployment),
    AtOnce,
    Never,
}

impl<'a> Alarm<'a> {
    fn deployment(self) -> Option<&'a Deployment> {
        match self {
            Alarm::Deploying(deployment) => Some(deployment),
            Alarm::AtOnce | Alarm::Never => None,
        }
    }
}

/// How an operation ended.
pub(super) struct Ending {
    /// Unset if the stack is deleted.
    pub(super) stack: Option<LiveStack>,
    /// The resources that failed, first to last.
    pub(super) causes: Vec<Cause>,
    /// The reason that the stack gave for itself.
    reason: Option<String>,
}

impl Ending {
    pub(super) fn phase(&self) -> Phase {
        self.stack.as_ref().map_or(Phase::Deleted, |stack| stack.status.phase())
    }

    pub(super) fn failure(&self, name: &str) -> Failure {
        let status = self.stack.as_ref().map_or("deleted", |stack| stack.status.as_str());
        let Some((first, later)) = self.causes.split_first() else {
            let reason = self.reason.as_deref().unwrap_or(keelctl_aws::NO_REASON);
            let hint = StackReason(reason).hint().unwrap_or("Fix the cause and run this again.");
            return Failure::new(format!("stack {name} is {status}: {reason}")).hint(hint);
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
            [] if self.done == 0 => format!("{}in progress", self.stage),
            [] => format!("{}{} done", self.stage, self.done),
            [only] => format!("{}{only}", self.stage),
            [oldest, others @ ..] => format!("{}{oldest} and {} more", self.stage, others.len()),
        }
    }
}

impl Stacks {
    /// Waits for an operation that another run began. If that fails, the next plan deals with it.
    /// No plan can delete what its cleanup left, so that is this run's failure.
    pub(super) async fn attach(&self, stack: &StackRef, step: &StepContext) -> Result<(), Failure> {
        let ending = self.follow(stack, Since::OperationStart, step, Alarm::Never).await?;
        if ending.stack.as_ref().is_some_and(|live| live.status.is_deployed()) {
            return self.check_cleanup(&ending, false).await;
        }
        if let Some(cause) = ending.causes.first() {
            step.warn(format!(
                "the operation that was running on stack {} failed: {}",
                stack.name,
                cause.describe()
            ));
        }
        Ok(())
    }

    /// Fails if an update that CloudFormation calls a success left something that it was to delete.
    pub(super) async fn check_cleanup(&self, ending: &Ending, nests: bool) -> Result<(), Failure> {
        let updated = ending.stack.as_ref().filter(|it| it.status.as_str() == "UPDATE_COMPLETE");
        let Some(live) = updated else { return Ok(()) };
        let mut left = Vec::new();
        if !ending.causes.is_empty() {
            left = self.failed_deletions(live).await?;
        }
        if nests {
            let template = self.processed_template(&live.id, None).await?;
            let children = self.children(&live.id, &template).await?;
            left.extend(self.left_in_children(&children, live.began()).await?);
        }
        if left.is_empty() { Ok(()) } else { Err(cleanup::failure(&live.name, &left)) }
    }

    /// What to hide of a stack's reasons, beyond the values that `deployment` knows.
    async fn secrecy_of(&self, stack: &StackRef, deployment: Option<&Deployment>) -> Secrecy {
        let known = deployment.map(Deployment::known_secret_keys).unwrap_or_default();
        let live = self.describe(&stack.id).await.ok().flatten();
        let live =
            live.unwrap_or_else(|| LiveStack { id: stack.id.clone(), ..LiveStack::default() });
        self.secrecy_beyond(&live, (&known, &Default::default()))
            .await
            .unwrap_or_else(|_| Secrecy::total())
    }

    /// A rollback or a cleanup works with earlier values, which the deployment does not know.
    async fn cause_of(
        &self,
        (event, began): (&StackEvent, &StackEvent),
        stack: &StackRef,
        deployment: Option<&Deployment>,
        has_old_values: bool,
    ) -> Cause {
        let mut cause = Cause::behind(&self.aws, event, began).await;
        cause.hide(&self.secrecy_of(stack, deployment.filter(|_| !has_old_values)).await);
        if let Some(deployment) = deployment {
            deployment.secrets().hide(&mut cause.reason);
            let places = &deployment.places;
            cause.place = places.get(&cause.path).or(places.get(&event.logical_id)).cloned();
            if StackReason(&cause.reason).is_name_taken() && deployment.imports.is_empty() {
                let resource = &deployment.evaluated(self.aws.region())["Resources"][&cause.path];
                let alone = serde_json::json!({"Resources": {&cause.path: resource}});
                cause.import_hint = import_hint(&alone, &cause.reason);
            }
        }
        cause
    }

    /// The stack's own reason is told only where no resource is to blame.
    async fn conclude(&self, mut ending: Ending, stack: &StackRef, alarm: Alarm<'_>) -> Ending {
        let unexplained = |it: &&LiveStack| ending.causes.is_empty() && !it.status.is_deployed();
        let Some(live) = ending.stack.as_ref().filter(unexplained) else { return ending };
        ending.reason = ending.reason.or(live.status_reason.clone());
        if ending.reason.is_some() {
            let deployment = alarm.deployment();
            self.secrecy_of(stack, deployment).await.hide_in_stack_reason(&mut ending.reason);
            let secrets = deployment.map(Deployment::secrets).unwrap_or_default();
            ending.reason.iter_mut().for_each(|reason| secrets.hide(reason));
        }
        ending
    }

    pub(super) async fn follow(
        &self,
        stack: &StackRef,
        since: Since,
        step: &StepContext,
        alarm: Alarm<'_>,
    ) -> Result<Ending, Failure> {
        let pause = self.following.as_ref().map(|following| following.pause);
        let created = alarm.deployment().filter(|_| matches!(since, Since::Creation));
        let slow = created.map(|it| SlowResources::of(&it.evaluated(self.aws.region())));
        let pace = StackPace::expecting(slow.unwrap_or_default());
        let mut news = self.watcher.follow(&stack.id, since, pause, pace);
        self.following.iter().for_each(|following| following.began.notify_one());
        let mut ending = Ending { stack: None, causes: Vec::new(), reason: None };
        let mut activity = Activity::default();
        let mut first: Option<StackEvent> = None;
        let (mut is_cleaning_up, mut has_old_values, mut has_ended) = (false, false, false);
        let (mut was_silent, mut own_events) = (false, Vec::new());
        let mut may_have_more = created.is_some();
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
                    has_old_values |=
                        is_cleaning_up || event.status.as_str().starts_with("UPDATE_ROLLBACK");
                    own_events.push(event.clone());
                    ending.reason = own_failure(&own_events).and_then(|it| it.reason.clone());
                } else if event.status.as_str() == "DELETE_SKIPPED" {
                    let name = event.physical_id.as_deref().unwrap_or(&event.logical_id);
                    step.warn(format!(
                        "kept {} ({} {name})",
                        event.logical_id, event.resource_type
                    ));
                } else if is_real_failure(event) {
                    let cause = self
                        .cause_of((event, began), stack, alarm.deployment(), has_old_values)
                        .await;
                    // CloudFormation tries a cleanup again, so only its end tells.
                    if !matches!(alarm, Alarm::Never) && ending.causes.is_empty() && !is_cleaning_up
                    {
                        step.cause(&cause.failure(&stack.name));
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
            let is_created = |live: &LiveStack| live.status.as_str() == "CREATE_COMPLETE";
            has_ended |= created.is_some() && live.as_ref().is_some_and(is_created);
            // A creation that failed and was deleted between two polls has its cause in its events.
            if live.is_none() && !has_ended && std::mem::take(&mut may_have_more) {
                continue;
            }
            if live.as_ref().is_none_or(|live| has_ended && live.status.phase() != Phase::Busy) {
                step.status("");
                return Ok(self.conclude(Ending { stack: live, ..ending }, stack, alarm).await);
            }
            // A second silence over a stack at rest is no lag: the operation was over beforehand.
            if first.is_none()
                && live.is_some_and(|live| live.status.phase() != Phase::Busy)
                && events::newest(&self.aws, &stack.id).await?.is_some_and(|it| it.ends_operation())
                && std::mem::replace(&mut was_silent, true)
            {
                let message = format!("stack {}: another run got there first", stack.name);
                return Err(Failure::outdated(message));
            }
        }
    }
}
