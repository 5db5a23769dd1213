//! The kind `HelmRelease`. Helm's own record of a release is its state.

pub mod apply;
pub mod engine;
pub mod kind;
pub mod observe;
pub mod plan;
pub mod spec;
#[cfg(test)]
mod tests;
pub mod wanted;
