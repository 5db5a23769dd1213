//! CloudFormation.
//!
//! A request becomes a `definition`; `diff` turns that into a change set's changes; an `operation`
//! moves the stack through its statuses, running one of the `tasks` for each resource; and the
//! handlers in `resources` call the same code as the other services' APIs.

mod actions;
mod change_set;
mod definition;
mod describe;
mod diff;
mod drift;
mod exports;
mod operation;
mod resources;
mod stack;
mod tasks;
mod template;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::change_set::ChangeSet;
use self::stack::{Stack, Status};
use super::{Item, Service};
use crate::error::{ApiError, Result, invalid};
use crate::fields::tag_list;
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service =
    Service { name: "cloudformation", protocol: Protocol::Query, handle, tick, inventory };

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CloudFormation {
    /// By ID. Deleted stacks stay.
    stacks: BTreeMap<String, Stack>,
    /// By ID, oldest first.
    pub change_sets: IndexMap<String, ChangeSet>,
    exports: exports::Exports,
    detections: IndexMap<String, drift::Detection>,
}

impl CloudFormation {
    /// By ID, or by name among those not deleted.
    fn find(&self, name: &str) -> Option<&Stack> {
        self.stacks.get(name).or_else(|| self.live().find(|stack| stack.name == name))
    }

    fn stack(&self, name: &str) -> Result<&Stack> {
        self.find(name)
            .ok_or_else(|| ApiError::validation(format!("Stack with id {name} does not exist")))
    }

    fn live(&self) -> impl Iterator<Item = &Stack> {
        self.stacks.values().filter(|stack| stack.status != Status::DeleteComplete)
    }
}

/// Takes a stack out of the world for the length of `work`, which can then change both.
fn with_stack<T>(
    cx: &mut Cx,
    name: &str,
    work: impl FnOnce(&mut Cx, &mut Stack) -> Result<T>,
) -> Result<T> {
    let id = cx.cfn.find(name).map(|stack| stack.id.clone());
    let Some((id, mut stack)) = id.and_then(|id| cx.cfn.stacks.remove_entry(&id)) else {
        invalid!("Stack [{name}] does not exist");
    };
    let result = work(cx, &mut stack);
    cx.cfn.stacks.insert(id, stack);
    result
}

/// The rule for the names of stacks and of change sets.
fn check_name(field: &str, name: &str) -> Result<()> {
    let broken = |rule| {
        format!(
            "1 validation error detected: Value '{name}' at '{field}' failed to satisfy constraint: Member must {rule}"
        )
    };
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        invalid!("{}", broken("satisfy regular expression pattern: [a-zA-Z][-a-zA-Z0-9]*"));
    }
    if name.len() > 128 {
        invalid!("{}", broken("have length less than or equal to 128"));
    }
    Ok(())
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let run = match action {
        "CreateStack" => actions::create,
        "UpdateStack" => actions::update,
        "DeleteStack" => actions::delete,
        "CancelUpdateStack" => actions::cancel_update,
        "ContinueUpdateRollback" => actions::continue_rollback,
        "RollbackStack" => actions::roll_back,
        "UpdateTerminationProtection" => actions::protect,
        "CreateChangeSet" => change_set::create,
        "DescribeChangeSet" => change_set::describe,
        "ListChangeSets" => change_set::list,
        "ExecuteChangeSet" => change_set::execute,
        "DeleteChangeSet" => change_set::delete,
        "DescribeStacks" => describe::stacks,
        "ListStacks" => describe::summaries,
        "DescribeStackEvents" => describe::events,
        "ListStackResources" => describe::resource_summaries,
        "DescribeStackResources" => describe::resources,
        "DescribeStackResource" => describe::resource,
        "GetTemplate" => describe::template,
        "GetTemplateSummary" => describe::template_summary,
        "ListExports" => exports::list,
        "ListImports" => exports::list_imports,
        "DetectStackDrift" => drift::detect,
        "DescribeStackDriftDetectionStatus" => drift::status,
        "DescribeStackResourceDrifts" => drift::resources,
        _ => return Err(ApiError::unknown_action(action)),
    };
    run(cx, input)
}

fn tick(cx: &mut Cx) -> bool {
    let busy: Vec<String> =
        cx.cfn.stacks.values().filter(|s| s.operation.is_some()).map(|s| s.id.clone()).collect();
    let mut progress = false;
    for id in busy {
        progress |= with_stack(cx, &id, |cx, stack| Ok(operation::step(cx, stack))) == Ok(true);
    }
    progress
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let stacks = cx.cfn.live().map(|stack| {
        let resources = stack.resources.iter().map(|(key, it)| (key, it.physical_id.clone()));
        let properties = json!({
            "StackName": stack.name, "StackStatus": stack.status, "Tags": tag_list(&stack.definition.tags),
            "EnableTerminationProtection": stack.protected, "Resources": Value::from_iter(resources),
        });
        Item::new("AWS::CloudFormation::Stack", &stack.id, properties)
    });
    let change_sets = cx.cfn.change_sets.values().filter(|set| !set.was_executed()).map(|set| {
        Item::new(
            "AWS::CloudFormation::ChangeSet",
            &set.id,
            json!({"ChangeSetName": set.name, "StackName": set.stack_name}),
        )
    });
    stacks.chain(change_sets).chain(cx.inert.inventory()).collect()
}
