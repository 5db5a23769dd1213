//! The course of `apply` and `destroy`: plan, confirm, execute, verify.

use std::pin::pin;
use std::time::{Duration, Instant};

use keelctl_plan::{Consent, Failure, count};
use keelctl_stack::Previews;

use crate::cli::Permissions;
use crate::context::Context;
use crate::engines::{self, Goal, Plan};
use crate::error::Error;
use crate::manifests::Manifests;
use crate::prompt;
use crate::stop::Stopper;

/// A plan is partial while something must come to rest first. A cluster and then its groups, each
/// waited for and then rolled back, take five.
const MOST_ROUNDS: usize = 6;
/// How long a stopped plan may take to clear its change sets away.
const GRACE: Duration = Duration::from_secs(15);

/// One run of a command that plans.
pub struct Run<'a> {
    pub context: &'a Context<'a>,
    pub manifests: &'a Manifests,
    pub goal: Goal,
    pub stopper: Stopper,
}

impl Run<'_> {
    /// Plans, unless stopped.
    pub async fn plan(&mut self, previews: Previews) -> Result<Plan, Error> {
        let _waiting = self.context.output.spinner("planning");
        let mut planning = pin!(engines::plan(self.context, self.manifests, self.goal, previews));
        let why = tokio::select! {
            plan = &mut planning => return plan,
            why = self.stopper.stopped() => why,
        };
        if self.context.regions.have_previewed() {
            let tidy = async {
                if let Ok(plan) = planning.await {
                    engines::discard(self.context, &plan).await;
                }
            };
            let _ = self.stopper.awaiting_user(tokio::time::timeout(GRACE, tidy)).await;
        }
        Err(why.into())
    }

    pub async fn converge(&mut self, permissions: &Permissions) -> Result<(), Error> {
        let started = Instant::now();
        let mut consent = Consent::to(&permissions.allow_destroy);
        let mut has_written = false;
        for _ in 0..MOST_ROUNDS {
            let plan = self.plan(Previews::Keep).await?;
            if let Err(error) = self.carry_out(&plan, permissions, &mut consent).await {
                engines::discard(self.context, &plan).await;
                return Err(error);
            }
            has_written |= plan.has_changes();
            if !plan.is_partial() {
                if plan.has_changes() {
                    self.verify().await?;
                }
                self.context.output.converged(self.goal, has_written, started.elapsed());
                return Ok(());
            }
        }
        Err(Failure::new("something else keeps changing what the files describe")
            .hint("Let it finish, then run this again.")
            .into())
    }

    async fn carry_out(
        &mut self,
        plan: &Plan,
        permissions: &Permissions,
        consent: &mut Consent,
    ) -> Result<(), Error> {
        let output = self.context.output;
        output.plan(plan, self.goal, consent);
        check_refusals(plan)?;
        if plan.has_changes() {
            prompt::confirm(output, &mut self.stopper, (plan, self.goal), permissions, consent)
                .await?;
        }
        if plan.steps.is_empty() {
            return Ok(());
        }
        let outcome = engines::execute(
            &self.context.regions,
            plan,
            output.progress(),
            self.stopper.stopped(),
        )
        .await;
        output.outcome(&outcome);
        match outcome.stopped {
            Some(why) => Err(Error::Stopped { why, running: outcome.running }),
            None if outcome.is_success() => Ok(()),
            None => Err(Error::Steps { failed: outcome.failed, skipped: outcome.skipped.len() }),
        }
    }

    /// Success is what a fresh look says, not what the steps reported.
    async fn verify(&mut self) -> Result<(), Error> {
        let plan = self.plan(Previews::None).await?;
        if !plan.has_changes() && plan.refusals().next().is_none() {
            return Ok(());
        }
        self.context.output.leftovers(&plan, self.goal);
        Err(Failure::new("every step succeeded, but a fresh look shows the differences above")
            .hint("Something else may be changing the same things. Run this again.")
            .into())
    }
}

pub fn check_refusals(plan: &Plan) -> Result<(), Error> {
    match plan.refusals().count() {
        0 => Ok(()),
        refusals => {
            let mut message =
                format!("{} refused, so none of the plan is applied", count(refusals, "change"));
            for refusal in plan.refusals() {
                message += &format!("\n{}: {}", refusal.address, refusal.reason);
            }
            Err(Failure::refused(message).into())
        }
    }
}
