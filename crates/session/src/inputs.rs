//! From files, variables and overlays to the documents of one run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use keelctl_eks::KIND as CLUSTER_CONFIG;
use keelctl_manifest::{
    Document, DocumentType, FieldPath, Problem, Problems, Variables, apply_overlays, load_except,
    read_text,
};
use keelctl_plan::{Secret, digest};

use crate::project::spec::KIND as PROJECT;

/// What `--overlay`, `--var-file` and `--var` add to the files.
#[derive(Clone, Default)]
pub struct Inputs {
    /// Files of partial documents, which are laid over the others in this order.
    pub overlays: Vec<PathBuf>,
    /// Files that each map variables' names to values.
    pub var_files: Vec<PathBuf>,
    /// Variables' names and values, which win over those of any file.
    pub vars: Vec<(String, String)>,
}

impl Inputs {
    pub(crate) fn add_variables(&self, variables: &mut Variables, problems: &mut Problems) {
        for path in &self.var_files {
            variables.add_file(path).unwrap_or_else(|found| problems.extend(found));
        }
        self.vars.iter().for_each(|(name, value)| variables.set(name, value));
    }
}

/// Where a run's documents come from, before any flag.
#[derive(Default)]
pub(crate) struct Composition<'a> {
    pub(crate) files: Vec<PathBuf>,
    /// What a search of a folder passes over.
    pub(crate) except: Vec<PathBuf>,
    pub(crate) overlays: Vec<PathBuf>,
    pub(crate) variables: Variables,
    /// The project, the environment's name, and the field that may have its region.
    pub(crate) project: Option<(&'a Document, &'a str, FieldPath)>,
}

/// Documents that are ready to be read by their kinds.
#[derive(Default)]
pub(crate) struct Composed {
    pub(crate) documents: Vec<Document>,
    pub(crate) problems: Problems,
    /// A hash of each file that has a part in them, by its name. A secret could be guessed from one.
    pub(crate) digests: BTreeMap<String, Secret>,
}

impl Composed {
    /// Documents as they were parsed, with `variables` filled in.
    pub(crate) fn of(
        (mut documents, mut problems): (Vec<Document>, Problems),
        variables: &Variables,
    ) -> Self {
        let mut composed = Self::default();
        for document in &mut documents {
            composed.add_digest(document.path(), document.file_text());
            document.fill(variables, &mut problems);
        }
        Self { documents, problems, ..composed }
    }

    /// Reads the manifests and the values that the documents name.
    pub(crate) fn include(&mut self, variables: &Variables) {
        for (kind, field) in keelctl_workloads::INCLUDING_FIELDS {
            for document in self.documents.iter_mut().filter(|it| it.kind() == kind) {
                document.include(&FieldPath::dotted(field), variables, &mut self.problems);
            }
        }
    }

    fn add_digest(&mut self, path: Option<&Path>, text: &str) {
        let name = path.map_or("-".to_owned(), |path| path.display().to_string());
        self.digests.entry(name).or_insert_with(|| Secret::new(digest([text], 64)));
    }
}

impl Composition<'_> {
    pub(crate) fn compose(self, inputs: &Inputs, types: &[DocumentType]) -> Composed {
        let Self { files, mut except, mut overlays, mut variables, project } = self;
        let mut problems = Problems::default();
        inputs.add_variables(&mut variables, &mut problems);
        if let Some((_, environment, _)) = &project {
            variables.set("environment", environment);
        }
        overlays.extend(inputs.overlays.iter().cloned());
        except.extend(overlays.iter().cloned());

        let types = [types, &[PROJECT]].concat();
        let (mut documents, found) = load_except(&files, &except, &types);
        problems.extend(found);
        let projects: Vec<_> = documents.extract_if(.., |it| it.kind() == PROJECT).collect();
        let is_named = |it: &&Document| {
            documents.is_empty() || files.iter().any(|file| it.path() == Some(file))
        };
        for project in projects.iter().filter(is_named) {
            let problem = Problem::new("this is a project, and no document to apply");
            let help = "Leave -f out, and pass --env NAME or --all-envs. --project names its file.";
            problems.push(problem.at(project.locate(&FieldPath::dotted("kind"))).help(help));
        }
        let mut all = Composed::of((documents, problems), &variables);
        for path in &overlays {
            let over =
                Composed::of(load_except(std::slice::from_ref(path), &[], &types), &variables);
            all.problems.extend(over.problems);
            all.digests.extend(over.digests);
            // With a name that could not be filled in, every overlay would seem to match nothing.
            if !all.problems.has_errors() {
                apply_overlays(&mut all.documents, &over.documents, &mut all.problems);
            }
        }
        all.include(&variables);
        for path in &inputs.var_files {
            all.add_digest(Some(path), &read_text(path).unwrap_or_default());
        }
        if let Some((project, _, region)) = &project {
            all.add_digest(project.path(), project.file_text());
            // The other kinds take their default from the settings.
            for cluster in all.documents.iter_mut().filter(|it| it.kind() == CLUSTER_CONFIG) {
                cluster.set_default(("metadata", "region"), project, region);
            }
        }
        all
    }
}
