//! The user's files, sorted by kind.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelctl_cluster::ClusterKind;
use keelctl_eks::EksKind;
use keelctl_kind::{Described, Kind, Settings};
use keelctl_manifest::{
    Document, DocumentType, EditorSchema, Problem, Problems, Reference, Resolved, Variables,
};
use keelctl_plan::{Secret, Secrets};
use keelctl_workloads::{Clusters, ObjectsKind, ReleaseKind, Workloads};

use crate::engines::{Documents, Registered};
use crate::inputs::{Composed, Composition, Inputs};
use crate::references::{self, Needs};
use crate::{Error, kinds, project};

/// Files that have been read and checked. That takes no credentials and no network.
#[derive(Clone)]
pub struct Manifests {
    pub(crate) kinds: Arc<[Box<dyn Documents>]>,
    pub(crate) origin: Arc<Origin>,
}

/// What the documents were read from and with.
#[derive(Default)]
pub(crate) struct Origin {
    /// As they were given to `-f`.
    pub(crate) paths: Vec<PathBuf>,
    /// The project's file, if they are those of an environment.
    pub(crate) project: Option<PathBuf>,
    pub(crate) inputs: Inputs,
    /// A hash of each file that has a part in them, by its name. A secret could be guessed from one.
    pub(crate) digests: BTreeMap<String, Secret>,
    settings: Settings,
    warnings: Problems,
    has_references: bool,
}

impl Default for Manifests {
    fn default() -> Self {
        Self { kinds: kinds::all().into(), origin: Arc::default() }
    }
}

fn types_of(kinds: &[Box<dyn Documents>]) -> Vec<DocumentType> {
    kinds.iter().map(|kind| kind.document_type()).collect()
}

impl Manifests {
    /// Reads files, folders, and `-` for stdin. The error holds every fault.
    pub fn load(paths: &[impl AsRef<Path>], settings: &Settings) -> Result<Self, Error> {
        Self::load_with(paths, &Inputs::default(), settings)
    }

    /// The same, with overlays and variables.
    pub fn load_with(
        paths: &[impl AsRef<Path>],
        inputs: &Inputs,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let files = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Self::compose(Composition { files, ..Composition::default() }, inputs, settings, None)
    }

    /// `region` is that of the documents which name none, if the settings do not have it.
    pub(crate) fn compose(
        composition: Composition,
        inputs: &Inputs,
        settings: &Settings,
        region: Option<&str>,
    ) -> Result<Self, Error> {
        let kinds = kinds::all();
        let project = composition.project.as_ref().and_then(|(it, ..)| Some(it.path()?.to_owned()));
        let origin = Origin {
            paths: composition.files.clone(),
            project,
            inputs: inputs.clone(),
            ..Origin::default()
        };
        let composed = composition.compose(inputs, &types_of(&kinds));
        Self::read(&kinds, composed, origin, (settings, region))
    }

    /// Reads text in memory. Problems call it `name`.
    pub fn parse(name: &str, text: &str, settings: &Settings) -> Result<Self, Error> {
        Self::parse_as(&kinds::all(), name, text, settings)
    }

    pub(crate) fn parse_as(
        kinds: &[Box<dyn Documents>],
        name: &str,
        text: &str,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let mut composed = Composed::of(
            keelctl_manifest::parse(name, text, &types_of(kinds)),
            &Variables::default(),
        );
        composed.include(&Variables::default());
        Self::read(kinds, composed, Origin::default(), (settings, None))
    }

    /// JSON Schema for the documents of every kind, for editors.
    pub fn schema() -> serde_json::Value {
        let mut schema = EditorSchema::default();
        kinds::all().iter().for_each(|kind| kind.add_schema(&mut schema));
        schema.add::<project::spec::Manifest>(project::spec::KIND);
        schema.finish()
    }

    /// What is worth knowing about the files, though it is no fault.
    pub fn warnings(&self) -> &Problems {
        &self.origin.warnings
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
        if problems.has_errors() {
            return Err(Error::Files(problems));
        }
        Ok(Self {
            kinds: all.into(),
            origin: Arc::new(Origin { warnings: problems, ..Origin::default() }),
        })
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

    /// The values in them that must reach no output.
    pub(crate) fn secrets(&self) -> Secrets {
        Secrets::new(self.described().iter().flat_map(|it| it.secrets()))
    }

    /// Tells the engines of what runs on clusters all that these files say.
    pub(crate) fn refresh(&self, workloads: &Workloads) {
        let eks = self.documents::<EksKind>().to_vec();
        let clusters = Clusters { eks, others: self.documents::<ClusterKind>().to_vec() };
        workloads.refresh(
            clusters,
            self.documents::<ReleaseKind>(),
            self.documents::<ObjectsKind>(),
        );
    }

    /// Whether a document leaves its region to the settings.
    pub(crate) fn needs_default_region(&self) -> bool {
        self.described().iter().any(|document| document.region().is_none())
    }

    pub(crate) fn has_references(&self) -> bool {
        self.origin.has_references
    }

    /// Only the documents at these places in [`Manifests::described`].
    pub(crate) fn at(&self, places: &BTreeSet<usize>) -> Self {
        if places.len() == self.described().len() {
            return self.clone();
        }
        let mut all = 0..;
        let mut is_wanted =
            |_, _: &dyn Described| all.next().is_some_and(|at| places.contains(&at));
        Self {
            kinds: self.kinds.iter().map(|kind| kind.only(&mut is_wanted)).collect(),
            origin: self.origin.clone(),
        }
    }

    /// The same documents, in the same order, each read again with its own `values`.
    pub(crate) fn resolved(
        &self,
        values: &[BTreeMap<Reference, Resolved>],
        secrets: &[String],
    ) -> Result<Self, Error> {
        let described = self.described();
        let documents = described.iter().zip(values).filter_map(|(it, values)| {
            Some(it.document()?.resolved(&|reference| values.get(reference).cloned()))
        });
        let mut problems = Problems::default();
        let kinds =
            read_kinds(&self.kinds, documents.collect(), &self.origin.settings, &mut problems);
        if problems.has_errors() {
            let secrets = Secrets::new(secrets.iter().cloned());
            problems.hide(|text| secrets.hide(text));
            return Err(Error::Files(problems));
        }
        Ok(Self { kinds, origin: self.origin.clone() })
    }

    fn read(
        kinds: &[Box<dyn Documents>],
        Composed { documents, mut problems, digests }: Composed,
        origin: Origin,
        (settings, region): (&Settings, Option<&str>),
    ) -> Result<Self, Error> {
        // A reference that could not be filled in would be reported again, as a bad value.
        if problems.has_errors() && documents.iter().any(Document::has_unfilled_reference) {
            return Err(Error::Files(problems));
        }
        let has_references = documents.iter().any(|it| !it.references().is_empty());
        let kinds = read_kinds(kinds, documents, settings, &mut problems);
        let described: Vec<_> = kinds.iter().flat_map(|kind| kind.described()).collect();
        let has_several_kinds = kinds.iter().filter(|it| !it.described().is_empty()).count() > 1;
        if (has_references || has_several_kinds) && !problems.has_errors() {
            let region = region.map(str::to_owned).or(settings.region.clone());
            references::check(
                &Needs::of(described, &Settings { region, ..settings.clone() }),
                &mut problems,
            );
        }
        if problems.has_errors() {
            return Err(Error::Files(problems));
        }
        let origin = Origin {
            digests,
            settings: settings.clone(),
            warnings: problems,
            has_references,
            ..origin
        };
        Ok(Self { kinds, origin: Arc::new(origin) })
    }
}

/// Has each kind read its own of `documents`.
fn read_kinds(
    kinds: &[Box<dyn Documents>],
    mut documents: Vec<Document>,
    settings: &Settings,
    problems: &mut Problems,
) -> Arc<[Box<dyn Documents>]> {
    let read = |kind: &dyn Documents| {
        let own: Vec<_> =
            documents.extract_if(.., |it| it.kind() == kind.document_type()).collect();
        let first_use = |it: &Document| Some((it.id(), it.references().into_iter().next()?));
        let referring: Vec<_> = own.iter().filter_map(first_use).collect();
        let read = kind.read(own, settings, problems);
        // A problem with a stand-in is not reported, so a document must not get lost over one.
        if !problems.has_errors() {
            let kept = read.described().into_iter().filter_map(|it| it.document());
            let kept: BTreeSet<_> = kept.flat_map(Document::ids).collect();
            for (_, used) in referring.into_iter().filter(|(id, _)| !kept.contains(id)) {
                let message = "this document cannot be read without the values of its references";
                let help = "A name, a region, a path or a required choice can come only from `var` or `env`.";
                problems.push(Problem::new(message).at(used.location).help(help));
            }
        }
        read
    };
    let mut kinds: Vec<_> = kinds.iter().map(|it| &**it).map(read).collect();
    crate::workloads::bind(&mut kinds, problems);
    kinds.into()
}
