//! From the flags to the sets of documents that a command works on: each environment of a project
//! that was asked for, or the files of `-f` as one with no name.

use std::path::Path;

use keelctl_manifest::{Problems, closest};
use keelctl_plan::{Failure, count, listed};
use keelctl_session::{Environment, Project};

use super::context::Context;
use super::source_args::{Files, Limits};
use crate::{Error, Manifests, Session, Settings};

impl Context<'_> {
    /// The session with the flags that only some commands have.
    pub fn session_with(&self, files: &Files, limits: &Limits) -> Session {
        let settings = Settings {
            account: files.account.clone(),
            targets: limits.target.clone(),
            excludes: limits.exclude.clone(),
            ..self.session.settings.clone()
        };
        Session { settings, regions: self.session.regions.clone() }
    }

    /// Reads them, and shows their warnings. With `takes_all`, naming no environment means all.
    pub fn environments(
        &self,
        files: &Files,
        limits: &Limits,
        takes_all: bool,
    ) -> Result<Vec<Environment>, Error> {
        let (session, inputs) = (self.session_with(files, limits), files.inputs());
        let environments = if files.paths.is_empty() {
            let path = files.project.as_deref().unwrap_or(Path::new(Project::FILE));
            if files.project.is_none() && !path.exists() {
                let hint = "Name the files with -f PATH, or the project with --project FILE.";
                return Err(Failure::new("no files are given, and there is no keelctl.yaml here")
                    .hint(hint)
                    .into());
            }
            let project = Project::load(path, &inputs)?;
            let mut names: Vec<&str> = project.names().collect();
            if !files.envs.is_empty() {
                names.retain(|name| files.envs.iter().any(|it| it == name));
                names.extend(
                    files
                        .envs
                        .iter()
                        .filter(|it| project.names().all(|name| name != *it))
                        .map(|it| &**it),
                );
            } else if !files.all_envs && !takes_all {
                let hint =
                    format!("Pass --env NAME or --all-envs. The project has {}.", listed(names));
                return Err(Failure::new("no environment is named").hint(hint).into());
            }
            let loaded =
                names.iter().map(|name| (*name, project.environment(name, &session, &inputs)));
            self.unless_any_failed(loaded.collect())?
        } else {
            let manifests = Manifests::load_with(&files.paths, &inputs, &session.settings)?;
            vec![Environment { name: String::new(), after: Vec::new(), session, manifests }]
        };
        let mut warnings = Problems::default();
        environments.iter().for_each(|it| warnings.extend(it.manifests.warnings().clone()));
        self.output.warnings(&warnings);
        Ok(environments)
    }

    /// The results of several environments. Each failure is reported, and equal ones once.
    pub fn unless_any_failed<T>(
        &self,
        results: Vec<(&str, Result<T, Error>)>,
    ) -> Result<Vec<T>, Error> {
        if results.len() == 1 {
            return results.into_iter().map(|(_, result)| result).collect();
        }
        let (mut values, mut failures, total) =
            (Vec::new(), Vec::<(Vec<&str>, Error)>::new(), results.len());
        for (name, result) in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => {
                    match failures.iter_mut().find(|it| it.1.to_string() == error.to_string()) {
                        Some((names, _)) => names.push(name),
                        None => failures.push((vec![name], error)),
                    }
                }
            }
        }
        failures.iter().for_each(|(names, error)| self.output.failed(names, error));
        match total - values.len() {
            0 => Ok(values),
            failed => Err(Error::new(format!(
                "{failed} of {} failed, as shown above",
                count(total, "environment")
            ))),
        }
    }
}

/// The parts of a cluster that are most often left out of a run.
const SORTS_OF_PARTS: [&str; 4] = ["nodegroup", "addon", "release", "fargateprofile"];

/// A `--target` or `--exclude` that names nothing is a typo, and would do more than was meant.
/// What is pruned is in no file, so with `prunes` the plan itself checks stacks and groups.
pub fn check_limits(
    environments: &[Environment],
    limits: &Limits,
    prunes: bool,
) -> Result<(), Error> {
    let names_something = |pattern: &String, environment: &Environment| {
        let (settings, documents) =
            (&environment.session.settings, environment.manifests.described());
        let plain = pattern.split('@').next().unwrap_or_default();
        let parts: Vec<&str> = plain.split('/').collect();
        let (sort, name) = match parts[..] {
            ["cluster", _, sort, name, ..] => (sort, Some(name)),
            _ => ("", None),
        };
        let is_misspelt = closest(sort, SORTS_OF_PARTS).is_some_and(|meant| meant != sort);
        let group = name.filter(|it| sort == "nodegroup" && !it.contains(['*', '?']) && !prunes);
        (prunes && settings.environment.is_some() && pattern.starts_with("stack/"))
            || documents.iter().filter(|_| !is_misspelt).any(|it| {
                let has_group = |name| it.document().is_some_and(|it| it.texts().contains(&name));
                let target = it.target(settings);
                // A region that the settings leave to the AWS profile is not known yet.
                let pattern = if target.region.is_empty() { plain } else { pattern };
                settings.selection().reaches(pattern, &target) && group.is_none_or(has_group)
            })
    };
    for (flag, patterns) in [("--target", &limits.target), ("--exclude", &limits.exclude)] {
        let is_idle = |it: &&String| !environments.iter().any(|at| names_something(it, at));
        if let Some(pattern) = patterns.iter().find(is_idle) {
            let hint = "An address looks like stack/NAME or cluster/NAME/nodegroup/GROUP. `keelctl validate` lists the documents.";
            return Err(Failure::new(format!("{flag} {pattern} names nothing in the files"))
                .hint(hint)
                .into());
        }
    }
    Ok(())
}
