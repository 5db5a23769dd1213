//! Each cluster's Kubernetes API: the sandbox's own store or a real server, behind one front end.

pub mod aws_auth;
mod balancers;
mod controllers;
pub mod endpoint;
mod frontend;
mod kubelet;
mod node;
pub mod objects;
pub mod real;
pub mod state;
mod store;
mod token;
mod writes;

pub use self::controllers::tick;
pub use self::endpoint::{ClusterId, Endpoint, Listener};
pub use self::frontend::{answer_client, answer_trusted, reachable};
