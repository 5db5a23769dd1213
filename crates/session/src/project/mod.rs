//! `keelctl.yaml`: one set of files, and the environments that it is deployed to.

pub(crate) mod check;
mod load;
pub(crate) mod spec;

pub use self::check::is_account;
pub use self::load::{Environment, Project};
