//! Kubernetes versions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A Kubernetes minor version, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    minor: u16,
}

impl Version {
    /// eksctl's default.
    pub const DEFAULT: Version = Version { minor: 34 };
    /// The last one with an Amazon Linux 2 image.
    pub const LAST_WITH_AL2: Version = Version { minor: 32 };

    /// The oldest that EKS offered when this was written. Only EKS knows today's.
    pub const OLDEST: Version = Version { minor: 32 };

    /// The first whose cluster security group lets Elastic Fabric Adapters talk.
    pub const FIRST_WITH_EFA_RULES: Version = Version { minor: 33 };

    /// Reads the start of a release such as `1.34.1-20261210`.
    pub fn in_release(release: &str) -> Option<Self> {
        Some(Self { minor: release.strip_prefix("1.")?.split(['.', '-']).next()?.parse().ok()? })
    }

    /// Reads `1.34`.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self { minor: text.strip_prefix("1.")?.parse().ok()? })
    }

    /// Whether a kubelet of this version may work with that control plane.
    pub fn is_within_skew_of(self, control_plane: Self) -> bool {
        self.behind(control_plane) <= 3
    }

    /// The versions after this one, up to `last`.
    pub fn steps_to(self, last: Self) -> impl Iterator<Item = Self> {
        (self.next().minor..=last.minor).map(|minor| Self { minor })
    }

    /// How many minor versions it is behind `other`.
    pub fn behind(self, other: Self) -> u16 {
        other.minor.saturating_sub(self.minor)
    }

    /// The following minor version.
    pub fn next(self) -> Self {
        Self { minor: self.minor.saturating_add(1) }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a Kubernetes version"))
    }
}
