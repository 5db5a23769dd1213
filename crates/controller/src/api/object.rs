//! One object.

use std::borrow::Cow;
use std::fmt;

use keelctl_stack::Object;
use keelctl_stack::fields::Spec;
use kube::core::{DynamicResourceScope, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::Value;

use super::{GROUP, KIND, PLURAL, Status, VERSION};

pub(crate) const FINALIZER: &str = "finalizers.cloudformation.contrib.fluxcd.io";
pub(crate) const APPROVE: &str = "keelctl/approve";
pub(crate) const ADOPT: &str = "keelctl/adopt";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// The lists of a spec in which a `value` needs no quotes, as on the command line.
pub(super) const SCALAR_LISTS: [&str; 2] = ["stackParameters", "stackTags"];

/// A namespace and a name in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn of(object: &impl Resource) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }

    /// What a reference in this object means.
    pub(crate) fn beside(&self, namespace: Option<&String>, name: &str) -> Self {
        let namespace = namespace.filter(|it| !it.is_empty()).unwrap_or(&self.namespace);
        Self { namespace: namespace.clone(), name: name.to_owned() }
    }

    /// As a stack's tags name it.
    pub(crate) fn as_owner(&self) -> Object {
        Object { name: self.name.clone(), namespace: Some(self.namespace.clone()) }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Deserialize)]
#[serde(from = "Stored")]
pub(crate) struct StackObject {
    pub(crate) metadata: ObjectMeta,
    /// One object that cannot be read must not fail the listing of all.
    pub(crate) spec: Result<Spec, String>,
    /// A reference in the spec, such as `${var.size}`, which only the command line fills in.
    pub(crate) reference: Option<String>,
    pub(crate) status: Status,
}

#[derive(Deserialize)]
struct Stored {
    metadata: ObjectMeta,
    spec: Option<Value>,
    #[serde(default)]
    status: Status,
}

impl From<Stored> for StackObject {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        let mut reference = None;
        let spec = spec.ok_or_else(|| "the object has no spec".to_owned()).and_then(|mut spec| {
            quote_values(&mut spec)?;
            read_literally(&mut spec, true, &mut reference);
            Spec::deserialize(spec).map_err(|error| {
                format!("the spec is for another version of the controller: {error}")
            })
        });
        Self { metadata, spec, reference, status }
    }
}

/// Finds the first reference, and reads the escape of one as the command line does. The engine does
/// that for parameters.
fn read_literally(value: &mut Value, unescapes: bool, reference: &mut Option<String>) {
    match value {
        Value::String(text) => match keelctl_manifest::literal(text) {
            Ok(plain) if unescapes => *text = plain,
            Ok(_) => {}
            Err(found) => _ = reference.get_or_insert(found),
        },
        Value::Array(items) => {
            items.iter_mut().for_each(|it| read_literally(it, unescapes, reference))
        }
        Value::Object(map) => {
            for (key, inner) in map {
                read_literally(inner, unescapes && key != "stackParameters", reference);
            }
        }
        _ => {}
    }
}

/// CloudFormation takes only text, and a parameter's list with commas between its items.
fn quote_values(spec: &mut Value) -> Result<(), String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    for list in SCALAR_LISTS {
        let items = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for (at, item) in items.enumerate() {
            let Some(value) = item.get_mut("value").filter(|it| !it.is_null()) else { continue };
            let quoted = match value.as_array().filter(|_| list == "stackParameters") {
                Some(items) => {
                    let items = items.iter().map(|it| text(it).filter(|it| !it.contains(',')));
                    items.collect::<Option<Vec<_>>>().map(|items| items.join(","))
                }
                None => text(value),
            };
            let why = format!(
                "{list}[{at}].value must be text, a number or a boolean, or for a parameter a list of those with no comma"
            );
            *value = quoted.ok_or(why)?.into();
        }
    }
    Ok(())
}

/// All that a user can change to ask for something. The status is no part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Requested {
    /// Deleting the object raises it too.
    pub(crate) generation: i64,
    pub(crate) requested_at: Option<String>,
    pub(crate) approved_plan: Option<String>,
    pub(crate) adopts: bool,
}

impl StackObject {
    pub(crate) fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub(crate) fn requested(&self) -> Requested {
        let annotation = |key| self.annotations().get(key).cloned();
        Requested {
            generation: self.generation(),
            requested_at: annotation(REQUESTED_AT),
            approved_plan: annotation(APPROVE),
            adopts: annotation(ADOPT).is_some_and(|value| value == "true"),
        }
    }

    pub(crate) fn stack_name(&self) -> &str {
        let named = self.spec.as_ref().ok().and_then(|spec| spec.stack_name.as_deref());
        named.or(self.metadata.name.as_deref()).unwrap_or_default()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.suspend == Some(true))
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether its present spec is deployed. That of a suspended object was never looked at.
    pub(crate) fn is_ready(&self) -> bool {
        !self.is_suspended() && self.status.is_ready_at(self.generation())
    }
}

// Not derived: parameters may be secrets.
impl fmt::Debug for StackObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{KIND} {}", Key::of(self))
    }
}

impl Resource for StackObject {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        VERSION.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
