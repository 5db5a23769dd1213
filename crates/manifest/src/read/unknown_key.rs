//! Guesses what was meant by a key that an object does not have.

use super::shape::{Object, Schema, Shape};
use crate::text::quoted_list;
use crate::{FieldPath, closest};

/// A longer list of fields would bury the message.
const MAX_LISTED_FIELDS: usize = 12;

/// The object's key that `key` most likely misspells.
pub(super) fn respelling<'a>(key: &str, object: Object<'a>) -> Option<&'a str> {
    closest(key, object.known_keys())
}

pub(super) fn hint(
    key: &str,
    object: Object<'_>,
    parent: Option<Object<'_>>,
    path: &FieldPath,
) -> Option<String> {
    let meant = respelling(key, object);
    if let Some(meant) = meant.filter(|meant| meant.eq_ignore_ascii_case(key)) {
        return Some(format!("did you mean `{meant}`? Letter case matters in keys"));
    }
    if parent.is_some_and(|parent| has_key(parent, key)) {
        return Some(format!("`{key}` belongs one level up, outside `{path}`: indent it less"));
    }
    let owners: Vec<_> = object
        .field_names()
        .filter(|name| object.field(name).is_some_and(|child| holds_key(child, key)))
        .map(|name| format!("`{name}`"))
        .collect();
    let misplaced = format!("`{key}` belongs under {}: check its indentation", owners.join(" or "));
    match (meant, owners.is_empty()) {
        (Some(meant), true) => Some(format!("did you mean `{meant}`?")),
        (Some(meant), false) => Some(format!("did you mean `{meant}`? If not, {misplaced}")),
        (None, false) => Some(misplaced),
        (None, true) => (1..=MAX_LISTED_FIELDS)
            .contains(&object.field_names().count())
            .then(|| format!("the fields here are {}", quoted_list(object.field_names()))),
    }
}

fn has_key(object: Object<'_>, key: &str) -> bool {
    object.known_keys().any(|known| known == key)
}

/// Whether the schema is an object with this key, or a list of such objects.
fn holds_key(schema: Schema<'_>, key: &str) -> bool {
    let is_owner =
        |shape: &Shape<'_>| matches!(shape, Shape::Object(object) if has_key(*object, key));
    schema.shapes().iter().any(|shape| match shape {
        Shape::List(items) => items.shapes().iter().any(is_owner),
        _ => is_owner(shape),
    })
}
