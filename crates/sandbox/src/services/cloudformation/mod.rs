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
mod execution;
mod exports;
mod imports;
mod lookup;
mod operation;
mod policy;
mod refactor;
mod request;
mod resources;
mod stack;
pub mod state;
mod tasks;
mod template;

use serde_json::{Value, json};

use self::lookup::with_stack;
use super::item::Item;
use super::service::Service;
use crate::error::{ApiError, Result};
use crate::fields::tag_list;
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service =
    Service { name: "cloudformation", protocol: Protocol::Query, handle, tick, inventory };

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
        "DescribeEvents" => change_set::events,
        "SetStackPolicy" => policy::set,
        "GetStackPolicy" => policy::get,
        "CreateStackRefactor" => refactor::create,
        "DescribeStackRefactor" => refactor::describe,
        "ListStackRefactorActions" => refactor::actions,
        "ExecuteStackRefactor" => refactor::execute,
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
        let step = |cx: &mut Cx, stack: &mut state::Stack| match stack.status {
            state::Status::ImportInProgress => Ok(imports::step(cx, stack)),
            _ => Ok(operation::step(cx, stack)),
        };
        progress |= with_stack(cx, &id, step) == Ok(true);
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
