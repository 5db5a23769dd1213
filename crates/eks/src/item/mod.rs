//! What the lists of a `ClusterConfig` have in common. An item is one entry of such a list: an
//! access entry, an add-on, a service account, a Fargate profile and so on.
pub mod apply;
pub mod check;
pub mod list;
pub mod object;
pub mod plan;
