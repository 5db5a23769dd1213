//! The trait that each kind of document implements, and what a session gives it.
//!
//! It knows no cloud, so a kind that calls no AWS API does not wait for the SDK to build.
//! Internal to keelctl: its interface may change in any release.

#![warn(missing_docs)]

mod kind;
mod links;
mod mentions;
mod request;
mod settings;

pub use kind::{Described, Kind, Lock, Work};
pub use links::{Links, NamedResource, Source};
pub use mentions::{Mentions, is_distinctive};
pub use request::{Planned, Previews, Product, Request, Upstream};
pub use settings::{EnvironmentId, PlanOptions, Settings, state_folder};
