//! Gives a scalar the type that its field wants.

use serde_json::{Number, Value};

use super::shape::Shape;
use crate::node::yaml_1_1_boolean;
use crate::text::excerpt;
use crate::{FieldPath, Problem, closest};

/// The value that `text` has in a field of this shape. The caller adds the problem's place.
pub(super) fn convert(text: &str, shape: &Shape<'_>, path: &FieldPath) -> Result<Value, Problem> {
    let must_be = |wanted: String| {
        let found =
            if text.is_empty() { "empty".to_owned() } else { format!("`{}`", excerpt(text)) };
        Problem::new(format!("{} must be {wanted}, not {found}", path.subject()))
    };
    let mismatch = || must_be(shape.description());
    match shape {
        Shape::Text | Shape::Anything => Ok(text.into()),
        Shape::Choice(words) => choice(text, words).map(Value::from).ok_or_else(|| {
            let meant = closest(text, words.iter().copied());
            mismatch().maybe_help(meant.map(|word| format!("did you mean `{word}`?")))
        }),
        Shape::Boolean => {
            yaml_1_1_boolean(&text.to_ascii_lowercase()).map(Value::Bool).ok_or_else(mismatch)
        }
        Shape::Integer { minimum, maximum } => {
            let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(mismatch().maybe_help(unit_hint(text)));
            }
            if digits.len() > 1 && digits.starts_with('0') {
                let help = "drop the leading zero: some YAML readers take such a number for octal";
                return Err(mismatch().help(help));
            }
            text.parse()
                .ok()
                .filter(|number| (*minimum..=*maximum).contains(number))
                .and_then(Number::from_i128)
                .map(Value::Number)
                .ok_or_else(|| must_be(format!("between {minimum} and {maximum}")))
        }
        Shape::Number => {
            text.parse().ok().and_then(Number::from_f64).map(Value::Number).ok_or_else(mismatch)
        }
        Shape::List(_) | Shape::Object(_) => Err(mismatch()),
    }
}

fn choice<'a>(text: &str, words: &[&'a str]) -> Option<&'a str> {
    let exact = words.iter().find(|word| **word == text);
    exact.or_else(|| words.iter().find(|word| word.eq_ignore_ascii_case(text))).copied()
}

fn unit_hint(text: &str) -> Option<String> {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == ' ' || c == '%');
    number.parse::<u64>().ok().map(|_| "write the number alone, without a unit".to_owned())
}
