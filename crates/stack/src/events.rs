//! A stack's events, and which of them belong to one operation.

use aws_sdk_cloudformation::types as sdk;
use aws_smithy_types::DateTime;
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{Aws, AwsError};

use crate::{Phase, Status};

pub(crate) const NESTED_STACK: &str = "AWS::CloudFormation::Stack";

/// CloudFormation allows no deeper nesting in practice, and a cycle must not hang us.
pub(crate) const DEEPEST_NESTING: usize = 10;

/// Something that happened to a stack or to one of its resources.
#[derive(Clone, Debug, PartialEq)]
pub struct StackEvent {
    /// Its ID.
    pub id: String,
    /// The stack's ARN.
    pub stack_id: String,
    /// When it happened.
    pub time: DateTime,
    /// The resource's name in the template, or the stack's name.
    pub logical_id: String,
    /// The resource's name in its own service.
    pub physical_id: Option<String>,
    /// The resource's type.
    pub resource_type: String,
    /// The new status.
    pub status: Status,
    /// CloudFormation's reason.
    pub reason: Option<String>,
    /// The token of the request that began the operation.
    pub token: Option<String>,
    /// Whether it is about the stack itself.
    pub is_about_stack: bool,
}

impl StackEvent {
    /// Whether it says that the stack is at rest.
    pub fn ends_operation(&self) -> bool {
        self.is_about_stack && self.status.phase() != Phase::Busy
    }

    fn from_sdk(event: sdk::StackEvent) -> Self {
        let physical_id = event.physical_resource_id.filter(|id| !id.is_empty());
        let is_about_stack = event.resource_type.as_deref() == Some(NESTED_STACK)
            && event.logical_resource_id == event.stack_name
            && (physical_id.is_none() || physical_id == event.stack_id);
        Self {
            id: event.event_id.unwrap_or_default(),
            stack_id: event.stack_id.unwrap_or_default(),
            time: event.timestamp.unwrap_or(DateTime::from_secs(0)),
            logical_id: event.logical_resource_id.unwrap_or_default(),
            physical_id,
            resource_type: event.resource_type.unwrap_or_default(),
            status: event.resource_status.map(|s| Status::new(s.as_str())).unwrap_or_default(),
            reason: event.resource_status_reason.filter(|reason| !reason.is_empty()),
            token: event.client_request_token,
            is_about_stack,
        }
    }
}

#[cfg(test)]
impl StackEvent {
    /// An event of the one resource of this type, which is given without `AWS::`.
    pub(crate) fn made_up(resource_type: &str, status: &str) -> Self {
        Self {
            id: String::new(),
            stack_id: String::new(),
            time: DateTime::from_secs(0),
            logical_id: resource_type.to_owned(),
            physical_id: None,
            resource_type: format!("AWS::{resource_type}"),
            status: Status::new(status),
            reason: None,
            token: None,
            is_about_stack: NESTED_STACK.ends_with(resource_type),
        }
    }
}

/// How far back to read.
#[derive(Clone, Debug)]
pub(crate) enum Since {
    /// Events after the one of this ID.
    Event(String),
    /// The events of the operation that is running, or else of the last one.
    OperationStart,
    /// The events of a new stack, but for the one that its change set left.
    Creation,
    /// Events from this moment on.
    Time(DateTime),
}

impl Since {
    /// Whatever happens after `newest`, the stack's newest event now.
    pub(crate) fn after(newest: Option<&StackEvent>) -> Self {
        newest.map_or(Since::OperationStart, |event| Since::Event(event.id.clone()))
    }
}

/// The stack's events, oldest first. It reads no page that it does not need.
pub(crate) async fn read(
    aws: &Aws,
    stack_id: &str,
    since: &Since,
) -> Result<Vec<StackEvent>, AwsError> {
    read_while(aws, stack_id, |event, newer| match since {
        Since::Event(id) => event.id != *id,
        Since::OperationStart => newer == 0 || !event.ends_operation(),
        Since::Creation => event.status.phase() != Phase::Empty,
        Since::Time(time) => event.time >= *time,
    })
    .await
}

/// The stack's newest event.
pub(crate) async fn newest(aws: &Aws, stack_id: &str) -> Result<Option<StackEvent>, AwsError> {
    Ok(read_while(aws, stack_id, |_, newer| newer == 0).await?.pop())
}

/// Reads back in time while `wanted` holds for an event and the number of newer ones.
pub(crate) async fn read_while(
    aws: &Aws,
    stack_id: &str,
    mut wanted: impl FnMut(&StackEvent, usize) -> bool,
) -> Result<Vec<StackEvent>, AwsError> {
    let mut pages =
        aws.cloudformation().describe_stack_events().stack_name(stack_id).into_paginator().send();
    let mut events = Vec::new();
    'pages: while let Some(page) =
        aws.call(CloudFormation, "DescribeStackEvents", pages.try_next()).await?
    {
        for event in page.stack_events.into_iter().flatten().map(StackEvent::from_sdk) {
            if !wanted(&event, events.len()) {
                break 'pages;
            }
            events.push(event);
        }
    }
    events.reverse();
    Ok(events)
}
