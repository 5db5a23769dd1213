//! An add-on's settings, and how they are compared without showing its configuration values.

use std::collections::BTreeMap;

use keelctl_plan::{Fields, Input, Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::item::object::{parsed, rebased, shown};

/// An add-on's configuration, as JSON or YAML text. Two are equal if they mean the same.
///
/// Any value may be a password, whatever its key is called, so only the keys are ever shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Values(pub Secret);

impl From<&str> for Values {
    fn from(text: &str) -> Self {
        Self(Secret::new(text))
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.meaning() == other.meaning()
    }
}

impl Values {
    fn meaning(&self) -> Value {
        parsed(self.0.expose())
    }

    pub fn is_valid(&self) -> bool {
        self.meaning().is_object()
    }

    /// Its values, less those that cannot be a secret: switches, and counts or quantities of up to
    /// three digits.
    pub fn secrets(&self) -> Vec<String> {
        const UNITS: [&str; 7] = ["", "m", "s", "Ki", "Mi", "Gi", "%"];
        let (mut open, mut secrets) = (vec![self.meaning()], Vec::new());
        while let Some(value) = open.pop() {
            match value {
                Value::Object(map) => open.extend(map.into_values()),
                Value::Array(items) => open.extend(items),
                Value::String(text) => secrets.push(text),
                Value::Number(number) => secrets.push(number.to_string()),
                Value::Bool(_) | Value::Null => {}
            }
        }
        secrets.retain(|text| {
            let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let is_amount = text.len() - unit.len() <= 3 && UNITS.contains(&unit);
            !is_amount && text.parse::<bool>().is_err()
        });
        secrets
    }

    /// Its text without comments, if no value in it can be a secret.
    pub fn harmless_text(&self) -> Option<String> {
        self.secrets().is_empty().then(|| self.meaning().to_string())
    }

    pub fn is_empty(&self) -> bool {
        self.0.expose().trim().is_empty() || self.meaning() == json!({})
    }
}

fn set_leaves(fields: &mut Fields, path: String, value: &Value) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().for_each(|(key, inner)| set_leaves(fields, format!("{path}.{key}"), inner))
        }
        // It differs from no value, which a null in a plan stands for.
        Value::Null => fields.set(path, "null"),
        _ => fields.set_hidden(path, value.clone()),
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
    /// `live`, with the changes that lead from `was` to these. `None` if it has others of its own
    /// in the same settings.
    pub fn rebased(&self, was: &Self, live: &Self) -> Option<Self> {
        Some(Self {
            version: rebased(&was.version, &self.version, &live.version)?,
            namespace: live.namespace.clone(),
            values: rebased(&was.values, &self.values, &live.values)?,
            role: rebased(&was.role, &self.role, &live.role)?,
            identities: rebased(&was.identities, &self.identities, &live.identities)?,
        })
    }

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
