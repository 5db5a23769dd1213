//! The label that marks a cluster as keelctl's. A cluster without it is neither changed nor deleted
//! until it is adopted.

use keelctl_plan::{Address, Refusal};

use crate::Labels;

/// Labels that start so are keelctl's own.
pub const PREFIX: &str = "keelctl-";
/// Its key, which is valid on every cloud.
pub const KEY: &str = "keelctl-managed";
/// Its value: the version of the labels' format.
pub const VALUE: &str = "v1";

/// The label alone.
pub fn label() -> Labels {
    Labels::from([(KEY.to_owned(), VALUE.to_owned())])
}

/// Why a cluster with these labels may not be changed, if it may not.
pub fn refusal(address: &Address, labels: &Labels, adopt: bool) -> Option<Refusal> {
    match labels.get(KEY).map(String::as_str) {
        Some(VALUE) => None,
        Some(other) => Some(Refusal::new(
            address,
            format!("its label {KEY}={other} is of a format that this keelctl does not know"),
            "Use a newer keelctl.",
        )),
        None if adopt => None,
        None => Some(Refusal::new(
            address,
            format!("a cluster of this name exists, without the label {KEY}={VALUE}"),
            "If it is yours, take it over with `keelctl apply --adopt`.",
        )),
    }
}
