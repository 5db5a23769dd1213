//! The logical IDs and output names in a node group's stack. They are eksctl's, so that either
//! tool can work on a stack that the other made.

use serde_json::Value;

use crate::nodegroup::spec::GroupKind;
use crate::template::read;

/// A managed group's `AWS::EKS::Nodegroup`.
pub const GROUP: &str = "ManagedNodeGroup";
/// A self-managed group's Auto Scaling group.
pub const SCALING_GROUP: &str = "NodeGroup";
pub const NODE_ROLE: &str = "NodeInstanceRole";
pub const NODE_PROFILE: &str = "NodeInstanceProfile";
pub const ACCESS_ENTRY: &str = "AccessEntry";
pub const PLACEMENT_GROUP: &str = "NodeGroupPlacementGroup";
/// A managed group's security group, which is for SSH alone.
pub const SSH_GROUP: &str = "SSH";
/// A self-managed group's security group.
pub const NODE_SECURITY_GROUP: &str = "SG";
pub const EFA_GROUP: &str = "EFASG";
pub const EGRESS_RULE: &str = "EgressInterCluster";

/// Only a self-managed group's stack has this output and the next.
pub const NODE_ROLE_OUTPUT: &str = "InstanceRoleARN";
pub const PROFILE_OUTPUT: &str = "InstanceProfileARN";
/// The launch template's version as the last update left it. Nodes on an older one are due to roll.
pub const LAUNCH_VERSION_OUTPUT: &str = "LaunchTemplateVersion";

/// The resource that is the group itself.
pub fn group_id(kind: GroupKind) -> &'static str {
    match kind {
        GroupKind::Managed => GROUP,
        GroupKind::SelfManaged => SCALING_GROUP,
    }
}

pub const fn launch_template_id(kind: GroupKind) -> &'static str {
    match kind {
        GroupKind::Managed => "LaunchTemplate",
        GroupKind::SelfManaged => "NodeGroupLaunchTemplate",
    }
}

pub fn kind_of(template: &Value) -> GroupKind {
    if read::has(template, SCALING_GROUP) { GroupKind::SelfManaged } else { GroupKind::Managed }
}

/// Whether a resource is simply part of the group, so that removing the group covers its loss.
pub fn is_own_group_resource(id: &str) -> bool {
    let security_groups = [SSH_GROUP, NODE_SECURITY_GROUP, EFA_GROUP];
    let is_of = |kind| [group_id(kind), launch_template_id(kind)].contains(&id);
    [NODE_ROLE, NODE_PROFILE, ACCESS_ENTRY, PLACEMENT_GROUP].contains(&id)
        || security_groups.contains(&id)
        || GroupKind::BOTH.into_iter().any(is_of)
}
