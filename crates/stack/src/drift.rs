//! Resources that were changed outside CloudFormation.

use std::time::Duration;

use aws_sdk_cloudformation::types::{
    PropertyDifference, StackDriftDetectionStatus, StackResourceDrift, StackResourceDriftStatus,
};
use futures::future::join_all;
use keelctl_aws::AwsError;
use keelctl_aws::Service::CloudFormation;
use keelctl_plan::Pace;
use keelctl_plan::{Failure, FieldChange};
use serde::Serialize;
use serde_json::Value;

use crate::events::NESTED_STACK;
use crate::nested::{Child, path_in};
use crate::{LiveStack, Secrecy, Stacks, TakenSecrets};

const LONGEST_DETECTION: Duration = Duration::from_secs(15 * 60);

/// One resource that is not as its template says.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// Its name in the template, after those of the nested stacks around it: `Network/Vpc`.
    pub logical_id: String,
    /// Its type.
    pub resource_type: String,
    /// Whether it is gone.
    pub deleted: bool,
    /// Each difference, from what the template says (`before`) to what is there (`after`).
    pub fields: Vec<FieldChange>,
}

/// What drift detection found.
#[derive(Clone, Debug, Default)]
pub struct Detection {
    /// The resources that differ.
    pub drifts: Vec<Drift>,
    /// Why it could not check everything, for each stack where it could not.
    pub failures: Vec<String>,
}

impl Detection {
    /// The failure that it is, if something went unchecked.
    pub fn failure(&self) -> Option<Failure> {
        let failure = Failure::new(self.failures.join("\n"))
            .hint("It needs permission to read each of the stack's resources.");
        (!self.failures.is_empty()).then_some(failure)
    }
}

/// keelctl keeps records in tags of its own, which it sets outside the template. A tag in a list has
/// its key in the value.
fn is_own_tag(difference: &PropertyDifference) -> bool {
    let path = difference.property_path().unwrap_or_default();
    let tag: Value =
        serde_json::from_str(difference.actual_value().unwrap_or_default()).unwrap_or_default();
    let key = path.strip_prefix("/Tags/").map(|key| tag["Key"].as_str().unwrap_or(key));
    key.is_some_and(|key| ["keelctl/", "keelctl~1"].iter().any(|start| key.starts_with(start)))
}

impl Drift {
    /// `None` if it differs only by keelctl's own tags.
    fn from_sdk(drift: StackResourceDrift, parent: &str, secrecy: &Secrecy) -> Option<Self> {
        let logical_id = path_in(parent, drift.logical_resource_id().unwrap_or_default());
        // CloudFormation does not mask a secret here.
        let is_hidden = secrecy.hides_reason(&logical_id);
        let shown = |value: Option<String>| {
            let text = value.filter(|text| text != "null");
            text.map(|text| if is_hidden { FieldChange::HIDDEN.to_owned() } else { text })
        };
        let differences = drift.property_differences.unwrap_or_default();
        if !differences.is_empty() && differences.iter().all(is_own_tag) {
            return None;
        }
        let fields = differences.into_iter().filter(|it| !is_own_tag(it)).map(|it| {
            let path =
                it.property_path.unwrap_or_default().trim_start_matches('/').replace('/', ".");
            FieldChange::new(path, shown(it.expected_value), shown(it.actual_value))
        });
        Some(Self {
            logical_id,
            resource_type: drift.resource_type.unwrap_or_default(),
            deleted: drift.stack_resource_drift_status == Some(StackResourceDriftStatus::Deleted),
            fields: fields.collect(),
        })
    }
}

impl Stacks {
    /// Has CloudFormation compare the stack's resources with its template, and those of its nested
    /// stacks, which it does not do by itself. Changes no resource.
    pub async fn drift(&self, stack: &LiveStack) -> Result<Detection, Failure> {
        let secrecy = TakenSecrets::default().whole_secrecy(self, stack).await?;
        let template = self.processed_template(&stack.id, None).await?;
        let children = self.children(&stack.id, &template).await?;
        let mut nested = Vec::new();
        for child in children.iter().filter(|child| child.exists) {
            nested.push(self.drift_of_child(child, &stack.name, &secrecy));
        }
        let (own, nested) =
            tokio::join!(self.detect((&stack.id, ""), &stack.name, &secrecy), join_all(nested));
        let mut all = own?;
        for Detection { drifts, failures } in nested {
            // CloudFormation may report a nested stack that is gone by itself.
            all.drifts.retain(|it| drifts.iter().all(|new| new.logical_id != it.logical_id));
            all.drifts.extend(drifts);
            all.failures.extend(failures);
        }
        Ok(all)
    }

    /// One that cannot be checked takes nothing from what the others show.
    async fn drift_of_child(&self, child: &Child, root: &str, secrecy: &Secrecy) -> Detection {
        let name = format!("{root}/{}", child.path);
        let detection = async {
            if self.describe(&child.id).await?.is_some() {
                return self.detect((&child.id, &child.path), &name, secrecy).await;
            }
            let (logical_id, resource_type) = (child.path.clone(), NESTED_STACK.to_owned());
            let gone = Drift { logical_id, resource_type, deleted: true, fields: Vec::new() };
            Ok(Detection { drifts: vec![gone], failures: Vec::new() })
        };
        detection.await.unwrap_or_else(|error: AwsError| Detection {
            drifts: Vec::new(),
            failures: vec![format!("drift detection of stack {name} failed: {error}")],
        })
    }

    async fn detect(
        &self,
        (id, path): (&str, &str),
        name: &str,
        secrecy: &Secrecy,
    ) -> Result<Detection, AwsError> {
        let client = self.aws.cloudformation();
        let request = client.detect_stack_drift().stack_name(id).send();
        let started = self.aws.call(CloudFormation, "DetectStackDrift", request).await?;
        let detection = &started.stack_drift_detection_id;
        let pace = Pace::default();
        // No detection ends at once.
        pace.wait().await;
        let ended = pace.poll(|waited| async move {
            let request = client.describe_stack_drift_detection_status();
            let request = request.set_stack_drift_detection_id(detection.clone()).send();
            let reply =
                self.aws.call(CloudFormation, "DescribeStackDriftDetectionStatus", request).await?;
            Ok::<_, AwsError>(match reply.detection_status {
                Some(StackDriftDetectionStatus::DetectionComplete) => Some(None),
                Some(StackDriftDetectionStatus::DetectionInProgress)
                    if waited < LONGEST_DETECTION =>
                {
                    None
                }
                _ => Some(reply.detection_status_reason.or(Some("it did not end".to_owned()))),
            })
        });
        let reason = ended.await?;

        // A detection that failed on some resources still has results for the others.
        let statuses = vec![StackResourceDriftStatus::Modified, StackResourceDriftStatus::Deleted];
        let request = client.describe_stack_resource_drifts().stack_name(id);
        let request = request.set_stack_resource_drift_status_filters(Some(statuses));
        let request = request.into_paginator().send().try_collect();
        let pages = self.aws.call(CloudFormation, "DescribeStackResourceDrifts", request).await?;
        let drifts =
            pages.into_iter().flat_map(|page| page.stack_resource_drifts.unwrap_or_default());
        let failure = reason.map(|it| format!("drift detection of stack {name} failed: {it}"));
        Ok(Detection {
            drifts: drifts.filter_map(|drift| Drift::from_sdk(drift, path, secrecy)).collect(),
            failures: failure.into_iter().collect(),
        })
    }
}
