//! EKS clusters from eksctl's `ClusterConfig`: spec, observe, plan, apply.
//!
//! Internal to keelctl: its interface may change in any release.

mod access;
mod addon;
mod apply;
mod attached;
mod capability;
mod context;
mod control_plane;
mod destroy;
mod draft;
mod eks_update;
mod engine;
mod export;
mod fargate;
mod iam;
mod inside;
mod karpenter;
mod kind;
mod kube_access;
mod live;
mod lock;
mod marks;
mod names;
mod network;
mod nodegroup;
mod observe;
mod options;
mod plan;
mod pod_roles;
mod protection;
mod sdk;
mod secrets;
mod serde_pairs;
mod settle;
mod spec;
mod stacks;
mod status;
mod template;
mod upgrade;
mod users;
mod values;
mod version;

pub use apply::Op;
pub use engine::Engine;
pub use export::Exported;
pub use kind::EksKind;
pub use kube_access::Access;
pub use observe::Observed;
pub use options::Options;
pub use spec::cluster::ClusterConfig;
pub use spec::{Cluster, KIND};
pub use status::{AddonStatus, ClusterStatus, GroupStatus};
pub use users::{Removal, User, Users, Wanted};
