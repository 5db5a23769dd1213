//! The stages that come before a stack's update: `moved` and `imports`.
//!
//! A refactor or an import may do nothing else, so each starts from the deployed templates and is a
//! round of its own. Which stage is due follows from what the stacks hold, so a killed run resumes,
//! and an entry whose work is done asks for nothing. All of it is pure.

mod holder;
mod imports;
mod moves;
mod references;
mod stage;
mod templates;
#[cfg(test)]
mod tests;

pub(crate) use self::holder::{Holder, PLACEHOLDER, placeholder};
pub(crate) use self::imports::{import_hint, import_template};
pub(crate) use self::moves::{Holders, arrivals, rehearse};
pub(crate) use self::stage::{RETAIN_AND_IMPORT, Stage, Staging, next_stage};
