//! From the files to the model of the network. The control plane's planner deploys it.

pub mod adopted;
pub mod baseline;
pub mod given_vpc;
pub mod layout;
pub mod new_vpc;
pub mod resolve;
