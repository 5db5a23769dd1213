//! Plans the OIDC provider, the service accounts and the pod identities.
pub mod inherited;
pub mod oidc;
pub mod pod_identities;
pub mod service_accounts;
