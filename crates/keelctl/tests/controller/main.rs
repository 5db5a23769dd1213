//! `keelctl controller` against a real kube-apiserver with Flux's real CRDs, as the service account
//! of `deploy/base`. The tests play Flux's source and notification controllers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../common/apiserver.rs"]
mod apiserver;
#[allow(dead_code, unused_imports, reason = "the cli tests use the rest")]
#[path = "../cli/support/mod.rs"]
mod support;

mod agreement;
mod crashes;
mod deploy;
mod drop_in;
mod failures;
mod lifecycle;
mod released;
mod rig;
mod safety;
mod sources;
mod values;
