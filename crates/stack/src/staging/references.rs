//! Rewriting what a part of a template says of resources.

use serde_json::{Value, json};

use crate::evaluate::as_call;

/// What takes the place of a name, or of one of its attributes.
pub(super) enum Rewritten {
    Same,
    Renamed(String),
    Literal(String),
}

/// Gives that for a name and an attribute, or else why nothing can.
pub(super) type Rule<'a> = dyn Fn(&str, Option<&str>) -> Result<Rewritten, String> + 'a;

/// `value` with `rule` applied to each `Ref`, `Fn::GetAtt` and variable of `Fn::Sub`.
pub(super) fn rewrite(value: &Value, rule: &Rule) -> Result<Value, String> {
    Ok(match (as_call(value), value) {
        (Some(("Ref", Value::String(name))), _) => match rule(name, None)? {
            Rewritten::Same => value.clone(),
            Rewritten::Renamed(id) => json!({"Ref": id}),
            Rewritten::Literal(text) => text.into(),
        },
        (Some(("Fn::GetAtt", Value::Array(parts))), _) if parts.len() > 1 => {
            let attribute: Vec<_> = parts[1..].iter().filter_map(Value::as_str).collect();
            let mut parts = parts.clone();
            match rule(parts[0].as_str().unwrap_or_default(), Some(&attribute.join(".")))? {
                Rewritten::Same => {}
                Rewritten::Renamed(id) => parts[0] = id.into(),
                Rewritten::Literal(text) => return Ok(text.into()),
            }
            json!({"Fn::GetAtt": parts})
        }
        (Some(("Fn::Sub", Value::String(text))), _) => {
            json!({"Fn::Sub": substitute(text, &Value::Null, rule)?})
        }
        (Some(("Fn::Sub", argument)), _) if argument[0].is_string() => {
            let text = substitute(argument[0].as_str().unwrap_or_default(), &argument[1], rule)?;
            json!({"Fn::Sub": [text, rewrite(&argument[1], rule)?]})
        }
        (_, Value::Array(items)) => {
            items.iter().map(|it| rewrite(it, rule)).collect::<Result<_, _>>()?
        }
        (_, Value::Object(map)) => map
            .iter()
            .map(|(key, it)| Ok((key, rewrite(it, rule)?)))
            .collect::<Result<_, String>>()?,
        (_, scalar) => scalar.clone(),
    })
}

fn substitute(mut rest: &str, own: &Value, rule: &Rule) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, (variable, after))) =
        rest.split_once("${").and_then(|(before, on)| Some((before, on.split_once('}')?)))
    {
        let name = variable.trim();
        let (id, attribute) = name.split_once('.').map_or((name, None), |(id, it)| (id, Some(it)));
        let is_other = name.starts_with('!') || own.get(name).is_some();
        text += before;
        text += &match if is_other { Rewritten::Same } else { rule(id, attribute)? } {
            Rewritten::Same => format!("${{{variable}}}"),
            Rewritten::Renamed(new) => format!("${{{new}{}}}", &name[id.len()..]),
            Rewritten::Literal(value) => value.replace("${", "${!"),
        };
        rest = after;
    }
    Ok(text + rest)
}

/// Gives each entry of a resource's `DependsOn` the name that `new` has for it, or drops it.
pub(super) fn rewrite_needs(resource: &mut Value, new: impl Fn(&str) -> Option<String>) {
    let Some(resource) = resource.as_object_mut() else { return };
    let needs = match resource.get("DependsOn") {
        Some(Value::String(id)) => new(id).map(Value::from),
        Some(Value::Array(ids)) => {
            let ids: Vec<_> = ids.iter().filter_map(|id| new(id.as_str()?)).collect();
            (!ids.is_empty()).then(|| ids.into())
        }
        _ => return,
    };
    match needs {
        Some(needs) => resource.insert("DependsOn".to_owned(), needs),
        None => resource.shift_remove("DependsOn"),
    };
}
