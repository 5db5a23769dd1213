//! A node group's fields in the file, and the checks that need no cloud.

pub mod check;
pub mod check_access;
pub mod check_boot;
pub mod check_launch;
pub mod group;
pub mod kind;
pub mod nested;
pub mod normalise;
pub mod schema;
pub mod selector;
pub mod ssh_key;
pub mod taint;

pub use self::group::{CpuCredits, NodeGroup, Sizes, drop_empty_tables};
pub use self::kind::GroupKind;
pub use self::nested::{
    Bottlerocket, CapacityReservation, Distribution, GroupIam, GroupSecurityGroups,
    LaunchTemplateChoice, MarketOptions, MarketType, MetricsCollection, NodeRepair, Placement,
    RepairOverride, ReservationPreference, ReservationTarget, Ssh, UpdateConfig, UpdateStrategy,
    VolumeSpec, VolumeType,
};
pub use self::selector::InstanceSelector;
pub use self::ssh_key::PublicKey;
pub use self::taint::{Taint, TaintEffect, Taints};
