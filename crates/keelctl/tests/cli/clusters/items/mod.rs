//! The lists of a cluster beside its node groups: access, add-ons, roles for pods, and Fargate profiles.

mod access;
mod addons;
mod destroy;
mod drifted_roles;
mod guards;
mod interrupted;
mod meanwhile;
mod node_needs;
mod roles;
mod takeover;
mod users;
mod workloads;

use serde_json::{Value, json};

use super::HEAD;
use crate::support::{Cloud, Ran};

const IAM: &str = "arn:aws:iam::123456789012";
const AWS_POLICY: &str = "arn:aws:iam::aws:policy";
const ACCESS_POLICY: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKS";
const AWS_AUTH: &str = "/api/v1/namespaces/kube-system/configmaps/aws-auth";

/// A file for the cluster `shop`. In `body`, `IAM`, `AWS` and `EKS` start ARNs.
fn file(body: &str) -> String {
    let body = body.replace("IAM:", &format!("{IAM}:")).replace("AWS/", &format!("{AWS_POLICY}/"));
    format!("{HEAD}{}\n", body.replace("EKS/", ACCESS_POLICY))
}

/// A cloud with the roles `a`, `b` and `c`, which any of EKS's services may assume.
fn cloud_with(body: &str) -> Cloud {
    let cloud = Cloud::with(&file(body));
    if body.contains("karpenter:") {
        cloud.leave_out("cluster/shop/release/karpenter/karpenter");
    }
    let services = ["pods.eks", "capabilities.eks", "eks-fargate-pods"]
        .map(|it| format!("{it}.amazonaws.com"));
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": services}}]});
    for name in ["a", "b", "c"] {
        cloud.query(
            "iam",
            "CreateRole",
            &[("RoleName", name), ("AssumeRolePolicyDocument", &trust.to_string())],
        );
    }
    cloud
}

fn live(body: &str) -> Cloud {
    let cloud = cloud_with(body);
    cloud.apply().ok();
    cloud
}

fn rewrite(cloud: &Cloud, body: &str) {
    cloud.write("it.yaml", file(body));
}

/// The plan's changes, as `action address` below the cluster.
#[track_caller]
fn actions(cloud: &Cloud, flags: &str) -> Vec<String> {
    let changes = cloud.run(&format!("plan -f it.yaml -o json {flags}")).ok().changes();
    let short = |it: &String| it.split(": ").next().unwrap().replace("cluster/shop/", "");
    changes.iter().map(short).collect()
}

#[track_caller]
fn apply_with(cloud: &Cloud, flags: &str) -> Ran {
    cloud.run(&format!("apply -f it.yaml --yes {flags}"))
}

/// Checks that applying is refused, with nothing changed.
#[track_caller]
fn is_refused(cloud: &Cloud, flags: &str, reason: &str) {
    cloud.forget_calls();
    apply_with(cloud, flags).exits(3).says(reason);
    let writes = cloud.writes();
    assert!(
        writes
            .iter()
            .all(|it| it.starts_with("CreateChangeSet") || it.starts_with("DeleteChangeSet")),
        "{writes:?}"
    );
}

/// Destroys the cluster, and checks that only the roles of [`cloud_with`] are left.
#[track_caller]
fn is_destroyed(cloud: &Cloud) {
    cloud.run("destroy -f it.yaml --yes").ok();
    for name in ["a", "b", "c"] {
        cloud.query("iam", "DeleteRole", &[("RoleName", name)]);
    }
    cloud.is_destroyed_whole();
}

/// The role of the stack `eksctl-shop-{stack}`, or null.
fn role(cloud: &Cloud, stack: &str) -> Value {
    let tags = Cloud::tags(&cloud.stack(&format!("eksctl-shop-{stack}")));
    let is_its = |role: &Value| tags.is_object() && Cloud::tags(role) == tags;
    cloud.all("IAM::Role").into_iter().find(is_its).unwrap_or_default()
}

/// A call of IAM about a role, as someone would make it by hand.
#[track_caller]
fn on_role(cloud: &Cloud, role: &Value, action: &str, fields: &[(&str, &str)]) {
    let name = [("RoleName", role["RoleName"].as_str().unwrap())];
    cloud.query("iam", action, &[&name, fields].concat());
}

/// The one role whose name has this text.
#[track_caller]
fn role_named(cloud: &Cloud, text: &str) -> Value {
    let mut roles = cloud.all("IAM::Role");
    roles.retain(|it| it["RoleName"].as_str().unwrap().contains(text));
    assert_eq!(roles.len(), 1, "{text}");
    roles.remove(0)
}

fn addon(cloud: &Cloud, name: &str) -> Value {
    cloud.eks("GET", &format!("/clusters/shop/addons/{name}"), Value::Null)["addon"].take()
}

fn entry_path(principal: &str) -> String {
    format!("/clusters/shop/access-entries/{}", format!("{IAM}:{principal}").replace('/', "%2F"))
}

/// The names of the access policies of a principal such as `role/a`.
fn access_policies(cloud: &Cloud, principal: &str) -> Vec<String> {
    let reply =
        cloud.eks("GET", &format!("{}/access-policies", entry_path(principal)), Value::Null);
    let name = |it: &Value| it["policyArn"].as_str().unwrap().replace(ACCESS_POLICY, "");
    reply["associatedAccessPolicies"].as_array().unwrap().iter().map(name).collect()
}

fn account_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}")
}
