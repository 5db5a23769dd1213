//! The calls that the pure planner in `plan` needs made, before and between its two passes.

mod ask;
mod converge;
mod destroy;
mod exports;
mod observe;
mod outside;
mod package;
mod staging;

pub(crate) use self::ask::Throwaways;
pub(crate) use self::observe::Engine;
