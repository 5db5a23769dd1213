//! The roles that pods assume: through the cluster's IAM OIDC provider, for `iam.serviceAccounts`,
//! or through EKS Pod Identity, for `iam.podIdentityAssociations`.
pub mod apply;
pub mod check;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
