//! Saving a plan, and applying it once the files and the cloud are found to be as they were.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use keelctl_kind::{PlanOptions, Previews, Settings};
use keelctl_plan::{Failure, Premise, PremiseKind};

use super::file;
use super::format_1;
use super::format_2::{self, Flags, Header, Revision};
use crate::review::{Difference, Reviewed, salted};
use crate::{Applied, Error, Goal, Manifests, Operator, Plan, Run, Session};

/// A plan that was read from a file of any released format.
pub struct SavedPlan {
    file: format_2::File,
    /// For format 1, which has no hashes to tell whether the files are still the same.
    sent: Option<format_1::Sent>,
}

fn stale(reason: &str) -> Error {
    Failure::refused(format!("the saved plan is stale: {reason}"))
        .hint("Nothing was changed. Plan again.")
        .into()
}

fn hashes(manifests: &Manifests, salt: &str) -> BTreeMap<String, String> {
    let files =
        manifests.digests.iter().map(|(name, it)| (name.clone(), salted(salt, it.expose())));
    let included = manifests.described().into_iter().flat_map(|it| it.included_files());
    files.chain(included.map(|(name, text)| (name, salted(salt, text)))).collect()
}

async fn account(session: &Session, region: Option<&str>) -> Result<Option<String>, Error> {
    let Some(region) = region else { return Ok(None) };
    let aws = session.regions.connection().region(region).await;
    Ok(Some(aws.identity().await?.account.clone()))
}

impl SavedPlan {
    /// Reads a plan of any released format.
    pub fn read(path: &Path) -> Result<Self, Error> {
        file::read(path).map(|(file, sent)| Self { file, sent })
    }

    /// Saves `plan`, which was made from `manifests` with `options`.
    pub async fn write(
        session: &Session,
        (manifests, options): (&Manifests, &PlanOptions),
        plan: &Plan,
        path: &Path,
    ) -> Result<(), Error> {
        if plan.is_partial() {
            return Err(Failure::new("this plan cannot be saved, since part of it is known only after a wait")
                .hint("Use `keelctl apply -f`. Or plan again once stacks are at rest, and upgrade by one version at a time.")
                .into());
        }
        if file::is_other_document(path) {
            return Err(Failure::new(format!("{} is a manifest or a template", path.display()))
                .hint("Give --out another file.")
                .into());
        }
        let region = match manifests.needs_default_region() {
            true => Some(session.default_region().await?),
            false => None,
        };
        let revision = |it: &Premise| Revision {
            name: it.name.clone(),
            region: it.target.region.clone(),
            is_group: it.kind == PremiseKind::AutoScalingGroup,
            revision: it.revision.clone(),
        };
        let revisions: Vec<_> = plan.0.premises.iter().map(revision).collect();
        let reviewed = Reviewed::of(plan);
        let file = format_2::File {
            header: Header::of_format(2),
            account: account(session, revisions.first().map(|it| it.region.as_str())).await?,
            files: manifests.paths.clone(),
            folder: std::env::current_dir().ok(),
            flags: Flags::of(&Settings { region, ..session.settings.clone() }, options),
            hashes: hashes(manifests, &reviewed.salt),
            revisions,
            reviewed,
        };
        file.write(path)
    }

    /// Reads the files that it was planned from, or `instead` if there are any.
    pub fn load(&self, instead: &[PathBuf], given: &Settings) -> Result<Manifests, Error> {
        // The saved region is a default that no ClusterConfig has to agree with.
        let mut settings = Settings { region: None, ..self.file.flags.settings(given) };
        if !instead.is_empty() {
            return Manifests::load(instead, &settings);
        }
        if self.file.files.iter().any(|path| path == Path::new("-")) {
            return Err(Failure::new(
                "the plan was made from stdin, and apply needs the same text",
            )
            .hint("Pipe it in again, and add `-f -` with any other files.")
            .into());
        }
        let are_all_in =
            |folder: &&Path| self.file.files.iter().all(|path| folder.join(path).exists());
        let folder =
            [Path::new("")].into_iter().chain(self.file.folder.as_deref()).find(are_all_in);
        let Some(folder) = folder else {
            let missing = self.file.files.iter().filter(|path| !path.exists());
            let missing = keelctl_plan::listed(missing.map(|path| path.display()));
            return Err(Failure::new(format!(
                "the plan was made from {missing}, which is not here"
            ))
            .hint("Apply plans again from the same files. Check them out, or name them with -f.")
            .into());
        };
        if given.source_root.is_none() {
            settings.source_root = settings.source_root.map(|root| folder.join(root));
        }
        let paths: Vec<_> = self.file.files.iter().map(|path| folder.join(path)).collect();
        Manifests::load(&paths, &settings)
    }

    /// Plans again from `manifests`, and applies that if it is what was reviewed.
    pub async fn apply(
        &self,
        session: &Session,
        manifests: &Manifests,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        let settings = self.file.flags.settings(&session.settings);
        let session = &Session { settings, regions: session.regions.clone() };
        self.check_files(manifests)?;
        self.check_cloud(session).await?;

        let mut nearest: Option<Vec<Difference>> = None;
        for options in self.possible_options(manifests) {
            let mut run = Run::new(session, manifests, Goal::Converge(options)).await?;
            let previews = Previews::for_review(&options);
            let plan = run.plan(previews, operator).await?;
            let (reviewed, mut differences) = match &self.sent {
                None => (self.file.reviewed.clone(), Vec::new()),
                Some(sent) => (
                    format_1::as_shown_now(&self.file.reviewed, &plan),
                    sent.differences(manifests, &plan),
                ),
            };
            differences.extend(reviewed.differences(&plan));
            if differences.is_empty() {
                return run.apply_reviewed(plan, &reviewed, previews, operator).await;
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
        let now =
            account(session, self.file.revisions.first().map(|it| it.region.as_str())).await?;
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
    let (stacks, name) = (session.regions.get(&then.region).await, &then.name);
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
