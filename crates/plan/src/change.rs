//! What a plan shows: changes, field by field.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Address, Loss, Secret, digest};

/// What happens to one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Action {
    /// It is made.
    Create,
    /// It exists, and is taken into a state that does not know it. Its fields may change too.
    Import,
    /// It is changed in place.
    Update,
    /// Another takes its place.
    Replace,
    /// It is removed.
    Delete,
    /// It must come to rest first. What follows is planned once it has.
    Wait,
}

/// One change to one thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// The thing that changes.
    pub address: Address,
    /// What happens to it.
    pub action: Action,
    /// The fields that differ, named as in the user's file.
    pub fields: Vec<FieldChange>,
    /// Consequences that the fields do not show.
    pub notes: Vec<String>,
    /// What may hold data or identity and goes with this change.
    pub destroys: Vec<Loss>,
    /// By how many running nodes it lowers capacity. After a pause, a higher number is another plan.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub capacity_lost: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Change {
    /// A change with no detail yet.
    pub fn new(address: Address, action: Action) -> Self {
        let (fields, notes, destroys) = Default::default();
        Self { address, action, fields, notes, destroys, capacity_lost: 0 }
    }

    /// Sets the fields that differ.
    pub fn with_fields(mut self, fields: Vec<FieldChange>) -> Self {
        self.fields = fields;
        self
    }

    /// Adds a note.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

/// One field's old and new value. `null` is unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Dotted path of the field.
    pub path: String,
    /// Its value now.
    pub before: Value,
    /// Its value after apply.
    pub after: Value,
    /// What tells, after a pause, whether this is still the change that was reviewed.
    #[serde(skip)]
    pub(crate) identity: Identity,
}

/// How a field's change is compared with one that was reviewed earlier.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Identity {
    /// By the values that it shows.
    #[default]
    Shown,
    /// By a hash of the values that it hides.
    Hidden(Secret),
    /// By its new value alone. The old one is a count that moves by itself.
    Count,
}

impl FieldChange {
    /// Stands for a value that must not be shown.
    pub const HIDDEN: &str = crate::secret::HIDDEN;
    /// Stands for a value that only the cloud can work out.
    pub const UNKNOWN: &str = "(known after apply)";

    /// A field going from `before` to `after`.
    pub fn new(path: impl Into<String>, before: impl Into<Value>, after: impl Into<Value>) -> Self {
        let (path, identity) = (path.into(), Identity::Shown);
        Self { path, before: before.into(), after: after.into(), identity }
    }

    /// A field whose values are compared after a pause, but never shown.
    pub fn hidden(
        path: impl Into<String>,
        before: Option<&Secret>,
        after: Option<&Secret>,
    ) -> Self {
        let shown = |it: Option<&Secret>| it.map_or(Value::Null, |_| Self::HIDDEN.into());
        let values = [before, after].map(|it| it.map_or("", Secret::expose));
        Self::new(path, shown(before), shown(after)).standing_for(values)
    }

    /// Ties a change that shows less than it sends to the whole values.
    pub fn standing_for(mut self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.identity = Identity::Hidden(Secret::new(digest(values, 64)));
        self
    }

    /// A hash of the values that it does not show. It may be guessed from, so it is a secret too.
    pub fn hidden_hash(&self) -> Option<&Secret> {
        match &self.identity {
            Identity::Hidden(hash) => Some(hash),
            Identity::Shown | Identity::Count => None,
        }
    }

    /// Whether the old value is a live count of nodes.
    pub fn is_live_count(&self) -> bool {
        self.identity == Identity::Count
    }

    /// Marks the old value as a live count of nodes, which an autoscaler may move during a pause.
    pub fn from_live_count(mut self) -> Self {
        self.identity = Identity::Count;
        self
    }
}

/// The fields of one thing at one moment, in the order in which a plan shows them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(indexmap::IndexMap<String, Field>);

#[derive(Clone, Debug, PartialEq)]
struct Field {
    value: Value,
    hidden: bool,
}

impl Field {
    fn change(path: &str, old: Option<&Field>, new: Option<&Field>) -> FieldChange {
        let change = FieldChange::new(path, Field::shown(old), Field::shown(new));
        if !old.iter().chain(&new).any(|field| field.hidden) {
            return change;
        }
        change.standing_for(
            [old, new].map(|it| it.map(|it| it.value.to_string()).unwrap_or_default()),
        )
    }

    fn shown(field: Option<&Field>) -> Value {
        match field {
            None => Value::Null,
            Some(field) if field.hidden => FieldChange::HIDDEN.into(),
            Some(field) => field.value.clone(),
        }
    }
}

impl Fields {
    /// Sets a field. `null` leaves it unset.
    pub fn set(&mut self, path: impl Into<String>, value: impl Into<Value>) {
        self.insert(path.into(), value.into(), false);
    }

    /// Sets a field that is compared, but whose value is never shown.
    pub fn set_hidden(&mut self, path: impl Into<String>, value: impl Into<Value>) {
        self.insert(path.into(), value.into(), true);
    }

    /// Sets `prefix.KEY` for each entry of a map.
    pub fn set_each<'a>(
        &mut self,
        prefix: &str,
        entries: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        for (key, value) in entries {
            self.set(format!("{prefix}.{key}"), value.as_str());
        }
    }

    fn insert(&mut self, path: String, value: Value, hidden: bool) {
        if !value.is_null() {
            self.0.insert(path, Field { value, hidden });
        }
    }

    /// The fields that differ between `self` and `after`.
    pub fn diff(&self, after: &Fields) -> Vec<FieldChange> {
        let dropped = self.0.keys().filter(|path| !after.0.contains_key(*path));
        after
            .0
            .keys()
            .chain(dropped)
            .filter_map(|path| {
                let (old, new) = (self.0.get(path), after.0.get(path));
                (old != new).then(|| Field::change(path, old, new))
            })
            .collect()
    }

    /// The fields of a thing that is being made, less those that are as in `usual`.
    pub fn added_beyond(&self, usual: &Fields) -> Vec<FieldChange> {
        let mut fields = self.added();
        fields.retain(|field| self.0.get(&field.path) != usual.0.get(&field.path));
        fields
    }

    /// Every field, as for a thing that is being made.
    pub fn added(&self) -> Vec<FieldChange> {
        Fields::default().diff(self)
    }
}
