//! The planner, in process: from a recorded `Observed` and a `ClusterConfig` to a plan.
//!
//! `clouds` lists what the recordings hold. Every plan is linted, and most are compared with a
//! snapshot. After a test or `Observed` has changed, `scripts/record-plans` records them again.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod support;

mod access;
mod addon;
mod clouds;
mod control_plane;
mod create;
mod drift;
mod dry_run;
mod eksctl_files;
mod fields;
mod network;
mod nodegroup;
mod pod_roles;
mod upgrade;
mod validation;
mod workloads;
