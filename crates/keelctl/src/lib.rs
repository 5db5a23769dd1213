//! `plan` and `apply` for Kubernetes clusters and the cloud resources under them, as a library.
//!
//! Read files into [`Manifests`], then have a [`Session`] plan, apply, destroy or report on them.
//! An [`Operator`] reviews each plan and receives progress [`Event`]s; [`Unattended`] is one that
//! asks nobody. The safety rules hold whatever the operator says: a plan with a [`Refusal`] is never
//! applied, and a [`Loss`] needs [`Consent`] by address.
//!
//! ```no_run
//! use keelctl::{Manifests, PlanOptions, Session, Settings, Unattended};
//!
//! # async fn example() -> Result<(), keelctl::Error> {
//! let settings = Settings::default();
//! let manifests = Manifests::load(&["cluster.yaml"], &settings)?;
//! let session = Session::new(settings);
//! for change in session.plan(&manifests, &PlanOptions::default()).await?.changes() {
//!     println!("{:?} {}", change.action, change.address);
//! }
//! session.apply(&manifests, &PlanOptions::default(), &mut Unattended::default()).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Structs here may gain fields and enums may gain variants in any release.

#![warn(missing_docs)]

mod cli;

pub use keelctl_asg::Status as AutoScalingGroupStatus;
pub use keelctl_cluster::{PoolStatus, Status as OtherClusterStatus};
pub use keelctl_eks::{AddonStatus, ClusterStatus, GroupStatus};
pub use keelctl_kind::{PlanOptions, Settings};
pub use keelctl_manifest::{Location, Problem, Problems};
pub use keelctl_plan::{
    Action, Address, Amount, Change, Consent, Event, Failure, FailureKind, Fate, FieldChange, Loss,
    Notice, NoticeKind, Progress, Refusal, Section, Silent, StepId, StepInfo, Stop, Target,
};
pub use keelctl_session::{
    Applied, Error, Inputs, Manifests, Operator, Plan, Session, Status, Unattended,
};
pub use keelctl_stack::StackStatus;
pub use keelctl_workloads::WorkloadStatus;

#[doc(hidden)]
pub use self::cli::run_command_line;
