//! What keelctl must leave alone.

use serde_json::json;

use super::surroundings::edit_template;
use super::{HEAD, WEB, group_names, instances, live};
use crate::support::{Cloud, eventually};

const WEB_STACK: &str = "eksctl-shop-nodegroup-web";

#[test]
fn nothing_is_written_without_confirmation() {
    let cloud = live(WEB);
    cloud.append("it.yaml", "    labels: {a: b}\n");
    cloud.run("apply -f it.yaml").exits(3).says("pass --yes");
    assert_eq!(
        (cloud.all("CloudFormation::ChangeSet").len(), &cloud.stack(WEB_STACK)["StackStatus"]),
        (0, &json!("CREATE_COMPLETE"))
    );
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml").exits(3);
        cloud
            .run("destroy -f it.yaml --dry-run --yes")
            .ok()
            .says("- nodegroup/web")
            .says("- control plane");
        cloud.run("plan -f it.yaml --read-only").ok().says("not checked by a change set");
    });
}

#[test]
fn no_flag_lifts_the_refusal_to_replace_a_control_plane() {
    let cloud = live("");
    cloud.append("it.yaml", &format!("vpc: {{cidr: 10.0.0.0/16}}\n{WEB}"));
    for command in ["plan -f it.yaml", "apply -f it.yaml --yes --allow-destroy * --adopt --prune"] {
        cloud
            .without_writes(|| cloud.run(command).exits(3).says("would replace the control plane"));
    }
}

#[test]
fn destroy_needs_to_be_told_about_groups_that_the_files_leave_out() {
    for address in ["cluster/shop", "cluster/shop/nodegroup/web"] {
        let cloud = live(WEB);
        cloud.write("it.yaml", HEAD);
        cloud.without_writes(|| {
            cloud
                .run("destroy -f it.yaml --yes")
                .exits(3)
                .says("--allow-destroy cluster/shop/nodegroup/web")
        });
        cloud.run(&format!("destroy -f it.yaml --yes --allow-destroy {address}")).ok();
        assert_eq!(cloud.all("CloudFormation::Stack").len(), 0);
    }
}

#[test]
fn clusters_and_groups_with_confusing_names_are_told_apart() {
    let cloud = live("managedNodeGroups: [{name: x-cluster}]\n");
    cloud.write("sibling.yaml", format!("{}{WEB}", HEAD.replace("shop", "shop-nodegroup-y")));
    cloud.run("apply -f sibling.yaml --yes").ok();
    cloud.write("clash.yaml", format!("{HEAD}managedNodeGroups: [{{name: y-cluster}}]\n"));
    cloud.without_writes(|| {
        cloud.run("apply -f clash.yaml --yes --adopt").exits(3).says("is not this group's")
    });

    cloud.run("destroy -f it.yaml --yes").ok();
    assert_eq!(
        (cloud.the("EKS::Cluster")["Name"].clone(), group_names(&cloud)),
        (json!("shop-nodegroup-y"), vec!["web".to_owned()])
    );
}

#[test]
fn a_stack_without_our_tags_is_refused_until_adopted() {
    let cloud = Cloud::with(HEAD);
    cloud.run("render -f it.yaml --out-dir out").ok();
    let template = cloud.read("out/us-west-2/eksctl-shop-cluster.json");
    let fields = [
        ("StackName", "eksctl-shop-cluster"),
        ("TemplateBody", &template),
        ("Capabilities.member.1", "CAPABILITY_IAM"),
    ];
    cloud.query("cloudformation", "CreateStack", &fields);
    cloud.until_stack_is("eksctl-shop-cluster", "CREATE_COMPLETE");

    cloud.without_writes(|| {
        cloud.apply().exits(3).says("--adopt");
        cloud.run("destroy -f it.yaml --yes --allow-destroy *").exits(3);
    });
    cloud.run("apply -f it.yaml --yes --adopt").ok().says("is adopted");
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn a_cluster_or_group_that_no_stack_holds_is_not_touched_until_it_is_adopted() {
    let cloud = live(WEB);
    let (cluster, web) = (cloud.the("EKS::Cluster"), cloud.the("EKS::Nodegroup"));
    cloud.eks("POST", "/clusters", json!({"name": "theirs", "roleArn": cluster["RoleArn"], "resourcesVpcConfig": {"subnetIds": web["Subnets"]}}));
    cloud.eks(
        "POST",
        "/clusters/shop/node-groups",
        json!({"nodegroupName": "manual", "nodeRole": web["NodeRole"], "subnets": web["Subnets"]}),
    );
    eventually("the group", || (instances(&cloud).len() == 4).then_some(()));
    cloud.write("theirs.yaml", HEAD.replace("shop", "theirs"));
    cloud.write("manual.yaml", format!("{HEAD}managedNodeGroups: [{{name: manual}}]\n"));

    cloud.without_writes(|| {
        cloud
            .run("apply -f theirs.yaml --yes")
            .exits(3)
            .says("no stack of eksctl or keelctl holds it");
        cloud.run("destroy -f theirs.yaml --yes --allow-destroy *").exits(3);
        cloud.run("apply -f manual.yaml --yes").exits(3);
        cloud
            .run("apply -f it.yaml --yes --prune")
            .ok()
            .says("nodegroup/manual made by neither eksctl nor keelctl; left alone");
        cloud.run("destroy -f it.yaml --yes --allow-destroy *").exits(3).says("nodegroup/manual");
    });
}

#[test]
fn resources_added_by_hand_survive_edits_and_are_not_lost_unasked() {
    let cloud = live(WEB);
    edit_template(&cloud, WEB_STACK, |template| {
        template["Resources"]["Queue"] = json!({"Type": "AWS::SQS::Queue"})
    });
    let queue = cloud.ids("SQS::Queue");
    cloud.append("it.yaml", "    volumeSize: 50\n");
    cloud.converges();
    assert_eq!(cloud.ids("SQS::Queue"), queue);

    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.without_writes(|| {
        cloud.apply().exits(3).says(&format!("--allow-destroy stack/{WEB_STACK}/Queue"))
    });
}

#[test]
fn text_that_get_template_mangles_is_never_written_back() {
    let cloud = live(WEB);
    edit_template(&cloud, WEB_STACK, |template| {
        template["Resources"]["Note"] = json!({"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": "café"}});
    });
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.append("it.yaml", "    labels: {a: b}\n");
    cloud.without_writes(|| cloud.apply().exits(3).says("`caf?`"));
}

#[test]
fn a_template_from_a_newer_keelctl_is_not_edited() {
    let cloud = live(WEB);
    edit_template(&cloud, WEB_STACK, |template| {
        template["Resources"]["ManagedNodeGroup"]["Metadata"]["keelctl"]["formatVersion"] = json!(2)
    });
    cloud.without_writes(|| cloud.apply().exits(3).says("written by a newer keelctl"));
}

#[test]
fn a_saved_plan_of_a_cluster_runs_as_reviewed_or_not_at_all() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}"));
    cloud.run("plan -f it.yaml --out create.plan").ok();
    cloud.append("it.yaml", "    volumeSize: 50\n");
    cloud.without_writes(|| {
        cloud.run("apply --plan create.plan --yes").exits(3).says("it.yaml has changed since")
    });
    cloud.edit("it.yaml", "    volumeSize: 50\n", "");
    cloud.run("apply --plan create.plan --yes").ok();
    cloud.without_writes(|| cloud.run("apply --plan create.plan --yes").exits(3).says("stale"));

    cloud.append("it.yaml", "    volumeSize: 50\n");
    cloud.run("plan -f it.yaml --out edit.plan").ok().says("volumeSize 80 → 50");
    cloud.run("apply --plan edit.plan --yes").ok().says("roll nodes of web: done");
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn edits_that_would_leave_ready_nodes_but_a_broken_cluster_have_to_be_allowed_by_name() {
    let cloud = live(WEB);
    let policies =
        "    iam: {attachPolicyARNs: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess']}\n";
    for (groups, address) in [
        (format!("{WEB}    taints: {{a: 'b:NoExecute'}}\n"), "cluster/shop/dns"),
        (
            "managedNodeGroups: [{name: renamed, minSize: 0, maxSize: 9}]\n".to_owned(),
            "cluster/shop/dns",
        ),
        (format!("{WEB}{policies}"), "cluster/shop/nodegroup/web/role"),
    ] {
        cloud.write("it.yaml", format!("{HEAD}{groups}"));
        cloud
            .run("apply -f it.yaml --yes --prune")
            .exits(3)
            .says(&format!("--allow-destroy {address}"));
    }
    cloud.write(
        "it.yaml",
        format!("{HEAD}vpc: {{nat: {{gateway: Disable}}}}\n{WEB}    privateNetworking: true\n"),
    );
    cloud.without_writes(|| cloud.apply().exits(1).says("private nodes have no way out"));
}

#[test]
fn destroy_stops_before_the_nodes_if_another_stack_uses_the_cluster() {
    let cloud = live(WEB);
    let template = "Resources:\n  Group: {Type: AWS::EC2::SecurityGroup, Properties: {GroupDescription: x, VpcId: !ImportValue 'eksctl-shop-cluster::VPC'}}";
    cloud.query(
        "cloudformation",
        "CreateStack",
        &[("StackName", "database"), ("TemplateBody", template)],
    );
    cloud.until_stack_is("database", "CREATE_COMPLETE");
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("its exports are imported by database")
    });
}

#[test]
fn a_saved_plan_holds_no_registry_credentials() {
    let settings = "    amiFamily: Bottlerocket\n    bottlerocket: {settings: {container-registry: {credentials: [{registry: r, password: hunter2}]}}}\n";
    let cloud = Cloud::with(&format!("{HEAD}{WEB}{settings}"));
    cloud.run("plan -f it.yaml --out saved").ok().never_says("hunter2");
    assert!(!cloud.read("saved").contains("hunter2"));
}
