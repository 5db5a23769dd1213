//! What a stack is asked to be: a checked template, with its parameters and tags.

use indexmap::IndexMap;
use serde_json::Value;

use super::state::{Definition, Stack};
use super::{resources, template};
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::{Fields, Tags};
use crate::world::Cx;

const LONGEST_BODY: usize = 51_200;
const LONGEST_OBJECT: usize = 1_048_576;

impl Definition {
    /// Reads a request to create or update `stack`. What it leaves out is kept from the stack.
    pub fn read(cx: &Cx, stack: &Stack, input: &Value) -> Result<Definition> {
        let previous = &stack.definition;
        let body = body(cx, previous, input)?;
        let template = template::parse(&body)?;
        let mut definition = Definition {
            parameters: template::bind(
                cx,
                &template,
                input.list("Parameters"),
                &previous.parameters,
            )?,
            body,
            template,
            tags: if input.has("Tags") { tags(input)? } else { previous.tags.clone() },
            capabilities: input.texts("Capabilities"),
            role_arn: input.text("RoleARN").or_else(|| previous.role_arn.clone()),
            notification_arns: match input.has("NotificationARNs") {
                true => input.texts("NotificationARNs"),
                false => previous.notification_arns.clone(),
            },
            rollback: rollback(input, previous)?,
            graph: IndexMap::new(),
        };
        if let Some(arn) = input.text("RoleARN")
            && !cx.iam.role_by_arn(&arn).is_some_and(|role| role.trusts("cloudformation"))
        {
            invalid!("Role {arn} is invalid or cannot be assumed");
        }
        if definition.template.has("Transform") {
            definition.template = template::transform(cx.region, stack, &definition)?;
        }
        definition.template = template::settle_policies(cx.region, stack, &definition)?;
        definition.graph = template::check(cx.region, stack, &definition)?;
        let retyped = stack.current().filter(|old| {
            definition.graph.contains_key(&old.logical_id)
                && definition.resource(&old.logical_id)["Type"] != old.kind
        });
        let retyped: Vec<_> = retyped.map(|resource| resource.logical_id.as_str()).collect();
        if !retyped.is_empty() {
            invalid!(
                "Update of resource type is not permitted. The new template modifies resource type of the following resources: [{}]",
                retyped.join(", ")
            );
        }
        Ok(definition)
    }

    pub fn resource(&self, logical_id: &str) -> &Value {
        &self.template["Resources"][logical_id]
    }

    /// A change set expands transforms for review, so only a `direct` operation must allow for them.
    pub fn check_capabilities(&self, direct: bool) -> Result<()> {
        let has = |name| self.capabilities.iter().any(|capability| capability == name);
        let known = ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"];
        if let Some(unknown) =
            self.capabilities.iter().find(|capability| !known.contains(&capability.as_str()))
        {
            invalid!(
                "1 validation error detected: Value '[{unknown}]' at 'capabilities' failed to satisfy constraint: Member must satisfy enum value set: [{}]",
                known.join(", ")
            );
        }
        let all = self.template["Resources"].entries().map(|(_, resource)| resource);
        let iam: Vec<_> =
            all.filter(|resource| resource.text_or("Type", "").starts_with("AWS::IAM::")).collect();
        let named = |resource: &&Value| {
            resources::IAM_NAMES.iter().any(|name| resource["Properties"].has(name))
        };
        let missing = if iam.iter().any(named) && !has("CAPABILITY_NAMED_IAM") {
            "CAPABILITY_NAMED_IAM"
        } else if !iam.is_empty() && !has("CAPABILITY_IAM") && !has("CAPABILITY_NAMED_IAM") {
            "CAPABILITY_IAM"
        } else if direct && self.template.has("Transform") && !has("CAPABILITY_AUTO_EXPAND") {
            "CAPABILITY_AUTO_EXPAND"
        } else {
            return Ok(());
        };
        refuse!("InsufficientCapabilitiesException", "Requires capabilities : [{missing}]")
    }
}

fn body(cx: &Cx, previous: &Definition, input: &Value) -> Result<String> {
    match (input.text("TemplateBody"), input.text("TemplateURL"), input.is("UsePreviousTemplate")) {
        (Some(body), None, false) if body.len() > LONGEST_BODY => {
            invalid!(
                "1 validation error detected: Value at 'templateBody' failed to satisfy constraint: Member must have length less than or equal to {LONGEST_BODY}"
            )
        }
        (Some(body), None, false) => Ok(body),
        (None, Some(url), false) => {
            let bytes = cx.s3.read_url(&url).map_err(ApiError::validation)?;
            if bytes.len() > LONGEST_OBJECT {
                invalid!("Template may not exceed {LONGEST_OBJECT} bytes in size.");
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        }
        (None, None, true) if !previous.body.is_empty() => Ok(previous.body.clone()),
        (None, None, _) => invalid!("Either Template URL or Template Body must be specified."),
        _ => invalid!("Specify exactly one of TemplateBody, TemplateURL and UsePreviousTemplate."),
    }
}

fn rollback(input: &Value, previous: &Definition) -> Result<Value> {
    let given = &input["RollbackConfiguration"];
    let triggers = if given.has("RollbackTriggers") { given } else { &previous.rollback }
        .list("RollbackTriggers");
    let minutes =
        given.int("MonitoringTimeInMinutes").or(previous.rollback.int("MonitoringTimeInMinutes"));
    let is_alarm = |it: &Value| {
        it["Type"] == "AWS::CloudWatch::Alarm" || it["Type"] == "AWS::CloudWatch::CompositeAlarm"
    };
    if triggers.len() > 5
        || !triggers.iter().all(is_alarm)
        || !minutes.is_none_or(|it| (0..=180).contains(&it))
    {
        invalid!(
            "A rollback configuration takes at most 5 CloudWatch alarms, and 0 to 180 minutes"
        );
    }
    Ok(match (triggers, minutes.unwrap_or_default()) {
        ([], 0) => Value::Null,
        (_, minutes) => {
            serde_json::json!({"RollbackTriggers": triggers, "MonitoringTimeInMinutes": minutes})
        }
    })
}

fn tags(input: &Value) -> Result<Tags> {
    let tags = input.tags("Tags");
    if tags.len() > 50 {
        invalid!(
            "1 validation error detected: Value at 'tags' failed to satisfy constraint: Member must have length less than or equal to 50"
        );
    }
    // A key may come twice: each eksctl update repeats its version tag, whatever the stack had.
    if input.list("Tags").iter().any(|tag| tag.text("Key").is_none()) {
        invalid!("Tags must have keys");
    }
    for (key, value) in &tags {
        if !(1..=128).contains(&key.chars().count()) || !(1..=256).contains(&value.chars().count())
        {
            invalid!(
                "1 validation error detected: Value at 'tags.{key}' failed to satisfy constraint: Member must have length greater than or equal to 1, and at most 128 for a key or 256 for a value"
            );
        }
        if key.to_lowercase().starts_with("aws:") {
            invalid!("aws: prefixed tag key names are not allowed for external use.");
        }
    }
    Ok(tags)
}
