//! The engine for a `Cluster` that OpenTofu or Terraform makes: GKE, AKS, or a user's own module.
//!
//! Each cluster has a private folder with a root module and, unless there is a backend, its state.
//! For GKE and AKS the module is built in: keelctl asks the cloud what exists (`observe`), writes a
//! root module that also imports whatever the state lacks (`root`), and has tofu plan it (`tool`).
//! A user's module is planned as it is. Either way, `plan` then shows tofu's plan under keelctl's
//! safety rules, and `apply` runs that very plan file.
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod cluster_id;
mod engine;
mod folder;
mod observe;
mod op;
mod plan;
mod root;
mod tool;
mod workspace;

pub use engine::Engine;
pub use op::Op;
