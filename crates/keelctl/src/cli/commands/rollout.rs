//! Several environments in one command. All are planned and shown before any is written to. They
//! then run together, unless `after` orders them.

use std::collections::HashMap;
use std::time::Instant;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use keelctl_plan::{Failure, count, listed};
use keelctl_session::{Applied, Environment, LossPlaces, Run};

use crate::cli::context::Context;
use crate::cli::operator::Terminal;
use crate::cli::view::Intent;
use crate::{Error, Operator, Plan};

/// Has `plan_one` plan each environment, all at once. Gives the plans and all of them as one.
pub(super) async fn plan_all<'t, F>(
    context: &Context<'_>,
    environments: &[Environment],
    terminal: &mut Terminal<'t>,
    plan_one: impl Fn(usize, Terminal<'t>) -> F,
) -> Result<(Vec<(Run, Plan)>, Plan), Error>
where
    F: Future<Output = Result<(Run, Plan), Error>>,
{
    let mut plannings = Vec::new();
    for (at, environment) in environments.iter().enumerate() {
        plannings.push(plan_one(at, terminal.for_environment(&environment.name)?));
    }
    terminal.planning(true);
    let mut results = join_all(plannings).await;
    terminal.planning(false);

    let places = LossPlaces::default();
    for _ in 0..2 {
        results.iter_mut().flatten().for_each(|(_, plan)| places.qualify(plan));
    }
    let sections = results.iter().flatten().flat_map(|(_, plan)| plan.sections().iter().cloned());
    let whole = Plan::of_sections(sections);
    if results.iter().any(Result::is_err) && results.iter().any(Result::is_ok) {
        // Its refusals are shown, and the failure beside it ends the command anyway.
        let _ = terminal.show(&whole);
    }
    let named = environments.iter().map(|it| it.name.as_str()).zip(results);
    let planned = context.unless_any_failed(named.collect())?;
    check_apart(&whole)?;
    Ok((planned.into_iter().map(|(run, plan)| (run.beside(&places), plan)).collect(), whole))
}

/// Two environments that describe one thing would each undo the other's work.
fn check_apart(whole: &Plan) -> Result<(), Failure> {
    let mut owners = HashMap::new();
    let declared =
        whole.sections().iter().filter(|it| !it.changes.is_empty() || it.notices.is_empty());
    for section in declared.filter(|it| it.account.is_some()) {
        let owner =
            owners.entry((&section.account, &section.target)).or_insert(&section.environment);
        if *owner != &section.environment {
            let both = listed([*owner, &section.environment].into_iter().flatten());
            let message =
                format!("{} is in the same account for two environments: {both}", section.target);
            let hint =
                "Give each its own account or region, or put ${var.environment} in the name.";
            return Err(Failure::refused(message).hint(hint));
        }
    }
    Ok(())
}

/// Carries out the plans that `terminal` has agreed to. A failure stops the environments that come
/// after it, and no others. A destroy goes in the reverse order.
pub(super) async fn carry_out(
    context: &Context<'_>,
    (environments, planned): (&[Environment], Vec<(Run, Plan)>),
    terminal: &Terminal<'_>,
    intent: Intent,
) -> Result<(), Error> {
    let started = Instant::now();
    let follows = |later: usize, first: usize| {
        let (later, first) =
            if intent == Intent::Destroy { (first, later) } else { (later, first) };
        environments[later].after.contains(&environments[first].name)
    };
    let mut waiting = Vec::new();
    for (at, (run, plan)) in planned.into_iter().enumerate() {
        waiting.push((at, run, plan, terminal.for_environment(&environments[at].name)?));
    }
    let mut results: Vec<Option<Result<Applied, ()>>> = environments.iter().map(|_| None).collect();
    let mut running = FuturesUnordered::new();
    loop {
        let is_done = |at: usize| matches!(results[at], Some(Ok(_)));
        let is_ready =
            |at: usize| (0..results.len()).all(|first| !follows(at, first) || is_done(first));
        for (at, mut run, plan, mut operator) in waiting.extract_if(.., |it| is_ready(it.0)) {
            running.push(async move { (at, Box::pin(run.resume(&plan, &mut operator)).await) });
        }
        let Some((at, result)) = running.next().await else { break };
        results[at] =
            Some(result.map_err(|error| context.output.failed(&[&environments[at].name], &error)));
    }

    let names = environments.iter().map(|it| it.name.as_str());
    context.output.rolled_out(intent, names.zip(&results), started.elapsed());
    match results.iter().filter(|it| !matches!(it, Some(Ok(_)))).count() {
        0 => Ok(()),
        failed => Err(Error::new(format!(
            "{failed} of {} did not finish",
            count(results.len(), "environment")
        ))),
    }
}
