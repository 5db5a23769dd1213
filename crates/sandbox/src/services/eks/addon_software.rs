//! What an add-on needs of IAM, and puts into its cluster.

use serde_json::{Value, json};

use super::errors::bad_parameter;
use super::state::{Cluster, Issue};
use super::subresources::pod_identity;
use super::versions::{self, CALLERS, account};
use crate::error::Result;
use crate::fields::Fields;
use crate::kubernetes::objects;
use crate::world::Cx;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";

pub fn describe_configuration(cx: &Cx, input: &Value) -> Result<Value> {
    let (name, version) = (input.need("addonName")?, input.need("addonVersion")?);
    let offer = versions::ADDONS.iter().find(|offer| offer.name == name);
    if !offer.is_some_and(|offer| offer.builds.iter().any(|(known, ..)| *known == version)) {
        bad_parameter!("Addon {name} has no version {version}");
    }
    let identities =
        CALLERS.iter().filter(|(addon, ..)| *addon == name).map(|(_, account, policy)| {
            let arn = format!("arn:{}:iam::aws:policy/{policy}", cx.region.partition());
            json!({"serviceAccount": account, "recommendedManagedPolicies": [arn]})
        });
    Ok(json!({
        "addonName": name, "addonVersion": version, "configurationSchema": super::addon_schema::schema(&name).to_string(),
        "podIdentityConfiguration": identities.collect::<Value>(),
    }))
}

/// Gives an add-on the pod identities of a request that has any list of them, in place of its own.
pub fn set_identities(
    cx: &mut Cx,
    cluster: &mut Cluster,
    (name, arn, namespace): (&str, &str, &str),
    input: &Value,
) -> Result<()> {
    if !input.has("podIdentityAssociations") {
        return Ok(());
    }
    let wanted = input.list("podIdentityAssociations");
    if let Some(stranger) = wanted.iter().find(|it| it["serviceAccount"].as_str() != account(name))
    {
        bad_parameter!(
            "The service account {} is not supported by the addon {name}",
            stranger["serviceAccount"]
        );
    }
    let old: Vec<_> =
        cluster.subresources.associations.extract_if(.., |_, it| it.is_of(arn)).collect();
    let made = wanted.iter().try_for_each(|identity| {
        let mut input = identity.clone();
        input.set("namespace", namespace);
        pod_identity::create(cx, cluster, &input, Some(arn)).map(drop)
    });
    made.inspect_err(|_| cluster.subresources.associations.extend(old))
}

/// Puts an add-on's objects into the cluster. A service account that eksctl made is in the way,
/// unless it may be overwritten.
pub fn install(
    cx: &mut Cx,
    cluster: &str,
    (name, namespace): (&str, &str),
    overwrites: bool,
) -> Option<Issue> {
    if name == "coredns" {
        let labels = json!({"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": name}]}});
        let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": pod});
        objects::write(
            cx,
            cluster,
            "POST",
            DEPLOYMENTS,
            &json!({"metadata": {"name": name}, "spec": spec}),
        );
    }
    let account = account(name)?;
    let existing = objects::object(cx, cluster, "serviceaccounts", namespace, account);
    if !overwrites
        && existing
            .is_some_and(|it| it["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "eksctl")
    {
        let message = format!(
            "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode. Conflicts: ServiceAccount {account} - .metadata.labels.app.kubernetes.io/managed-by"
        );
        return Some(Issue::new("ConfigurationConflict", message));
    }
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    objects::write(cx, cluster, "POST", &path, &json!({"metadata": {"name": account}}));
    None
}

/// Takes an add-on's service account out of the cluster.
pub fn uninstall(cx: &mut Cx, cluster: &str, (name, namespace): (&str, &str)) {
    if let Some(account) = account(name) {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}");
        objects::write(cx, cluster, "DELETE", &path, &json!({}));
    }
}

/// Whether a Fargate profile takes the add-on's new pods.
pub fn fits_fargate(cluster: &Cluster, name: &str, namespace: &str) -> bool {
    let labels = (name == "coredns")
        .then(|| json!({"k8s-app": "kube-dns", "eks.amazonaws.com/component": name}));
    cluster
        .subresources
        .profiles
        .values()
        .any(|it| it.takes(namespace, labels.as_ref().unwrap_or(&Value::Null)))
}

/// Whether coredns's pods were made again for Fargate's sake.
pub fn was_dns_moved(cx: &Cx, cluster: &str) -> bool {
    let deployment = objects::object(cx, cluster, "deployments", "kube-system", "coredns");
    deployment.is_some_and(|it| {
        it["spec"]["template"]["metadata"]["annotations"]["eks.amazonaws.com/compute-type"]
            == "fargate"
    })
}

pub fn report_dns(cx: &mut Cx, cluster: &str, is_ready: bool) {
    let status = json!({"status": {"replicas": 2, "readyReplicas": if is_ready { 2 } else { 0 }}});
    objects::write(cx, cluster, "PATCH", &format!("{DEPLOYMENTS}/coredns/status"), &status);
}
