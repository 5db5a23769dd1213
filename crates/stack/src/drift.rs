//! Resources that were changed outside CloudFormation.

use std::time::Duration;

use aws_sdk_cloudformation::types::{
    StackDriftDetectionStatus, StackResourceDrift, StackResourceDriftStatus,
};
use keelctl_aws::Pace;
use keelctl_aws::Service::CloudFormation;
use keelctl_plan::{Failure, FieldChange};
use serde::Serialize;

use crate::{LiveStack, Stacks};

const LONGEST_DETECTION: Duration = Duration::from_secs(15 * 60);

/// One resource that is not as its template says.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// Its name in the template.
    pub logical_id: String,
    /// Its type.
    pub resource_type: String,
    /// Whether it is gone.
    pub deleted: bool,
    /// Each difference, from what the template says (`before`) to what is there (`after`).
    pub fields: Vec<FieldChange>,
}

impl Drift {
    fn from_sdk(drift: StackResourceDrift, hides_values: bool) -> Self {
        let shown = |value: Option<String>| {
            value
                .filter(|text| text != "null")
                .map(|text| if hides_values { FieldChange::HIDDEN.to_owned() } else { text })
        };
        let fields = drift.property_differences.into_iter().flatten().map(|it| {
            let path =
                it.property_path.unwrap_or_default().trim_start_matches('/').replace('/', ".");
            FieldChange::new(path, shown(it.expected_value), shown(it.actual_value))
        });
        Self {
            logical_id: drift.logical_resource_id.unwrap_or_default(),
            resource_type: drift.resource_type.unwrap_or_default(),
            deleted: drift.stack_resource_drift_status == Some(StackResourceDriftStatus::Deleted),
            fields: fields.collect(),
        }
    }
}

impl Stacks {
    /// Has CloudFormation compare the stack's resources with its template. Changes no resource.
    pub async fn drift(&self, stack: &LiveStack) -> Result<Vec<Drift>, Failure> {
        let client = self.aws.cloudformation();
        let started = self
            .aws
            .call(
                CloudFormation,
                "DetectStackDrift",
                client.detect_stack_drift().stack_name(&stack.id).send(),
            )
            .await?;
        let pace = Pace::default();
        loop {
            pace.wait().await;
            let request = client
                .describe_stack_drift_detection_status()
                .set_stack_drift_detection_id(started.stack_drift_detection_id.clone());
            let reply = self
                .aws
                .call(CloudFormation, "DescribeStackDriftDetectionStatus", request.send())
                .await?;
            let reason = match reply.detection_status {
                Some(StackDriftDetectionStatus::DetectionComplete) => break,
                Some(StackDriftDetectionStatus::DetectionInProgress)
                    if pace.quiet_for() < LONGEST_DETECTION =>
                {
                    continue;
                }
                _ => reply.detection_status_reason.unwrap_or_else(|| "it did not end".to_owned()),
            };
            return Err(Failure::new(format!(
                "drift detection of stack {} failed: {reason}",
                stack.name
            ))
            .hint("It needs permission to read each of the stack's resources."));
        }

        // A property may hold the value of a NoEcho parameter, which CloudFormation does not mask here.
        let hides_values = stack
            .parameters
            .values()
            .any(|value| !value.is_empty() && value.bytes().all(|byte| byte == b'*'));
        let statuses = vec![StackResourceDriftStatus::Modified, StackResourceDriftStatus::Deleted];
        let request = client
            .describe_stack_resource_drifts()
            .stack_name(&stack.id)
            .set_stack_resource_drift_status_filters(Some(statuses));
        let pages = self
            .aws
            .call(
                CloudFormation,
                "DescribeStackResourceDrifts",
                request.into_paginator().send().try_collect(),
            )
            .await?;
        let drifts =
            pages.into_iter().flat_map(|page| page.stack_resource_drifts.unwrap_or_default());
        Ok(drifts.map(|drift| Drift::from_sdk(drift, hides_values)).collect())
    }
}
