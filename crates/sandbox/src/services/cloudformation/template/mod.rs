//! The template language: reading, checking and evaluating.

pub mod dynamic;
mod eval;
mod functions;
mod parameters;
mod transform;
pub mod unknown;

use indexmap::IndexMap;
use serde_json::{Value, json};

pub use self::eval::{Scope, Use};
pub use self::parameters::{bind, describe_parameters};
pub use self::transform::{settle_policies, transform};
use super::resources;
use super::state::{Definition, Stack};
use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, scalar};
use crate::regions::Region;

const SECTIONS: &str = "AWSTemplateFormatVersion Description Metadata Parameters Rules Mappings Conditions Transform Resources Outputs";
const RESOURCE_KEYS: &str = "Type Properties DependsOn Condition Metadata DeletionPolicy UpdateReplacePolicy UpdatePolicy CreationPolicy Version";
const SHORT_TAGS: &str = "And Base64 Cidr Equals FindInMap GetAZs GetAtt GetStackOutput If ImportValue Join Length Not Or Select Split Sub ToJsonString Transform";

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Reads JSON or YAML, and writes YAML's short tags in long form.
pub fn parse(body: &str) -> Result<Value> {
    let template = match serde_json::from_str(body) {
        Ok(template) => template,
        Err(json_error) => parse_yaml(body).map_err(|yaml_error| {
            ApiError::validation(match body.trim_start().starts_with('{') {
                true => format!(
                    "Template format error: JSON not well-formed. (line {}, column {})",
                    json_error.line(),
                    json_error.column()
                ),
                false => format!("Template format error: YAML not well-formed. ({yaml_error})"),
            })
        })?,
    };
    if !template.is_object() {
        invalid!("Template format error: unsupported structure.");
    }
    if let Some((key, _)) = template.entries().find(|(key, _)| !among(SECTIONS, key)) {
        invalid!("Invalid template property or properties [{key}]");
    }
    if template.text_or("AWSTemplateFormatVersion", "2010-09-09") != "2010-09-09" {
        invalid!("Template format error: unsupported value for AWSTemplateFormatVersion.");
    }
    Ok(template)
}

fn parse_yaml(body: &str) -> Result<Value, serde_saphyr::Error> {
    let read = |tags_as_maps: bool| {
        let options = serde_saphyr::options! {
            local_tags_as_maps: tags_as_maps,
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
        };
        serde_saphyr::from_str_with_options::<Value>(body, options)
    };
    // The parser shows `!Sub x` and `{Sub: x}` alike. A second reading, without tags, tells them apart.
    Ok(lengthen(read(true)?, &read(false)?))
}

fn lengthen(tagged: Value, plain: &Value) -> Value {
    match tagged {
        Value::Array(items) => {
            items.into_iter().enumerate().map(|(i, item)| lengthen(item, &plain[i])).collect()
        }
        Value::Object(map) => {
            let single = map.len() == 1;
            let entry = |(key, value): (String, Value)| match plain.get(&key) {
                Some(inner) => (key, lengthen(value, inner)),
                None if single && (key == "Ref" || key == "Condition") => (key, value),
                None if single && among(SHORT_TAGS, &key) => {
                    (format!("Fn::{key}"), lengthen(value, plain))
                }
                None => (format!("Fn::!{key}"), value),
            };
            Value::Object(map.into_iter().map(entry).collect())
        }
        other => other,
    }
}

/// Checks all that can be known before any resource exists, and returns the dependency graph.
pub fn check(
    region: &'static Region,
    stack: &Stack,
    definition: &Definition,
) -> Result<IndexMap<String, Vec<String>>> {
    let template = &definition.template;
    check_structure(template)?;
    let blank = Stack { id: stack.id.clone(), name: stack.name.clone(), ..Stack::default() };
    let mut scope = Scope::new(region, &blank, definition, None);
    template["Conditions"].entries().try_for_each(|(name, _)| scope.condition(name).map(drop))?;

    let mut needs = IndexMap::new();
    for (id, resource) in template["Resources"].entries() {
        if scope.applies(resource)? {
            let (_, uses) = scope.trace(&json!([resource["Properties"], resource["Metadata"]]))?;
            let explicit =
                scalar(&resource["DependsOn"]).into_iter().chain(resource.texts("DependsOn"));
            needs.insert(
                id.clone(),
                explicit.chain(uses.iter().filter_map(Use::resource)).collect::<Vec<_>>(),
            );
        }
    }
    let unresolved = |block, id: &String| match needs.contains_key(id) {
        true => Ok(()),
        false => invalid!(
            "Template format error: Unresolved resource dependencies [{id}] in the {block} block of the template"
        ),
    };
    needs.values().flatten().try_for_each(|id| unresolved("Resources", id))?;
    scope.defers_attributes = true;
    for (_, output) in template["Outputs"].entries() {
        if scope.applies(output)? {
            scope
                .trace(output)?
                .1
                .iter()
                .filter_map(Use::resource)
                .try_for_each(|id| unresolved("Outputs", &id))?;
        }
    }
    in_order(needs)
}

fn in_order(mut rest: IndexMap<String, Vec<String>>) -> Result<IndexMap<String, Vec<String>>> {
    let mut ordered = IndexMap::new();
    while !rest.is_empty() {
        let ready = rest.values().position(|needs| needs.iter().all(|id| ordered.contains_key(id)));
        let Some((id, needs)) = ready.and_then(|index| rest.shift_remove_index(index)) else {
            invalid!(
                "Circular dependency between resources: [{}]",
                rest.into_keys().collect::<Vec<_>>().join(", ")
            );
        };
        ordered.insert(id, needs);
    }
    Ok(ordered)
}

fn check_structure(template: &Value) -> Result<()> {
    if template["Resources"].entries().next().is_none() {
        invalid!("Template format error: At least one Resources member must be defined.");
    }
    for (section, most) in
        [("Resources", 500), ("Parameters", 200), ("Outputs", 200), ("Mappings", 200)]
    {
        let count = template[section].entries().count();
        if count > most {
            invalid!(
                "Template format error: Number of {}, {count}, is greater than maximum allowed, {most}",
                section.to_lowercase()
            );
        }
        let odd =
            |name: &String| name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric());
        if let Some((name, _)) = template[section].entries().find(|(name, _)| odd(name)) {
            invalid!("Template format error: {section} name '{name}' is non alphanumeric.");
        }
    }
    let mut unknown = Vec::new();
    for (id, resource) in template["Resources"].entries() {
        let Some(kind) = resource.text("Type") else {
            invalid!(
                "Template format error: [/Resources/{id}] Every Resources object must contain a Type member."
            );
        };
        if let Some((key, _)) = resource.entries().find(|(key, _)| !among(RESOURCE_KEYS, key)) {
            invalid!("Invalid template resource property '{key}'");
        }
        for key in ["DeletionPolicy", "UpdateReplacePolicy"] {
            if resource.has(key)
                && !among("Delete Retain Snapshot RetainExceptOnCreate", &resource.text_or(key, ""))
            {
                invalid!(
                    "Template format error: Unrecognized {key} {} for resource {id}",
                    resource[key]
                );
            }
        }
        if resources::kind(&kind).is_err() && !unknown.contains(&kind) {
            unknown.push(kind);
        }
    }
    if !unknown.is_empty() {
        invalid!("Template format error: Unrecognized resource types: [{}]", unknown.join(", "));
    }
    if template["Outputs"].entries().any(|(_, output)| !output.has("Value")) {
        invalid!("Template format error: Every Outputs member must contain a Value object");
    }
    match null_at(&template["Resources"]) {
        Some(path) => invalid!("[/Resources{path}] 'null' values are not allowed in templates"),
        None => Ok(()),
    }
}

fn null_at(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(i, item)| Some(format!("/{i}{}", null_at(item)?)))
        }
        // A bare `!GetAZs` reads as null.
        _ => value
            .entries()
            .filter(|(key, _)| *key != "Fn::GetAZs")
            .find_map(|(key, v)| Some(format!("/{key}{}", null_at(v)?))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_tags_are_told_from_keys_of_the_same_name() {
        let template = parse("Metadata:\n  A: !Join ['', [!Ref B, !GetAtt C.Arn]]\n  B: {Length: 1}\n  C: !Base64\n    Fn::Sub: x\n  D: 012").unwrap();
        let expected = json!({
            "A": {"Fn::Join": ["", [{"Ref": "B"}, {"Fn::GetAtt": "C.Arn"}]]},
            "B": {"Length": 1}, "C": {"Fn::Base64": {"Fn::Sub": "x"}}, "D": "012",
        });
        assert_eq!(template["Metadata"], expected);
    }

    #[test]
    fn a_cycle_is_named() {
        let graph =
            [("A", "B"), ("B", "A")].map(|(id, needs)| (id.to_owned(), vec![needs.to_owned()]));
        assert_eq!(
            in_order(graph.into()).unwrap_err().message,
            "Circular dependency between resources: [A, B]"
        );
    }
}
