//! A plan, as `tofu show -json` prints it. Attributes stay loose JSON, since any provider may have
//! written them.

use std::collections::BTreeMap;

use keelctl_plan::{Action, FieldChange, Secret};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Secrets;
use super::stream::Output;

/// What tofu proposes to do.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TofuPlan {
    pub resource_changes: Vec<Resource>,
    output_changes: BTreeMap<String, Delta>,
    variables: BTreeMap<String, Output>,
    configuration: Configuration,
    #[serde(skip)]
    secrets: Secrets,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    root_module: RootModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RootModule {
    variables: BTreeMap<String, Output>,
    resources: Vec<Block>,
    module_calls: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Block {
    address: String,
}

#[derive(Deserialize)]
pub struct Resource {
    pub address: String,
    pub previous_address: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub action_reason: Option<String>,
    pub change: Delta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Delta {
    actions: Vec<Verb>,
    pub before: Value,
    pub after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
    replace_paths: Vec<Vec<Value>>,
    importing: Option<Value>,
}

/// An unknown verb fails the whole plan, since it might destroy something.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Verb {
    NoOp,
    Read,
    Open,
    Create,
    Update,
    Delete,
    Forget,
}

impl Resource {
    pub fn is_imported(&self) -> bool {
        self.change.importing.is_some()
    }

    pub fn is_forgotten(&self) -> bool {
        self.change.actions.contains(&Verb::Forget)
    }

    pub fn is_deleted_first(&self) -> bool {
        self.change.actions.first() == Some(&Verb::Delete)
    }

    /// What happens to it, if anything does. A data source is only read.
    pub fn action(&self) -> Option<Action> {
        let has = |verb| self.change.actions.contains(&verb);
        Some(match (has(Verb::Create), has(Verb::Delete)) {
            _ if self.mode != "managed" => return None,
            (true, true) => Action::Replace,
            (true, false) => Action::Create,
            (false, true) => Action::Delete,
            _ if self.is_imported() => Action::Import,
            _ if has(Verb::Update) || has(Verb::Forget) || self.previous_address.is_some() => {
                Action::Update
            }
            _ => return None,
        })
    }

    /// The dotted paths of the attributes that force a replacement.
    pub fn forcing_paths(&self) -> Vec<String> {
        let step = |step: &Value| step.as_str().map_or_else(|| step.to_string(), str::to_owned);
        let dotted = |path: &Vec<Value>| path.iter().map(step).collect::<Vec<_>>().join(".");
        self.change.replace_paths.iter().map(dotted).collect()
    }
}

impl TofuPlan {
    /// Takes note of the plan's secrets, and keeps all that are known for [`Self::fields`].
    pub fn share_secrets(&mut self, secrets: &mut Secrets) {
        let resources = self.resource_changes.iter().map(|resource| &resource.change);
        for delta in resources.chain(self.output_changes.values()) {
            secrets.add_marked(&delta.before, &delta.before_sensitive);
            secrets.add_marked(&delta.after, &delta.after_sensitive);
        }
        for (name, variable) in &self.variables {
            if self.configuration.root_module.variables.get(name).is_some_and(|it| it.sensitive) {
                secrets.add(&variable.value);
            }
        }
        self.secrets = secrets.clone();
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Resource, Action)> {
        self.resource_changes.iter().filter_map(|it| Some((it, it.action()?)))
    }

    /// Whether it deletes or replaces a resource.
    pub fn deletes(&self) -> bool {
        self.changes().any(|(_, action)| matches!(action, Action::Delete | Action::Replace))
    }

    pub fn get(&self, address: &str) -> Option<&Resource> {
        self.resource_changes.iter().find(|resource| resource.address == address)
    }

    /// The outputs that change. They reach only the state, and may hold a token that each plan
    /// renews, so their values are neither shown nor compared.
    pub fn changed_outputs(&self) -> Vec<FieldChange> {
        let shown = |value: &Value| (!value.is_null()).then_some(FieldChange::HIDDEN);
        let field = |(name, it): (&String, &Delta)| {
            FieldChange::new(name, shown(&it.before), shown(&it.after))
        };
        self.output_changes.iter().filter(|(_, it)| it.actions != [Verb::NoOp]).map(field).collect()
    }

    /// The text that an output will have, if that is known.
    pub fn output(&self, name: &str) -> Option<Secret> {
        self.output_changes.get(name)?.after.as_str().map(Secret::new)
    }

    pub fn declares(&self, variable: &str) -> bool {
        self.configuration.root_module.variables.contains_key(variable)
    }

    /// Whether the root module has this resource's block, or calls the module that it is in.
    pub fn has_block_for(&self, resource: &Resource) -> bool {
        let root = &self.configuration.root_module;
        let block = resource.address.split('[').next().unwrap_or_default();
        match block.strip_prefix("module.").and_then(|rest| rest.split('.').next()) {
            Some(call) => root.module_calls.contains_key(call),
            None => root.resources.iter().any(|it| it.address == block),
        }
    }

    /// The attributes that change, by dotted path, with secrets hidden.
    pub fn fields(&self, resource: &Resource) -> Vec<FieldChange> {
        let delta = &resource.change;
        let mut fields = Vec::new();
        let values = [
            &delta.before,
            &delta.after,
            &delta.after_unknown,
            &delta.before_sensitive,
            &delta.after_sensitive,
        ];
        self.compare("", values, &mut fields);
        fields
    }

    fn compare(&self, path: &str, values: [&Value; 5], fields: &mut Vec<FieldChange>) {
        let [before, after, unknown, before_marks, after_marks] = values;
        let is_unknown = *unknown == true;
        let is_container = |it: &Value| it.is_object() || it[0].is_object() || it[0].is_array();
        let is_marked = *before_marks == true || *after_marks == true;
        if !is_unknown && !is_marked && (is_container(before) || is_container(after)) {
            let join = |step: &str| {
                if path.is_empty() { step.to_owned() } else { format!("{path}.{step}") }
            };
            let keys = |value: &Value| {
                value.as_object().into_iter().flat_map(|it| it.keys().cloned()).collect::<Vec<_>>()
            };
            let mut keys = [keys(before), keys(after), keys(unknown)].concat();
            keys.sort();
            keys.dedup();
            for key in keys {
                self.compare(&join(&self.secrets.scrub(&key)), values.map(|it| &it[&key]), fields);
            }
            let length = |value: &Value| value.as_array().map_or(0, Vec::len);
            for at in 0..length(before).max(length(after)) {
                self.compare(&join(&at.to_string()), values.map(|it| &it[at]), fields);
            }
            return;
        }
        if !is_unknown && (before == after || (is_unset(before) && is_unset(after))) {
            return;
        }
        let is_secret = has_mark(before_marks) || has_mark(after_marks) || is_boot_data(path);
        let shown = |value: &Value| {
            let text = value.to_string();
            match value {
                _ if is_unset(value) && !value.is_boolean() && !value.is_number() => Value::Null,
                _ if is_secret || self.secrets.scrub(&text) != text => FieldChange::HIDDEN.into(),
                _ => value.clone(),
            }
        };
        let new = if is_unknown { FieldChange::UNKNOWN.into() } else { shown(after) };
        let field = FieldChange::new(path, shown(before), new);
        let hides = field.before == FieldChange::HIDDEN || field.after == FieldChange::HIDDEN;
        let values = [before, after].map(Value::to_string);
        fields.push(if hides { field.standing_for(values) } else { field });
    }
}

/// Providers do not mark a machine's start-up scripts and metadata, which often hold credentials.
fn is_boot_data(path: &str) -> bool {
    let names = ["user_data", "user_data_base64", "custom_data", "metadata_startup_script"];
    path.starts_with("node_config.0.metadata") || path.split('.').any(|step| names.contains(&step))
}

/// Providers use null and a type's zero value for the same thing.
fn is_unset(value: &Value) -> bool {
    value.is_null()
        || *value == ""
        || *value == false
        || *value == 0
        || value.as_array().is_some_and(Vec::is_empty)
}

fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(entries) => entries.values().any(has_mark),
        other => *other == true,
    }
}
