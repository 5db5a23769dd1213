//! Creating or updating a stack through a change set.

use keelctl_aws::Service::CloudFormation;
use keelctl_plan::{Failure, FailureKind, Input, Outputs, Secret, StepContext, digest, listed};

use super::follow::Alarm;
use crate::change_set::{ChangeSet, State, is_rejected};
use crate::events::{self, Since};
use crate::race::current_base;
use crate::{Base, Deployment, Effect, LiveStack, Parameter, Phase, StackRef, Stacks};

impl Stacks {
    /// Creates or updates a stack, and gives its outputs.
    pub async fn deploy(
        &self,
        deployment: &Deployment,
        step: &StepContext,
    ) -> Result<Outputs, Failure> {
        let deployment = &with_inputs(deployment, step)?;
        step.status(if deployment.artifacts.is_empty() {
            "making a change set"
        } else {
            "uploading, and making a change set"
        });
        let live = self.describe(&deployment.name).await?;
        let is_this = |live: &&LiveStack| {
            live.status.phase() != Phase::Empty
                && live.change_set.as_ref().is_some_and(|arn| deployment.is_carried_by(arn))
        };
        // Another run of the same edit got there first, and its outcome is this one's.
        if let Some(live) = live.as_ref().filter(is_this) {
            return self.finish(deployment, &live.reference(), Since::OperationStart, step).await;
        }
        let base = current_base(deployment, live.as_ref())?;
        self.check_external_values(deployment).await?;
        let change_set = self.change_set(deployment, &base, "apply").await;
        if is_rejected(&change_set) && base == Base::Absent {
            self.remove_if_empty(&deployment.name).await;
        }
        let change_set = change_set?;
        let stack = StackRef { name: deployment.name.clone(), id: change_set.stack_id.clone() };
        let since = match change_set.state {
            State::Empty => {
                step.status("no changes");
                return Ok(live.map(|live| live.outputs).unwrap_or_default());
            }
            State::Executed => Since::OperationStart,
            _ => {
                self.check_effects(deployment, &change_set).await?;
                let is_protected = live.is_some_and(|live| live.protected == Some(true));
                match self.execute(deployment, &change_set, &stack, is_protected).await {
                    Ok(since) => since,
                    Err(failure) => {
                        return Err(self.give_up(deployment, &change_set, failure).await);
                    }
                }
            }
        };
        self.finish(deployment, &stack, since, step).await
    }

    /// Stops if a value of this region is no longer the one that the plan showed.
    async fn check_external_values(&self, deployment: &Deployment) -> Result<(), Failure> {
        for (reading, shown) in &deployment.shown_values {
            if reading.region == self.aws.region()
                && self.read(&reading.place).await?.as_ref() != Some(shown)
            {
                let name = &deployment.name;
                let message = format!("stack {name}: {reading} has changed since the plan");
                return Err(Failure::outdated(message));
            }
        }
        Ok(())
    }

    async fn finish(
        &self,
        deployment: &Deployment,
        stack: &StackRef,
        since: Since,
        step: &StepContext,
    ) -> Result<Outputs, Failure> {
        let ending = self.follow(stack, since, step, Alarm::Deploying(deployment)).await?;
        let Some(live) = ending.stack.as_ref().filter(|live| live.status.is_deployed()) else {
            return Err(ending.failure(&stack.name));
        };
        self.check_cleanup(&ending, deployment.may_nest).await?;
        Ok(live.outputs.clone())
    }

    /// Clears up after a change set that could not be executed, and says why it could not.
    async fn give_up(
        &self,
        deployment: &Deployment,
        change_set: &ChangeSet,
        failure: Failure,
    ) -> Failure {
        let failure = self.blame_race(deployment, failure).await;
        // With no reply, the request may yet arrive. CloudFormation then refuses the deletion.
        if deployment.base == Base::Absent
            && failure.kind == FailureKind::Error
            && self.delete_change_set(&change_set.id).await.is_ok()
        {
            self.remove_if_empty(&deployment.name).await;
        }
        failure
    }

    /// Stops if the real change set does what the plan did not show.
    async fn check_effects(
        &self,
        deployment: &Deployment,
        change_set: &ChangeSet,
    ) -> Result<(), Failure> {
        let unshown = |effect: &Effect| match (effect.fate(), &deployment.shown_effects) {
            _ if deployment.false_alarms.contains(&effect.path) && effect.is_edit() => None,
            (Some(fate), _) if !deployment.shown_losses.contains(&effect.path) => {
                Some(format!("{} {}", effect.path, fate.phrase()))
            }
            (_, Some(shown)) if !shown.contains(&effect.path) => {
                Some(format!("{} changes", effect.path))
            }
            _ => None,
        };
        let unplanned: Vec<String> =
            self.effects(&deployment.name, change_set).await?.iter().filter_map(unshown).collect();
        if unplanned.is_empty() {
            return Ok(());
        }
        self.delete_change_set(&change_set.id).await?;
        let message = format!(
            "stack {}: {}, which the plan did not show",
            deployment.name,
            listed(unplanned)
        );
        let stop = if deployment.follows_changes { Failure::outdated } else { Failure::refused };
        Err(stop(message).hint("The stack was not changed. Plan again to review this."))
    }

    async fn execute(
        &self,
        deployment: &Deployment,
        change_set: &ChangeSet,
        stack: &StackRef,
        is_protected: bool,
    ) -> Result<Since, Failure> {
        let is_new = deployment.base == Base::Absent;
        // Protecting it while empty leaves no moment at which a kill would leave the stack unprotected.
        // A killed run may have protected it for files that no longer ask for that.
        if is_new && deployment.protect != is_protected {
            self.set_protection(&stack.id, deployment.protect).await?;
        }
        let newest = if is_new { None } else { events::newest(&self.aws, &stack.id).await? };

        let token = format!("keelctl-deploy-{}", digest([&change_set.id], 32));
        let request =
            self.aws.cloudformation().execute_change_set().change_set_name(&change_set.id);
        // Its default is documented as true. A create says the same through OnStackFailure.
        let request = request.set_disable_rollback(
            (!is_new && deployment.imports.is_empty())
                .then_some(deployment.options.disable_rollback),
        );
        let request = request.client_request_token(&token).send();
        let sent = self.aws.call(CloudFormation, "ExecuteChangeSet", request).await.map(drop);
        // Two runs of one change set send one token, so CloudFormation accepts the second's too.
        if newest.as_ref().is_some_and(|event| event.token.as_ref() == Some(&token)) {
            return Ok(Since::OperationStart);
        }
        if sent.is_err() {
            match self.settled_change_set(&stack.name, &change_set.id).await {
                Ok(Some(ChangeSet { state: State::Executed, .. })) => {
                    return Ok(Since::OperationStart);
                }
                Ok(None) if self.confirm_sent(sent.clone(), stack, &token).await.is_err() => {
                    let name = &stack.name;
                    let message = format!("stack {name}: another run removed the change set");
                    return Err(Failure::outdated(message));
                }
                _ => {}
            }
        }
        self.confirm_sent(sent, stack, &token).await?;
        Ok(if is_new { Since::Creation } else { Since::after(newest.as_ref()) })
    }
}

/// `deployment` with the outputs of earlier steps filled in.
fn with_inputs(deployment: &Deployment, step: &StepContext) -> Result<Deployment, Failure> {
    let mut deployment = deployment.clone();
    for (key, value) in &mut deployment.parameters {
        match value {
            Parameter::Plain(input) if deployment.secret_keys.contains(key) => {
                *value = Parameter::Secret(Secret::new(step.resolve(input)?));
            }
            Parameter::Plain(input) => *input = Input::Known(step.resolve(input)?),
            Parameter::Secret(_) | Parameter::Previous => {}
            Parameter::InCluster(holder) => {
                let name = &deployment.name;
                let message = format!(
                    "stack {name}: parameter {key} comes from {holder}, which only the controller reads"
                );
                return Err(Failure::refused(message)
                    .hint("Let the controller deploy it, or give it a `value`."));
            }
        }
    }
    Ok(deployment)
}
