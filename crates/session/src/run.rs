//! The loop: plan, lint, review, execute, and plan again until a fresh look finds nothing to do.
//!
//! The command line and the library call [`Run::converge`]. The controller has to read its inputs
//! anew before each write, so it calls the same [`Run::plan`] and [`Run::apply_first_step`] once in each
//! of its passes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keelctl_kind::Previews;
use keelctl_plan::{Failure, FailureKind, NoticeKind, Secrets, Stop, lint, listed};
use keelctl_stack::StackOp;

use crate::accounts::Accounts;
use crate::execution::{Executed, execute};
use crate::locks::Locks;
use crate::losses::LossPlaces;
use crate::planning::Planning;
use crate::review::{Difference, Reviewed};
use crate::secrets::{Redacting, hide_in_error, hide_in_plan};
use crate::{Error, Goal, Manifests, Operator, Plan, Session};

/// A plan is partial while something must come to rest first. A cluster and then its groups, each
/// waited for and then rolled back, take five. An upgrade takes one for each minor version.
const MOST_ROUNDS: usize = 24;
/// How long an interrupted plan may take to clear its change sets away.
const GRACE: Duration = Duration::from_secs(15);
/// A review that takes longer is a pause even with nobody asked, as when a pager holds the output.
const PAUSE: Duration = Duration::from_secs(5);

const DURING_LEASE: &str = "while another run held the cluster";

/// How a successful run ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Applied {
    /// Whether there was anything to do.
    pub changed: bool,
    /// The checks that could not be made, and that the operator waived.
    pub unverified: Vec<String>,
}

/// How one plan's turn ended, short of an error.
enum Turn {
    /// This plan ran.
    Ran(Plan, Executed),
    /// Another run held a cluster's Lease after this was reviewed. Nothing was written.
    Waited(Reviewed),
}

/// One pursuit of one goal, through as many plans as it takes.
pub struct Run {
    manifests: Manifests,
    goal: Goal,
    accounts: Accounts,
    secrets: Secrets,
    loss_places: LossPlaces,
    /// What the operator has agreed to, and no plan has carried out yet.
    approved: Option<Reviewed>,
    /// A saved plan's changes, beyond which the run may do nothing.
    bound: Option<Reviewed>,
    /// The checks that could not be made, and that the operator does without.
    waived: Vec<String>,
}

impl Run {
    /// A run that has not looked at the cloud yet.
    pub async fn new(session: &Session, manifests: &Manifests, goal: Goal) -> Result<Self, Error> {
        Ok(Self {
            accounts: session.accounts(manifests, Some(&goal)).await?,
            secrets: manifests.secrets(),
            manifests: manifests.clone(),
            goal,
            loss_places: LossPlaces::default(),
            approved: None,
            bound: None,
            waived: Vec::new(),
        })
    }

    /// The same run, as one of several whose losses one set of flags has to tell apart.
    #[must_use]
    pub fn beside(self, loss_places: &LossPlaces) -> Self {
        Self { loss_places: loss_places.clone(), ..self }
    }

    /// Holds the run to what a saved plan showed.
    pub(crate) fn bind(&mut self, reviewed: Reviewed) {
        self.bound = Some(reviewed);
    }

    pub(crate) fn subject(&self) -> (&Manifests, &Accounts) {
        (&self.manifests, &self.accounts)
    }

    /// The values that must reach no output, as far as its plans have come across them.
    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Observes and plans. The plan has passed the linter, and shows no secret.
    pub async fn plan(
        &mut self,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<Plan, Error> {
        operator.planning(true);
        let planned = self.plan_unless_stopped(previews, operator).await;
        operator.planning(false);
        self.accounts.wind_down().await;
        let mut plan = planned.map_err(|error| hide_in_error(&self.secrets, error))?;
        hide_in_plan(&self.secrets, &mut plan.0);
        let violations = lint(&plan.0, &self.secrets);
        if !violations.is_empty() {
            self.discard(&plan).await;
            let message =
                format!("keelctl made a plan that it cannot trust: {}", listed(violations));
            let hint = "Nothing was changed. This is a bug in keelctl; please report it.";
            return Err(Failure::new(message).hint(hint).into());
        }
        self.loss_places.qualify(&mut plan);
        Ok(plan)
    }

    /// Removes what planning kept for a plan that will not run.
    pub async fn discard(&self, plan: &Plan) {
        self.accounts.discard(&plan.0.steps).await;
    }

    async fn plan_unless_stopped(
        &mut self,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<Plan, Error> {
        let (mut plan, accounts) = (Plan::default(), &self.accounts);
        let planned = async {
            let planning = Planning { accounts, goal: &self.goal, previews };
            let mut planning =
                Box::pin(planning.plan(&self.manifests, &mut plan.0, &mut self.secrets));
            let why = tokio::select! {
                planned = &mut planning => return planned,
                why = operator.stopped() => why,
            };
            if accounts.have_previewed() {
                // A second Ctrl-C ends the wait. A deadline has passed for good, and must not.
                tokio::select! {
                    _ = tokio::time::timeout(GRACE, planning) => {}
                    _ = operator.stopped(), if why == Stop::Interrupted => {}
                }
            }
            Err(why.into())
        };
        let Err(error) = planned.await else { return Ok(plan) };
        // A change set that stays does no harm, so a cloud that is silent must not hold up the exit.
        let _ = tokio::time::timeout(GRACE, self.discard(&plan)).await;
        Err(error)
    }

    /// Plans and applies until a fresh look finds nothing left to do.
    pub async fn converge(&mut self, operator: &mut impl Operator) -> Result<Applied, Error> {
        self.converge_after(None, operator).await
    }

    /// Carries out `plan`, which the operator has agreed to, after a pause. It plans again, and goes on
    /// only if that asks for nothing more.
    pub async fn resume(
        &mut self,
        plan: &Plan,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        const WHEN: &str = "since the plan was shown";
        let reviewed = Reviewed::of(plan);
        self.approved = Some(reviewed.clone());
        if self.bound.is_none() {
            return self
                .converge_after(Some((reviewed, WHEN)).filter(|it| !it.0.is_partial()), operator)
                .await;
        }
        let fresh = self.plan(self.previews_of_saved(), operator).await?;
        self.refuse_if_any(&reviewed.differences(&fresh), &fresh, WHEN).await?;
        self.apply_bound(fresh, operator).await
    }

    /// `before_wait` is what was reviewed before a wait, with the words for that wait.
    async fn converge_after(
        &mut self,
        mut before_wait: Option<(Reviewed, &str)>,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        let mut changed = false;
        // Each document that waits for another may add one.
        for _ in 0..MOST_ROUNDS + self.manifests.described().len() {
            let plan = self.plan(Previews::Keep, operator).await?;
            if let Some((reviewed, when)) = before_wait.take() {
                // What the Lease's holder had started may have ended meanwhile, which does no harm.
                let mut differences = reviewed.differences(&plan);
                differences.retain(|it| !it.is_less);
                self.refuse_if_any(&differences, &plan, when).await?;
            }
            let (plan, executed) = match self.take_turn(plan, Previews::Keep, operator).await {
                Ok(Turn::Ran(plan, executed)) => (plan, executed),
                Ok(Turn::Waited(reviewed)) => {
                    before_wait = Some((reviewed, DURING_LEASE)).filter(|it| !it.0.is_partial());
                    continue;
                }
                Err(error) if error.is_outdated() => continue,
                Err(error) => return Err(error),
            };
            changed |= plan.has_changes();
            if plan.is_partial() && executed.unverified.is_empty() {
                continue;
            }
            match self.verify(&plan, executed, changed, operator).await {
                // What it changed has a bearing on something else in the files.
                Err(Error::NotConverged(rest)) if !shares_targets(&plan, &rest) => {}
                result => return result,
            }
        }
        Err(busy())
    }

    pub(crate) fn previews_of_saved(&self) -> Previews {
        match &self.goal {
            Goal::Converge(options) => Previews::for_review(options),
            _ => Previews::Discard,
        }
    }

    /// Applies `plan`, which is what the run is bound to, and then what that left to later plans.
    pub async fn apply_bound(
        &mut self,
        mut plan: Plan,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        let (previews, mut has_begun) = (self.previews_of_saved(), false);
        let mut reviewed = self.bound.clone().unwrap_or_else(|| Reviewed::of(&plan));
        for _ in 0..MOST_ROUNDS + self.manifests.described().len() {
            if let Turn::Ran(plan, executed) = self.take_turn(plan, previews, operator).await? {
                if !plan.is_partial() || !executed.unverified.is_empty() {
                    return self
                        .verify(&plan, executed, has_begun || plan.has_changes(), operator)
                        .await;
                }
                (reviewed, has_begun) = (reviewed.deferred(), true);
            }
            plan = self.plan(previews, operator).await?;
            let mut differences = reviewed.differences(&plan);
            differences.retain(|it| !has_begun || !it.is_less);
            if has_begun && !differences.is_empty() {
                let message = format!(
                    "the first part of the saved plan is applied, and the rest is now another{}",
                    Difference::list(&differences)
                );
                let failure = Failure::refused(message).hint("Plan again, and review the rest.");
                return Err(hide_in_error(&self.secrets, failure.into()));
            }
            self.refuse_if_any(&differences, &plan, DURING_LEASE).await?;
        }
        Err(busy())
    }

    /// Has `plan` reviewed, and runs only its first step. The caller plans again afterwards, and
    /// that plan is the verification.
    pub async fn apply_first_step(
        &mut self,
        mut plan: Plan,
        operator: &mut impl Operator,
    ) -> Result<(), Error> {
        plan.0.steps.truncate(1);
        self.take_turn(plan, Previews::Keep, operator).await.map(drop)
    }

    /// If the first step deploys a user's stack, makes the change set that it will execute, and
    /// gives its ARN. `None` if there is no such step, or CloudFormation finds nothing to change.
    pub async fn stage(&self, plan: &mut Plan) -> Result<Option<String>, Error> {
        let Some(step) = plan.0.steps.first_mut() else { return Ok(None) };
        let Some(mut deployment) = step.op.get().and_then(StackOp::deployment).cloned() else {
            return Ok(None);
        };
        if deployment.prepared.is_none() {
            let stacks = self.accounts.regions(&step.op.role).get(&step.target.region).await;
            let staged = stacks.stage(&deployment).await;
            deployment.prepared = staged.map_err(|it| hide_in_error(&self.secrets, it.into()))?;
        }
        let arn = deployment.prepared.clone();
        step.op.work = Arc::new(StackOp::from(deployment));
        Ok(arn)
    }

    async fn refuse_if_any(
        &self,
        differences: &[Difference],
        plan: &Plan,
        when: &str,
    ) -> Result<(), Error> {
        if differences.is_empty() {
            return Ok(());
        }
        self.discard(plan).await;
        let message = format!(
            "the cloud changed {when}, so none of the plan is applied{}",
            Difference::list(differences)
        );
        let failure = Failure::refused(message).hint("Plan again, and review the new plan.");
        Err(hide_in_error(&self.secrets, failure.into()))
    }

    /// Has `plan` reviewed, and runs it, or the same plan made afresh if the review was a pause.
    async fn take_turn(
        &mut self,
        mut plan: Plan,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<Turn, Error> {
        let result = self.review_and_execute(&mut plan, previews, operator).await;
        if !matches!(&result, Ok(Some(executed)) if executed.skipped.is_empty()) {
            self.discard(&plan).await;
        }
        match result.map_err(|error| hide_in_error(&self.secrets, error))? {
            Some(executed) => Ok(Turn::Ran(plan, executed)),
            None => Ok(Turn::Waited(Reviewed::of(&plan))),
        }
    }

    /// `None` after a wait for a Lease.
    async fn review_and_execute(
        &mut self,
        plan: &mut Plan,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<Option<Executed>, Error> {
        let began = Instant::now();
        plan.0.refuse_out_of_reach();
        let (consent, approved) = match self.approved.take().filter(|it| it.covers(plan)) {
            Some(approved) => (operator.review_again(plan).await?, approved),
            None => (operator.review(plan).await?, Reviewed::of(plan)),
        };
        self.approved = Some(approved.deferred()).filter(|it| !it.changes.is_empty());
        plan.check_refusals()?;
        plan.check_losses(&consent)?;
        if plan.has_changes() && (operator.has_paused() || began.elapsed() > PAUSE) {
            self.renew(plan, previews, operator).await?;
        }
        if plan.0.steps.is_empty() {
            return Ok(Some(Executed::default()));
        }
        plan.0
            .steps
            .iter()
            .filter_map(|it| it.op.get())
            .try_for_each(keelctl_workloads::Op::check_environment)?;
        let taken = tokio::select! {
            taken = Locks::take(&self.accounts, &plan.0) => taken,
            why = operator.stopped() => return Err(why.into()),
        };
        let locks = match taken {
            Err(failure) if failure.kind == FailureKind::Outdated => return Ok(None),
            taken => taken?,
        };
        let progress =
            Arc::new(Redacting { secrets: self.secrets.clone(), progress: operator.progress() });
        let mut executed = execute(&self.accounts, plan, locks, progress, operator).await?;
        self.waived.append(&mut executed.waived);
        Ok(Some(executed))
    }

    /// Replaces `plan` with one from a fresh look, if that comes to the same.
    async fn renew(
        &mut self,
        plan: &mut Plan,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<(), Error> {
        // A change set holds what it read when it was made, and the new one takes the same name.
        let old = std::mem::take(plan);
        self.discard(&old).await;
        let fresh = self.plan(previews, operator).await?;
        let differences = Reviewed::of(&old).differences(&fresh);
        if old.is_partial() && !differences.is_empty() {
            // What it was to wait for has moved on, as expected. The next plan is reviewed anew.
            *plan = fresh;
            return Err(Failure::outdated("the cloud moved on during the review").into());
        }
        self.refuse_if_any(&differences, &fresh, "during the review").await?;
        *plan = fresh;
        Ok(())
    }

    /// Success is what a fresh look says, not what the steps reported.
    async fn verify(
        &mut self,
        applied: &Plan,
        executed: Executed,
        changed: bool,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        let is_finished = executed.skipped.is_empty() && !applied.is_partial();
        let fresh = match applied.has_changes() && is_finished {
            true => Some(self.plan(Previews::Verify, operator).await?),
            false => None,
        };
        if let Some(fresh) = fresh.as_ref().filter(|it| it.has_changes() || it.is_refused()) {
            return Err(Error::NotConverged(Box::new(fresh.clone())));
        }
        let unchecked = fresh.as_ref().unwrap_or(applied).sections().iter();
        let unchecked = unchecked.flat_map(|section| section.notices_of(NoticeKind::Unchecked));
        let mut checks = executed.unverified;
        checks.extend(unchecked.map(|it| format!("{}: {}", it.address, it.message)));
        checks.iter_mut().chain(&mut self.waived).for_each(|text| self.secrets.hide(text));
        if checks.is_empty() || operator.allows_unverified() {
            let unverified = self.waived.iter().cloned().chain(checks).collect();
            return Ok(Applied { changed, unverified });
        }
        Err(Error::Unverified { checks, skipped: executed.skipped, is_finished, changed })
    }
}

/// Whether `rest` has more to do, or to refuse, for something that `applied` changed.
fn shares_targets(applied: &Plan, rest: &Plan) -> bool {
    let changed = applied.sections().iter().filter(|section| !section.changes.is_empty());
    let changed: HashSet<_> = changed.map(|section| &section.target).collect();
    let mut open = rest.sections().iter().filter(|it| it.changes.len() + it.refusals.len() > 0);
    open.any(|section| changed.contains(&section.target))
}

fn busy() -> Error {
    Failure::new("something else keeps changing what the files describe")
        .hint("Let it finish, then run this again.")
        .into()
}
