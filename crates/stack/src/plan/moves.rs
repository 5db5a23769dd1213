//! Resources that an edit seems to rename, or to move from one stack to another.
//!
//! To CloudFormation that is a creation and then a deletion. With a fixed name the creation fails,
//! while another stack's deletion goes ahead. With none, an empty resource takes the place of the
//! one that held the data.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Fate, Loss, Refusal, Section};
use serde_json::Value;

use crate::effect::is_retained;
use crate::evaluate::{entries, walk};
use crate::events::NESTED_STACK;
use crate::names::KEYS;
use crate::nested::parent_of;
use crate::staging::RETAIN_AND_IMPORT;
use crate::{is_stateless, stack_address};

/// One stack's evaluated templates, with the resources of its nested stacks.
pub(crate) struct Edit<'a> {
    pub(crate) stack: &'a str,
    pub(crate) region: &'a str,
    pub(crate) before: &'a Value,
    pub(crate) after: &'a Value,
}

#[derive(Clone, Copy)]
struct Resource<'a> {
    edit: &'a Edit<'a>,
    path: &'a str,
    declaration: &'a Value,
}

/// What two resources cannot both be.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    resource_type: String,
    /// The region, or the one template in which references mean the same.
    scope: String,
    values: String,
}

/// Whether a value refers to something of its own template.
fn is_local(value: &Value) -> bool {
    let is_shared = |name: &str| name.starts_with("AWS::") && name != "AWS::StackId";
    let mut found = false;
    walk(value, &mut |value| {
        let variables = value.as_str().unwrap_or_default().split("${").skip(1);
        let mut names = variables.filter_map(|rest| Some(rest.split_once('}')?.0));
        found |= ["Fn::GetAtt", "Fn::If", "Fn::FindInMap"].iter().any(|it| value.get(it).is_some())
            || value["Ref"].as_str().is_some_and(|name| !is_shared(name))
            || names.any(|name| !is_shared(name));
    });
    found
}

impl<'a> Resource<'a> {
    fn all(edit: &'a Edit<'a>, template: &'a Value) -> impl Iterator<Item = Self> {
        let all = entries(&template["Resources"]);
        all.map(move |(path, declaration)| Self { edit, path, declaration })
    }

    fn resource_type(self) -> &'a str {
        self.declaration["Type"].as_str().unwrap_or_default()
    }

    fn address(self) -> Address {
        stack_address(self.edit.stack).join(self.path)
    }

    fn is_in(self, template: &Value) -> bool {
        template["Resources"].get(self.path).is_some()
    }

    fn is_in_stack_of(self, other: Self) -> bool {
        (self.edit.stack, self.edit.region) == (other.edit.stack, other.edit.region)
    }

    /// The template that declares it, by its path.
    fn parent(self) -> &'a str {
        parent_of(self.path)
    }

    fn identity(self) -> Option<Identity> {
        let (Edit { stack, region, .. }, kind) = (self.edit, self.resource_type());
        let (_, keys) = KEYS.iter().find(|(it, _)| *it == kind)?;
        let value = |key| self.declaration["Properties"].get(key).filter(|it| !it.is_null());
        let values: Value = keys.iter().map(|key| value(key).cloned()).collect::<Option<_>>()?;
        let is_global = kind.starts_with("AWS::IAM::") || kind == "AWS::S3::Bucket";
        let scope = match () {
            () if is_local(&values) => format!("{region} {stack} {}", self.parent()),
            () if is_global => String::new(),
            () => (*region).to_owned(),
        };
        Some(Identity { resource_type: kind.to_owned(), scope, values: values.to_string() })
    }

    /// What to write so that it becomes `new`, and is kept. `gap` goes before the YAML.
    fn how_to_become(self, new: Self, gap: char) -> String {
        if self.path.contains('/') || new.path.contains('/') || self.edit.region != new.edit.region
        {
            return RETAIN_AND_IMPORT.to_owned();
        }
        let from = if self.is_in_stack_of(new) {
            self.path.to_owned()
        } else {
            self.address().to_string()
        };
        let (stack, to) = (new.edit.stack, new.path);
        format!(
            "To keep it, add to the spec of stack {stack}:{gap}moved: [{{from: {from}, to: {to}}}]"
        )
    }

    /// Whether `new` looks like this one under another address. Two fixed names tell them apart.
    fn is_twin(self, new: Self) -> bool {
        let (old_side, new_side) =
            (&self.declaration["Properties"], &new.declaration["Properties"]);
        let keys: BTreeSet<_> = entries(old_side).chain(entries(new_side)).map(|it| it.0).collect();
        let differing = keys.iter().filter(|key| old_side[**key] != new_side[**key]).count();
        let is_alike = match self.is_in_stack_of(new) {
            true => differing <= keys.len().div_ceil(2).max(2),
            false => differing == 0 && (!keys.is_empty() || self.path == new.path),
        };
        self.resource_type() == new.resource_type()
            && is_alike
            && (self.identity().is_none() || new.identity().is_none())
    }
}

/// For each edit, a refusal of each resource that would take a name that a deployed one has.
pub(crate) fn taken_names(edits: &[Edit]) -> Vec<Vec<Refusal>> {
    let deployed = edits.iter().flat_map(|edit| Resource::all(edit, edit.before));
    let mut holders: BTreeMap<Identity, Vec<Resource>> = BTreeMap::new();
    for (identity, resource) in deployed.filter_map(|it| Some((it.identity()?, it))) {
        holders.entry(identity).or_default().push(resource);
    }
    let refusal = |new: Resource| {
        let holders = holders.get(&new.identity()?)?;
        if holders.iter().any(|it| it.is_in_stack_of(new) && it.path == new.path) {
            return None;
        }
        // A condition that cannot be told here may leave the holder out of its stack.
        let is_certain =
            |it: &&Resource| !it.is_in(it.edit.after) || it.declaration["Condition"].is_null();
        let holder = holders.iter().find(is_certain)?;
        let (kind, other) = (new.resource_type(), holder.address());
        Some(match holder.is_in(holder.edit.after) {
            true => Refusal::new(
                &new.address(),
                format!("its name is taken: {other} ({kind}) has it"),
                "Choose another name. If that one is to give it up, apply that first, on its own.",
            ),
            false => Refusal::new(
                &new.address(),
                format!(
                    "its name is taken: it and {other} ({kind}) look like one resource, which \
                     CloudFormation would make again rather than move"
                ),
                format!(
                    "To start afresh, apply its removal first, on its own. {}",
                    holder.how_to_become(new, ' ')
                ),
            ),
        })
    };
    edits.iter().map(|edit| Resource::all(edit, edit.after).filter_map(refusal).collect()).collect()
}

/// Says of each resource that goes which new one looks like it. If its DeletionPolicy keeps it, the
/// stack still goes on with an empty one, and that has to be asked for.
pub(crate) fn mark_twins(edits: &[Edit], sections: &mut [Section]) {
    let added = edits.iter().flat_map(|edit| Resource::all(edit, edit.after));
    let added: Vec<_> = added.filter(|it| !it.is_in(it.edit.before)).collect();
    let dropped = edits.iter().flat_map(|edit| Resource::all(edit, edit.before));
    let holds_data =
        |it: &Resource| !is_stateless(it.resource_type()) && it.resource_type() != NESTED_STACK;
    for old in dropped.filter(|it| !it.is_in(it.edit.after)).filter(holds_data) {
        let Some(twin) = added.iter().find(|new| old.is_twin(**new)) else { continue };
        let [how, remedy] = [' ', '\n'].map(|gap| old.how_to_become(*twin, gap));
        let (address, twin) = (old.address(), twin.address());
        let here = sections.iter_mut().filter(|section| section.target.region == old.edit.region);
        let mut changes = here.flat_map(|section| &mut section.changes);
        let Some(change) = changes.find(|it| it.address == address && it.action == Action::Delete)
        else {
            continue;
        };
        change.notes.push(format!("it and {twin} look like one resource. {how}"));
        if is_retained(old.declaration) && change.destroys.is_empty() {
            let kind = format!("{}, kept, but dropped for an empty {twin}", old.resource_type());
            change.destroys.push(Loss::new(address, kind, Fate::Replaced));
        }
        change.destroys.iter_mut().for_each(|loss| loss.remedy = Some(remedy.clone()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// How many names are refused when `a` drops a resource, and `b` in `region` adds the same.
    fn refusals(kind: &str, properties: Value, region: &str) -> usize {
        let with = json!({"Resources": {"It": {"Type": kind, "Properties": properties}}});
        let edits = [
            Edit { stack: "a", region: "us-west-2", before: &with, after: &Value::Null },
            Edit { stack: "b", region, before: &Value::Null, after: &with },
        ];
        taken_names(&edits).concat().len()
    }

    #[test]
    fn a_name_is_taken_only_where_it_means_the_same() {
        let (here, there, queue) = ("us-west-2", "eu-west-1", "AWS::SQS::Queue");
        for (kind, properties, region, expected) in [
            (queue, json!({"QueueName": "jobs"}), here, 1),
            (queue, json!({"QueueName": {"Fn::Sub": "jobs-${AWS::AccountId}"}}), here, 1),
            (queue, json!({"QueueName": {"Ref": "Unknown"}}), here, 0),
            (queue, json!({"QueueName": "jobs"}), there, 0),
            (queue, json!({}), here, 0),
            ("AWS::IAM::Role", json!({"RoleName": "app"}), there, 1),
            ("AWS::ApiGateway::RestApi", json!({"Name": "api"}), here, 0),
        ] {
            assert_eq!(refusals(kind, properties.clone(), region), expected, "{properties}");
        }
    }
}
