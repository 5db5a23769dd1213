//! `gitops.flux`: one `flux bootstrap`, after which Flux looks after itself.

pub mod bootstrap;
pub mod plan;
