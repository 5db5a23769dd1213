//! The top level of the default add-ons' configuration schemas. The other add-ons take any values.

use serde_json::{Map, Value, json};

use super::errors::bad_parameter;
use crate::error::Result;
use crate::fields::Fields;

/// The keys of each, with their types where those are not `object`.
const KEYS: [(&str, &str); 4] = [
    (
        "vpc-cni",
        "affinity branchENICooldown:integer cniConfig enableNetworkPolicy:string enableWindowsIpam:string \
         enableWindowsPrefixDelegation:string eniConfig env init livenessProbeTimeoutSeconds:integer nodeAgent \
         podAnnotations podLabels readinessProbeTimeoutSeconds:integer resources tolerations:array updateStrategy",
    ),
    ("kube-proxy", "conntrack ipvs mode:string podAnnotations podLabels resources"),
    (
        "coredns",
        "affinity autoScaling computeType:string corefile:string nodeSelector podAnnotations podDisruptionBudget \
         podLabels replicaCount:integer resources tolerations:array topologySpreadConstraints:array",
    ),
    (
        "metrics-server",
        "affinity nodeSelector podAnnotations podDisruptionBudget podLabels replicas:integer resources \
         tolerations:array topologySpreadConstraints:array",
    ),
];

fn keys(addon: &str) -> Option<impl Iterator<Item = (&'static str, &'static str)>> {
    let (_, keys) = KEYS.iter().find(|(name, _)| *name == addon)?;
    Some(keys.split_whitespace().map(|it| it.split_once(':').unwrap_or((it, "object"))))
}

/// In the form in which EKS gives it.
pub fn schema(addon: &str) -> Value {
    let Some(keys) = keys(addon) else { return json!({}) };
    let properties: Map<_, _> =
        keys.map(|(key, kind)| (key.into(), json!({"type": kind}))).collect();
    json!({
        "$schema": "http://json-schema.org/draft-06/schema#", "$ref": "#/definitions/Values",
        "definitions": {"Values": {"type": "object", "additionalProperties": false, "properties": properties}},
    })
}

pub fn check(addon: &str, values: &Value) -> Result<()> {
    for (key, value) in values.entries() {
        let Some(mut keys) = keys(addon) else { break };
        let problem = match (keys.find(|(name, _)| name == key).map(|(_, kind)| kind), value) {
            (None, _) => {
                "is not defined in the schema and the schema does not allow additional properties"
            }
            (Some("object"), Value::Object(_))
            | (Some("array"), Value::Array(_))
            | (Some("string"), Value::String(_)) => continue,
            (Some("integer"), number) if number.is_i64() => continue,
            _ => "is of another type than the schema expects",
        };
        bad_parameter!(
            "ConfigurationValue provided in request is not supported: Json schema validation failed with error: [$.{key}: {problem}]"
        );
    }
    Ok(())
}
