//! The stack that holds one capability, in eksctl's layout.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Fields, word};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::model::{Argo, CapabilitySettings, CapabilityStack};
use super::spec::{ArgoRole, CapabilityType, SsoIdentity, SsoType};
use crate::item::object::unless_blank;
use crate::item_stack::model::{StackModel, unless_empty};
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
    configuration: Option<ConfigurationProperty>,
}

#[derive(Deserialize)]
struct ConfigurationProperty {
    #[serde(rename = "ArgoCd")]
    argo: Option<ArgoProperty>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ArgoProperty {
    namespace: Option<String>,
    aws_idc: IdcProperty,
    network_access: Option<NetworkProperty>,
    rbac_role_mappings: Option<Vec<MappingProperty>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct IdcProperty {
    idc_instance_arn: String,
    idc_region: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct NetworkProperty {
    #[serde(rename = "VpceIds", default)]
    endpoints: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MappingProperty {
    role: ArgoRole,
    #[serde(default)]
    identities: Vec<IdentityProperty>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct IdentityProperty {
    id: String,
    r#type: SsoType,
}

impl From<Argo> for ArgoProperty {
    fn from(argo: Argo) -> Self {
        let Argo { namespace, identity_center, identity_region, endpoints, roles } = argo;
        let identity = |it: SsoIdentity| IdentityProperty { id: it.id, r#type: it.kind };
        let mappings = roles.into_iter().map(|(role, identities)| MappingProperty {
            role,
            identities: identities.into_iter().map(identity).collect(),
        });
        Self {
            namespace,
            aws_idc: IdcProperty { idc_instance_arn: identity_center, idc_region: identity_region },
            network_access: (!endpoints.is_empty()).then_some(NetworkProperty { endpoints }),
            rbac_role_mappings: (mappings.len() > 0).then(|| mappings.collect()),
        }
    }
}

impl From<ArgoProperty> for Argo {
    fn from(it: ArgoProperty) -> Self {
        let mut roles: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for MappingProperty { role, identities } in it.rbac_role_mappings.into_iter().flatten() {
            let identities =
                identities.into_iter().map(|it| SsoIdentity { id: it.id, kind: it.r#type });
            roles.entry(role).or_default().extend(identities);
        }
        Self {
            namespace: unless_blank(it.namespace),
            identity_center: it.aws_idc.idc_instance_arn,
            identity_region: unless_blank(it.aws_idc.idc_region),
            endpoints: it.network_access.map(|it| it.endpoints).unwrap_or_default(),
            roles,
        }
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
        let properties = json!({
            "ClusterName": self.cluster,
            "CapabilityName": self.name,
            "Type": self.kind,
            "RoleArn": self.role,
            "DeletePropagationPolicy": self.propagation,
            "Configuration": self.argo.clone().map(|it| json!({"ArgoCd": ArgoProperty::from(it)})),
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
        fields.set(IDENTITY_CENTER, argo.identity_center.as_str());
        fields.set(IDENTITY_REGION, argo.identity_region.clone());
        fields
    }

    fn align_with(&mut self, template: &Value) -> Result<Self, Unreadable> {
        let it: CapabilityProperties = read::required(template, Self::MAIN)?;
        let argo = it.configuration.and_then(|it| it.argo).map(Argo::from);
        Ok(Self { kind: it.r#type, role: it.role_arn, argo, ..self.clone() })
    }
}
