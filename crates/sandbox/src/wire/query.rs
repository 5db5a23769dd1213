//! The flat parameters of the query protocols, read into a tree.

use serde_json::{Value, json};

use crate::error::{Result, invalid};
use crate::fields::Fields;

const DEEPEST: usize = 16;

/// `Tags.member.1.Key=a`, and EC2's `Tags.1.Key=a`, both give `{"Tags": [{"Key": "a"}]}`.
/// An empty list is sent as `Tags=`, and stays an empty string.
pub fn parse(pairs: impl Iterator<Item = (String, String)>) -> Result<Value> {
    let mut root = json!({});
    for (key, value) in pairs {
        if key.split('.').count() > DEEPEST {
            invalid!("A parameter is nested too deeply");
        }
        let mut node = &mut root;
        for part in key.split('.').filter(|part| *part != "member") {
            if !node.has(part) {
                node.set(part, Value::Null);
            }
            node = &mut node[part];
        }
        *node = Value::String(value);
    }
    Ok(with_lists(root))
}

fn with_lists(value: Value) -> Value {
    let Value::Object(map) = value else { return value };
    if map.is_empty() || map.keys().any(|key| key.parse::<u32>().is_err()) {
        return Value::Object(
            map.into_iter().map(|(key, value)| (key, with_lists(value))).collect(),
        );
    }
    let mut items: Vec<_> = map.into_iter().collect();
    items.sort_by_key(|(key, _)| key.parse::<u32>().ok());
    items.into_iter().map(|(_, item)| with_lists(item)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_dialects_in_numeric_order() {
        let form = b"A.member.10=c&A.member.2=b&Filter.1.Value.1=x&Tags=&B=1&B.C=2";
        let tree = parse(form_urlencoded::parse(form).into_owned()).unwrap();
        let expected =
            json!({"A": ["b", "c"], "Filter": [{"Value": ["x"]}], "Tags": "", "B": {"C": "2"}});
        assert_eq!(tree, expected);
    }
}
