//! Writing a field only where it says something, so that an exported file stays short.

use keelctl_stack::Tags;
use serde::Serialize;
use serde_json::json;

use crate::marks::users_tags;
use crate::template::without_nulls;

/// Those of a thing's tags that are not AWS's or a tool's.
pub fn users_own(tags: &Tags) -> Option<Tags> {
    filled(users_tags(tags).map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// `None` if it says nothing: an empty list or map, or a section with no field set.
pub fn filled<T: Serialize>(value: T) -> Option<T> {
    let plain = without_nulls(json!(value));
    (plain != json!([]) && plain != json!({})).then_some(value)
}

/// A list of the items' texts, if there are any.
pub fn texts(items: impl IntoIterator<Item = impl ToString>) -> Option<Vec<String>> {
    filled(items.into_iter().map(|item| item.to_string()).collect())
}

/// `None` if it is what a file that leaves it out gets.
pub fn unless<T: PartialEq>(value: T, usual: T) -> Option<T> {
    (value != usual).then_some(value)
}

/// A switch that is off unless a file turns it on.
pub fn if_on(is_on: bool) -> Option<bool> {
    is_on.then_some(true)
}

/// A switch that is on unless a file turns it off.
pub fn if_off(is_on: bool) -> Option<bool> {
    (!is_on).then_some(false)
}
