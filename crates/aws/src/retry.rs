//! Repeating a call that AWS refuses for a passing reason.

use std::time::Duration;

use crate::{AwsError, ErrorClass};
use keelctl_plan::Pace;

/// Sends a call again for as long as it fails with `class`, up to `patience`.
pub async fn retry_while<T, F: Future<Output = Result<T, AwsError>>>(
    class: ErrorClass,
    patience: Duration,
    on_wait: impl Fn(),
    send: impl Fn() -> F,
) -> Result<T, AwsError> {
    let is_passing = |error: &AwsError| (error.class == class).then(&on_wait).is_some();
    Pace::default().retry(patience, is_passing, send).await
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::Service;

    async fn attempts(class: ErrorClass, patience: Duration) -> u32 {
        let count = Cell::new(0);
        let send = || async {
            count.set(count.get() + 1);
            let mut error =
                AwsError::incomplete(Service::AutoScaling, "CreateAutoScalingGroup", "group");
            error.class = if count.get() < 3 { class } else { ErrorClass::Other };
            Err::<(), _>(error)
        };
        assert!(retry_while(ErrorClass::NotYetVisible, patience, || {}, send).await.is_err());
        count.get()
    }

    #[tokio::test]
    async fn only_the_one_class_is_retried_and_only_within_patience() {
        assert_eq!(attempts(ErrorClass::NotYetVisible, Duration::MAX).await, 3);
        assert_eq!(attempts(ErrorClass::NotYetVisible, Duration::ZERO).await, 1);
        assert_eq!(attempts(ErrorClass::InUse, Duration::MAX).await, 1);
    }
}
