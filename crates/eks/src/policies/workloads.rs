//! What the VPC CNI needs under IPv6, and what Karpenter's controller needs.

use serde_json::{Value, json};

use super::statements::{allow, list};

/// AWS has no managed policy for this.
pub fn ipv6_cni() -> Value {
    super::document(list(vec![
        allow(&[(
            "ec2",
            "AssignIpv6Addresses DescribeInstances DescribeInstanceTypes DescribeNetworkInterfaces
             DescribeSecurityGroups DescribeSubnets DescribeTags",
        )]),
        allow(&[("ec2", "CreateTags")]).on(&["ec2:*:*:network-interface/*"]),
    ]))
}

/// The controller may hand instances only `node_role`, which is an ARN or a function that gives one.
pub fn karpenter(node_role: Value) -> Vec<Value> {
    let statements = list(vec![
        allow(&[
            (
                "ec2",
                "CreateFleet CreateLaunchTemplate CreateTags DeleteLaunchTemplate
                 DescribeAvailabilityZones DescribeCapacityReservations DescribeImages
                 DescribeInstances DescribeInstanceTypeOfferings DescribeInstanceTypes
                 DescribeLaunchTemplates DescribeSecurityGroups DescribeSpotPriceHistory
                 DescribeSubnets RunInstances TerminateInstances",
            ),
            ("eks", "DescribeCluster"),
            ("pricing", "GetProducts"),
            ("ssm", "GetParameter"),
        ]),
        allow(&[(
            "iam",
            "AddRoleToInstanceProfile CreateInstanceProfile CreateServiceLinkedRole
             DeleteInstanceProfile GetInstanceProfile ListInstanceProfiles
             ListInstanceProfilesForRole RemoveRoleFromInstanceProfile TagInstanceProfile",
        )]),
    ]);
    let pass = json!({"Effect": "Allow", "Action": ["iam:PassRole"], "Resource": node_role});
    statements.as_array().into_iter().flatten().cloned().chain([pass]).collect()
}
