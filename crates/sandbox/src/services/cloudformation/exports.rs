//! Outputs, and the exports and imports that tie stacks together.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::state::{Export, Output, Stack};
use super::template::unknown::UNKNOWN;
use super::template::{Scope, Use};
use crate::error::{Result, invalid};
use crate::fields::{Fields, page};
use crate::world::Cx;

pub fn outputs(scope: &Scope, template: &Value) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for (key, declared) in template["Outputs"].entries() {
        if scope.applies(declared)? {
            let output = scope.eval(declared)?;
            let Some(output_value) = output.text("Value") else {
                invalid!(
                    "Template format error: The Value field of every Outputs member must evaluate to a String."
                );
            };
            let (description, export_name) =
                (output.text("Description"), output["Export"].text("Name"));
            outputs.push(Output {
                output_key: key.clone(),
                output_value,
                description,
                export_name,
            });
        }
    }
    Ok(outputs)
}

/// The exports that a stack's definition reads. It is an error if one does not exist.
pub fn imports(cx: &Cx, stack: &Stack) -> Result<BTreeSet<String>> {
    let (template, scope) = (&stack.definition.template, stack.scope(cx, &stack.definition));
    let mut names = BTreeSet::new();
    for (_, declared) in template["Resources"].entries().chain(template["Outputs"].entries()) {
        if scope.applies(declared)? {
            let uses = scope.trace(declared)?.1.into_iter();
            names.extend(
                uses.filter_map(
                    |used| if let Use::Import(name) = used { Some(name) } else { None },
                ),
            );
        }
    }
    Ok(names)
}

fn importers(cx: &Cx, export: &str) -> Vec<String> {
    cx.cfn
        .live()
        .filter(|stack| stack.imports.contains(export))
        .map(|stack| stack.name.clone())
        .collect()
}

/// Whether a stack may come to have these outputs. Values not yet known pass.
pub fn check(cx: &Cx, stack: &Stack, outputs: &[Output]) -> Result<()> {
    let mut wanted = BTreeMap::new();
    for (name, value) in outputs
        .iter()
        .filter_map(|output| Some((output.export_name.as_ref()?, &output.output_value)))
    {
        if value.is_empty() {
            invalid!(
                "Cannot export output {name}. Exported values must not be empty or whitespace-only."
            );
        }
        if wanted.insert(name, value).is_some() && name != UNKNOWN {
            invalid!("Template format error: duplicate Export names: [{name}]");
        }
    }
    for (name, export) in &cx.cfn.exports {
        let verb = match wanted.get(name) {
            Some(_) if export.stack_id != stack.id => {
                let owner = cx.cfn.find(&export.stack_id).map_or("", |owner| &owner.name);
                invalid!("Export with name {name} is already exported by stack {owner}")
            }
            Some(value) if **value != export.value && *value != UNKNOWN => "update",
            None if export.stack_id == stack.id => "delete",
            _ => continue,
        };
        let users = importers(cx, name);
        if !users.is_empty() {
            invalid!("Cannot {verb} export {name} as it is in use by {}.", users.join(", "));
        }
    }
    Ok(())
}

pub fn publish(cx: &mut Cx, stack: &mut Stack, outputs: Vec<Output>) {
    cx.cfn.exports.retain(|_, export| export.stack_id != stack.id);
    cx.cfn.exports.extend(outputs.iter().filter_map(|output| {
        Some((
            output.export_name.clone()?,
            Export { value: output.output_value.clone(), stack_id: stack.id.clone() },
        ))
    }));
    stack.outputs = outputs;
}

pub fn list(cx: &mut Cx, input: &Value) -> Result<Value> {
    let all =
        cx.cfn.exports.iter().map(
            |(name, e)| json!({"Name": name, "Value": e.value, "ExportingStackId": e.stack_id}),
        );
    let (exports, next) = page(all, input.text("NextToken"), 100)?;
    Ok(json!({"Exports": exports, "NextToken": next}))
}

pub fn list_imports(cx: &mut Cx, input: &Value) -> Result<Value> {
    let name = input.need("ExportName")?;
    let (imports, next) = page(importers(cx, &name), input.text("NextToken"), 100)?;
    if imports.is_empty() {
        invalid!("Export '{name}' is not imported by any stack.");
    }
    Ok(json!({"Imports": imports, "NextToken": next}))
}
