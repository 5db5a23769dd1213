//! AWS's quotas, and the refusal of a plan that would pass one.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use keelctl_aws::Service::ServiceQuotas;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::{Address, Refusal};

/// What the clusters of one run and region are about to take, so that they are held to a quota together.
#[derive(Default)]
pub struct Claims(Mutex<BTreeMap<String, u64>>);

impl Claims {
    /// Claims `amount` of `what`, and gives what others have claimed of it before.
    pub(super) fn claim(&self, what: &str, amount: u64) -> u64 {
        let mut claims = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let total = claims.entry(what.to_owned()).or_default();
        std::mem::replace(total, total.saturating_add(amount))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quota {
    pub service: &'static str,
    pub code: &'static str,
}

/// What a plan asks of a quota.
pub struct Demand {
    /// What is counted, as a plural.
    pub what: String,
    pub used: u64,
    pub added: u64,
    /// What other clusters of the run add.
    pub claimed: u64,
}

impl Demand {
    /// Of something that only this cluster counts against.
    pub fn new(what: impl Into<String>, used: usize, added: usize) -> Self {
        Self { what: what.into(), used: used as u64, added: added as u64, claimed: 0 }
    }

    /// The same, of something that the whole region shares.
    pub fn shared(self, claims: &Claims) -> Self {
        Self { claimed: claims.claim(&self.what, self.added), ..self }
    }
}

impl Quota {
    /// Service Quotas has only a default for one that was never raised.
    async fn limit(self, aws: &Aws) -> Result<u64, AwsError> {
        let request = aws.quotas().get_service_quota().service_code(self.service);
        let request = request.quota_code(self.code).send();
        let applied = aws.shared_call(ServiceQuotas, "GetServiceQuota", self.code, request);
        let quota = match applied.await.found()? {
            Some(reply) => reply.quota.clone(),
            None => {
                let request =
                    aws.quotas().get_aws_default_service_quota().service_code(self.service);
                let request = request.quota_code(self.code).send();
                let default =
                    aws.shared_call(ServiceQuotas, "GetAWSDefaultServiceQuota", self.code, request);
                default.await?.quota.clone()
            }
        };
        let value = quota.and_then(|quota| quota.value).map(|value| value as u64);
        value.ok_or_else(|| AwsError::incomplete(ServiceQuotas, "GetServiceQuota", "value"))
    }

    /// The refusal of what would pass it, with the way to raise it.
    pub async fn check(
        self,
        aws: &Aws,
        address: &Address,
        demand: Demand,
    ) -> Result<Option<Refusal>, AwsError> {
        let Demand { what, used, added, claimed } = demand;
        if added == 0 {
            return Ok(None);
        }
        let (limit, total) = (self.limit(aws).await?, used + claimed + added);
        let others = match claimed {
            0 => String::new(),
            _ => format!(", other clusters in these files need {claimed}"),
        };
        let reason = format!(
            "the quota of {what} is {limit}: {used} in use{others}, and this needs {added} more"
        );
        let hint = format!(
            "Free some, or ask for more: `aws service-quotas request-service-quota-increase --region {} --service-code {} --quota-code {} --desired-value {total}`",
            aws.region(),
            self.service,
            self.code
        );
        Ok((total > limit).then(|| Refusal::new(address, reason, hint)))
    }
}
