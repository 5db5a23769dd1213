//! The real binary, used as people use it, against a sandbox or an emulator on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod clusters;
mod command_line;
mod crashes;
mod dependencies;
#[path = "../../../eks/tests/plans/dry_run.rs"]
mod dry_run;
mod environments;
mod installed;
mod pauses;
mod properties;
mod released;
mod sandbox;
mod scaling;
#[path = "../../../eks/tests/plans/fields/schema.rs"]
mod schema;
mod stacks;
mod support;
mod workloads;
