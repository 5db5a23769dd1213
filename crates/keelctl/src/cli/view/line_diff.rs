//! A long value that changes, such as a policy, as the lines that differ.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

/// A value that fits in this is easier to read on one line.
const SHORT: usize = 60;
const CONTEXT_LINES: usize = 2;

/// The value on several lines, if it has a structure to show.
fn spread(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => spread(&json),
            _ => text.trim_end().contains('\n').then(|| format!("{}\n", text.trim_end())),
        },
        Value::Array(_) | Value::Object(_) => Some(format!("{value:#}\n")),
        Value::Bool(_) | Value::Number(_) => None,
    }
}

/// Each line with `+`, `-` or a space, and `…` where equal lines are left out. `None` for values that
/// are short, or plain, or that differ only in their layout.
pub(super) fn lines(before: &Value, after: &Value) -> Option<Vec<(char, String)>> {
    let is_flat = |it: &Value| {
        it.is_null()
            || it.as_array().is_some_and(|it| it.len() < 8 && it.iter().all(Value::is_string))
    };
    if [before, after].iter().all(|it| it.to_string().len() <= SHORT)
        || (is_flat(before) && is_flat(after))
    {
        return None;
    }
    let (before, after) = (spread(before)?, spread(after)?);
    let diff = TextDiff::from_lines(&before, &after);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        lines.extend((!lines.is_empty()).then(|| (' ', "…".to_owned())));
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let sign = match change.tag() {
                ChangeTag::Insert => '+',
                ChangeTag::Delete => '-',
                ChangeTag::Equal => ' ',
            };
            lines.push((sign, change.value().trim_end_matches('\n').to_owned()));
        }
    }
    Some(lines).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_more_statement_is_its_own_lines_and_little_else() {
        let statements = |count: usize| -> Value {
            (0..count).map(|at| json!({"Action": format!("s3:Get{at}"), "Resource": "*"})).collect()
        };
        let lines = lines(&statements(20), &json!(statements(21).to_string())).unwrap();
        let added: Vec<_> = lines.iter().filter(|it| it.0 != ' ').map(|it| it.1.trim()).collect();
        assert_eq!(added, ["},", "{", "\"Action\": \"s3:Get20\",", "\"Resource\": \"*\""]);
        assert_eq!(lines.len(), 8);
        assert_eq!(super::lines(&json!({"a": 1}), &json!({"a": 2})), None);
    }
}
