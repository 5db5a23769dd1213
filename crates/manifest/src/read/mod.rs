//! Turns a tree into a Rust type, guided by the type's schema.
//!
//! Serde stops at the first problem and cannot know that `1.30` was meant as text. So the tree is
//! first checked against the schema and rewritten as the JSON that serde expects.

mod check;
mod filled;
mod free_form;
mod scalar;
mod shape;
mod unknown_key;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

pub(crate) use self::filled::shown_secret;
pub(crate) use self::free_form::typed;
use crate::field_path::Step;
use crate::node::Node;
use crate::{FieldPath, Problem, Problems};

/// Each refusal by a type's own `Deserialize` costs a pass over the document.
const MAX_PASSES: usize = 200;

pub(crate) fn read<T: DeserializeOwned + JsonSchema>(
    root: &Node,
    problems: &mut Problems,
) -> Option<T> {
    let schema = schemars::schema_for!(T);
    let mut value = check::document(root, shape::Schema::root(schema.as_value()), problems)?;

    // What a schema cannot express, such as a CIDR's syntax, only the type itself can refuse.
    for pass in 0..MAX_PASSES {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(typed) => return Some(typed),
            Err(error) => error,
        };
        let path = field_path(error.path());
        let reason = error.inner().to_string();
        let follows_from_removal = pass > 0 && reason.starts_with("missing field");
        let filling = root.find(&path).and_then(|node| node.filling.as_ref());
        filling.filter(|it| it.is_unknown()).into_iter().for_each(|it| it.leave_out());
        if !follows_from_removal {
            let message = format!("{} is not valid: {reason}", path.subject());
            problems.push(Problem::new(message).at(root.locate(&path)));
        }
        remove_field(&mut value, path.steps())?;
    }
    None
}

fn field_path(path: &serde_path_to_error::Path) -> FieldPath {
    path.iter().fold(FieldPath::root(), |path, segment| match segment {
        Segment::Seq { index } => path.index(*index),
        Segment::Map { key } | Segment::Enum { variant: key } => path.key(key),
        Segment::Unknown => path,
    })
}

/// Removes the innermost key on the path. A list goes whole, so that no index shifts.
fn remove_field(value: &mut Value, steps: &[Step]) -> Option<Value> {
    match steps.split_first()? {
        (Step::Index(index), rest) => remove_field(value.get_mut(index)?, rest),
        (Step::Key(key), rest) => remove_field(value.get_mut(&**key)?, rest)
            .or_else(|| value.as_object_mut()?.shift_remove(&**key)),
    }
}
