//! `AWS::LanguageExtensions`, the one transform that the sandbox runs.

use serde_json::{Map, Value, json};

use super::Scope;
use super::unknown::is_unknown;
use crate::error::{Result, invalid};
use crate::fields::{Fields, display, scalar};
use crate::regions::Region;
use crate::services::cloudformation::state::{Definition, Stack};

/// Nested loops multiply, so their output is bounded while it grows.
const MOST_ITERATIONS: usize = 10_000;

/// Unrolls loops. The extension's other functions are evaluated when used.
pub fn transform(region: &'static Region, stack: &Stack, definition: &Definition) -> Result<Value> {
    let named = &definition.template["Transform"];
    let names = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
    if let Some(other) = names.iter().find(|name| **name != "AWS::LanguageExtensions") {
        invalid!(
            "No transform named {} found. The sandbox runs only AWS::LanguageExtensions.",
            display(other)
        );
    }
    let scope = Scope::new(region, stack, definition, None);
    unroll(&scope, &definition.template, &mut 0)
}

/// The template with each policy that is a function evaluated. AWS needs no transform for that.
pub fn settle_policies(
    region: &'static Region,
    stack: &Stack,
    definition: &Definition,
) -> Result<Value> {
    let (scope, mut template) =
        (Scope::new(region, stack, definition, None), definition.template.clone());
    let resources = template.get_mut("Resources").and_then(Value::as_object_mut);
    for resource in resources.into_iter().flat_map(Map::values_mut) {
        for key in ["DeletionPolicy", "UpdateReplacePolicy"] {
            if let Some(policy) = resource.get_mut(key) {
                *policy = scope.eval(policy)?;
            }
        }
    }
    Ok(template)
}

fn unroll(scope: &Scope, value: &Value, iterations: &mut usize) -> Result<Value> {
    let map = match value {
        Value::Array(items) => {
            return items.iter().map(|item| unroll(scope, item, iterations)).collect();
        }
        Value::Object(map) => map,
        other => return Ok(other.clone()),
    };
    let mut out = Map::new();
    let mut add = |key: &String, value: Value| match out.insert(key.clone(), value) {
        Some(_) => invalid!("Transform AWS::LanguageExtensions failed with: Duplicate key '{key}'"),
        None => Ok(()),
    };
    for (key, item) in map {
        if !key.starts_with("Fn::ForEach::") {
            add(key, unroll(scope, item, iterations)?)?;
            continue;
        }
        let [Value::String(name), collection, fragment @ Value::Object(_)] = value.list(key) else {
            invalid!("Transform AWS::LanguageExtensions failed with: {key} layout is incorrect");
        };
        let collection = scope.eval(collection)?;
        let Some(elements) = collection.as_array().filter(|_| !is_unknown(&collection)) else {
            invalid!(
                "Transform AWS::LanguageExtensions failed with: Could not find a collection for {key}"
            );
        };
        for element in elements.iter().filter_map(scalar) {
            *iterations += 1;
            if *iterations > MOST_ITERATIONS {
                invalid!("Transform AWS::LanguageExtensions failed with: too many iterations");
            }
            let unrolled = unroll(scope, &fill(fragment, name, &element), iterations)?;
            unrolled.entries().try_for_each(|(key, value)| add(key, value.clone()))?;
        }
    }
    // A name built by the loop must be plain text by the time that it is looked up.
    for (function, pointer) in [("Ref", ""), ("Fn::GetAtt", "/0")] {
        if let Some(name) = out
            .get_mut(function)
            .and_then(|argument| argument.pointer_mut(pointer))
            .filter(|name| name.is_object())
        {
            *name = scope.eval(name)?;
        }
    }
    Ok(Value::Object(out))
}

/// Puts one element in place of a loop's identifier.
fn fill(value: &Value, name: &str, element: &str) -> Value {
    let in_text = |text: &str| {
        let alphanumeric: String = element.chars().filter(char::is_ascii_alphanumeric).collect();
        text.replace(&format!("${{{name}}}"), element)
            .replace(&format!("&{{{name}}}"), &alphanumeric)
    };
    match value {
        Value::String(text) => json!(in_text(text)),
        Value::Array(items) => items.iter().map(|item| fill(item, name, element)).collect(),
        Value::Object(_) if value["Ref"] == name => json!(element),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (in_text(key), fill(item, name, element))).collect()
        }
        other => other.clone(),
    }
}
