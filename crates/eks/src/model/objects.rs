//! The objects on a cluster that no stack holds.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{FieldChange, Fields, Input};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::policies;
use crate::spec::Selector;

/// On a service account: the role that its pods assume.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

/// An input as a plan shows it.
pub fn shown(input: &Input) -> &str {
    match input {
        Input::Known(value) => value,
        Input::Output { .. } => FieldChange::UNKNOWN,
    }
}

/// An add-on's configuration, as JSON or YAML text. Two are equal if they mean the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Values(pub String);

impl From<&str> for Values {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.meaning() == other.meaning()
    }
}

impl Values {
    fn meaning(&self) -> Value {
        let parsed = serde_json::from_str(&self.0).or_else(|_| serde_saphyr::from_str(&self.0));
        parsed.unwrap_or_else(|_| self.0.as_str().into())
    }

    pub fn is_valid(&self) -> bool {
        self.meaning().is_object()
    }

    pub fn has_secrets(&self) -> bool {
        holds_secret("", &self.meaning())
    }

    pub fn is_empty(&self) -> bool {
        self.0.trim().is_empty() || self.meaning() == json!({})
    }
}

/// Whether a key's name says that its text, or one below it, is a secret.
fn holds_secret(key: &str, value: &Value) -> bool {
    const ENDINGS: [&str; 8] = [
        "password",
        "token",
        "apikey",
        "accesskey",
        "secretkey",
        "licensekey",
        "privatekey",
        "secret",
    ];
    match value {
        Value::Object(map) => {
            // As in a list of environment variables.
            let named = value["name"].as_str().zip(map.get("value"));
            let mut entries = map.iter().map(|(key, inner)| (key.as_str(), inner)).chain(named);
            entries.any(|(key, inner)| holds_secret(key, inner))
        }
        Value::Array(items) => items.iter().any(|item| holds_secret(key, item)),
        Value::String(text) => {
            let key = key.to_lowercase().replace(['_', '-'], "");
            ENDINGS.iter().any(|ending| key.ends_with(ending)) || crate::secrets::seems_secret(text)
        }
        _ => false,
    }
}

fn set_leaves(fields: &mut Fields, path: String, value: &Value) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().for_each(|(key, inner)| set_leaves(fields, format!("{path}.{key}"), inner))
        }
        // It differs from no value, which a null in a plan stands for.
        Value::Null => fields.set(path, "null"),
        _ if holds_secret(&path, value) => fields.set_hidden(path, value.clone()),
        _ => fields.set(path, value.clone()),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonSettings {
    pub version: String,
    pub namespace: Option<String>,
    pub values: Option<Values>,
    /// The role that it assumes through the OIDC provider.
    pub role: Option<Input>,
    /// The role of each service account that has a pod identity.
    pub identities: BTreeMap<String, Input>,
}

impl AddonSettings {
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.role.iter().chain(self.identities.values())
    }

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("version", self.version.as_str());
        fields.set("namespaceConfig.namespace", self.namespace.clone());
        if let Some(values) = self.values.as_ref().filter(|values| !values.is_empty()) {
            set_leaves(&mut fields, "configurationValues".to_owned(), &values.meaning());
        }
        fields.set("serviceAccountRoleARN", self.role.as_ref().map(shown));
        for (account, role) in &self.identities {
            fields.set(format!("podIdentityAssociations.{account}"), shown(role));
        }
        fields
    }
}

/// A pod identity association.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Association {
    pub role: Input,
    pub target_role: Option<String>,
    pub omits_session_tags: bool,
    pub policy: Option<String>,
}

impl Association {
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("roleARN", shown(&self.role));
        fields.set("targetRoleARN", self.target_role.clone());
        fields.set("disableSessionTags", self.omits_session_tags.then_some(true));
        let policy = self.policy.as_deref().map(|text| Values::from(text).meaning());
        fields.set("policy", policy.as_ref().map(policies::meaning));
        fields
    }
}

/// What a Fargate profile can never change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub selectors: BTreeSet<Selector>,
    pub role: Option<String>,
    pub subnets: Option<BTreeSet<String>>,
}

impl Profile {
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("selectors", json!(self.selectors));
        fields.set("podExecutionRoleARN", self.role.clone());
        fields.set("subnets", json!(self.subnets));
        fields
    }
}

/// What an OIDC identity provider can never change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    pub issuer_url: String,
    pub client_id: String,
    pub username_claim: Option<String>,
    pub username_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub groups_prefix: Option<String>,
    pub required_claims: BTreeMap<String, String>,
}

impl Provider {
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("issuerURL", self.issuer_url.as_str());
        fields.set("clientID", self.client_id.as_str());
        fields.set("usernameClaim", self.username_claim.clone());
        fields.set("usernamePrefix", self.username_prefix.clone());
        fields.set("groupsClaim", self.groups_claim.clone());
        fields.set("groupsPrefix", self.groups_prefix.clone());
        fields.set_each("requiredClaims", &self.required_claims);
        fields
    }
}

/// The labels and annotations of a Kubernetes object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Meta {
    pub const LABELS: &str = "metadata.labels";
    pub const ANNOTATIONS: &str = "metadata.annotations";

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set_each(Self::LABELS, &self.labels);
        fields.set_each(Self::ANNOTATIONS, &self.annotations);
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_compared_by_meaning() {
        let json = Values::from(r#"{"env": {"A": "true", "B": "1"}, "replicaCount": 2}"#);
        assert_eq!(json, Values::from("replicaCount: 2 # two\nenv:\n  B: '1'\n  A: \"true\"\n"));
        assert_ne!(json, Values::from("replicaCount: 2\nenv: {B: '1', A: true}"));
        assert!(Values::from("{ }").is_empty() && !Values::from("a: [").is_valid());
    }
}
