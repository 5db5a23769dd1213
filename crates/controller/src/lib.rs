//! The Kubernetes controller for `CloudFormationStack`.
//!
//! Internal to keelctl: its interface may change in any release.
