//! Real files, from first apply to destroy.

use std::fs;

use serde_json::{Value, json};

use super::{HEAD, KEY, WEB, group, group_names};
use crate::support::{Cloud, Server, data, repository, tool};

fn eksctl_example(name: &str) -> Cloud {
    Cloud::with(&fs::read_to_string(data(&format!("eksctl/examples/{name}.yaml"))).unwrap())
}

fn is_created(cloud: &Cloud) -> crate::support::Ran {
    cloud.without_writes(|| cloud.run("plan -f it.yaml --detailed-exitcode").exits(2));
    let ran = cloud.converges();
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    ran
}

#[test]
#[ignore = "needs data"]
fn eksctls_example_of_a_custom_cidr_ipv6_hostnames_and_a_private_endpoint() {
    let cloud = eksctl_example("02-custom-vpc-cidr-no-nodes");
    is_created(&cloud);
    assert_eq!(cloud.the("EC2::VPC")["CidrBlock"], "10.10.0.0/16");
    let subnets = cloud.all("EC2::Subnet");
    let mut cidrs: Vec<_> =
        subnets.iter().map(|subnet| subnet["CidrBlock"].as_str().unwrap()).collect();
    cidrs.sort_unstable();
    assert_eq!(
        cidrs,
        [
            "10.10.0.0/19",
            "10.10.128.0/19",
            "10.10.160.0/19",
            "10.10.32.0/19",
            "10.10.64.0/19",
            "10.10.96.0/19"
        ]
    );
    assert!(
        subnets.iter().all(
            |subnet| subnet["PrivateDnsNameOptionsOnLaunch"]["HostnameType"] == "resource-name"
        )
    );
    assert_eq!(cloud.all("EC2::SubnetCidrBlock").len(), 6);
    let access = |cloud: &Cloud| {
        let vpc = cloud.the("EKS::Cluster")["ResourcesVpcConfig"].clone();
        json!([vpc["EndpointPublicAccess"], vpc["EndpointPrivateAccess"]])
    };
    assert_eq!(access(&cloud), json!([false, true]));
    assert_eq!(group_names(&cloud), [""; 0]);

    cloud.edit("it.yaml", "publicAccess: false", "publicAccess: true");
    cloud.edit("it.yaml", "  hostnameType: resource-name\n", "");
    cloud.converges_by(&[
        "update cluster/cluster-2: clusterEndpoints.publicAccess false -> true; publicAccessCIDRs null -> [\"0.0.0.0/0\"]",
        "update cluster/cluster-2/vpc: hostnameType resource-name -> null",
    ]);
    assert_eq!(access(&cloud), json!([true, true]));
    assert!(
        cloud
            .all("EC2::Subnet")
            .iter()
            .all(|subnet| subnet["PrivateDnsNameOptionsOnLaunch"]["HostnameType"] == "ip-name")
    );
    cloud.is_destroyed_whole();
}

#[test]
#[ignore = "needs data"]
fn eksctls_example_of_spot_and_on_demand_groups() {
    let cloud = eksctl_example("26-managed-nodegroup-spot-instances");
    is_created(&cloud);
    let shape = |name: &str| {
        json!([group(&cloud, name)["CapacityType"], group(&cloud, name)["InstanceTypes"]])
    };
    assert_eq!(
        shape("spot"),
        json!([
            "SPOT",
            ["c3.large", "c4.large", "c5.large", "c5d.large", "c5n.large", "c5a.large"]
        ])
    );
    assert_eq!(shape("spot-2"), json!(["SPOT", ["m5.large"]]));
    assert_eq!(shape("on-demand"), json!(["ON_DEMAND", ["c3.large", "c4.large", "c5.large"]]));
    assert_eq!(cloud.all("EC2::Instance").len(), 6);

    cloud.edit("it.yaml", r#"["c3.large", "c4.large", "c5.large"]"#, r#"["c4.large", "c5.large"]"#);
    cloud.converges_by(&[r#"replace cluster/cluster-26/nodegroup/on-demand: instanceTypes ["c3.large","c4.large","c5.large"] -> ["c4.large","c5.large"]"#]);
    assert_eq!(shape(&group_names(&cloud)[0]), json!(["ON_DEMAND", ["c4.large", "c5.large"]]));
    cloud.is_destroyed_whole();
}

#[test]
#[ignore = "needs data"]
fn eksctls_example_of_an_upgrade_policy() {
    let cloud = eksctl_example("45-upgrade-policy-example");
    is_created(&cloud).says("1.34 is in extended support");
    assert_eq!(cloud.the("EKS::Cluster")["UpgradePolicy"]["SupportType"], "EXTENDED");
    assert_eq!(
        group(&cloud, "mng-1")["ScalingConfig"],
        json!({"MinSize": 1, "MaxSize": 1, "DesiredSize": 1})
    );

    cloud.edit("it.yaml", "supportType: \"EXTENDED\"", "supportType: STANDARD");
    cloud.without_writes(|| cloud.apply().exits(1).says("1.34 is past standard support"));
    cloud.edit("it.yaml", "  region: us-west-2\n", "  region: us-west-2\n  version: 1.35\n");
    cloud.edit("it.yaml", "desiredCapacity: 1", "desiredCapacity: 2");
    cloud.converges();
    let cluster = cloud.the("EKS::Cluster");
    assert_eq!(
        (&cluster["Version"], &cluster["UpgradePolicy"]["SupportType"]),
        (&json!("1.35"), &json!("STANDARD"))
    );
    assert_eq!(
        group(&cloud, "mng-1")["ScalingConfig"],
        json!({"MinSize": 2, "MaxSize": 2, "DesiredSize": 2})
    );
    cloud.is_destroyed_whole();
}

#[test]
fn our_own_example() {
    let cloud =
        Cloud::with(&fs::read_to_string(repository().join("examples/cluster.yaml")).unwrap());
    insta::assert_snapshot!("create", cloud.run("plan -f it.yaml").ok().stdout);
    is_created(&cloud);
    let addons: Vec<_> = cloud
        .all("EKS::Addon")
        .iter()
        .map(|it| format!("{} {}", it["AddonName"], it["Status"]).replace('"', ""))
        .collect();
    assert_eq!(
        addons,
        ["coredns ACTIVE", "kube-proxy ACTIVE", "metrics-server ACTIVE", "vpc-cni ACTIVE"]
    );
    assert_eq!(group(&cloud, "batch")["AmiType"], "BOTTLEROCKET_x86_64");
    insta::assert_snapshot!("status", cloud.run("status -f it.yaml").ok().stdout);

    cloud.edit("it.yaml", "[audit, authenticator]", "[audit]");
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.edit("it.yaml", "volumeSize: 120", "volumeSize: 200");
    insta::assert_snapshot!("edit", cloud.run("plan -f it.yaml").ok().stdout);
    cloud.converges();
    cloud.is_destroyed_whole();
}

#[test]
fn stacks_have_eksctls_names_tags_exports_and_protection() {
    let cloud = super::live(WEB);
    let (cluster, web) =
        (cloud.stack("eksctl-shop-cluster"), cloud.stack("eksctl-shop-nodegroup-web"));
    for stack in [&cluster, &web] {
        assert_eq!(stack["EnableTerminationProtection"], true);
        assert_eq!(Cloud::tags(stack)["alpha.eksctl.io/cluster-name"], "shop");
        assert_eq!(Cloud::tags(stack)["eksctl.cluster.k8s.io/v1alpha1/cluster-name"], "shop");
    }
    assert_eq!(Cloud::tags(&web)["alpha.eksctl.io/nodegroup-name"], "web");
    assert_eq!(Cloud::tags(&web)["alpha.eksctl.io/nodegroup-type"], "managed");
    let exports = cloud.query("cloudformation", "ListExports", &[]);
    for name in [
        "VPC",
        "SecurityGroup",
        "ClusterSecurityGroupId",
        "SharedNodeSecurityGroup",
        "SubnetsPublic",
        "SubnetsPrivate",
        "ARN",
    ] {
        assert!(exports.contains(&format!("eksctl-shop-cluster::{name}<")), "{name}");
    }
    let resources = cloud.query(
        "cloudformation",
        "ListStackResources",
        &[("StackName", "eksctl-shop-cluster")],
    );
    for id in [
        "ControlPlane",
        "ServiceRole",
        "NATGateway",
        "SubnetPrivateUSWEST2A",
        "NATPrivateSubnetRouteUSWEST2C",
        "IngressInterNodeGroupSG",
    ] {
        assert!(resources.contains(&format!(">{id}<")), "{id}");
    }
}

#[test]
#[ignore = "needs data"]
fn a_group_has_the_launch_template_that_eksctl_gives_it() {
    let theirs = data("eksctl/templates/launch_template/spot.json");
    let theirs: Value = serde_json::from_str(&fs::read_to_string(theirs).unwrap()).unwrap();
    let group = &theirs["ManagedNodeGroup"]["Properties"];
    let file = format!(
        "{HEAD}managedNodeGroups: [{{name: spot, spot: true, instanceTypes: {}}}]",
        group["InstanceTypes"]
    );
    let cloud = Cloud::with(&file.replace("name: shop", "name: lt"));
    cloud.run("render -f it.yaml --out-dir out").ok();
    let ours: Value =
        serde_json::from_str(&cloud.read("out/us-west-2/eksctl-lt-nodegroup-spot.json")).unwrap();
    for field in ["BlockDeviceMappings", "MetadataOptions", "SecurityGroupIds", "TagSpecifications"]
    {
        let pointer = format!("/LaunchTemplate/Properties/LaunchTemplateData/{field}");
        let their_text = theirs
            .pointer(&pointer)
            .unwrap()
            .to_string()
            .replace("eksctl-lt::", "eksctl-lt-cluster::");
        assert_eq!(
            ours["Resources"].pointer(&pointer).unwrap(),
            &serde_json::from_str::<Value>(&their_text).unwrap(),
            "{field}"
        );
    }
    for field in [
        "AmiType",
        "CapacityType",
        "Labels",
        "LaunchTemplate",
        "NodeRole",
        "NodegroupName",
        "ScalingConfig",
        "Tags",
    ] {
        assert_eq!(
            ours["Resources"]["ManagedNodeGroup"]["Properties"][field], group[field],
            "{field}"
        );
    }
    let policies = "/NodeInstanceRole/Properties/ManagedPolicyArns";
    assert_eq!(ours["Resources"].pointer(policies), theirs.pointer(policies));
}

#[test]
#[ignore = "needs data, python"]
fn every_rendered_template_passes_cfn_lint() {
    let (lint, examples) = (tool("python", "cfn-lint"), data("eksctl/examples"));
    let everything = format!(
        "{HEAD}  tags: {{team: données}}
availabilityZones: [us-west-2a, us-west-2b, us-west-2c, us-west-2d]
vpc: {{nat: {{gateway: HighlyAvailable}}, autoAllocateIPv6: true}}
cloudWatch: {{clusterLogging: {{enableTypes: ['*']}}}}
{WEB}    availabilityZones: [us-west-2b]
    amiFamily: Bottlerocket
    volumeEncrypted: true
    volumeType: io2
    updateConfig: {{maxUnavailablePercentage: 50}}
    taints: {{a: 'b:NoExecute', c: NoSchedule}}
    ssh: {{publicKey: '{KEY}'}}
    iam: {{attachPolicy: {{Version: 2012-10-17, Statement: [{{Effect: Allow, Action: 's3:GetObject', Resource: '*'}}]}}}}
"
    );
    let cloud = Cloud::with(&everything);
    let mut render = cloud.keelctl("render --out-dir new -f it.yaml");
    let names = [
        "02-custom-vpc-cidr-no-nodes",
        "26-managed-nodegroup-spot-instances",
        "45-upgrade-policy-example",
    ];
    Server::start(render.args(names.map(|name| examples.join(format!("{name}.yaml")))))
        .finish()
        .ok();
    Server::start(
        cloud.keelctl("render --out-dir ours -f").arg(repository().join("examples/cluster.yaml")),
    )
    .finish()
    .ok();
    // Patched templates too.
    cloud.apply().ok();
    cloud.write(
        "it.yaml",
        format!("{HEAD}  tags: {{}}\nvpc: {{nat: {{gateway: Disable}}}}\ncloudWatch: {{}}\n{WEB}"),
    );
    cloud.without_writes(|| cloud.run("render -f it.yaml --out-dir edited").ok());

    for (region, folders, count) in
        [("us-west-2", &["new", "ours", "edited"][..], 13), ("eu-north-1", &["new"], 1)]
    {
        let files = folders
            .iter()
            .flat_map(|folder| fs::read_dir(cloud.path(folder).join(region)).unwrap());
        let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
        assert_eq!(files.len(), count);
        let mut command = cloud.command(&lint);
        Server::start(
            command
                .args(["--non-zero-exit-code", "error", "--regions", region, "--template"])
                .args(files),
        )
        .finish()
        .ok();
    }
}
