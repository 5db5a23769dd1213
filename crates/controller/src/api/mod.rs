//! The `CloudFormationStack` resource, as Kubernetes holds it.

mod crd;
mod object;
mod status;

pub use self::crd::crd_yaml;
pub(crate) use self::object::{ADOPT, APPROVE, FINALIZER, Key, Requested, StackObject};
pub(crate) use self::status::{
    DRIFTED, DriftReport, DriftedResource, PendingChange, PendingPlan, Reason, State, Status, now,
};

pub(crate) const GROUP: &str = "cloudformation.contrib.fluxcd.io";
const VERSION: &str = "v1alpha1";
pub(crate) const KIND: &str = keelctl_stack::KIND.kind;
const PLURAL: &str = "cloudformationstacks";
