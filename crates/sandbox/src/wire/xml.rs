//! Writes JSON trees as the XML that AWS's older protocols reply with.

use quick_xml::escape::escape;
use serde_json::Value;

use crate::fields::display;

/// `item` names the elements of lists. Without it a list repeats its own name, as in S3.
pub fn document(root: &str, value: &Value, item: Option<&str>) -> String {
    let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    element(&mut out, root, value, item);
    out
}

fn element(out: &mut String, name: &str, value: &Value, item: Option<&str>) {
    match (value, item) {
        (Value::Null, _) => return,
        (Value::Array(items), None) => {
            return items.iter().for_each(|value| element(out, name, value, item));
        }
        _ => out.extend(["<", name, ">"]),
    }
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| element(out, key, value, item)),
        Value::Array(items) => {
            items.iter().for_each(|value| element(out, item.unwrap_or(name), value, item));
        }
        // A parser would turn a bare carriage return into a line feed.
        _ => out.push_str(&escape(display(value)).replace('\r', "&#13;")),
    }
    out.extend(["</", name, ">"]);
}
