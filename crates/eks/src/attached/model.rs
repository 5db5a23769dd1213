//! The objects on a cluster that no stack holds.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{FieldChange, Fields, Input, Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fargate::spec::Selector;
use crate::iam::policies;

/// On a service account: the role that its pods assume.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

/// An input as a plan shows it.
pub fn shown(input: &Input) -> &str {
    match input {
        Input::Known(value) => value,
        Input::Output { .. } => FieldChange::UNKNOWN,
    }
}

/// What a part of an object becomes when a step that changes it from `was` to `wanted` finds it
/// `live`. One that the step does not change stays. `None` if something else has changed it too.
fn rebased<T: PartialEq + Clone>(was: &T, wanted: &T, live: &T) -> Option<T> {
    match was == wanted {
        true => Some(live.clone()),
        false => (live == was || live == wanted).then(|| wanted.clone()),
    }
}

fn parsed(text: &str) -> Value {
    let parsed = serde_json::from_str(text).or_else(|_| serde_saphyr::from_str(text));
    parsed.unwrap_or_else(|_| text.into())
}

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
    /// As [`AddonSettings::rebased`].
    pub fn rebased(&self, was: &Self, live: &Self) -> Option<Self> {
        let omits = [was, self, live].map(|it| it.omits_session_tags);
        Some(Self {
            role: rebased(&was.role, &self.role, &live.role)?,
            target_role: rebased(&was.target_role, &self.target_role, &live.target_role)?,
            omits_session_tags: rebased(&omits[0], &omits[1], &omits[2])?,
            policy: rebased(&was.policy, &self.policy, &live.policy)?,
        })
    }

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("roleARN", shown(&self.role));
        fields.set("targetRoleARN", self.target_role.clone());
        fields.set("disableSessionTags", self.omits_session_tags.then_some(true));
        let policy = self.policy.as_deref().map(parsed);
        fields.set("policy", policy.as_ref().map(policies::meaning));
        fields
    }
}

/// What a Fargate profile can never change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
