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

    /// This thing in one region or environment, among others of the same address.
    pub fn in_region(&self, region: &str) -> Self {
        Self(format!("{}@{region}", self.0))
    }

    /// The ways to name this thing: plainly, and with its region, its environment or both as a suffix.
    pub(crate) fn forms(&self, region: Option<&str>, environment: Option<&str>) -> Vec<Self> {
        let mut forms = vec![self.clone()];
        for place in [region, environment].into_iter().flatten() {
            forms.extend(forms.clone().iter().map(|it| it.in_region(place)));
        }
        forms
    }

    /// The same address without the suffixes that name this place.
    pub fn without_place(&self, region: Option<&str>, environment: Option<&str>) -> Self {
        let places = [environment, region].into_iter().flatten();
        let strip = |text: &'_ str, place: &str| -> Option<usize> {
            Some(text.strip_suffix(place)?.strip_suffix('@')?.len())
        };
        let plain =
            places.fold(self.as_str(), |text, it| &text[..strip(text, it).unwrap_or(text.len())]);
        Self(plain.to_owned())
    }

    /// Its top-level thing, each thing on the way down, and itself.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let ends = self.0.match_indices('/').map(|(at, _)| at).skip(1).chain([self.0.len()]);
        ends.map(|end| Self(self.0[..end].to_owned()))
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

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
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
