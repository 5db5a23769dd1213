//! GKE, AKS and users' modules through OpenTofu or Terraform: spec, observe, plan, apply.
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod engine;
mod folder;
mod inspect;
mod observe;
mod plan;
mod spec;
mod tool;

pub use apply::Op;
pub use engine::Engine;
