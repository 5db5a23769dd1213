//! One manifest, parsed but not yet typed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::filling::{Filling, Part};
use crate::node::{Content, Entry, Node, Scalar};
use crate::{
    DocumentType, FieldPath, IncludedFile, Location, Problem, Problems, Reference, Resolved, Use,
    Variables, merge, overlay, read, reference,
};

pub(crate) const EXTENSION_PREFIX: &str = "x-";

/// A YAML or JSON document of a known kind, in which each value knows its file and line.
#[derive(Clone, Debug)]
pub struct Document {
    kind: DocumentType,
    path: Option<PathBuf>,
    root: Node,
    /// Where each document starts that was merged into this one.
    merged: Vec<String>,
    included: Vec<IncludedFile>,
}

impl Document {
    /// Top-level `x-` keys are a place for anchors, which the parser has resolved by now.
    pub(crate) fn new(kind: DocumentType, path: Option<&Path>, mut root: Node) -> Self {
        if let Content::Mapping(entries) = &mut root.content {
            Arc::make_mut(entries).retain(|key, _| !key.starts_with(EXTENSION_PREFIX));
        }
        Self {
            kind,
            path: path.map(Path::to_owned),
            root,
            merged: Vec::new(),
            included: Vec::new(),
        }
    }

    /// What the document describes.
    pub fn kind(&self) -> DocumentType {
        self.kind
    }

    /// Its file (after a merge, the first one's). `None` for standard input or text in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// What tells it from every other document: the place where it starts.
    pub fn id(&self) -> String {
        self.root.location.to_string()
    }

    /// Its own ID, and those of the documents that were merged into it.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        std::iter::once(self.id()).chain(self.merged.iter().cloned())
    }

    /// The whole text of that file. It may hold secrets.
    pub fn file_text(&self) -> &str {
        self.root.location.file_text()
    }

    /// Every scalar value in it, as written. They may be secrets.
    pub fn texts(&self) -> Vec<&str> {
        self.root.all().filter_map(Node::text).collect()
    }

    /// The folder where a relative path at `path` starts: that of the file in which it is written.
    pub fn folder_of(&self, path: &FieldPath) -> PathBuf {
        let written_at = self.root.find(path).map(|node| match &node.filling {
            Some(filling) => &filling.written_at,
            None => &node.location,
        });
        let file = written_at.filter(|it| it.file() != self.root.location.file());
        let file = file.map(|it| Path::new(it.file())).or(self.path());
        file.and_then(Path::parent).unwrap_or(Path::new("")).to_owned()
    }

    /// The scalar at `path` as written, unless it is null.
    pub fn text_at(&self, path: &FieldPath) -> Option<&str> {
        self.root.find(path)?.text()
    }

    /// The same, if it is written without quotes.
    pub fn unquoted_at(&self, path: &FieldPath) -> Option<&str> {
        let node = self.root.find(path)?;
        node.text().filter(|_| node.is_plain() && node.filling.is_none())
    }

    /// Deep merge of two documents that name the same thing. Values keep their own file and line.
    ///
    /// Mappings merge, and lists whose items all have a `name` merge by that name. Other values
    /// must be equal or null; a conflict is reported with both places, and the first value stays.
    #[must_use]
    pub fn merge(mut self, other: Document, problems: &mut Problems) -> Document {
        merge::merge(&mut self.root, &other.root, problems);
        self.merged.extend(other.ids());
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
    /// `T` need not have fields for `apiVersion` and `kind`. These schema extensions are read:
    ///
    /// - `"x-refused": [keys]` on an object: fields that are refused by name, unless empty.
    /// - `"x-verbatim": true` on a field: nothing in it is taken for an unfilled placeholder.
    /// - `"x-secret": true` on a field: its value is never shown, so it may refer to a secret. With
    ///   `"checked"` in place of `true`, the kind itself decides, by [`Self::secret_at`].
    pub fn read<T: DeserializeOwned + JsonSchema>(&self, problems: &mut Problems) -> Option<T> {
        read::read(&self.root, problems)
    }

    /// The part at `path`, for another program to read.
    pub fn plain_at(&self, path: &FieldPath) -> Option<crate::PlainDocument> {
        self.root.find(path).cloned().map(crate::PlainDocument)
    }

    /// The value at `path`, or its nearest ancestor's key. A list or a mapping is located by its
    /// own key.
    pub fn locate(&self, path: &FieldPath) -> Location {
        self.root.locate(path)
    }
}

/// References and overlays.
impl Document {
    /// Fills in `var` and `env`. A reference to the cloud gets a stand-in, until [`Self::resolved`].
    pub fn fill(&mut self, variables: &Variables, problems: &mut Problems) {
        variables.fill(&mut self.root, None, problems);
    }

    /// The same, but not under any key called `except`.
    pub fn fill_except(&mut self, except: &str, variables: &Variables, problems: &mut Problems) {
        variables.fill(&mut self.root, Some(except), problems);
    }

    /// Adds the mapping at `path` to `variables`. Its values may hold references.
    pub fn add_variables(&self, path: &FieldPath, variables: &mut Variables) {
        self.root.find(path).into_iter().for_each(|mapping| variables.add(mapping, true));
    }

    pub(crate) fn overlay(&mut self, over: &Document) {
        overlay::overlay(&mut self.root, &over.root, "");
    }

    /// Gives the mapping under `parent` the value that `other` has at `from`, unless it has `key`.
    pub fn set_default(&mut self, (parent, key): (&str, &str), other: &Document, from: &FieldPath) {
        let Content::Mapping(root) = &mut self.root.content else { return };
        let parent = Arc::make_mut(root).get_mut(parent).map(|it| &mut it.value.content);
        if let (Some(Content::Mapping(entries)), Some(value)) = (parent, other.root.find(from))
            && entries.get(key).is_none_or(|it| it.value.is_null())
        {
            let entry = Entry { key_location: value.location.clone(), value: value.clone() };
            Arc::make_mut(entries).insert(key.into(), entry);
        }
    }

    /// Reads the files that the list at `field` names, and fills them in as it was itself.
    pub fn include(&mut self, field: &FieldPath, variables: &Variables, problems: &mut Problems) {
        let paths: Vec<_> = match self.root.find(field) {
            Some(Node { content: Content::List(items), .. }) => (0..items.len())
                .filter_map(|at| Some((field.index(at), items[at].text()?)))
                .collect(),
            Some(node) if node.is_whole_reference() => {
                let paths = node.text().unwrap_or_default().split(',').map(str::trim);
                paths.filter(|it| !it.is_empty()).map(|it| (field.clone(), it)).collect()
            }
            _ => Vec::new(),
        };
        let read = |(at, path)| {
            IncludedFile::read_all((&self.folder_of(&at), path), &self.locate(&at), problems)
        };
        self.included = paths.into_iter().flat_map(read).collect();
        let documents = self.included.iter_mut().flat_map(|it| &mut it.documents);
        documents.for_each(|it| variables.fill(&mut it.0, None, problems));
    }

    /// The files that [`Self::include`] has read.
    pub fn included(&self) -> &[IncludedFile] {
        &self.included
    }

    fn fillings(&self) -> impl Iterator<Item = &Filling> {
        let included = self.included.iter().flat_map(|it| &it.documents).flat_map(|it| it.0.all());
        let scalars = self
            .root
            .all()
            .chain(included)
            .filter(|node| matches!(node.content, Content::Scalar(_)));
        scalars.filter_map(|node| node.filling.as_deref())
    }

    /// Whether [`Self::fill`] had to leave a reference as it is written.
    pub fn has_unfilled_reference(&self) -> bool {
        let texts = self.root.all().filter(|it| it.filling.is_none()).filter_map(Node::text);
        texts.map(reference::split).any(|it| !matches!(it, Ok(None)))
    }

    /// Where it first takes a `var` or an `env`.
    pub fn first_variable(&self) -> Option<Location> {
        let is_variable = |it: &Part| matches!(it, Part::Variable { .. } | Part::Process { .. });
        let first = self.fillings().find(|filling| filling.parts.iter().any(is_variable));
        first.map(|filling| filling.written_at.marked(false))
    }

    /// Its references to the cloud.
    pub fn references(&self) -> Vec<Use> {
        let uses = self.fillings().flat_map(|filling| {
            filling.references().map(|(reference, value)| Use {
                reference: reference.clone(),
                location: filling.written_at.marked(false),
                is_known: value.is_some(),
                is_left_out: filling.is_left_out.load(Ordering::Relaxed),
            })
        });
        uses.collect()
    }

    /// The same document with the values that `value_of` knows. It has yet to be read.
    #[must_use]
    pub fn resolved(&self, value_of: &impl Fn(&Reference) -> Option<Resolved>) -> Self {
        let mut document = self.clone();
        resolve(&mut document.root, value_of);
        let included = document.included.iter_mut().flat_map(|it| &mut it.documents);
        included.for_each(|it| resolve(&mut it.0, value_of));
        document
    }

    /// The variables that reading it has put into fields which are never shown.
    pub fn hidden_variables(&self) -> Vec<&str> {
        let hidden = self.root.all().filter_map(|node| node.filling.as_deref());
        let hidden = hidden.filter(|it| it.is_hidden.load(Ordering::Relaxed));
        let names = hidden.flat_map(|it| &it.parts).filter_map(|part| match part {
            Part::Variable { name, .. } => Some(&**name),
            _ => None,
        });
        names.collect()
    }

    /// If the value at `path` refers to a secret, the problem to report where it would be shown.
    pub fn secret_at(&self, path: &FieldPath) -> Option<Problem> {
        self.root.find(path)?.all().find_map(|node| read::shown_secret(node, path))
    }

    /// If the value at `path` is written with references, what it comes to when `written` is
    /// applied to the file's own part of it.
    pub fn filled_at(&self, path: &FieldPath, written: impl Fn(&str) -> String) -> Option<String> {
        let node = self.root.find(path)?;
        let filling = node.filling.as_ref()?;
        if node.text().is_some() { Some(filling.text(written)) } else { node.joined() }
    }

    /// The document with its variables and overlays worked in. Other references stay as they are
    /// written, so it means the same when it is read again. `hide` edits each text.
    pub fn rendered(&self, hide: &impl Fn(&mut String)) -> Value {
        render(&self.root, hide)
    }
}

fn resolve(node: &mut Node, value_of: &impl Fn(&Reference) -> Option<Resolved>) {
    let refers = |node: &Node| node.filling.iter().any(|it| it.references().next().is_some());
    if !node.all().any(refers) {
        return;
    }
    match (&mut node.content, &node.filling) {
        (Content::List(items), _) => {
            Arc::make_mut(items).iter_mut().for_each(|item| resolve(item, value_of));
        }
        (Content::Mapping(entries), _) => {
            Arc::make_mut(entries).values_mut().for_each(|it| resolve(&mut it.value, value_of));
        }
        (Content::Scalar(_), Some(old)) => {
            let part = |part: &Part| match part {
                Part::Cloud(reference, _) => Part::Cloud(reference.clone(), value_of(reference)),
                other => other.clone(),
            };
            let parts = old.parts.iter().map(part).collect();
            let filling = Filling::new(parts, old.is_whole, old.written_at.clone());
            *node = Node::filled(filling, node.location.clone());
        }
        (Content::Scalar(_), None) => {}
    }
}

fn render(node: &Node, hide: &impl Fn(&mut String)) -> Value {
    match &node.content {
        Content::List(items) => items.iter().map(|item| render(item, hide)).collect(),
        Content::Mapping(entries) => {
            entries.iter().map(|(key, entry)| (&**key, render(&entry.value, hide))).collect()
        }
        Content::Scalar(_) if node.is_null() => Value::Null,
        Content::Scalar(Scalar { text, is_plain }) => {
            let mut shown = node.filling.as_ref().map_or(text.to_string(), |it| it.rendered());
            hide(&mut shown);
            if *is_plain { read::typed(&shown) } else { shown.into() }
        }
    }
}
