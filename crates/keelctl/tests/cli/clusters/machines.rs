//! Operating systems, processors and accelerators, in both kinds of group.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{HEAD, group, live, nodes};
use crate::support::Cloud;

const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets";

/// The name of the image that the one node of a group runs.
fn image_of(cloud: &Cloud, name: &str) -> String {
    let node = nodes(cloud)
        .into_iter()
        .find(|it| it["metadata"]["labels"]["alpha.eksctl.io/nodegroup-name"] == name)
        .unwrap();
    let is_its = |it: &Value| {
        node["spec"]["providerID"].as_str().unwrap().ends_with(it["id"].as_str().unwrap())
    };
    let instance = cloud.all("EC2::Instance").into_iter().find(is_its).unwrap();
    let reply = cloud.query(
        "ec2",
        "DescribeImages",
        &[("ImageId.1", instance["ImageId"].as_str().unwrap())],
    );
    reply.split_once("<name>").unwrap().1.split_once('<').unwrap().0.to_owned()
}

#[test]
fn each_family_and_processor_gets_its_image_and_joins() {
    let machines = [
        ("AmazonLinux2023", "m7g.large", "al2023-arm64-standard"),
        ("AmazonLinux2023", "g5.xlarge", "al2023-x86_64-nvidia"),
        ("AmazonLinux2023", "inf2.xlarge", "al2023-x86_64-neuron"),
        ("Bottlerocket", "m7g.large", "bottlerocket-aws-k8s-1.34-arm64"),
        ("Ubuntu2404", "m5.large", "ubuntu-24.04-x86_64"),
        ("WindowsServer2022CoreContainer", "m5.large", "2022-English-Core"),
    ];
    for list in ["managedNodeGroups", "nodeGroups"] {
        let groups = machines.iter().enumerate().map(|(at, (family, machine, _))| {
            json!({"name": format!("g{at}"), "amiFamily": family, "instanceType": machine, "desiredCapacity": 1, "labels": {"a": "b"}})
        });
        let cloud = Cloud::with(&format!("{HEAD}{list}: {}", groups.collect::<Value>()));
        cloud.converges();
        for (at, (.., image)) in machines.iter().enumerate() {
            let found = image_of(&cloud, &format!("g{at}"));
            assert!(found.contains(image), "{list}: {found}");
        }
        assert!(nodes(&cloud).iter().all(|node| node["metadata"]["labels"]["a"] == "b"));
        let api = cloud.kubernetes("shop");
        for plugin in ["nvidia-device-plugin-daemonset", "neuron-device-plugin"] {
            api.get(&format!("{DAEMON_SETS}/{plugin}"));
        }
        let cni = api.get("/api/v1/namespaces/kube-system/configmaps/amazon-vpc-cni");
        assert_eq!(cni["data"]["enable-windows-ipam"], "true");
        cloud.is_destroyed_whole();
    }
}

#[test]
fn a_device_plugin_that_someone_else_installed_is_left_as_it_is() {
    let cloud = live("");
    let (api, name) = (cloud.kubernetes("shop"), "nvidia-device-plugin-daemonset");
    let theirs = api
        .create(DAEMON_SETS, json!({"metadata": {"name": name}, "spec": {"minReadySeconds": 7}}));
    cloud.append("it.yaml", "managedNodeGroups: [{name: gpu, instanceType: g5.xlarge}]");
    cloud.converges();
    assert_eq!(api.get(&format!("{DAEMON_SETS}/{name}")), theirs);
}

#[test]
fn our_device_plugin_is_upgraded_with_the_nodes_and_goes_with_the_last_group_that_needs_it() {
    let groups =
        ["a", "b"].map(|it| format!("{{name: {it}, instanceType: g5.xlarge, desiredCapacity: 1}}"));
    let cloud = live(&format!("managedNodeGroups: [{}]", groups.join(", ")));
    let (api, path) =
        (cloud.kubernetes("shop"), format!("{DAEMON_SETS}/nvidia-device-plugin-daemonset"));
    let containers = || api.get(&path)["spec"]["template"]["spec"]["containers"].take();
    let (newest, mut older) = (containers(), containers());
    let (repository, _) = newest[0]["image"].as_str().unwrap().rsplit_once(':').unwrap();
    older[0]["image"] = format!("{repository}:v0.1.0").into();
    api.patch(&path, json!({"spec": {"template": {"spec": {"containers": older}}}}));
    cloud.without_writes(|| cloud.apply().ok().says("--update-ami or an upgrade moves to it"));
    cloud.run("apply -f it.yaml --yes --update-ami").ok();
    assert_eq!(containers(), newest);

    for (group, status) in [(format!("{}, ", groups[0]), 200), (groups[1].clone(), 404)] {
        cloud.edit("it.yaml", &group, "");
        cloud.run("apply -f it.yaml --yes --prune --allow-destroy cluster/shop/dns").ok();
        assert_eq!(api.call("GET", &path, json!(null)).0, status);
    }
}

#[test]
fn efa_gives_each_card_an_adapter_and_the_cluster_the_plugin() {
    let cloud = live(
        "nodeGroups: [{name: hpc, instanceType: p4d.24xlarge, efaEnabled: true, privateNetworking: true, desiredCapacity: 1}]",
    );
    let launch = cloud.the("EC2::LaunchTemplate")["Versions"].to_string();
    assert_eq!(launch.matches(r#""InterfaceType":"efa""#).count(), 4, "{launch}");
    assert_eq!(cloud.the("EC2::PlacementGroup")["Strategy"], "cluster");
    cloud.kubernetes("shop").get(&format!("{DAEMON_SETS}/aws-efa-k8s-device-plugin"));

    cloud.edit("it.yaml", "p4d.24xlarge", "m5.large");
    cloud.without_writes(|| cloud.apply().exits(1).says("m5.large has no Elastic Fabric Adapter"));
}

#[test]
fn a_selector_picks_types_again_when_it_is_edited() {
    let cloud = live(
        "managedNodeGroups: [{name: web, instanceSelector: {vCPUs: 2, memory: 8, allow: '^m5a?[.]'}}]",
    );
    assert_eq!(group(&cloud, "web")["InstanceTypes"], json!(["m5.large", "m5a.large"]));
    cloud.edit("it.yaml", "^m5a?[.]", "^m6i[.]");
    cloud.converges().says("instanceTypes [m5.large, m5a.large] → [m6i.large]");
    cloud.edit("it.yaml", "vCPUs: 2", "vCPUs: 3");
    cloud.without_writes(|| cloud.apply().exits(1).says("it.yaml:6"));
}

#[test]
fn commands_and_kubelet_settings_reach_the_nodes_as_written_and_no_output() {
    let cloud = Cloud::with(&format!(
        "{HEAD}nodeGroups:\n  - name: own\n    desiredCapacity: 1\n    kubeletExtraConfig: {{evictionHard: {{memory.available: 200Mi}}}}\n    preBootstrapCommands: ['login s3cret ${{HOME}} ${{AWS::Region}} é']\n"
    ));
    cloud.run("plan -f it.yaml -o json").ok().never_says("s3cret");
    cloud.converges().never_says("s3cret");
    let text =
        BASE64_STANDARD.decode(cloud.the("EC2::Instance")["UserData"].as_str().unwrap()).unwrap();
    let text = String::from_utf8(text).unwrap();
    let script = BASE64_STANDARD.encode("#!/bin/bash\nlogin s3cret ${HOME} ${AWS::Region} é\n");
    let part = format!("Content-Transfer-Encoding: base64\r\n\r\n{script}\r\n");
    assert!(text.contains(&part) && text.contains("200Mi"), "{text}");
}

#[test]
fn a_newer_image_moves_no_node_until_it_is_asked_for() {
    let groups = "nodeGroups: [{name: own, desiredCapacity: 1}]\nmanagedNodeGroups: [{name: web, desiredCapacity: 1}]";
    let cloud = Cloud::with(&format!("{HEAD}{groups}"));
    cloud.fault(json!({"kind": "olderImages"}));
    cloud.converges();
    let old = image_of(&cloud, "own");
    cloud.heal();
    cloud.edit("it.yaml", "name: own", "name: own, volumeSize: 100");
    cloud.converges();
    assert_eq!(image_of(&cloud, "own"), old);

    cloud.run("apply -f it.yaml --yes --update-ami").ok().says("2 to change");
    assert!(image_of(&cloud, "own") > old && image_of(&cloud, "own") == image_of(&cloud, "web"));
    cloud.run("plan -f it.yaml --update-ami --detailed-exitcode").ok();
}
