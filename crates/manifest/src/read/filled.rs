//! Fits the values that come from references to their fields.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::shape::{Schema, Shape};
use crate::field_path::Step;
use crate::filling::Filling;
use crate::node::{Content, Node, Scalar};
use crate::{FieldPath, Problem, Problems};

/// The problem with `node`, if it refers to a secret and the field at `path` shows its value.
pub(crate) fn shown_secret(node: &Node, path: &FieldPath) -> Option<Problem> {
    let filling = node.filling.as_ref()?;
    let message =
        format!("{} is a secret, and {} would show it", filling.secret()?, path.subject());
    Some(Problem::new(message).at(filling.written_at.marked(false)))
}

/// Whether the field may hold all that is in `node`. If not, that is reported.
pub(super) fn is_allowed(
    node: &Node,
    schema: Schema<'_>,
    path: &FieldPath,
    problems: &mut Problems,
) -> bool {
    if schema.is_never_shown() {
        let fillings = node.all().filter_map(|it| it.filling.as_ref());
        fillings.for_each(|it| it.is_hidden.store(true, Ordering::Relaxed));
    }
    let mut shown = node.all().filter(|_| !schema.may_hold_secret());
    let Some(problem) = shown.find_map(|it| shown_secret(it, path)) else {
        return true;
    };
    let help = "a secret can go into a NoEcho parameter, or the values of an add-on or a chart";
    problems.push(problem.help(help));
    false
}

/// A value that is one reference, in the form that its field wants, if it has another. One that is
/// not known yet becomes something that the field takes, so that the rest can be checked.
pub(super) fn reshaped(node: &Node, shapes: &[Shape<'_>], path: &FieldPath) -> Option<Node> {
    let filling = node.filling.as_ref()?;
    let wants = |test: fn(&Shape<'_>) -> bool| shapes.iter().any(test);
    let wants_text = wants(|it| matches!(it, Shape::Text));
    let wants_list = wants(|it| matches!(it, Shape::List(_)));
    // Its text is data, in which nothing is taken for a placeholder.
    let data = |text: &str| Node {
        content: Content::Scalar(Scalar { text: text.into(), is_plain: false }),
        filling: Some(Arc::new(Filling::new(Vec::new(), false, filling.written_at.clone()))),
        ..node.clone()
    };
    match (&node.content, node.text()) {
        (Content::List(_), _) if wants_text && !wants_list => Some(data(&node.joined()?)),
        (_, Some(text)) if node.is_whole_reference() && wants_list && !wants_text => {
            let items = text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(data);
            let content = Content::List(Arc::new(items.collect()));
            Some(Node { content, filling: None, ..node.clone() })
        }
        (_, Some(_)) if filling.is_unknown() && !wants_text => {
            filling.leave_out();
            // A bound is as wide as can be, so that it contradicts no other field.
            match (shapes.first()?, path.steps().last()?) {
                (Shape::Integer { maximum, .. }, Step::Key(key)) if key.starts_with("max") => {
                    Some(data(&(*maximum).min(i32::MAX.into()).to_string()))
                }
                (Shape::Integer { minimum, .. }, Step::Key(key)) if key.starts_with("min") => {
                    Some(data(&(*minimum).max(0).to_string()))
                }
                _ => None,
            }
        }
        _ => None,
    }
}
