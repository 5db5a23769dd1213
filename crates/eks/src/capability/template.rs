//! The stack that holds one capability, in eksctl's layout.

use keelctl_plan::{Fields, word};
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::{CapabilitySettings, CapabilityStack};
use super::spec::{ArgoCd, CapabilityType};
use crate::item_stack::{StackModel, unless_empty};
use crate::template::read::Unreadable;
use crate::template::{Builder, read};

const NAMESPACE: &str = "configuration.argocd.namespace";
const IDENTITY_CENTER: &str = "configuration.argocd.awsIdc.idcInstanceArn";
const IDENTITY_REGION: &str = "configuration.argocd.awsIdc.idcRegion";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CapabilityProperties {
    r#type: CapabilityType,
    role_arn: String,
    #[serde(default)]
    configuration: Value,
}

/// CloudFormation has the files' keys for Argo CD, with their first letters in the other case.
fn recased(value: Value, case: fn(&char) -> char) -> Value {
    let key = |key: String| -> String {
        key.chars().take(1).map(|first| case(&first)).chain(key.chars().skip(1)).collect()
    };
    match value {
        Value::Object(map) => map.into_iter().map(|(k, v)| (key(k), recased(v, case))).collect(),
        Value::Array(items) => items.into_iter().map(|it| recased(it, case)).collect(),
        other => other,
    }
}

impl CapabilitySettings {
    pub fn fields(&self) -> Fields {
        self.following(Fields::default())
    }

    fn following(&self, mut fields: Fields) -> Fields {
        fields.set("roleArn", self.role.clone());
        let endpoints = unless_empty(self.endpoints.iter().cloned());
        fields.set("configuration.argocd.networkAccess.vpceIds", endpoints);
        for (role, identities) in self.by_role() {
            let path = format!("configuration.argocd.rbacRoleMappings.{}", word(role));
            fields.set(path, json!(identities));
        }
        fields
    }
}

impl StackModel for CapabilityStack {
    const MAIN: &str = "Capability";
    const NOUN: &str = "EKS capability";
    const REMADE_BY: &[&str] = &["type", NAMESPACE, IDENTITY_CENTER, IDENTITY_REGION];

    fn render(&self) -> Value {
        let argo = self.argo.as_ref().map(|it| recased(json!(it), char::to_ascii_uppercase));
        let properties = json!({
            "ClusterName": self.cluster,
            "CapabilityName": self.name,
            "Type": self.kind,
            "RoleArn": self.role,
            "DeletePropagationPolicy": self.propagation,
            "Configuration": argo.map(|argo| json!({"ArgoCd": argo})),
        });
        let mut template = Builder::default();
        template.add(Self::MAIN, "AWS::EKS::Capability", properties);
        template.finish("A capability of an EKS cluster")
    }

    fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("type", json!(self.kind));
        let mut fields = self.settings().following(fields);
        let Some(argo) = &self.argo else { return fields };
        fields.set(NAMESPACE, argo.namespace.clone());
        fields.set(IDENTITY_CENTER, argo.aws_idc.idc_instance_arn.as_str());
        fields.set(IDENTITY_REGION, argo.aws_idc.idc_region.clone());
        fields
    }

    fn align_with(&mut self, template: &Value) -> Result<Self, Unreadable> {
        let it: CapabilityProperties = read::required(template, Self::MAIN)?;
        let argo = recased(it.configuration["ArgoCd"].clone(), char::to_ascii_lowercase);
        let argo = read::value::<Option<ArgoCd>>(&argo, Self::MAIN)?.map(ArgoCd::normalised);
        Ok(Self { kind: it.r#type, role: it.role_arn, argo, ..self.clone() })
    }
}
