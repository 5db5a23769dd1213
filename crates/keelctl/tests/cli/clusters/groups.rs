//! Edits that EKS makes to a group in place.

use serde_json::{Value, json};

use super::{HEAD, KEY, WEB, change_web, group, instances, live};
use crate::support::Cloud;

fn sizes(cloud: &Cloud) -> Value {
    let scaling = &group(cloud, "web")["ScalingConfig"];
    json!([scaling["MinSize"], scaling["DesiredSize"], scaling["MaxSize"]])
}

fn node_role(cloud: &Cloud) -> Value {
    cloud
        .all("IAM::Role")
        .into_iter()
        .find(|role| role["id"].as_str().unwrap().contains("NodeInstanceRole"))
        .unwrap()
}

#[test]
fn the_autoscalers_size_survives_every_other_edit() {
    let cloud = live(WEB);
    change_web(&cloud, json!({"scalingConfig": {"desiredSize": 4}}));
    let nodes = instances(&cloud);
    assert_eq!(cloud.planned(), [""; 0]);

    cloud.edit("it.yaml", "maxSize: 4", "maxSize: 8");
    cloud.converges_by(&["update cluster/shop/nodegroup/web: maxSize 4 -> 8"]);
    cloud.append("it.yaml", "    labels: {a: b}\n");
    cloud.converges_by(&["update cluster/shop/nodegroup/web: labels.a null -> b"]);
    assert_eq!((sizes(&cloud), instances(&cloud)), (json!([2, 4, 8]), nodes));
}

#[test]
fn an_edited_size_is_sent_with_its_bounds() {
    let cloud = live(WEB);
    cloud.edit(
        "it.yaml",
        "minSize: 2\n    desiredCapacity: 2\n    maxSize: 4",
        "minSize: 3\n    desiredCapacity: 5\n    maxSize: 8",
    );
    cloud.converges_by(&["update cluster/shop/nodegroup/web: minSize 2 -> 3; desiredCapacity 2 -> 5; maxSize 4 -> 8"]).says("5 of 5 Ready");
    assert_eq!(instances(&cloud).len(), 5);
}

#[test]
fn a_bound_moves_the_size_and_the_plan_says_so() {
    let cloud = live(&WEB.replace("    desiredCapacity: 2\n", ""));
    cloud.edit("it.yaml", "minSize: 2", "minSize: 3");
    cloud.converges_by(&[
        "update cluster/shop/nodegroup/web: minSize 2 -> 3; desiredCapacity 2 -> 3",
    ]);

    change_web(&cloud, json!({"scalingConfig": {"desiredSize": 4}}));
    cloud.append("it.yaml", "    desiredCapacity: 3\n");
    cloud.converges_by(&["update cluster/shop/nodegroup/web: desiredCapacity 4 -> 3"]);
    assert_eq!(sizes(&cloud), json!([3, 3, 4]));
}

#[test]
fn labels_taints_and_update_settings_change_without_a_new_node() {
    let cloud = live(&format!(
        "{WEB}    labels: {{a: '1', b: '2'}}\n    taints: {{t: 'x:PreferNoSchedule'}}\n"
    ));
    let nodes = instances(&cloud);
    change_web(
        &cloud,
        json!({"labels": {"addOrUpdateLabels": {"theirs": "1", "a": "tampered"}}, "scalingConfig": {"maxSize": 9}}),
    );
    cloud.forget_calls();
    cloud.converges_by(&[
        "update cluster/shop/nodegroup/web: maxSize 9 -> 4; labels.a tampered -> 1",
    ]);
    assert_eq!(cloud.writes(), ["UpdateNodegroupConfig shop"]);

    cloud.write(
        "it.yaml",
        format!("{HEAD}{WEB}    labels: {{a: 3}}\n    updateConfig: {{maxUnavailable: 2}}\n"),
    );
    cloud.converges();
    let web = group(&cloud, "web");
    assert_eq!(
        json!([web["Labels"]["a"], web["Labels"]["b"], web["Labels"]["theirs"]]),
        json!(["3", null, "1"])
    );
    assert_eq!((web["Taints"].as_array().map_or(0, Vec::len), instances(&cloud)), (0, nodes));

    cloud.edit("it.yaml", "    updateConfig: {maxUnavailable: 2}\n", "");
    cloud.converges_by(&[
        "update cluster/shop/nodegroup/web: updateConfig.maxUnavailable 2 -> null",
    ]);
}

#[test]
fn a_volume_edit_rolls_the_nodes_on_the_ami_that_they_had() {
    let cloud = live(WEB);
    let old_release = "1.34.4-20261015";
    cloud.eks_update(
        "shop",
        ("/node-groups/web/update-version", "?nodegroupName=web"),
        json!({"releaseVersion": old_release}),
    );
    let nodes = instances(&cloud);

    cloud.append("it.yaml", "    volumeSize: 100\n    volumeEncrypted: true\n    labels: {a: b}\n");
    cloud.converges().says("EKS drains and replaces 2 nodes, on the same AMI");
    assert_eq!(group(&cloud, "web")["ReleaseVersion"], old_release);
    for node in cloud.all("EC2::Instance") {
        assert!(!nodes.contains(&node["id"].as_str().unwrap().to_owned()));
        let ebs = &node["BlockDeviceMappings"][0]["Ebs"];
        assert_eq!(
            format!("{} {}", ebs["VolumeSize"], ebs["Encrypted"]).replace('"', ""),
            "100 true"
        );
    }
}

#[test]
fn a_roll_that_was_cut_off_is_finished_by_the_next_apply() {
    let cloud = live(WEB);
    cloud.append("it.yaml", "    volumeSize: 100\n");
    cloud.fault(
        json!({"kind": "call", "action": "UpdateNodegroupVersion", "effect": "accessDenied"}),
    );
    cloud.apply().exits(1).says("Allow eks:UpdateNodegroupVersion");
    cloud.heal();
    cloud.forget_calls();
    cloud.converges().says("EKS drains and replaces 2 nodes");
    assert_eq!(cloud.writes(), ["UpdateNodegroupVersion shop"]);
}

#[test]
fn policies_change_the_role_and_nothing_else() {
    let cloud = live(WEB);
    let nodes = instances(&cloud);
    let arns =
        ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"]
            .map(|name| format!("arn:aws:iam::aws:policy/{name}"));
    let policy = "{Version: 2012-10-17, Statement: [{Effect: Allow, Action: 's3:Get*', Resource: 'arn:aws:s3:::b/${aws:userid}/?'}]}";
    let iam = format!("    iam: {{attachPolicyARNs: {}, attachPolicy: {policy}}}\n", json!(arns));
    cloud.append("it.yaml", &iam);
    cloud.converges().never_says("drains");
    assert_eq!(node_role(&cloud)["ManagedPolicyArns"].as_array().unwrap().len(), 3);
    assert!(node_role(&cloud)["Policies"].to_string().contains("${aws:userid}/?"));

    cloud.edit("it.yaml", &iam, "");
    cloud.converges();
    assert!(
        node_role(&cloud)["ManagedPolicyArns"].to_string().contains("AmazonSSMManagedInstanceCore")
    );
    assert!(!node_role(&cloud)["Policies"].to_string().contains("s3:Get"));
    assert_eq!(instances(&cloud), nodes);
}

#[test]
fn ssh_is_turned_on_given_another_key_and_turned_off() {
    let cloud = live(WEB);
    let groups = cloud.all("EC2::SecurityGroup").len();
    let key_of_nodes = || cloud.all("EC2::Instance")[0]["KeyName"].clone();
    cloud.write(".ssh/id_rsa.pub", format!("{KEY} someone@laptop\r\n"));
    cloud.append("it.yaml", "    ssh: {allow: true}\n");
    cloud.converges().says("ssh.allow (none) → from anywhere");
    let first = key_of_nodes();
    assert_eq!(
        (&cloud.the("EC2::KeyPair")["KeyName"], cloud.all("EC2::SecurityGroup").len()),
        (&first, groups + 1)
    );

    cloud.edit("it.yaml", "allow: true", &format!("publicKey: {KEY} another-comment"));
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.edit("it.yaml", "Hh8g", "Hh8h");
    cloud.converges();
    assert!(key_of_nodes() != first && cloud.the("EC2::KeyPair")["KeyName"] == key_of_nodes());

    cloud.write("it.yaml", format!("{HEAD}{WEB}"));
    cloud.converges().never_says("warning");
    assert_eq!(
        (key_of_nodes(), cloud.all("EC2::KeyPair").len(), cloud.all("EC2::SecurityGroup").len()),
        (Value::Null, 0, groups)
    );
}

#[test]
fn bottlerocket_settings_reach_the_nodes_as_text_and_no_output() {
    let settings = r#"    amiFamily: Bottlerocket
    bottlerocket:
      enableAdminContainer: true
      settings: {motd: "s3cret\"\n[settings.evil]", kernel: {sysctl: {vm.max_map_count: "1"}}}
"#;
    let cloud = Cloud::with(&format!("{HEAD}{WEB}{settings}"));
    cloud.run("plan -f it.yaml -o json").ok().never_says("s3cret");
    cloud.converges().never_says("s3cret").says("bottlerocket.settings.motd (hidden)");
    let user_data = cloud.all("EC2::Instance")[0]["UserData"].as_str().unwrap().to_owned();
    let text = String::from_utf8(
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, user_data).unwrap(),
    )
    .unwrap();
    let expected = json!({"motd": "s3cret\"\n[settings.evil]", "kernel": {"sysctl": {"vm.max_map_count": "1"}}, "host-containers": {"admin": {"enabled": true}}});
    assert_eq!(toml::from_str::<Value>(&text).unwrap(), json!({"settings": expected}));

    cloud.edit("it.yaml", "s3cret", "0ther");
    cloud.converges_by(&[
        "update cluster/shop/nodegroup/web: bottlerocket.settings.motd (hidden) -> (hidden)",
    ]);
}

#[test]
fn groups_go_where_the_file_puts_them() {
    let cloud = live("");
    let subnets = cloud.all("EC2::Subnet");
    let subnet = |zone: &str, is_public: bool| {
        let is_it = |it: &&Value| {
            it["AvailabilityZone"] == zone && (it["MapPublicIpOnLaunch"] == true) == is_public
        };
        subnets.iter().find(is_it).unwrap()["id"].as_str().unwrap().to_owned()
    };
    let groups = format!(
        "managedNodeGroups:
  - {{name: zoned, availabilityZones: [us-west-2b], privateNetworking: true}}
  - {{name: by-id, subnets: [{}], instanceType: t4g.medium}}
",
        subnet("us-west-2c", true)
    );
    cloud.append("it.yaml", &groups);
    cloud.converges();
    assert_eq!(group(&cloud, "zoned")["Subnets"], json!([subnet("us-west-2b", false)]));
    assert_eq!(group(&cloud, "by-id")["Subnets"], json!([subnet("us-west-2c", true)]));
    assert_eq!(group(&cloud, "by-id")["AmiType"], "AL2023_ARM_64_STANDARD");
}

#[test]
fn a_rollback_does_not_undo_the_autoscalers_work() {
    let cloud = live(WEB);
    change_web(&cloud, json!({"scalingConfig": {"desiredSize": 4}}));
    cloud.append("it.yaml", "    labels: {a: b}\n");
    cloud.fault(json!({"kind": "resource", "logicalId": "ManagedNodeGroup", "operation": "update", "reason": "no", "skip": 1, "times": 1}));
    cloud.apply().exits(1).says("record sizes of web: done");
    let template =
        cloud.query("cloudformation", "GetTemplate", &[("StackName", "eksctl-shop-nodegroup-web")]);
    assert!(!template.contains("DesiredSize"));
    assert_eq!(sizes(&cloud), json!([2, 4, 4]));
}

#[test]
fn a_roll_keeps_nodes_on_their_version_when_the_control_plane_is_ahead() {
    let cloud = live(WEB);
    cloud.eks_update("shop", ("/updates", ""), json!({"version": "1.35"}));
    cloud.append("it.yaml", "    volumeSize: 100\n");
    cloud.converges_by(&["update cluster/shop/nodegroup/web: volumeSize 80 -> 100"]);
    assert_eq!(group(&cloud, "web")["Version"], "1.34");
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    assert_eq!(
        cloud.planned(),
        [
            "replace cluster/shop/nodegroup/web: instanceType m5.large -> m6i.large; version 1.34 -> 1.35"
        ]
    );
}
