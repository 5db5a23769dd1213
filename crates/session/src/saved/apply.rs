//! Applying a saved plan, once the files and the cloud are found to be as they were.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use keelctl_kind::{PlanOptions, Settings};
use keelctl_plan::{Failure, Section, listed};

use super::format_2::{self, Revision};
use super::write::hashes;
use super::{file, format_1};
use crate::review::Difference;
use crate::{Environment, Error, Goal, Inputs, Manifests, Operator, Plan, Project, Run, Session};

/// A plan that was read from a file of any released format.
pub struct SavedPlan {
    /// One for each environment, or a single one for files with no project.
    pub runs: Vec<SavedRun>,
}

/// The saved plan of one set of documents.
pub struct SavedRun {
    file: format_2::File,
    /// For format 1, which has no hashes to tell whether the files are still the same.
    sent: Option<format_1::Sent>,
}

fn stale(reason: &str) -> Error {
    Failure::refused(format!("the saved plan is stale: {reason}"))
        .hint("Nothing was changed. Plan again.")
        .into()
}

impl SavedPlan {
    /// Reads a plan of any released format.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            runs: file::read(path)?
                .into_iter()
                .map(|(file, sent)| SavedRun { file, sent })
                .collect(),
        })
    }

    /// What it showed when it was made. That cannot be applied.
    pub fn shown(&self) -> Plan {
        Plan::of_sections(self.runs.iter().flat_map(SavedRun::sections))
    }
}

impl SavedRun {
    fn sections(&self) -> Vec<Section> {
        let file = &self.file;
        let mut sections = file.reviewed.sections();
        for remark in &file.remarks {
            let at =
                sections.iter().position(|it| it.target == remark.target).unwrap_or_else(|| {
                    sections.push(Section::new(remark.target.clone()));
                    sections.len() - 1
                });
            sections[at].notice(&remark.address, &remark.message);
        }
        for section in &mut sections {
            let mut own =
                file.revisions.iter().filter(|it| it.name == section.target.address.name());
            let other = own.find_map(|it| it.role.as_deref()?.split(':').nth(4));
            section.account = other.map(str::to_owned).or(file.account.clone());
            section.environment.clone_from(&file.composition.environment);
        }
        sections
    }

    /// The folder that has all of `paths`: the current one, or else the one where it was planned.
    fn folder_with(&self, paths: &[&PathBuf]) -> Result<&Path, Error> {
        let has_all = |folder: &&Path| paths.iter().all(|path| folder.join(path).exists());
        [Path::new("")].into_iter().chain(self.file.folder.as_deref()).find(has_all).ok_or_else(|| {
            let missing = listed(paths.iter().filter(|path| !path.exists()).map(|path| path.display()));
            Failure::new(format!("the plan was made from {missing}, which is not here"))
                .hint("Apply plans again from the same files. Check them out, or name them with -f.")
                .into()
        })
    }

    /// The overlays and variables that it was planned with, unless others are `given`.
    fn inputs(&self, given: &Inputs) -> Result<Inputs, Error> {
        let saved = &self.file.composition;
        let paths = |saved: &[PathBuf], given: &[PathBuf]| -> Result<Vec<PathBuf>, Error> {
            if !given.is_empty() {
                return Ok(given.to_vec());
            }
            let folder = self.folder_with(&Vec::from_iter(saved))?;
            Ok(saved.iter().map(|path| folder.join(path)).collect())
        };
        let mut vars = Vec::new();
        for (name, value) in
            saved.vars.iter().filter(|(name, _)| given.vars.iter().all(|it| it.0 != **name))
        {
            let unsaved = || {
                Failure::new(format!("the plan was made with --var {name}, whose value may be a secret and was not saved"))
                    .hint(format!("Pass --var {name}=VALUE again."))
            };
            vars.push((name.clone(), value.clone().ok_or_else(unsaved)?));
        }
        vars.extend(given.vars.iter().cloned());
        let overlays = paths(&saved.overlays, &given.overlays)?;
        Ok(Inputs { overlays, var_files: paths(&saved.var_files, &given.var_files)?, vars })
    }

    /// Reads the files that it was planned from, or the `files` or `project` that are given in their
    /// place. With no project, the environment has no name.
    pub fn load(
        &self,
        base: &Session,
        (files, project): (&[PathBuf], Option<&Path>),
        given: &Inputs,
    ) -> Result<Environment, Error> {
        let (saved, inputs) = (&self.file, &self.inputs(given)?);
        // The saved region is a default that no ClusterConfig has to agree with.
        let mut settings = Settings { region: None, ..saved.flags.settings(&base.settings) };
        let with = |settings| Session { settings, regions: base.regions.clone() };
        if let Some((path, name)) =
            saved.composition.project.as_ref().zip(saved.composition.environment.as_ref())
        {
            let path = match project {
                Some(given) => given.to_owned(),
                None => self.folder_with(&[path])?.join(path),
            };
            let mut environment =
                Project::load(&path, inputs)?.environment(name, &with(settings), inputs)?;
            environment.session.settings = saved.flags.settings(&environment.session.settings);
            return Ok(environment);
        }
        let mut paths = files.to_vec();
        if paths.is_empty() {
            if saved.files.iter().any(|path| path == Path::new("-")) {
                return Err(Failure::new(
                    "the plan was made from stdin, and apply needs the same text",
                )
                .hint("Pipe it in again, and add `-f -` with any other files.")
                .into());
            }
            let folder = self.folder_with(&Vec::from_iter(&saved.files))?;
            if base.settings.source_root.is_none() {
                settings.source_root = settings.source_root.map(|root| folder.join(root));
            }
            paths = saved.files.iter().map(|path| folder.join(path)).collect();
        }
        let manifests = Manifests::load_with(&paths, inputs, &settings)?;
        let mut session = with(saved.flags.settings(&base.settings));
        if self.sent.is_some() {
            // A plan of format 1 showed these as not managed.
            let sections = ["cluster/*/release/karpenter/karpenter", "cluster/*/gitops"];
            session.settings.excludes.extend(sections.map(str::to_owned));
        }
        Ok(Environment { name: String::new(), after: Vec::new(), session, manifests })
    }

    /// Plans again from what [`SavedRun::load`] gave. If that is what was reviewed, it gives the plan,
    /// and a run that is bound to it.
    pub async fn plan(
        &self,
        Environment { session, manifests, .. }: &Environment,
        operator: &mut impl Operator,
    ) -> Result<(Run, Plan), Error> {
        self.check_files(manifests)?;
        self.check_cloud(session).await?;

        let mut nearest: Option<Vec<Difference>> = None;
        for options in self.possible_options(manifests) {
            let mut run = Run::new(session, manifests, Goal::Converge(options)).await?;
            let plan = run.plan(run.previews_of_saved(), operator).await?;
            let (reviewed, mut differences) = match &self.sent {
                None => (self.file.reviewed.clone(), Vec::new()),
                Some(sent) => (
                    format_1::as_shown_now(&self.file.reviewed, &plan),
                    sent.differences(manifests, &plan),
                ),
            };
            differences.extend(reviewed.differences(&plan));
            if differences.is_empty() {
                run.bind(reviewed);
                return Ok((run, plan));
            }
            if nearest.as_ref().is_none_or(|nearest| differences.len() < nearest.len()) {
                nearest = Some(differences);
            }
        }
        let differences = Difference::list(&nearest.unwrap_or_default());
        Err(stale(&format!("a plan made now is another{differences}")))
    }

    fn possible_options(&self, manifests: &Manifests) -> Vec<PlanOptions> {
        match self.sent {
            None => vec![self.file.flags.options()],
            Some(_) => format_1::possible_options(self.file.flags.options(), manifests),
        }
    }

    /// Files may have moved, so they are matched by their content.
    fn check_files(&self, manifests: &Manifests) -> Result<(), Error> {
        if self.sent.is_some() {
            return Ok(());
        }
        let then = &self.file.hashes;
        let now = &hashes(manifests, &self.file.reviewed.salt);
        let only_in = |these: &BTreeMap<String, String>, those: &BTreeMap<String, String>| {
            let known: BTreeSet<_> = those.values().collect();
            these.iter().find(|(_, hash)| !known.contains(hash)).map(|(name, _)| {
                match name.as_str() {
                    "-" => "the text on stdin".to_owned(),
                    name => name.to_owned(),
                }
            })
        };
        match (only_in(now, then), only_in(then, now)) {
            (None, None) => Ok(()),
            (Some(name), Some(_)) => Err(stale(&format!("{name} has changed since it was saved"))),
            (Some(name), None) => Err(stale(&format!("it was made without {name}"))),
            (None, Some(name)) => Err(stale(&format!("it was made with {name} too"))),
        }
    }

    /// What a few reads tell, before any change set is made.
    async fn check_cloud(&self, session: &Session) -> Result<(), Error> {
        let now = match self.file.revisions.first() {
            Some(first) => {
                let aws = session.regions.connection().region(&first.region).await;
                Some(aws.identity().await?.account.clone())
            }
            None => None,
        };
        if let Some((then, now)) =
            self.file.account.as_ref().zip(now).filter(|(then, now)| *then != now)
        {
            return Err(stale(&format!("it is for account {then}, and this is {now}")));
        }
        let checks: Vec<_> =
            self.file.revisions.iter().map(|it| check_revision(session, it)).collect();
        try_join_all(checks).await.map(drop)
    }
}

async fn check_revision(session: &Session, then: &Revision) -> Result<(), Error> {
    let regions =
        then.role.as_ref().map_or(session.regions.clone(), |it| session.regions.assuming(it));
    let (stacks, name) = (regions.get(&then.region).await, &then.name);
    let (noun, now) = match then.is_group {
        true => ("group", keelctl_asg::revision(stacks.aws(), name).await?),
        false => ("stack", stacks.describe(name).await?.and_then(|stack| stack.revision())),
    };
    let what = match (&then.revision, &now) {
        _ if then.revision == now => return Ok(()),
        (None, _) => "made",
        (_, None) => "deleted",
        _ => "changed",
    };
    Err(stale(&format!("{noun} {name} was {what} after it was saved")))
}
