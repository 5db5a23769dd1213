//! What the VPC CNI needs under IPv6, and what Karpenter's controller needs.

use serde_json::{Value, json};

use super::allow::{allow, document, list};

/// AWS has no managed policy for this.
pub fn ipv6_cni() -> Value {
    document(list(vec![
        allow(
            "ec2",
            "AssignIpv6Addresses DescribeInstances DescribeInstanceTypes DescribeNetworkInterfaces
             DescribeSecurityGroups DescribeSubnets DescribeTags",
        ),
        allow("ec2", "CreateTags").on(&["ec2:*:*:network-interface/*"]),
    ]))
}

/// The controller may change only what is tagged as the cluster's, and hand instances only
/// `node_role`, which is an ARN or a function that gives one.
pub fn karpenter(cluster: &str, node_role: Value) -> Vec<Value> {
    const EQUALS: &str = "StringEquals";
    let [is_owned, will_be_owned] = ["ResourceTag", "RequestTag"]
        .map(|kind| format!("aws:{kind}/kubernetes.io/cluster/{cluster}"));
    let statements = list(vec![
        allow(
            "ec2",
            "CreateFleet CreateLaunchTemplate DescribeAvailabilityZones
                 DescribeCapacityReservations DescribeImages DescribeInstances
                 DescribeInstanceTypeOfferings DescribeInstanceTypes DescribeLaunchTemplates
                 DescribeSecurityGroups DescribeSpotPriceHistory DescribeSubnets RunInstances",
        )
        .and("eks", "DescribeCluster")
        .and("iam", "GetInstanceProfile ListInstanceProfiles ListInstanceProfilesForRole")
        .and("pricing", "GetProducts"),
        allow("ssm", "GetParameter").on(&["ssm:*::parameter/aws/service/*"]),
        allow("ec2", "CreateTags").when(
            EQUALS,
            "ec2:CreateAction",
            json!(["CreateFleet", "CreateLaunchTemplate", "RunInstances"]),
        ),
        allow("ec2", "CreateTags DeleteLaunchTemplate TerminateInstances")
            .and(
                "iam",
                "AddRoleToInstanceProfile DeleteInstanceProfile RemoveRoleFromInstanceProfile
                 TagInstanceProfile",
            )
            .when(EQUALS, &is_owned, "owned"),
        // Older releases mark their launch templates only in this way.
        allow("ec2", "DeleteLaunchTemplate").when(
            EQUALS,
            "aws:ResourceTag/karpenter.k8s.aws/cluster",
            cluster,
        ),
        allow("iam", "CreateInstanceProfile").when(EQUALS, &will_be_owned, "owned"),
        allow("iam", "CreateServiceLinkedRole").when(
            EQUALS,
            "iam:AWSServiceName",
            "spot.amazonaws.com",
        ),
    ]);
    let pass = json!({"Effect": "Allow", "Action": ["iam:PassRole"], "Resource": node_role});
    statements.as_array().into_iter().flatten().cloned().chain([pass]).collect()
}
