//! The statements of the ready-made policies, from the permissions that each project documents.

use serde_json::Value;

use super::allow::{Allow, allow, list};
use super::load_balancer;

/// The statements of the policy with this logical ID.
pub(super) fn of(id: &str) -> Option<Value> {
    Some(list(match id {
        "PolicyAWSLoadBalancerController" => load_balancer::statements(),
        "PolicyAutoScaling" => cluster_autoscaler(),
        "PolicyAppMesh" => app_mesh("appmesh"),
        "PolicyAppMeshPreview" => app_mesh("appmesh-preview"),
        "PolicyCertManagerChangeSet" | "PolicyExternalDNSChangeSet" => {
            vec![allow("route53", "ChangeResourceRecordSets").on(&["route53:::hostedzone/*"])]
        }
        "PolicyCertManagerGetChange" => {
            vec![allow("route53", "GetChange").on(&["route53:::change/*"])]
        }
        "PolicyCertManagerHostedZones" => {
            vec![allow("route53", "ListHostedZonesByName ListResourceRecordSets")]
        }
        "PolicyExternalDNSHostedZones" => vec![allow(
            "route53",
            "ListHostedZones ListResourceRecordSets ListTagsForResource ListTagsForResources",
        )],
        "PolicyEFS" => vec![allow("elasticfilesystem", "*")],
        "PolicyEFSEC2" => vec![allow(
            "ec2",
            "CreateNetworkInterface DeleteNetworkInterface DescribeNetworkInterfaceAttribute
             DescribeNetworkInterfaces DescribeSubnets ModifyNetworkInterfaceAttribute",
        )],
        "PolicyEFSCSIController" => efs_driver(),
        "PolicyFSX" => vec![allow("fsx", "*")],
        "PolicyServiceLinkRole" => vec![
            allow("iam", "AttachRolePolicy CreateServiceLinkedRole PutRolePolicy")
                .on(&["iam::*:role/aws-service-role/*"]),
        ],
        "PolicyXRay" => vec![allow(
            "xray",
            "GetSamplingRules GetSamplingStatisticSummaries GetSamplingTargets
             PutTelemetryRecords PutTraceSegments",
        )],
        _ => return None,
    }))
}

fn cluster_autoscaler() -> Vec<Allow> {
    vec![
        allow(
            "autoscaling",
            "DescribeAutoScalingGroups DescribeAutoScalingInstances DescribeLaunchConfigurations
             DescribeScalingActivities DescribeTags SetDesiredCapacity
             TerminateInstanceInAutoScalingGroup",
        )
        .and(
            "ec2",
            "DescribeImages DescribeInstanceTypes DescribeLaunchTemplateVersions
             GetInstanceTypesFromInstanceRequirements",
        )
        .and("eks", "DescribeNodegroup"),
    ]
}

fn app_mesh(service: &str) -> Vec<Allow> {
    vec![allow(service, "*").and("route53", "ChangeResourceRecordSets CreateHealthCheck DeleteHealthCheck GetHealthCheck
             UpdateHealthCheck").and("servicediscovery", "CreateService DeleteService DeregisterInstance GetInstance GetInstancesHealthStatus
             GetOperation GetService ListInstances ListNamespaces ListServices RegisterInstance
             UpdateInstanceCustomHealthStatus")]
}

fn efs_driver() -> Vec<Allow> {
    let efs = |actions| allow("elasticfilesystem", actions);
    vec![
        efs("DescribeAccessPoints DescribeFileSystems"),
        efs("CreateAccessPoint TagResource").when(
            "StringLike",
            "aws:RequestTag/efs.csi.aws.com/cluster",
            "true",
        ),
        efs("DeleteAccessPoint").when(
            "StringLike",
            "aws:ResourceTag/efs.csi.aws.com/cluster",
            "true",
        ),
    ]
}
