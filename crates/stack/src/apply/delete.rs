//! Deleting a stack.

use keelctl_aws::Found;
use keelctl_aws::Service::CloudFormation;
use keelctl_plan::{Address, Failure, Impact, Operation, StepContext};
use serde::{Deserialize, Serialize};

use super::follow::Alarm;
use super::request_token;
use crate::events::{self, Since};
use crate::{Course, LiveResource, LiveStack, Phase, StackRef, Stacks, owner};

/// Everything needed to delete one stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    /// The stack. One made later under the same name is safe from this.
    pub stack: StackRef,
    /// Whether to lift termination protection first.
    pub unprotect: bool,
    /// Resources to let go of instead of deleting. CloudFormation takes these only in DELETE_FAILED.
    pub retain: Vec<String>,
    /// The role that CloudFormation uses. Unset keeps the stack's.
    pub role: Option<String>,
    /// For a stack that is not in service, the resources in it that may hold data.
    #[serde(skip)]
    pub remains: Option<Vec<Address>>,
}

impl Deletion {
    /// Deletes `stack`, protected or not.
    pub fn of(stack: &LiveStack, role: Option<String>) -> Self {
        let is_dead = matches!(Course::of(Some(stack)), Course::Create | Course::Recreate);
        let remains = is_dead.then(Vec::new);
        Self { stack: stack.reference(), unprotect: true, retain: Vec::new(), role, remains }
    }

    /// The same for a failed stack that is made again, and that still has `resources`.
    pub fn of_failed(stack: &LiveStack, resources: &[LiveResource], role: Option<String>) -> Self {
        let losses = resources.iter().filter_map(|resource| resource.loss(&stack.name));
        Self { remains: Some(losses.map(|loss| loss.address).collect()), ..Self::of(stack, role) }
    }
}

impl Operation for Deletion {
    fn impact(&self) -> Impact {
        self.remains.clone().map_or(Impact::Deletes("AWS::CloudFormation::Stack"), Impact::Loses)
    }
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
