//! One manifest, parsed but not yet typed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::node::{Content, Node};
use crate::{DocumentType, FieldPath, Location, Problems, merge, read};

pub(crate) const EXTENSION_PREFIX: &str = "x-";

/// A YAML or JSON document of a known kind, in which each value knows its file and line.
#[derive(Clone, Debug)]
pub struct Document {
    kind: DocumentType,
    path: Option<PathBuf>,
    root: Node,
}

impl Document {
    /// Top-level `x-` keys are a place for anchors, which the parser has resolved by now.
    pub(crate) fn new(kind: DocumentType, path: Option<&Path>, mut root: Node) -> Self {
        if let Content::Mapping(entries) = &mut root.content {
            Arc::make_mut(entries).retain(|key, _| !key.starts_with(EXTENSION_PREFIX));
        }
        Self { kind, path: path.map(Path::to_owned), root }
    }

    /// What the document describes.
    pub fn kind(&self) -> DocumentType {
        self.kind
    }

    /// Its file (after a merge, the first one's). `None` for standard input or text in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The whole text of that file. It may hold secrets.
    pub fn file_text(&self) -> &str {
        self.root.location.file_text()
    }

    /// Every scalar value in it, as written. They may be secrets.
    pub fn texts(&self) -> Vec<&str> {
        let (mut texts, mut open) = (Vec::new(), vec![&self.root]);
        while let Some(node) = open.pop() {
            match &node.content {
                Content::Scalar(_) => texts.extend(node.text()),
                Content::List(items) => open.extend(items.iter()),
                Content::Mapping(entries) => open.extend(entries.values().map(|it| &it.value)),
            }
        }
        texts
    }

    /// The scalar at `path` as written, unless it is null.
    pub fn text_at(&self, path: &FieldPath) -> Option<&str> {
        self.root.find(path)?.text()
    }

    /// The same, if it is written without quotes.
    pub fn unquoted_at(&self, path: &FieldPath) -> Option<&str> {
        let node = self.root.find(path)?;
        node.text().filter(|_| matches!(&node.content, Content::Scalar(it) if it.is_plain))
    }

    /// Deep merge of two documents that name the same thing. Values keep their own file and line.
    ///
    /// Mappings merge, and lists whose items all have a `name` merge by that name. Other values
    /// must be equal or null; a conflict is reported with both places, and the first value stays.
    #[must_use]
    pub fn merge(mut self, other: Document, problems: &mut Problems) -> Document {
        merge::merge(&mut self.root, &other.root, problems);
        self
    }

    /// Merges the documents that agree in the values at `identity`, the first of which they must have.
    pub fn merge_alike(
        documents: Vec<Document>,
        identity: &[&str],
        problems: &mut Problems,
    ) -> Vec<Document> {
        let paths: Vec<FieldPath> = identity.iter().map(|path| FieldPath::dotted(path)).collect();
        let mut alike: IndexMap<_, Vec<Document>> = IndexMap::new();
        for (position, document) in documents.into_iter().enumerate() {
            let values: Vec<_> =
                paths.iter().map(|path| document.text_at(path).map(str::to_owned)).collect();
            let if_unnamed = values.first().is_none_or(Option::is_none).then_some(position);
            alike.entry((values, if_unnamed)).or_default().push(document);
        }
        alike.into_values().filter_map(|parts| Self::merge_all(parts, problems)).collect()
    }

    /// Merges by halves: one by one, each small part would cost a pass over all before it.
    fn merge_all(mut parts: Vec<Document>, problems: &mut Problems) -> Option<Document> {
        if parts.len() < 2 {
            return parts.pop();
        }
        let later = parts.split_off(parts.len().div_ceil(2));
        let (first, second) =
            (Self::merge_all(parts, problems)?, Self::merge_all(later, problems)?);
        Some(first.merge(second, problems))
    }

    /// Checks the document against `T`'s schema, reports every problem, and makes a `T` of the
    /// rest so that the caller's own checks can still run. `None` only if no `T` can be made.
    ///
    /// A list with an unusable item is left out whole, so indexes always match [`Self::locate`].
    /// `T` need not have fields for `apiVersion` and `kind`. Two schema extensions are read:
    ///
    /// - `"x-refused": [keys]` on an object: fields that are refused by name, unless empty.
    /// - `"x-verbatim": true` on a field: nothing in it is taken for an unfilled placeholder.
    pub fn read<T: DeserializeOwned + JsonSchema>(&self, problems: &mut Problems) -> Option<T> {
        read::read(&self.root, problems)
    }

    /// The value at `path`, or its nearest ancestor's key. A list or a mapping is located by its
    /// own key.
    pub fn locate(&self, path: &FieldPath) -> Location {
        self.root.locate(path)
    }
}
