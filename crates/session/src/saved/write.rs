//! Saving a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use keelctl_kind::{PlanOptions, Settings};
use keelctl_plan::{Action, Failure, Premise, PremiseKind};

use super::file;
use super::format_2::{Bundle, Composition, File, Flags, Header, Remark, Revision};
use crate::review::{Reviewed, salted};
use crate::{Error, Manifests, Plan, Run, Session};

/// A salted hash of all that the documents were made from, by what a message calls it.
pub(super) fn hashes(manifests: &Manifests, salt: &str) -> BTreeMap<String, String> {
    let origin = &manifests.origin;
    let files = origin.digests.iter().map(|(name, it)| (name.clone(), salted(salt, it.expose())));
    let included = manifests.described().into_iter().flat_map(|it| it.included_files());
    let vars =
        origin.inputs.vars.iter().map(|(name, value)| {
            (format!("--var {name}"), salted(salt, &format!("{name}={value}")))
        });
    files.chain(included.map(|(name, text)| (name, salted(salt, text)))).chain(vars).collect()
}

/// Saves the plans of one command, each with its session and the run that made it with `options`.
pub async fn save(
    plans: &[(&Session, &Run, &Plan)],
    options: &PlanOptions,
    path: &Path,
) -> Result<(), Error> {
    if plans.iter().flat_map(|(.., plan)| plan.changes()).any(|it| it.action == Action::Wait) {
        return Err(Failure::new("this plan cannot be saved, since part of it is known only after a wait")
            .hint("Use `keelctl apply -f`. Or plan again once stacks are at rest, apply a stack that others wait for with --target, and upgrade by one version at a time.")
            .into());
    }
    if file::is_other_document(path) {
        return Err(Failure::new(format!("{} is a manifest or a template", path.display()))
            .hint("Give --out another file.")
            .into());
    }
    let mut files = Vec::new();
    for (session, run, plan) in plans {
        files.push(saved(session, run, plan, options).await?);
    }
    match &files[..] {
        [only] if only.composition.project.is_none() => file::write(only, path),
        _ => file::write(&Bundle { header: Header::of_format(2), plans: Some(files) }, path),
    }
}

async fn saved(
    session: &Session,
    run: &Run,
    plan: &Plan,
    options: &PlanOptions,
) -> Result<File, Error> {
    let (manifests, accounts) = run.subject();
    let (origin, documents) = (&manifests.origin, manifests.described());
    let region = match manifests.needs_default_region() {
        true => Some(session.default_region().await?),
        false => None,
    };
    let mut roles: BTreeMap<_, _> =
        plan.0.steps.iter().map(|it| (it.target.clone(), it.op.role.clone())).collect();
    roles
        .extend(documents.iter().map(|it| (it.target(accounts.settings()), accounts.role_of(*it))));
    // A stack that is only read from is in the account of its reader, which the premise does not tell.
    let is_one_account = roles.values().all(Option::is_none);
    let premises =
        plan.0.premises.iter().filter(|it| is_one_account || roles.contains_key(&it.target));
    let revision = |it: &Premise| Revision {
        name: it.name.clone(),
        region: it.target.region.clone(),
        is_group: it.kind == PremiseKind::AutoScalingGroup,
        revision: it.revision.clone(),
        role: roles.get(&it.target).and_then(Option::as_deref).map(str::to_owned),
    };
    let hidden =
        documents.iter().filter_map(|it| it.document()).flat_map(|it| it.hidden_variables());
    let hidden: BTreeSet<&str> = hidden.collect();
    let no_echo: Vec<String> = documents.iter().flat_map(|it| it.secrets()).collect();
    let is_secret = |name: &str, value: &String| {
        hidden.contains(name)
            || run.secrets().are_in(value)
            || no_echo.iter().any(|it| it.contains(value))
    };
    let vars = origin
        .inputs
        .vars
        .iter()
        .map(|(name, it)| (name.clone(), Some(it.clone()).filter(|it| !is_secret(name, it))));
    let remarks = plan.sections().iter().flat_map(|section| {
        let remark = |it: &keelctl_plan::Notice| Remark {
            target: section.target.clone(),
            address: it.address.clone(),
            message: it.message.clone(),
        };
        section.notices.iter().map(remark)
    });
    let reviewed = Reviewed::of(plan);
    Ok(File {
        header: Header::of_format(2),
        account: accounts.number(&None),
        files: origin.paths.clone(),
        folder: std::env::current_dir().ok(),
        flags: Flags::of(&Settings { region, ..session.settings.clone() }, options),
        composition: Composition {
            project: origin.project.clone(),
            environment: session.settings.environment.as_ref().map(|it| it.name.clone()),
            overlays: origin.inputs.overlays.clone(),
            var_files: origin.inputs.var_files.clone(),
            vars: vars.collect(),
        },
        hashes: hashes(manifests, &reviewed.salt),
        revisions: premises.map(revision).collect(),
        remarks: remarks.collect(),
        reviewed,
    })
}
