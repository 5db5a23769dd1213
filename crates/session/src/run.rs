//! The loop: plan, lint, review, execute, and plan again until a fresh look finds nothing to do.
//!
//! The command line and the library call [`Run::converge`]. The controller has to read its inputs
//! anew before each write, so it calls the same [`Run::plan`] and [`Run::apply_first_step`] once in each
//! of its passes.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keelctl_kind::Previews;
use keelctl_plan::{Failure, FailureKind, NoticeKind, Secrets, Stop, lint, listed};
use keelctl_stack::StackOp;

use crate::engines::Engines;
use crate::execution::{Executed, execute};
use crate::locks::Locks;
use crate::losses::LossRegions;
use crate::review::{Difference, Reviewed};
use crate::secrets::{Redacting, hide_in_error, hide_in_plan};
use crate::{Error, Goal, Manifests, Operator, Plan, Session, planning};

/// A plan is partial while something must come to rest first. A cluster and then its groups, each
/// waited for and then rolled back, take five. An upgrade takes one for each minor version.
const MOST_ROUNDS: usize = 24;
/// How long an interrupted plan may take to clear its change sets away.
const GRACE: Duration = Duration::from_secs(15);
/// A review that takes longer is a pause even with nobody asked, as when a pager holds the output.
const PAUSE: Duration = Duration::from_secs(5);

/// How a successful run ended.
#[derive(Clone, Debug)]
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
pub struct Run<'a> {
    manifests: &'a Manifests,
    goal: Goal,
    engines: Engines<'a>,
    secrets: Secrets,
    loss_regions: LossRegions,
    /// The checks that could not be made, and that the operator does without.
    waived: Vec<String>,
}

impl<'a> Run<'a> {
    /// A run that has not looked at the cloud yet.
    pub async fn new(
        session: &Session,
        manifests: &'a Manifests,
        goal: Goal,
    ) -> Result<Self, Error> {
        let named = if let Goal::Named(named) = &goal { Some(named.clone()) } else { None };
        let engines = session.engines(manifests, named).await?;
        let secrets = Secrets::new(manifests.described().iter().flat_map(|it| it.secrets()));
        Ok(Self {
            manifests,
            goal,
            engines,
            secrets,
            loss_regions: LossRegions::default(),
            waived: Vec::new(),
        })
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
        self.engines.wind_down().await;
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
        self.loss_regions.qualify(&mut plan);
        Ok(plan)
    }

    /// Removes what planning kept for a plan that will not run.
    pub async fn discard(&self, plan: &Plan) {
        self.engines.discard(&plan.0).await;
    }

    async fn plan_unless_stopped(
        &self,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<Plan, Error> {
        let (mut plan, regions) = (Plan::default(), &self.engines.scope.regions);
        let planned = async {
            let mut planning = pin!(planning::plan(
                &self.engines,
                self.manifests,
                &self.goal,
                previews,
                &mut plan.0
            ));
            let why = tokio::select! {
                planned = &mut planning => return planned,
                why = operator.stopped() => why,
            };
            if regions.have_previewed() {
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
        let (mut changed, mut before_wait) = (false, None::<Reviewed>);
        // Each document that waits for another may add one.
        for _ in 0..MOST_ROUNDS + self.manifests.described().len() {
            let plan = self.plan(Previews::Keep, operator).await?;
            if let Some(reviewed) = before_wait.take() {
                // What the Lease's holder had started may have ended meanwhile, which does no harm.
                let mut differences = reviewed.differences(&plan);
                differences.retain(|it| !it.is_less);
                self.refuse_if_any(&differences, &plan, "while another run held the cluster")
                    .await?;
            }
            let (plan, executed) = match self.take_turn(plan, Previews::Keep, operator).await {
                Ok(Turn::Ran(plan, executed)) => (plan, executed),
                Ok(Turn::Waited(reviewed)) => {
                    before_wait = Some(reviewed).filter(|it| !it.is_partial());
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

    /// Applies `plan`, which is what was `reviewed` earlier, and no later one.
    pub(crate) async fn apply_reviewed(
        &mut self,
        mut plan: Plan,
        reviewed: &Reviewed,
        previews: Previews,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        for _ in 0..MOST_ROUNDS {
            if let Turn::Ran(plan, executed) = self.take_turn(plan, previews, operator).await? {
                return self.verify(&plan, executed, plan.has_changes(), operator).await;
            }
            plan = self.plan(previews, operator).await?;
            let differences = reviewed.differences(&plan);
            self.refuse_if_any(&differences, &plan, "while another run held the cluster").await?;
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
            let stacks = self.engines.scope.regions.get(&step.target.region).await;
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
        let consent = operator.review(plan).await?;
        plan.check_refusals()?;
        plan.check_losses(&consent)?;
        if plan.has_changes() && (operator.has_paused() || began.elapsed() > PAUSE) {
            self.renew(plan, previews, operator).await?;
        }
        if plan.0.steps.is_empty() {
            return Ok(Some(Executed::default()));
        }
        let taken = tokio::select! {
            taken = Locks::take(&self.engines, &plan.0) => taken,
            why = operator.stopped() => return Err(why.into()),
        };
        let locks = match taken {
            Err(failure) if failure.kind == FailureKind::Outdated => return Ok(None),
            taken => taken?,
        };
        let progress =
            Arc::new(Redacting { secrets: self.secrets.clone(), progress: operator.progress() });
        let mut executed = execute(&self.engines, plan, locks, progress, operator).await?;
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
