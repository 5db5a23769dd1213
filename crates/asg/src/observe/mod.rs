//! Reads what is there.

mod group;
mod reply;

pub use self::group::{Instance, LiveGroup, failed_launch};
