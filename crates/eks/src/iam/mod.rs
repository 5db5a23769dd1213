//! What all features need of IAM: ARNs, the description of a role in the files, and policies.
pub mod arn;
pub mod check;
pub mod observe;
pub mod policies;
pub mod spec;
pub mod template;

pub use self::arn::{Arn, name_in_arn, principal};
pub use self::check::{IAM_NAME, iam_arn, item_role, statements};
pub use self::observe::{PolicyHolders, policies_of};
pub use self::policies::{AddonPolicies, WellKnownPolicies, managed_arn, ready_made};
pub use self::spec::{PolicyDocument, RoleKeys, RoleSpec};
pub use self::template::{ec2_service, policy_arn};
