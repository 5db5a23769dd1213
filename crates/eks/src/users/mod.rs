//! What a region's clusters, Auto Scaling groups and instances use, for whoever is about to remove it.

mod clusters;
mod machines;
mod policies;
mod region;
mod removal;
mod user;

pub use self::region::Users;
pub use self::removal::Removal;
pub use self::user::{User, Wanted};
