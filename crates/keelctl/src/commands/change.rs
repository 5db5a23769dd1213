//! `plan`, `apply` and `destroy`.

use keelctl_plan::Consent;
use keelctl_stack::Previews;

use crate::cli::{ApplyArgs, DestroyArgs, PlanArgs};
use crate::context::Context;
use crate::converge::{Run, check_refusals};
use crate::engines::Goal;
use crate::error::{Error, Exit};
use crate::stop::Stopper;

pub async fn plan(context: &Context<'_>, args: &PlanArgs) -> Result<Exit, Error> {
    let manifests = &context.load(&args.files.paths)?;
    let mut run =
        Run { context, manifests, goal: Goal::Converge(args.reach), stopper: Stopper::new(None)? };
    let plan = run.plan(if args.read_only { Previews::None } else { Previews::Discard }).await?;
    context.output.plan(&plan, run.goal, &Consent::default());
    check_refusals(&plan)?;
    Ok(if args.detailed_exitcode && plan.has_changes() { Exit::ChangesPending } else { Exit::Done })
}

pub async fn apply(context: &Context<'_>, args: &ApplyArgs) -> Result<(), Error> {
    let manifests = &context.load(&args.files.paths)?;
    let stopper = Stopper::new(Some(args.permissions.timeout))?;
    Run { context, manifests, goal: Goal::Converge(args.reach), stopper }
        .converge(&args.permissions)
        .await
}

pub async fn destroy(context: &Context<'_>, args: &DestroyArgs) -> Result<(), Error> {
    let manifests = &context.load(&args.files.paths)?;
    let stopper = Stopper::new(Some(args.permissions.timeout))?;
    let mut run = Run { context, manifests, goal: Goal::Destroy, stopper };
    if !args.dry_run {
        return run.converge(&args.permissions).await;
    }
    let plan = run.plan(Previews::None).await?;
    context.output.plan(&plan, run.goal, &Consent::to(&args.permissions.allow_destroy));
    check_refusals(&plan)
}
