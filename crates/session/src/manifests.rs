//! The user's files, sorted by kind.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelctl_kind::{Described, Kind, Settings};
use keelctl_manifest::{Document, EditorSchema, Problems};
use keelctl_plan::{Secret, digest};

use crate::engines::{Documents, Registered};
use crate::{Error, kinds};

/// Files that have been read and checked. That takes no credentials and no network.
#[derive(Clone)]
pub struct Manifests {
    pub(crate) kinds: Arc<[Box<dyn Documents>]>,
    pub(crate) paths: Vec<PathBuf>,
    /// A hash of each file that has a document, by its name. A secret could be guessed from one.
    pub(crate) digests: BTreeMap<String, Secret>,
    warnings: Problems,
}

impl Default for Manifests {
    fn default() -> Self {
        Self::new(kinds::all(), Problems::default())
    }
}

impl Manifests {
    /// Reads files, folders, and `-` for stdin. The error holds every fault.
    pub fn load(paths: &[impl AsRef<Path>], settings: &Settings) -> Result<Self, Error> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let read =
            Self::read(kinds::all(), |types| keelctl_manifest::load(&paths, types), settings)?;
        Ok(Self { paths, ..read })
    }

    /// Reads text in memory. Problems call it `name`.
    pub fn parse(name: &str, text: &str, settings: &Settings) -> Result<Self, Error> {
        Self::read(kinds::all(), |types| keelctl_manifest::parse(name, text, types), settings)
    }

    /// JSON Schema for the documents of every kind, for editors.
    pub fn schema() -> serde_json::Value {
        let mut schema = EditorSchema::default();
        kinds::all().iter().for_each(|kind| kind.add_schema(&mut schema));
        schema.finish()
    }

    /// What is worth knowing about the files, though it is no fault.
    pub fn warnings(&self) -> &Problems {
        &self.warnings
    }

    /// Documents that come from flags or from a Kubernetes object, with what their checks found.
    #[doc(hidden)]
    pub fn of<K: Kind>(documents: Vec<K::Document>, problems: Problems) -> Result<Self, Error> {
        let mut all = kinds::all();
        let own = all
            .iter_mut()
            .find_map(|it| (&mut **it as &mut dyn Any).downcast_mut::<Registered<K>>());
        own.ok_or_else(|| Error::new(format!("{} is not registered", K::TYPE.kind)))?.documents =
            documents;
        Self::new(all, problems).unless_faulty()
    }

    /// The documents of one kind.
    #[doc(hidden)]
    pub fn documents<K: Kind>(&self) -> &[K::Document] {
        let own =
            self.kinds.iter().find_map(|it| (&**it as &dyn Any).downcast_ref::<Registered<K>>());
        own.map_or(&[], |it| &it.documents)
    }

    /// The documents of every kind.
    #[doc(hidden)]
    pub fn described(&self) -> Vec<&dyn Described> {
        self.kinds.iter().flat_map(|kind| kind.described()).collect()
    }

    /// Whether a document leaves its region to the settings.
    pub(crate) fn needs_default_region(&self) -> bool {
        self.described().iter().any(|document| document.region().is_none())
    }

    pub(crate) fn read(
        mut kinds: Vec<Box<dyn Documents>>,
        parse: impl FnOnce(&[keelctl_manifest::DocumentType]) -> (Vec<Document>, Problems),
        settings: &Settings,
    ) -> Result<Self, Error> {
        let types: Vec<_> = kinds.iter().map(|kind| kind.document_type()).collect();
        let (mut documents, mut problems) = parse(&types);
        let mut digests = BTreeMap::new();
        for document in &documents {
            let name = document.path().map_or("-".to_owned(), |path| path.display().to_string());
            digests.entry(name).or_insert_with(|| Secret::new(digest([document.file_text()], 64)));
        }
        for kind in &mut kinds {
            let own = documents.extract_if(.., |it| it.kind() == kind.document_type()).collect();
            kind.read(own, settings, &mut problems);
        }
        Self { digests, ..Self::new(kinds, problems) }.unless_faulty()
    }

    fn new(kinds: Vec<Box<dyn Documents>>, warnings: Problems) -> Self {
        Self { kinds: kinds.into(), paths: Vec::new(), digests: BTreeMap::new(), warnings }
    }

    fn unless_faulty(self) -> Result<Self, Error> {
        if self.warnings.has_errors() { Err(Error::Files(self.warnings)) } else { Ok(self) }
    }
}
