//! Limits on how hard one region is called.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextRef;
use aws_smithy_runtime_api::client::retries::RequestAttempts;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;

/// Calls in flight in one region. A call keeps its place while it backs off, so throttling slows
/// the whole run.
pub(crate) const CONCURRENT_CALLS: usize = 12;

/// Counts the attempts that the SDK had to repeat, so that pollers can ease off.
#[derive(Clone, Debug, Default)]
pub(crate) struct RetryCounter(Arc<AtomicU64>);

impl RetryCounter {
    pub(crate) fn total(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Intercept for RetryCounter {
    fn name(&self) -> &'static str {
        "RetryCounter"
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if config.load::<RequestAttempts>().is_some_and(|made| made.attempts() > 1) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    }
}
