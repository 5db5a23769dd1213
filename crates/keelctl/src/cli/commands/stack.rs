//! `keelctl stack`: one CloudFormation stack by name, with no manifest.

use std::time::Duration;

use keelctl_manifest::{Problem, Problems, closest};
use keelctl_plan::{Failure, Secrets, listed};
use keelctl_session::Goal;
use keelctl_stack::{
    Flags, LiveStack, NamedStack, Previews, Secrecy, Stack, StackKind, StackOp, StackVerb, Stacks,
    TakenSecrets,
};
use serde_json::json;

use super::change::{converge, show_plan};
use crate::cli::context::Context;
use crate::cli::exit::{Exit, done};
use crate::cli::stack_args::{DeployArgs, NamedArgs, ReasonArgs, StackCommand};
use crate::cli::stop::Stopper;
use crate::cli::view::stacks as view;
use crate::{Error, Manifests, PlanOptions, StackStatus};

pub async fn run(context: &Context<'_>, command: &StackCommand) -> Result<Exit, Error> {
    let goal = |args: &NamedArgs, verb| {
        Goal::Named(NamedStack { name: args.name.clone(), verb, adopt: args.adopt })
    };
    let nothing = &Manifests::default();
    match command {
        StackCommand::Deploy(args) => done(deploy(context, args).await),
        StackCommand::Recover { stack, skip } => done(
            converge(
                context,
                (nothing, goal(stack, StackVerb::Recover { skip: skip.clone() })),
                &stack.permissions,
            )
            .await,
        ),
        StackCommand::Delete { stack, retain, dry_run } => {
            let subject = (nothing, goal(stack, StackVerb::Delete { retain: retain.clone() }));
            match dry_run {
                true => show_plan(context, subject, Previews::None, Some(&stack.permissions))
                    .await
                    .map(|_| Exit::Done),
                false => done(converge(context, subject, &stack.permissions).await),
            }
        }
        StackCommand::Cancel(stack) => done(
            converge(context, (nothing, goal(stack, StackVerb::Cancel)), &stack.permissions).await,
        ),
        StackCommand::Export(args) => {
            done(super::stack_export::export(&region(context).await?, context, args).await)
        }
        StackCommand::List => done(list(context).await),
        StackCommand::Outputs { name, key } => done(outputs(context, name, key.as_deref()).await),
        StackCommand::Events { stack, limit } => {
            let (stacks, live, secrecy) = find_with_secrecy(context, stack).await?;
            context.output.result("", json!({"events": []}));
            for event in stacks.events(&live, *limit).await? {
                view::event(context.output, event, &secrecy);
            }
            Ok(Exit::Done)
        }
        StackCommand::Watch { stack, timeout } => done(watch(context, stack, *timeout).await),
        StackCommand::Explain(stack) => {
            let (stacks, mut live, secrecy) = find_with_secrecy(context, stack).await?;
            secrecy.hide_in_stack_reason(&mut live.status_reason);
            view::explanation(context.output, &live, &stacks.explain_with(&live, &secrecy).await?);
            Ok(Exit::Done)
        }
        StackCommand::Drift { name, detailed_exitcode } => {
            let (stacks, live) = find(context, name).await?;
            let detection = stacks.drift(&live).await?;
            view::drifts(context.output, name, &detection);
            match detection.failure() {
                _ if *detailed_exitcode && !detection.drifts.is_empty() => Ok(Exit::ChangesPending),
                Some(failure) => Err(failure.into()),
                None => Ok(Exit::Done),
            }
        }
    }
}

async fn region(context: &Context<'_>) -> Result<Stacks, Error> {
    Ok(context.session.regions.get(&context.session.default_region().await?).await)
}

async fn find(context: &Context<'_>, name: &str) -> Result<(Stacks, LiveStack), Error> {
    let stacks = region(context).await?;
    let live = stacks.require(name).await?;
    Ok((stacks, live))
}

async fn find_with_secrecy(
    context: &Context<'_>,
    args: &ReasonArgs,
) -> Result<(Stacks, LiveStack, Secrecy), Error> {
    let (stacks, live) = find(context, &args.name).await?;
    let secrecy = if args.show_secrets {
        Secrecy::default()
    } else {
        TakenSecrets::default().secrecy(&stacks, &live).await?
    };
    Ok((stacks, live, secrecy))
}

async fn deploy(context: &Context<'_>, args: &DeployArgs) -> Result<(), Error> {
    let flags = Flags {
        name: args.name.clone().or(args.stack_name.clone()).unwrap_or_default(),
        template_file: args.template_file.clone(),
        parameter_overrides: args.parameter_overrides.clone(),
        tags: args.tags.clone(),
        capabilities: args.capabilities.clone(),
        notification_arns: args.notification_arns.clone(),
        disable_rollback: args.disable_rollback,
        kms_key_id: args.kms_key_id.clone(),
        force_upload: args.force_upload,
    };
    let mut problems = Problems::default();
    let stacks = Vec::from_iter(Stack::from_flags(&flags, &mut problems));
    let is_inline = !stacks.iter().any(Stack::needs_bucket);
    let manifests = &Manifests::of::<StackKind>(stacks, problems)?;
    let mut warnings = manifests.warnings().clone();
    let asks_for_upload =
        args.force_upload || args.kms_key_id.as_ref().is_some_and(|it| !it.is_empty());
    if asks_for_upload && is_inline && context.global.template_bucket.is_none() {
        let message = "nothing is uploaded, so --force-upload and --kms-key-id have no effect";
        warnings.push(Problem::new(message).help("Name a bucket with --s3-bucket.").warning());
    }
    context.output.warnings(&warnings);
    let unless_empty = |has_changes: bool| match args.fail_on_empty_changeset && !has_changes {
        true => Err(Error::new("there is nothing to change, and --fail-on-empty-changeset is set")),
        false => Ok(()),
    };
    let subject =
        (manifests, Goal::Converge(PlanOptions { adopt: args.adopt, ..PlanOptions::default() }));
    if !args.no_execute_changeset {
        return unless_empty(converge(context, subject, &args.permissions).await?.changed);
    }

    let (run, mut plan) =
        show_plan(context, subject, Previews::Keep, Some(&args.permissions)).await?;
    match plan.stack_ops()[..] {
        [] => return unless_empty(false),
        [StackOp::Deploy(_)] => {}
        [StackOp::MakeBucket(_), ..] => {
            let failure = Failure::new(
                "the change set needs files in S3, and keelctl's bucket is not made yet",
            );
            return Err(failure
                .hint("Name a bucket with --s3-bucket, or leave --no-execute-changeset out.")
                .into());
        }
        [StackOp::Adopt { .. }, ..] => {
            let failure = Failure::new("an adoption is no part of a change set");
            return Err(failure
                .hint("Adopt the stack first, without --no-execute-changeset.")
                .into());
        }
        _ => {
            let failure = Failure::new("the stack takes no change set in the state that it is in");
            let hint = "Leave --no-execute-changeset out, and keelctl deals with that first.";
            return Err(failure.hint(hint).into());
        }
    }
    let id = run.stage(&mut plan).await?;
    id.iter().for_each(|id| context.output.line(&format!("Left for review, not executed: {id}")));
    context.output.result("", json!({"changeSet": id}));
    unless_empty(id.is_some())
}

async fn list(context: &Context<'_>) -> Result<(), Error> {
    let stacks = region(context).await?;
    let region = stacks.aws().region();
    let mut all = stacks.list().await?;
    stacks.read_adoptions(all.iter_mut().collect()).await?;
    let mut statuses: Vec<_> =
        all.iter().map(|live| StackStatus::of(live, region, &Secrets::default())).collect();
    statuses.sort_by(|a, b| a.name.cmp(&b.name));
    view::listing(context.output, region, &statuses);
    Ok(())
}

async fn outputs(context: &Context<'_>, name: &str, key: Option<&str>) -> Result<(), Error> {
    let (stacks, live) = find(context, name).await?;
    let mut outputs = live.outputs.clone();
    if key.is_none() && !outputs.is_empty() {
        TakenSecrets::default().secrecy(&stacks, &live).await?.hide_in_outputs(&mut outputs);
    }
    if let Some(key) = key.filter(|key| !outputs.contains_key(*key)) {
        let hint = match closest(key, outputs.keys().map(String::as_str)) {
            Some(guess) => format!("Did you mean `{guess}`?"),
            None => format!(
                "It has {}.",
                if outputs.is_empty() { "none".to_owned() } else { listed(outputs.keys()) }
            ),
        };
        return Err(Failure::new(format!("stack {name} has no output {key}")).hint(hint).into());
    }
    outputs.retain(|candidate, _| key.is_none_or(|key| key == candidate));
    view::outputs(context.output, &outputs, key.is_some());
    Ok(())
}

async fn watch(context: &Context<'_>, args: &ReasonArgs, timeout: Duration) -> Result<(), Error> {
    let (name, mut stopper) = (&args.name, Stopper::new(Some(timeout))?);
    let watching = async {
        let (stacks, live, secrecy) = find_with_secrecy(context, args).await?;
        let ended =
            stacks.watch(&live, |event| view::event(context.output, event, &secrecy)).await?;
        context.output.result("", json!({"status": ended.as_ref().map_or("DELETE_COMPLETE", |live| live.status.as_str())}));
        let has_failed = |live: &LiveStack| !live.status.is_deployed() || live.has_left_behind();
        let Some(live) = ended.filter(has_failed) else { return Ok(()) };
        let causes = match args.show_secrets {
            true => stacks.explain_with(&live, &secrecy).await?,
            false => stacks.explain(&live).await?,
        };
        let cause = causes.first().map(|cause| format!(": {}", cause.describe()));
        let failure =
            Failure::new(format!("stack {name} is {}{}", live.status, cause.unwrap_or_default()));
        Err(failure.hint(format!("`keelctl stack explain {name}` says what to do next.")).into())
    };
    tokio::select! {
        result = watching => result,
        why = stopper.stopped() => Err(why.into()),
    }
}
