//! Access entries, aws-auth and identity providers.

use serde_json::{Value, json};

use super::*;
use crate::clusters::WEB;

const ADMIN: &str =
    "accessPolicies: [{policyARN: EKS/ClusterAdminPolicy, accessScope: {type: cluster}}]";
const VIEWER: &str = "accessPolicies: [{policyARN: EKS/ViewPolicy, accessScope: {type: namespace, namespaces: [web]}}]";

fn entries(list: &str) -> String {
    format!("accessConfig:\n  accessEntries: [{list}]\n")
}

fn entry(cloud: &Cloud, principal: &str) -> Value {
    cloud.eks("GET", &entry_path(principal), Value::Null)["accessEntry"].take()
}

fn principals(cloud: &Cloud) -> String {
    cloud.eks("GET", "/clusters/shop/access-entries", Value::Null)["accessEntries"].to_string()
}

#[test]
fn an_entry_is_edited_in_place_and_its_drift_put_back() {
    let cloud = live(&entries(&format!(
        "{{principalARN: 'IAM:role/a', kubernetesUsername: 'dev:{{{{SessionName}}}}', kubernetesGroups: [x], {ADMIN}}}"
    )));
    let before = entry(&cloud, "role/a");
    assert_eq!(before["username"], "dev:{{SessionName}}");
    let theirs = json!({"policyArn": format!("{ACCESS_POLICY}EditPolicy"), "accessScope": {"type": "cluster"}});
    cloud.eks("POST", &format!("{}/access-policies", entry_path("role/a")), theirs);
    cloud.eks("POST", &entry_path("role/a"), json!({"kubernetesGroups": ["y"]}));

    rewrite(
        &cloud,
        &entries(&format!("{{principalARN: 'IAM:role/a', kubernetesGroups: [x], {VIEWER}}}")),
    );
    cloud.converges().says("changed outside its stack");
    let after = entry(&cloud, "role/a");
    assert_eq!(
        (&after["accessEntryArn"], &after["kubernetesGroups"]),
        (&before["accessEntryArn"], &json!(["x"]))
    );
    assert_eq!(after["username"], "arn:aws:sts::123456789012:assumed-role/a/{{SessionName}}");
    assert_eq!(access_policies(&cloud, "role/a"), ["EditPolicy", "ViewPolicy"]);

    cloud.eks("DELETE", &entry_path("role/a"), Value::Null);
    cloud.converges_by(&["create cluster/shop/accessentry/123456789012/role/a"]);

    rewrite(&cloud, &entries("{principalARN: 'IAM:role/a', type: EC2_LINUX}"));
    let loss = "--allow-destroy cluster/shop/accessentry/123456789012/role/a";
    is_refused(&cloud, "", loss);
    apply_with(&cloud, loss).ok();
    assert_eq!(entry(&cloud, "role/a")["type"], "EC2_LINUX");
    is_destroyed(&cloud);
}

#[test]
fn prune_takes_only_entries_of_ours() {
    let cloud = live(&format!("{}{WEB}", entries("{principalARN: 'IAM:role/a'}")));
    let untouched = principals(&cloud).replace(&format!("\"{IAM}:role/a\","), "");
    for name in ["b", "c"] {
        cloud.eks(
            "POST",
            "/clusters/shop/access-entries",
            json!({"principalArn": format!("{IAM}:role/{name}")}),
        );
    }
    rewrite(&cloud, &entries(&format!("{{principalARN: 'IAM:role/b', {VIEWER}}}")));
    is_refused(&cloud, "", "Take that over with --adopt");
    apply_with(&cloud, "--adopt").ok();
    assert_eq!(access_policies(&cloud, "role/b"), ["ViewPolicy"]);

    rewrite(&cloud, &entries(""));
    cloud.without_writes(|| cloud.apply().ok());
    apply_with(&cloud, "--prune")
        .ok()
        .says("role/c not in these files, and made by neither keelctl nor eksctl");
    assert_eq!(principals(&cloud).replace(&format!("\"{IAM}:role/c\","), ""), untouched);
}

#[test]
fn the_caller_cannot_lock_itself_out_by_an_entry() {
    let closed = "accessConfig:\n  bootstrapClusterCreatorAdminPermissions: false\n";
    let mapping = "iamIdentityMappings: [{arn: 'IAM:role/a', username: a}]\n";
    let cloud = cloud_with(&format!("{mapping}{closed}"));
    is_refused(&cloud, "", "you would have no access to the new cluster");

    let with = |list: &str| format!("{mapping}{closed}  accessEntries: [{list}]");
    rewrite(&cloud, &with(&format!("{{principalARN: 'IAM:user/sandbox', {ADMIN}}}")));
    cloud.converges();
    rewrite(&cloud, &with(&format!("{{principalARN: 'IAM:user/sandbox', {VIEWER}}}")));
    is_refused(&cloud, "--allow-destroy *", "this would lock you out");
    rewrite(&cloud, &with(""));
    is_refused(&cloud, "--prune --allow-destroy *", "this would lock you out");
    is_destroyed(&cloud);
}

#[test]
fn the_creators_own_entry_can_be_declared_and_is_never_pruned() {
    let cloud = cloud_with(&entries("{principalARN: 'IAM:user/sandbox', kubernetesGroups: [ops]}"));
    cloud.converges();
    assert_eq!(entry(&cloud, "user/sandbox")["kubernetesGroups"], json!(["ops"]));
    assert_eq!(access_policies(&cloud, "user/sandbox"), ["ClusterAdminPolicy"]);
    rewrite(&cloud, &entries(""));
    assert_eq!(actions(&cloud, "--prune"), [""; 0]);
}

#[test]
fn the_caller_cannot_lock_itself_out_by_aws_auth_or_by_ending_it() {
    let mode = |mode: &str| format!("accessConfig:\n  authenticationMode: {mode}\n");
    let row = |groups: &str| {
        format!("iamIdentityMappings: [{{arn: 'IAM:user/sandbox', groups: [{groups}]}}]")
    };
    let cloud = live(&format!("{}{}", mode("CONFIG_MAP"), row("'system:masters'")));
    rewrite(&cloud, &row("viewers"));
    is_refused(&cloud, "", "this would lock you out");
    rewrite(&cloud, "iamIdentityMappings: []");
    is_refused(&cloud, "--prune", "this would lock you out");
    rewrite(&cloud, &entries("{principalARN: 'IAM:role/a'}"));
    is_refused(&cloud, "", "has no access entries");
    rewrite(&cloud, &mode("API"));
    is_refused(&cloud, "", "you have no access entry");

    rewrite(
        &cloud,
        &format!("{}  accessEntries: [{{principalARN: 'IAM:user/sandbox', {ADMIN}}}]", mode("API")),
    );
    cloud.converges();
    rewrite(&cloud, &row("viewers"));
    is_refused(&cloud, "", "ignores aws-auth");
}

#[test]
fn rows_are_merged_into_aws_auth_among_those_of_others() {
    let cloud = live(WEB);
    let kubernetes = cloud.kubernetes("shop");
    let users = format!("# by hand\n- userarn: {IAM}:user/jo\n  username: jo\n");
    let before = kubernetes.patch(AWS_AUTH, json!({"data": {"mapUsers": users, "note": "theirs"}}))
        ["data"]
        .take();
    rewrite(
        &cloud,
        "iamIdentityMappings:
  - {arn: 'IAM:role/a', username: 'admin:{{SessionName}}', groups: ['system:masters']}
  - {account: 000000000000}
  - {serviceName: emr-containers, namespace: emr}",
    );
    cloud.fault(json!({"kind": "call", "service": "kubernetes", "action": "PUT *", "effect": "lostReply", "times": 1}));
    cloud.converges().says("user/jo not in these files, and not set by keelctl");
    let data = kubernetes.get(AWS_AUTH)["data"].take();
    let roles = data["mapRoles"].as_str().unwrap();
    assert!(roles.contains("admin:{{SessionName}}") && roles.contains("system:nodes"), "{roles}");
    assert_eq!(roles.matches("rolearn").count(), 3);
    assert_eq!((&data["mapUsers"], &data["note"]), (&before["mapUsers"], &before["note"]));
    assert!(data["mapAccounts"].as_str().unwrap().contains("000000000000"));
    let bindings =
        || kubernetes.list("/apis/rbac.authorization.k8s.io/v1/namespaces/emr/rolebindings");
    assert_eq!(bindings()[0]["subjects"][0]["name"], "emr-containers");

    rewrite(&cloud, "iamIdentityMappings: []");
    cloud.without_writes(|| cloud.apply().ok());
    apply_with(&cloud, "--prune").ok();
    let data = kubernetes.get(AWS_AUTH)["data"].take();
    assert_eq!(
        (&data["mapRoles"], &data["mapUsers"], bindings().len()),
        (&before["mapRoles"], &before["mapUsers"], 0)
    );

    kubernetes.patch(AWS_AUTH, json!({"data": {"mapRoles": "rolearn: ["}}));
    rewrite(&cloud, "iamIdentityMappings: [{arn: 'IAM:role/a', username: a}]");
    is_refused(&cloud, "", "aws-auth's mapRoles is not a YAML list");
}

#[test]
fn an_identity_provider_is_replaced_only_when_asked_by_name() {
    let cloud = cloud_with(
        "identityProviders: [{type: oidc, name: one, issuerURL: 'https://a.example', clientID: x, groupsClaim: g, tags: {a: b}}]",
    );
    cloud.converges();
    let before = cloud.the("EKS::IdentityProviderConfig");
    cloud.edit("it.yaml", "{a: b}", "{a: c}");
    cloud.converges_by(&["update cluster/shop/identityprovider/one: tags.a b -> c"]);
    assert_eq!(cloud.the("EKS::IdentityProviderConfig")["id"], before["id"]);

    cloud.edit("it.yaml", "groupsClaim: g, ", "");
    let loss = "--allow-destroy cluster/shop/identityprovider/one";
    is_refused(&cloud, "", loss);
    apply_with(&cloud, loss).ok();
    assert_eq!(cloud.the("EKS::IdentityProviderConfig")["GroupsClaim"], Value::Null);

    cloud.edit("it.yaml", "name: one", "name: two");
    is_refused(&cloud, "", "Remove it with --prune");
    apply_with(&cloud, "--prune").ok();
    assert_eq!(cloud.the("EKS::IdentityProviderConfig")["IdentityProviderConfigName"], "two");
}
