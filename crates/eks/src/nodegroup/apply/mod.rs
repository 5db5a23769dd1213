//! Carries out the node groups' steps. Nothing here decides what the plan did not show.

pub mod asg;
pub mod key;
pub mod machines;
pub mod managed;
pub mod op;
pub mod plugin;

pub mod handover;
pub mod resize;
pub mod retag;
pub mod wait;

pub use self::asg::AsgUpdate;
pub use self::machines::{GroupRef, NewSizes};
pub use self::managed::{EksUpdate, Roll};
pub use self::op::{GroupOp, JoiningGroup, NodeOp};
pub use self::resize::Resize;
pub use self::wait::NodeWait;
