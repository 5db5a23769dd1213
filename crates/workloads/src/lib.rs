//! What runs on a cluster: the kinds `HelmRelease` and `KubernetesObjects`, and the chart and the
//! bootstrap that a `ClusterConfig` asks for with `karpenter` and `gitops`.
//!
//! `release` and `objects` each have their own spec, observation, planner and steps. `helm` is the
//! program and its records, and the other modules are what the kinds share.
//!
//! Internal to keelctl: its interface may change in any release.

mod cluster;
mod fields;
mod flux;
mod helm;
mod host;
mod hosts;
mod karpenter;
mod kube;
mod lease;
mod losses;
mod object;
mod objects;
mod op;
mod readiness;
mod release;
mod sections;
mod status;
mod ties;
mod undeclared;
mod workloads;

pub use cluster::Clusters;
pub use objects::kind::ObjectsKind;
pub use objects::spec::ObjectSet;
pub use op::Op;
pub use release::kind::ReleaseKind;
pub use release::spec::Release;
pub use status::WorkloadStatus;
pub use workloads::Workloads;

/// The fields that name files whose strings may hold references, each with its kind.
pub const INCLUDING_FIELDS: [(keelctl_manifest::DocumentType, &str); 2] =
    [(release::spec::KIND, "spec.valuesFiles"), (objects::spec::KIND, "spec.paths")];
