//! Change sets of type IMPORT, and their execution.

use std::sync::Arc;

use serde_json::{Value, json};

use super::resources::handler::Job;
use super::state::{Action, Cause, Change, Definition, Import, Operation, Resource, Stack, Status};
use super::template::dynamic;
use super::{diff, execution, resources};
use crate::error::{Result, invalid};
use crate::faults::Verb;
use crate::fields::{Fields, same};
use crate::world::Cx;

const SECONDS: u32 = 8;
/// The types that are not known by their names. Each identifier is the physical ID.
const IDENTIFIERS: [(&str, &str); 5] = [
    ("AWS::EC2::SecurityGroup", "Id"),
    ("AWS::EC2::Subnet", "SubnetId"),
    ("AWS::EC2::VPC", "VpcId"),
    ("AWS::SNS::Topic", "TopicArn"),
    ("AWS::SQS::Queue", "QueueUrl"),
];

/// Reads `ResourcesToImport`.
pub fn read(input: &Value, definition: &Definition) -> Result<Vec<Import>> {
    let all = input.list("ResourcesToImport");
    if !(1..=200).contains(&all.len()) {
        invalid!("Must Provide at least one resource to import, and at most 200");
    }
    let one = |it: &Value| {
        let (id, name) = (it.need("LogicalResourceId")?, it.need("ResourceType")?);
        let (declared, kind) = (definition.resource(&id), resources::kind(&name)?);
        if !definition.graph.contains_key(&id) || declared["Type"] != name {
            invalid!(
                "The logical resource ids [{id}] provided in ResourceToImport do not exist in the template with type {name}"
            );
        }
        if !declared.has("DeletionPolicy") {
            invalid!(
                "The following resources to import [{id}] must have DeletionPolicy attribute specified in the template."
            );
        }
        let key = IDENTIFIERS.iter().find(|(it, _)| *it == name).map_or(kind.named_by, |it| it.1);
        if key.is_empty() || key.contains(' ') {
            invalid!("ResourceTypes [{name}] are not supported for Import in the sandbox");
        }
        match it["ResourceIdentifier"].list("entry") {
            [entry] if entry["key"] == key => {
                Ok(Import { logical_id: id, physical_id: entry.need("value")? })
            }
            _ => invalid!("Invalid resource identifier for resource type {name}. Expected [{key}]"),
        }
    };
    all.iter().map(one).collect()
}

/// The stack as it is once it has the resources.
fn having(
    cx: &mut Cx,
    stack: &Stack,
    definition: &Definition,
    imports: &[Import],
) -> Result<Stack> {
    let (mut after, inventory) = (stack.sketch(), cx.inventory());
    for (id, needs) in &definition.graph {
        let Some(Import { physical_id, .. }) = imports.iter().find(|it| it.logical_id == *id)
        else {
            continue;
        };
        let declared = definition.resource(id);
        let kind = resources::kind(&declared.text_or("Type", ""))?;
        let is_it =
            |it: &Resource| it.kind == kind.name && it.physical_id.as_ref() == Some(physical_id);
        if let Some(owner) = cx.cfn.live().chain([stack]).find(|it| it.current().any(is_it)) {
            invalid!("{physical_id} already exists in stack {}", owner.id);
        }
        if stack.resources.contains_key(id) {
            invalid!(
                "Resources [{id}] passed in ResourceToImport are already in a stack and cannot be imported."
            );
        }
        if !inventory.iter().any(|it| it.kind == kind.name && it.id == *physical_id) {
            invalid!(
                "Resource of type '{}' with identifier '{physical_id}' was not found.",
                kind.name
            );
        }
        let scope = after.scope(cx, definition);
        let properties = kind.with_tags(scope.eval(&declared["Properties"])?, &definition.tags);
        let (properties, metadata) =
            (dynamic::resolve(cx, properties)?, scope.eval(&declared["Metadata"])?);
        kind.validate(&properties)?;
        if let Some(name) = kind.custom_name(&properties).filter(|it| !physical_id.ends_with(it)) {
            invalid!(
                "The Identifier [{physical_id}] for resource with LogicalResourceId [{id}] does not match the identifier value [{name}] for the resource in the template."
            );
        }
        let resource = Resource {
            logical_id: id.clone(),
            kind: kind.name.to_owned(),
            physical_id: Some(physical_id.clone()),
            status: Status::ImportComplete,
            attributes: (kind.read)(cx, physical_id, &properties)?,
            properties,
            metadata,
            depends_on: needs.clone(),
            deletion_policy: declared.text("DeletionPolicy"),
            replace_policy: declared.text("UpdateReplacePolicy"),
            update_policy: declared["UpdatePolicy"].clone(),
            ..Resource::default()
        };
        after.resources.insert(id.clone(), resource);
    }
    Ok(after)
}

/// The changes of an import, which may do nothing else.
pub fn changes(
    cx: &mut Cx,
    stack: &Stack,
    definition: &Definition,
    imports: &[Import],
) -> Result<Vec<Change>> {
    let (old, after) = (&stack.definition, having(cx, stack, definition, imports)?);
    let edited = [
        ("Outputs", !same(&old.template["Outputs"], &definition.template["Outputs"])),
        ("RoleArn", old.role_arn != definition.role_arn),
        ("Tags", old.tags != definition.tags),
    ];
    if let Some((what, _)) = edited.iter().find(|it| it.1) {
        invalid!("As part of the import operation, you cannot modify or add [{what}]");
    }
    let others = diff::changes(cx, &after, definition)?;
    let others: Vec<_> =
        others.iter().filter(|it| !it.is_automatic()).map(|it| &*it.logical_id).collect();
    if !others.is_empty() {
        invalid!(
            "You have modified resources [{}] in your template that are not being imported. Update, create or delete operations cannot be executed during import operations.",
            others.join(", ")
        );
    }
    let change = |it: &Import| {
        let kind = definition.resource(&it.logical_id).text_or("Type", "");
        Change::new(Action::Import, &it.logical_id, &kind, Some(it.physical_id.clone()))
    };
    Ok(imports.iter().map(change).collect())
}

pub fn start(
    cx: &mut Cx,
    stack: &mut Stack,
    definition: Arc<Definition>,
    cause: Cause,
    imports: Vec<Import>,
) {
    stack.stable = Some(std::mem::replace(&mut stack.definition, definition));
    (stack.cause, stack.importing, stack.updated) = (cause, imports, Some(cx.clock.now));
    stack.set_status(cx, Status::ImportInProgress, Some("User Initiated".to_owned()));
    stack.operation = Some(Operation { begins: cx.clock.after(SECONDS), ..Operation::default() });
}

/// Ends the import when it is due, and says whether it did. A fault for a creation hits it too.
pub fn step(cx: &mut Cx, stack: &mut Stack) -> bool {
    let is_held =
        stack.importing.iter().any(|it| cx.faults.holds(&stack.name, &it.logical_id, Verb::Create));
    if stack.operation.take_if(|it| !is_held && cx.clock.reached(it.begins)).is_none() {
        return false;
    }
    let (imports, former) = (std::mem::take(&mut stack.importing), stack.stable.take());
    let fault = imports
        .iter()
        .find_map(|it| cx.faults.fail_resource(&stack.name, &it.logical_id, Verb::Create));
    let definition = stack.definition.clone();
    let after = having(cx, stack, &definition, &imports).map_err(|error| error.message);
    match fault.map_or(after, Err) {
        Ok(after) => {
            stack.resources = after.resources;
            for it in &imports {
                stack.set_resource_status(cx, &it.logical_id, Status::ImportComplete, None);
                apply_tags(cx, stack, it);
            }
            execution::finish(cx, stack, true);
            stack.set_status(cx, Status::ImportComplete, None);
        }
        Err(reason) => {
            stack.definition = former.unwrap_or_default();
            execution::finish(cx, stack, false);
            stack.set_status(cx, Status::ImportRollbackInProgress, Some(reason));
            stack.set_status(cx, Status::ImportRollbackComplete, None);
        }
    }
    true
}

/// The stack's tags are all that an import changes of a resource.
fn apply_tags(cx: &mut Cx, stack: &Stack, Import { logical_id, physical_id }: &Import) {
    let Some(Ok(kind)) = stack.resources.get(logical_id).map(|it| resources::kind(&it.kind)) else {
        return;
    };
    let live = cx.inventory().into_iter().find(|it| it.kind == kind.name && it.id == *physical_id);
    let old = live.map_or(json!({}), |it| it.properties);
    let new = kind.with_tags(old.clone(), &stack.definition.tags);
    (kind.update)(cx, &Job { stack, logical_id, id: physical_id, old: &old, new: &new }).ok();
}
