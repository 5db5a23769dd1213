//! `plan`, `apply`, `destroy` and `show`.

use std::path::Path;
use std::time::Instant;

use keelctl_kind::Previews;
use keelctl_plan::Consent;
use keelctl_session::{Environment, Goal, Run, SavedPlan, save};

use super::rollout::{carry_out, plan_all};
use crate::cli::args::{ApplyArgs, DestroyArgs, PlanArgs};
use crate::cli::context::Context;
use crate::cli::environments::check_limits;
use crate::cli::exit::Exit;
use crate::cli::operator::Terminal;
use crate::cli::permissions::Permissions;
use crate::cli::source_args::Limits;
use crate::cli::view::Intent;
use crate::{Error, Manifests, Operator, Plan, PlanOptions, Session};

/// Plans and shows the plan. A refused one is an error.
pub(super) async fn show_plan(
    context: &Context<'_>,
    (manifests, goal): (&Manifests, Goal),
    previews: Previews,
    permissions: Option<&Permissions>,
) -> Result<(Run, Plan), Error> {
    let mut terminal = Terminal::new(context.output, Intent::of(&goal), permissions)?;
    let mut run = Run::new(&context.session, manifests, goal).await?;
    let plan = run.plan(previews, &mut terminal).await?;
    terminal.show(&plan).map(|()| (run, plan))
}

pub(super) async fn converge(
    context: &Context<'_>,
    subject: (&Manifests, Goal),
    permissions: &Permissions,
) -> Result<crate::Applied, Error> {
    converge_in(context, &context.session, subject, permissions).await
}

async fn converge_in(
    context: &Context<'_>,
    session: &Session,
    (manifests, goal): (&Manifests, Goal),
    permissions: &Permissions,
) -> Result<crate::Applied, Error> {
    let (started, intent) = (Instant::now(), Intent::of(&goal));
    let mut terminal = Terminal::new(context.output, intent, Some(permissions))?;
    let applied = Run::new(session, manifests, goal).await?.converge(&mut terminal).await?;
    context.output.converged(intent, &applied, started.elapsed());
    Ok(applied)
}

/// Plans every environment, and leaves nothing behind for an apply.
async fn plan_each(
    context: &Context<'_>,
    (environments, goal): (&[Environment], &Goal),
    terminal: &mut Terminal<'_>,
) -> Result<(Vec<(Run, Plan)>, Plan), Error> {
    let previews = match goal {
        Goal::Converge(options) => Previews::for_review(options),
        _ => Previews::None,
    };
    let plan_one = |at: usize, mut operator| async move {
        let Environment { session, manifests, .. } = &environments[at];
        let mut run = Run::new(session, manifests, goal.clone()).await?;
        let plan = Box::pin(run.plan(previews, &mut operator)).await?;
        Ok((run, plan))
    };
    plan_all(context, environments, terminal, plan_one).await
}

async fn converge_each(
    context: &Context<'_>,
    (environments, goal): (&[Environment], Goal),
    permissions: &Permissions,
) -> Result<(), Error> {
    if let [Environment { session, manifests, .. }] = environments {
        return converge_in(context, session, (manifests, goal), permissions).await.map(drop);
    }
    let mut terminal = Terminal::new(context.output, Intent::of(&goal), Some(permissions))?;
    let (planned, whole) = plan_each(context, (environments, &goal), &mut terminal).await?;
    terminal.review(&whole).await?;
    carry_out(context, (environments, planned), &terminal, Intent::of(&goal)).await
}

pub async fn plan(context: &Context<'_>, args: &PlanArgs) -> Result<Exit, Error> {
    let environments = context.environments(&args.files, &args.limits, false)?;
    check_limits(&environments, &args.limits, args.reach.prune)?;
    let options =
        PlanOptions { drift: args.drift, read_only: args.read_only, ..args.reach.options() };
    let mut terminal = Terminal::new(context.output, Intent::Apply, None)?;
    let (planned, whole) =
        plan_each(context, (&environments, &Goal::Converge(options)), &mut terminal).await?;
    terminal.show(&whole)?;
    if let Some(path) = &args.out {
        let plans =
            environments.iter().zip(&planned).map(|(it, (run, plan))| (&it.session, run, plan));
        save(&plans.collect::<Vec<_>>(), &options, path).await?;
    }
    if args.detailed_exitcode && (whole.has_changes() || whole.has_drift()) {
        return Ok(Exit::ChangesPending);
    }
    if args.drift && planned.iter().any(|(_, plan)| plan.has_unchecked_stack()) {
        let failure = keelctl_plan::Failure::new("not everything could be checked for drift");
        return Err(failure.hint("The plan's notices say what could not, and why.").into());
    }
    Ok(Exit::Done)
}

pub async fn apply(context: &Context<'_>, args: &ApplyArgs) -> Result<(), Error> {
    if let Some(path) = &args.plan {
        return apply_saved(context, path, args).await;
    }
    let environments = context.environments(&args.files, &args.limits, false)?;
    check_limits(&environments, &args.limits, args.reach.prune)?;
    converge_each(context, (&environments, Goal::Converge(args.reach.options())), &args.permissions)
        .await
}

async fn apply_saved(context: &Context<'_>, path: &Path, args: &ApplyArgs) -> Result<(), Error> {
    let (started, files) = (Instant::now(), &args.files);
    let (saved, session) =
        (SavedPlan::read(path)?.runs, context.session_with(files, &Limits::default()));
    let load = |it: &keelctl_session::SavedRun| {
        it.load(&session, (&files.paths, files.project.as_deref()), &files.inputs())
    };
    let environments = saved.iter().map(load).collect::<Result<Vec<_>, _>>()?;
    let mut terminal = Terminal::new(context.output, Intent::Apply, Some(&args.permissions))?;
    let warn = || context.output.warn("A saved plan that has begun is stale. Plan again to go on.");
    if let ([saved], [environment]) = (&saved[..], &environments[..]) {
        let (mut run, plan) = saved.plan(environment, &mut terminal).await?;
        let applied = run.apply_bound(plan, &mut terminal).await.inspect_err(|error| {
            if matches!(error, Error::Steps { .. } | Error::Stopped { .. }) {
                warn();
            }
        })?;
        context.output.converged(Intent::Apply, &applied, started.elapsed());
        return Ok(());
    }
    let (saved, environments) = (&saved, &environments);
    let plan_one = |at: usize, mut operator| async move {
        Box::pin(saved[at].plan(&environments[at], &mut operator)).await
    };
    let (planned, whole) = plan_all(context, environments, &mut terminal, plan_one).await?;
    terminal.review(&whole).await?;
    carry_out(context, (environments, planned), &terminal, Intent::Apply)
        .await
        .inspect_err(|_| warn())
}

pub async fn destroy(context: &Context<'_>, args: &DestroyArgs) -> Result<(), Error> {
    let environments = context.environments(&args.files, &args.limits, false)?;
    check_limits(&environments, &args.limits, false)?;
    if !args.dry_run {
        return converge_each(context, (&environments, Goal::Destroy), &args.permissions).await;
    }
    let mut terminal = Terminal::new(context.output, Intent::Destroy, Some(&args.permissions))?;
    let (_, whole) = plan_each(context, (&environments, &Goal::Destroy), &mut terminal).await?;
    terminal.show(&whole)
}

pub fn show(context: &Context<'_>, path: &Path) -> Result<(), Error> {
    let mut plan = SavedPlan::read(path)?.shown();
    keelctl_session::LossPlaces::default().qualify(&mut plan);
    context.output.plan(&plan, Intent::Apply, &Consent::default());
    Ok(())
}
