//! Each cluster's Kubernetes API: the sandbox's own store, or a real server behind the same door.

mod agents;
pub mod aws_auth;
mod balancers;
mod door;
mod endpoint;
mod kubelet;
mod node;
pub mod real;
mod store;
mod token;

use self::agents::Writes;
pub use self::agents::{Apis, has_started, object, tick, write};
pub use self::door::{Shared, inside, outside, reachable};
pub use self::endpoint::{Endpoint, Listener, Site};
