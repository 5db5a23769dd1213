//! One create or update, as a plan holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use keelctl_manifest::template::Template;
use keelctl_plan::{Address, Input, Secret, Secrets};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evaluate::{Scope, entries};
use crate::{Artifact, Effect, ExternalValue, LiveStack, Rollback, Tags};

/// What a template must be allowed to do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub enum Capability {
    /// Make IAM resources.
    #[serde(rename = "CAPABILITY_IAM")]
    Iam,
    /// Make IAM resources with names of their own.
    #[serde(rename = "CAPABILITY_NAMED_IAM")]
    NamedIam,
    /// Run macros.
    #[serde(rename = "CAPABILITY_AUTO_EXPAND")]
    AutoExpand,
}

impl Capability {
    pub(crate) const ALL: [Self; 3] = [Self::Iam, Self::NamedIam, Self::AutoExpand];

    /// CloudFormation's word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Capability::Iam => "CAPABILITY_IAM",
            Capability::NamedIam => "CAPABILITY_NAMED_IAM",
            Capability::AutoExpand => "CAPABILITY_AUTO_EXPAND",
        }
    }
}

/// The stack that a deployment was planned against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Base {
    /// None, or an empty one.
    #[default]
    Absent,
    /// This one.
    Stack {
        /// Its ID.
        id: String,
        /// When its last operation began. Unset if an earlier step of the plan updates it.
        changed_at: Option<String>,
    },
}

impl Base {
    /// `stack` as it is now.
    pub fn of(stack: &LiveStack) -> Self {
        Base::Stack { id: stack.id.clone(), changed_at: Some(stack.changed_at.clone()) }
    }

    /// `stack` as an earlier step leaves it.
    pub fn after_update_of(stack: &LiveStack) -> Self {
        Base::Stack { id: stack.id.clone(), changed_at: None }
    }
}

/// A parameter's value on its way to CloudFormation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Parameter {
    /// A value that may be shown.
    Plain(Input),
    /// A NoEcho value, or an output that is built from one.
    Secret(Secret),
    /// Whatever the stack has.
    Previous,
    /// It is in this Secret or ConfigMap, so the plan only shows what the controller will do.
    InCluster(String),
}

impl Parameter {
    /// Whether the plan lacks its value.
    pub(crate) fn is_awaited(&self) -> bool {
        matches!(self, Self::Plain(Input::Output { .. }) | Self::InCluster(_))
    }
}

/// An existing resource that is taken into a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Import {
    pub(crate) logical_id: String,
    pub(crate) resource_type: String,
    pub(crate) identifier: BTreeMap<String, String>,
}

/// A place in S3 for artifacts and large templates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    /// The bucket's name.
    pub name: String,
    /// The folder in it.
    pub prefix: Option<String>,
    /// The account that it must belong to. Unset for one that the user names.
    #[serde(skip)]
    pub owner: Option<String>,
}

impl Bucket {
    pub(crate) fn folder(&self) -> &str {
        let given = self.prefix.as_deref().map(|prefix| prefix.trim_matches('/'));
        given.filter(|prefix| !prefix.is_empty()).unwrap_or("keelctl")
    }
}

/// The live values of a drifted resource, by their JSON pointers. `None` if it is deleted.
pub(crate) type LiveValues = Option<BTreeMap<String, Option<String>>>;

/// What only a change set tells of a request's parameters, and of drift.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PreviewedParameters {
    /// Those that change a resource. Nothing else tells that a NoEcho value is new.
    pub(crate) changed: BTreeSet<String>,
    /// What Parameter Store held for those of SSM types.
    pub(crate) resolved: BTreeMap<String, String>,
    /// The resources that it puts back, by path.
    pub(crate) drifted: BTreeMap<String, LiveValues>,
}

/// Everything needed to create or update one stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// The stack's name.
    pub name: String,
    /// The stack that this was planned against.
    pub base: Base,
    /// The template, exactly as it is sent.
    pub template: String,
    /// The parameters that are sent. The others take their defaults.
    pub parameters: BTreeMap<String, Parameter>,
    /// The parameters whose values must not be shown, however they are given.
    #[serde(default)]
    pub secret_keys: BTreeSet<String>,
    /// Where a template over the inline limit goes.
    pub bucket: Option<Bucket>,
    /// Where each resource is in the user's file, as `file:line`.
    pub places: BTreeMap<String, String>,
    /// Whether the template may hold nested stacks.
    pub may_nest: bool,
    /// Whether its effect depends on things outside the request, or on secrets. A change set left by
    /// another run then proves nothing, even under the same name.
    pub is_opaque: bool,
    /// All the stack's tags.
    pub tags: Tags,
    /// What the template may do.
    pub capabilities: BTreeSet<Capability>,
    /// The role that CloudFormation uses. Unset keeps the stack's.
    pub role: Option<String>,
    /// What `stack deploy` adds.
    #[serde(default)]
    pub options: crate::DeployOptions,
    /// Whether a new stack gets termination protection.
    pub protect: bool,
    /// The resources whose removal or replacement the plan showed. Any other stops the deployment.
    pub shown_losses: BTreeSet<String>,
    /// Those of them that may hold data.
    #[serde(skip)]
    pub data_losses: Vec<Address>,
    /// Every resource that the plan showed as changing, if it knew them all. Any other stops it too.
    pub shown_effects: Option<BTreeSet<String>>,
    /// The resources that its change set lists, but that the templates show to stay as they are.
    #[serde(skip)]
    pub false_alarms: BTreeSet<String>,
    /// The IDs of the launch templates that it gives a new version.
    #[serde(skip)]
    pub edited_launch_templates: Vec<String>,
    /// The values outside the files that the plan showed. Another value stops it too.
    #[serde(skip)]
    pub shown_values: BTreeMap<ExternalValue, Secret>,
    /// Whether something that it needs changes first. A surprise then calls for a new plan.
    #[serde(default)]
    pub follows_changes: bool,
    /// What the change set of its preview said of its parameters.
    #[serde(skip)]
    pub previewed: PreviewedParameters,
    /// A change set left from planning, which spares making another.
    #[serde(skip)]
    pub prepared: Option<String>,
    /// A name for the change set, instead of a hash of the request.
    #[serde(skip)]
    pub change_set_name: Option<String>,
    /// How the key of a large template starts, instead of with the bucket's folder.
    #[serde(skip)]
    pub key_prefix: Option<String>,
    /// What its template expects in the bucket.
    #[serde(skip)]
    pub artifacts: Vec<Artifact>,
    /// What it imports. It then does nothing else.
    #[serde(skip)]
    pub imports: Vec<Import>,
    /// Whether it only prepares for a later one, which gives the stack its own template.
    #[serde(skip)]
    pub is_stage: bool,
    /// Whether its change set also puts back what has drifted.
    #[serde(skip)]
    pub repairs_drift: bool,
    /// The stack's alarms. Unset keeps them.
    #[serde(skip)]
    pub rollback: Option<Rollback>,
}

impl Deployment {
    /// An update of `live` to `template`, which keeps its parameters and all its settings.
    pub(crate) fn keeping(live: &LiveStack, template: String) -> Self {
        let secrets = live.parameters.iter().filter(|(_, value)| crate::observe::is_mask(value));
        Self {
            name: live.name.clone(),
            base: Base::of(live),
            template,
            parameters: live
                .parameters
                .keys()
                .map(|key| (key.clone(), Parameter::Previous))
                .collect(),
            secret_keys: secrets.map(|(key, _)| key.clone()).collect(),
            tags: live.tags.clone(),
            capabilities: Capability::ALL.into(),
            is_opaque: true,
            is_stage: true,
            ..Self::default()
        }
    }

    /// Its template, with the parameters that are known and not secret filled in.
    pub fn evaluated(&self, region: &str) -> Value {
        let Ok(template) = Template::parse_as_aws(&self.name, &self.template) else {
            return Value::Null;
        };
        let value = |(key, declaration): (&String, &Value)| match self.parameters.get(key) {
            Some(Parameter::Plain(Input::Known(text))) => Some((key.clone(), text.clone())),
            Some(_) => None,
            None => Some((key.clone(), declaration["Default"].as_str()?.to_owned())),
        };
        let values: BTreeMap<_, _> =
            entries(&template.value()["Parameters"]).filter_map(value).collect();
        Scope::new(template.value(), &values, &self.name, Some(region)).evaluated()
    }

    /// Lets it remove or replace what `effects` do. The linter requires a loss in the plan for each
    /// of those that may hold data.
    pub(crate) fn allow_losses(&mut self, effects: &[Effect]) {
        let lost = effects.iter().filter(|effect| effect.fate().is_some());
        self.shown_losses.extend(lost.map(|effect| effect.path.clone()));
        let losses = effects.iter().filter_map(|effect| effect.loss(&self.name));
        self.data_losses.extend(losses.map(|loss| loss.address));
    }

    /// The secret values that it sends, to take out of what AWS says.
    pub(crate) fn secrets(&self) -> Secrets {
        let values = self.parameters.values().filter_map(|value| match value {
            Parameter::Secret(text) => Some(text.expose().to_owned()),
            _ => None,
        });
        Secrets::new(values)
    }

    /// The secret parameters whose values can be taken out of a text. A kept value is not known here,
    /// and a short one cannot be told from ordinary words. Front ends know the defaults.
    pub(crate) fn known_secret_keys(&self) -> BTreeSet<String> {
        let secrets = self.secrets();
        let is_known = |key: &&String| match self.parameters.get(*key) {
            Some(Parameter::Secret(text)) => {
                text.expose().is_empty() || secrets.are_in(text.expose())
            }
            other => other.is_none(),
        };
        self.secret_keys.iter().filter(is_known).cloned().collect()
    }
}

/// `text` as GetTemplate gives it back: with `?` for each character that is not ASCII.
pub fn as_returned(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii() { c } else { '?' }).collect()
}

/// Compact JSON with every other character escaped, since GetTemplate mangles what is not ASCII.
pub fn ascii_json(template: &Value) -> String {
    let mut text = String::new();
    for character in template.to_string().chars() {
        if character.is_ascii() {
            text.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(text, "\\u{unit:04x}");
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ascii_json_means_the_same() {
        let template = json!({"équipe": "données 🚀"});
        let text = ascii_json(&template);
        assert!(text.is_ascii());
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), template);
    }
}
