//! `gitops`: keelctl does not bootstrap Flux, and shows the command that would.
pub mod plan;
pub mod spec;
