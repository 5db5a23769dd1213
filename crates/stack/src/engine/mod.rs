//! The calls that the pure planner in `plan` needs made, before and between its two passes.

mod converge;
mod destroy;
mod observe;
mod outside;

pub(crate) use self::observe::Engine;
