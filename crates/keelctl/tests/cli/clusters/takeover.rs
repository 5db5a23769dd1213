//! Clusters and groups in stacks of eksctl's shape, so that takeover is tested without eksctl too.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::export::exports_an_empty_plan;
use super::surroundings::{add_by_hand, control_plane, eksctl_stack, stack_template};
use super::{HEAD, instances, nodes};
use crate::support::{Cloud, data, eventually};

const IMAGE: &str =
    "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id";

fn fixture(name: &str) -> Value {
    let text = std::fs::read_to_string(data(&format!("eksctl/templates/{name}.json"))).unwrap();
    let renamed =
        [("eksctl-lt::", "eksctl-shop-cluster::"), ("\"lt\"", "\"shop\""), ("\"lt-", "\"shop-")];
    let text = renamed.iter().fold(text, |text, (old, new)| text.replace(old, new));
    serde_json::from_str(&text).unwrap()
}

fn exported(name: &str, value: Value) -> (String, Value) {
    let export = json!({"Name": {"Fn::Sub": format!("${{AWS::StackName}}::{name}")}});
    (name.to_owned(), json!({"Value": value, "Export": export}))
}

fn imported(name: &str) -> Value {
    json!({"Fn::ImportValue": format!("eksctl-shop-cluster::{name}")})
}

/// A control plane in the four-zone VPC of eksctl's own tests.
fn cluster(mode: &str) -> Cloud {
    let mut template = fixture("vpc_public");
    let subnets = |side: &str| {
        ["A", "B", "C", "D"].map(|zone| json!({"Ref": format!("Subnet{side}USWEST2{zone}")}))
    };
    let group = |about: &str| json!({"Type": "AWS::EC2::SecurityGroup", "Properties": {"VpcId": {"Ref": "VPC"}, "GroupDescription": about}});
    let rule = |from: &Value, to: &Value| {
        json!({"Type": "AWS::EC2::SecurityGroupIngress", "Properties": {
            "SourceSecurityGroupId": from, "GroupId": to, "IpProtocol": "-1", "FromPort": 0, "ToPort": 65535,
        }})
    };
    let of_cluster = |name: &str| json!({"Fn::GetAtt": ["ControlPlane", name]});
    let (shared, default) =
        (json!({"Ref": "ClusterSharedNodeSecurityGroup"}), of_cluster("ClusterSecurityGroupId"));
    let more = json!({
        "ControlPlaneSecurityGroup": group("control plane"),
        "ClusterSharedNodeSecurityGroup": group("all nodes"),
        "IngressInterNodeGroupSG": rule(&shared, &shared),
        "IngressDefaultClusterToNodeSG": rule(&default, &shared),
        "IngressNodeToDefaultClusterSG": rule(&shared, &default),
        "ServiceRole": {"Type": "AWS::IAM::Role", "Properties": {
            "AssumeRolePolicyDocument": {"Statement": [{"Effect": "Allow", "Action": ["sts:AssumeRole"], "Principal": {"Service": ["eks.amazonaws.com"]}}]},
            "ManagedPolicyArns": ["arn:aws:iam::aws:policy/AmazonEKSClusterPolicy", "arn:aws:iam::aws:policy/AmazonEKSVPCResourceController"],
        }},
        "ControlPlane": {"Type": "AWS::EKS::Cluster", "Properties": {
            "Name": "shop", "Version": "1.34", "RoleArn": {"Fn::GetAtt": ["ServiceRole", "Arn"]},
            "AccessConfig": {"AuthenticationMode": mode, "BootstrapClusterCreatorAdminPermissions": true},
            "ResourcesVpcConfig": {
                "SecurityGroupIds": [{"Ref": "ControlPlaneSecurityGroup"}],
                "SubnetIds": ([subnets("Public"), subnets("Private")].concat()),
            },
        }},
    });
    template["Resources"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    template["Outputs"] = Value::from_iter([
        exported("VPC", json!({"Ref": "VPC"})),
        exported("SecurityGroup", json!({"Ref": "ControlPlaneSecurityGroup"})),
        exported("SharedNodeSecurityGroup", shared),
        exported("ClusterSecurityGroupId", default),
        exported("SubnetsPublic", json!({"Fn::Join": [",", subnets("Public")]})),
        exported("SubnetsPrivate", json!({"Fn::Join": [",", subnets("Private")]})),
        exported("ARN", of_cluster("Arn")),
        exported("Endpoint", of_cluster("Endpoint")),
    ]);
    template["Outputs"]["CertificateAuthorityData"] =
        json!({"Value": of_cluster("CertificateAuthorityData")});
    let cloud = Cloud::with(HEAD);
    eksctl_stack(&cloud, "cluster", &[], template);
    cloud
}

fn public_subnet(cloud: &Cloud) -> Value {
    let mut subnets = cloud.all("EC2::Subnet");
    subnets.retain(|it| it["CidrBlock"] == "192.168.0.0/19");
    subnets[0]["id"].clone()
}

#[track_caller]
fn is_taken_over(cloud: &Cloud) {
    cloud.without_writes(|| cloud.run("apply -f it.yaml --yes --prune").ok().says("No changes."));
    exports_an_empty_plan(cloud, "shop");
}

#[test]
#[ignore = "needs data"]
fn managed_groups_keep_their_nodes_and_templates_through_an_edit() {
    let groups = [
        ("standard", "instanceType: m5.xlarge"),
        (
            "spot",
            "spot: true, instanceTypes: [c3.large, c4.large, c5.large, c5d.large, c5n.large, c5a.large]",
        ),
        (
            "bottlerocket_volume",
            "instanceType: m5.xlarge, amiFamily: Bottlerocket, volumeSize: 142",
        ),
        (
            "bottlerocket_additional_encrypted_volume",
            "instanceType: m5.xlarge, amiFamily: Bottlerocket, volumeEncrypted: true",
        ),
        ("node-repair-enabled", "instanceType: m5.xlarge, nodeRepairConfig: {enabled: true}"),
        (
            "windows",
            "instanceType: m5.xlarge, amiFamily: WindowsServer2019CoreContainer, volumeSize: 200",
        ),
    ];
    let cloud = cluster("API_AND_CONFIG_MAP");
    let mappings = fixture("nodegroup_access_entry/1")["Mappings"].take();
    // eksctl switches this on for Windows.
    let windows =
        json!({"metadata": {"name": "amazon-vpc-cni"}, "data": {"enable-windows-ipam": "true"}});
    cloud.kubernetes("shop").create("/api/v1/namespaces/kube-system/configmaps", windows);
    cloud.append("it.yaml", "managedNodeGroups:\n");
    for (file, fields) in groups {
        let mut resources = fixture(&format!("launch_template/{file}"));
        let group = &mut resources["ManagedNodeGroup"]["Properties"];
        group["Subnets"] = json!([public_subnet(&cloud)]);
        let name = group["NodegroupName"].as_str().unwrap().to_owned();
        let tags = [("nodegroup-name", name.as_str()), ("nodegroup-type", "managed")];
        let template = json!({"Mappings": mappings, "Resources": resources});
        eksctl_stack(&cloud, &format!("nodegroup-{name}"), &tags, template);
        cloud.append("it.yaml", &format!("  - {{name: {name}, {fields}}}\n"));
    }
    is_taken_over(&cloud);

    let stack = "eksctl-shop-nodegroup-standard";
    add_by_hand(&cloud, stack);
    let (before, running) = (stack_template(&cloud, stack), instances(&cloud));
    cloud.edit("it.yaml", "standard, ", "standard, iam: {withAddonPolicies: {autoScaler: true}}, ");
    cloud.converges_by(&[
        "update cluster/shop/nodegroup/standard: iam.withAddonPolicies.autoScaler null -> true",
    ]);
    let after = stack_template(&cloud, stack);
    for (id, resource) in before["Resources"].as_object().unwrap() {
        assert_eq!(after["Resources"][id]["Properties"], resource["Properties"], "{id}");
    }
    assert_eq!(instances(&cloud), running);
    cloud.run("destroy -f it.yaml --yes --allow-destroy *").ok();
    cloud.is_empty();
}

fn user_data(cloud: &Cloud) -> String {
    let live = control_plane(cloud);
    let (server, authority) = (&live["endpoint"], &live["certificateAuthority"]["data"]);
    let cidr = live["kubernetesNetworkConfig"]["serviceIpv4Cidr"].as_str().unwrap();
    let dns = cidr.replace(".0/16", ".10");
    BASE64_STANDARD.encode(format!(
        "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=5d1c\r\n\r\n--5d1c\r\n\
Content-Type: application/node.eks.aws\r\n\r\n\
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
metadata:
  creationTimestamp: null
spec:
  cluster: {{name: shop, apiServerEndpoint: {server}, certificateAuthority: {authority}, cidr: {cidr}}}
  containerd: {{}}
  instance:
    localStorage: {{}}
  kubelet:
    config:
      clusterDNS: [{dns}]
    flags:
    - --node-labels=alpha.eksctl.io/cluster-name=shop,alpha.eksctl.io/nodegroup-name=own
\r\n--5d1c--\r\n"
    ))
}

/// eksctl's test leaves blank all that would come from the cluster.
fn self_managed(cloud: &Cloud) -> Value {
    let text = fixture("nodegroup_access_entry/1").to_string();
    let text =
        text.replace("cluster--Node", "shop-own-Node").replace("cluster/cluster", "cluster/shop");
    let mut template: Value = serde_json::from_str(&text).unwrap();
    let image = cloud.ssm("GetParameter", json!({"Name": IMAGE}))["Parameter"]["Value"].take();
    let control_plane = imported("SecurityGroup");
    let data = "NodeGroupLaunchTemplate/LaunchTemplateData";
    let blanks = [
        ("AccessEntry", "ClusterName", json!("shop")),
        ("EgressInterCluster", "GroupId", control_plane.clone()),
        ("EgressInterClusterAPI", "GroupId", control_plane.clone()),
        ("IngressInterClusterCP", "GroupId", control_plane.clone()),
        ("SG/SecurityGroupIngress/0", "SourceSecurityGroupId", control_plane.clone()),
        ("SG/SecurityGroupIngress/1", "SourceSecurityGroupId", control_plane),
        ("SG", "VpcId", imported("VPC")),
        ("NodeGroup", "VPCZoneIdentifier", json!([public_subnet(cloud)])),
        (data, "ImageId", image),
        (data, "InstanceType", json!("m5.large")),
        (data, "UserData", json!(user_data(cloud))),
        (&format!("{data}/BlockDeviceMappings/0/Ebs"), "Iops", json!(3000)),
        (&format!("{data}/BlockDeviceMappings/0/Ebs"), "Throughput", json!(125)),
        (
            &format!("{data}/NetworkInterfaces/0"),
            "Groups",
            json!([imported("SharedNodeSecurityGroup"), {"Ref": "SG"}]),
        ),
    ];
    for (place, key, value) in blanks {
        let place = format!("{place}/").replacen('/', "/Properties/", 1);
        let pointer = format!("/Resources/{}", place.trim_end_matches('/'));
        template.pointer_mut(&pointer).unwrap()[key] = value;
    }
    template["Description"] = "EKS nodes (AMI family: AmazonLinux2023, SSH access: false)".into();
    template
}

/// The first edit takes the update policy away and replaces nothing. The next is rolled by keelctl.
fn is_disarmed_and_rolled(cloud: &Cloud) {
    let policy = || {
        stack_template(cloud, "eksctl-shop-nodegroup-own")["Resources"]["NodeGroup"]["UpdatePolicy"]
            .take()
    };
    eventually("the nodes", || (nodes(cloud).len() == 2).then_some(()));
    cloud.append("it.yaml", "nodeGroups:\n  - name: own\n");
    is_taken_over(cloud);
    let old = BTreeSet::from_iter(instances(cloud));
    assert!(policy().is_object());

    cloud.append("it.yaml", "    volumeSize: 100\n");
    cloud.run("plan -f it.yaml").ok().says("rolling-update policy is removed");
    cloud.forget_calls();
    cloud.converges().says("2 nodes drained and replaced");
    assert_eq!(policy(), Value::Null);
    let ended = cloud.writes().iter().filter(|it| it.starts_with("TerminateInstanceIn")).count();
    assert_eq!((ended, instances(cloud).iter().any(|id| old.contains(id))), (2, false));
    cloud.is_destroyed_whole();
}

#[test]
#[ignore = "needs data"]
fn a_self_managed_group_loses_its_update_policy_before_its_launch_template_changes() {
    let cloud = cluster("API_AND_CONFIG_MAP");
    let tags = [("nodegroup-name", "own"), ("nodegroup-type", "unmanaged")];
    eksctl_stack(&cloud, "nodegroup-own", &tags, self_managed(&cloud));
    is_disarmed_and_rolled(&cloud);
}

#[test]
#[ignore = "needs data"]
fn so_does_one_from_before_access_entries_and_the_type_tag() {
    let cloud = cluster("CONFIG_MAP");
    let mut template = self_managed(&cloud);
    template["Resources"].as_object_mut().unwrap().shift_remove("AccessEntry");
    template["Outputs"].as_object_mut().unwrap().shift_remove("NodeGroupUsesAccessEntry");
    eksctl_stack(&cloud, "nodegroup-own", &[("nodegroup-name", "own")], template);
    let mut roles = cloud.all("IAM::Role");
    roles.retain(|it| it["RoleName"].as_str().unwrap().contains("NodeInstanceRole"));
    let row = json!([{
        "rolearn": roles[0]["Arn"], "username": "system:node:{{EC2PrivateDNSName}}",
        "groups": ["system:bootstrappers", "system:nodes"],
    }]);
    let aws_auth = json!({"metadata": {"name": "aws-auth"}, "data": {"mapRoles": row.to_string()}});
    cloud.kubernetes("shop").create("/api/v1/namespaces/kube-system/configmaps", aws_auth);
    is_disarmed_and_rolled(&cloud);
}
