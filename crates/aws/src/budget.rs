//! Limits on how hard one region is called, so that throttling slows a run and does not fail it.
//!
//! AWS has a rate for each action. While one is throttled, its calls go one at a time, and those
//! that wait for their turn leave the region's places to the other actions.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aws_config::retry::RetryConfig;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    BeforeTransmitInterceptorContextRef, FinalizerInterceptorContextRef,
};
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::retries::RequestAttempts;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_runtime_api::http::Response;
use aws_smithy_types::config_bag::{ConfigBag, Storable, StoreReplace};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// Calls in flight in one region. A call keeps its place while it backs off.
const CONCURRENT_CALLS: usize = 16;
/// Fewer, so that one action's calls cannot take every place.
const CONCURRENT_CALLS_OF_ACTION: usize = 12;

/// With the SDK's three attempts, a long apply would not survive a bad few seconds.
pub(crate) const ATTEMPTS: u32 = 10;
/// Throttling passes as a rule. These attempts take about two minutes.
const THROTTLED_ATTEMPTS: u32 = 30;
/// If it did not, those that queued behind must not take as long again, each in its turn.
const HOPELESS_ATTEMPTS: u32 = 2;
pub(crate) const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// What AWS's services throttle with. The SDK tells these from other errors of the same status,
/// which it does not repeat.
const THROTTLING_STATUSES: [u16; 3] = [400, 429, 503];

/// The calls of one action.
#[derive(Debug)]
struct Lane {
    /// Bounds those that are past the check for throttling, but not yet sent.
    places: Semaphore,
    turn: Semaphore,
    throttled_at: Mutex<Option<Instant>>,
    /// Whether a call has used up its attempts, and none has succeeded since.
    is_hopeless: AtomicBool,
}

impl Default for Lane {
    fn default() -> Self {
        let (places, turn) = (Semaphore::new(CONCURRENT_CALLS_OF_ACTION), Semaphore::new(1));
        Self { places, turn, throttled_at: Mutex::default(), is_hopeless: AtomicBool::new(false) }
    }
}

impl Lane {
    fn is_throttled(&self) -> bool {
        let throttled_at = self.throttled_at.lock().unwrap_or_else(PoisonError::into_inner);
        throttled_at.is_some_and(|it| it.elapsed() < LONGEST_BACKOFF)
    }

    /// Waits for the turn only while the throttling lasts, since its holder may hang.
    async fn take_turn(&self) -> Option<SemaphorePermit<'_>> {
        let mut turn = pin!(self.turn.acquire());
        while self.is_throttled() {
            if let Ok(turn) = timeout(LONGEST_BACKOFF, &mut turn).await {
                return turn.ok();
            }
        }
        None
    }

    /// Notes the reply to a call's `attempt`th try. Gives how many it may have, if not the usual.
    fn attempts_after(&self, reply: &Response, attempt: u32) -> Option<u32> {
        if reply.status().is_success() {
            self.is_hopeless.store(false, Ordering::Relaxed);
        } else if attempt >= THROTTLED_ATTEMPTS {
            self.is_hopeless.store(true, Ordering::Relaxed);
        }
        if !may_be_throttled(reply) {
            None
        } else if is_quota_reached(reply) {
            Some(1)
        } else if self.is_hopeless.load(Ordering::Relaxed) {
            Some(HOPELESS_ATTEMPTS)
        } else {
            Some(THROTTLED_ATTEMPTS)
        }
    }
}

fn may_be_throttled(reply: &Response) -> bool {
    THROTTLING_STATUSES.contains(&reply.status().as_u16())
}

/// The SDK takes this code for throttling. In the services that keelctl calls, it is a full quota.
fn is_quota_reached(reply: &Response) -> bool {
    let body = String::from_utf8_lossy(reply.body().bytes().unwrap_or_default());
    body.contains("LimitExceededException")
}

/// One region's budget. It learns of throttling as an interceptor of each client. Clones share it.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    places: Arc<Semaphore>,
    lanes: Arc<Mutex<HashMap<String, Arc<Lane>>>>,
    cloudformation_throttles: Arc<AtomicU64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            places: Arc::new(Semaphore::new(CONCURRENT_CALLS)),
            lanes: Arc::default(),
            cloudformation_throttles: Arc::default(),
        }
    }
}

impl Budget {
    fn lane(&self, action: &str) -> Arc<Lane> {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        lanes.entry(action.to_owned()).or_default().clone()
    }

    /// Makes a call of `action` once there is room for it.
    pub(crate) async fn spend<T>(&self, action: &str, call: impl Future<Output = T>) -> T {
        let lane = self.lane(action);
        let _place_in_lane = lane.places.acquire().await;
        let _turn = lane.take_turn().await;
        let _place = self.places.acquire().await;
        call.await
    }

    pub(crate) fn cloudformation_throttles(&self) -> u64 {
        self.cloudformation_throttles.load(Ordering::Relaxed)
    }
}

/// Whether a call's last attempt may have been throttled. Another attempt proves it.
#[derive(Debug)]
struct MayBeThrottled(bool);

impl Storable for MayBeThrottled {
    type Storer = StoreReplace<Self>;
}

impl Intercept for Budget {
    fn name(&self) -> &'static str {
        "Budget"
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let reply = context.response();
        config.interceptor_state().store_put(MayBeThrottled(reply.is_some_and(may_be_throttled)));
        let (Some(reply), Some(call)) = (reply, config.load::<Metadata>()) else { return Ok(()) };
        let attempt = config.load::<RequestAttempts>().map_or(1, RequestAttempts::attempts);
        let attempts = self.lane(call.name()).attempts_after(reply, attempt);
        // A number that the user has set stays.
        let is_ours =
            |it: &&RetryConfig| [ATTEMPTS, THROTTLED_ATTEMPTS].contains(&it.max_attempts());
        if let Some((retry, attempts)) =
            config.load::<RetryConfig>().filter(is_ours).cloned().zip(attempts)
        {
            config.interceptor_state().store_put(retry.with_max_attempts(attempts));
        }
        Ok(())
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let was_throttled = config.load::<MayBeThrottled>().is_some_and(|it| it.0);
        if let Some(call) = config.load::<Metadata>().filter(|_| was_throttled) {
            let lane = self.lane(call.name());
            *lane.throttled_at.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(Instant::now());
            let is_cloudformation = call.service().eq_ignore_ascii_case("cloudformation");
            self.cloudformation_throttles.fetch_add(is_cloudformation.into(), Ordering::Relaxed);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    fn reply(status: u16, code: &str) -> Response {
        Response::new(status.try_into().unwrap(), format!("<Code>{code}</Code>").into())
    }

    #[test]
    fn only_throttling_that_may_pass_is_waited_out() {
        let (lane, throttled) = (Lane::default(), reply(400, "Throttling"));
        assert_eq!(lane.attempts_after(&reply(500, "InternalFailure"), 1), None);
        assert_eq!(lane.attempts_after(&reply(400, "LimitExceededException"), 1), Some(1));
        assert_eq!(lane.attempts_after(&throttled, 1), Some(THROTTLED_ATTEMPTS));
        lane.attempts_after(&throttled, THROTTLED_ATTEMPTS);
        assert_eq!(lane.attempts_after(&throttled, 1), Some(HOPELESS_ATTEMPTS));
        lane.attempts_after(&reply(200, ""), 1);
        assert_eq!(lane.attempts_after(&throttled, 1), Some(THROTTLED_ATTEMPTS));
    }

    #[tokio::test]
    async fn calls_of_one_action_that_hang_leave_room_for_another() {
        let budget = Budget::default();
        for budget in vec![budget.clone(); 50] {
            tokio::spawn(async move { budget.spend("Hangs", pending::<()>()).await });
        }
        while budget.lane("Hangs").places.available_permits() > 0 {
            tokio::task::yield_now().await;
        }
        assert!(budget.places.available_permits() > 0);
    }
}
