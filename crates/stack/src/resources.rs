//! Reading what a stack holds, through its nested stacks, and what a rollback would undo.

use std::collections::BTreeMap;

use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, Found};
use serde_json::Value;

use crate::effect::is_retained;
use crate::evaluate::{Expansion, Scope, entries};
use crate::events::{self, DEEPEST_NESTING, Since, StackEvent};
use crate::nested::parsed;
use crate::secrecy::hide_reason;
use crate::{LiveResource, LiveStack, Phase, Secrecy, Stacks, Status, Unfinished};

impl Stacks {
    /// The stack's resources, each nested stack followed by its own.
    pub async fn resources(&self, stack_id: &str) -> Result<Vec<LiveResource>, AwsError> {
        self.resources_down_to(stack_id, DEEPEST_NESTING).await
    }

    async fn resources_down_to(
        &self,
        stack_id: &str,
        depth: usize,
    ) -> Result<Vec<LiveResource>, AwsError> {
        let (mut own, template) =
            tokio::try_join!(self.own_resources(stack_id), self.template(stack_id))?;
        let template = parsed(&template);
        let secrecy = Secrecy::of(&template, &BTreeMap::new());
        let settled = self.with_settled_policies(stack_id, template).await?;
        for resource in &mut own {
            resource.is_retained = is_retained(&settled["Resources"][&resource.logical_id]);
            if secrecy.hides_reason(&resource.logical_id) {
                resource.reason.iter_mut().for_each(hide_reason);
            }
        }
        let mut resources = Vec::new();
        for resource in own {
            resources.push(resource.clone());
            if let Some(child) = resource.nested_stack().filter(|_| depth > 0) {
                let inner = Box::pin(self.resources_down_to(child, depth - 1)).await.found()?;
                resources.extend(inner.into_iter().flatten().map(|inner| inner.inside(&resource)));
            }
        }
        Ok(resources)
    }

    /// A stack's template with its transforms run, and each DeletionPolicy that is a function evaluated.
    async fn with_settled_policies(
        &self,
        stack_id: &str,
        mut template: Value,
    ) -> Result<Value, AwsError> {
        if Expansion::of(&template) != Expansion::None {
            template = self.processed_template(stack_id, None).await?;
        }
        if entries(&template["Resources"]).any(|(_, it)| it["DeletionPolicy"].is_object())
            && let Some(live) = self.describe(stack_id).await?
        {
            let (values, region) = ((&live.parameters, &live.resolved), self.aws.region());
            let scope =
                Scope::of_account(&template, values, (&live.name, Some(region), live.account()));
            return Ok(scope.evaluated());
        }
        Ok(template)
    }

    /// The stack's own resources as CloudFormation lists them, with nothing from the template.
    pub(crate) async fn own_resources(
        &self,
        stack_id: &str,
    ) -> Result<Vec<LiveResource>, AwsError> {
        let request = self.aws.cloudformation().list_stack_resources().stack_name(stack_id);
        let request = request.into_paginator().items().send().try_collect();
        let summaries = self.aws.call(CloudFormation, "ListStackResources", request).await?;
        let resources = summaries.into_iter().map(|it| LiveResource {
            logical_id: it.logical_resource_id.unwrap_or_default(),
            physical_id: it.physical_resource_id.filter(|id| !id.is_empty()),
            resource_type: it.resource_type.unwrap_or_default(),
            status: it.resource_status.map(|it| Status::new(it.as_str())).unwrap_or_default(),
            reason: it.resource_status_reason.filter(|reason| !reason.is_empty()),
            is_retained: false,
        });
        Ok(resources.collect())
    }

    /// Fills in [`LiveStack::unfinished`], which planning needs and a listing does not give.
    pub async fn look_into(&self, stack: &mut LiveStack) -> Result<(), AwsError> {
        if !matches!(stack.status.phase(), Phase::UpdateFailed | Phase::RollbackFailed) {
            return Ok(());
        }
        let mut was_ever_stable = false;
        let since = events::read_while(&self.aws, &stack.id, |event, _| {
            was_ever_stable = event.is_about_stack && event.status.phase() == Phase::Stable;
            !was_ever_stable
        });
        let made = self.made_in(since.await?, DEEPEST_NESTING).await?;
        stack.unfinished = Some(Unfinished { was_ever_stable, made });
        Ok(())
    }

    /// The resources that `events`, and those of nested stacks in the same time, made and left.
    async fn made_in(
        &self,
        events: Vec<StackEvent>,
        depth: usize,
    ) -> Result<Vec<LiveResource>, AwsError> {
        let Some(began) = events.first().map(|event| event.time) else { return Ok(Vec::new()) };
        let (mut made, mut children) = (Vec::<LiveResource>::new(), Vec::<LiveResource>::new());
        for event in events.into_iter().filter(|event| !event.is_about_stack) {
            let resource = LiveResource { reason: None, ..LiveResource::of_event(event) };
            if resource.nested_stack().is_some()
                && children.iter().all(|child| child.physical_id != resource.physical_id)
            {
                children.push(resource.clone());
            }
            match resource.status.as_str() {
                "CREATE_COMPLETE" => made.push(resource),
                "DELETE_COMPLETE" | "DELETE_SKIPPED" => {
                    made.retain(|earlier| earlier.logical_id != resource.logical_id)
                }
                _ => {}
            }
        }
        for child in children.iter().filter(|_| depth > 0) {
            let id = child.physical_id.as_deref().unwrap_or_default();
            let events =
                events::read(&self.aws, id, &Since::Time(began)).await.found()?.unwrap_or_default();
            made.extend(
                Box::pin(self.made_in(events, depth - 1))
                    .await?
                    .into_iter()
                    .map(|inner| inner.inside(child)),
            );
        }
        Ok(made)
    }
}
