//! Limits on how hard one region is called, so that throttling slows a run and does not fail it.
//!
//! AWS has a rate for each action. While one is throttled, its calls go one at a time, and those
//! that wait for their turn leave the region's places to the other actions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aws_config::retry::RetryConfig;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    BeforeTransmitInterceptorContextRef, FinalizerInterceptorContextRef,
};
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::{ConfigBag, Storable, StoreReplace};
use tokio::sync::Semaphore;

/// Calls in flight in one region. A call keeps its place while it backs off.
const CONCURRENT_CALLS: usize = 12;

/// With the SDK's three attempts, a long apply would not survive a bad few seconds.
pub(crate) const ATTEMPTS: u32 = 10;
/// Throttling always passes. These attempts take about two minutes.
const THROTTLED_ATTEMPTS: u32 = 30;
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
}

impl Default for Lane {
    fn default() -> Self {
        let (places, turn) = (Semaphore::new(CONCURRENT_CALLS), Semaphore::new(1));
        Self { places, turn, throttled_at: Mutex::default() }
    }
}

impl Lane {
    fn is_throttled(&self) -> bool {
        let throttled_at = self.throttled_at.lock().unwrap_or_else(PoisonError::into_inner);
        throttled_at.is_some_and(|it| it.elapsed() < LONGEST_BACKOFF)
    }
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
        let _turn = if lane.is_throttled() { Some(lane.turn.acquire().await) } else { None };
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
        let status = context.response().map(|reply| reply.status().as_u16());
        let may_be_throttled = status.is_some_and(|it| THROTTLING_STATUSES.contains(&it));
        config.interceptor_state().store_put(MayBeThrottled(may_be_throttled));
        // A number that the user has set stays.
        let retry = config.load::<RetryConfig>().filter(|it| it.max_attempts() == ATTEMPTS);
        if let Some(retry) = retry.filter(|_| may_be_throttled).cloned() {
            config.interceptor_state().store_put(retry.with_max_attempts(THROTTLED_ATTEMPTS));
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
