//! Joins documents that describe the same thing.

use std::collections::HashMap;
use std::sync::Arc;

use crate::node::{Content, Mapping, Node};
use crate::{FieldPath, Problem, Problems};

pub(crate) fn merge(first: &mut Node, second: &Node, problems: &mut Problems) {
    merge_at(first, second, &FieldPath::root(), problems);
}

/// Merges what can be merged, and returns whether these two values themselves conflict.
fn merge_at(first: &mut Node, second: &Node, path: &FieldPath, problems: &mut Problems) -> bool {
    if first.tag != second.tag {
        return true;
    }
    match (&mut first.content, &second.content) {
        (Content::Mapping(ours), Content::Mapping(theirs)) => {
            merge_mappings(Arc::make_mut(ours), theirs, path, problems);
            false
        }
        (Content::List(ours), Content::List(theirs)) if all_named(ours) && all_named(theirs) => {
            merge_by_name(Arc::make_mut(ours), theirs, path, problems);
            false
        }
        _ => !equal(first, second),
    }
}

fn merge_mappings(ours: &mut Mapping, theirs: &Mapping, path: &FieldPath, problems: &mut Problems) {
    for (key, their) in theirs {
        match ours.get_mut(key) {
            Some(_) if their.value.is_null() => {}
            Some(our) if !our.value.is_null() => {
                let path = path.key(key);
                if merge_at(&mut our.value, &their.value, &path, problems) {
                    let message =
                        format!("`{path}` has a different value at {}", our.value_location());
                    problems.push(
                        Problem::new(message)
                            .at(their.value_location().clone())
                            .help("documents that name the same thing are merged: set the field once, or to the same value"),
                    );
                }
            }
            _ => {
                ours.insert(Arc::clone(key), their.clone());
            }
        }
    }
}

fn all_named(items: &[Node]) -> bool {
    items.iter().all(|item| item.tag.is_none() && item.text_of("name").is_some())
}

fn merge_by_name(ours: &mut Vec<Node>, theirs: &[Node], path: &FieldPath, problems: &mut Problems) {
    let name = |item: &Node| item.text_of("name").map(str::to_owned);
    let mut unmatched: HashMap<_, _> = ours.iter().map(name).zip(0..).collect();
    for item in theirs {
        // Each is matched once, so a name repeated within one list stays for the caller to refuse.
        match unmatched.remove(&name(item)) {
            Some(index) => {
                merge_at(&mut ours[index], item, &path.index(index), problems);
            }
            None => ours.push(item.clone()),
        }
    }
}

/// Equality that ignores quoting, the order of keys and keys set to null.
fn equal(first: &Node, second: &Node) -> bool {
    first.tag == second.tag
        && match (&first.content, &second.content) {
            (Content::Scalar(_), Content::Scalar(_)) => first.text() == second.text(),
            (Content::List(ours), Content::List(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs.iter()).all(|(our, their)| equal(our, their))
            }
            (Content::Mapping(ours), Content::Mapping(theirs)) => {
                set_values(ours).count() == set_values(theirs).count()
                    && set_values(ours).all(|(key, our)| {
                        theirs.get(key).is_some_and(|their| equal(our, &their.value))
                    })
            }
            _ => false,
        }
}

fn set_values(entries: &Mapping) -> impl Iterator<Item = (&str, &Node)> {
    entries.iter().map(|(key, entry)| (&**key, &entry.value)).filter(|(_, value)| !value.is_null())
}
