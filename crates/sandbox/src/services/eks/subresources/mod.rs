//! The resources that belong to a cluster, other than its node groups and add-ons.

pub mod access;
pub mod capability;
pub mod fargate;
pub mod pod_identity;
pub mod provider;

use serde_json::Value;

use super::state::Cluster;
use crate::error::{ApiError, Result};
use crate::services::quotas;
use crate::wire::Route;
use crate::world::Cx;

#[rustfmt::skip]
pub const ROUTES: &[Route] = &[
    ("POST", "/clusters/{clusterName}/access-entries", "CreateAccessEntry"),
    ("GET", "/clusters/{clusterName}/access-entries", "ListAccessEntries"),
    ("GET", "/clusters/{clusterName}/access-entries/{principalArn}", "DescribeAccessEntry"),
    ("POST", "/clusters/{clusterName}/access-entries/{principalArn}", "UpdateAccessEntry"),
    ("DELETE", "/clusters/{clusterName}/access-entries/{principalArn}", "DeleteAccessEntry"),
    ("GET", "/clusters/{clusterName}/access-entries/{principalArn}/access-policies", "ListAssociatedAccessPolicies"),
    ("POST", "/clusters/{clusterName}/access-entries/{principalArn}/access-policies", "AssociateAccessPolicy"),
    ("DELETE", "/clusters/{clusterName}/access-entries/{principalArn}/access-policies/{policyArn}", "DisassociateAccessPolicy"),
    ("POST", "/clusters/{clusterName}/pod-identity-associations", "CreatePodIdentityAssociation"),
    ("GET", "/clusters/{clusterName}/pod-identity-associations", "ListPodIdentityAssociations"),
    ("GET", "/clusters/{clusterName}/pod-identity-associations/{associationId}", "DescribePodIdentityAssociation"),
    ("POST", "/clusters/{clusterName}/pod-identity-associations/{associationId}", "UpdatePodIdentityAssociation"),
    ("DELETE", "/clusters/{clusterName}/pod-identity-associations/{associationId}", "DeletePodIdentityAssociation"),
    ("POST", "/clusters/{clusterName}/fargate-profiles", "CreateFargateProfile"),
    ("GET", "/clusters/{clusterName}/fargate-profiles", "ListFargateProfiles"),
    ("GET", "/clusters/{clusterName}/fargate-profiles/{fargateProfileName}", "DescribeFargateProfile"),
    ("DELETE", "/clusters/{clusterName}/fargate-profiles/{fargateProfileName}", "DeleteFargateProfile"),
    ("GET", "/clusters/{clusterName}/identity-provider-configs", "ListIdentityProviderConfigs"),
    ("POST", "/clusters/{clusterName}/identity-provider-configs/associate", "AssociateIdentityProviderConfig"),
    ("POST", "/clusters/{clusterName}/identity-provider-configs/describe", "DescribeIdentityProviderConfig"),
    ("POST", "/clusters/{clusterName}/identity-provider-configs/disassociate", "DisassociateIdentityProviderConfig"),
    ("POST", "/clusters/{clusterName}/capabilities", "CreateCapability"),
    ("GET", "/clusters/{clusterName}/capabilities", "ListCapabilities"),
    ("GET", "/clusters/{clusterName}/capabilities/{capabilityName}", "DescribeCapability"),
    ("POST", "/clusters/{clusterName}/capabilities/{capabilityName}", "UpdateCapability"),
    ("DELETE", "/clusters/{clusterName}/capabilities/{capabilityName}", "DeleteCapability"),
];

pub fn handle(cx: &mut Cx, cluster: &mut Cluster, action: &str, input: &Value) -> Result<Value> {
    let handler = match action {
        _ if action.contains("Access") => access::handle,
        _ if action.contains("PodIdentity") => pod_identity::handle,
        _ if action.contains("Fargate") => fargate::handle,
        _ if action.contains("IdentityProvider") => provider::handle,
        _ if action.contains("Capabilit") => capability::handle,
        _ => return Err(ApiError::unknown_action(action)),
    };
    if !action.starts_with("List") && !action.starts_with("De") {
        cluster.check_up()?;
    }
    if action == "CreateFargateProfile" {
        quotas::PROFILES.check(cx, cluster.subresources.profiles.len() + 1)?;
    }
    handler(cx, cluster, action, input)
}

pub fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    fargate::tick(cx, cluster) | capability::tick(cx, cluster) | access::tick(cx, cluster)
}
