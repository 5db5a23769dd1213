//! Resource types. To add some, write a module with a `KINDS` list and name it in [`kind`].

mod autoscaling;
mod ec2_compute;
mod ec2_links;
mod ec2_network;
mod eks_cluster;
mod eks_compute;
mod eks_subresources;
mod elb;
pub mod handler;
mod iam;
pub mod lambda;
pub mod nested;
mod storage;
mod trust;

use self::handler::Kind;
use crate::error::{ApiError, Result};

/// The properties that make a template need `CAPABILITY_NAMED_IAM`.
pub const IAM_NAMES: [&str; 3] = ["RoleName", "ManagedPolicyName", "InstanceProfileName"];

pub fn kind(name: &str) -> Result<&'static Kind> {
    let all = [
        autoscaling::KINDS,
        elb::KINDS,
        ec2_network::KINDS,
        ec2_links::KINDS,
        trust::KINDS,
        ec2_compute::KINDS,
        eks_subresources::KINDS,
        eks_cluster::KINDS,
        eks_compute::KINDS,
        iam::KINDS,
        lambda::KINDS,
        nested::KINDS,
        storage::KINDS,
    ];
    let found = all.into_iter().flatten().find(|kind| kind.name == name);
    found.ok_or_else(|| {
        ApiError::validation(format!(
            "Template format error: Unrecognized resource types: [{name}]"
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::services::cloudformation::state::Recreation;

    #[test]
    fn a_create_only_member_replaces_and_its_sibling_does_not() {
        let cluster = kind("AWS::EKS::Cluster").unwrap();
        let access = |mode, admin| json!({"AccessConfig": {"AuthenticationMode": mode, "BootstrapClusterCreatorAdminPermissions": admin}});
        assert_eq!(
            cluster.recreation(&access("CONFIG_MAP", true), &access("API", true)),
            Recreation::Never
        );
        assert_eq!(
            cluster.recreation(&access("API", true), &access("API", false)),
            Recreation::Always
        );
    }

    #[test]
    fn validation_reaches_into_lists() {
        let data = json!({"LaunchTemplateData": {"BlockDeviceMappings": [{"Ebs": {"Size": 1}}]}});
        let message =
            kind("AWS::EC2::LaunchTemplate").unwrap().validate(&data).unwrap_err().message;
        assert!(
            message.contains("#/LaunchTemplateData/BlockDeviceMappings/Ebs: extraneous key [Size]"),
            "{message}"
        );
    }
}
