//! Renaming and moving resources with CloudFormation's stack refactoring.

use aws_sdk_cloudformation::operation::describe_stack_refactor::DescribeStackRefactorOutput;
use aws_sdk_cloudformation::types::{
    ResourceLocation, ResourceMapping, StackDefinition, StackRefactorExecutionStatus as Execution,
    StackRefactorStatus,
};
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, NO_REASON};
use keelctl_plan::{Failure, Pace, StepContext, listed};

use crate::op::{Move, Refactor};
use crate::race::current_base;
use crate::staging::RETAIN_AND_IMPORT;
use crate::{Phase, Stacks};

fn place(stack: &str, id: &str) -> ResourceLocation {
    ResourceLocation::builder().stack_name(stack).logical_resource_id(id).build()
}

impl Stacks {
    pub(crate) async fn refactor(
        &self,
        refactor: &Refactor,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let subject = format!("cannot move {}", listed(refactor.moves.iter().map(Move::source)));
        step.status("making a refactor");
        let id = &self.create_refactor(refactor).await.map_err(|it| it.about(&subject))?;
        let is_made = |it: &DescribeStackRefactorOutput| {
            it.status != Some(StackRefactorStatus::CreateInProgress)
        };
        let made = self.refactor_once(id, is_made).await?;
        if made.status != Some(StackRefactorStatus::CreateComplete) {
            let reason = made.status_reason.as_deref().unwrap_or(NO_REASON);
            let mangled = match refactor.stacks.iter().any(|it| it.template.contains('?')) {
                true => {
                    " CloudFormation gives `?` for what is not ASCII, so apply an edit of such a text apart from the move."
                }
                false => "",
            };
            let hint = format!("No stack was changed.{mangled} {RETAIN_AND_IMPORT}");
            return Err(Failure::new(reason).about(subject).hint(hint));
        }
        self.check_actions(id, refactor).await?;

        step.status("moving");
        let request =
            self.aws.cloudformation().execute_stack_refactor().stack_refactor_id(id).send();
        let sent = self.aws.call(CloudFormation, "ExecuteStackRefactor", request).await;
        self.following.iter().for_each(|following| following.began.notify_one());
        // A retry after a lost reply is refused, because the first attempt began it.
        let has_ended = |it: &DescribeStackRefactorOutput| match it.execution_status {
            Some(Execution::Available) => sent.is_err(),
            Some(Execution::ExecuteInProgress | Execution::RollbackInProgress) => false,
            _ => true,
        };
        let ended = self.refactor_once(id, has_ended).await?;
        step.status("");
        match (ended.execution_status, sent) {
            (Some(Execution::ExecuteComplete), _) => Ok(self.await_rest(refactor).await?),
            (Some(Execution::Obsolete), _) => {
                Err(Failure::outdated("another run changed the stacks first").about(subject))
            }
            (Some(Execution::Available), Err(error)) => Err(Failure::from(error).about(subject)),
            _ => {
                let reason = ended.execution_status_reason.as_deref().unwrap_or(NO_REASON);
                Err(Failure::new(reason).about(subject).hint("Fix the cause and run this again."))
            }
        }
    }

    async fn create_refactor(&self, refactor: &Refactor) -> Result<String, Failure> {
        let mut request = self.aws.cloudformation().create_stack_refactor();
        for stack in &refactor.stacks {
            current_base(stack, self.describe(&stack.name).await?.as_ref())?;
            let url = self.upload_if_large(stack).await?;
            let definition = StackDefinition::builder().stack_name(&stack.name);
            let definition =
                definition.set_template_body(url.is_none().then(|| stack.template.clone()));
            request = request.stack_definitions(definition.set_template_url(url).build());
        }
        for Move { stack, from, to } in &refactor.moves {
            let mapping = ResourceMapping::builder().source(place(stack, from));
            request =
                request.resource_mappings(mapping.destination(place(&refactor.into, to)).build());
        }
        let reply = self.aws.call(CloudFormation, "CreateStackRefactor", request.send()).await?;
        let missing = || AwsError::incomplete(CloudFormation, "CreateStackRefactor", "ID");
        Ok(reply.stack_refactor_id.ok_or_else(missing)?)
    }

    /// The refactor, as soon as it `is_so`.
    async fn refactor_once(
        &self,
        id: &str,
        is_so: impl Fn(&DescribeStackRefactorOutput) -> bool + Copy,
    ) -> Result<DescribeStackRefactorOutput, AwsError> {
        let look = |_| async move {
            let request = self.aws.cloudformation().describe_stack_refactor().stack_refactor_id(id);
            let reply =
                self.aws.call(CloudFormation, "DescribeStackRefactor", request.send()).await?;
            Ok(Some(reply).filter(is_so))
        };
        Pace::default().poll(look).await
    }

    /// CloudFormation may find mappings by itself. None runs that the plan did not show.
    async fn check_actions(&self, id: &str, refactor: &Refactor) -> Result<(), Failure> {
        let request = self.aws.cloudformation().list_stack_refactor_actions().stack_refactor_id(id);
        let request = request.into_paginator().items().send().try_collect();
        let actions = self.aws.call(CloudFormation, "ListStackRefactorActions", request).await?;
        let id_of = |it: Option<ResourceLocation>| it?.logical_resource_id;
        let mappings = actions.into_iter().filter_map(|it| it.resource_mapping);
        let mut pairs = mappings.filter_map(|it| id_of(it.source).zip(id_of(it.destination)));
        let is_shown = |(from, to): &(String, String)| {
            refactor.moves.iter().any(|it| it.from == *from && it.to == *to)
        };
        let Some((from, to)) = pairs.find(|it| !is_shown(it)) else { return Ok(()) };
        let message =
            format!("the refactor would move {from} to {to}, which the plan did not show");
        Err(Failure::refused(message).hint("No stack was changed."))
    }

    /// A stack's status may lag behind its refactor's.
    async fn await_rest(&self, refactor: &Refactor) -> Result<(), AwsError> {
        for stack in &refactor.stacks {
            let look = |_| async move {
                let live = self.describe(&stack.name).await?;
                Ok::<_, AwsError>(
                    live.is_none_or(|it| it.status.phase() != Phase::Busy).then_some(()),
                )
            };
            Pace::default().poll(look).await?;
        }
        Ok(())
    }
}
