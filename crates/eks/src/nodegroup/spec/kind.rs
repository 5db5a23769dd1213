//! The two kinds of node group.

use serde::{Deserialize, Serialize};

use super::nested::UpdateConfig;

/// Who runs a group's machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupKind {
    /// EKS.
    #[default]
    Managed,
    /// An Auto Scaling group in the stack.
    SelfManaged,
}

impl GroupKind {
    pub const BOTH: [Self; 2] = [Self::Managed, Self::SelfManaged];

    /// The key of the list that declares such groups.
    pub fn list(self) -> &'static str {
        match self {
            Self::Managed => "managedNodeGroups",
            Self::SelfManaged => "nodeGroups",
        }
    }

    /// As eksctl's tag has it.
    pub fn in_tag(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::SelfManaged => "unmanaged",
        }
    }

    /// The `updateConfig` of a group whose file has none.
    pub fn default_update(self) -> UpdateConfig {
        if self == Self::Managed { UpdateConfig::default() } else { UpdateConfig::UNSET }
    }

    pub fn most_instance_types(self) -> usize {
        match self {
            Self::Managed => 20,
            Self::SelfManaged => 40,
        }
    }
}
