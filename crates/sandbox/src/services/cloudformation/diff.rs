//! What a new definition would do to a stack, as a change set reports it.

use serde_json::{Value, json};

use super::state::{
    Action, Change, Definition, Detail, Recreation, Resource, STACK_TYPE, Stack, Status,
};
use super::template::unknown::{UNKNOWN, is_unknown};
use super::template::{Scope, Use, dynamic};
use super::{exports, resources};
use crate::error::Result;
use crate::fields::{Fields, display, keys_of_both, same};
use crate::world::Cx;

pub fn changes(cx: &Cx, stack: &Stack, definition: &Definition) -> Result<Vec<Change>> {
    let (mut scope, mut changes) = (stack.scope(cx, definition), Vec::new());
    scope.is_planning = true;
    for id in definition.graph.keys() {
        let declared = definition.resource(id);
        let kind = resources::kind(&declared.text_or("Type", ""))?;
        let properties = kind.with_tags(scope.eval(&declared["Properties"])?, &definition.tags);
        let old = stack
            .resources
            .get(id)
            .filter(|old| old.physical_id.is_some() && old.status != Status::CreateFailed);
        let action = if old.is_some() { Action::Modify } else { Action::Add };
        let mut change =
            Change::new(action, id, kind.name, old.and_then(|old| old.physical_id.clone()));
        let after = json!({
            "Properties": properties, "Metadata": scope.eval(&declared["Metadata"])?,
            "DeletionPolicy": declared["DeletionPolicy"], "UpdateReplacePolicy": declared["UpdateReplacePolicy"],
            "UpdatePolicy": declared["UpdatePolicy"],
        });
        if let Some(old) = old {
            let old = &unresolved(cx, stack, old);
            change.details =
                Comparison { stack, definition, scope: &scope, earlier: &changes, old }
                    .details(&after)?;
            change.before = masked(cx, stack, &stack.definition, id, context(old));
            change.policy = declared.text("UpdateReplacePolicy");
            if change.details.is_empty() {
                continue;
            }
        }
        (change.after, change.properties) = (masked(cx, stack, definition, id, after), properties);
        if old.is_none() || change.replacement() == Recreation::Always {
            scope.replaced.push(id.clone());
        }
        changes.push(change);
    }
    for old in stack.current().filter(|old| !definition.graph.contains_key(&old.logical_id)) {
        changes.push(Change {
            policy: old.deletion_policy.clone(),
            before: masked(cx, stack, &stack.definition, &old.logical_id, context(old)),
            ..Change::new(Action::Remove, &old.logical_id, &old.kind, old.physical_id.clone())
        });
    }
    changes.sort_by(|a, b| a.logical_id.cmp(&b.logical_id));
    Ok(changes)
}

/// A resource with its dynamic references as they were written, which is how they are compared.
fn unresolved(cx: &Cx, stack: &Stack, resource: &Resource) -> Resource {
    let (mut resource, old) = (resource.clone(), &stack.definition);
    let written = stack.scope(cx, old).eval(&old.resource(&resource.logical_id)["Properties"]);
    if let (Ok(written), Ok(kind)) = (written, resources::kind(&resource.kind)) {
        let written = kind.with_tags(written, &old.tags);
        for (name, value) in written.entries().filter(|(_, it)| dynamic::has_reference(it)) {
            resource.properties.set(name, value.clone());
        }
    }
    resource
}

/// Whether the stack itself differs, apart from its resources. Its description and metadata do not count.
pub fn touches_stack(cx: &Cx, stack: &Stack, definition: &Definition) -> bool {
    let old = &stack.definition;
    matches!(stack.status, Status::CreateFailed | Status::UpdateFailed)
        || old.rollback != definition.rollback
        || (&old.tags, &old.notification_arns) != (&definition.tags, &definition.notification_arns)
        || !exports::outputs(&stack.scope(cx, definition), &definition.template)
            .is_ok_and(|outputs| outputs == stack.outputs)
}

impl Stack {
    /// A definition that cannot be evaluated is not nothing: its operation starts, and fails.
    pub fn is_unchanged_by(&self, cx: &Cx, definition: &Definition) -> bool {
        changes(cx, self, definition).is_ok_and(|changes| changes.is_empty())
            && !touches_stack(cx, self, definition)
    }
}

fn context(resource: &Resource) -> Value {
    json!({
        "Properties": resource.properties, "Metadata": resource.metadata,
        "DeletionPolicy": resource.deletion_policy, "UpdateReplacePolicy": resource.replace_policy,
        "UpdatePolicy": resource.update_policy,
    })
}

/// Hides each property that reads a NoEcho parameter.
pub fn masked(
    cx: &Cx,
    stack: &Stack,
    definition: &Definition,
    id: &str,
    mut context: Value,
) -> Value {
    let secret = |used: &Use| matches!(used, Use::Parameter(name) if definition.parameters.get(name).is_some_and(|p| p.no_echo));
    if definition.parameters.values().any(|parameter| parameter.no_echo) {
        let scope = stack.scope(cx, definition);
        for (name, expression) in definition.resource(id)["Properties"].entries() {
            let hide = scope.trace(expression).map_or(true, |(_, uses)| uses.iter().any(secret));
            if let Some(value) =
                context.get_mut("Properties").and_then(|all| all.get_mut(name)).filter(|_| hide)
            {
                *value = json!("****");
            }
        }
    }
    context
}

/// One existing resource against its new declaration.
struct Comparison<'a> {
    stack: &'a Stack,
    definition: &'a Definition,
    scope: &'a Scope<'a>,
    /// The changes to the resources that it may depend on.
    earlier: &'a [Change],
    old: &'a Resource,
}

impl Comparison<'_> {
    fn details(&self, after: &Value) -> Result<Vec<Detail>> {
        let (before, mut details) = (context(self.old), Vec::new());
        for name in keys_of_both(&after["Properties"], &before["Properties"]) {
            details.extend(self.property(name, &after["Properties"][name])?);
        }
        for attribute in ["Metadata", "DeletionPolicy", "UpdateReplacePolicy", "UpdatePolicy"] {
            if !same(&before[attribute], &after[attribute]) {
                let declared = &self.definition.resource(&self.old.logical_id)[attribute];
                let keys =
                    self.scope.trace(declared)?.1.into_iter().filter_map(|used| match used {
                        Use::Parameter(key) if self.parameter_changed(&key) => Some(key),
                        _ => None,
                    });
                let causes: Vec<_> = keys
                    .map(|key| Detail {
                        cause: Some(key),
                        ..Detail::new(attribute, true, "ParameterReference")
                    })
                    .collect();
                details.push(Detail::new(attribute, causes.is_empty(), "DirectModification"));
                details.extend(causes);
            }
        }
        if self.old.kind == STACK_TYPE
            || (details.is_empty() && self.old.status == Status::UpdateFailed)
        {
            details.push(Detail::new("Properties", false, "Automatic"));
        }
        Ok(details)
    }

    fn property(&self, name: &str, new: &Value) -> Result<Vec<Detail>> {
        let (id, old) = (&self.old.logical_id, &self.old.properties[name]);
        let expression = &self.definition.resource(id)["Properties"][name];
        let edited = !same(expression, &self.stack.definition.resource(id)["Properties"][name]);
        let differs = !same(old, new);
        let kind = resources::kind(&self.old.kind)?;
        let detail = |certain, source: &str, cause: Option<String>, recreation| Detail {
            property: Some(name.to_owned()),
            recreation,
            cause,
            ..Detail::new(if name == "Tags" { "Tags" } else { "Properties" }, certain, source)
        };
        let (actual, possible) =
            (kind.recreation_by(name, old, new), kind.recreation_by(name, old, &json!(UNKNOWN)));
        // A property that is create-only in part is judged by what changes in it.
        let possible = if kind.is_create_only(name) { possible } else { actual };
        let mut details = Vec::new();
        for used in self.scope.trace(expression)?.1 {
            let change = used
                .resource()
                .and_then(|id| self.earlier.iter().find(|change| change.logical_id == id));
            let replacement =
                change.filter(|change| change.action == Action::Modify).map(Change::replacement);
            let certain = replacement == Some(Recreation::Always);
            match used {
                Use::Parameter(key) if differs && self.parameter_changed(&key) => {
                    details.push(detail(true, "ParameterReference", Some(key), actual));
                }
                Use::Resource(id) if replacement > Some(Recreation::Never) => {
                    details.push(detail(certain, "ResourceReference", Some(id), possible));
                }
                // AWS cannot tell which attributes an update changes, so it lists all their readers.
                Use::Attribute(id, attribute) if replacement.is_some() => {
                    details.push(detail(
                        certain,
                        "ResourceAttribute",
                        Some(format!("{id}.{attribute}")),
                        possible,
                    ));
                }
                _ => {}
            }
        }
        let by_parameter =
            details.iter().any(|detail| detail.source.as_deref() == Some("ParameterReference"));
        if by_parameter || (differs && edited) {
            details.insert(0, detail(!by_parameter, "DirectModification", None, actual));
        } else if differs && !details.iter().any(|detail| detail.certain) {
            // The stack's tags, a mapping or a condition.
            details.push(detail(
                !is_unknown(new),
                if name == "Tags" { "" } else { "DirectModification" },
                None,
                actual,
            ));
        }
        Ok(details)
    }

    /// A new value in Parameter Store is reported as an edit of the template, with no cause.
    fn parameter_changed(&self, name: &str) -> bool {
        if self.definition.parameters.get(name).is_some_and(|it| it.resolved.is_some()) {
            return false;
        }
        let value = |definition: &Definition| {
            definition.parameters.get(name).map(|parameter| parameter.value())
        };
        value(self.definition) != value(&self.stack.definition)
    }
}

/// The deepest paths at which two values differ, with the value on each side.
pub fn differences<'a>(
    path: String,
    before: &'a Value,
    after: &'a Value,
) -> Vec<(String, &'a Value, &'a Value)> {
    match (before, after) {
        _ if same(before, after) => Vec::new(),
        (Value::Object(_), Value::Object(_)) => keys_of_both(before, after)
            .into_iter()
            .flat_map(|key| differences(format!("{path}/{key}"), &before[key], &after[key]))
            .collect(),
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len()))
            .flat_map(|i| differences(format!("{path}/{i}"), &before[i], &after[i]))
            .collect(),
        _ => vec![(path, before, after)],
    }
}

impl Change {
    pub fn describe(&self, with_values: bool) -> Value {
        let replacement = (self.action == Action::Modify).then(|| match self.replacement() {
            Recreation::Always => "True",
            Recreation::Conditionally => "Conditional",
            Recreation::Never => "False",
        });
        let fate = match self.policy.as_deref() {
            Some("Retain" | "RetainExceptOnCreate") => "Retain",
            Some("Snapshot") => "Snapshot",
            _ => "Delete",
        };
        let policy_action = match self.action {
            Action::Remove => Some(fate.to_owned()),
            _ => (replacement == Some("True")).then(|| format!("ReplaceAnd{fate}")),
        };
        let scope: indexmap::IndexSet<_> =
            self.details.iter().map(|detail| &detail.attribute).collect();
        let details: Value = self
            .details
            .iter()
            .flat_map(|detail| self.describe_detail(detail, with_values))
            .collect();
        let context = |side: &Value| {
            (with_values && !side.is_null())
                .then(|| crate::fields::without_nulls(side.clone()).to_string())
        };
        json!({"Type": "Resource", "ResourceChange": {
            "Action": self.action, "LogicalResourceId": self.logical_id, "PhysicalResourceId": self.physical_id,
            "ResourceType": self.kind, "Replacement": replacement, "PolicyAction": policy_action, "Scope": scope,
            "Details": details, "ChangeSetId": self.nested,
            "BeforeContext": context(&self.before), "AfterContext": context(&self.after),
        }})
    }

    /// With values, a detail becomes one for each path that differs.
    fn describe_detail(&self, detail: &Detail, with_values: bool) -> Vec<Value> {
        let name = detail.property.as_ref().filter(|_| detail.attribute == "Properties");
        let plain = json!({
            "Target": {"Attribute": detail.attribute, "Name": name, "RequiresRecreation": detail.recreation},
            "Evaluation": if detail.certain { "Static" } else { "Dynamic" },
            "ChangeSource": detail.source, "CausingEntity": detail.cause,
        });
        if !with_values || detail.source.as_deref() == Some("Automatic") {
            return vec![plain];
        }
        let path = detail
            .property
            .as_ref()
            .map_or_else(|| format!("/{}", detail.attribute), |name| format!("/Properties/{name}"));
        let [before, after] =
            [&self.before, &self.after].map(|side| side.pointer(&path).unwrap_or(&Value::Null));
        let unknown = json!(UNKNOWN);
        let mut found = differences(path.clone(), before, after);
        if found.is_empty() {
            found.push((
                path,
                before,
                if detail.cause.is_some() && !detail.certain { &unknown } else { after },
            ));
        }
        let valued = found.into_iter().map(|(path, before, after)| {
            let mut described = plain.clone();
            let target = &mut described["Target"];
            target.set("Path", path);
            target.set("BeforeValue", (!before.is_null()).then(|| display(before)));
            target.set("AfterValue", (!after.is_null()).then(|| display(after)));
            target.set(
                "AttributeChangeType",
                if before.is_null() {
                    "Add"
                } else if after.is_null() {
                    "Remove"
                } else {
                    "Modify"
                },
            );
            described
        });
        valued.collect()
    }
}
