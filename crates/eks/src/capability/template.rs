//! A stack that holds one capability.

use keelctl_plan::{Fields, word};
use serde_json::{Value, json};

use super::spec::SsoIdentity;
use crate::attached::side_stacks::{Argo, CapabilitySettings, CapabilityStack};
use crate::attached::template::{Blueprint, required, text, texts, unless_empty};
use crate::template::{Builder, Unreadable, items, typed};

const NAMESPACE: &str = "configuration.argocd.namespace";
const IDENTITY_CENTER: &str = "configuration.argocd.awsIdc.idcInstanceArn";
const IDENTITY_REGION: &str = "configuration.argocd.awsIdc.idcRegion";

impl Argo {
    fn render(&self) -> Value {
        let mappings = self.roles.iter().map(|(role, identities)| {
            let identities = identities.iter().map(|it| json!({"Id": it.id, "Type": it.kind}));
            json!({"Role": role, "Identities": identities.collect::<Value>()})
        });
        let endpoints = unless_empty(self.endpoints.iter().cloned());
        json!({"ArgoCd": {
            "Namespace": self.namespace,
            "AwsIdc": {"IdcInstanceArn": self.identity_center, "IdcRegion": self.identity_region},
            "NetworkAccess": endpoints.map(|ids| json!({"VpceIds": ids})),
            "RbacRoleMappings": unless_empty(mappings),
        }})
    }

    fn read(it: &Value) -> Option<Self> {
        let mut argo = Self {
            namespace: text(&it["Namespace"]),
            identity_center: text(&it["AwsIdc"]["IdcInstanceArn"])?,
            identity_region: text(&it["AwsIdc"]["IdcRegion"]),
            endpoints: texts(&it["NetworkAccess"]["VpceIds"]),
            roles: Default::default(),
        };
        for mapping in items(&it["RbacRoleMappings"]) {
            let identities = items(&mapping["Identities"]).iter().filter_map(|identity| {
                Some(SsoIdentity { id: text(&identity["Id"])?, kind: typed(&identity["Type"])? })
            });
            argo.roles.entry(typed(&mapping["Role"])?).or_default().extend(identities);
        }
        Some(argo)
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

impl Blueprint for CapabilityStack {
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
            "Configuration": self.argo.as_ref().map(Argo::render),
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

    fn meet(&mut self, template: &Value) -> Result<Self, Unreadable> {
        let it = required(template, Self::MAIN)?;
        Ok(Self {
            kind: typed(&it["Type"]).ok_or("has a capability of an unknown type")?,
            role: text(&it["RoleArn"]).ok_or("does not spell out the capability's role")?,
            argo: Argo::read(&it["Configuration"]["ArgoCd"]),
            ..self.clone()
        })
    }
}
