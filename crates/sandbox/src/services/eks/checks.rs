//! The checks that several kinds of resource share.

use super::errors::bad_parameter;
use crate::error::{Result, refuse};
use crate::fields::Tags;
use crate::world::Cx;

pub fn check_name(what: &str, name: &str, longest: usize) -> Result<()> {
    let legal = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !legal || name.len() > longest {
        bad_parameter!(
            "The {what} name '{name}' is not valid. It must match ^[0-9A-Za-z][A-Za-z0-9\\-_]*$ and have at most {longest} characters"
        );
    }
    Ok(())
}

pub fn check_tags(tags: Tags) -> Result<Tags> {
    if tags.keys().filter(|key| !key.starts_with("aws:")).count() > 50 {
        bad_parameter!("A resource can have at most 50 tags");
    }
    if tags.iter().any(|(key, value)| {
        !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256
    }) {
        bad_parameter!("Tag keys must have 1 to 128 characters, and values at most 256");
    }
    Ok(tags)
}

/// EKS assumes such a role, so it has to be in this account and trust `service`.
pub fn check_role(cx: &Cx, arn: &str, service: &str) -> Result<()> {
    if !arn.contains(&format!(":{}:", cx.region.account)) {
        refuse!(403 "AccessDeniedException", "Cross-account pass role is not allowed.");
    }
    let role = cx
        .iam
        .role_by_arn(arn)
        .filter(|_| service == "capabilities.eks" || !cx.faults.hides_role());
    match (service, role) {
        (_, Some(role)) if role.trusts(service) => Ok(()),
        ("eks-fargate-pods", _) => bad_parameter!(
            "Misconfigured PodExecutionRole Trust Policy; Please add the {service}.amazonaws.com Service Principal"
        ),
        (_, None) => bad_parameter!("Role provided in the request does not exist."),
        _ => bad_parameter!(
            "Trust policy of the role provided is invalid: it does not trust {service}.amazonaws.com"
        ),
    }
}
