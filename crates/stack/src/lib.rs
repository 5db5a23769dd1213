//! CloudFormation: the one change-set state machine, and the one watcher.
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod cause;
mod change_set;
mod course;
mod deployment;
mod effect;
mod events;
mod observe;
mod patch;
mod region;
mod stateless;
mod status;
mod watch;

pub use apply::{Deletion, Recovery, StackOp};
pub use change_set::{Preview, Previews};
pub use course::{Course, plan_rest};
pub use deployment::{Base, Capability, Deployment, Tags, ascii_json};
pub use effect::{Effect, EffectKind, stack_address};
pub use observe::{LiveResource, LiveStack, StackRef};
pub use patch::patch;
pub use region::{Regions, Stacks};
pub use stateless::is_stateless;
pub use status::{Phase, Status};
