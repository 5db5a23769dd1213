//! What a deployment does to each resource.

use std::collections::HashSet;

use aws_sdk_cloudformation::types::{
    ChangeAction, ChangeSource, EvaluationType, PolicyAction, Replacement, RequiresRecreation,
    ResourceChange, ResourceChangeDetail, StackResourceDriftStatus,
};
use keelctl_plan::{Address, Fate, Loss};
use serde_json::Value;

use crate::is_stateless;

/// Attributes that name a resource, and so change only if it is replaced.
pub(crate) const IDENTITY_ATTRIBUTES: [&str; 12] = [
    "AllocationId",
    "Arn",
    "CidrBlock",
    "ClusterSecurityGroupId",
    "GroupId",
    "Id",
    "LaunchTemplateId",
    "QueueName",
    "RoleId",
    "SubnetId",
    "TopicName",
    "VpcId",
];

/// `stack/NAME`.
pub fn stack_address(name: &str) -> Address {
    Address::new("stack", name)
}

/// Whether a resource of a template outlives its stack.
pub(crate) fn is_retained(resource: &Value) -> bool {
    matches!(resource["DeletionPolicy"].as_str(), Some("Retain" | "RetainExceptOnCreate"))
}

/// What happens to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectKind {
    /// It is made.
    Add,
    /// It changes in place.
    Modify,
    /// It leaves the stack, but its DeletionPolicy keeps it.
    Release,
    /// It is removed or replaced.
    Lose(Fate),
}

/// What a deployment does to one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    /// Its logical ID, after those of the nested stacks around it: `Network/Vpc`.
    pub path: String,
    /// Its type.
    pub resource_type: String,
    /// What happens to it.
    pub kind: EffectKind,
    /// The properties that change, where CloudFormation says.
    pub properties: Vec<String>,
}

impl Effect {
    /// How the resource is lost, if it is.
    pub fn fate(&self) -> Option<Fate> {
        match self.kind {
            EffectKind::Lose(fate) => Some(fate),
            _ => None,
        }
    }

    /// Whether the template has the resource both before and after.
    pub(crate) fn is_edit(&self) -> bool {
        matches!(
            self.kind,
            EffectKind::Modify | EffectKind::Lose(Fate::Replaced | Fate::MaybeReplaced)
        )
    }

    /// The loss that has to be asked for by name, if this is one.
    pub fn loss(&self, stack: &str) -> Option<Loss> {
        let fate = self.fate().filter(|_| !is_stateless(&self.resource_type))?;
        Some(Loss::new(stack_address(stack).join(&self.path), &self.resource_type, fate))
    }

    /// What two templates tell by themselves. Only a change set knows which edits replace.
    pub fn between(before: &Value, after: &Value) -> Vec<Effect> {
        let resources =
            |template: &'_ Value| template["Resources"].as_object().cloned().unwrap_or_default();
        let (before, after) = (resources(before), resources(after));
        let effect = |id: &String, resource: &Value, kind| Effect {
            path: id.clone(),
            resource_type: resource["Type"].as_str().unwrap_or_default().to_owned(),
            kind,
            properties: Vec::new(),
        };
        let present = after.iter().filter_map(|(id, new)| match before.get(id) {
            None => Some(effect(id, new, EffectKind::Add)),
            Some(old) => (old != new).then(|| effect(id, new, EffectKind::Modify)),
        });
        let removed = before.iter().filter(|(id, _)| !after.contains_key(*id)).map(|(id, old)| {
            let retained = is_retained(old);
            effect(
                id,
                old,
                if retained { EffectKind::Release } else { EffectKind::Lose(Fate::Removed) },
            )
        });
        present.chain(removed).collect()
    }

    /// The effects of one change set, without those of its nested stacks.
    pub(crate) fn of_change_set(changes: &[ResourceChange]) -> Vec<Effect> {
        let id = |change: &ResourceChange| change.logical_resource_id.clone().unwrap_or_default();
        // CloudFormation lists whatever reads an attribute of a modified resource as changed, and
        // conditionally replaced. That is so only if the attribute can change, which for a name or
        // an ARN takes a replacement. Replacements spread, so go round until none is added.
        let mut renamed: HashSet<String> = HashSet::new();
        loop {
            let lost = changes.iter().filter(|change| {
                is_renamed_in_place(change)
                    || !matches!(kind_of(change, &renamed), None | Some(EffectKind::Modify))
            });
            let lost: HashSet<String> = lost.map(id).collect();
            if lost.len() <= renamed.len() {
                break;
            }
            renamed = lost;
        }
        let effects = changes.iter().filter_map(|change| {
            let mut properties: Vec<String> = real_details(change, &renamed)
                .filter_map(|detail| {
                    let target = detail.target()?;
                    target
                        .name()
                        .or(target.attribute().map(|attribute| attribute.as_str()))
                        .map(str::to_owned)
                })
                .collect();
            properties.sort();
            properties.dedup();
            Some(Effect {
                path: id(change),
                resource_type: change.resource_type.clone().unwrap_or_default(),
                kind: kind_of(change, &renamed)?,
                properties,
            })
        });
        effects.collect()
    }
}

/// A few resources, such as IAM users, take a new name or path, and so a new ARN, in place.
fn is_renamed_in_place(change: &ResourceChange) -> bool {
    let names = change
        .details()
        .iter()
        .filter(|it| it.evaluation() != Some(&EvaluationType::Dynamic))
        .filter_map(|it| it.target()?.name());
    names.into_iter().any(is_name)
}

/// Whether a property may be part of a resource's name.
pub(crate) fn is_name(property: &str) -> bool {
    property == "Path" || property.ends_with("Name")
}

/// The details of `change`, less those that only read the name of a resource that keeps it.
fn real_details<'a>(
    change: &'a ResourceChange,
    renamed: &'a HashSet<String>,
) -> impl Iterator<Item = &'a ResourceChangeDetail> {
    change.details().iter().filter(|detail| {
        let reads_lasting_name = detail.evaluation() == Some(&EvaluationType::Dynamic)
            && detail.change_source() == Some(&ChangeSource::ResourceAttribute)
            && detail.causing_entity().and_then(|entity| entity.split_once('.')).is_some_and(
                |(resource, attribute)| {
                    IDENTITY_ATTRIBUTES.contains(&attribute) && !renamed.contains(resource)
                },
            );
        !reads_lasting_name
    })
}

fn kind_of(change: &ResourceChange, renamed: &HashSet<String>) -> Option<EffectKind> {
    Some(match change.action() {
        Some(ChangeAction::Add | ChangeAction::Import) => EffectKind::Add,
        // The resource is already as the new template says.
        Some(ChangeAction::SyncWithActual) => return None,
        Some(ChangeAction::Modify)
            if change.resource_drift_status() == Some(&StackResourceDriftStatus::Deleted) =>
        {
            EffectKind::Add
        }
        Some(ChangeAction::Remove) if change.policy_action() == Some(&PolicyAction::Retain) => {
            EffectKind::Release
        }
        Some(ChangeAction::Remove) => EffectKind::Lose(Fate::Removed),
        Some(ChangeAction::Modify) => {
            let explained = !change.details().is_empty();
            let may_recreate = |detail: &ResourceChangeDetail| {
                detail.target().and_then(|target| target.requires_recreation())
                    != Some(&RequiresRecreation::Never)
            };
            match change.replacement() {
                Some(Replacement::True) => EffectKind::Lose(Fate::Replaced),
                _ if explained && real_details(change, renamed).next().is_none() => return None,
                Some(Replacement::False) | None => EffectKind::Modify,
                _ if explained && !real_details(change, renamed).any(may_recreate) => {
                    EffectKind::Modify
                }
                _ => EffectKind::Lose(Fate::MaybeReplaced),
            }
        }
        // Dynamic, or an action newer than this code: assume the worst.
        _ => EffectKind::Lose(Fate::MaybeReplaced),
    })
}

#[cfg(test)]
mod tests {
    use aws_sdk_cloudformation::types::ResourceTargetDefinition;

    use super::*;

    fn modified(id: &str, replacement: Replacement) -> ResourceChange {
        ResourceChange::builder()
            .logical_resource_id(id)
            .action(ChangeAction::Modify)
            .replacement(replacement)
            .build()
    }

    fn reading(id: &str, attribute: &str) -> ResourceChange {
        let target = ResourceTargetDefinition::builder()
            .name("Input")
            .requires_recreation(RequiresRecreation::Always);
        let detail = ResourceChangeDetail::builder()
            .evaluation(EvaluationType::Dynamic)
            .change_source(ChangeSource::ResourceAttribute)
            .causing_entity(attribute)
            .target(target.build());
        let mut change = modified(id, Replacement::Conditional);
        change.details = Some(vec![detail.build()]);
        change
    }

    fn at_risk(changes: &[ResourceChange]) -> Vec<String> {
        Effect::of_change_set(changes)
            .into_iter()
            .filter(|e| e.fate().is_some())
            .map(|e| e.path)
            .collect()
    }

    #[test]
    fn reading_the_arn_of_a_resource_modified_in_place_replaces_nothing() {
        let changes = [reading("Cluster", "Role.Arn"), modified("Role", Replacement::False)];
        assert_eq!(at_risk(&changes), [""; 0]);
    }

    #[test]
    fn a_replacement_spreads_to_all_that_read_its_name() {
        let changes = [
            reading("Rule", "Cluster.Arn"),
            reading("Cluster", "Role.Arn"),
            modified("Role", Replacement::True),
        ];
        assert_eq!(at_risk(&changes), ["Rule", "Cluster", "Role"]);
    }

    #[test]
    fn other_attributes_and_unexplained_conditions_stay_a_risk() {
        let changes = [
            reading("Table", "Setting.Value"),
            modified("Setting", Replacement::False),
            modified("Database", Replacement::Conditional),
        ];
        assert_eq!(at_risk(&changes), ["Table", "Database"]);
    }
}
