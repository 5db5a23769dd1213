//! `plan`, `apply` and `destroy`.

use std::path::Path;
use std::time::Instant;

use keelctl_kind::Previews;
use keelctl_session::{Goal, Run, SavedPlan};

use crate::cli::args::{ApplyArgs, DestroyArgs, PlanArgs};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::operator::Terminal;
use crate::cli::permissions::Permissions;
use crate::cli::view::Intent;
use crate::{Error, Manifests, Plan, PlanOptions};

/// Plans and shows the plan. A refused one is an error.
pub(super) async fn show_plan<'a>(
    context: &Context<'_>,
    (manifests, goal): (&'a Manifests, Goal),
    previews: Previews,
    permissions: Option<&Permissions>,
) -> Result<(Run<'a>, Plan), Error> {
    let mut terminal = Terminal::new(context.output, Intent::of(&goal), permissions)?;
    let mut run = Run::new(&context.session, manifests, goal).await?;
    let plan = run.plan(previews, &mut terminal).await?;
    terminal.show(&plan).map(|()| (run, plan))
}

pub(super) async fn converge(
    context: &Context<'_>,
    (manifests, goal): (&Manifests, Goal),
    permissions: &Permissions,
) -> Result<crate::Applied, Error> {
    let (started, intent) = (Instant::now(), Intent::of(&goal));
    let mut terminal = Terminal::new(context.output, intent, Some(permissions))?;
    let applied =
        Run::new(&context.session, manifests, goal).await?.converge(&mut terminal).await?;
    context.output.converged(intent, &applied, started.elapsed());
    Ok(applied)
}

pub async fn plan(context: &Context<'_>, args: &PlanArgs) -> Result<Exit, Error> {
    let manifests = &context.load(&args.files.paths)?;
    let options =
        PlanOptions { drift: args.drift, read_only: args.read_only, ..args.reach.options() };
    let subject = (manifests, Goal::Converge(options));
    let (_, plan) = show_plan(context, subject, Previews::for_review(&options), None).await?;
    if let Some(path) = &args.out {
        SavedPlan::write(&context.session, (manifests, &options), &plan, path).await?;
    }
    if args.detailed_exitcode && (plan.has_changes() || plan.has_drift()) {
        return Ok(Exit::ChangesPending);
    }
    if args.drift && plan.has_unchecked_stack() {
        let failure = keelctl_plan::Failure::new("not everything could be checked for drift");
        return Err(failure.hint("The plan's notices say what could not, and why.").into());
    }
    Ok(Exit::Done)
}

pub async fn apply(context: &Context<'_>, args: &ApplyArgs) -> Result<(), Error> {
    match &args.plan {
        Some(path) => apply_saved(context, path, args).await,
        None => {
            let goal = Goal::Converge(args.reach.options());
            converge(context, (&context.load(&args.paths)?, goal), &args.permissions)
                .await
                .map(drop)
        }
    }
}

async fn apply_saved(context: &Context<'_>, path: &Path, args: &ApplyArgs) -> Result<(), Error> {
    let (started, session) = (Instant::now(), &context.session);
    let saved = SavedPlan::read(path)?;
    let manifests = saved.load(&args.paths, &session.settings)?;
    let mut terminal = Terminal::new(context.output, Intent::Apply, Some(&args.permissions))?;
    let applied = saved.apply(session, &manifests, &mut terminal).await.inspect_err(|error| {
        if matches!(error, Error::Steps { .. } | Error::Stopped { .. }) {
            context.output.warn("A saved plan that has begun is stale. Plan again to go on.");
        }
    })?;
    context.output.converged(Intent::Apply, &applied, started.elapsed());
    Ok(())
}

pub async fn destroy(context: &Context<'_>, args: &DestroyArgs) -> Result<(), Error> {
    let subject = (&context.load(&args.files.paths)?, Goal::Destroy);
    match args.dry_run {
        true => {
            show_plan(context, subject, Previews::None, Some(&args.permissions)).await.map(drop)
        }
        false => converge(context, subject, &args.permissions).await.map(drop),
    }
}
