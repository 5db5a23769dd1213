//! What the handler of a resource type is given, and has to provide.

use serde_json::{Value, json};

use crate::clock::Time;
use crate::error::{ApiError, Result, invalid};
use crate::faults::Verb;
use crate::fields::{Fields, Tags, keys_of_both, retag, same, tag_list};
use crate::services::cloudformation::state::{Recreation, STACK_TYPE, Stack};
use crate::services::cloudformation::template::unknown::UNKNOWN;
use crate::world::Cx;

/// A resource type: its schema and its handlers.
pub struct Kind {
    pub name: &'static str,
    /// Names, each followed by its marks: `!` required, `*` create-only, `[` a list, `{` a map.
    pub properties: &'static str,
    /// The same for the members of properties, by their dotted paths. Others are not checked.
    pub members: &'static [(&'static str, &'static str)],
    pub attributes: &'static str,
    /// Whether the resources that depend on it can change its attributes.
    pub extensible: bool,
    /// The properties that together are its name, and so cannot outlast a replacement.
    pub named_by: &'static str,
    /// The properties that drift detection compares, if it supports the type.
    pub drift: Option<&'static str>,
    /// The least that a creation, an update and a deletion take on AWS.
    pub seconds: (u32, u32, u32),
    /// Returns the physical ID.
    pub create: fn(&mut Cx, &Job) -> Result<String>,
    pub update: fn(&mut Cx, &Job) -> Result<()>,
    pub delete: fn(&mut Cx, &Job) -> Result<()>,
    /// Whether the service has finished the work on a physical ID that it was given at some time.
    pub poll: fn(&mut Cx, &str, Verb, Time) -> Result<bool>,
    /// The attributes, from the physical ID and the properties.
    pub read: fn(&mut Cx, &str, &Value) -> Result<Value>,
}

pub const BASE: Kind = Kind {
    name: "",
    properties: "",
    members: &[],
    attributes: "",
    extensible: false,
    named_by: "",
    drift: Some("Tags"),
    seconds: (2, 2, 2),
    create: |cx, _| Ok(cx.ids.uuid()),
    update: |_, _| Ok(()),
    delete: |_, _| Ok(()),
    poll: |_, _, _, _| Ok(true),
    read: |_, _, _| Ok(Value::Null),
};

/// One call of a handler.
pub struct Job<'a> {
    pub stack: &'a Stack,
    pub logical_id: &'a str,
    /// The physical ID; empty in a creation.
    pub id: &'a str,
    pub old: &'a Value,
    pub new: &'a Value,
}

impl Job<'_> {
    /// A handler sends only what differs between the templates, whatever the live state is.
    pub fn changed(&self, property: &str) -> bool {
        !same(&self.old[property], &self.new[property])
    }

    /// The name in a property, or else one made up as CloudFormation does.
    pub fn name(&self, cx: &mut Cx, property: &str, longest: usize) -> String {
        self.new.text(property).unwrap_or_else(|| {
            let room = longest - "--".len() - 12;
            let id: String = self
                .logical_id
                .chars()
                .take(room.saturating_sub(self.stack.name.len()).max(room / 2))
                .collect();
            let stack: String = self.stack.name.chars().take(room - id.len()).collect();
            format!("{stack}-{id}-{}", cx.ids.suffix(12))
        })
    }

    /// The new properties, with the tags by which CloudFormation marks what it made.
    pub fn stamped(&self) -> Value {
        let mut tags = self.new.tags("Tags");
        let own = [
            ("stack-name", self.stack.name.as_str()),
            ("stack-id", &self.stack.id),
            ("logical-id", self.logical_id),
        ];
        tags.extend(
            own.map(|(key, value)| (format!("aws:cloudformation:{key}"), value.to_owned())),
        );
        let mut properties = self.new.clone();
        properties.set("Tags", json!(tags));
        properties
    }

    pub fn retag(&self, live: &mut Tags) {
        retag(live, &self.old.tags("Tags"), &self.new.tags("Tags"));
    }
}

/// The names in a schema string, each with its marks.
pub fn entries(schema: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    schema
        .split_whitespace()
        .map(|entry| entry.split_at(entry.trim_end_matches(['!', '*', '[', '{']).len()))
}

impl Kind {
    pub fn marks(&self, property: &str) -> Option<&'static str> {
        entries(self.properties).find(|(name, _)| *name == property).map(|(_, marks)| marks)
    }

    pub fn schema_at(&self, path: &str) -> Option<&'static str> {
        self.members.iter().find(|(at, _)| *at == path).map(|(_, schema)| *schema)
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.split(' ').any(|known| known == name)
            || (self.name == STACK_TYPE && name.starts_with("Outputs."))
    }

    pub fn is_create_only(&self, property: &str) -> bool {
        self.marks(property).is_some_and(|marks| marks.contains('*'))
    }

    pub fn recreation_by(&self, property: &str, old: &Value, new: &Value) -> Recreation {
        let mut members = entries(self.schema_at(property).unwrap_or(""));
        let in_part =
            members.any(|(name, marks)| marks.contains('*') && !same(&old[name], &new[name]));
        if in_part || (self.is_create_only(property) && !same(old, new)) {
            Recreation::Always
        } else {
            Recreation::Never
        }
    }

    pub fn recreation(&self, old: &Value, new: &Value) -> Recreation {
        let each = keys_of_both(old, new)
            .into_iter()
            .map(|name| self.recreation_by(name, &old[name], &new[name]));
        each.max().unwrap_or(Recreation::Never)
    }

    pub fn custom_name(&self, properties: &Value) -> Option<String> {
        let parts: Option<Vec<_>> =
            self.named_by.split(' ').map(|name| properties.text(name)).collect();
        Some(parts?.join("|"))
    }

    /// Adds the stack's tags to a taggable resource's own, which win.
    pub fn with_tags(&self, properties: Value, stack_tags: &Tags) -> Value {
        let mut properties = if properties.is_null() { json!({}) } else { properties };
        let Some(marks) = self.marks("Tags").filter(|_| !stack_tags.is_empty()) else {
            return properties;
        };
        let is_map = marks.contains('{');
        // Auto Scaling's tags have a third member.
        if self.schema_at("Tags").is_some()
            && (!properties.has("Tags") || properties["Tags"].is_array())
        {
            let own = properties.tags("Tags");
            let inherited = stack_tags.iter().filter(|(key, _)| !own.contains_key(*key));
            let inherited = inherited
                .map(|(key, value)| json!({"Key": key, "Value": value, "PropagateAtLaunch": true}));
            properties["Tags"] = properties.list("Tags").iter().cloned().chain(inherited).collect();
            return properties;
        }
        // Tags of the wrong shape are left for validation to find.
        if !properties.has("Tags")
            || (if is_map { properties["Tags"].is_object() } else { properties["Tags"].is_array() })
        {
            let all: Tags = stack_tags.clone().into_iter().chain(properties.tags("Tags")).collect();
            properties.set("Tags", if is_map { json!(all) } else { tag_list(&all) });
        }
        properties
    }

    pub fn validate(&self, properties: &Value) -> Result<()> {
        self.validate_at("", self.properties, properties)
    }

    pub fn validate_at(&self, path: &str, schema: &'static str, value: &Value) -> Result<()> {
        let at = |path: &str| {
            format!(
                "Model validation failed (#{}{}",
                if path.is_empty() { "" } else { "/" },
                path.replace('.', "/")
            )
        };
        match value {
            Value::Array(items) if !path.is_empty() => {
                return items.iter().try_for_each(|item| self.validate_at(path, schema, item));
            }
            Value::Object(_) => {}
            _ if *value == UNKNOWN => return Ok(()),
            _ => invalid!("{}: expected type: JSONObject)", at(path)),
        }
        if let Some((name, _)) =
            entries(schema).find(|(name, marks)| marks.contains('!') && !value.has(name))
        {
            invalid!("{}: required key [{name}] not found)", at(path));
        }
        for (key, member) in value.entries().filter(|(_, member)| !member.is_null()) {
            let Some((_, marks)) = entries(schema).find(|(name, _)| name == key) else {
                invalid!("{}: extraneous key [{key}] is not permitted)", at(path));
            };
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            match marks {
                _ if *member == UNKNOWN => {}
                _ if marks.contains('[') && !member.is_array() => {
                    invalid!("{}: expected type: JSONArray)", at(&path))
                }
                _ if marks.contains('{') && !member.is_object() => {
                    invalid!("{}: expected type: JSONObject)", at(&path))
                }
                _ => {}
            }
            if let Some(schema) = self
                .schema_at(&path)
                .or((key == "Tags" && marks.contains('[')).then_some("Key! Value"))
            {
                self.validate_at(&path, schema, member)?;
            }
        }
        Ok(())
    }
}

/// A resource that its service accepted, and that then did not come up.
pub fn not_stabilized(message: String) -> ApiError {
    ApiError::new("NotStabilized", message)
}
