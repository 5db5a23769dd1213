//! Edits that would leave a cluster broken, and runs that must not pass over one.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::clusters::{WEB, instances};
use crate::support::{Server, eventually};

#[test]
fn the_cni_does_not_lose_its_role_unasked_while_the_nodes_lack_its_policy() {
    let identity = ", useDefaultPodIdentityAssociations: true";
    let cloud = live(&format!(
        "{WEB}addons: [{{name: eks-pod-identity-agent}}, {{name: vpc-cni{identity}}}]"
    ));
    cloud.edit("it.yaml", identity, "");
    is_refused(&cloud, "", "--allow-destroy cluster/shop/addon/vpc-cni/role");
}

#[test]
fn ending_aws_auth_names_whom_it_shuts_out_or_allows_less() {
    let cloud = live(
        "iamIdentityMappings: [{arn: 'IAM:role/a', username: ops, groups: ['system:masters']}]",
    );
    rewrite(&cloud, "accessConfig: {authenticationMode: API}");
    is_refused(&cloud, "", &format!("the access of {IAM}:role/a"));
    let with_entry = |allows: &str| {
        let entry = format!("{{principalARN: 'IAM:role/a', {allows}}}");
        rewrite(
            &cloud,
            &format!("accessConfig: {{authenticationMode: API, accessEntries: [{entry}]}}"),
        );
    };
    for less in ["", "kubernetesGroups: [viewers]"] {
        with_entry(less);
        is_refused(&cloud, "", &format!("the access of {IAM}:role/a as system:masters"));
    }
    with_entry(
        "accessPolicies: [{policyARN: EKS/ClusterAdminPolicy, accessScope: {type: cluster}}]",
    );
    cloud.converges();
}

#[test]
fn a_fargate_profile_is_pruned_only_once_the_new_nodes_are_ready() {
    let cloud = live("fargateProfiles: [{name: all, selectors: [{namespace: kube-system}]}]");
    rewrite(
        &cloud,
        "fargateProfiles: []\nmanagedNodeGroups: [{name: web, minSize: 0, desiredCapacity: 0, maxSize: 1}]",
    );
    is_refused(&cloud, "--prune", "the last place where coredns can run");
    rewrite(&cloud, &format!("fargateProfiles: []\n{WEB}"));
    cloud
        .fault(json!({"kind": "resource", "logicalId": "ManagedNodeGroup", "operation": "create"}));
    apply_with(&cloud, "--prune").exits(1);
    assert_eq!(cloud.all("EKS::FargateProfile").len(), 1);
    cloud.heal();
    apply_with(&cloud, "--prune").ok();
    assert_eq!((cloud.all("EKS::FargateProfile").len(), instances(&cloud).len()), (0, 2));
}

#[test]
fn a_failed_read_of_aws_auth_is_repeated_and_then_an_error() {
    let cloud = live(
        "iamIdentityMappings: [{arn: 'IAM:role/a', username: ops, groups: ['system:masters']}]",
    );
    cloud.edit("it.yaml", "system:masters", "view");
    let mut fault = json!({"kind": "call", "service": "kubernetes", "action": "GET *aws-auth", "effect": "serverError"});
    cloud.fault(fault.clone());
    cloud.without_writes(|| cloud.apply().exits(1).says("failed a request"));
    cloud.heal();
    fault["times"] = 1.into();
    cloud.fault(fault);
    cloud.fault(json!({"kind": "call", "action": "*leases*", "effect": "serverError", "times": 1}));
    cloud.apply().ok().never_says("not locked");
    assert!(!cloud.kubernetes("shop").get(AWS_AUTH).to_string().contains("system:masters"));
    assert!(
        cloud
            .calls()
            .iter()
            .any(|it| it["write"] == true && it["action"].to_string().contains("leases"))
    );
}

#[test]
fn an_apply_with_no_change_does_not_pass_while_dns_is_down() {
    let cloud = live(WEB);
    let taint = json!([{"key": "held", "effect": "NO_SCHEDULE"}]);
    crate::clusters::change_web(&cloud, json!({"taints": {"addOrUpdateTaints": taint}}));
    eventually("coredns's trouble", || {
        (addon(&cloud, "coredns")["status"] == "DEGRADED").then_some(())
    });
    let is_waiting = |ran: &Ran| ran.has_said("is DEGRADED");
    cloud.times_out("apply -f it.yaml --yes", is_waiting).says("is DEGRADED").says("check add-ons");
}

#[test]
fn secrets_in_scripts_and_in_lists_of_variables_are_neither_shown_nor_saved() {
    let values = r#"addons: [{name: vpc-cni, configurationValues: '{"init": {"env": [{"name": "API_TOKEN", "value": "hunter2"}], "secret": "hunter2"}}'}]"#;
    for body in [values, &format!("{WEB}    preBootstrapCommands: ['export TOKEN=hunter2']")] {
        let cloud = cloud_with(body);
        cloud.run("plan -f it.yaml").ok().never_says("hunter2");
        cloud.run("plan -f it.yaml --out saved").ok().never_says("hunter2");
        assert!(!cloud.read("saved").contains("hunter2"));
    }
}

#[test]
fn no_value_of_an_addon_or_unknown_flag_of_flux_is_shown_whatever_its_name() {
    let values = r#"{"ipvs": {"passwd": "hunter2", "tokens": ["hunter2"], "password": 7318642, "x": {"credentials": "hunter2"}}}"#;
    let flux = "gitops: {flux: {gitProvider: git, flags: {path: prod, url: 'https://jo:hunter2@example.com'}}}";
    let cloud = cloud_with(&format!(
        "addons: [{{name: kube-proxy, configurationValues: '{values}'}}]\n{flux}"
    ));
    let hides = |ran: Ran| ran.ok().never_says("hunter2").never_says("7318642");
    cloud.write("flux", "#!/bin/sh\n");
    std::fs::set_permissions(cloud.path("flux"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut plan = cloud.keelctl("plan -f it.yaml --out saved");
    hides(Server::start(plan.env("KEELCTL_FLUX", cloud.path("flux"))).finish())
        .says("configurationValues.ipvs.passwd")
        .says("flags.path");
    cloud.leave_out("cluster/shop/gitops");
    assert!(["hunter2", "7318642"].iter().all(|it| !cloud.read("saved").contains(it)));
    hides(cloud.run("apply -f it.yaml --yes -o json"));
    hides(cloud.run("export shop --region us-west-2"));
}

#[test]
fn a_new_group_does_not_wait_for_the_cnis_role() {
    let cloud = cloud_with(&format!("{WEB}iam: {{withOIDC: true}}"));
    cloud.fault(json!({"kind": "hold", "stack": "*-addon-vpc-cni"}));
    let run = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is("eksctl-shop-nodegroup-web", "CREATE_IN_PROGRESS");
    cloud.heal();
    run.finish().ok().says("2 of 2 Ready");
}

#[test]
fn destroy_is_refused_while_instances_of_a_karpenter_installed_by_hand_run() {
    let cloud = live(WEB);
    let node = cloud.all("EC2::Instance").remove(0);
    let tags = [("kubernetes.io/cluster/shop", "owned"), ("karpenter.sh/nodepool", "general")]
        .map(|(key, value)| json!({"Key": key, "Value": value, "PropagateAtLaunch": true}));
    let data = json!({"ImageId": node["ImageId"], "InstanceType": "m5.large"});
    // The sandbox launches instances only for groups.
    let template = json!({"Resources": {
        "Launch": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {"LaunchTemplateData": data}},
        "Group": {"Type": "AWS::AutoScaling::AutoScalingGroup", "Properties": {
            "MinSize": "1", "MaxSize": "1", "Tags": tags, "VPCZoneIdentifier": [node["SubnetId"]],
            "LaunchTemplate": {"LaunchTemplateId": {"Ref": "Launch"}, "Version": "1"},
        }},
    }});
    let (stack, body) = (("StackName", "theirs"), template.to_string());
    cloud.query("cloudformation", "CreateStack", &[stack, ("TemplateBody", &body)]);
    cloud.until_stack_is("theirs", "CREATE_COMPLETE");
    eventually("their instance", || (instances(&cloud).len() == 3).then_some(()));
    cloud
        .without_writes(|| cloud.run("destroy -f it.yaml --yes").exits(3))
        .says("1 instance that it launched would outlive the cluster");

    cloud.query("cloudformation", "DeleteStack", &[stack]);
    eventually("its end", || cloud.stack("theirs").is_null().then_some(()));
    is_destroyed(&cloud);
}

#[test]
fn nat_is_kept_for_profiles_that_are_not_in_the_files() {
    let cloud = live("fargateProfiles: [{name: all, selectors: [{namespace: kube-system}]}]");
    rewrite(&cloud, "vpc: {nat: {gateway: Disable}}");
    is_refused(&cloud, "--allow-destroy *", "Fargate profile all would lose their way out");
}
