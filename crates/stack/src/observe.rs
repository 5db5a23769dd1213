//! Reading stacks. Nothing here writes.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_cloudformation::types::{Parameter, Stack, TemplateStage};
use futures::future::join_all;
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, Found};
use keelctl_plan::Outputs;
use serde::{Deserialize, Serialize};

use crate::{Phase, Stacks, Status, Unfinished};

/// Tags by key.
pub type Tags = BTreeMap<String, String>;

/// Whether DescribeStacks gives this in place of a NoEcho value.
pub(crate) fn is_mask(value: &str) -> bool {
    !value.is_empty() && value.bytes().all(|byte| byte == b'*')
}

/// One particular stack. A stack made later under the same name has another ID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackRef {
    /// Its name.
    pub name: String,
    /// Its ARN.
    pub id: String,
}

/// The record that a stack was adopted. It is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adoption {
    pub(crate) version: u64,
    /// The stack's ARN.
    pub(crate) id: String,
    /// That of its document. Unset for `stack deploy`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    /// The keys of the tags that the user gave it then.
    #[serde(default)]
    pub(crate) tags: Vec<String>,
}

impl Adoption {
    pub(crate) const VERSION: u64 = 1;
}

/// The alarms that roll an operation back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Rollback {
    /// The type of each, by its ARN.
    pub(crate) alarms: BTreeMap<String, String>,
    /// How long they are watched once all resources are deployed.
    pub(crate) minutes: i32,
}

/// A stack as CloudFormation describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveStack {
    /// Its name.
    pub name: String,
    /// Its ARN.
    pub id: String,
    /// Its status.
    pub status: Status,
    /// Why it has that status.
    pub status_reason: Option<String>,
    /// When its last operation began.
    pub changed_at: String,
    /// Its tags.
    pub tags: Tags,
    /// Its parameters. NoEcho values are asterisks.
    pub parameters: BTreeMap<String, String>,
    /// What Parameter Store held for those of SSM types.
    pub resolved: BTreeMap<String, String>,
    /// Its outputs.
    pub outputs: Outputs,
    /// Whether termination protection is on. A listing may not say.
    pub protected: Option<bool>,
    /// The role that CloudFormation uses for it.
    pub role: Option<String>,
    /// The SNS topics that get its events.
    pub notification_arns: BTreeSet<String>,
    /// Whether it has failed, and this run updates it as it is instead of recovering it first.
    pub is_retried: bool,
    /// The ARN of the change set behind its last operation, if there was one.
    pub change_set: Option<String>,
    /// Whether it is nested in another stack.
    pub is_nested: bool,
    /// The ARN of the outermost stack around it.
    pub root_id: Option<String>,
    /// The names of its exports.
    pub exports: Vec<String>,
    /// For a stack whose update failed, what a rollback would undo.
    pub unfinished: Option<Unfinished>,
    /// Its alarms.
    #[serde(skip)]
    pub rollback: Rollback,
    /// Its record, if it has one and that has been read.
    #[serde(skip)]
    pub adoption: Option<Adoption>,
}

impl LiveStack {
    /// This very stack.
    pub fn reference(&self) -> StackRef {
        StackRef { name: self.name.clone(), id: self.id.clone() }
    }

    /// When its last operation began, as a text that sorts by time. A time's fraction has no trailing
    /// zeros, so its `Z` would sort after a further digit.
    pub fn began(&self) -> &str {
        self.changed_at.trim_end_matches('Z')
    }

    pub(crate) fn region(&self) -> Option<&str> {
        self.id.split(':').nth(3)
    }

    pub(crate) fn account(&self) -> Option<&str> {
        self.id.split(':').nth(4)
    }

    /// Changes with every operation. An empty stack has none: it is as good as absent.
    pub fn revision(&self) -> Option<String> {
        (self.status.phase() != Phase::Empty)
            .then(|| format!("{} {} {}", self.id, self.changed_at, self.status))
    }

    /// The ID of the stack that had this [`revision`](Self::revision).
    pub fn id_in(revision: &str) -> &str {
        revision.split(' ').next().unwrap_or_default()
    }

    /// The value of a tag.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    fn from_sdk(stack: Stack) -> Result<Self, AwsError> {
        let missing = |what| AwsError::incomplete(CloudFormation, "DescribeStacks", what);
        let changed_at = stack.last_updated_time.or(stack.creation_time);
        let tags = stack.tags.into_iter().flatten();
        let resolved = resolved_values(stack.parameters.as_deref().unwrap_or_default());
        let parameters = stack.parameters.into_iter().flatten();
        let outputs = stack.outputs.unwrap_or_default();
        let rollback = stack.rollback_configuration.map(|it| Rollback {
            alarms: it
                .rollback_triggers
                .into_iter()
                .flatten()
                .filter_map(|it| it.arn.zip(it.r#type))
                .collect(),
            minutes: it.monitoring_time_in_minutes.unwrap_or_default(),
        });
        Ok(Self {
            name: stack.stack_name.ok_or_else(|| missing("stack name"))?,
            id: stack.stack_id.ok_or_else(|| missing("stack ID"))?,
            status: Status::new(stack.stack_status.ok_or_else(|| missing("status"))?.as_str()),
            status_reason: stack.stack_status_reason.filter(|reason| !reason.is_empty()),
            changed_at: changed_at.map(|time| time.to_string()).unwrap_or_default(),
            tags: tags.filter_map(|tag| Some((tag.key?, tag.value?))).collect(),
            parameters: parameters
                .filter_map(|p| Some((p.parameter_key?, p.parameter_value.unwrap_or_default())))
                .collect(),
            resolved,
            root_id: stack.root_id,
            exports: outputs.iter().filter_map(|output| output.export_name.clone()).collect(),
            outputs: outputs
                .into_iter()
                .filter_map(|o| Some((o.output_key?, o.output_value?)))
                .collect(),
            protected: stack.enable_termination_protection,
            role: stack.role_arn.filter(|role| !role.is_empty()),
            notification_arns: stack.notification_arns.into_iter().flatten().collect(),
            is_retried: false,
            change_set: stack.change_set_id.filter(|id| !id.is_empty()),
            is_nested: stack.parent_id.is_some(),
            unfinished: None,
            rollback: rollback.unwrap_or_default(),
            adoption: None,
        })
    }
}

pub(crate) fn resolved_values(parameters: &[Parameter]) -> BTreeMap<String, String> {
    let pair = |it: &Parameter| it.parameter_key.clone().zip(it.resolved_value.clone());
    parameters.iter().filter_map(pair).collect()
}

impl Stacks {
    /// Every stack of the region that is not deleted. A page that fails, fails the listing.
    pub async fn list(&self) -> Result<Vec<LiveStack>, AwsError> {
        let mut pages = self.aws.cloudformation().describe_stacks().into_paginator().send();
        let mut stacks = Vec::new();
        while let Some(page) =
            self.aws.call(CloudFormation, "DescribeStacks", pages.try_next()).await?
        {
            for stack in page.stacks.into_iter().flatten() {
                stacks.push(LiveStack::from_sdk(stack)?);
            }
        }
        stacks.retain(|stack| stack.status.phase() != Phase::Deleted);
        Ok(stacks)
    }

    /// The stack of this name or ID, unless it is deleted.
    pub async fn describe(&self, stack: &str) -> Result<Option<LiveStack>, AwsError> {
        let request = self.aws.cloudformation().describe_stacks().stack_name(stack).send();
        let Some(reply) = self.aws.call(CloudFormation, "DescribeStacks", request).await.found()?
        else {
            return Ok(None);
        };
        let stack = reply.stacks.into_iter().flatten().next();
        let stack =
            stack.ok_or_else(|| AwsError::incomplete(CloudFormation, "DescribeStacks", "stack"))?;
        Ok(Some(LiveStack::from_sdk(stack)?).filter(|stack| stack.status.phase() != Phase::Deleted))
    }

    /// The stacks that import any of `exports`. None where that cannot be told, since CloudFormation
    /// itself is the last guard of an export in use.
    pub async fn importers(&self, exports: Vec<String>) -> Vec<String> {
        let of = |export: String| async move {
            let request = self
                .aws
                .cloudformation()
                .list_imports()
                .export_name(export)
                .into_paginator()
                .items()
                .send()
                .try_collect();
            self.aws.call(CloudFormation, "ListImports", request).await.unwrap_or_default()
        };
        let importers: BTreeSet<String> =
            join_all(exports.into_iter().map(of)).await.into_iter().flatten().collect();
        importers.into_iter().collect()
    }

    /// The template as it was sent, except that CloudFormation turns what is not ASCII into `?`.
    pub async fn template(&self, stack_id: &str) -> Result<String, AwsError> {
        let request = self.aws.cloudformation().get_template().stack_name(stack_id);
        let request = request.template_stage(TemplateStage::Original).send();
        let reply = self.aws.call(CloudFormation, "GetTemplate", request).await?;
        reply
            .template_body
            .ok_or_else(|| AwsError::incomplete(CloudFormation, "GetTemplate", "template"))
    }
}

#[cfg(test)]
mod tests {
    use super::LiveStack;

    #[test]
    fn times_sort_whatever_the_length_of_their_fractions() {
        let at = |time| LiveStack {
            changed_at: format!("2026-01-01T00:00:{time}Z"),
            ..Default::default()
        };
        assert!(["29", "29.12", "29.123", "30"].map(at).is_sorted_by(|a, b| a.began() < b.began()));
    }
}
