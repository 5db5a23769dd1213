//! Lays a partial document over a whole one. Its values win, and its `null` removes.

use std::collections::HashMap;
use std::sync::Arc;

use crate::node::{Content, Node};

/// The lists whose items are told apart by `key`. A taint has a `key` too, but several may share it.
const KEYED_LISTS: [&str; 2] = ["stackParameters", "stackTags"];

/// `key` is the one under which both stand.
pub(crate) fn overlay(base: &mut Node, over: &Node, key: &str) {
    match (&mut base.content, &over.content) {
        (Content::Mapping(ours), Content::Mapping(theirs)) => {
            let ours = Arc::make_mut(ours);
            for (key, their) in theirs.iter() {
                match ours.get_mut(key) {
                    _ if their.value.is_null() => drop(ours.shift_remove(key)),
                    Some(our) => {
                        overlay(&mut our.value, &their.value, key);
                        if our.value.location.is_same(&their.value.location) {
                            our.key_location = their.key_location.clone();
                        }
                    }
                    None => drop(ours.insert(key.clone(), their.clone())),
                }
            }
        }
        (Content::List(ours), Content::List(theirs))
            if !theirs.is_empty()
                && ours.iter().chain(theirs.iter()).all(|it| name(it, key).is_some()) =>
        {
            let ours = Arc::make_mut(ours);
            let mut places: HashMap<_, _> = ours.iter().map(|it| name(it, key)).zip(0..).collect();
            for item in theirs.iter() {
                match places.remove(&name(item, key)) {
                    Some(at) => overlay(&mut ours[at], item, ""),
                    None => ours.push(item.clone()),
                }
            }
        }
        _ => return *base = over.clone(),
    }
    // It is no longer just what a variable gave.
    base.filling = None;
}

/// What tells an item from the others of its list.
fn name(item: &Node, list: &str) -> Option<(String, Option<String>)> {
    let own = item.text_of(if KEYED_LISTS.contains(&list) { "key" } else { "name" });
    let metadata = item.entry("metadata").map(|it| &it.value);
    let name = own.or_else(|| metadata?.text_of("name"))?;
    Some((name.to_owned(), metadata.and_then(|it| it.text_of("namespace")).map(str::to_owned)))
}
