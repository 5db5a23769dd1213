//! Carrying out the operations that a plan holds.

mod delete;
mod deploy;
mod follow;

use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, ErrorClass};
use keelctl_plan::{Failure, Outputs, StepContext};

use self::delete::request_token;
use crate::events::{self, Since};
use crate::{Phase, Recovery, StackOp, StackRef, Stacks};

impl Stacks {
    /// Carries out `op`, and returns when the stack is at rest.
    pub async fn run(&self, op: &StackOp, step: &StepContext) -> Result<Outputs, Failure> {
        match op {
            StackOp::Deploy(deployment) => return self.deploy(deployment, step).await,
            StackOp::Delete(deletion) => {
                self.delete(deletion, step).await?;
                if deletion.is_adopted {
                    self.forget_adoption(&deletion.stack).await;
                }
            }
            StackOp::MakeBucket(bucket) => self.make_bucket(bucket).await?,
            StackOp::Adopt { stack, record } => self.adopt(stack, record).await?,
            StackOp::SetPolicy { stack, policy } => self.set_policy(stack, policy).await?,
            StackOp::Refactor(refactor) => self.refactor(refactor, step).await?,
            StackOp::Protect { stack, on } => self.set_protection(&stack.id, *on).await?,
            StackOp::Follow(stack) => self.attach(stack, step).await?,
            StackOp::Recover { stack, how, role } => self.recover(stack, how, role, step).await?,
        }
        Ok(Outputs::new())
    }

    async fn recover(
        &self,
        stack: &StackRef,
        how: &Recovery,
        role: &Option<String>,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let newest = events::newest(&self.aws, &stack.id).await?;
        let token = request_token("recover", stack, newest.as_ref());
        let client = self.aws.cloudformation();
        let sent = match how {
            Recovery::Cancel => {
                let request = client.cancel_update_stack().stack_name(&stack.id);
                let request = request.client_request_token(&token).send();
                self.aws.call(CloudFormation, "CancelUpdateStack", request).await.map(drop)
            }
            Recovery::RollBack => {
                let request =
                    client.rollback_stack().stack_name(&stack.id).set_role_arn(role.clone());
                let request = request.client_request_token(&token).send();
                self.aws.call(CloudFormation, "RollbackStack", request).await.map(drop)
            }
            Recovery::ContinueRollback { skip } => {
                let request = client
                    .continue_update_rollback()
                    .stack_name(&stack.id)
                    .set_role_arn(role.clone());
                let request = request
                    .set_resources_to_skip(Some(skip.clone()).filter(|skip| !skip.is_empty()));
                let request = request.client_request_token(&token).send();
                self.aws.call(CloudFormation, "ContinueUpdateRollback", request).await.map(drop)
            }
        };
        if let Err(failure) = self.confirm_sent(sent, stack, &token).await {
            let phase = self.describe(&stack.id).await?.map(|live| live.status.phase());
            return Err(match phase {
                _ if *how == Recovery::Cancel => failure,
                Some(Phase::UpdateFailed | Phase::RollbackFailed) => failure,
                _ => Failure::outdated(format!("stack {}: another run rolled it back", stack.name)),
            });
        }
        let ending =
            self.follow(stack, Since::after(newest.as_ref()), step, follow::Alarm::AtOnce).await?;
        match ending.phase() {
            Phase::Stable => Ok(()),
            _ => Err(ending.failure(&stack.name)),
        }
    }

    /// A retry after a lost reply is refused, because the first attempt began the operation.
    async fn confirm_sent(
        &self,
        sent: Result<(), AwsError>,
        stack: &StackRef,
        token: &str,
    ) -> Result<(), Failure> {
        let Err(error) = sent else { return Ok(()) };
        if error.class == ErrorClass::AlreadyDone {
            return Ok(());
        }
        match events::newest(&self.aws, &stack.id).await {
            Ok(Some(event)) if event.token.as_deref() == Some(token) => Ok(()),
            _ => Err(Failure::from(error).about(format_args!("stack {}", stack.name))),
        }
    }

    pub(crate) async fn set_protection(&self, stack_id: &str, on: bool) -> Result<(), AwsError> {
        let request =
            self.aws.cloudformation().update_termination_protection().stack_name(stack_id);
        let request = request.enable_termination_protection(on).send();
        self.aws.call(CloudFormation, "UpdateTerminationProtection", request).await.map(drop)
    }
}
