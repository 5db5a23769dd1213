//! A destroy finishes, whatever the cluster's own software left in the VPC.

use serde_json::{Value, json};

use super::{HEAD, WEB, instances, live};
use crate::support::{Cloud, eventually};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const OURS: (&str, &str) = ("cluster.k8s.amazonaws.com/name", "shop");

fn control_plane(cloud: &Cloud) -> Value {
    cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"]["resourcesVpcConfig"].take()
}

fn text_of(xml: &str, name: &str) -> String {
    xml.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned()
}

/// A call of EC2 that makes a thing with tags.
fn create(
    cloud: &Cloud,
    (action, kind): (&str, &str),
    fields: &[(&str, &str)],
    tags: &[(&str, &str)],
) -> String {
    let tags = tags.iter().zip(1..).flat_map(|((key, value), number)| {
        [("Key", *key), ("Value", *value)]
            .map(|(part, text)| (format!("TagSpecification.1.Tag.{number}.{part}"), text))
    });
    let tags: Vec<_> = tags.chain([("TagSpecification.1.ResourceType".to_owned(), kind)]).collect();
    let all: Vec<_> = tags
        .iter()
        .map(|(key, value)| (key.as_str(), *value))
        .chain(fields.iter().copied())
        .collect();
    cloud.query("ec2", action, &all)
}

/// An interface in the subnet and the security groups of the first node.
fn interface(cloud: &Cloud, description: &str, tags: &[(&str, &str)]) -> String {
    let node = cloud.all("EC2::Instance").remove(0);
    let groups = node["SecurityGroupIds"].as_array().unwrap().iter().zip(1..);
    let groups: Vec<_> = groups
        .map(|(id, number)| (format!("SecurityGroupId.{number}"), id.as_str().unwrap()))
        .collect();
    let mut fields =
        vec![("SubnetId", node["SubnetId"].as_str().unwrap()), ("Description", description)];
    fields.extend(groups.iter().map(|(key, id)| (key.as_str(), *id)));
    text_of(
        &create(cloud, ("CreateNetworkInterface", "network-interface"), &fields, tags),
        "networkInterfaceId",
    )
}

/// A node group with a security group of its own stack's.
fn with_ssh() -> Cloud {
    live(&format!("{WEB}    ssh: {{allow: true, publicKey: '{}'}}\n", super::KEY))
}

fn position(writes: &[String], start: &str) -> usize {
    writes
        .iter()
        .position(|it| it.starts_with(start))
        .unwrap_or_else(|| panic!("no {start} in {writes:#?}"))
}

#[test]
fn leaked_interfaces_go_also_those_that_come_loose_with_the_nodes() {
    let cloud = with_ssh();
    let (leaked, later) =
        (interface(&cloud, "aws-K8S-i-0a", &[]), interface(&cloud, "aws-K8S-i-0b", &[OURS]));
    let attachment = [
        ("NetworkInterfaceId", &*later),
        ("InstanceId", &instances(&cloud)[0]),
        ("DeviceIndex", "1"),
    ];
    cloud.query("ec2", "AttachNetworkInterface", &attachment);
    let plan = cloud.without_writes(|| cloud.run("destroy -f it.yaml --dry-run").ok());
    plan.says(&format!("- interface/{leaked}")).never_says(&later);

    cloud.is_destroyed_whole();
    let writes = cloud.writes();
    assert!(position(&writes, "DeleteNetworkInterface") < position(&writes, "DeleteStack"));
}

#[test]
fn someone_elses_interface_stops_a_destroy_before_it_starts() {
    let cloud = with_ssh();
    let mut theirs = [
        interface(&cloud, "my database", &[("kubernetes.io/cluster/shop", "owned")]),
        interface(&cloud, "aws-K8S-i-0c", &[(OURS.0, "shop-2")]),
    ];
    theirs.sort();
    let ran = cloud.without_writes(|| cloud.run("destroy -f it.yaml --yes").exits(3));
    theirs.iter().fold(ran, |ran, id| ran.says(&format!("network interface {id}")));
    assert_eq!(cloud.ids("EC2::NetworkInterface"), theirs);

    theirs.iter().for_each(|id| {
        drop(cloud.query("ec2", "DeleteNetworkInterface", &[("NetworkInterfaceId", id)]))
    });
    cloud.is_destroyed_whole();
}

#[test]
fn an_interface_that_turns_up_during_a_destroy_stays_and_is_named() {
    let cloud = live("");
    let subnet = cloud.ids("EC2::Subnet").remove(0);
    cloud.fault(json!({"kind": "hold", "logicalId": "ControlPlane", "operation": "delete"}));
    let run = cloud.start("destroy -f it.yaml --yes");
    cloud.until_stack_is("eksctl-shop-cluster", "DELETE_IN_PROGRESS");
    cloud.query("ec2", "CreateNetworkInterface", &[("SubnetId", &subnet), ("Description", "late")]);
    cloud.heal();
    run.finish().exits(1).says("in the way, and left alone: network interface").says("(late)");
}

fn security_group(cloud: &Cloud, name: &str, tags: &[(&str, &str)]) -> String {
    let vpc = control_plane(cloud)["vpcId"].take();
    let fields =
        [("VpcId", vpc.as_str().unwrap()), ("GroupName", name), ("GroupDescription", name)];
    text_of(&create(cloud, ("CreateSecurityGroup", "security-group"), &fields, tags), "groupId")
}

fn endpoint(cloud: &Cloud, service: &str, group: &str, tags: &[(&str, &str)]) -> String {
    let (vpc, service) = (control_plane(cloud), format!("com.amazonaws.us-west-2.{service}"));
    let fields = [
        ("VpcId", vpc["vpcId"].as_str().unwrap()),
        ("ServiceName", &service),
        ("VpcEndpointType", "Interface"),
        ("SubnetId.1", vpc["subnetIds"][0].as_str().unwrap()),
        ("SecurityGroupId.1", group),
    ];
    text_of(&create(cloud, ("CreateVpcEndpoint", "vpc-endpoint"), &fields, tags), "vpcEndpointId")
}

#[test]
fn guarddutys_endpoint_and_group_go_with_the_clusters_vpc_and_stay_in_anothers() {
    let cloud = live("");
    let tags = [("GuardDutyManaged", "true")];
    let group = security_group(&cloud, "GuardDutyManagedSecurityGroup-vpc", &tags);
    let endpoint = endpoint(&cloud, "guardduty-data", &group, &tags);
    guest(&cloud);
    cloud.run("destroy -f guest.yaml --yes").ok().never_says(&endpoint);
    assert_eq!(cloud.ids("EC2::VPCEndpoint"), [endpoint.as_str()]);

    cloud.run("destroy -f it.yaml --dry-run").ok().says(&endpoint).says(&group);
    cloud.is_destroyed_whole();
}

#[test]
fn others_groups_endpoints_and_clusters_in_the_vpc_stop_a_destroy_before_it_starts() {
    let cloud = live("");
    let group = security_group(&cloud, "database", &[]);
    let endpoint = endpoint(&cloud, "guardduty-data", &group, &[]);
    guest(&cloud);
    let ran = cloud.without_writes(|| cloud.run("destroy -f it.yaml --yes").exits(3));
    ran.says(&group).says(&endpoint).says("of stack eksctl-shop-2-cluster");

    // In a VPC that stays, only a rule that names one of the cluster's groups is in the way.
    let of_guest =
        cloud.eks("GET", "/clusters/shop-2", Value::Null)["cluster"]["resourcesVpcConfig"].take();
    let rule = [
        ("GroupId", group.as_str()),
        ("IpPermissions.1.IpProtocol", "-1"),
        ("IpPermissions.1.Groups.1.GroupId", of_guest["clusterSecurityGroupId"].as_str().unwrap()),
    ];
    cloud.query("ec2", "AuthorizeSecurityGroupIngress", &rule);
    let ran = cloud.without_writes(|| cloud.run("destroy -f guest.yaml --yes").exits(3));
    ran.says(&format!("a rule of security group {group}")).never_says(&endpoint);

    cloud.query("ec2", "DeleteVpcEndpoints", &[("VpcEndpointId.1", &endpoint)]);
    cloud.query("ec2", "DeleteSecurityGroup", &[("GroupId", &group)]);
    cloud.run("destroy -f it.yaml -f guest.yaml --dry-run").ok();
}

fn balancers(cloud: &Cloud) -> Vec<Value> {
    [
        cloud.all("ElasticLoadBalancing::LoadBalancer"),
        cloud.all("ElasticLoadBalancingV2::LoadBalancer"),
    ]
    .concat()
}

fn expose(cloud: &Cloud, cluster: &str) {
    let api = cloud.kubernetes(cluster);
    for (name, kind) in [("old", ""), ("fast", "nlb"), ("new", "external")] {
        let metadata = json!({"name": name, "annotations": {"service.beta.kubernetes.io/aws-load-balancer-type": kind}});
        api.create(SERVICES, json!({"metadata": metadata, "spec": {"type": "LoadBalancer"}}));
    }
    let ingress = json!({"metadata": {"name": "site"}, "spec": {"ingressClassName": "alb"}});
    api.create("/apis/networking.k8s.io/v1/namespaces/default/ingresses", ingress);
}

/// Makes `guest.yaml` the cluster `shop-2` in the VPC of `shop`, applies it, and gives that VPC.
fn guest(cloud: &Cloud) -> Value {
    let vpc = control_plane(cloud);
    let subnets =
        cloud.all("EC2::Subnet").into_iter().filter(|it| it["MapPublicIpOnLaunch"] == true);
    let subnets: Value = subnets
        .map(|it| (it["AvailabilityZone"].as_str().unwrap().to_owned(), json!({"id": it["id"]})))
        .collect();
    let guest = format!(
        "{}vpc: {}\n",
        HEAD.replace("shop", "shop-2"),
        json!({"id": vpc["vpcId"], "subnets": {"public": subnets}})
    );
    cloud.write("guest.yaml", guest);
    cloud.run("apply -f guest.yaml --yes").ok();
    vpc
}

#[test]
fn what_a_cluster_deleted_by_hand_left_behind_goes_too() {
    let cloud = live("");
    guest(&cloud);
    expose(&cloud, "shop");
    expose(&cloud, "shop-2");
    let stack = ("StackName", "eksctl-shop-2-cluster");
    cloud.query(
        "cloudformation",
        "UpdateTerminationProtection",
        &[stack, ("EnableTerminationProtection", "false")],
    );
    cloud.query("cloudformation", "DeleteStack", &[stack]);
    cloud.eks("DELETE", "/clusters/shop", Value::Null);
    eventually("both ends", || {
        (cloud.all("EKS::Cluster").is_empty() && cloud.stack(stack.1).is_null()).then_some(())
    });
    assert_eq!(balancers(&cloud).len(), 8);

    cloud.run("destroy -f guest.yaml --yes").ok();
    assert_eq!(balancers(&cloud).len(), 4);
    cloud.run("destroy -f guest.yaml --yes").ok().says("Nothing to destroy.");
    cloud.run("destroy -f it.yaml --dry-run").ok().says("eks-cluster-sg-shop-");
    cloud.is_destroyed_whole();
}

#[test]
fn load_balancers_go_first_and_those_of_a_cluster_next_door_stay() {
    let cloud = live(WEB);
    let vpc = guest(&cloud);
    expose(&cloud, "shop");
    let before = (
        balancers(&cloud),
        cloud.ids("EC2::Subnet"),
        cloud.ids("ElasticLoadBalancingV2::TargetGroup"),
    );
    expose(&cloud, "shop-2");

    cloud
        .run("destroy -f guest.yaml --yes")
        .ok()
        .says(&format!("kept: your VPC {}", vpc["vpcId"].as_str().unwrap()));
    assert_eq!(
        (
            balancers(&cloud),
            cloud.ids("EC2::Subnet"),
            cloud.ids("ElasticLoadBalancingV2::TargetGroup")
        ),
        before
    );
    // The name of the host's own group ends in random text, which may start with a 2.
    let groups = json!(cloud.all("EC2::SecurityGroup")).to_string();
    let mut mentions = groups.split("shop-2").skip(1);
    assert!(mentions.all(|rest| rest.starts_with(char::is_alphanumeric)), "{groups}");

    let plan = cloud.without_writes(|| cloud.run("destroy -f it.yaml --dry-run").ok());
    plan.says("classic, for default/old")
        .says("network, for default/fast")
        .says("application, for default/site");
    cloud.is_destroyed_whole();
    let writes = cloud.writes();
    assert!(
        position(&writes, &format!("DELETE {SERVICES}/old")) < position(&writes, "DeleteStack")
    );
}

#[test]
fn load_balancers_go_also_with_the_kubernetes_api_out_of_reach_and_a_controller_that_makes_them_again()
 {
    let cloud = live(WEB);
    expose(&cloud, "shop");
    let arn = cloud.ids("ElasticLoadBalancingV2::LoadBalancer").remove(0);
    let protect = |value| {
        let attribute = [
            ("Attributes.member.1.Key", "deletion_protection.enabled"),
            ("Attributes.member.1.Value", value),
        ];
        let fields =
            [("Version", "2015-12-01"), ("LoadBalancerArn", &arn), attribute[0], attribute[1]];
        cloud.query("elasticloadbalancing", "ModifyLoadBalancerAttributes", &fields);
    };
    protect("true");
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("has deletion protection")
    });
    protect("false");

    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.fault(json!({"kind": "call", "action": "DeleteLoadBalancer", "effect": "accessDenied", "times": 1}));
    cloud
        .run("destroy -f it.yaml --yes")
        .exits(1)
        .says("through AWS alone")
        .says("elasticloadbalancing:DeleteLoadBalancer");
    assert_eq!(instances(&cloud).len(), 2);
    cloud.is_destroyed_whole();
}

#[test]
fn a_disruption_budget_does_not_hold_up_a_destroy_and_what_stays_is_listed() {
    let cloud = live(&format!("cloudWatch: {{clusterLogging: {{enableTypes: [api]}}}}\n{WEB}"));
    let api = cloud.kubernetes("shop");
    let node = api.list("/api/v1/nodes")[0]["metadata"]["name"].clone();
    let (pods, labels) =
        ("/api/v1/namespaces/kube-system/pods", json!({"app": "ebs-csi-controller"}));
    api.create(pods, json!({"metadata": {"name": "ebs", "labels": labels}, "spec": {"nodeName": node, "containers": []}}));
    let budget = json!({"metadata": {"name": "ebs"}, "spec": {"maxUnavailable": 0, "selector": {"matchLabels": labels}}});
    api.create("/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets", budget);
    eventually("the pod's start", || {
        (api.get(&format!("{pods}/ebs"))["status"]["phase"] == "Running").then_some(())
    });
    let volume = |cluster: &str| {
        let tags = [
            (&*format!("kubernetes.io/cluster/{cluster}"), "owned"),
            ("kubernetes.io/created-for/pvc/name", "data"),
        ];
        text_of(
            &create(
                &cloud,
                ("CreateVolume", "volume"),
                &[("AvailabilityZone", "us-west-2a"), ("Size", "20")],
                &tags,
            ),
            "volumeId",
        )
    };
    let (ours, theirs) = (volume("shop"), volume("shop-2"));

    let ran = cloud.run("destroy -f it.yaml --yes").ok().never_says(&theirs);
    let end = ran.stderr.rsplit("delete control plane and VPC").next().unwrap();
    assert!(
        end.contains(&format!("kept: volume {ours} (20 GiB"))
            && end.contains("kept: log group /aws/eks/shop/cluster"),
        "{ran}"
    );
    assert_eq!((cloud.all("EC2::Volume").len(), cloud.all("CloudFormation::Stack").len()), (2, 0));
}
