//! Names for the things that a plan talks about.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The name of one thing in plans and in `--allow-destroy`, such as `cluster/shop/nodegroup/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Address(String);

impl Address {
    /// A top-level thing: `kind/name`.
    pub fn new(kind: &str, name: &str) -> Self {
        Self(format!("{kind}/{name}"))
    }

    /// A thing inside this one.
    pub fn join(&self, part: &str) -> Self {
        Self(format!("{}/{part}", self.0))
    }

    /// This thing in one region, among others of the same address.
    pub fn in_region(&self, region: &str) -> Self {
        Self(format!("{}@{region}", self.0))
    }

    /// The address as users type it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The sort of its top-level thing, such as `stack`.
    pub fn kind(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// Its last part, which for a top-level thing is its name.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// What follows `parent/`, if this address is inside `parent`.
    pub fn relative_to(&self, parent: &Address) -> Option<&str> {
        self.0.strip_prefix(&parent.0)?.strip_prefix('/')
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A top-level thing and where it lives. Two regions may hold things of the same address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    /// Its address.
    pub address: Address,
    /// Its region.
    pub region: String,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.address, self.region)
    }
}
