//! Writes a Shoot, and follows its operation to the end.

use std::collections::BTreeSet;
use std::time::Duration;

use keelctl_plan::{Failure, Pace, StepContext};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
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

/// One step at work on a Shoot.
struct Job<'a> {
    garden: Garden,
    context: &'a StepContext,
    /// An operation from before our write, which says nothing about that write.
    earlier: Option<Operation>,
    warned_of: BTreeSet<String>,
}

impl Op {
    /// Carries it out.
    pub async fn run(&self, context: &StepContext) -> Result<(), Failure> {
        let garden = Garden::reconnect(&self.shoot_ref).await?;
        let mut job = Job { garden, context, earlier: None, warned_of: BTreeSet::new() };
        match &self.task {
            Task::Create(shoot) => job.create(shoot).await,
            Task::Update { patch, revision, retry, removes_workers: _ } => {
                let before = job.update(patch, revision).await?;
                if *retry {
                    job.annotate(OPERATION, "retry").await?;
                    job.earlier = before.operation().filter(|_| before.has_failed()).cloned();
                }
                job.await_health(HEALTH_GRACE).await?;
                job.fail_if_deferred(is_deferred(&before, patch))
            }
            Task::Check => {
                job.await_health(Duration::ZERO).await?;
                let waits =
                    |it: Shoot| it.metadata.annotations.get(DEFERRED) == Some(&generation(&it));
                job.fail_if_deferred(job.garden.shoot().await?.is_some_and(waits))
            }
            Task::Delete { revision } => job.delete(revision).await,
            Task::AwaitDeletion => job.await_deletion().await,
        }
    }
}

fn generation(shoot: &Shoot) -> String {
    shoot.metadata.generation.to_string()
}

fn is_deferred(shoot: &Shoot, patch: &Object) -> bool {
    shoot.spec.maintenance.confine_spec_update_rollout
        && patch.get("spec").is_some_and(|spec| spec["hibernation"].is_null())
}

impl Job<'_> {
    fn outdated(&self) -> Failure {
        Failure::outdated(format!(
            "Shoot {} has changed since the plan was made",
            self.garden.name()
        ))
    }

    /// An edit that waits for the maintenance window cannot be verified, because the Shoot's last
    /// operation says nothing about it.
    fn fail_if_deferred(&self, is_deferred: bool) -> Result<(), Failure> {
        let name = self.garden.name();
        let message = format!(
            "Shoot {name} has its new spec, but Gardener rolls it out only in the maintenance window"
        );
        let hint = "Run this again after the window, or pass --allow-unverified.";
        if is_deferred { Err(Failure::unverified(message).hint(hint)) } else { Ok(()) }
    }

    async fn patch(&self, params: PatchParams, patch: Patch<Value>) -> kube::Result<()> {
        let shoots = self.garden.shoots();
        with_retries(|| shoots.patch(self.garden.name(), &params, &patch)).await.map(drop)
    }

    async fn create(&mut self, shoot: &Shoot) -> Result<(), Failure> {
        let mut object = shoot.to_json();
        // No live object has version 1, so a Shoot that appears meanwhile is not overwritten.
        object["metadata"]["resourceVersion"] = json!("1");
        match self
            .patch(PatchParams::apply(MANAGER).validation_strict(), Patch::Apply(object))
            .await
        {
            Ok(()) => self.await_health(HEALTH_GRACE).await,
            Err(error) if code(&error) == Some(409) => Err(self.outdated()),
            Err(error) => Err(self.garden.failure("create", &error)),
        }
    }

    /// Patches the Shoot if its spec is still what the plan saw, and returns it as it was.
    async fn update(&self, patch: &Object, revision: &Revision) -> Result<Shoot, Failure> {
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..Default::default() };
        for _ in 0..MOST_CONFLICTS {
            let live = self.garden.shoot().await?.filter(|live| Revision::of(live) == *revision);
            let live = live.ok_or_else(|| self.outdated())?;
            let (waits, mut patch) = (is_deferred(&live, patch), json!(patch));
            if waits {
                patch["metadata"]["annotations"][DEFERRED] = generation(&live).into();
            }
            patch["metadata"]["resourceVersion"] = json!(live.metadata.resource_version);
            match self.patch(params.clone().validation_strict(), Patch::Merge(patch)).await {
                Ok(()) => return Ok(live),
                Err(error) if code(&error) == Some(409) => {}
                Err(error) => return Err(self.garden.failure("update", &error)),
            }
        }
        Err(self.outdated())
    }

    async fn annotate(&self, key: &str, value: &str) -> Result<(), Failure> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        let reply = self.patch(PatchParams::default(), patch).await;
        reply.map_err(|error| self.garden.failure("annotate", &error))
    }

    async fn delete(&mut self, revision: &Revision) -> Result<(), Failure> {
        let (garden, name) = (&self.garden, self.garden.name());
        let Some(live) = garden.shoot().await? else { return Ok(()) };
        if Revision::of(&live) != *revision {
            return Err(self.outdated());
        }
        if !live.is_deleting() {
            self.annotate(CONFIRM_DELETION, "true").await?;
            let this = Preconditions { uid: Some(revision.uid.clone()), resource_version: None };
            let (shoots, params) = (garden.shoots(), DeleteParams::default().preconditions(this));
            let reply = with_retries(|| shoots.delete(name, &params)).await;
            if let Some(error) = reply.err().filter(|error| !is_missing(error, name)) {
                return Err(garden.failure("delete", &error));
            }
        } else if live.has_failed() {
            self.annotate(OPERATION, "retry").await?;
        }
        self.earlier = live.status.last_operation;
        self.await_deletion().await
    }

    /// Reads the Shoot and reports its progress. It fails if Gardener has given up.
    async fn look(&mut self) -> Result<Option<Shoot>, Failure> {
        let Some(shoot) = self.garden.shoot().await? else { return Ok(None) };
        let Some(operation) = shoot.operation().filter(|it| Some(*it) != self.earlier.as_ref())
        else {
            self.context.status("waiting for Gardener to start");
            return Ok(Some(shoot));
        };
        self.earlier = None;
        let (name, kind, errors) = (self.garden.name(), &operation.kind, shoot.errors());
        if shoot.has_failed() {
            return Err(Failure::new(format!(
                "{kind} of Shoot {name} failed: {}",
                errors.join("; ")
            ))
            .hint("Remove the cause, then run this again: it asks Gardener to retry."));
        }
        self.context.status(format!("{kind} {}%: {}", operation.progress, operation.description));
        for error in errors.into_iter().filter(|error| self.warned_of.insert(error.clone())) {
            self.context.warn(format!("Gardener tries again after: {error}"));
        }
        Ok(Some(shoot))
    }

    async fn await_health(&mut self, grace: Duration) -> Result<(), Failure> {
        let name = self.garden.name().to_owned();
        let (pace, mut unhealthy_since) = (Pace::slowing_to(LONGEST_PAUSE), None);
        while let Some(shoot) = self.look().await?.filter(|shoot| !shoot.is_deleting()) {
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
                self.context.status(issues);
            }
            pace.wait().await;
        }
        Err(Failure::new(format!("someone else has deleted Shoot {name}")).hint("Plan again."))
    }

    async fn await_deletion(&mut self) -> Result<(), Failure> {
        let pace = Pace::slowing_to(LONGEST_PAUSE);
        while self.look().await?.is_some_and(|shoot| shoot.is_deleting()) {
            pace.wait().await;
        }
        Ok(())
    }
}
