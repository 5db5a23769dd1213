//! `gitops`: what the section asks for. The crate `workloads` runs `flux bootstrap`.
pub mod bootstrap;
pub mod check;
pub mod spec;
