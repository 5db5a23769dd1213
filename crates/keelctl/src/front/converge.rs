//! The course of a run that writes: plan, review, execute, verify.

use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use keelctl_plan::{Failure, FailureKind, Stop, count};
use keelctl_stack::Previews;

use super::execution::{Executed, execute};
use super::locks::Locks;
use super::losses::{LossRegions, check_losses};
use super::review::{Difference, Reviewed};
use super::{Clouds, Goal, Secrets};
use crate::{Error, Manifests, Operator, Plan, Session};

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

pub(crate) struct Run<'a, O> {
    session: &'a Session,
    manifests: &'a Manifests,
    goal: Goal,
    secrets: Secrets,
    clouds: Clouds,
    loss_regions: LossRegions,
    waived: Vec<String>,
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
            loss_regions: LossRegions::default(),
            waived: Vec::new(),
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
        self.loss_regions.qualify(&mut plan);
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

    /// Plans and applies until a fresh look finds nothing left to do.
    pub(crate) async fn converge(&mut self) -> Result<Applied, Error> {
        let (mut changed, mut before_wait) = (false, None::<Reviewed>);
        // Each stack that takes another's outputs may add one.
        for _ in 0..MOST_ROUNDS + self.manifests.stacks.len() {
            let plan = self.plan(Previews::Keep).await?;
            if let Some(reviewed) = before_wait.take() {
                // What the Lease's holder had started may have ended meanwhile, which does no harm.
                let mut differences = reviewed.differences(&plan);
                differences.retain(|it| !it.is_less);
                self.refuse_if_any(&differences, &plan, "while another run held the cluster")
                    .await?;
            }
            let (plan, executed) = match self.take_turn(plan, Previews::Keep).await {
                Ok(Turn::Ran(plan, executed)) => (plan, executed),
                Ok(Turn::Waited(reviewed)) => {
                    before_wait = Some(reviewed).filter(|it| !it.is_partial());
                    continue;
                }
                Err(error) if error.is_outdated() => continue,
                Err(error) => return Err(error),
            };
            changed |= plan.has_changes();
            // What was named for one attempt does not hold for the state that it leads to.
            if let Goal::Named { verb, .. } = &mut self.goal {
                verb.forget_names();
            }
            if plan.is_partial() && executed.unverified.is_empty() {
                continue;
            }
            match self.verify(&plan, executed, changed).await {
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
    ) -> Result<Applied, Error> {
        for _ in 0..MOST_ROUNDS {
            if let Turn::Ran(plan, executed) = self.take_turn(plan, previews).await? {
                return self.verify(&plan, executed, plan.has_changes()).await;
            }
            plan = self.plan(previews).await?;
            let differences = reviewed.differences(&plan);
            self.refuse_if_any(&differences, &plan, "while another run held the cluster").await?;
        }
        Err(busy())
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
        self.session.discard(plan).await;
        let message = format!(
            "the cloud changed {when}, so none of the plan is applied{}",
            Difference::list(differences)
        );
        let failure = Failure::refused(message).hint("Plan again, and review the new plan.");
        Err(self.secrets.hide_in_error(failure.into()))
    }

    /// Has `plan` reviewed, and runs it, or the same plan made afresh if the review was a pause.
    async fn take_turn(&mut self, mut plan: Plan, previews: Previews) -> Result<Turn, Error> {
        let result = self.review_and_execute(&mut plan, previews).await;
        if !matches!(&result, Ok(Some(executed)) if executed.skipped.is_empty()) {
            self.session.discard(&plan).await;
        }
        match result.map_err(|error| self.secrets.hide_in_error(error))? {
            Some(executed) => Ok(Turn::Ran(plan, executed)),
            None => Ok(Turn::Waited(Reviewed::of(&plan))),
        }
    }

    /// `None` after a wait for a Lease.
    async fn review_and_execute(
        &mut self,
        plan: &mut Plan,
        previews: Previews,
    ) -> Result<Option<Executed>, Error> {
        let began = Instant::now();
        let consent = self.operator.review(plan).await?;
        check_refusals(plan)?;
        check_losses(plan, &consent)?;
        if plan.has_changes() && (self.operator.has_paused() || began.elapsed() > PAUSE) {
            self.renew(plan, previews).await?;
        }
        if plan.0.steps.is_empty() {
            return Ok(Some(Executed::default()));
        }
        let taken = tokio::select! {
            taken = Locks::take(self.session, plan) => taken,
            why = self.operator.stopped() => return Err(why.into()),
        };
        let locks = match taken {
            Err(failure) if failure.kind == FailureKind::Outdated => return Ok(None),
            taken => taken?,
        };
        let progress = self.secrets.guard(self.operator.progress());
        let mut executed =
            execute((self.session, &self.clouds), plan, locks, progress, self.operator).await?;
        self.waived.append(&mut executed.waived);
        Ok(Some(executed))
    }

    /// Replaces `plan` with one from a fresh look, if that comes to the same.
    async fn renew(&mut self, plan: &mut Plan, previews: Previews) -> Result<(), Error> {
        // A change set holds what it read when it was made, and the new one takes the same name.
        let old = std::mem::take(plan);
        self.session.discard(&old).await;
        let fresh = self.plan(previews).await?;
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
    ) -> Result<Applied, Error> {
        let is_finished = executed.skipped.is_empty() && !applied.is_partial();
        let fresh = match applied.has_changes() && is_finished {
            true => Some(self.plan(Previews::Verify).await?),
            false => None,
        };
        if let Some(fresh) = fresh.as_ref().filter(|it| it.has_changes() || it.is_refused()) {
            return Err(Error::NotConverged(Box::new(fresh.clone())));
        }
        let unchecked = fresh.as_ref().unwrap_or(applied).sections().iter();
        let unchecked =
            unchecked.flat_map(|section| section.notices_of(keelctl_plan::NoticeKind::Unchecked));
        let mut checks = executed.unverified;
        checks.extend(unchecked.map(|it| format!("{}: {}", it.address, it.message)));
        checks.iter_mut().chain(&mut self.waived).for_each(|text| self.secrets.hide(text));
        if checks.is_empty() || self.operator.allows_unverified() {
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
