//! A plan in a file, to be applied later exactly as it was reviewed.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use keelctl_manifest::template::Template;
use keelctl_plan::{Failure, Premise};
use keelctl_stack::{Deployment, Phase, StackOp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::op::Op;
use crate::{Error, Manifests, Plan, Session, Settings};

const FORMAT_VERSION: u32 = 1;
const KIND: &str = "keelctl saved plan";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavedPlan {
    kind: String,
    format_version: u32,
    /// The AWS account that it was made for, if it is about AWS.
    account: Option<String>,
    /// The files, which are read again only for the secrets that the plan leaves out.
    files: Vec<PathBuf>,
    source_root: Option<PathBuf>,
    plan: keelctl_plan::Plan<Op>,
}

/// Enough of any version to tell which it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    kind: String,
    format_version: u32,
}

fn stale(reason: String) -> Error {
    Failure::refused(format!("the saved plan is stale: {reason}"))
        .hint("Nothing was changed. Plan again.")
        .into()
}

/// The deployments of users' own stacks, each with its region.
fn own_deployments(plan: &mut keelctl_plan::Plan<Op>) -> Vec<(&str, &mut Deployment)> {
    let deployments = plan.steps.iter_mut().filter_map(|step| match &mut step.op {
        Op::Stack(StackOp::Deploy(deployment)) => {
            Some((step.target.region.as_str(), &mut **deployment))
        }
        _ => None,
    });
    deployments.collect()
}

impl Manifests {
    /// One that names the region wins over one that takes the default.
    fn stack(&self, region: &str, name: &str) -> Option<&keelctl_stack::Stack> {
        let candidates = self
            .stacks
            .iter()
            .filter(|stack| stack.name() == name && stack.region().is_none_or(|it| it == region));
        candidates.max_by_key(|stack| stack.region())
    }
}

async fn account(session: &Session, premises: &[Premise]) -> Result<Option<String>, Error> {
    let Some(premise) = premises.first() else { return Ok(None) };
    Ok(Some(
        session
            .regions
            .connection()
            .region(&premise.target.region)
            .await
            .identity()
            .await?
            .account
            .clone(),
    ))
}

impl SavedPlan {
    /// Writes `plan` to a file that only its owner can read.
    pub(crate) async fn write(
        session: &Session,
        manifests: &Manifests,
        plan: &Plan,
        path: &Path,
    ) -> Result<(), Error> {
        if plan.is_partial() {
            return Err(Failure::new("this plan cannot be saved, since part of it is known only after a wait")
                .hint("Use `keelctl apply -f`. Or plan again once stacks are at rest, and upgrade by one version at a time.")
                .into());
        }
        if let Some(step) =
            plan.0.steps.iter().find(|step| matches!(&step.op, Op::Eks(op) if op.holds_secrets()))
        {
            return Err(Failure::new(format!(
                "this plan cannot be saved: `{}` holds settings that may be secret",
                step.title
            ))
            .hint("Use `keelctl apply -f`.")
            .into());
        }
        let mut plan = plan.0.clone();
        for (region, deployment) in own_deployments(&mut plan) {
            manifests
                .stack(region, &deployment.name)
                .into_iter()
                .for_each(|stack| deployment.withhold_secrets(stack));
            if deployment.is_withheld() && manifests.paths.iter().any(|path| path == Path::new("-"))
            {
                return Err(Failure::new(format!(
                    "stack {} has NoEcho values, which a saved plan does not hold",
                    deployment.name
                ))
                .hint(
                    "apply reads them from the manifest again, so give it as a file, not on stdin.",
                )
                .into());
            }
        }
        let saved = Self {
            kind: KIND.to_owned(),
            format_version: FORMAT_VERSION,
            account: account(session, &plan.premises).await?,
            files: manifests.paths.clone(),
            source_root: session.settings.source_root.clone(),
            plan,
        };
        let write = || -> std::io::Result<()> {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
            file.write_all(&serde_json::to_vec_pretty(&saved)?)?;
            file.persist(path).map(drop).map_err(Into::into)
        };
        write().map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display();
        let bytes = std::fs::read(path)
            .map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
        match serde_json::from_slice::<Header>(&bytes).ok().filter(|header| header.kind == KIND) {
            None => Err(Failure::new(format!("{name} is not a saved plan"))
                .hint("`keelctl plan --out FILE` writes one.")
                .into()),
            Some(header) if header.format_version > FORMAT_VERSION => {
                Err(Error::new(format!("{name} was saved by a newer keelctl")))
            }
            Some(_) => serde_json::from_slice(&bytes)
                .map_err(|error| Error::new(format!("{name} is damaged at line {}", error.line()))),
        }
    }

    /// The plan, if the cloud is still as it was planned against, with the manifests that its
    /// secrets came from.
    pub(crate) async fn open(mut self, session: &Session) -> Result<(Plan, Manifests), Error> {
        self.plan.check_order().map_err(Error::new)?;
        let account = account(session, &self.plan.premises).await?;
        if let Some((then, now)) =
            self.account.as_ref().zip(account).filter(|(then, now)| *then != now)
        {
            return Err(stale(format!("it is for account {then}, and this is {now}")));
        }
        let checks: Vec<_> =
            self.plan.premises.iter().map(|premise| check_premise(session, premise)).collect();
        try_join_all(checks).await?;

        let mut manifests = Manifests::default();
        let mut withheld = own_deployments(&mut self.plan);
        withheld.retain(|(_, deployment)| deployment.is_withheld());
        if !withheld.is_empty() {
            let source_root = session.settings.source_root.clone().or(self.source_root);
            manifests = Manifests::load(
                &self.files,
                &Settings { source_root, ..session.settings.clone() },
            )?;
        }
        for (region, deployment) in withheld {
            let stack = manifests.stack(region, &deployment.name);
            let stack = stack.ok_or_else(|| {
                stale(format!("the files no longer describe stack {}", deployment.name))
            })?;
            deployment.restore_secrets(stack, &session.regions, region).await?;
        }
        Ok((Plan(self.plan), manifests))
    }

    /// With no files to plan from again, each stack must be at rest with the template that was sent.
    pub(crate) async fn verify(session: &Session, plan: &Plan) -> Result<(), Error> {
        let deployments = plan.0.steps.iter().filter_map(|step| {
            let deployment = step.op.deployment()?;
            let stand_ins = if let Op::Eks(op) = &step.op { op.stand_ins() } else { Vec::new() };
            Some(((step.target.region.as_str(), &deployment.name), (deployment, stand_ins)))
        });
        let last: BTreeMap<_, _> = deployments.collect();
        let checks: Vec<_> = last
            .iter()
            .map(|((region, _), (deployment, stand_ins))| {
                check_deployed(session, region, deployment, stand_ins)
            })
            .collect();
        try_join_all(checks).await?;
        for step in &plan.0.steps {
            if let Op::Group(op) = &step.op {
                op.verify(&session.regions.connection().region(&step.target.region).await).await?;
            }
        }
        Ok(())
    }
}

async fn check_premise(
    session: &Session,
    Premise { target, name, revision }: &Premise,
) -> Result<(), Error> {
    let stacks = session.regions.get(&target.region).await;
    let (noun, now) = match keelctl_asg::is_group(&target.address) {
        true => ("group", keelctl_asg::revision(stacks.aws(), name).await?),
        false => ("stack", stacks.describe(name).await?.and_then(|stack| stack.revision())),
    };
    let what = match (revision, &now) {
        _ if *revision == now => return Ok(()),
        (None, _) => "made",
        (_, None) => "deleted",
        _ => "changed",
    };
    Err(stale(format!("{noun} {name} was {what} after it was saved")))
}

/// Whether `live` is `sent`, with anything in place of a text or key that has a stand-in.
fn is_as_sent(sent: &Value, live: &Value, stand_ins: &[&str]) -> bool {
    let is_open = |text: &str| stand_ins.iter().any(|stand_in| text.contains(stand_in));
    match (sent, live) {
        (Value::String(text), Value::String(_)) if is_open(text) => true,
        (Value::Array(sent), Value::Array(live)) => {
            sent.len() == live.len()
                && sent.iter().zip(live).all(|(sent, live)| is_as_sent(sent, live, stand_ins))
        }
        (Value::Object(sent), Value::Object(live)) => {
            let fits = |(key, sent): (&String, _)| {
                is_open(key) || live.get(key).is_some_and(|live| is_as_sent(sent, live, stand_ins))
            };
            sent.len() == live.len() && sent.iter().all(fits)
        }
        _ => sent == live,
    }
}

async fn check_deployed(
    session: &Session,
    region: &str,
    deployment: &Deployment,
    stand_ins: &[&str],
) -> Result<(), Error> {
    let stacks = session.regions.get(region).await;
    let resources = |text: &str| {
        Template::parse("", &keelctl_stack::as_returned(text))
            .map_or(Value::Null, |it| it.value()["Resources"].clone())
    };
    if let Some(live) =
        stacks.describe(&deployment.name).await?.filter(|live| live.status.phase() == Phase::Stable)
    {
        // An update that turned out to change nothing leaves the old template in place.
        if deployment.base == keelctl_stack::Base::of(&live)
            || is_as_sent(
                &resources(&deployment.template),
                &resources(&stacks.template(&live.id).await?),
                stand_ins,
            )
        {
            return Ok(());
        }
    }
    let message =
        format!("every step succeeded, but stack {} is not as the plan left it", deployment.name);
    Err(Failure::new(message).hint("Something else may be changing it. Plan again.").into())
}
