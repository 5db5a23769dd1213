//! Stacks and objects in the shapes that eksctl gives them, which carry nothing of keelctl's.

use serde_json::{Value, json};

use super::*;
use crate::clusters::surroundings::eksctl_stack;
use crate::support::eventually;

const BARE: &str = "addonsConfig: {disableDefaultAddons: true}";

fn document(statement: Value) -> Value {
    json!({"Version": "2012-10-17", "Statement": [statement]})
}

fn allowing(action: &str) -> Value {
    document(json!({"Effect": "Allow", "Action": [action], "Resource": "*"}))
}

fn trusting(service: &str) -> Value {
    json!({"Effect": "Allow", "Action": ["sts:AssumeRole", "sts:TagSession"], "Principal": {"Service": [service]}})
}

fn of_aws(name: &str) -> Value {
    json!({"Fn::Sub": format!("arn:${{AWS::Partition}}:iam::aws:policy/{name}")})
}

/// Makes a role's stack, with an inline policy for each of `inline`. Gives the role's ARN.
fn role_stack(
    cloud: &Cloud,
    (name, tag): (&str, &[(&str, &str)]),
    trust: Value,
    managed: Value,
    inline: &[&str],
) -> Value {
    let properties =
        json!({"AssumeRolePolicyDocument": document(trust), "ManagedPolicyArns": managed});
    let mut resources = json!({"Role1": {"Type": "AWS::IAM::Role", "Properties": properties}});
    for id in inline {
        let name = json!({"Fn::Sub": format!("${{AWS::StackName}}-{id}")});
        let properties = json!({"PolicyName": name, "Roles": [{"Ref": "Role1"}], "PolicyDocument": allowing("their:Wording")});
        resources[id] = json!({"Type": "AWS::IAM::Policy", "Properties": properties});
    }
    eksctl_stack(
        cloud,
        name,
        tag,
        json!({"Resources": resources, "Outputs": {"Role1": {"Value": {"Fn::GetAtt": "Role1.Arn"}}}}),
    );
    role(cloud, name)["Arn"].take()
}

/// A cluster with a provider that has no tags. Gives a way to write a trust statement for it.
fn with_oidc() -> (Cloud, impl Fn(&str) -> Value) {
    let cloud = live(BARE);
    let url = cloud.the("EKS::Cluster")["Identity"]["Oidc"]["Issuer"].as_str().unwrap().to_owned();
    cloud.query(
        "iam",
        "CreateOpenIDConnectProvider",
        &[("Url", &url), ("ClientIDList.member.1", "sts.amazonaws.com")],
    );
    let issuer = url.replace("https://", "");
    let trust = move |subject: &str| {
        json!({
            "Effect": "Allow", "Action": ["sts:AssumeRoleWithWebIdentity"],
            "Principal": {"Federated": format!("{IAM}:oidc-provider/{issuer}")},
            "Condition": {"StringEquals": {format!("{issuer}:aud"): "sts.amazonaws.com", format!("{issuer}:sub"): format!("system:serviceaccount:{subject}")}},
        })
    };
    (cloud, trust)
}

fn add_addon(cloud: &Cloud, addon_request: Value) {
    let name = addon_request["addonName"].as_str().unwrap().to_owned();
    cloud.eks("POST", "/clusters/shop/addons", addon_request);
    eventually("the add-on", || (addon(cloud, &name)["status"] == "ACTIVE").then_some(()));
}

#[track_caller]
fn has_empty_plan(cloud: &Cloud) {
    cloud.without_writes(|| apply_with(cloud, "--prune").ok().says("No changes."));
}

#[test]
fn service_accounts_of_old_and_new_eksctl_keep_their_wording_through_an_edit() {
    let (cloud, trust) = with_oidc();
    let name = "addon-iamserviceaccount-default-app";
    let inline = ["PolicyAutoScaling", "PolicyEBSCSIController", "Policy1"];
    let managed = json!([of_aws("AmazonEC2ContainerRegistryPowerUser")]);
    let arn = role_stack(
        &cloud,
        (name, &[("iamserviceaccount-name", "default/app")]),
        trust("default:app"),
        managed,
        &inline,
    );
    let metadata = json!({"name": "app", "labels": {"app.kubernetes.io/managed-by": "eksctl"}, "annotations": {"eks.amazonaws.com/role-arn": arn}});
    cloud
        .kubernetes("shop")
        .create("/api/v1/namespaces/default/serviceaccounts", json!({"metadata": metadata}));
    let implicit = (
        "addon-iamserviceaccount-kube-system-aws-node",
        &[("iamserviceaccount-name", "kube-system/aws-node")][..],
    );
    role_stack(
        &cloud,
        implicit,
        trust("kube-system:aws-node"),
        json!([format!("{AWS_POLICY}/AmazonEKS_CNI_Policy")]),
        &[],
    );
    add_addon(&cloud, json!({"addonName": "vpc-cni"}));

    rewrite(&cloud, "iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: app}
      wellKnownPolicies: {autoScaler: true, ebsCSIController: true, imageBuilder: true}
      attachPolicy: {Version: 2012-10-17, Statement: [{Effect: Allow, Action: 'their:Wording', Resource: '*'}]}");
    has_empty_plan(&cloud);

    let before = role(&cloud, name);
    cloud.append(
        "it.yaml",
        "      attachPolicyARNs: [arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess]\n",
    );
    assert_eq!(actions(&cloud, ""), ["update serviceaccount/default/app/role"]);
    cloud.converges();
    let mut after = role(&cloud, name);
    assert_eq!(
        after["ManagedPolicyArns"].as_array_mut().unwrap().pop().unwrap(),
        format!("{AWS_POLICY}/AmazonS3ReadOnlyAccess")
    );
    assert_eq!(after, before);

    cloud.edit("it.yaml", "ebsCSIController: true, ", "");
    cloud.converges();
    assert_eq!(role(&cloud, name)["Policies"].as_array().unwrap().len(), 2);
    is_destroyed(&cloud);
}

#[test]
fn addons_and_pod_identities() {
    let (cloud, trust) = with_oidc();
    let cni = role_stack(
        &cloud,
        ("addon-vpc-cni", &[("addon-name", "vpc-cni")]),
        trust("kube-system:aws-node"),
        json!([]),
        &["Policy1"],
    );
    add_addon(
        &cloud,
        json!({"addonName": "vpc-cni", "serviceAccountRoleArn": cni, "configurationValues": "{\"branchENICooldown\":1}", "tags": {"team": "net"}}),
    );
    add_addon(&cloud, json!({"addonName": "eks-pod-identity-agent"}));
    let pods = || trusting("pods.eks.amazonaws.com");
    let tags = [
        ("addon-name", "amazon-cloudwatch-observability"),
        ("addon-podidentityassociation-name", "cloudwatch-agent"),
    ];
    let name = "addon-amazon-cloudwatch-observability-podidentityrole-cloudwatch-agent";
    let agent =
        role_stack(&cloud, (name, &tags), pods(), json!([of_aws("CloudWatchFullAccess")]), &[]);
    add_addon(
        &cloud,
        json!({"addonName": "amazon-cloudwatch-observability", "podIdentityAssociations": [{"serviceAccount": "cloudwatch-agent", "roleArn": agent}]}),
    );
    let tag = [("podidentityassociation-name", "web/app")];
    let app = role_stack(
        &cloud,
        ("podidentityrole-web-app", &tag),
        pods(),
        json!([]),
        &["PolicyExternalDNSChangeSet", "PolicyExternalDNSHostedZones"],
    );
    cloud.eks(
        "POST",
        "/clusters/shop/pod-identity-associations",
        json!({"namespace": "web", "serviceAccount": "app", "roleArn": app}),
    );

    rewrite(&cloud, "iam:
  withOIDC: true
  podIdentityAssociations: [{namespace: web, serviceAccountName: app, wellKnownPolicies: {externalDNS: true}}]
addons:
  - {name: vpc-cni, configurationValues: 'branchENICooldown: 1', tags: {team: net}}
  - {name: eks-pod-identity-agent, version: latest}
  - {name: amazon-cloudwatch-observability, useDefaultPodIdentityAssociations: true}");
    has_empty_plan(&cloud);
    cloud.edit("it.yaml", "'branchENICooldown: 1'", "'branchENICooldown: 2'");
    cloud.converges_by(&[
        "update cluster/shop/addon/vpc-cni: configurationValues.branchENICooldown (hidden) -> (hidden)",
    ]);
    assert_eq!(addon(&cloud, "vpc-cni")["serviceAccountRoleArn"], cni);
    is_destroyed(&cloud);
}

#[test]
fn an_access_entry_and_a_capability() {
    let cloud = live(BARE);
    let policies = json!([{"PolicyArn": format!("{ACCESS_POLICY}ViewPolicy"), "AccessScope": {"Type": "namespace", "Namespaces": ["web", "dev-*"]}}]);
    let entry = json!({"ClusterName": "shop", "PrincipalArn": format!("{IAM}:role/a"), "Type": "STANDARD", "KubernetesGroups": ["y", "x"], "AccessPolicies": policies});
    let only = |id: &str, properties: Value| json!({"Resources": {id: {"Type": format!("AWS::EKS::{id}"), "Properties": properties}}});
    eksctl_stack(
        &cloud,
        "accessentry-D4BRHD2EJO3ICOKXCJRSJI2PWSZE6DQC",
        &[],
        only("AccessEntry", entry),
    );
    let tag = [("iam-role-for-capability", "kro")];
    let role = role_stack(
        &cloud,
        ("capability-role-NKAWFE6HW7Z2FCVYPGBMPC33A2VXGMVU", &tag),
        trusting("capabilities.eks.amazonaws.com"),
        json!([]),
        &[],
    );
    let capability = json!({"ClusterName": "shop", "CapabilityName": "kro", "Type": "KRO", "RoleArn": role, "DeletePropagationPolicy": "RETAIN"});
    eksctl_stack(
        &cloud,
        "capability-NKAWFE6HW7Z2FCVYPGBMPC33A2VXGMVU",
        &[("capability-name", "kro")],
        only("Capability", capability),
    );

    rewrite(&cloud, "capabilities: [{name: kro, type: KRO}]
accessConfig:
  accessEntries:
    - principalARN: IAM:role/a
      kubernetesGroups: [x, y]
      accessPolicies: [{policyARN: EKS/ViewPolicy, accessScope: {type: namespace, namespaces: [dev-*, web]}}]");
    has_empty_plan(&cloud);
    cloud.edit("it.yaml", "ViewPolicy", "EditPolicy");
    cloud.converges();
    assert_eq!(access_policies(&cloud, "role/a"), ["EditPolicy"]);
    is_destroyed(&cloud);
}

#[test]
fn karpenter_keeps_its_policy_and_its_row_in_aws_auth() {
    let (cloud, trust) = with_oidc();
    let resource = |kind: &str, properties: Value| json!({"Type": format!("AWS::IAM::{kind}"), "Properties": properties});
    let resources = json!({
        "KarpenterNodeRole": resource("Role", json!({"RoleName": "eksctl-KarpenterNodeRole-shop", "AssumeRolePolicyDocument": document(trusting("ec2.amazonaws.com"))})),
        "KarpenterNodeInstanceProfile": resource("InstanceProfile", json!({"InstanceProfileName": "eksctl-KarpenterNodeInstanceProfile-shop", "Roles": [{"Ref": "KarpenterNodeRole"}]})),
        "KarpenterControllerPolicy": resource("ManagedPolicy", json!({"ManagedPolicyName": "eksctl-KarpenterControllerPolicy-shop", "PolicyDocument": allowing("their:Wording")})),
    });
    eksctl_stack(
        &cloud,
        "karpenter",
        &[("karpenter-name", "eksctl-shop-karpenter"), ("karpenter-version", "1.2.0")],
        json!({"Resources": resources}),
    );
    let policy = format!("{IAM}:policy/eksctl-KarpenterControllerPolicy-shop");
    let controller = json!({"RoleName": "eksctl-shop-iamservice-role", "AssumeRolePolicyDocument": document(trust("karpenter:karpenter")), "ManagedPolicyArns": [policy]});
    let template = json!({"Resources": {"Role1": resource("Role", controller)}, "Outputs": {"Role1": {"Value": {"Fn::GetAtt": "Role1.Arn"}}}});
    eksctl_stack(
        &cloud,
        "addon-iamserviceaccount-karpenter-karpenter",
        &[("iamserviceaccount-name", "karpenter/karpenter")],
        template,
    );
    let row = json!([{"rolearn": format!("{IAM}:role/eksctl-KarpenterNodeRole-shop"), "username": "system:node:{{EC2PrivateDNSName}}", "groups": ["system:bootstrappers", "system:nodes"]}]);
    cloud.kubernetes("shop").create(
        "/api/v1/namespaces/kube-system/configmaps",
        json!({"metadata": {"name": "aws-auth"}, "data": {"mapRoles": row.to_string()}}),
    );
    for id in cloud.ids("EC2::Subnet") {
        cloud.query(
            "ec2",
            "CreateTags",
            &[
                ("ResourceId.1", &id),
                ("Tag.1.Key", "kubernetes.io/cluster/shop"),
                ("Tag.1.Value", ""),
            ],
        );
    }

    rewrite(
        &cloud,
        "iam: {withOIDC: true}\nkarpenter: {version: 1.2.0, createServiceAccount: true}",
    );
    has_empty_plan(&cloud);
    cloud.edit("it.yaml", "1.2.0", "1.8.1, withSpotInterruptionQueue: true");
    cloud.converges_by(&["update cluster/shop/karpenter: withSpotInterruptionQueue false -> true"]);
    let statements = cloud.the("IAM::ManagedPolicy")["PolicyDocument"]["Statement"].take();
    assert_eq!(
        (&statements[0]["Action"], statements.as_array().unwrap().len()),
        (&json!(["their:Wording"]), 2)
    );

    rewrite(&cloud, "iam: {withOIDC: true}\nmanagedNodeGroups: []");
    cloud.without_writes(|| {
        apply_with(&cloud, "--prune").ok().says("--prune with --adopt removes it")
    });
    apply_with(&cloud, "--prune --adopt").ok();
    assert_eq!(cloud.ids("IAM::ManagedPolicy"), [""; 0]);
    is_destroyed(&cloud);
}
