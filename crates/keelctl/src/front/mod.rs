//! The library front: every kind behind one load, plan, apply, destroy and status.

mod clouds;
mod converge;
mod drift;
mod engines;
mod error;
mod groups;
mod listings;
mod locks;
mod manifests;
mod op;
mod operator;
mod plan;
mod saved;
mod secrets;
mod session;
mod status;

pub(crate) use self::clouds::{Clouds, state_folder};
pub use self::converge::Applied;
pub(crate) use self::converge::{Run, check_losses, check_refusals};
pub(crate) use self::engines::Goal;
pub use self::error::Error;
pub(crate) use self::listings::Listings;
pub use self::manifests::Manifests;
pub use self::operator::{Operator, Unattended};
pub use self::plan::{Plan, PlanOptions};
pub(crate) use self::saved::SavedPlan;
pub(crate) use self::secrets::Secrets;
pub use self::session::{Session, Settings};
pub use self::status::{StackStatus, Status};
