//! The kind `KubernetesObjects`: plain manifests, by server-side apply.

pub mod apply;
pub mod inventory;
pub mod kind;
pub mod observe;
pub mod plan;
pub mod spec;
