//! Binds a request's parameter values to a template's declarations.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::unknown::UNKNOWN;
use crate::error::{Result, invalid};
use crate::fields::{Fields, display};
use crate::services::cloudformation::state::Parameter;
use crate::services::ssm;
use crate::world::Cx;

pub fn describe_parameters(parameters: &IndexMap<String, Parameter>) -> Option<Value> {
    let describe = |(name, parameter): (&String, &Parameter)| {
        let shown =
            |value: &String| if parameter.no_echo { "****".to_owned() } else { value.clone() };
        json!({"ParameterKey": name, "ParameterValue": shown(&parameter.given), "ResolvedValue": parameter.resolved.as_ref().map(shown)})
    };
    (!parameters.is_empty()).then(|| parameters.iter().map(describe).collect())
}

pub fn bind(
    cx: &Cx,
    template: &Value,
    given: &[Value],
    previous: &IndexMap<String, Parameter>,
) -> Result<IndexMap<String, Parameter>> {
    let declared = &template["Parameters"];
    let mut values = IndexMap::new();
    for parameter in given {
        let name = parameter.need("ParameterKey")?;
        let value = match (
            parameter.text("ParameterValue"),
            parameter.is("UsePreviousValue"),
            previous.get(&name),
        ) {
            (Some(value), true, _) if !value.is_empty() => invalid!(
                "Invalid input for parameter key {name}. Cannot specify usePreviousValue as true and non empty value for a parameter"
            ),
            (_, true, Some(old)) => old.given.clone(),
            (_, true, None) => invalid!(
                "Invalid input for parameter key {name}. Cannot specify usePreviousValue as true for a parameter key not in the previous template"
            ),
            (Some(value), false, _) => value,
            (None, false, _) => invalid!(
                "Invalid input for parameter key {name}. Need to specify either usePreviousValue as true or a value for the parameter"
            ),
        };
        values.insert(name, value);
    }
    let unknown: Vec<_> = values.keys().filter(|name| !declared.has(name)).cloned().collect();
    if !unknown.is_empty() {
        invalid!("Parameters: [{}] do not exist in the template", unknown.join(", "));
    }
    let missing = declared
        .entries()
        .filter(|(name, spec)| !values.contains_key(*name) && !spec.has("Default"));
    let missing: Vec<_> = missing.map(|(name, _)| name.as_str()).collect();
    if !missing.is_empty() {
        invalid!("Parameters: [{}] must have values", missing.join(", "));
    }
    let bind_one = |(name, spec): (&String, &Value)| {
        let given = values.get(name).cloned().unwrap_or_else(|| display(&spec["Default"]));
        Ok((name.clone(), read(cx, name, spec, given)?))
    };
    declared.entries().map(bind_one).collect()
}

fn read(cx: &Cx, name: &str, spec: &Value, given: String) -> Result<Parameter> {
    let kind = spec.text_or("Type", "");
    if !["String", "Number", "CommaDelimitedList"].contains(&kind.as_str())
        && !kind.starts_with("List<")
        && !kind.starts_with("AWS::")
    {
        invalid!("Template format error: Unrecognized parameter type: {kind}");
    }
    if given.len() > 4096 {
        invalid!("Parameter '{name}' must have a value of at most 4096 bytes");
    }
    let from_ssm = kind.starts_with("AWS::SSM::Parameter::Value<");
    let resolved = match from_ssm.then(|| ssm::find(cx, &given)) {
        None => None,
        Some(Some(found)) if found.kind != "SecureString" => Some(found.value),
        Some(Some(_)) => invalid!(
            "Parameters [{given}] referenced by template have types not supported by CloudFormation."
        ),
        Some(None) => {
            invalid!("Unable to fetch parameters [{given}] from parameter store for this account.")
        }
    };
    let parameter =
        Parameter { given, resolved, is_list: kind.contains("List"), no_echo: spec.is("NoEcho") };
    let items = match parameter.is_list && !from_ssm {
        true => parameter.given.split(',').map(str::trim).collect(),
        false => vec![parameter.given.as_str()],
    };
    if let Some(rule) = items.into_iter().find_map(|item| broken_rule(spec, &kind, item)) {
        match spec.text("ConstraintDescription") {
            Some(description) => {
                invalid!("Parameter {name} failed to satisfy constraint: {description}")
            }
            None => invalid!("Parameter '{name}' must {rule}"),
        }
    }
    Ok(parameter)
}

fn broken_rule(spec: &Value, kind: &str, value: &str) -> Option<String> {
    // A nested stack is planned before its parent's new resources exist.
    if value == UNKNOWN {
        return None;
    }
    let limit = |key| spec.text(key).and_then(|text| text.parse::<f64>().ok());
    let (number, length) = (value.parse::<f64>().ok(), value.chars().count() as f64);
    // Java's patterns are a superset. One that cannot be compiled here is not enforced.
    let mismatch = |pattern: &String| {
        regex_lite::Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|re| !re.is_match(value))
    };
    if spec.has("AllowedValues")
        && !spec.texts("AllowedValues").iter().any(|allowed| allowed == value)
    {
        return Some("be one of AllowedValues".to_owned());
    }
    if kind.contains("Number") && number.is_none() {
        return Some("be a number.".to_owned());
    }
    let pattern = spec
        .text("AllowedPattern")
        .filter(mismatch)
        .map(|pattern| format!("match pattern {pattern}"));
    pattern
        .or_else(|| {
            limit("MinLength")
                .filter(|min| length < *min)
                .map(|min| format!("contain at least {min} characters"))
        })
        .or_else(|| {
            limit("MaxLength")
                .filter(|max| length > *max)
                .map(|max| format!("contain at most {max} characters"))
        })
        .or_else(|| {
            limit("MinValue")
                .filter(|min| number.is_some_and(|n| n < *min))
                .map(|min| format!("be a number not less than {min}"))
        })
        .or_else(|| {
            limit("MaxValue")
                .filter(|max| number.is_some_and(|n| n > *max))
                .map(|max| format!("be a number not greater than {max}"))
        })
}
