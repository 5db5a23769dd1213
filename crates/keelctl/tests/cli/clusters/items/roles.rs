//! The OIDC provider, service accounts and pod identities.

use serde_json::{Value, json};

use super::*;

const APP_STACK: &str = "addon-iamserviceaccount-web-app";
const ROLE_ARN: &str = "eks.amazonaws.com/role-arn";
const APP: &str = "
addonsConfig: {disableDefaultAddons: true}
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: app, namespace: web, labels: {team: a}}
      attachPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]
      tags: {cost: web}";

fn app(cloud: &Cloud) -> Value {
    cloud.kubernetes("shop").get(&account_path("web", "app"))["metadata"].take()
}

#[test]
fn a_service_account_gets_a_role_that_only_it_can_assume() {
    let cloud = cloud_with(APP);
    cloud.converges();
    let (role, provider) = (role(&cloud, APP_STACK), cloud.the("IAM::OIDCProvider"));
    let issuer = provider["Url"].as_str().unwrap();
    assert_eq!(
        cloud.the("EKS::Cluster")["Identity"]["Oidc"]["Issuer"],
        format!("https://{issuer}")
    );
    let statement = json!({
        "Effect": "Allow", "Principal": {"Federated": provider["id"]}, "Action": ["sts:AssumeRoleWithWebIdentity"],
        "Condition": {"StringEquals": {format!("{issuer}:aud"): "sts.amazonaws.com", format!("{issuer}:sub"): "system:serviceaccount:web:app"}},
    });
    assert_eq!(role["AssumeRolePolicyDocument"]["Statement"], json!([statement]));
    assert_eq!(Cloud::tags(&role)["alpha.eksctl.io/iamserviceaccount-name"], "web/app");
    assert_eq!(app(&cloud)["annotations"][ROLE_ARN], role["Arn"]);
    assert_eq!(
        app(&cloud)["labels"],
        json!({"team": "a", "app.kubernetes.io/managed-by": "eksctl"})
    );
    is_destroyed(&cloud);
}

#[test]
fn edits_keep_the_role_and_what_others_added() {
    let cloud = live(APP);
    let arn = role(&cloud, APP_STACK)["Arn"].take();
    cloud
        .kubernetes("shop")
        .patch(&account_path("web", "app"), json!({"metadata": {"labels": {"theirs": "1"}}}));
    cloud.edit("it.yaml", "{team: a}", "{tier: b}");
    cloud.edit(
        "it.yaml",
        "tags: {cost: web}",
        "wellKnownPolicies: {externalDNS: true}\n      subjectPattern: 'app-*'",
    );
    cloud.append("it.yaml", "      attachPolicy: {Statement: [{Effect: Allow, Action: [b, a], Resource: 'home/${aws:username}'}]}\n");
    assert_eq!(
        actions(&cloud, ""),
        ["update serviceaccount/web/app/role", "update serviceaccount/web/app"]
    );
    cloud.converges();
    let role = role(&cloud, APP_STACK);
    assert_eq!((&role["Arn"], role["Policies"].as_array().unwrap().len()), (&arn, 3));
    assert_eq!(Cloud::tags(&role)["cost"], Value::Null);
    assert!(
        role["AssumeRolePolicyDocument"]["Statement"][0]["Condition"]["StringLike"]
            .to_string()
            .contains("web:app-*")
    );
    assert_eq!(
        app(&cloud)["labels"],
        json!({"tier": "b", "theirs": "1", "app.kubernetes.io/managed-by": "eksctl"})
    );

    cloud.edit("it.yaml", "[b, a]", "[a, b]");
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn a_new_role_name_is_asked_for_by_name_and_reaches_the_object() {
    let cloud = live(APP);
    cloud.append("it.yaml", "      roleName: named\n");
    let loss = "--allow-destroy stack/eksctl-shop-addon-iamserviceaccount-web-app/Role1";
    is_refused(&cloud, "", loss);
    apply_with(&cloud, loss).ok();
    assert_eq!(app(&cloud)["annotations"][ROLE_ARN], format!("{IAM}:role/named"));
}

#[test]
fn only_prune_removes_a_service_account_and_then_the_provider() {
    let cloud = live(APP);
    rewrite(&cloud, "iam: {withOIDC: false}");
    cloud.without_writes(|| {
        cloud.apply().ok().says("serviceaccount/web/app/role not in these files; left alone")
    });
    is_refused(&cloud, "--prune", "it is still needed by cluster/shop/serviceaccount/web/app/role");

    rewrite(&cloud, "iam: {withOIDC: false, serviceAccounts: []}");
    cloud.without_writes(|| cloud.apply().ok().says("(--prune removes it)"));
    is_refused(&cloud, "--prune", "--allow-destroy cluster/shop/oidc");
    apply_with(&cloud, "--prune --allow-destroy cluster/shop/oidc").ok();
    assert_eq!(
        cloud.kubernetes("shop").call("GET", &account_path("web", "app"), Value::Null).0,
        404
    );
    assert_eq!((role(&cloud, APP_STACK), cloud.ids("IAM::OIDCProvider").len()), (Value::Null, 0));
}

#[test]
fn someone_elses_object_needs_adopt_and_is_never_deleted() {
    let cloud = live("iam: {withOIDC: true}");
    let kubernetes = cloud.kubernetes("shop");
    kubernetes.create("/api/v1/namespaces", json!({"metadata": {"name": "web"}}));
    kubernetes.create(
        "/api/v1/namespaces/web/serviceaccounts",
        json!({"metadata": {"name": "app", "labels": {"by": "helm"}}}),
    );
    rewrite(&cloud, APP);
    is_refused(&cloud, "", "neither keelctl nor eksctl made it");
    apply_with(&cloud, "--adopt").ok();
    assert_eq!(app(&cloud)["labels"], json!({"by": "helm", "team": "a"}));

    rewrite(&cloud, "iam: {serviceAccounts: []}");
    apply_with(&cloud, "--prune").ok();
    assert_eq!(
        (&app(&cloud)["labels"], &app(&cloud)["annotations"][ROLE_ARN]),
        (&json!({"by": "helm"}), &Value::Null)
    );
    assert_eq!(role(&cloud, APP_STACK), Value::Null);
}

#[test]
fn without_the_kubernetes_api_only_what_needs_it_is_refused() {
    let cloud = live(APP);
    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.edit("it.yaml", "AmazonS3ReadOnlyAccess", "AmazonSQSReadOnlyAccess");
    cloud.apply().exits(5).says("serviceaccount/web/app not checked, and not applied");
    assert_eq!(
        role(&cloud, APP_STACK)["ManagedPolicyArns"],
        json!([format!("{AWS_POLICY}/AmazonSQSReadOnlyAccess")])
    );

    cloud.edit("it.yaml", "name: app", "name: second");
    is_refused(&cloud, "", "the Kubernetes API cannot be reached");
    rewrite(&cloud, "iam: {serviceAccounts: []}");
    is_refused(&cloud, "--prune", "the Kubernetes API cannot be reached");
    is_destroyed(&cloud);
}

#[test]
fn a_role_whose_creation_failed_is_made_again() {
    let cloud = cloud_with(APP);
    cloud.fault(
        json!({"kind": "resource", "stack": format!("eksctl-shop-{APP_STACK}"), "reason": "No more roles", "times": 1}),
    );
    cloud.apply().exits(1).says("No more roles");
    cloud.converges().says("is ROLLBACK_COMPLETE: it is deleted and made again");
    assert_eq!(app(&cloud)["annotations"][ROLE_ARN], role(&cloud, APP_STACK)["Arn"]);
}

const IDENTITY: &str = "
addons: [{name: eks-pod-identity-agent}]
iam:
  podIdentityAssociations:
    - namespace: web
      serviceAccountName: app
      createServiceAccount: true
      permissionPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]
      targetRoleARN: arn:aws:iam::444455556666:role/far
      tags: {cost: web}";

#[test]
fn a_pod_identitys_role_does_not_wait_for_the_cluster() {
    let cloud = cloud_with(IDENTITY);
    cloud.fault(json!({"kind": "hold", "logicalId": "ControlPlane"}));
    let run = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is("eksctl-shop-podidentityrole-web-app", "CREATE_COMPLETE");
    cloud.until_stack_is("eksctl-shop-cluster", "CREATE_IN_PROGRESS");
    cloud.heal();
    run.finish().ok();
    assert_eq!(
        cloud.the("EKS::PodIdentityAssociation")["RoleArn"],
        role(&cloud, "podidentityrole-web-app")["Arn"]
    );
    assert_eq!(app(&cloud)["name"], "app");
}

#[test]
fn a_pod_identity_is_edited_in_place_and_pruned_with_its_role() {
    let cloud = live(IDENTITY);
    let before = cloud.the("EKS::PodIdentityAssociation");
    let arn = before["id"].as_str().unwrap().replace('/', "%2F");
    cloud.eks("POST", &format!("/tags/{arn}"), json!({"tags": {"theirs": "1"}}));
    rewrite(
        &cloud,
        "iam: {podIdentityAssociations: [{namespace: web, serviceAccountName: app, roleARN: 'IAM:role/a'}]}",
    );
    assert_eq!(actions(&cloud, ""), ["update podidentity/web/app"]);
    cloud
        .converges()
        .says("podidentity/web/app/role not in these files; left alone (--prune removes it)");
    let after = cloud.the("EKS::PodIdentityAssociation");
    assert_eq!(
        (&after["id"], &after["RoleArn"], &after["TargetRoleArn"]),
        (&before["id"], &json!(format!("{IAM}:role/a")), &Value::Null)
    );
    assert_eq!(
        (&Cloud::tags(&after)["theirs"], &Cloud::tags(&after)["cost"]),
        (&json!("1"), &Value::Null)
    );

    rewrite(&cloud, "iam: {podIdentityAssociations: []}");
    assert_eq!(
        actions(&cloud, "--prune"),
        ["delete podidentity/web/app", "delete podidentity/web/app/role"]
    );
    apply_with(&cloud, "--prune").ok();
    assert_eq!(
        (cloud.ids("EKS::PodIdentityAssociation").len(), role(&cloud, "podidentityrole-web-app")),
        (0, Value::Null)
    );
}

#[test]
fn an_issuers_port_is_no_part_of_its_provider() {
    let cloud = cloud_with(APP);
    assert_eq!(
        cloud.request("", "POST", "/_sandbox/local-issuers", ("application/json", "")).0,
        200
    );
    cloud.converges();
    let trust = role(&cloud, APP_STACK)["AssumeRolePolicyDocument"]["Statement"][0].take();
    assert_eq!(trust["Principal"]["Federated"], cloud.the("IAM::OIDCProvider")["id"]);
    assert!(trust["Condition"].to_string().contains("127.0.0.1/oidc.eks."), "{trust}");
}

#[test]
fn the_role_that_the_cni_got_unasked_follows_the_clusters_tags() {
    let cloud = cloud_with("  tags: {team: a, cost: x}\niam: {withOIDC: true}");
    cloud.apply().ok();
    cloud.edit("it.yaml", "team: a, cost: x", "team: b");
    cloud.converges();
    let tags = Cloud::tags(&role(&cloud, "addon-vpc-cni"));
    assert_eq!(json!([tags["team"], tags["cost"]]), json!(["b", null]));
}
