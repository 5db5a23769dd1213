//! Fully resolved settings: what a template is rendered from, and what is read back from one.
//!
//! Plans compare models, never templates, so that two spellings of one meaning are no change.

mod cluster;
mod group;
#[allow(dead_code, reason = "its users are being written")]
mod layout;
mod network;
mod settings;

pub use self::cluster::*;
pub use self::group::*;
pub use self::layout::*;
pub use self::network::*;
pub use self::settings::*;

/// The version of what keelctl records in a template's `Metadata`.
pub const MEMO_FORMAT: u32 = 1;
