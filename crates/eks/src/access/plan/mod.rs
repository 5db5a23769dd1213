//! Plans who may use the cluster, without ever locking out the caller or the nodes.
pub mod api_only;
pub mod entries;
pub mod lockout;
pub mod mappings;
pub mod node_roles;
pub mod planned;
pub mod providers;
