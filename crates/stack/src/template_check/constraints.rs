//! What a template asks of its parameters' values: their constraints, and its `Rules`.

use keelctl_manifest::{FieldPath, is_unknown};
use regex_lite::Regex;
use serde_json::Value;

use super::report::{Report, suggestion};
use crate::evaluate::{Scope, entries, text_of};

/// What is wrong with `text` as the value of `key`, and what to do. A secret is never quoted.
pub(crate) fn broken_constraint(
    (key, declaration): (&str, &Value),
    text: &str,
    is_secret: bool,
) -> Option<(String, String)> {
    let kind = declaration["Type"].as_str().filter(|_| !is_unknown(text))?;
    let items: Vec<&str> = match kind {
        "String" | "Number" => vec![text],
        "CommaDelimitedList" | "List<Number>" if !text.is_empty() => {
            text.split(',').map(str::trim).collect()
        }
        _ => return None,
    };
    let limit = |name: &str| text_of(&declaration[name])?.parse::<f64>().ok();
    let beyond = |(least, most): (&str, &str), amount: f64| {
        let under = limit(least).filter(|it| amount < *it).map(|it| format!("{least} is {it}"));
        under.or(limit(most).filter(|it| amount > *it).map(|it| format!("{most} is {it}")))
    };
    let pattern = declaration["AllowedPattern"].as_str().filter(|_| !kind.contains("Number"));
    let pattern = pattern.and_then(|it| Some((it, whole_match(it)?)));
    let fault = |item: &str| {
        let (subject, number) = (format!("the value of {key}"), item.trim().parse::<f64>().ok());
        let length = item.chars().count() as f64;
        if kind.contains("Number") && number.is_none() {
            Some((
                format!("{subject} is not a number"),
                format!("The template declares it as {kind}."),
            ))
        } else if let Some(allowed) = other_values(&declaration["AllowedValues"], item) {
            Some(match is_secret {
                true => (format!("{subject} is not allowed"), "See its AllowedValues.".to_owned()),
                false => (
                    format!("`{item}` is not an allowed value of {key}"),
                    suggestion(item, allowed.iter().map(String::as_str)),
                ),
            })
        } else if let Some(rule) =
            number.filter(|_| kind == "Number").and_then(|it| beyond(("MinValue", "MaxValue"), it))
        {
            Some((format!("{subject} is out of range"), format!("Its {rule}.")))
        } else if let Some(rule) =
            beyond(("MinLength", "MaxLength"), length).filter(|_| kind == "String")
        {
            Some((format!("{subject} has the wrong length"), format!("Its {rule}.")))
        } else {
            let (written, _) = pattern.as_ref().filter(|(_, regex)| !regex.is_match(item))?;
            Some((
                format!("{subject} does not match its AllowedPattern"),
                format!("That is {written}"),
            ))
        }
    };
    let (message, help) = items.into_iter().find_map(fault)?;
    let described = declaration["ConstraintDescription"].as_str();
    Some((
        message,
        described.map_or(help.clone(), |text| format!("{help} The template says: {text}")),
    ))
}

/// The allowed values, if `text` is surely none of them. YAML respells an unquoted `yes` or `1.10`,
/// so such a value allows whatever could have been written for it.
fn other_values(allowed: &Value, text: &str) -> Option<Vec<String>> {
    let may_be = |value: &Value| match value {
        Value::String(value) => value == text,
        Value::Bool(_) => {
            ["true", "false", "yes", "no", "on", "off"].contains(&&*text.to_lowercase())
        }
        Value::Number(number) => {
            let is_plain = !text.starts_with('0') && !text.contains('_');
            text.trim().parse().ok() == number.as_f64() || (!is_plain && text != "0")
        }
        _ => true,
    };
    let allowed = allowed.as_array().filter(|all| !all.is_empty() && !all.iter().any(may_be))?;
    Some(allowed.iter().filter_map(text_of).collect())
}

/// CloudFormation's patterns are Java's. One that means something else here is left to it.
fn whole_match(pattern: &str) -> Option<Regex> {
    let differs = [r"\<", r"\>", r"\v", "&&", "[:"].iter().any(|it| pattern.contains(it));
    Regex::new(&format!("^(?:{pattern})$")).ok().filter(|_| !differs)
}

pub(super) fn check_rules(scope: &Scope, report: &mut Report) {
    for (name, rule) in entries(&report.template.value()["Rules"]) {
        if rule.get("RuleCondition").is_some_and(|test| scope.truth(test) != Some(true)) {
            continue;
        }
        for (index, assertion) in rule["Assertions"].as_array().into_iter().flatten().enumerate() {
            if scope.truth(&assertion["Assert"]) == Some(false) {
                let path = FieldPath::root().key("Rules").key(name).key("Assertions").index(index);
                let help = assertion["AssertDescription"].as_str().unwrap_or("Give other values.");
                report.error(&path, format!("the parameters break the rule {name}"), help);
            }
        }
    }
}
