//! The course of a run that writes: plan, review, execute, verify.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use keelctl_plan::{Consent, Failure, Loss, Stop, count, shell_word};
use keelctl_stack::Previews;

use super::locks::Locks;
use super::{Clouds, Goal, Secrets};
use crate::{Error, Manifests, Operator, Plan, Session};

/// A plan is partial while something must come to rest first. A cluster and then its groups, each
/// waited for and then rolled back, take five. An upgrade takes one for each minor version.
const MOST_ROUNDS: usize = 24;
/// How long an interrupted plan may take to clear its change sets away.
const GRACE: Duration = Duration::from_secs(15);

/// How a successful run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied {
    /// Whether there was anything to do.
    pub changed: bool,
}

pub(crate) struct Run<'a, O> {
    session: &'a Session,
    manifests: &'a Manifests,
    goal: Goal,
    secrets: Secrets,
    clouds: Clouds,
    operator: &'a mut O,
}

impl<'a, O: Operator> Run<'a, O> {
    pub(crate) fn new(
        session: &'a Session,
        manifests: &'a Manifests,
        goal: Goal,
        operator: &'a mut O,
    ) -> Self {
        Self {
            clouds: Clouds::of(session),
            session,
            manifests,
            goal,
            secrets: Secrets::of(manifests),
            operator,
        }
    }

    pub(crate) async fn plan(&mut self, previews: Previews) -> Result<Plan, Error> {
        self.operator.planning(true);
        let planned = self.plan_unless_stopped(previews).await;
        self.operator.planning(false);
        self.clouds.wind_down().await;
        let mut plan = planned.map_err(|error| self.secrets.hide_in_error(error))?;
        self.secrets.hide_in_plan(&mut plan);
        Ok(plan)
    }

    async fn plan_unless_stopped(&mut self, previews: Previews) -> Result<Plan, Error> {
        let session = self.session;
        let mut planning =
            pin!(session.plan_all(&self.clouds, self.manifests, &self.goal, previews));
        let why = tokio::select! {
            plan = &mut planning => return plan,
            why = self.operator.stopped() => why,
        };
        if session.regions.have_previewed() {
            let tidy = async {
                if let Ok(plan) = planning.await {
                    session.discard(&plan).await;
                }
            };
            // A second Ctrl-C ends the wait. A deadline has passed for good, and must not.
            tokio::select! {
                _ = tokio::time::timeout(GRACE, tidy) => {}
                _ = self.operator.stopped(), if why == Stop::Interrupted => {}
            }
        }
        Err(why.into())
    }

    pub(crate) async fn converge(&mut self) -> Result<Applied, Error> {
        let mut changed = false;
        // Each stack that takes another's outputs may add one.
        for _ in 0..MOST_ROUNDS + self.manifests.stacks.len() {
            let plan = self.plan(Previews::Keep).await?;
            match self.carry_out(&plan).await {
                Err(error) if error.is_outdated() => continue,
                result => result?,
            }
            changed |= plan.has_changes();
            // What was named for one attempt does not hold for the state that it leads to.
            if let Goal::Named { verb, .. } = &mut self.goal {
                verb.forget_names();
            }
            if !plan.is_partial() {
                if plan.has_changes() {
                    self.verify(&plan).await?;
                }
                return Ok(Applied { changed });
            }
        }
        Err(Failure::new("something else keeps changing what the files describe")
            .hint("Let it finish, then run this again.")
            .into())
    }

    pub(crate) async fn carry_out(&mut self, plan: &Plan) -> Result<(), Error> {
        let result = self.review_and_execute(plan).await;
        if result.is_err() {
            self.session.discard(plan).await;
        }
        result.map_err(|error| self.secrets.hide_in_error(error))
    }

    async fn review_and_execute(&mut self, plan: &Plan) -> Result<(), Error> {
        let consent = self.operator.review(plan).await?;
        check_refusals(plan)?;
        check_losses(plan, &consent)?;
        if plan.0.steps.is_empty() {
            return Ok(());
        }
        let (session, progress) = (self.session, self.secrets.guard(self.operator.progress()));
        let mut locks = tokio::select! {
            locks = Locks::take(session, plan) => locks?,
            why = self.operator.stopped() => return Err(why.into()),
        };
        let mut lost = None;
        let stop = async {
            tokio::select! {
                why = self.operator.stopped() => why,
                failure = locks.hold() => {
                    lost = Some(failure);
                    Stop::Interrupted
                }
            }
        };
        let outcome = keelctl_plan::execute(
            &plan.0.steps,
            |step, context| session.run_step(&self.clouds, step, context).boxed(),
            progress,
            stop,
        )
        .await;
        tokio::join!(self.clouds.wind_down(), locks.release());
        if let Some(failure) = lost {
            return Err(failure.into());
        }
        match outcome.stopped {
            Some(why) => Err(Error::Stopped { why, running: outcome.running }),
            None if outcome.is_success() => Ok(()),
            None => Err(Error::Steps { failed: outcome.failed, skipped: outcome.skipped }),
        }
    }

    /// Success is what a fresh look at the changed things says, not what the steps reported.
    async fn verify(&mut self, applied: &Plan) -> Result<(), Error> {
        let mut plan = self.plan(Previews::Verify).await?;
        let changed = applied.sections().iter().filter(|section| !section.changes.is_empty());
        let changed: std::collections::HashSet<_> =
            changed.map(|section| &section.target).collect();
        plan.0.sections.retain(|section| changed.contains(&section.target));
        if plan.has_changes() || plan.refusals().next().is_some() {
            return Err(Error::NotConverged(Box::new(plan)));
        }
        Ok(())
    }
}

pub(crate) fn check_refusals(plan: &Plan) -> Result<(), Error> {
    let reasons: Vec<String> = plan
        .refusals()
        .map(|refusal| format!("\n{}: {}", refusal.address, refusal.reason))
        .collect();
    if reasons.is_empty() {
        return Ok(());
    }
    let message = format!(
        "{} refused, so none of the plan is applied{}",
        count(reasons.len(), "change"),
        reasons.concat()
    );
    Err(Failure::refused(message).into())
}

pub(crate) fn check_losses(plan: &Plan, consent: &Consent) -> Result<(), Error> {
    let losses = plan.unasked_losses(consent);
    if losses.is_empty() {
        return Ok(());
    }
    let mut message = format!(
        "{} not asked for by name, so none of the plan is applied",
        count(losses.len(), "destructive change")
    );
    let mut hint = "If that is what you want, add:".to_owned();
    for Loss { address, kind, fate, .. } in losses {
        message += &format!("\n{address} ({kind}) {}", fate.phrase());
        hint += &format!("\n--allow-destroy {}", shell_word(address.as_str()));
    }
    Err(Failure::refused(message).hint(hint).into())
}
