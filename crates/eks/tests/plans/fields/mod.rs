//! Every field of eksctl's schema is changed here, and has to change the plan or be refused by name.

mod cases;
mod cluster;
mod coverage;
mod group_cases;
mod groups;
pub mod paths;
#[allow(dead_code, reason = "the cli tests use the rest")]
mod schema;
