//! From the file and what was observed to changes and steps.

pub mod oidc;
pub mod pod_identities;
pub mod service_accounts;
