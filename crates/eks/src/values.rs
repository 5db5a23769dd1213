//! Telling a value that says something from one that is empty or the default.

use serde::Serialize;
use serde_json::json;

use crate::template::without_nulls;

/// eksctl takes an empty string, like an empty list, for no value.
pub fn given(text: &Option<String>) -> Option<&String> {
    text.as_ref().filter(|text| !text.is_empty())
}

pub fn given_list<T>(list: &Option<Vec<T>>) -> Option<&[T]> {
    list.as_deref().filter(|list| !list.is_empty())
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

pub fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// For serde, to leave out a field that says nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
