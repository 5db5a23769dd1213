//! A node group's settings with every default filled in. Plans compare models, never templates.

pub mod fields;
pub mod group;
pub mod launch;
pub mod node_role;
pub mod resize;

pub use self::group::{
    ByKind, Capacity, GroupConfig, GroupMemo, GroupModel, LaggingTags, LaunchSource, Managed, Pins,
    SelfManaged,
};
pub use self::launch::{Efa, Launch, PlacementGroup, SshSources, Volume};
pub use self::node_role::{AddonSwitch, NodeRole, NodeRoleSource};
pub use self::resize::ResizeIntent;
