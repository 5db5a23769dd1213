//! The one retry.

use std::cell::Cell;
use std::time::Duration;

use keelctl_plan::Pace;

/// How often a call is sent that fails twice with `error`, and then for good.
async fn attempts(error: &'static str, patience: Duration) -> u32 {
    let count = Cell::new(0);
    let send = || async {
        count.set(count.get() + 1);
        Err::<(), _>(if count.get() < 3 { error } else { "lasting" })
    };
    assert!(Pace::default().retry(patience, |error| *error == "passing", send).await.is_err());
    count.get()
}

#[tokio::test]
async fn only_a_passing_error_is_retried_and_only_within_patience() {
    assert_eq!(attempts("passing", Duration::MAX).await, 3);
    assert_eq!(attempts("passing", Duration::ZERO).await, 1);
    assert_eq!(attempts("other", Duration::MAX).await, 1);
}

#[tokio::test]
async fn a_call_that_outlasts_the_patience_is_still_repeated() {
    let count = Cell::new(0);
    let send = || async {
        count.set(count.get() + 1);
        tokio::time::sleep(Duration::from_millis(20)).await;
        Err::<(), _>(())
    };
    assert!(Pace::default().retry(Duration::from_millis(1), |()| true, send).await.is_err());
    assert_eq!(count.get(), 2);
}
