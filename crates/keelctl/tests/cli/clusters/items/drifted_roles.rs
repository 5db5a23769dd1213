//! Roles that were changed in IAM, behind their stacks' backs, and whom a new role trusts.

use super::*;
use crate::clusters::WEB;

const APP: &str = "
addonsConfig: {disableDefaultAddons: true}
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: app, namespace: web}
      attachPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]
      permissionsBoundary: AWS/ReadOnlyAccess
      attachPolicy: {Statement: [{Effect: Allow, Action: 'sqs:SendMessage', Resource: '*'}]}";
const APP_STACK: &str = "addon-iamserviceaccount-web-app";
const APP_ROLE: &str = "cluster/shop/serviceaccount/web/app/role";
const EBS: &str = "aws-ebs-csi-driver";

fn detach(cloud: &Cloud, role: &Value, policy: &str) {
    on_role(cloud, role, "DetachRolePolicy", &[("PolicyArn", &format!("{AWS_POLICY}/{policy}"))]);
}

fn delete(cloud: &Cloud, role: &Value) {
    for arn in role["ManagedPolicyArns"].as_array().unwrap() {
        on_role(cloud, role, "DetachRolePolicy", &[("PolicyArn", arn.as_str().unwrap())]);
    }
    for policy in role["Policies"].as_array().unwrap() {
        on_role(
            cloud,
            role,
            "DeleteRolePolicy",
            &[("PolicyName", policy["PolicyName"].as_str().unwrap())],
        );
    }
    on_role(cloud, role, "DeleteRole", &[]);
}

#[test]
fn what_a_pods_role_lost_is_put_back_and_what_it_was_given_is_listed() {
    let cloud = live(APP);
    let before = role(&cloud, APP_STACK);
    let admin = format!("{AWS_POLICY}/AdministratorAccess");
    detach(&cloud, &before, "AmazonS3ReadOnlyAccess");
    on_role(&cloud, &before, "AttachRolePolicy", &[("PolicyArn", &admin)]);
    on_role(&cloud, &before, "DeleteRolePermissionsBoundary", &[]);
    let (name, all) = (
        before["Policies"][0]["PolicyName"].as_str().unwrap(),
        json!({"Statement": [{"Effect": "Allow", "Action": "*", "Principal": {"AWS": "1"}}]})
            .to_string(),
    );
    on_role(&cloud, &before, "PutRolePolicy", &[("PolicyName", name), ("PolicyDocument", &all)]);
    on_role(&cloud, &before, "UpdateAssumeRolePolicy", &[("PolicyDocument", &all)]);

    cloud.run("status -f it.yaml").says("lacks AmazonS3ReadOnlyAccess");
    assert_eq!(actions(&cloud, ""), ["update serviceaccount/web/app/role"]);
    cloud.converges().says("others gave it AdministratorAccess");
    let after = role(&cloud, APP_STACK);
    assert_eq!(after["ManagedPolicyArns"], json!([admin, before["ManagedPolicyArns"][0]]));
    for key in ["Policies", "PermissionsBoundary"] {
        assert_eq!(after[key], before[key]);
    }
    let trusted =
        |role: &Value, at: usize| role["AssumeRolePolicyDocument"]["Statement"][at].clone();
    assert_eq!(trusted(&after, 1), trusted(&before, 0));
    cloud.run("plan -f it.yaml").ok().says("its trust policy was edited outside its stack");
    is_destroyed(&cloud);
}

#[test]
fn a_deleted_role_is_made_again_as_it_was_and_then_takes_edits() {
    let cloud = live(APP);
    let before = role(&cloud, APP_STACK);
    delete(&cloud, &before);
    cloud.run("status -f it.yaml").says("was deleted");
    assert_eq!(actions(&cloud, ""), ["create serviceaccount/web/app/role"]);
    cloud.converges();
    assert_eq!(role(&cloud, APP_STACK), before);

    delete(&cloud, &before);
    cloud.edit("it.yaml", "AmazonS3ReadOnlyAccess", "AmazonSQSReadOnlyAccess");
    cloud.converges();
    let policies = json!([format!("{AWS_POLICY}/AmazonSQSReadOnlyAccess")]);
    assert_eq!(role(&cloud, APP_STACK)["ManagedPolicyArns"], policies);
    is_destroyed(&cloud);
}

#[test]
fn a_node_roles_policy_is_put_back_before_an_upgrade_moves_the_control_plane() {
    let cloud = live(&format!("  version: '1.34'\n{WEB}"));
    detach(&cloud, &role_named(&cloud, "NodeInst"), "AmazonEKSWorkerNodePolicy");
    cloud.converges_by(&["update cluster/shop/nodegroup/web/role: policies.AmazonEKSWorkerNodePolicy null -> attached"]);

    detach(&cloud, &role_named(&cloud, "NodeInst"), "AmazonEKSWorkerNodePolicy");
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.forget_calls();
    cloud.converges();
    assert!(
        cloud
            .writes()
            .iter()
            .find(|it| !it.contains("ChangeSet"))
            .unwrap()
            .starts_with("AttachRolePolicy")
    );
}

#[test]
fn a_deleted_node_role_gets_its_profile_and_its_access_entry_back() {
    let cloud = live("nodeGroups: [{name: own, desiredCapacity: 1}]");
    let (before, profile) = (role_named(&cloud, "NodeInst"), cloud.the("IAM::InstanceProfile"));
    let name = ("InstanceProfileName", profile["id"].as_str().unwrap());
    on_role(&cloud, &before, "RemoveRoleFromInstanceProfile", &[name]);
    delete(&cloud, &before);
    cloud.forget_calls();
    cloud.converges();
    assert_eq!(
        (role_named(&cloud, "NodeInst")["Arn"].take(), cloud.the("IAM::InstanceProfile")),
        (before["Arn"].clone(), profile.clone())
    );
    assert!(cloud.writes().iter().any(|it| it.starts_with("CreateAccessEntry")));
    is_destroyed(&cloud);
}

#[test]
fn a_run_that_stops_between_a_role_and_its_access_entry_is_finished_by_the_next() {
    let cloud = live(WEB);
    let before = role_named(&cloud, "NodeInst");
    for action in ["DeleteAccessEntry", "CreateAccessEntry"] {
        for profile in cloud.ids("IAM::InstanceProfile") {
            let name = ("InstanceProfileName", profile.as_str());
            on_role(&cloud, &before, "RemoveRoleFromInstanceProfile", &[name]);
        }
        delete(&cloud, &before);
        cloud.fault(json!({"kind": "call", "action": action, "effect": "accessDenied"}));
        cloud.apply().exits(1);
        cloud.heal();
        cloud.forget_calls();
        cloud.converges().says("of the role that was deleted");
        assert!(cloud.writes().iter().any(|it| it.starts_with("CreateAccessEntry")));
        assert_eq!(role_named(&cloud, "NodeInst"), before);
    }
}

#[test]
fn a_role_that_may_not_be_read_is_not_called_verified() {
    let cloud = live(APP);
    cloud.fault(json!({"kind": "call", "action": "GetRolePolicy", "effect": "accessDenied"}));
    cloud.apply().exits(5).says("not compared with IAM");
}

#[test]
fn a_permission_that_a_cleanup_failed_to_delete_is_taken_off_by_the_next_run() {
    let cloud = live(APP);
    let without = &APP[..APP.find("\n      attachPolicy:").unwrap()];
    let fail_to_drop = || {
        rewrite(&cloud, without);
        cloud.fault(json!({"kind": "resource", "logicalId": "Policy1", "operation": "delete"}));
        cloud.apply().exits(1);
        cloud.heal();
    };
    fail_to_drop();
    assert!(cloud.planned()[0].starts_with(&format!("update {APP_ROLE}: policies.eksctl-shop-")));
    cloud.converges();
    assert_eq!(role(&cloud, APP_STACK)["Policies"], json!([]));

    rewrite(&cloud, APP);
    cloud.converges();
    fail_to_drop();
    is_destroyed(&cloud);
}

#[test]
fn a_deleted_device_plugin_is_set_up_again_unless_another_has_taken_its_place() {
    let cloud =
        live("managedNodeGroups: [{name: gpu, instanceType: g5.xlarge, desiredCapacity: 1}]");
    let (api, sets) = (cloud.kubernetes("shop"), "/apis/apps/v1/namespaces/kube-system/daemonsets");
    let ours = format!("{sets}/nvidia-device-plugin-daemonset");
    api.delete(&ours);
    assert_eq!(actions(&cloud, ""), ["update nodegroup/gpu/support"]);
    cloud.converges();

    let spec = api.get(&ours)["spec"].take();
    api.delete(&ours);
    api.create(sets, json!({"metadata": {"name": "theirs"}, "spec": spec}));
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.apply().exits(5).says("the NVIDIA device plugin is not checked");
}

/// The conditions on the service accounts that an add-on's role trusts.
fn subjects(cloud: &Cloud, addon: &str) -> Value {
    let condition = role(cloud, &format!("addon-{addon}"))["AssumeRolePolicyDocument"]["Statement"]
        [0]["Condition"]
        .take();
    let tests = condition.as_object().unwrap().values().flat_map(|it| it.as_object().unwrap());
    tests.filter(|(key, _)| key.ends_with(":sub")).map(|(_, value)| value.clone()).collect()
}

#[test]
fn a_new_addon_role_trusts_only_the_addons_own_service_accounts() {
    let agent = "amazon-cloudwatch-observability";
    let cloud = live(&format!(
        "iam: {{withOIDC: true}}\naddons: [{{name: {EBS}}}, {{name: aws-efs-csi-driver}}, {{name: {agent}, attachPolicyARNs: [AWS/CloudWatchAgentServerPolicy]}}]"
    ));
    let of = |name: &str| format!("system:serviceaccount:{name}");
    assert_eq!(subjects(&cloud, EBS), json!([of("kube-system:ebs-csi-controller-sa")]));
    assert_eq!(
        subjects(&cloud, "aws-efs-csi-driver"),
        json!([[of("kube-system:efs-csi-controller-sa"), of("kube-system:efs-csi-node-sa")]])
    );
    assert_eq!(subjects(&cloud, agent), json!([of("amazon-cloudwatch:cloudwatch-agent")]));
}

#[test]
fn a_live_role_that_trusts_every_account_is_named_and_narrowed_only_when_asked() {
    let cloud = live(&format!("iam: {{withOIDC: true}}\naddons: [{{name: {EBS}}}]"));
    crate::clusters::surroundings::edit_template(
        &cloud,
        &format!("eksctl-shop-addon-{EBS}"),
        |template| {
            let pointer = "/Resources/Role1/Properties/AssumeRolePolicyDocument/Statement/0/Condition/StringEquals";
            template
                .pointer_mut(pointer)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !key.ends_with(":sub"));
        },
    );
    assert_eq!(subjects(&cloud, EBS), json!([]));
    cloud.without_writes(|| cloud.apply().ok().says("trusts every service account"));

    cloud.edit(
        "it.yaml",
        EBS,
        &format!("{EBS}, trustedServiceAccounts: [ebs-csi-controller-sa, tools/backup-*]"),
    );
    cloud.converges();
    assert_eq!(subjects(&cloud, EBS)[0][1], "system:serviceaccount:tools:backup-*");
    cloud.run("plan -f it.yaml").ok().never_says("trusts every");
    rewrite(
        &cloud,
        &format!("addons: [{{name: {EBS}}}, {{name: coredns, trustedServiceAccounts: [a]}}]"),
    );
    cloud.run("plan -f it.yaml").ok().says("so it gets no role");
    cloud.edit(
        "it.yaml",
        "coredns,",
        "vpc-cni, serviceAccountRoleARN: 'arn:aws:iam::123456789012:role/cni',",
    );
    cloud.run("plan -f it.yaml").exits(1).says("has no role that keelctl makes");
    rewrite(&cloud, &format!("addons: [{{name: {EBS}}}]"));
    cloud.converges();
    assert_eq!(
        subjects(&cloud, EBS),
        json!(["system:serviceaccount:kube-system:ebs-csi-controller-sa"])
    );
}

#[test]
fn karpenters_controller_may_end_only_its_own_clusters_instances() {
    let cloud = live("iam: {withOIDC: true}\nkarpenter: {version: 1.8.1}");
    let mut statements = cloud.the("IAM::ManagedPolicy")["PolicyDocument"]["Statement"].take();
    let statements = statements.as_array_mut().unwrap();
    statements.retain(|it| it["Action"].to_string().contains("TerminateInstances"));
    let condition =
        json!({"StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/shop": "owned"}});
    assert_eq!(statements.iter().map(|it| &it["Condition"]).collect::<Vec<_>>(), [&condition]);
}
