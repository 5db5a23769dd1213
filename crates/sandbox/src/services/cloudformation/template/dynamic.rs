//! `{{resolve:ssm:NAME}}`, which is read when a resource is deployed, and not by a change set.

use serde_json::{Map, Value};

use crate::error::{Result, invalid};
use crate::services::ssm;
use crate::world::Cx;

const START: &str = "{{resolve:ssm:";

pub fn has_reference(value: &Value) -> bool {
    value.to_string().contains(START)
}

/// `value` with what Parameter Store holds in place of each reference.
pub fn resolve(cx: &Cx, value: Value) -> Result<Value> {
    Ok(match value {
        Value::Array(items) => {
            items.into_iter().map(|it| resolve(cx, it)).collect::<Result<_>>()?
        }
        Value::Object(map) => {
            let entries = map.into_iter().map(|(key, it)| Ok((key, resolve(cx, it)?)));
            entries.collect::<Result<Map<_, _>>>()?.into()
        }
        Value::String(text) => {
            let (mut out, mut rest) = (String::new(), text.as_str());
            while let Some((before, (reference, after))) =
                rest.split_once(START).and_then(|(a, b)| Some((a, b.split_once("}}")?)))
            {
                out = out + before + &read(cx, reference)?;
                rest = after;
            }
            (out + rest).into()
        }
        other => other,
    })
}

fn read(cx: &Cx, reference: &str) -> Result<String> {
    let (name, version) = reference.split_once(':').unwrap_or((reference, ""));
    match ssm::find(cx, name) {
        None => invalid!("Parameters: [ssm:{reference}] cannot be found."),
        Some(found) if found.kind == "SecureString" => {
            invalid!("Non-secure ssm prefix was used for secure parameter {name}")
        }
        Some(found) if version.is_empty() || version == found.version.to_string() => {
            Ok(found.value)
        }
        Some(_) => invalid!("The sandbox keeps only the newest version of the parameter {name}"),
    }
}
