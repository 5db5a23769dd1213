//! Deleting a stack.

use keelctl_aws::Found;
use keelctl_aws::Service::CloudFormation;
use keelctl_plan::{Failure, StepContext, digest};

use super::follow::Alarm;
use crate::events::{self, Since, StackEvent};
use crate::{Deletion, LiveStack, Phase, StackRef, Stacks, owner};

/// A token that is the same for a retry, and different once anything has happened to the stack.
pub(super) fn request_token(verb: &str, stack: &StackRef, newest: Option<&StackEvent>) -> String {
    format!(
        "keelctl-{verb}-{}",
        digest([stack.id.as_str(), newest.map_or("", |event| &event.id)], 32)
    )
}

impl Stacks {
    /// The stack of this name, if keelctl created it and it has no termination protection. One that
    /// keelctl only took over may never have had any.
    pub async fn unprotected(&self, name: &str) -> Result<Option<StackRef>, Failure> {
        let live = self.describe(name).await?;
        let is_bare =
            |it: &LiveStack| it.status.phase() == Phase::Stable && it.protected == Some(false);
        let Some(live) = live.filter(|it| is_bare(it) && owner::has_format(it)) else {
            return Ok(None);
        };
        let history = events::read_while(&self.aws, &live.id, |_, _| true).await?;
        let creation = history.iter().find(|it| it.status.as_str() == "CREATE_IN_PROGRESS");
        let token = creation.and_then(|event| event.token.as_deref());
        Ok(token.filter(|token| token.starts_with("keelctl-")).map(|_| live.reference()))
    }

    pub(super) async fn delete(
        &self,
        deletion: &Deletion,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let stack = &deletion.stack;
        let mut live = self.describe(&stack.id).await?;
        if live.as_ref().is_some_and(|live| live.status.phase() == Phase::Busy) {
            live = self.follow(stack, Since::OperationStart, step, Alarm::Never).await?.stack;
        }
        let Some(live) = live else { return Ok(()) };

        let lifts_protection = deletion.unprotect && live.protected == Some(true);
        if lifts_protection {
            self.set_protection(&stack.id, false).await?;
        }
        let ending = match self.start_delete(deletion).await {
            Ok(since) => self.follow(stack, since, step, Alarm::AtOnce).await?,
            Err(failure) => return Err(self.reprotect(stack, lifts_protection, failure).await),
        };
        match ending.phase() {
            Phase::Deleted => Ok(()),
            Phase::DeleteFailed => Err(ending.failure(&stack.name)),
            // CloudFormation called it off.
            _ => Err(self.reprotect(stack, lifts_protection, ending.failure(&stack.name)).await),
        }
    }

    async fn start_delete(&self, deletion: &Deletion) -> Result<Since, Failure> {
        let stack = &deletion.stack;
        let newest = events::newest(&self.aws, &stack.id).await?;
        let token = request_token("delete", stack, newest.as_ref());
        let request = self.aws.cloudformation().delete_stack().stack_name(&stack.id);
        let request = request
            .set_retain_resources(Some(deletion.retain.clone()).filter(|ids| !ids.is_empty()));
        let request =
            request.set_role_arn(deletion.role.clone()).client_request_token(&token).send();
        let sent = self.aws.call(CloudFormation, "DeleteStack", request).await.found().map(drop);
        self.confirm_sent(sent, stack, &token).await?;
        Ok(Since::after(newest.as_ref()))
    }

    /// A stack that lives on gets back the protection that was lifted to delete it.
    async fn reprotect(&self, stack: &StackRef, was_lifted: bool, mut failure: Failure) -> Failure {
        if was_lifted && let Err(error) = self.set_protection(&stack.id, true).await {
            failure.message += &format!("\nIts termination protection is now off: {error}");
        }
        failure
    }
}
