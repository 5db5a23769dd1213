//! Taints, in the two forms that eksctl takes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// eksctl takes a list, or a map from key to `value:Effect`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Taints {
    List(Vec<Taint>),
    Map(BTreeMap<String, String>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value.
    #[serde(default)]
    pub value: String,
    /// What it does to pods that do not tolerate it.
    pub effect: TaintEffect,
}

/// As the kubelet's flag has it.
impl std::fmt::Display for Taint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}:{:?}", self.key, self.value, self.effect)
    }
}

impl From<&Taint> for keelctl_nodes::Taint {
    fn from(Taint { key, value, effect }: &Taint) -> Self {
        Self { key: key.clone(), value: value.clone(), effect: format!("{effect:?}") }
    }
}

impl Taint {
    /// A node has at most one taint for each key and effect.
    pub fn replaces(&self, other: &Self) -> bool {
        (&self.key, self.effect) == (&other.key, other.effect)
    }

    /// Reads `value:Effect`, `:Effect` or `Effect`.
    pub fn parse(key: &str, text: &str) -> Option<Self> {
        let (value, effect) = text.rsplit_once(':').unwrap_or(("", text));
        let effect = TaintEffect::ALL
            .into_iter()
            .find(|known| format!("{known:?}").eq_ignore_ascii_case(effect.trim()))?;
        Some(Self { key: key.to_owned(), value: value.to_owned(), effect })
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    /// As EKS spells it.
    pub fn in_eks(self) -> &'static str {
        match self {
            Self::NoSchedule => "NO_SCHEDULE",
            Self::PreferNoSchedule => "PREFER_NO_SCHEDULE",
            Self::NoExecute => "NO_EXECUTE",
        }
    }

    pub fn from_eks(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|effect| effect.in_eks() == text)
    }
}
