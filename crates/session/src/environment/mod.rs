//! Which stacks and clusters an environment has deployed, so that one which left its files is noticed.

mod left;
mod plan;
pub(crate) mod record;

pub(crate) use self::plan::{Intent, plan};
