//! Whoever oversees a run.

use std::sync::Arc;

use keelctl_plan::{Consent, Progress, Silent, Stop};
use tokio::time::Instant;

use crate::{Error, Plan};

/// Oversees [`Session::apply`](crate::Session::apply) and [`Session::destroy`](crate::Session::destroy).
pub trait Operator: Send {
    /// Sees each plan before anything of it is written, even an empty or a refused one. A run has
    /// more than one if it first had to wait for something. Gives the losses that it allows; an
    /// error ends the run.
    fn review(&mut self, plan: &Plan) -> impl Future<Output = Result<Consent, Error>> + Send;

    /// Takes the place of `review` for a plan that only does what an earlier one of this run showed,
    /// as when a document had to wait for a value.
    fn review_again(&mut self, plan: &Plan) -> impl Future<Output = Result<Consent, Error>> + Send {
        self.review(plan)
    }

    /// Whether the last review may have taken a while. The run then plans again, and goes on only if
    /// the changes are those that were reviewed.
    fn has_paused(&self) -> bool {
        true
    }

    /// Whether the run may go on, and succeed, without a check that cannot be made.
    fn allows_unverified(&self) -> bool {
        false
    }

    /// Where the events of a plan's steps go. Called once for each plan that has steps.
    fn progress(&mut self) -> Arc<dyn Progress> {
        Arc::new(Silent)
    }

    /// Resolves when the run must stop. It is called, and dropped, many times.
    fn stopped(&mut self) -> impl Future<Output = Stop> + Send {
        std::future::pending()
    }

    /// Says when the cloud is being read for a plan, and when that has ended.
    fn planning(&mut self, _is_planning: bool) {}
}

/// An operator that approves every plan, as `--yes` does.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Unattended {
    /// The losses that it allows, as `--allow-destroy` does.
    pub consent: Consent,
    /// Do without the checks that cannot be made, as `--allow-unverified` does.
    pub allow_unverified: bool,
    /// When to stop waiting.
    pub deadline: Option<std::time::Instant>,
    /// Where events go.
    pub progress: Option<Arc<dyn Progress>>,
}

impl Operator for Unattended {
    async fn review(&mut self, _: &Plan) -> Result<Consent, Error> {
        Ok(self.consent.clone())
    }

    fn has_paused(&self) -> bool {
        false
    }

    fn allows_unverified(&self) -> bool {
        self.allow_unverified
    }

    fn progress(&mut self) -> Arc<dyn Progress> {
        self.progress.clone().unwrap_or_else(|| Arc::new(Silent))
    }

    async fn stopped(&mut self) -> Stop {
        match self.deadline {
            Some(deadline) => tokio::time::sleep_until(Instant::from_std(deadline)).await,
            None => std::future::pending().await,
        }
        Stop::TimedOut
    }
}
