//! What the AWS Load Balancer Controller needs. It may change only what carries its tag.

use serde_json::json;

use super::allow::{Allow, allow};

const ELB: &str = "elasticloadbalancing";
const TAG_IN_REQUEST: &str = "aws:RequestTag/elbv2.k8s.aws/cluster";
const TAG_ON_RESOURCE: &str = "aws:ResourceTag/elbv2.k8s.aws/cluster";
const SECURITY_GROUPS: &[&str] = &["ec2:*:*:security-group/*"];
const TARGET_GROUPS: &str = "elasticloadbalancing:*:*:targetgroup/*/*";
const BALANCERS_AND_TARGET_GROUPS: &[&str] = &[
    "elasticloadbalancing:*:*:loadbalancer/app/*/*",
    "elasticloadbalancing:*:*:loadbalancer/net/*/*",
    TARGET_GROUPS,
];

pub(super) fn statements() -> Vec<Allow> {
    let tagging = |allow: Allow| allow.when("Null", TAG_IN_REQUEST, "false");
    let tagged = |allow: Allow| allow.when("Null", TAG_ON_RESOURCE, "false");
    let keeping_the_tag = |allow: Allow| tagged(allow).when("Null", TAG_IN_REQUEST, "true");
    let ec2 = |actions| allow("ec2", actions);
    let elb = |actions| allow(ELB, actions);
    vec![
        allow("iam", "CreateServiceLinkedRole").when(
            "StringEquals",
            "iam:AWSServiceName",
            "elasticloadbalancing.amazonaws.com",
        ),
        reading(),
        protecting(),
        ec2("AuthorizeSecurityGroupIngress CreateSecurityGroup RevokeSecurityGroupIngress"),
        tagging(ec2("CreateTags").on(SECURITY_GROUPS)).when(
            "StringEquals",
            "ec2:CreateAction",
            "CreateSecurityGroup",
        ),
        keeping_the_tag(ec2("CreateTags DeleteTags").on(SECURITY_GROUPS)),
        tagged(ec2("DeleteSecurityGroup")),
        tagging(elb("CreateLoadBalancer CreateTargetGroup")),
        tagging(elb("AddTags").on(BALANCERS_AND_TARGET_GROUPS)).when(
            "StringEquals",
            "elasticloadbalancing:CreateAction",
            json!(["CreateLoadBalancer", "CreateTargetGroup"]),
        ),
        keeping_the_tag(elb("AddTags RemoveTags").on(BALANCERS_AND_TARGET_GROUPS)),
        tagged(elb("DeleteLoadBalancer DeleteTargetGroup ModifyCapacityReservation ModifyIpPools
             ModifyListenerAttributes ModifyLoadBalancerAttributes ModifyTargetGroup
             ModifyTargetGroupAttributes SetIpAddressType SetSecurityGroups SetSubnets")),
        elb("AddListenerCertificates CreateListener CreateRule DeleteListener DeleteRule
             ModifyListener ModifyRule RemoveListenerCertificates SetRulePriorities SetWebAcl"),
        elb("AddTags RemoveTags").on(&[
            "elasticloadbalancing:*:*:listener/app/*/*/*",
            "elasticloadbalancing:*:*:listener/net/*/*/*",
            "elasticloadbalancing:*:*:listener-rule/app/*/*/*",
            "elasticloadbalancing:*:*:listener-rule/net/*/*/*",
        ]),
        elb("DeregisterTargets RegisterTargets").on(&[TARGET_GROUPS]),
    ]
}

fn reading() -> Allow {
    allow("acm", "DescribeCertificate ListCertificates")
        .and("cognito-idp", "DescribeUserPoolClient")
        .and(
            "ec2",
            "DescribeAccountAttributes DescribeAddresses DescribeAvailabilityZones
             DescribeCoipPools DescribeInstances DescribeInternetGateways DescribeIpamPools
             DescribeNetworkInterfaces DescribeRouteTables DescribeSecurityGroups DescribeSubnets
             DescribeTags DescribeVpcPeeringConnections DescribeVpcs GetCoipPoolUsage
             GetSecurityGroupsForVpc",
        )
        .and(
            ELB,
            "DescribeCapacityReservation DescribeListenerAttributes DescribeListenerCertificates
             DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancers DescribeRules
             DescribeSSLPolicies DescribeTags DescribeTargetGroupAttributes DescribeTargetGroups
             DescribeTargetHealth DescribeTrustStores",
        )
        .and("iam", "GetServerCertificate ListServerCertificates")
}

fn protecting() -> Allow {
    let firewall = "AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource";
    allow("shield", "CreateProtection DeleteProtection DescribeProtection GetSubscriptionState")
        .and("waf-regional", firewall)
        .and("wafv2", firewall)
}
