//! Showing in a plan what CloudFormation will read for itself.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{FieldChange, Secret};
use serde_json::Value;

use super::{Observed, Sources};
use crate::external_value::{ExternalValue, Location};
use crate::nested::parsed;

pub(super) const AS_DEPLOYED: &str = "(as deployed)";

/// The values outside the files that one deployment depends on.
pub(super) struct OutsideValues {
    /// What each parameter of an SSM type names.
    parameters: BTreeMap<String, ExternalValue>,
    pub(super) known: BTreeMap<ExternalValue, Secret>,
    /// Those that an earlier step of this run may change.
    pub(super) awaited: BTreeSet<ExternalValue>,
    secret: BTreeSet<ExternalValue>,
}

impl OutsideValues {
    pub(super) fn new(
        parameters: BTreeMap<String, ExternalValue>,
        seen: &Observed,
        sources: &Sources,
    ) -> Self {
        let (mut known, mut awaited) = (BTreeMap::new(), BTreeSet::new());
        for (reading, value) in &seen.external_values {
            match (&reading.place, value) {
                // A change set tells what an import does, whatever its value turns out to be.
                (Location::Export(_), _) if sources.is_changing(reading) => {}
                _ if sources.is_changing(reading) => awaited.extend([reading.clone()]),
                (_, value) => known.extend(value.clone().map(|value| (reading.clone(), value))),
            }
        }
        let secret = known.keys().filter(|it| sources.secret.contains(it)).cloned().collect();
        Self { parameters, known, awaited, secret }
    }

    pub(super) fn awaited_keys(&self) -> impl Iterator<Item = &String> {
        self.parameters.iter().filter(|(_, it)| self.awaited.contains(it)).map(|(key, _)| key)
    }

    /// What Parameter Store holds for each parameter of an SSM type.
    pub(super) fn resolved(&self) -> impl Iterator<Item = (String, String)> {
        let value = |reading| Some(self.known.get(reading)?.expose().to_owned());
        self.parameters.iter().filter_map(move |(key, it)| Some((key.clone(), value(it)?)))
    }

    /// The fields for those that no parameter stands for. CloudFormation does not say what it read
    /// last time, so an update shows them all, but for nested templates that are deployed as they are.
    pub(super) fn fields(&self, seen: &Observed) -> Vec<FieldChange> {
        let before = seen.template.as_ref().map_or(Value::Null, |_| AS_DEPLOYED.into());
        let field = |it: &ExternalValue, after: &str| {
            FieldChange::new(it.to_string(), before.clone(), after)
        };
        let is_own = |reading: &&ExternalValue| self.parameters.values().all(|it| it != *reading);
        let known =
            self.known.iter().filter(|(it, _)| is_own(it)).filter_map(|(reading, value)| {
                let shown = match reading.place {
                    Location::Object { .. } if is_deployed(&parsed(value.expose()), seen) => {
                        return None;
                    }
                    Location::Object { .. } => "(as in S3)",
                    // Nothing here tells whether an export is built from a secret.
                    Location::Export(_) => "(as exported)",
                    _ if self.secret.contains(reading) => FieldChange::HIDDEN,
                    _ => return Some(field(reading, value.expose())),
                };
                Some(field(reading, shown).standing_for([value.expose()]))
            });
        let awaited = self.awaited.iter().filter(is_own).map(|it| field(it, FieldChange::UNKNOWN));
        known.chain(awaited).collect()
    }

    /// Whether an evaluated resource reads one that is awaited.
    pub(super) fn is_awaited_by(&self, resource: &Value, region: &str) -> bool {
        !ExternalValue::all_in(resource, region).is_disjoint(&self.awaited)
    }
}

/// Whether each nested stack that is to have `template` has it already.
fn is_deployed(template: &Value, seen: &Observed) -> bool {
    let mut paths = seen.nested.iter().filter(|(_, it)| *it == template).peekable();
    paths.peek().is_some()
        && paths.all(|(path, _)| {
            seen.children.iter().any(|it| it.path == *path && it.template == *template)
        })
}
