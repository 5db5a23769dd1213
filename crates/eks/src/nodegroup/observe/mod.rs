//! Reads the node groups that exist, and what their machines are made from. Nothing here writes.

pub mod additions;
pub mod eks;
pub mod group;
pub mod groups;
pub mod keys;
pub mod launch;
pub mod machines;
pub mod references;
pub mod rules;
pub mod scaling;

pub use self::eks::EksGroup;
pub use self::group::{AddedPolicies, Additions, LiveGroup};
pub use self::groups::ObservedGroups;
pub use self::keys::KeyPair;
pub use self::machines::{Image, Machines};
pub use self::references::{References, Referent};
pub use self::rules::{AddedRules, Peer, Rule};
