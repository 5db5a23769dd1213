//! The IAM permissions behind `wellKnownPolicies` and node groups' `withAddonPolicies`.
//!
//! An inline policy keeps eksctl's logical ID, and is known in a deployed template by that ID
//! alone. So a newer text here, or eksctl's own, is no change to a live role.

mod allow;
mod load_balancer;
mod statements;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::allow::document;
pub use self::workloads::{ipv6_cni, karpenter};

const REGISTRY_POWER_USER: &str = "AmazonEC2ContainerRegistryPowerUser";
pub const EBS_DRIVER: &str = "service-role/AmazonEBSCSIDriverPolicy";
const CLOUD_WATCH_AGENT: &str = "CloudWatchAgentServerPolicy";

const AUTO_SCALER: &[&str] = &["PolicyAutoScaling"];
const LOAD_BALANCER: &[&str] = &["PolicyAWSLoadBalancerController"];
const EXTERNAL_DNS: &[&str] = &["PolicyExternalDNSChangeSet", "PolicyExternalDNSHostedZones"];
const CERT_MANAGER: &[&str] =
    &["PolicyCertManagerChangeSet", "PolicyCertManagerGetChange", "PolicyCertManagerHostedZones"];

/// Ready-made policies for the role of a service account or add-on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct WellKnownPolicies {
    /// For Cluster Autoscaler.
    pub auto_scaler: bool,
    /// For the AWS Load Balancer Controller.
    pub aws_load_balancer_controller: bool,
    /// For cert-manager's DNS challenges in Route 53.
    pub cert_manager: bool,
    /// For the EBS CSI driver's controller.
    #[serde(rename = "ebsCSIController")]
    pub ebs_csi_controller: bool,
    /// For the EFS CSI driver's controller.
    #[serde(rename = "efsCSIController")]
    pub efs_csi_controller: bool,
    /// For ExternalDNS with Route 53.
    #[serde(rename = "externalDNS")]
    pub external_dns: bool,
    /// To push and pull images in ECR.
    pub image_builder: bool,
}

/// Ready-made policies for a node group's role.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct AddonPolicies {
    /// The old name of `awsLoadBalancerController`.
    pub alb_ingress: bool,
    /// For App Mesh.
    pub app_mesh: bool,
    /// For App Mesh's preview channel.
    pub app_mesh_preview: bool,
    /// For Cluster Autoscaler.
    pub auto_scaler: bool,
    /// For the AWS Load Balancer Controller.
    pub aws_load_balancer_controller: bool,
    /// For cert-manager's DNS challenges in Route 53.
    pub cert_manager: bool,
    /// For the CloudWatch agent.
    pub cloud_watch: bool,
    /// For the EBS CSI driver.
    pub ebs: bool,
    /// For EFS.
    pub efs: bool,
    /// For ExternalDNS with Route 53.
    #[serde(rename = "externalDNS")]
    pub external_dns: bool,
    /// For FSx.
    pub fsx: bool,
    /// To push and pull images in ECR.
    pub image_builder: bool,
    /// For the X-Ray daemon.
    pub x_ray: bool,
}

/// What a set of switches adds to a role.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    /// AWS's managed policies, by path and name. See [`managed_arn`].
    pub managed: BTreeSet<&'static str>,
    /// Lists of statements, by the logical ID of their `AWS::IAM::Policy`.
    pub inline: BTreeMap<&'static str, Value>,
}

impl Grants {
    fn of(managed: &[(bool, &'static str)], inline: &[(bool, &[&'static str])]) -> Self {
        let ids = inline.iter().filter(|(is_on, _)| *is_on).flat_map(|(_, ids)| *ids);
        Self {
            managed: managed.iter().filter(|(is_on, _)| *is_on).map(|(_, name)| *name).collect(),
            inline: ids.filter_map(|id| Some((*id, statements::of(id)?))).collect(),
        }
    }
}

impl WellKnownPolicies {
    pub fn grants(&self) -> Grants {
        Grants::of(
            &[(self.image_builder, REGISTRY_POWER_USER), (self.ebs_csi_controller, EBS_DRIVER)],
            &[
                (self.auto_scaler, AUTO_SCALER),
                (self.aws_load_balancer_controller, LOAD_BALANCER),
                (self.cert_manager, CERT_MANAGER),
                (self.external_dns, EXTERNAL_DNS),
                (self.efs_csi_controller, &["PolicyEFSCSIController"]),
            ],
        )
    }
}

impl AddonPolicies {
    pub fn grants(&self) -> Grants {
        Grants::of(
            &[
                (self.image_builder, REGISTRY_POWER_USER),
                (self.ebs, EBS_DRIVER),
                (self.cloud_watch, CLOUD_WATCH_AGENT),
            ],
            &[
                (self.auto_scaler, AUTO_SCALER),
                (self.aws_load_balancer_controller || self.alb_ingress, LOAD_BALANCER),
                (self.cert_manager, CERT_MANAGER),
                (self.external_dns, EXTERNAL_DNS),
                (self.app_mesh, &["PolicyAppMesh"]),
                (self.app_mesh_preview, &["PolicyAppMeshPreview"]),
                (self.efs, &["PolicyEFS", "PolicyEFSEC2"]),
                (self.fsx, &["PolicyFSX", "PolicyServiceLinkRole"]),
                (self.x_ray, &["PolicyXRay"]),
            ],
        )
    }
}

/// The document of the ready-made inline policy with this logical ID, if there is one.
pub fn ready_made(id: &str) -> Option<Value> {
    statements::of(id).map(document)
}

/// A document's statements. One need not be in a list.
pub fn statements_of(document: &Value) -> &[Value] {
    match &document["Statement"] {
        Value::Array(statements) => statements,
        Value::Null => &[],
        statement => std::slice::from_ref(statement),
    }
}

/// The ARN of one of AWS's managed policies, as text for `Fn::Sub`.
pub fn managed_arn(name: &str) -> String {
    format!("arn:${{AWS::Partition}}:iam::aws:policy/{name}")
}

/// A document in a form that is equal for equal meanings: lists are sets, one item is a list of one,
/// and a scalar is its text.
pub fn meaning(document: &Value) -> Value {
    match document {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key, meaning(value)))
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .collect(),
        Value::Array(items) => {
            let set: BTreeMap<_, _> =
                items.iter().map(meaning).map(|it| (it.to_string(), it)).collect();
            let mut items: Vec<_> = set.into_values().collect();
            if items.len() == 1 { items.remove(0) } else { items.into() }
        }
        Value::Bool(_) | Value::Number(_) => document.to_string().into(),
        _ => document.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn order_and_spelling_are_not_meaning() {
        let one = json!({"Statement": {"Action": ["b", "a"], "Resource": "*", "Condition": {"Bool": {"k": true}}}});
        let other = json!({"Statement": [{"Condition": {"Bool": {"k": "true"}}, "Resource": ["*"], "Action": ["a", "b"]}]});
        assert_eq!(meaning(&one), meaning(&other));
        assert_ne!(meaning(&one), meaning(&json!({"Statement": {"Action": "a", "Resource": "*"}})));
    }
}
