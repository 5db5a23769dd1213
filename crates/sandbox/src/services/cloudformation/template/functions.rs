//! The intrinsic functions that need only their evaluated arguments.

use base64::prelude::*;
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, display, scalar};
use crate::regions::Region;

pub fn apply(name: &str, argument: &Value, template: &Value, region: &Region) -> Result<Value> {
    let malformed = || {
        ApiError::validation(format!(
            "Template error: {name} is not a supported function, or its arguments are malformed"
        ))
    };
    let text = |value: &Value| scalar(value).ok_or_else(malformed);
    let number = |value: &Value| text(value)?.parse::<usize>().map_err(|_| malformed());
    let extended = template.has("Transform");
    Ok(match (name, argument.as_array().map_or(&[][..], Vec::as_slice)) {
        ("Fn::Base64", _) => json!(BASE64_STANDARD.encode(text(argument)?)),
        ("Fn::Join", [Value::String(separator), Value::Array(items)]) => {
            json!(items.iter().map(text).collect::<Result<Vec<_>>>()?.join(separator))
        }
        ("Fn::Split", [Value::String(separator), whole]) if !separator.is_empty() => {
            text(whole)?.split(separator).collect()
        }
        ("Fn::Select", [index, Value::Array(items)]) => match items.get(number(index)?) {
            Some(item) => item.clone(),
            None => invalid!(
                "Template error: Fn::Select cannot select nonexistent value at index {}",
                display(index)
            ),
        },
        ("Fn::GetAZs", []) => match argument.as_str().unwrap_or("") {
            "" => json!(region.zone_names()),
            other => json!(Region::find(other).ok_or_else(malformed)?.zone_names()),
        },
        ("Fn::FindInMap", [map, first, second, options @ ..]) if options.is_empty() || extended => {
            let (map, first, second) = (text(map)?, text(first)?, text(second)?);
            match template["Mappings"][&map][&first]
                .get(&second)
                .or_else(|| options.first()?.get("DefaultValue"))
            {
                Some(value) => value.clone(),
                None => {
                    invalid!("Template error: Unable to get mapping for {map}::{first}::{second}")
                }
            }
        }
        ("Fn::Cidr", [block, count, bits]) => {
            cidr(&text(block)?, number(count)?, number(bits)?).ok_or_else(malformed)?
        }
        ("Fn::Length", items) if extended && argument.is_array() => json!(items.len()),
        ("Fn::ToJsonString", _) if extended => json!(argument.to_string()),
        _ => return Err(malformed()),
    })
}

fn cidr(block: &str, count: usize, host_bits: usize) -> Option<Value> {
    let block: IpNet = block.parse().ok()?;
    let prefix = block.max_prefix_len().checked_sub(u8::try_from(host_bits).ok()?)?;
    let blocks: Vec<_> = block.subnets(prefix).ok()?.take(count.min(256)).collect();
    (blocks.len() == count).then(|| json!(blocks))
}
