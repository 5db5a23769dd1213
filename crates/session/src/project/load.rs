//! Reading a project, and making each environment's session and documents from it.

use std::path::{Path, PathBuf};

use keelctl_kind::{EnvironmentId, Settings};
use keelctl_manifest::{Document, FieldPath, Problem, Problems, Variables, closest};
use keelctl_plan::{Failure, listed};

use super::check::{check, predecessors};
use super::spec::{KIND, Manifest};
use crate::inputs::{Composition, Inputs};
use crate::{Error, Manifests, Session};

/// A project that has been read and checked.
pub struct Project {
    path: PathBuf,
    document: Document,
    manifest: Manifest,
}

/// One environment, ready to be planned.
pub struct Environment {
    /// Its name.
    pub name: String,
    /// The environments that come before it, directly or through others.
    pub after: Vec<String>,
    /// With its credentials, account and region.
    pub session: Session,
    /// Its documents.
    pub manifests: Manifests,
}

impl Project {
    /// The name of the file that is looked for in the current folder.
    pub const FILE: &str = "keelctl.yaml";

    /// Reads the file at `path`, or [`Project::FILE`] in that folder. Its own fields may refer to its
    /// top-level variables, and to those of `inputs`.
    pub fn load(path: &Path, inputs: &Inputs) -> Result<Self, Error> {
        let path = if path.is_dir() { path.join(Self::FILE) } else { path.to_owned() };
        let (mut documents, mut problems) =
            keelctl_manifest::load(std::slice::from_ref(&path), &[KIND]);
        if let Some(second) = documents.get(1) {
            let problem = Problem::new("a project's file has one document, and this is a second");
            problems.push(problem.at(second.locate(&FieldPath::dotted("kind"))));
        }
        let Some(mut document) = documents.pop() else { return Err(Error::Files(problems)) };
        let mut variables = Variables::default();
        document.add_variables(&FieldPath::dotted("spec.vars"), &mut variables);
        inputs.add_variables(&mut variables, &mut problems);
        document.fill_except("vars", &variables, &mut problems);
        for used in document.references() {
            let message =
                format!("{} cannot be read before the environment is known", used.reference);
            problems.push(
                Problem::new(message).at(used.location).help("Here, only `var` and `env` work."),
            );
        }
        let manifest = (!problems.has_errors()).then(|| document.read(&mut problems)).flatten();
        manifest.iter().for_each(|it| check(it, &document, &mut problems));
        match manifest.filter(|_| !problems.has_errors()) {
            Some(manifest) => Ok(Self { path, document, manifest }),
            None => Err(Error::Files(problems)),
        }
    }

    /// The names of its environments, in its own order.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.manifest.spec.environments.iter().map(|it| it.name.as_str())
    }

    /// The environment of this name. `base` has the global flags, and `inputs` what other flags add.
    pub fn environment(
        &self,
        name: &str,
        base: &Session,
        inputs: &Inputs,
    ) -> Result<Environment, Error> {
        let spec = &self.manifest.spec;
        let Some((at, own)) = spec.environments.iter().enumerate().find(|(_, it)| it.name == name)
        else {
            let hint = match closest(name, self.names()) {
                Some(meant) => format!("Did you mean {meant}?"),
                None => format!("It has {}.", listed(self.names())),
            };
            return Err(Failure::new(format!("{} has no environment {name}", self.path.display()))
                .hint(hint)
                .into());
        };
        if let Some((given, own)) =
            base.settings.account.as_ref().zip(own.account.as_ref()).filter(|(a, b)| a != b)
        {
            return Err(Failure::refused(format!(
                "--account is {given}, but environment {name} is in {own}"
            ))
            .into());
        }
        let (folder, field) = (
            self.path.parent().unwrap_or(Path::new("")),
            FieldPath::dotted("spec.environments").index(at),
        );
        let paths =
            |names: &[String]| -> Vec<PathBuf> { names.iter().map(|it| folder.join(it)).collect() };
        let mut problems = Problems::default();
        let lists = [
            (&spec.files, FieldPath::dotted("spec.files")),
            (&own.files, field.key("files")),
            (&own.overlays, field.key("overlays")),
        ];
        for (names, list) in lists {
            for (index, path) in paths(names).iter().enumerate().filter(|(_, it)| !it.exists()) {
                let problem = Problem::new(format!("there is no {}", path.display()))
                    .help("A path starts at the project's folder.");
                problems.push(problem.at(self.document.locate(&list.index(index))));
            }
        }
        if problems.has_errors() {
            return Err(Error::Files(problems));
        }
        let mut variables = Variables::default();
        for path in [FieldPath::dotted("spec.vars"), field.key("vars")] {
            self.document.add_variables(&path, &mut variables);
        }
        // A shared folder may hold the overlays of other environments too.
        let of_others = spec.environments.iter().flat_map(|it| &it.overlays);
        let composition = Composition {
            files: [paths(&spec.files), paths(&own.files)].concat(),
            except: of_others.map(|it| folder.join(it)).collect(),
            overlays: paths(&own.overlays),
            variables,
            project: Some((&self.document, name, field.key("region"))),
        };
        let id =
            EnvironmentId { project: self.manifest.metadata.name.clone(), name: name.to_owned() };
        let settings = Settings { environment: Some(id), ..base.settings.clone() };
        let region = own.region.clone().or(settings.region.clone());
        let manifests = Manifests::compose(composition, inputs, &settings, region.as_deref())?;

        let mut regions =
            own.profile.as_ref().map_or(base.regions.clone(), |it| base.regions.with_profile(it));
        if let Some(role) = &own.assume_role_arn {
            regions = regions.assuming(role);
        }
        let settings = Settings {
            region,
            account: own.account.clone().or(settings.account.clone()),
            profile: own.profile.clone().or(settings.profile.clone()),
            ..settings
        };
        let after = predecessors(&spec.environments, name).into_iter().map(str::to_owned).collect();
        Ok(Environment {
            name: name.to_owned(),
            after,
            session: Session { settings, regions },
            manifests,
        })
    }
}
