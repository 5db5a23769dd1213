//! The roles, policies and keys that the files name, each with its field.

use keelctl_manifest::FieldPath;

use super::subject::Subject;
use crate::access::spec::AccessPolicy;
use crate::iam::RoleSpec;
use crate::item::list::filled;
use crate::lookups::can_look_up;
use crate::nodegroup::spec::NodeGroup;
use crate::pod_roles::spec::PodIdentity;
use crate::{Cluster, ClusterConfig};

/// What a name stands for, and what AWS demands of that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A role or user that has to exist.
    Principal,
    /// A role or user that AWS takes unseen. It may be made later.
    Mentioned,
    /// A role that is handed to this service.
    PassedTo(&'static str),
    Policy,
    AccessPolicy,
    Key,
    /// The name of a role that a stack makes.
    RoleName,
}

const OF_PODS: Kind = Kind::PassedTo("pods.eks");
const OF_FARGATE: Kind = Kind::PassedTo("eks-fargate-pods");
pub const OF_NODES: Kind = Kind::PassedTo("ec2");

pub struct Named {
    pub path: FieldPath,
    pub kind: Kind,
    pub text: String,
}

impl Named {
    /// Those of the kinds that `is_wanted` picks, which the plan sends for the first time.
    pub fn due(subject: &Subject, is_wanted: fn(Kind) -> bool) -> Vec<Self> {
        let mut all = Self::all(subject.cx.cluster);
        all.retain(|it| is_wanted(it.kind) && can_look_up(&it.text) && subject.sends(&it.text));
        all
    }

    pub fn all(cluster: &Cluster) -> Vec<Self> {
        let mut names = Names(Vec::new());
        names.control_plane(&cluster.config);
        names.items(&cluster.config);
        for (path, group) in cluster.groups() {
            names.group(&path, group, keelctl_aws::partition(cluster.region()));
        }
        names.0
    }
}

struct Names(Vec<Named>);

impl Names {
    fn add(&mut self, path: FieldPath, kind: Kind, text: Option<&str>) {
        self.0.extend(text.map(|text| Named { path, kind, text: text.to_owned() }));
    }

    fn control_plane(&mut self, config: &ClusterConfig) {
        let iam = config.iam.clone().unwrap_or_default();
        let auto = config.auto_mode_config.clone().unwrap_or_default();
        let key = config.secrets_encryption.as_ref().and_then(|it| it.key_arn.clone());
        for (path, kind, text) in [
            ("iam.serviceRoleARN", Kind::PassedTo("eks"), iam.service_role_arn),
            (
                "iam.serviceRolePermissionsBoundary",
                Kind::Policy,
                iam.service_role_permissions_boundary,
            ),
            ("iam.fargatePodExecutionRoleARN", OF_FARGATE, iam.fargate_pod_execution_role_arn),
            (
                "iam.fargatePodExecutionRolePermissionsBoundary",
                Kind::Policy,
                iam.fargate_pod_execution_role_permissions_boundary,
            ),
            ("autoModeConfig.nodeRoleARN", OF_NODES, auto.node_role_arn),
            ("autoModeConfig.permissionsBoundaryARN", Kind::Policy, auto.permissions_boundary_arn),
            ("secretsEncryption.keyARN", Kind::Key, key),
        ] {
            self.add(FieldPath::dotted(path), kind, filled(&text));
        }
    }

    fn items(&mut self, config: &ClusterConfig) {
        for (path, it) in config.service_accounts().with_paths() {
            self.role(&path, &it.role(), Kind::Mentioned);
        }
        for (path, it) in config.pod_identities().with_paths() {
            self.pod_identity(&path, it);
        }
        for (path, addon) in config.addons().with_paths() {
            self.role(&path, &addon.role(), Kind::Mentioned);
            for (index, it) in addon.identities().iter().enumerate() {
                self.pod_identity(&path.key("podIdentityAssociations").index(index), it);
            }
        }
        for (path, it) in config.access_entries().with_paths() {
            self.add(path.key("principalARN"), Kind::Principal, Some(&it.principal_arn));
            self.access_policies(&path, &it.access_policies);
        }
        for (path, it) in config.mappings().with_paths() {
            self.add(path.key("arn"), Kind::Mentioned, filled(&it.arn));
        }
        for (path, it) in config.fargate_profiles().with_paths() {
            self.add(
                path.key("podExecutionRoleARN"),
                OF_FARGATE,
                filled(&it.pod_execution_role_arn),
            );
        }
        for (path, it) in config.capabilities().with_paths() {
            self.role(&path, &it.role(), Kind::PassedTo("capabilities.eks"));
            self.access_policies(&path, &it.access_policies);
        }
    }

    fn role(&mut self, item: &FieldPath, role: &RoleSpec, own: Kind) {
        if role.own.is_some() {
            return self.add(item.key(role.keys.own), own, role.own);
        }
        self.add(item.key("roleName"), Kind::RoleName, role.name);
        self.add(item.key(role.keys.boundary), Kind::Policy, role.boundary);
        for (index, arn) in role.managed.iter().enumerate() {
            self.add(item.key(role.keys.managed).index(index), Kind::Policy, Some(arn));
        }
    }

    fn pod_identity(&mut self, item: &FieldPath, identity: &PodIdentity) {
        self.role(item, &identity.role(), OF_PODS);
        self.add(item.key("targetRoleARN"), Kind::Mentioned, filled(&identity.target_role_arn));
    }

    fn access_policies(&mut self, item: &FieldPath, policies: &Option<Vec<AccessPolicy>>) {
        for (index, policy) in policies.iter().flatten().enumerate() {
            let path = item.key("accessPolicies").index(index).key("policyARN");
            self.add(path, Kind::AccessPolicy, Some(&policy.policy_arn));
        }
    }

    fn group(&mut self, path: &FieldPath, group: &NodeGroup, partition: &str) {
        let (iam, at) = (group.iam(), path.key("iam"));
        self.add(at.key("instanceRoleARN"), OF_NODES, filled(&iam.instance_role_arn));
        self.add(at.key("instanceRoleName"), Kind::RoleName, filled(&iam.instance_role_name));
        let boundary = filled(&iam.instance_role_permissions_boundary);
        self.add(at.key("instanceRolePermissionsBoundary"), Kind::Policy, boundary);
        for (index, arn) in iam.attach_policy_arns.iter().flatten().enumerate() {
            // A group's template has AWS's policies in the cluster's own partition.
            let of_aws = arn.split_once(":iam::aws:policy/");
            let moved = of_aws.map(|(_, name)| format!("arn:{partition}:iam::aws:policy/{name}"));
            let arn = moved.as_ref().unwrap_or(arn);
            self.add(at.key("attachPolicyARNs").index(index), Kind::Policy, Some(arn));
        }
        self.add(path.key("volumeKmsKeyID"), Kind::Key, filled(&group.volume_kms_key_id));
        for (index, volume) in group.additional_volumes.iter().flatten().enumerate() {
            let path = path.key("additionalVolumes").index(index).key("volumeKmsKeyID");
            self.add(path, Kind::Key, filled(&volume.volume_kms_key_id));
        }
    }
}
