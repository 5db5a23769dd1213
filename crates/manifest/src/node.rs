//! The parsed tree. Aliases are resolved by sharing, so a clone is cheap.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::field_path::Step;
use crate::filling::Filling;
use crate::{FieldPath, Location};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub location: Location,
    /// An application's tag as written, such as `!Ref`.
    pub tag: Option<Arc<str>>,
    pub content: Content,
    /// Set if it is written with references.
    pub filling: Option<Arc<Filling>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Scalar(Scalar),
    List(Arc<Vec<Node>>),
    Mapping(Arc<Mapping>),
}

/// Text as written. Its type is decided by the field that it is read into.
#[derive(Clone)]
pub(crate) struct Scalar {
    pub text: Arc<str>,
    /// Unquoted, so it may stand for a null, a boolean or a number.
    pub is_plain: bool,
}

// Not derived: a value may be a secret.
impl std::fmt::Debug for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scalar").finish_non_exhaustive()
    }
}

pub(crate) type Mapping = IndexMap<Arc<str>, Entry>;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key_location: Location,
    pub value: Node,
}

impl Entry {
    /// Where to point at the value. A collection or an omitted value has no line but its key's.
    pub fn value_location(&self) -> &Location {
        match self.value.text() {
            Some(_) => &self.value.location,
            None => &self.key_location,
        }
    }
}

impl Node {
    /// The text that `filling` comes to.
    pub fn filled(filling: Filling, location: Location) -> Self {
        let text = filling.text(str::to_owned).into();
        Self {
            location: location.marked(filling.is_unknown()),
            tag: None,
            content: Content::Scalar(Scalar { text, is_plain: false }),
            filling: Some(Arc::new(filling)),
        }
    }

    /// Itself and all that it holds, in the order in which they are written.
    pub fn all(&self) -> impl Iterator<Item = &Node> {
        let mut open = vec![self];
        std::iter::from_fn(move || {
            let node = open.pop()?;
            match &node.content {
                Content::Scalar(_) => {}
                Content::List(items) => open.extend(items.iter().rev()),
                Content::Mapping(entries) => {
                    open.extend(entries.values().rev().map(|it| &it.value))
                }
            }
            Some(node)
        })
    }

    /// Whether any key or value in it passes `test`.
    pub fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        self.all().any(|node| match &node.content {
            Content::Scalar(scalar) => test(&scalar.text),
            Content::List(_) => false,
            Content::Mapping(entries) => entries.keys().any(|key| test(key)),
        })
    }

    /// Roughly how many bytes it would take to write out.
    pub fn weight(&self) -> usize {
        self.all().map(|node| 16 + node.text().map_or(0, str::len)).sum()
    }

    pub fn is_plain(&self) -> bool {
        matches!(&self.content, Content::Scalar(scalar) if scalar.is_plain)
    }

    /// Whether it is one reference and nothing else.
    pub fn is_whole_reference(&self) -> bool {
        self.filling.as_ref().is_some_and(|it| it.is_whole)
    }

    /// Its text, or for a list that of its items with commas between them.
    pub fn joined(&self) -> Option<String> {
        match &self.content {
            Content::List(items) => {
                Some(items.iter().map(Node::text).collect::<Option<Vec<_>>>()?.join(","))
            }
            _ => self.text().map(str::to_owned),
        }
    }

    pub fn is_null(&self) -> bool {
        self.tag.is_none()
            && matches!(&self.content, Content::Scalar(scalar)
                if scalar.is_plain && matches!(&*scalar.text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// Whether it is null, `""`, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        match &self.content {
            Content::Scalar(_) => self.text().is_none_or(str::is_empty),
            Content::List(items) => items.is_empty(),
            Content::Mapping(entries) => entries.is_empty(),
        }
    }

    /// The text of a scalar other than null.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(scalar) if !self.is_null() => Some(&scalar.text),
            _ => None,
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.content {
            Content::Mapping(entries) => entries.get(key),
            _ => None,
        }
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.entry(key)?.value.text()
    }

    pub fn find(&self, path: &FieldPath) -> Option<&Node> {
        path.steps().iter().try_fold(self, |node, step| Some(node.child(step)?.0))
    }

    /// The value at `path`, or the key of its nearest ancestor.
    pub fn locate(&self, path: &FieldPath) -> Location {
        let (mut node, mut key_location) = (self, &self.location);
        for step in path.steps() {
            match node.child(step) {
                Some(child) => (node, key_location) = child,
                None => return key_location.marked(node.location.is_unknown()),
            }
        }
        let is_unknown = node.all().any(|it| it.location.is_unknown());
        node.text().map_or(key_location, |_| &node.location).marked(is_unknown)
    }

    /// A child and the place where it is introduced.
    fn child(&self, step: &Step) -> Option<(&Node, &Location)> {
        match (step, &self.content) {
            (Step::Key(key), _) => self.entry(key).map(|entry| (&entry.value, &entry.key_location)),
            (Step::Index(index), Content::List(items)) => {
                items.get(*index).map(|item| (item, &item.location))
            }
            (Step::Index(_), _) => None,
        }
    }
}

/// A boolean in YAML 1.1's words, which both eksctl and CloudFormation read.
pub(crate) fn yaml_1_1_boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}
