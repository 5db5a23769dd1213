//! How many nodes something may take at once.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A number of nodes, or a share of a group's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Amount {
    /// This many.
    Nodes(u32),
    /// This many in a hundred.
    Percent(u32),
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Nodes),
        };
        amount.ok_or_else(|| "give a number of nodes such as 2, or a share such as 25%".to_owned())
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(nodes) => write!(f, "{nodes}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

impl Amount {
    /// How many of `size` nodes it is, with a share rounded down.
    pub fn at_most(self, size: u32) -> u32 {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(share) => size.saturating_mul(share) / 100,
        }
    }

    /// The same with a share rounded up, and never more than `size`.
    pub fn at_least(self, size: u32) -> u32 {
        match self {
            Self::Nodes(nodes) => nodes.min(size),
            Self::Percent(share) => size.saturating_mul(share).div_ceil(100),
        }
    }
}
