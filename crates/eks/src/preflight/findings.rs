//! What one check has to say.

use std::time::Duration;

use futures::future::BoxFuture;
use keelctl_aws::AwsError;
use keelctl_manifest::Problem;
use keelctl_plan::{Address, Refusal};

use crate::Draft;

/// A private network may have no way to a service that only a check calls.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub type Checked = Result<Findings, AwsError>;

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    pub refusals: Vec<Refusal>,
    notices: Vec<(Address, String)>,
}

impl Findings {
    pub fn refuse(
        &mut self,
        address: &Address,
        reason: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.refusals.push(Refusal::new(address, reason, hint));
    }

    pub fn notice(&mut self, address: &Address, message: impl Into<String>) {
        self.notices.push((address.clone(), message.into()));
    }

    /// Says that `what`, a plural, could not be checked.
    pub fn pass_over(&mut self, address: &Address, what: &str, reason: impl std::fmt::Display) {
        self.notice(address, format!("{what} were not looked up: {reason}"));
    }

    pub fn add_to(self, draft: &mut Draft) {
        self.problems.into_iter().for_each(|problem| draft.problems.push(problem));
        draft.add_refusals(self.refusals);
        self.notices.into_iter().for_each(|(address, message)| draft.notice(&address, message));
    }
}

/// Makes a check, or says why it could not be made.
pub async fn attempt(address: Address, what: &str, check: BoxFuture<'_, Checked>) -> Findings {
    let reason = match tokio::time::timeout(PATIENCE, check).await {
        Ok(Ok(findings)) => return findings,
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("AWS did not answer within {} seconds", PATIENCE.as_secs()),
    };
    let mut findings = Findings::default();
    findings.pass_over(&address, what, reason);
    findings
}
