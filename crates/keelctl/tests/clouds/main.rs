//! The `Cluster` kind through the real binary, OpenTofu, Terraform, providers and kube-apiserver.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod aks;
#[path = "../common/apiserver.rs"]
mod apiserver;
mod fakes;
mod files;
mod gardener;
mod gke;
mod module;
mod module_pools;
#[allow(dead_code, reason = "the cli tests use the rest")]
#[path = "../common/needs.rs"]
mod needs;
mod released;
mod rig;
