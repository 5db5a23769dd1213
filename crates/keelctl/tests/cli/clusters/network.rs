//! VPCs: the user's own, private and IPv6 ones, local zones and remote networks.

use serde_json::{Value, json};

use super::surroundings::{Theirs, control_plane, each};
use super::{HEAD, WEB, group, instances, live};
use crate::support::{Cloud, Server, tool};

const THEIR_SUBNETS: &str = "\
vpc:
  subnets:
    public: {us-west-2a: {id: ((PublicA))}, edge: {cidr: 10.20.1.0/24}}
    private: {one: {id: ((PrivateA))}, two: {az: us-west-2b, cidr: 10.20.3.0/24}}
";
const PRIVATE_WEB: &str =
    "managedNodeGroups: [{name: web, privateNetworking: true, desiredCapacity: 1}]\n";
const HYBRID: &str = "remoteNetworkConfig:\n  remoteNodeNetworks: [{cidrs: [10.80.0.0/24]}]\n";
const CERTIFICATE: &str = r"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----";

fn sorted(list: &Value) -> Vec<&str> {
    let mut all: Vec<&str> =
        list.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    all.sort_unstable();
    all
}

fn endpoints(cloud: &Cloud) -> Vec<String> {
    let names = each(cloud, "EC2::VPCEndpoint", "ServiceName");
    names.iter().map(|name| name.replace("com.amazonaws.us-west-2.", "")).collect()
}

fn access(cloud: &Cloud) -> Value {
    let vpc = &control_plane(cloud)["resourcesVpcConfig"];
    json!([vpc["endpointPublicAccess"], vpc["endpointPrivateAccess"], vpc["publicAccessCidrs"]])
}

#[test]
fn a_cluster_in_the_users_vpc_uses_it_by_alias_and_never_changes_it() {
    let cloud = Theirs::new();
    let before = cloud.network();
    let more = "  securityGroup: ((One))\n  sharedNodeSecurityGroup: ((Two))\niam: {serviceRoleARN: '((Role))'}\n";
    let groups = "managedNodeGroups: [{name: web, privateNetworking: true, subnets: [two]}, {name: edge, subnets: [us-west-2a]}]\n";
    cloud.declare(&format!("{THEIR_SUBNETS}{more}{groups}"));
    cloud.converges().says(&cloud.fill("MapPublicIpOnLaunch is off in ((PublicB))"));
    let cluster = control_plane(&cloud);
    assert_eq!(sorted(&cluster["resourcesVpcConfig"]["subnetIds"]).len(), 4);
    assert_eq!(cluster["resourcesVpcConfig"]["securityGroupIds"], json!([cloud.fill("((One))")]));
    assert_eq!(cluster["roleArn"], cloud.fill("((Role))"));
    assert_eq!(cluster["kubernetesNetworkConfig"]["serviceIpv4Cidr"], "172.20.0.0/16");
    assert_eq!(group(&cloud, "web")["Subnets"], json!([cloud.fill("((PrivateB))")]));
    assert_eq!(cloud.network(), before);

    let rules = cloud.all("EC2::SecurityGroupIngress").len();
    cloud.edit(
        "it.yaml",
        "  securityGroup:",
        "  manageSharedNodeSecurityGroupRules: false\n  securityGroup:",
    );
    cloud.converges_by(&[
        "update cluster/shop/vpc: manageSharedNodeSecurityGroupRules true -> false",
    ]);
    assert_eq!(cloud.all("EC2::SecurityGroupIngress").len(), rules - 2);

    cloud.edit("it.yaml", "private: {", &cloud.fill("private: {spare: {id: ((PrivateC))}, "));
    cloud
        .run("plan -f it.yaml --detailed-exitcode")
        .ok()
        .says("new groups use it, and live ones only if they name it");
    cloud.edit("it.yaml", ", edge: {cidr: 10.20.1.0/24}", "");
    cloud.without_writes(|| cloud.apply().exits(3).says("a cluster keeps its subnets"));
    cloud.is_left_alone();
    assert_eq!(cloud.network(), before);
}

#[test]
fn the_control_plane_moves_between_subnets_and_groups_and_returns_when_they_are_dropped() {
    let cloud = Theirs::new();
    cloud.declare(THEIR_SUBNETS);
    cloud.converges();
    let placement = || {
        let vpc = &control_plane(&cloud)["resourcesVpcConfig"];
        json!([sorted(&vpc["subnetIds"]), vpc["securityGroupIds"]])
    };
    let (first, born) = (placement(), control_plane(&cloud)["createdAt"].clone());

    cloud.declare(&format!(
        "{THEIR_SUBNETS}  controlPlaneSubnetIDs: [((PrivateA)), ((PrivateC))]\n"
    ));
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("from us-west-2a, us-west-2b to us-west-2a, us-west-2c")
    });
    cloud.declare(&format!("{THEIR_SUBNETS}  controlPlaneOnPrivateSubnets: true\n  controlPlaneSecurityGroupIDs: [((One))]\n"));
    cloud.converges();
    let private = json!([cloud.fill("((PrivateA))"), cloud.fill("((PrivateB))")]);
    assert_eq!(placement(), json!([sorted(&private), [cloud.fill("((One))")]]));

    cloud.declare(THEIR_SUBNETS);
    cloud.converges();
    assert_eq!((placement(), &control_plane(&cloud)["createdAt"]), (first, &born));
}

#[test]
fn subnets_are_made_with_the_files_ranges_and_extra_ranges_keep_their_rules() {
    let cloud = live(
        "vpc:
  cidr: 10.1.0.0/16
  extraCIDRs: [10.8.0.0/16, 10.9.0.0/16]
  subnets:
    public: {us-west-2a: {cidr: 10.1.1.0/24}, us-west-2b: {cidr: 10.1.0.0/24}}
    private: {big: {az: us-west-2a, cidr: 10.1.64.0/18}, us-west-2b: {cidr: 10.1.128.0/18}}
managedNodeGroups: [{name: web, privateNetworking: true, subnets: [big]}]
",
    );
    assert_eq!(
        each(&cloud, "EC2::Subnet", "CidrBlock"),
        ["10.1.0.0/24", "10.1.1.0/24", "10.1.128.0/18", "10.1.64.0/18"]
    );
    assert_eq!(each(&cloud, "EC2::Instance", "AvailabilityZone"), ["us-west-2a"; 2]);

    let rule = |cidr: &str| {
        cloud.all("EC2::SecurityGroupIngress").into_iter().find(|it| it["CidrIp"] == cidr)
    };
    let kept = rule("10.9.0.0/16").unwrap();
    cloud.edit("it.yaml", "[10.8.0.0/16, 10.9.0.0/16]", "[10.9.0.0/16, 10.7.0.0/16]");
    cloud.converges_by(&[r#"update cluster/shop/vpc: extraCIDRs ["10.8.0.0/16","10.9.0.0/16"] -> ["10.7.0.0/16","10.9.0.0/16"]"#]);
    assert_eq!((rule("10.9.0.0/16"), rule("10.8.0.0/16")), (Some(kept), None));
    assert_eq!(rule("10.7.0.0/16").unwrap()["FromPort"], 443);

    cloud.edit("it.yaml", "10.1.64.0/18", "10.1.64.0/19");
    cloud.without_writes(|| cloud.apply().exits(3).says("a cluster keeps its subnets"));
}

#[test]
fn a_limit_on_the_public_endpoint_is_never_lifted_by_omission_and_never_shuts_nodes_out_unasked() {
    let cloud = live(&format!("{WEB}vpc:\n"));
    cloud.append("it.yaml", "  publicAccessCIDRs: [203.0.113.9/24]\n");
    cloud.apply().exits(3).says("--allow-destroy cluster/shop/endpoint");
    cloud.append("it.yaml", "  clusterEndpoints: {privateAccess: true}\n");
    cloud.converges().says("only from the listed ranges");
    assert_eq!(access(&cloud), json!([true, true, ["203.0.113.0/24"]]));

    cloud.edit("it.yaml", "  publicAccessCIDRs: [203.0.113.9/24]\n", "");
    cloud.run("plan -f it.yaml --detailed-exitcode").ok().says("`[]` lifts the limit");
    cloud.append("it.yaml", "  publicAccessCIDRs: []\n");
    cloud.converges();
    assert_eq!(access(&cloud), json!([true, true, ["0.0.0.0/0"]]));
}

#[test]
fn a_fully_private_cluster_has_endpoints_in_place_of_gateways_and_closes_last() {
    let cloud = Cloud::with(&format!("{HEAD}{PRIVATE_WEB}privateCluster: {{enabled: true}}\n"));
    cloud.converges().says("its public endpoint is on until all else is made");
    assert_eq!(cloud.writes().last().unwrap(), "UpdateClusterConfig shop");
    assert_eq!(endpoints(&cloud), ["ec2", "ecr.api", "ecr.dkr", "s3", "sts"]);
    assert_eq!(
        each(&cloud, "EC2::Subnet", "CidrBlock"),
        ["192.168.128.0/19", "192.168.160.0/19", "192.168.96.0/19"]
    );
    assert_eq!((cloud.all("EC2::InternetGateway").len(), instances(&cloud).len()), (0, 1));
    assert_eq!(access(&cloud), json!([false, true, ["0.0.0.0/0"]]));

    cloud.edit("it.yaml", "enabled: true", "enabled: true, additionalEndpointServices: [logs]");
    cloud.converges();
    assert_eq!(endpoints(&cloud).len(), 6);
    assert_eq!(access(&cloud)[0], false, "the template's open endpoint must not come back");
    cloud.edit("it.yaml", "[logs]", "[]");
    cloud.apply().exits(3).says("VPCEndpointLOGS");
    cloud.edit("it.yaml", "enabled: true", "enabled: false");
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("changing privateCluster.enabled from true to false")
    });
    cloud.is_destroyed_whole();
}

#[test]
fn a_private_cluster_in_the_users_vpc_gets_endpoints_unless_it_skips_them() {
    let cloud = Theirs::new();
    cloud.declare(&format!(
        "{THEIR_SUBNETS}privateCluster: {{enabled: true, skipEndpointCreation: true}}\n"
    ));
    cloud.converges();
    assert_eq!(endpoints(&cloud), [""; 0]);
    cloud.edit("it.yaml", ", skipEndpointCreation: true", "");
    cloud.converges();
    let s3 =
        cloud.all("EC2::VPCEndpoint").into_iter().find(|it| it["VpcEndpointType"] == "Gateway");
    assert_eq!((endpoints(&cloud).len(), sorted(&s3.unwrap()["RouteTableIds"]).len()), (5, 1));
    cloud.is_left_alone();
}

#[test]
fn an_ipv6_cluster_has_ranges_and_a_way_out_for_both_families() {
    let cloud = Cloud::with(&format!(
        "{HEAD}{PRIVATE_WEB}iam: {{withOIDC: true}}\nkubernetesNetworkConfig: {{ipFamily: ipv6}}\nvpc:\n  ipv6Cidr: '2001:db8:7::/56'\n  ipv6Pool: ipv6pool-ec2-1\n"
    ));
    cloud.converges();
    let ranges = each(&cloud, "EC2::Subnet", "Ipv6CidrBlock");
    assert!(
        ranges.len() == 6 && ranges.iter().all(|it| it.starts_with("2001:db8:7:")),
        "{ranges:?}"
    );
    assert_eq!(each(&cloud, "EC2::Route", "EgressOnlyInternetGatewayId").len(), 3);
    assert_eq!(control_plane(&cloud)["kubernetesNetworkConfig"]["ipFamily"], "ipv6");

    cloud.append(
        "it.yaml",
        "  extraIPv6CIDRs: ['2001:db8:9::/48']\n  hostnameType: resource-name\n",
    );
    cloud.converges();
    assert_eq!(each(&cloud, "EC2::SecurityGroupIngress", "CidrIpv6"), ["2001:db8:9::/48"]);
    cloud.write(
        "it.yaml",
        format!("{HEAD}{PRIVATE_WEB}kubernetesNetworkConfig: {{ipFamily: IPv4}}\n"),
    );
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("changing ipFamily from IPv6 to IPv4 would replace")
    });
    cloud.is_destroyed_whole();
}

#[test]
fn local_zones_get_subnets_that_the_control_plane_does_not_use_and_can_come_and_go() {
    let cloud = live("localZones: [us-west-2-lax-1a]\n");
    let subnets = cloud.ids("EC2::Subnet");
    assert_eq!(
        (subnets.len(), sorted(&control_plane(&cloud)["resourcesVpcConfig"]["subnetIds"]).len()),
        (8, 6)
    );
    cloud.edit("it.yaml", "lax-1a]", "lax-1a, us-west-2-lax-1b]");
    cloud.without_writes(|| cloud.apply().exits(1).says("has no room for more subnets"));

    cloud.edit("it.yaml", "[us-west-2-lax-1a, us-west-2-lax-1b]", "[]");
    cloud.apply().exits(3).says("SubnetPublicUSWEST2LAX1A");
    cloud.run("apply -f it.yaml --yes --allow-destroy *LAX1A").ok();
    let staying = cloud.ids("EC2::Subnet");
    cloud.edit("it.yaml", "[]", "[us-west-2-lax-1b, us-west-2-lax-1a]");
    cloud.converges();
    let now = cloud.ids("EC2::Subnet");
    assert!(staying.len() == 6 && now.len() == 10 && staying.iter().all(|id| now.contains(id)));
    cloud.is_destroyed_whole();
}

#[test]
fn remote_networks_get_a_role_rules_and_routes_and_can_be_removed() {
    let cloud = Theirs::new();
    cloud.declare("");
    cloud.converges();
    cloud.declare(&format!(
        "{HYBRID}  vpcGatewayID: ((Transit))\n  remotePodNetworks: [{{cidrs: [10.81.0.0/24]}}]\n"
    ));
    cloud.converges();
    assert_eq!(
        control_plane(&cloud)["remoteNetworkConfig"]["remotePodNetworks"],
        json!([{"cidrs": ["10.81.0.0/24"]}])
    );
    assert_eq!(each(&cloud, "EC2::Route", "TransitGatewayId").len(), 6);
    assert_eq!(
        each(&cloud, "EC2::SecurityGroupIngress", "CidrIp"),
        ["10.80.0.0/24", "10.81.0.0/24"]
    );
    assert!(each(&cloud, "EKS::AccessEntry", "Type").contains(&"HYBRID_LINUX".to_owned()));

    cloud.declare(&format!("{HYBRID}  vpcGatewayID: ((Vpn))\n"));
    cloud.without_writes(|| cloud.apply().exits(3).says("Apply once without vpcGatewayID first"));
    cloud.declare(&format!("{HYBRID}  iam: {{provider: IRA, caBundleCert: \"{CERTIFICATE}\"}}\n"));
    cloud.apply().exits(3).says("HybridNodesSSMRole");
    cloud.run("apply -f it.yaml --yes --allow-destroy stack/*").ok();
    assert_eq!(control_plane(&cloud)["remoteNetworkConfig"]["remotePodNetworks"], json!([]));
    cloud.append("it.yaml", &cloud.fill("  vpcGatewayID: ((Vpn))\n"));
    cloud.converges();
    assert_eq!(cloud.all("RolesAnywhere::TrustAnchor").len(), 1);

    cloud.declare("remoteNetworkConfig: {remoteNodeNetworks: []}\n");
    let apply = "apply -f it.yaml --yes --allow-destroy stack/*";
    cloud.run(apply).exits(3).says("remote nodes in 10.80.0.0/24");
    cloud.run(&format!("{apply} --allow-destroy cluster/shop/remote-nodes")).ok();
    assert_eq!(control_plane(&cloud)["remoteNetworkConfig"]["remoteNodeNetworks"], json!([]));
    assert_eq!(
        (
            cloud.all("RolesAnywhere::Profile").len(),
            each(&cloud, "EC2::SecurityGroupIngress", "CidrIp").len()
        ),
        (0, 0)
    );
    cloud.is_left_alone();
}

#[test]
#[ignore = "needs python"]
fn every_kind_of_cluster_stack_passes_cfn_lint() {
    let lint = tool("python", "cfn-lint");
    let cloud = Theirs::new();
    let features = "autoModeConfig: {enabled: true}
secretsEncryption: {keyARN: '((Key))'}
zonalShiftConfig: {enabled: true}
controlPlaneScalingConfig: {tier: tier-xl}
kubeAPIServerConfig: {eventTTL: 30m}
kubeSchedulerConfig: {nodeResourcesFit: {scoringStrategy: {type: MostAllocated}}}
kubeControllerManagerConfig: {horizontalPodAutoscalerControllerConfig: {horizontalPodAutoscalerSyncPeriod: 10s}}
fargateProfiles: [{name: all, selectors: [{namespace: default}]}]
vpc: {controlPlaneEgressMode: CUSTOMER_ROUTED, publicAccessCIDRs: [203.0.113.0/24], clusterEndpoints: {privateAccess: true}}
";
    let bodies = [
        features.to_owned(),
        format!("{THEIR_SUBNETS}privateCluster: {{enabled: true}}\n"),
        "privateCluster: {enabled: true}\nkubernetesNetworkConfig: {ipFamily: IPv6}\n".to_owned(),
        "kubernetesNetworkConfig: {ipFamily: IPv6}\nvpc: {extraIPv6CIDRs: ['2001:db8::/48']}\n"
            .to_owned(),
        format!("localZones: [us-west-2-lax-1a]\n{HYBRID}  vpcGatewayID: ((Vpn))\n"),
        format!(
            "{HYBRID}  vpcGatewayID: ((Transit))\n  iam: {{provider: IRA, caBundleCert: \"{CERTIFICATE}\"}}\n"
        ),
    ];
    let files = bodies
        .iter()
        .enumerate()
        .map(|(index, body)| HEAD.replace("shop", &format!("c{index}")) + body);
    cloud.write("it.yaml", cloud.fill(&files.collect::<Vec<_>>().join("---\n")));
    cloud.run("render -f it.yaml --out-dir out").ok();
    let files = std::fs::read_dir(cloud.path("out/us-west-2")).unwrap();
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), bodies.len());
    let arguments = ["--non-zero-exit-code", "error", "--regions", "us-west-2", "--template"];
    Server::start(cloud.command(lint).args(arguments).args(files)).finish().ok();
}

#[test]
fn what_the_account_lacks_is_looked_up_and_reported_before_any_write() {
    let cloud = Theirs::new();
    let two = "subnets: {private: {a: {id: ((PrivateA))}, b: {id: ((PrivateB))}}}";
    for (body, fault) in [
        (format!("vpc: {{id: vpc-0123, {two}}}"), "us-west-2 has no VPC vpc-0123"),
        (
            "vpc: {subnets: {private: {a: {id: ((PrivateA))}, b: {id: subnet-0123}}}}".into(),
            "has no such subnet",
        ),
        (
            format!("vpc: {{securityGroup: sg-0123, {two}}}"),
            "sg-0123 is not a security group of the cluster's VPC",
        ),
        ("iam: {serviceRoleARN: 'arn:aws:iam::123456789012:role/none'}".into(), "there is no role"),
        ("localZones: [us-west-2-sea-1a]".into(), "this account cannot use us-west-2-sea-1a"),
    ] {
        cloud.declare(&body);
        cloud.without_writes(|| cloud.apply().exits(1).says(fault).says("it.yaml:"));
    }
}
