//! Walks a tree beside its schema, reporting every problem and keeping what is sound.
//!
//! Each function returns `None` for a value that is unusable, having reported why.

use serde_json::{Map, Value};

use super::shape::{Object, Schema, Shape};
use super::{filled, free_form, scalar, unknown_key};
use crate::node::{Content, Entry, Mapping, Node};
use crate::text::excerpt;
use crate::{FieldPath, Location, Problem, Problems, placeholder};

/// Checked when the document was recognised, so a type need not declare them.
const HEADER_KEYS: [&str; 2] = ["apiVersion", "kind"];

/// Where a value stands in its document.
struct Position<'a> {
    path: FieldPath,
    /// The line to show for a problem in the value as a whole.
    location: &'a Location,
    /// The nearest object around it, for hints about indentation.
    parent: Option<Object<'a>>,
}

impl Position<'_> {
    fn problem(&self, predicate: &str) -> Problem {
        Problem::new(format!("{} {predicate}", self.path.subject())).at(self.location.clone())
    }
}

pub(super) fn document(root: &Node, schema: Schema<'_>, problems: &mut Problems) -> Option<Value> {
    let position = Position { path: FieldPath::root(), location: &root.location, parent: None };
    value(root, schema, &position, problems)
}

fn value(
    node: &Node,
    schema: Schema<'_>,
    position: &Position<'_>,
    problems: &mut Problems,
) -> Option<Value> {
    let shapes = schema.shapes();
    if is_free_form(&shapes) {
        return free_form_value(node, schema, position, problems);
    }
    if node.filling.is_some() && !filled::is_allowed(node, schema, &position.path, problems) {
        return None;
    }
    if let Some(reshaped) = filled::reshaped(node, &shapes, &position.path) {
        return value(&reshaped, schema, position, problems);
    }
    let fitting: Vec<_> = shapes.iter().filter(|shape| has_structure(node, shape)).collect();
    // Text where a list or a mapping belongs may be anything, so no part of it is quoted.
    let is_quotable = |found: &&str| !fitting.is_empty() || Some(*found) == node.text();
    let found = || match &node.filling {
        _ if schema.is_verbatim() => None,
        Some(filling) => filling.written().find_map(placeholder::find),
        None => node.text().and_then(placeholder::find),
    };
    let unfilled = || found().filter(is_quotable).map(|found| unfilled(found, position));
    if let Some(problem) = free_form::refuse_tag(node).or_else(unfilled) {
        problems.push(problem);
        return None;
    }
    if let [shape] = fitting[..] {
        return with_shape(node, shape, position, problems);
    }

    // The first shape that fits wins; if none does, the first one's problems are reported.
    let mut first_attempt = None;
    for shape in fitting {
        let mut found = Problems::default();
        let converted = with_shape(node, shape, position, &mut found);
        if found.is_empty() {
            return converted;
        }
        first_attempt.get_or_insert((converted, found));
    }
    let (converted, found) =
        first_attempt.unwrap_or_else(|| (None, wrong_structure(node, &shapes, position).into()));
    problems.extend(found);
    converted
}

fn free_form_value(
    node: &Node,
    schema: Schema<'_>,
    position: &Position<'_>,
    problems: &mut Problems,
) -> Option<Value> {
    let is_allowed = filled::is_allowed(node, schema, &position.path, problems);
    is_allowed.then(|| free_form::convert(node, problems))
}

fn is_free_form(shapes: &[Shape<'_>]) -> bool {
    matches!(shapes, [Shape::Anything])
}

fn unfilled(found: &str, position: &Position<'_>) -> Problem {
    let predicate = format!("holds the unfilled placeholder `{}`", excerpt(found));
    position.problem(&predicate).help(placeholder::HELP)
}

/// Null is unset. So is the empty word for a choice, which is how Go programs write an unset one.
fn is_unset(node: &Node, schema: Schema<'_>) -> bool {
    node.is_null() || (node.text() == Some("") && matches!(schema.shapes()[..], [Shape::Choice(_)]))
}

fn has_structure(node: &Node, shape: &Shape<'_>) -> bool {
    match shape {
        Shape::Anything => true,
        Shape::List(_) => matches!(node.content, Content::List(_)),
        Shape::Object(_) => matches!(node.content, Content::Mapping(_)),
        _ => node.text().is_some(),
    }
}

fn wrong_structure(node: &Node, shapes: &[Shape<'_>], position: &Position<'_>) -> Problem {
    let wants_list = shapes.iter().any(|shape| matches!(shape, Shape::List(_)));
    let wants_mapping = shapes.iter().any(|shape| matches!(shape, Shape::Object(_)));
    let (found, help) = match &node.content {
        Content::Scalar(_) if node.is_null() => ("empty", Some("fill it in or remove it")),
        Content::Scalar(_) if wants_list => (
            "a single value",
            Some("write it in brackets, as in `[a, b]`, or each item on its own line after `- `"),
        ),
        Content::Scalar(_) => (
            "a single value",
            Some("write indented `key: value` lines, with a space after each colon"),
        ),
        Content::List(_) => ("a list", wants_mapping.then_some("remove the `- ` before its keys")),
        Content::Mapping(_) if wants_list => ("a mapping", Some("start each item with `- `")),
        Content::Mapping(_) => (
            "a mapping",
            Some("check the indentation, and quote a value that holds `: ` or starts with `{`"),
        ),
    };
    let wanted: Vec<_> = shapes.iter().map(Shape::description).collect();
    position
        .problem(&format!("must be {}, but is {found}", wanted.join(" or ")))
        .maybe_help(help.map(str::to_owned))
}

fn with_shape(
    node: &Node,
    shape: &Shape<'_>,
    position: &Position<'_>,
    problems: &mut Problems,
) -> Option<Value> {
    match (shape, &node.content) {
        (Shape::List(schema), Content::List(items)) => list(items, *schema, position, problems),
        (Shape::Object(schema), Content::Mapping(entries)) => {
            object(entries, *schema, position, problems)
        }
        (Shape::Anything, _) => Some(free_form::convert(node, problems)),
        _ => scalar::convert(node.text()?, shape, &position.path)
            .map_err(|problem| problems.push(problem.at(position.location.clone())))
            .ok(),
    }
}

fn list(
    items: &[Node],
    schema: Schema<'_>,
    position: &Position<'_>,
    problems: &mut Problems,
) -> Option<Value> {
    let mut converted = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        let position = Position {
            path: position.path.index(index),
            location: &item.location,
            parent: position.parent,
        };
        converted.extend(value(item, schema, &position, problems));
    }
    // With an item left out, later indexes would point at the wrong lines.
    (converted.len() == items.len()).then_some(Value::Array(converted))
}

fn object(
    entries: &Mapping,
    object: Object<'_>,
    position: &Position<'_>,
    problems: &mut Problems,
) -> Option<Value> {
    let mut converted = Map::new();
    let mut misspelt = Vec::new();
    for (key, entry) in entries {
        let key: &str = key;
        let member = Position {
            path: position.path.key(key),
            location: entry.value_location(),
            parent: Some(object),
        };
        let member_value = if let Some(schema) = object.field(key) {
            if is_unset(&entry.value, schema) {
                continue;
            }
            value(&entry.value, schema, &member, problems)
        } else if position.path.steps().is_empty() && HEADER_KEYS.contains(&key) {
            continue;
        } else if object.refused().any(|name| name == key) {
            if !entry.value.is_empty() {
                problems.push(refused(entry, &member.path));
            }
            continue;
        } else if let Some(schema) = object.other_values() {
            map_value(key, entry, schema, &member, problems)
        } else {
            // A guess costs a search of the schema, and nobody would see this one.
            let is_guessed = !problems.is_full();
            misspelt.extend(is_guessed.then(|| unknown_key::respelling(key, object)).flatten());
            problems.push(unknown_field(key, entry, object, position, is_guessed));
            continue;
        };
        converted.extend(member_value.map(|value| (key.to_owned(), value)));
    }

    let absent: Vec<_> = object.required().filter(|key| !converted.contains_key(*key)).collect();
    for key in &absent {
        // A faulty or misspelt one has been reported as that.
        let given = entries.get(*key).zip(object.field(key));
        if given.is_none_or(|(entry, schema)| is_unset(&entry.value, schema))
            && !misspelt.contains(key)
        {
            let location = entries.get(*key).map_or(position.location, |entry| &entry.key_location);
            let message = format!("`{}` is required", position.path.key(key));
            problems.push(Problem::new(message).at(location.clone()));
        }
    }
    absent.is_empty().then_some(Value::Object(converted))
}

fn unknown_field(
    key: &str,
    entry: &Entry,
    object: Object<'_>,
    position: &Position<'_>,
    with_hint: bool,
) -> Problem {
    if !entry.key_location.is_written_as_key() {
        return Problem::new(format!(
            "{} holds text that is not `key: value`",
            position.path.subject()
        ))
        .at(entry.key_location.clone())
        .help("put a space after each colon, and quote a value that holds a comma");
    }
    if key.contains('\u{a0}') {
        return Problem::new(format!(
            "a key in {} holds a no-break space",
            position.path.subject()
        ))
        .at(entry.key_location.clone())
        .help("it looks like a space, as in text that was pasted from a web page; type it again");
    }
    unfilled_key(key, entry).unwrap_or_else(|| {
        let hint =
            with_hint.then(|| unknown_key::hint(key, object, position.parent, &position.path));
        Problem::new(format!("unknown field `{}`", position.path.key(key)))
            .at(entry.key_location.clone())
            .maybe_help(hint.flatten())
    })
}

/// The value under a key of the user's choosing, such as a label.
fn map_value(
    key: &str,
    entry: &Entry,
    schema: Schema<'_>,
    position: &Position<'_>,
    problems: &mut Problems,
) -> Option<Value> {
    let shapes = schema.shapes();
    if is_free_form(&shapes) {
        return free_form_value(&entry.value, schema, position, problems);
    }
    if let Some(problem) = unfilled_key(key, entry).filter(|_| !schema.is_verbatim()) {
        problems.push(problem);
        return None;
    }
    if entry.value.is_null() {
        return shapes.iter().any(|shape| matches!(shape, Shape::Text)).then(|| "".into());
    }
    value(&entry.value, schema, position, problems)
}

fn unfilled_key(key: &str, entry: &Entry) -> Option<Problem> {
    let found = excerpt(placeholder::find(key)?);
    Some(
        Problem::new(format!("a key holds the unfilled placeholder `{found}`"))
            .at(entry.key_location.clone())
            .help(placeholder::HELP),
    )
}

fn refused(entry: &Entry, path: &FieldPath) -> Problem {
    Problem::new(format!("`{path}` is not supported"))
        .at(entry.key_location.clone())
        .help("keelctl refuses a field rather than ignore it; remove it to go on")
}
