//! Writes a Shoot, and follows its operation to the end.

use std::time::Duration;

use keelctl_plan::{Failure, Pace, StepContext};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use tokio::time::Instant;

use crate::garden::{Garden, code, is_missing, with_retries};
use crate::op::{Op, Revision, Task};
use crate::shoot::{Object, Operation, Shoot};

const MANAGER: &str = "keelctl";
const CONFIRM_DELETION: &str = "confirmation.gardener.cloud/deletion";
const OPERATION: &str = "gardener.cloud/operation";
/// The generation at which an edit began to wait for the maintenance window. Gardener raises the
/// generation only when it rolls that edit out.
const DEFERRED: &str = "keelctl/deferred-v1";
/// Each status update is a new resource version, so a write may lose a few races.
const MOST_CONFLICTS: usize = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Health checks run on their own schedule, and trail the operation that they follow.
const HEALTH_GRACE: Duration = Duration::from_secs(300);

impl Op {
    /// Carries it out.
    pub async fn run(&self, context: &StepContext) -> Result<(), Failure> {
        let garden = &Garden::reconnect(&self.shoot_ref).await?;
        match &self.task {
            Task::Create(shoot) => {
                create(garden, shoot).await?;
                await_health(garden, None, HEALTH_GRACE, context).await
            }
            Task::Update { patch, revision, retry, removes_workers: _ } => {
                let before = update(garden, patch, revision).await?;
                if *retry {
                    annotate(garden, OPERATION, "retry").await?;
                }
                let failed = before.operation().filter(|_| *retry && before.has_failed()).cloned();
                await_health(garden, failed, HEALTH_GRACE, context).await?;
                if is_deferred(&before, patch) { Err(deferred(garden)) } else { Ok(()) }
            }
            Task::Check => {
                await_health(garden, None, Duration::ZERO, context).await?;
                let waits =
                    |it: Shoot| it.metadata.annotations.get(DEFERRED) == Some(&generation(&it));
                if garden.shoot().await?.is_some_and(waits) {
                    Err(deferred(garden))
                } else {
                    Ok(())
                }
            }
            Task::Delete { revision } => delete(garden, revision, context).await,
            Task::AwaitDeletion => await_deletion(garden, None, context).await,
        }
    }
}

fn outdated(garden: &Garden) -> Failure {
    Failure::outdated(format!("Shoot {} has changed since the plan was made", garden.name()))
}

fn generation(shoot: &Shoot) -> String {
    json!(shoot.metadata.generation).to_string()
}

fn is_deferred(shoot: &Shoot, patch: &Object) -> bool {
    shoot.spec.maintenance.confine_spec_update_rollout
        && patch.get("spec").is_some_and(|spec| spec["hibernation"].is_null())
}

/// An edit that waits for the maintenance window cannot be verified, because the Shoot's last
/// operation says nothing about it.
fn deferred(garden: &Garden) -> Failure {
    Failure::unverified(format!(
        "Shoot {} has its new spec, but Gardener rolls it out only in the maintenance window",
        garden.name()
    ))
    .hint("Run this again after the window, or pass --allow-unverified.")
}

async fn create(garden: &Garden, shoot: &Shoot) -> Result<(), Failure> {
    let (shoots, params) = (garden.shoots(), PatchParams::apply(MANAGER).validation_strict());
    let mut object = shoot.to_json();
    // No live object has version 1, so a Shoot that appears meanwhile is not overwritten.
    object["metadata"]["resourceVersion"] = json!("1");
    let patch = Patch::Apply(object);
    match with_retries(|| shoots.patch(garden.name(), &params, &patch)).await {
        Ok(_) => Ok(()),
        Err(error) if code(&error) == Some(409) => Err(outdated(garden)),
        Err(error) => Err(garden.failure("create", &error)),
    }
}

/// Patches the Shoot if its spec is still what the plan saw, and returns it as it was.
async fn update(garden: &Garden, patch: &Object, revision: &Revision) -> Result<Shoot, Failure> {
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    let (shoots, params) = (garden.shoots(), params.validation_strict());
    for _ in 0..MOST_CONFLICTS {
        let Some(live) = garden.shoot().await?.filter(|live| Revision::of(live) == *revision)
        else {
            break;
        };
        let (waits, mut patch) = (is_deferred(&live, patch), json!(patch));
        if waits {
            patch["metadata"]["annotations"][DEFERRED] = generation(&live).into();
        }
        patch["metadata"]["resourceVersion"] = json!(live.metadata.resource_version);
        let patch = Patch::Merge(patch);
        match with_retries(|| shoots.patch(garden.name(), &params, &patch)).await {
            Ok(_) => return Ok(live),
            Err(error) if code(&error) == Some(409) => {}
            Err(error) => return Err(garden.failure("update", &error)),
        }
    }
    Err(outdated(garden))
}

async fn annotate(garden: &Garden, key: &str, value: &str) -> Result<(), Failure> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
    let (shoots, params) = (garden.shoots(), PatchParams::default());
    let reply = with_retries(|| shoots.patch(garden.name(), &params, &patch)).await;
    reply.map(drop).map_err(|error| garden.failure("annotate", &error))
}

async fn delete(
    garden: &Garden,
    revision: &Revision,
    context: &StepContext,
) -> Result<(), Failure> {
    let Some(live) = garden.shoot().await? else { return Ok(()) };
    if Revision::of(&live) != *revision {
        return Err(outdated(garden));
    }
    if !live.is_deleting() {
        annotate(garden, CONFIRM_DELETION, "true").await?;
        let only_this = Preconditions { uid: Some(revision.uid.clone()), resource_version: None };
        let (shoots, params) = (garden.shoots(), DeleteParams::default().preconditions(only_this));
        match with_retries(|| shoots.delete(garden.name(), &params)).await {
            Err(error) if !is_missing(&error, garden.name()) => {
                return Err(garden.failure("delete", &error));
            }
            _ => {}
        }
    } else if live.has_failed() {
        annotate(garden, OPERATION, "retry").await?;
    }
    await_deletion(garden, live.status.last_operation, context).await
}

/// Polls a Shoot, and reports its progress.
struct Follower<'a> {
    garden: &'a Garden,
    context: &'a StepContext,
    /// An operation from before our write, which says nothing about it.
    earlier: Option<Operation>,
    pace: Pace,
    warned_of: Vec<String>,
}

impl<'a> Follower<'a> {
    fn new(garden: &'a Garden, earlier: Option<Operation>, context: &'a StepContext) -> Self {
        Self {
            garden,
            context,
            earlier,
            pace: Pace::slowing_to(LONGEST_PAUSE),
            warned_of: Vec::new(),
        }
    }

    /// The Shoot as it is now, or the failure of its operation.
    async fn look(&mut self) -> Result<Option<Shoot>, Failure> {
        let Some(shoot) = self.garden.shoot().await? else { return Ok(None) };
        let Some(operation) = shoot.operation().filter(|it| Some(*it) != self.earlier.as_ref())
        else {
            self.context.status("waiting for Gardener to start");
            return Ok(Some(shoot));
        };
        self.earlier = None;
        let (kind, errors) = (&operation.kind, shoot.errors());
        if shoot.has_failed() {
            let name = self.garden.name();
            return Err(Failure::new(format!(
                "{kind} of Shoot {name} failed: {}",
                errors.join("; ")
            ))
            .hint("Remove the cause, then run this again: it asks Gardener to retry."));
        }
        self.context.status(format!("{kind} {}%: {}", operation.progress, operation.description));
        for error in errors {
            if !self.warned_of.contains(&error) {
                self.context.warn(format!("Gardener tries again after: {error}"));
                self.warned_of.push(error);
            }
        }
        Ok(Some(shoot))
    }
}

async fn await_health(
    garden: &Garden,
    earlier: Option<Operation>,
    grace: Duration,
    context: &StepContext,
) -> Result<(), Failure> {
    let name = garden.name();
    let mut follower = Follower::new(garden, earlier, context);
    let mut unhealthy_since = None;
    while let Some(shoot) = follower.look().await?.filter(|shoot| !shoot.is_deleting()) {
        if shoot.has_succeeded() {
            let issues = shoot.issues().join("; ");
            if issues.is_empty() {
                return Ok(());
            }
            let grace = if shoot.is_only_progressing() { HEALTH_GRACE } else { grace };
            if unhealthy_since.get_or_insert_with(Instant::now).elapsed() >= grace {
                return Err(Failure::new(format!("Shoot {name} is not healthy: {issues}"))
                    .hint("Remove the cause, then run this again."));
            }
            context.status(issues);
        }
        follower.pace.wait().await;
    }
    Err(Failure::new(format!("someone else has deleted Shoot {name}")).hint("Plan again."))
}

async fn await_deletion(
    garden: &Garden,
    earlier: Option<Operation>,
    context: &StepContext,
) -> Result<(), Failure> {
    let mut follower = Follower::new(garden, earlier, context);
    while follower.look().await?.is_some_and(|shoot| shoot.is_deleting()) {
        follower.pace.wait().await;
    }
    Ok(())
}
