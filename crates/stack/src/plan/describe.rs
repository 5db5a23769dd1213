//! From effects and templates to the changes that a plan shows, property by property.

use keelctl_plan::{Action, Change, Fate, FieldChange, Loss};
use serde_json::Value;

use super::outside::AS_DEPLOYED;
use crate::evaluate::entries;
use crate::events::NESTED_STACK;
use crate::package::Packaged;
use crate::stateless::harm;
use crate::{Effect, EffectKind, stack_address};

/// Appends the leaves that differ. A function, and a list that changes its length, count as leaves.
pub(super) fn differences(path: &str, before: &Value, after: &Value, found: &mut Vec<FieldChange>) {
    let is_function =
        |value: &Value| entries(value).any(|(key, _)| key == "Ref" || key.starts_with("Fn::"));
    let is_plain_map =
        |value: &Value| value.is_null() || (value.is_object() && !is_function(value));
    match (before, after) {
        _ if before == after => {}
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                differences(&format!("{path}[{index}]"), old, new, found);
            }
        }
        _ if is_plain_map(before) && is_plain_map(after) => {
            let dropped = entries(before).filter(|(key, _)| after.get(key).is_none());
            for (key, _) in entries(after).chain(dropped) {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                differences(&path, &before[key], &after[key], found);
            }
        }
        _ => found.push(FieldChange::new(path, before.clone(), after.clone())),
    }
}

/// The properties of a resource, and its attributes such as `DeletionPolicy`, that differ.
fn resource_differences(effect: &Effect, before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut fields = Vec::new();
    if let Some((old, new)) =
        before["Resources"].get(&effect.path).zip(after["Resources"].get(&effect.path))
    {
        differences("", old, new, &mut fields);
    }
    for field in &mut fields {
        field.path = field.path.strip_prefix("Properties.").unwrap_or(&field.path).to_owned();
    }
    // The templates do not show what comes from a secret, a macro, another resource or a nested stack.
    let is_shown = |name: &String| {
        fields.iter().any(|field| field.path.split(['.', '[']).next() == Some(name))
    };
    let unshown: Vec<_> =
        effect.properties.iter().filter(|name| *name != "Properties" && !is_shown(name)).collect();
    fields.extend(
        unshown.into_iter().map(|name| FieldChange::new(name, AS_DEPLOYED, FieldChange::UNKNOWN)),
    );
    fields
}

/// One resource's change. `before` and `after` are the evaluated templates.
pub(super) fn resource_change(
    stack: &str,
    effect: &Effect,
    before: &Value,
    after: &Value,
) -> Change {
    let (action, remark) = match effect.kind {
        EffectKind::Add => (Action::Create, ""),
        EffectKind::Modify => (Action::Update, ""),
        EffectKind::Release => {
            (Action::Delete, "; leaves the stack, but its DeletionPolicy keeps it")
        }
        EffectKind::Lose(Fate::Removed) => (Action::Delete, ""),
        EffectKind::Lose(Fate::Replaced) => (Action::Replace, ""),
        EffectKind::Lose(Fate::MaybeReplaced) => {
            (Action::Replace, "; CloudFormation decides during the update")
        }
    };
    let mut change = Change::new(stack_address(stack).join(&effect.path), action);
    if matches!(action, Action::Update | Action::Replace) {
        change.fields = resource_differences(effect, before, after);
    }
    let declarations = (&before["Resources"][&effect.path], &after["Resources"][&effect.path]);
    let harmful = effect.fate().and_then(|fate| {
        let kind = &effect.resource_type;
        let kind = format!("{kind}, {}", harm(kind, fate, declarations)?);
        Some(Loss::new(change.address.clone(), kind, fate))
    });
    change.destroys.extend(effect.loss(stack).or(harmful));
    if change.destroys.is_empty() {
        change.notes.push(format!("{}{remark}", effect.resource_type));
    }
    if rolls_instances(effect, declarations.1, &change.fields) {
        change
            .notes
            .push("its UpdatePolicy then replaces every instance, with no drain".to_owned());
    }
    change
}

/// Whether CloudFormation replaces the instances of an Auto Scaling group for these `fields`.
fn rolls_instances(effect: &Effect, group: &Value, fields: &[FieldChange]) -> bool {
    const LAUNCH: [&str; 5] = [
        "LaunchConfigurationName",
        "LaunchTemplate",
        "MixedInstancesPolicy",
        "PlacementGroup",
        "VPCZoneIdentifier",
    ];
    let policy = &group["UpdatePolicy"];
    effect.resource_type == "AWS::AutoScaling::AutoScalingGroup"
        && (policy["AutoScalingRollingUpdate"].is_object()
            || policy["AutoScalingReplacingUpdate"]["WillReplace"] == "true")
        && fields.iter().any(|field| LAUNCH.iter().any(|it| field.path.starts_with(it)))
}

/// What goes with a nested stack that is removed. Asking for that stack covers it all.
pub(super) fn nested_removals(stack: &str, effect: &Effect, before: &Value) -> Vec<Change> {
    if effect.resource_type != NESTED_STACK || effect.fate() != Some(Fate::Removed) {
        return Vec::new();
    }
    let (prefix, whole) = (format!("{}/", effect.path), stack_address(stack).join(&effect.path));
    let all = Effect::between(before, &Value::Null);
    let inside = all.iter().filter(|it| it.path.starts_with(&prefix));
    let mut changes: Vec<_> =
        inside.map(|it| resource_change(stack, it, before, &Value::Null)).collect();
    for loss in changes.iter_mut().flat_map(|it| &mut it.destroys) {
        loss.part_of = Some(whole.clone());
    }
    changes
}

/// Shows one artifact in place of another by the starts of their hashes, if nothing else differs.
pub(super) fn shorten_key(field: &mut FieldChange, packaged: &Packaged) {
    const SHOWN: usize = 12;
    let Some((old, new)) = field.before.as_str().zip(field.after.as_str()) else { return };
    let Some(((old_folder, old_name), (folder, name))) =
        old.rsplit_once('/').zip(new.rsplit_once('/'))
    else {
        return;
    };
    if old_folder == folder && packaged.artifacts.keys().any(|key| new.ends_with(key)) {
        let short = |name: &str| format!("…/{}…", name.chars().take(SHOWN).collect::<String>());
        *field =
            FieldChange::new(&field.path, short(old_name), short(name)).standing_for([old, new]);
    }
}
