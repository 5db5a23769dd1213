//! EKS clusters from eksctl's `ClusterConfig`.
//!
//! Each thing that a user names, such as `control_plane`, `network` or `nodegroup`, is a folder with
//! its own spec, model, observation, plan and operations. The root modules `spec`, `observe`, `plan`
//! and `apply` put those together, and `plan` is the place to start reading.
//!
//! Internal to keelctl: its interface may change in any release.

mod access;
mod addon;
mod adoption;
mod apply;
mod attributes;
mod capability;
mod context;
mod control_plane;
mod destroy;
mod draft;
mod dropped_karpenter;
mod eks_update;
mod empty_stacks;
mod engine;
mod export;
mod fargate;
mod gitops;
mod gitops_marks;
mod iam;
mod installs;
mod item;
mod item_stack;
mod karpenter;
mod kind;
mod kube_access;
mod kube_objects;
mod live;
mod lock;
mod lookups;
mod marks;
mod named;
mod names;
mod network;
mod nodegroup;
mod observe;
mod options;
mod plan;
mod pod_roles;
mod preflight;
mod protection;
mod review;
mod role_drift;
mod role_stack;
mod sdk;
mod secrets;
mod serde_pairs;
mod spec;
mod stacks;
mod status;
mod template;
mod upgrade;
mod users;
mod values;
mod version;

pub use apply::Op;
pub use attributes::{ATTRIBUTES, attributes};
pub use engine::Engine;
pub use export::Exported;
pub use gitops::bootstrap::FluxBootstrap;
pub use gitops_marks::controller_of;
pub use karpenter::chart::KarpenterChart;
pub use kind::EksKind;
pub use kube_access::{Access, Connection};
pub use kube_objects::make_namespace;
pub use named::{GroupVerb, NamedGroup};
pub use observe::Observed;
pub use options::Options;
pub use preflight::Claims;
pub use secrets::seems_secret;
pub use spec::cluster::ClusterConfig;
pub use spec::{Cluster, KIND};
pub use status::{AddonStatus, ClusterStatus, GroupStatus};
pub use users::{Removal, User, Users, Wanted};

// The types that nearly every feature uses.
use context::{Context, ItemContext};
use control_plane::planned::PlannedCluster;
use draft::Draft;
use live::cluster::Live;
use live::eks::ControlPlane;
use spec::check::Checker;
use spec::edit::Edit;
use version::Version;
