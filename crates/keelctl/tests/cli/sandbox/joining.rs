//! When a self-managed instance becomes a Node, and what CloudFormation does to it.

use serde_json::{Value, json};

use super::with_cluster;
use crate::support::{Cloud, eventually};

const MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";

/// A stack of one instance, whose user data has this endpoint and label.
fn template(cloud: &Cloud, endpoint: &Value, label: &str, update_policy: Value) -> String {
    let cluster = cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"].take();
    let config = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {
        "cluster": {"name": "shop", "apiServerEndpoint": endpoint, "certificateAuthority": cluster["certificateAuthority"]["data"], "cidr": "10.100.0.0/16"},
        "kubelet": {"flags": [format!("--node-labels=round={label}")]},
    }});
    let name = format!(
        "/aws/service/eks/optimized-ami/{}/amazon-linux-2023/x86_64/standard/recommended/image_id",
        cluster["version"].as_str().unwrap()
    );
    let data = json!({
        "ImageId": cloud.ssm("GetParameter", json!({"Name": name}))["Parameter"]["Value"], "InstanceType": "m5.large",
        "IamInstanceProfile": {"Name": {"Ref": "Profile"}}, "UserData": {"Fn::Base64": config.to_string()},
    });
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}]});
    json!({"Resources": {
        "Role": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": "node", "AssumeRolePolicyDocument": trust}},
        "Profile": {"Type": "AWS::IAM::InstanceProfile", "Properties": {"Roles": [{"Ref": "Role"}]}},
        "Launch": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {"LaunchTemplateData": data}},
        "Group": {"Type": "AWS::AutoScaling::AutoScalingGroup", "UpdatePolicy": update_policy, "Properties": {
            "MinSize": "1", "MaxSize": "1", "VPCZoneIdentifier": cluster["resourcesVpcConfig"]["subnetIds"],
            "LaunchTemplate": {"LaunchTemplateId": {"Ref": "Launch"}, "Version": {"Fn::GetAtt": ["Launch", "LatestVersionNumber"]}},
        }},
    }})
    .to_string()
}

#[test]
fn an_instance_joins_with_the_right_user_data_and_stays_ready_while_admitted() {
    let cloud = with_cluster(Cloud::new(), "");
    let (api, rolling) = (cloud.kubernetes("shop"), json!({"AutoScalingRollingUpdate": {}}));
    let endpoint = cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"]["endpoint"].take();
    let deploy = |verb: &str, template: String| {
        let fields = [
            ("StackName", "nodes"),
            ("TemplateBody", &template),
            ("Capabilities.member.1", "CAPABILITY_NAMED_IAM"),
        ];
        cloud.query("cloudformation", &format!("{verb}Stack"), &fields);
        cloud.until_stack_is("nodes", &format!("{}_COMPLETE", verb.to_uppercase()));
        let booted = |it: &Value| {
            it["BootedAt"].as_u64()
                < Some(std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64)
        };
        eventually("the boot", || cloud.all("EC2::Instance").iter().all(booted).then_some(()));
    };
    let until_nodes_are = |wanted: &[&str]| {
        let state = |node: &Value| {
            format!(
                "{} {}",
                node["metadata"]["labels"]["round"], node["status"]["conditions"][0]["status"]
            )
            .replace('"', "")
        };
        eventually(&wanted.join(", "), || {
            (api.list("/api/v1/nodes").iter().map(state).collect::<Vec<_>>() == wanted)
                .then_some(())
        });
    };
    let admit = || {
        let row = json!([{"rolearn": "arn:aws:iam::123456789012:role/node", "username": "system:node:{{EC2PrivateDNSName}}", "groups": ["system:nodes"]}]);
        api.create(
            MAPS,
            json!({"metadata": {"name": "aws-auth"}, "data": {"mapRoles": row.to_string()}}),
        );
    };

    deploy("Create", template(&cloud, &endpoint, "1", rolling.clone()));
    assert_eq!(api.list("/api/v1/nodes"), [Value::Null; 0]);
    admit();
    until_nodes_are(&["1 True"]);
    api.delete(&format!("{MAPS}/aws-auth"));
    until_nodes_are(&["1 Unknown"]);
    admit();

    deploy("Update", template(&cloud, &endpoint, "2", json!({})));
    until_nodes_are(&["1 True"]);
    deploy("Update", template(&cloud, &json!("https://127.0.0.1:1"), "3", rolling.clone()));
    until_nodes_are(&[]);
    cloud.fault(json!({"kind": "join"}));
    deploy("Update", template(&cloud, &endpoint, "4", rolling));
    assert_eq!(api.list("/api/v1/nodes"), [Value::Null; 0]);
    cloud.heal();
    until_nodes_are(&["4 True"]);
}
