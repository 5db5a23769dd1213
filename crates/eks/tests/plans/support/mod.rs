//! What the planner's tests are written with.

mod cloud;
mod file;
mod outcome;
mod recording;
mod sandbox;
mod snapshot;

pub use self::cloud::{Cloud, alter};
pub use self::file::{KEY, WEB};
pub use self::outcome::{Outcome, validate};
pub use self::snapshot::Snapshot;

/// A test that plans each edit by itself, and compares the plans with its snapshot.
/// See [`Cloud::edit`] for how an edit is written.
macro_rules! plans {
    ($name:ident, $cloud:ident, [$($edit:expr),+ $(,)?]) => {
        #[test]
        fn $name() {
            let mut snapshot = crate::support::Snapshot::against(&$cloud.unchanged());
            $(snapshot.add(&$edit, &$cloud.edit(&$edit));)+
            assert_plans!(snapshot);
        }
    };
}

/// Compares a [`Snapshot`] with the one that is kept under the test's name.
macro_rules! assert_plans {
    ($snapshot:expr) => {
        assert_plans!(insta::internals::AutoName, $snapshot)
    };
    ($name:expr, $snapshot:expr) => {
        insta::with_settings!({omit_expression => true}, {
            insta::assert_snapshot!($name, $snapshot.text())
        })
    };
}
