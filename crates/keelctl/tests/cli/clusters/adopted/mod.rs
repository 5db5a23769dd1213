//! Clusters and groups that other tools made: they are taken over as they are, and then edited.

mod tofu;

use serde_json::{Value, json};

use super::rolling::is_tidy;
use super::surroundings::{Theirs, control_plane, create_stack, each};
use super::{HEAD, WEB, group, group_names, instances, live};
use crate::support::{Cloud, eventually};

fn ground() -> Theirs {
    Theirs::of("us-west-2", include_str!("ground.yaml"))
}

fn post(cloud: &Theirs, path: &str, body: Value) {
    cloud.eks("POST", path, serde_json::from_str(&cloud.fill(&body.to_string())).unwrap());
}

fn until_active(cloud: &Cloud, path: &str, key: &str) {
    eventually(path, || {
        (cloud.eks("GET", path, Value::Null)[key]["status"] == "ACTIVE").then_some(())
    });
}

/// The requests of `aws eks create-cluster`, `create-nodegroup` and `create-addon`. As in the
/// console, the group is in subnets of both halves.
fn made_by_hand(name: &str) -> Theirs {
    let (cloud, path) = (ground(), format!("/clusters/{name}"));
    let subnets = json!(["((PublicA))", "((PrivateA))", "((PrivateB))"]);
    post(
        &cloud,
        "/clusters",
        json!({
            "name": name, "version": "1.33", "roleArn": "((ClusterRole))", "tags": {"team": "data"},
            "resourcesVpcConfig": {"subnetIds": subnets}, "accessConfig": {"authenticationMode": "API"},
        }),
    );
    until_active(&cloud, &path, "cluster");
    post(
        &cloud,
        &format!("{path}/node-groups"),
        json!({
            "nodegroupName": "web", "nodeRole": "((NodeRole))", "subnets": subnets, "instanceTypes": ["m5.large"],
            "scalingConfig": {"minSize": 1, "maxSize": 3, "desiredSize": 2}, "labels": {"role": "web"},
            "taints": [{"key": "soft", "value": "a", "effect": "PREFER_NO_SCHEDULE"}],
        }),
    );
    post(
        &cloud,
        &format!("{path}/addons"),
        json!({"addonName": "kube-proxy", "resolveConflicts": "OVERWRITE"}),
    );
    until_active(&cloud, &format!("{path}/node-groups/web"), "nodegroup");
    until_active(&cloud, &format!("{path}/addons/kube-proxy"), "addon");
    cloud
}

/// Exports the cluster as `it.yaml`, and adopts it with no write but tags. Gives the file.
#[track_caller]
fn adopt(cloud: &Cloud, name: &str) -> String {
    let (file, nodes) = (
        cloud.without_writes(|| cloud.run(&format!("export {name}")).ok().stdout),
        instances(cloud),
    );
    assert!(!file.contains("releaseVersion") && !file.contains("eksbuild"), "{file}");
    cloud.write("it.yaml", &file);
    cloud.without_writes(|| {
        cloud.apply().exits(3).says(&format!("keelctl export {name}")).says("--adopt");
        cloud.run("destroy -f it.yaml --yes --allow-destroy *").exits(3);
    });
    cloud.run("apply -f it.yaml --yes --adopt").ok().says("it is adopted");
    let writes = cloud.writes();
    assert!(
        !writes.is_empty() && writes.iter().all(|it| it.starts_with("TagResource")),
        "{writes:?}"
    );
    cloud.run("plan -f it.yaml --detailed-exitcode").ok();
    assert_eq!(instances(cloud), nodes);
    assert_eq!(
        file.replace(file.lines().next().unwrap(), "").trim(),
        cloud.run(&format!("export {name}")).ok().stdout.trim()
    );
    file
}

/// Kills the command once its first call of `action` has been carried out.
#[track_caller]
fn kill_at(cloud: &Cloud, command: &str, action: &str) {
    cloud.forget_calls();
    cloud.fault(json!({"kind": "call", "action": action, "effect": "cutOff"}));
    let mut run = cloud.start(command);
    let was_sent = || cloud.calls().iter().any(|it| it["action"] == action);
    eventually(action, || (was_sent() || run.has_ended()).then_some(()));
    assert!(was_sent(), "{}", run.finish());
    drop(run);
    let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/keelctl";
    cloud.kubernetes("shop").call("DELETE", lease, Value::Null);
    cloud.heal();
}

/// An upgrade of two versions, another instance type, an add-on's edit and a destroy, each killed.
fn lives_on_until_destroyed(cloud: &Theirs) {
    let apply = "apply -f it.yaml --yes";
    cloud.edit("it.yaml", "1.33", "1.35");
    kill_at(cloud, apply, "UpdateClusterVersion");
    kill_at(cloud, apply, "UpdateNodegroupVersion");
    cloud.converges();
    assert_eq!(
        [&control_plane(cloud)["version"], &cloud.the("EKS::Nodegroup")["Version"]],
        ["1.35"; 2]
    );

    let [old] = group_names(cloud).try_into().unwrap();
    cloud.edit("it.yaml", "m5.large", "m5.xlarge");
    kill_at(cloud, apply, "ExecuteChangeSet");
    kill_at(cloud, apply, "DeleteNodegroup");
    cloud.converges();
    let [new] = group_names(cloud).try_into().unwrap();
    assert!(new.starts_with(&format!("{old}-")), "{new}");
    assert_eq!(each(cloud, "EC2::Instance", "InstanceType"), ["m5.xlarge"; 2]);
    assert_eq!(group(cloud, &new)["NodeRole"], cloud.fill("((NodeRole))"));
    is_tidy(cloud);

    cloud.edit(
        "it.yaml",
        "- name: kube-proxy",
        "- name: kube-proxy\n    configurationValues: '{\"mode\": \"ipvs\"}'",
    );
    kill_at(cloud, apply, "UpdateAddon");
    cloud.converges();
    let addon = cloud.eks("GET", "/clusters/shop/addons/kube-proxy", Value::Null);
    assert!(addon["addon"]["configurationValues"].as_str().unwrap().contains("ipvs"));
    is_destroyed_alone(cloud);
}

fn is_destroyed_alone(cloud: &Theirs) {
    let theirs = || json!([cloud.network(), cloud.ids("KMS::Key"), cloud.stack("theirs")]);
    let (before, destroy) = (theirs(), "destroy -f it.yaml --yes --allow-destroy cluster/shop");
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("--allow-destroy cluster/shop")
    });
    kill_at(cloud, destroy, "DeleteCluster");
    cloud.run(destroy).ok();
    assert_eq!([cloud.ids("EKS::Cluster"), instances(cloud)], [[""; 0]; 2]);
    assert_eq!(each(cloud, "CloudFormation::Stack", "StackName"), ["theirs"]);
    assert_eq!(each(cloud, "EC2::SecurityGroup", "GroupDescription"), ["cluster", "nodes"]);
    assert_eq!((theirs(), cloud.ids("IAM::Role").len()), (before, 3));
}

#[test]
fn a_cluster_that_was_made_by_hand_is_adopted_upgraded_edited_and_destroyed() {
    let cloud = made_by_hand("shop");
    let file = adopt(&cloud, "shop");
    assert!(file.contains("volumeSize: 20") && !file.contains("desiredCapacity"), "{file}");
    lives_on_until_destroyed(&cloud);
}

#[test]
fn an_adopted_cluster_is_edited_through_the_api_and_keeps_what_others_set() {
    let cloud = made_by_hand("shop");
    let file = adopt(&cloud, "shop");
    let (config, nodes) =
        (("/node-groups/web/update-config", "?nodegroupName=web"), instances(&cloud));
    cloud.eks_update("shop", config, json!({"labels": {"addOrUpdateLabels": {"theirs": "a"}}}));
    cloud.eks_update(
        "shop",
        ("/update-config", ""),
        json!({"zonalShiftConfig": {"enabled": true}}),
    );

    let (top, _) = file.split_once("    labels:").unwrap();
    let iam = cloud.fill("    iam: {instanceRoleARN: ((NodeRole))}\n");
    let more = "    labels: {tier: front}\n    desiredCapacity: 3\n    tags: {a: b}\n    updateConfig: {updateStrategy: MINIMAL}\n\
                cloudWatch: {clusterLogging: {enableTypes: [audit]}}\nzonalShiftConfig: {}\n";
    cloud.write("it.yaml", format!("{}{iam}{more}", top.replace("team: data", "owner: web")));
    kill_at(&cloud, "apply -f it.yaml --yes", "UpdateNodegroupConfig");
    cloud.converges();
    let web =
        || cloud.eks("GET", "/clusters/shop/node-groups/web", Value::Null)["nodegroup"].take();
    assert_eq!(
        (&web()["labels"], &web()["taints"]),
        (&json!({"theirs": "a", "tier": "front"}), &json!([]))
    );
    assert_eq!(
        (&web()["updateConfig"]["updateStrategy"], &web()["tags"]["a"]),
        (&json!("MINIMAL"), &json!("b"))
    );
    assert!(instances(&cloud).len() == 3 && nodes.iter().all(|it| instances(&cloud).contains(it)));
    let tags = control_plane(&cloud)["tags"].take();
    assert_eq!((&tags["owner"], &tags["team"]), (&json!("web"), &Value::Null));

    // What the file set goes with its field, and the autoscaler's size stays.
    cloud.run("scale shop/web --nodes 2 --yes").ok();
    cloud.edit("it.yaml", "{enableTypes: [audit]}", "{}");
    cloud.edit("it.yaml", "    updateConfig: {updateStrategy: MINIMAL}\n", "");
    cloud.converges_by(&[
        "update cluster/shop: clusterLogging.enableTypes [\"audit\"] -> null",
        "update cluster/shop/nodegroup/web: updateConfig.maxUnavailable 1 -> null; updateConfig.updateStrategy MINIMAL -> null",
    ]);
    assert_eq!(
        (&control_plane(&cloud)["zonalShiftConfig"]["enabled"], instances(&cloud).len()),
        (&json!(true), 2)
    );
    assert_eq!(each(&cloud, "CloudFormation::Stack", "StackName"), ["theirs"]);

    let file = cloud.read("it.yaml");
    for (more, said) in [
        (
            "fargateProfiles: [{name: a, selectors: [{namespace: a}]}]\n",
            "Give it a podExecutionRoleARN",
        ),
        ("autoModeConfig: {enabled: true}\n", "Give it a nodeRoleARN"),
        ("privateCluster: {enabled: true}\n", "privateCluster"),
    ] {
        cloud.write("it.yaml", format!("{file}{more}"));
        cloud.without_writes(|| cloud.apply().says(said));
    }

    // New groups of both kinds get stacks, and a prune leaves the old group's role.
    let (top, _) = file.split_once("managedNodeGroups:").unwrap();
    let groups = "managedNodeGroups: [{name: new, privateNetworking: true}]\nnodeGroups: [{name: own, privateNetworking: true}]\n";
    cloud.write("it.yaml", format!("{top}{groups}"));
    cloud.run("apply -f it.yaml --yes --prune").ok();
    assert_eq!((group_names(&cloud), cloud.planned()), (vec!["new".to_owned()], Vec::new()));
    assert!(cloud.run("export shop").ok().stdout.contains("name: own"));
    is_destroyed_alone(&cloud);
}

#[test]
fn a_name_with_an_underscore_is_adopted_and_gets_stacks() {
    let cloud = made_by_hand("my_shop");
    adopt(&cloud, "my_shop");
    cloud.edit("it.yaml", "volumeSize: 20", "volumeSize: 40");
    assert_eq!(
        cloud.planned(),
        ["replace cluster/my_shop/nodegroup/web: tags.team null -> data; volumeSize 20 -> 40"]
    );
    cloud.converges();
    assert!(
        each(&cloud, "CloudFormation::Stack", "StackName")[0]
            .starts_with("eksctl-my-shop-nodegroup-web-")
    );
}

#[test]
fn a_cluster_that_a_users_stack_holds_is_adopted_and_the_plan_says_so() {
    let cloud = ground();
    let (name, subnets) = (json!({"Ref": "Cluster"}), json!(["((PrivateA))", "((PrivateB))"]));
    let tag =
        json!({"Key": "kubernetes.io/cluster/shop", "Value": "owned", "PropagateAtLaunch": true});
    let image = "{{resolve:ssm:/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id}}";
    let resources = json!({
        "Cluster": {"Type": "AWS::EKS::Cluster", "Properties": {"Name": "shop", "RoleArn": "((ClusterRole))", "ResourcesVpcConfig": {"SubnetIds": subnets}, "AccessConfig": {"AuthenticationMode": "API_AND_CONFIG_MAP"}}},
        "Group": {"Type": "AWS::EKS::Nodegroup", "Properties": {"ClusterName": name, "NodeRole": "((NodeRole))", "Subnets": subnets, "CapacityType": "SPOT", "AmiType": "BOTTLEROCKET_x86_64"}},
        "Agent": {"Type": "AWS::EKS::Addon", "Properties": {"ClusterName": name, "AddonName": "eks-pod-identity-agent"}},
        "Launch": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {"LaunchTemplateData": {"ImageId": image, "InstanceType": "m5.large"}}},
        "Own": {"Type": "AWS::AutoScaling::AutoScalingGroup", "Properties": {
            "AutoScalingGroupName": "their-nodes", "MinSize": "0", "MaxSize": "1", "VPCZoneIdentifier": subnets, "Tags": [tag],
            "LaunchTemplate": {"LaunchTemplateId": {"Ref": "Launch"}, "Version": "1"},
        }},
    });
    create_stack(&cloud, "cdk", &cloud.fill(&json!({"Resources": resources}).to_string()), &[]);
    post(
        &cloud,
        "/clusters/shop/pod-identity-associations",
        json!({"namespace": "web", "serviceAccount": "app", "roleArn": "((AppRole))"}),
    );
    post(
        &cloud,
        "/clusters/shop/fargate-profiles",
        json!({"fargateProfileName": "jobs", "podExecutionRoleArn": "((AppRole))", "subnets": subnets, "selectors": [{"namespace": "jobs"}]}),
    );
    until_active(&cloud, "/clusters/shop/fargate-profiles/jobs", "fargateProfile");

    let file = adopt(&cloud, "shop");
    for part in [
        "# Auto Scaling group their-nodes is left alone",
        "spot: true",
        "amiFamily: Bottlerocket",
        "serviceAccountName: app",
        "name: jobs",
    ] {
        assert!(file.contains(part), "{part}: {file}");
    }
    cloud.run("plan -f it.yaml").ok().says("stack cdk holds it");
    cloud.without_writes(|| {
        cloud
            .run("destroy -f it.yaml --yes --allow-destroy *")
            .exits(3)
            .says("their-nodes would outlive it")
    });

    // EKS shuts a role out with its last managed group, and their nodes may have it too.
    cloud.write(
        "it.yaml",
        format!("{HEAD}managedNodeGroups: [{{name: new, privateNetworking: true}}]\n"),
    );
    cloud.run("apply -f it.yaml --yes --prune").exits(3).says("nodes of their-nodes");
}

#[test]
fn a_group_that_was_made_in_the_console_is_adopted_into_a_cluster_of_ours() {
    let cloud = live(WEB);
    let web = cloud.the("EKS::Nodegroup");
    let request =
        json!({"nodegroupName": "manual", "nodeRole": web["NodeRole"], "subnets": web["Subnets"]});
    cloud.eks("POST", "/clusters/shop/node-groups", request);
    until_active(&cloud, "/clusters/shop/node-groups/manual", "nodegroup");
    cloud
        .without_writes(|| cloud.run("scale shop/manual --nodes 1 --yes").exits(3).says("--adopt"));
    adopt(&cloud, "shop");
    cloud.write("it.yaml", format!("{HEAD}{WEB}"));
    cloud.run("apply -f it.yaml --yes --prune").ok();
    assert_eq!(group_names(&cloud), ["web"]);
    cloud.is_destroyed_whole();
}

#[test]
fn a_group_that_someone_made_under_a_previous_name_is_not_taken_for_a_leftover() {
    let cloud = live(&WEB.replace("name: web", "name: web\n    previousName: manual"));
    let web = cloud.the("EKS::Nodegroup");
    let request =
        json!({"nodegroupName": "manual", "nodeRole": web["NodeRole"], "subnets": web["Subnets"]});
    cloud.eks("POST", "/clusters/shop/node-groups", request);
    until_active(&cloud, "/clusters/shop/node-groups/manual", "nodegroup");
    cloud.run("apply -f it.yaml --yes --adopt").exits(3).says("cluster/shop/nodegroup/manual");
    assert_eq!(group_names(&cloud).len(), 2);
}

#[test]
fn another_tools_oidc_provider_is_never_pruned() {
    let cloud = made_by_hand("shop");
    let issuer = control_plane(&cloud)["identity"]["oidc"]["issuer"].clone();
    let fields =
        [("Url", issuer.as_str().unwrap()), ("ClientIDList.member.1", "sts.amazonaws.com")];
    cloud.query("iam", "CreateOpenIDConnectProvider", &fields);
    adopt(&cloud, "shop");
    cloud.edit("it.yaml", "withOIDC: true", "withOIDC: false");
    cloud.run("apply -f it.yaml --yes --prune --allow-destroy *").ok().says("another tool made it");
    assert_eq!(cloud.all("IAM::OIDCProvider").len(), 1);
}
