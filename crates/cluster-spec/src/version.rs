//! Kubernetes versions, as files and clouds write them.

use std::cmp::Ordering;
use std::fmt;

use serde::Deserialize;

/// `1.34`, `1.34.2` or `1.34.2-gke.100`. It stands for every version that starts with it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Version {
    text: String,
    numbers: Vec<u32>,
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let numbers: Result<Vec<u32>, _> =
            text.replace("-gke", "").split('.').map(str::parse).collect();
        match numbers {
            Ok(numbers) if (2..=4).contains(&numbers.len()) => Ok(Self { text, numbers }),
            _ => Err("a version looks like 1.34 or 1.34.2"),
        }
    }
}

impl Version {
    /// How it compares with a version that a cloud reports, over the parts that both have.
    pub fn compare(&self, live: &str) -> Option<Ordering> {
        let live = Self::try_from(live.to_owned()).ok()?;
        let shared = self.numbers.len().min(live.numbers.len());
        Some(self.numbers[..shared].cmp(&live.numbers[..shared]))
    }

    /// Whether it is more than one minor version ahead of `live`.
    pub fn skips_a_minor_from(&self, live: &str) -> bool {
        Self::try_from(live.to_owned())
            .is_ok_and(|live| self.numbers[1] > live.numbers[1].saturating_add(1))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_version_stands_for_its_patches() {
        let version = Version::try_from("1.34".to_owned()).unwrap();
        assert_eq!(version.compare("1.34.2-gke.100"), Some(Ordering::Equal));
        assert_eq!(version.compare("1.9.0"), Some(Ordering::Greater));
        assert_eq!(version.compare("1.35.0"), Some(Ordering::Less));
        assert_eq!(version.compare(""), None);
        assert!(version.skips_a_minor_from("1.32.9") && !version.skips_a_minor_from("1.33.0"));
    }
}
