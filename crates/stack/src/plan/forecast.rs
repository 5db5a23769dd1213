//! Which of a stack's values an update leaves as they are.
//!
//! CloudFormation tells neither what becomes of an output, nor that a value which passes between
//! nested stacks stays. Both follow from the templates and from what happens to each resource.
//! Whatever is not sure to stay is taken to change.

use std::cell::Cell;

use keelctl_plan::Fate;
use serde_json::Value;

use super::Observed;
use crate::effect::{IDENTITY_ATTRIBUTES, is_name};
use crate::evaluate::{as_call, entries, is_from_ssm, names_read, walk};
use crate::events::NESTED_STACK;
use crate::nested::{parent_of, path_in};
use crate::{Deployment, Effect, EffectKind, Parameter, Stack};

/// How many names one question may follow. References can branch, and even go round.
const MOST_NAMES: usize = 300;

/// One update. Its templates are evaluated, and have the entries of their nested stacks.
#[derive(Clone, Copy)]
pub(super) struct Forecast<'a> {
    pub(super) stack: &'a Stack,
    pub(super) seen: &'a Observed,
    pub(super) deployment: &'a Deployment,
    pub(super) before: &'a Value,
    pub(super) after: &'a Value,
    pub(super) effects: &'a [Effect],
    /// Whether `effects` are a change set's, so that nothing else changes.
    pub(super) is_exact: bool,
}

impl Effect {
    /// Whether no more than its tags change. A nested stack always lists `Properties` too.
    pub(super) fn is_only_retagged(&self) -> bool {
        let is_idle = |it: &String| self.resource_type == NESTED_STACK && it == "Properties";
        self.kind == EffectKind::Modify
            && self.properties.iter().any(|it| it == "Tags")
            && self.properties.iter().all(|it| it == "Tags" || is_idle(it))
    }

    /// Whether `attribute`, or with none `Ref`, names the resource, so that a successor's differs.
    fn is_named_by(&self, attribute: Option<&str>) -> bool {
        let noun = self.resource_type.rsplit("::").next().unwrap_or_default();
        attribute.is_none_or(|it| {
            matches!(it, "Arn" | "Id")
                || matches!(it.strip_prefix(noun), Some("Arn" | "Id" | "Name" | "Url"))
        })
    }
}

impl<'a> Forecast<'a> {
    fn effect(&self, path: &str) -> Option<&'a Effect> {
        self.effects.iter().find(|it| it.path == path)
    }

    fn sides(&self, section: &str, path: &str) -> (&'a Value, &'a Value) {
        (&self.before[section][path], &self.after[section][path])
    }

    /// Whether the output at `path` is sure to keep its value.
    pub(super) fn keeps_output(&self, path: &str) -> bool {
        !self.stack.has_macro() && self.output_stays(path, &Cell::new(MOST_NAMES))
    }

    /// Whether the resource at `path` is sure to keep the value of `attribute`.
    pub(super) fn keeps_attribute(&self, path: &str, attribute: &str) -> bool {
        !self.stack.has_macro()
            && self.resource_stays(path, Some(attribute), &Cell::new(MOST_NAMES))
    }

    fn output_stays(&self, path: &str, budget: &Cell<usize>) -> bool {
        let (old, new) = self.sides("Outputs", path);
        !new.is_null()
            && new["Condition"].is_null()
            && old["Value"] == new["Value"]
            && self.stays(parent_of(path), &new["Value"], budget)
    }

    /// Whether an expression of the template at `scope` means what it did.
    fn stays(&self, scope: &str, value: &Value, budget: &Cell<usize>) -> bool {
        const OPEN: [&str; 4] = ["Fn::FindInMap", "Fn::GetStackOutput", "Fn::If", "Fn::Transform"];
        let mut stays = true;
        walk(value, &mut |it| {
            stays = stays
                && !it.as_str().is_some_and(|text| text.contains("{{resolve:"))
                && !as_call(it).is_some_and(|(function, _)| OPEN.contains(&function))
                && names_read(it).into_iter().all(|(name, attribute)| {
                    self.name_stays(scope, (name, attribute.as_deref()), budget)
                });
        });
        stays
    }

    fn name_stays(
        &self,
        scope: &str,
        (name, attribute): (&str, Option<&str>),
        budget: &Cell<usize>,
    ) -> bool {
        if budget.replace(budget.get().saturating_sub(1)) == 0 {
            return false;
        }
        let template = match scope {
            "" => self.stack.template.value(),
            _ => self.seen.nested.get(scope).unwrap_or(&Value::Null),
        };
        match template["Parameters"].get(name) {
            _ if name.starts_with("AWS::") => name != "AWS::NotificationARNs",
            None => self.resource_stays(&path_in(scope, name), attribute, budget),
            Some(declaration) if is_from_ssm(declaration) => false,
            Some(_) if scope.is_empty() => {
                self.deployment.parameters.get(name) == Some(&Parameter::Previous)
            }
            Some(_) => {
                let (old, new) = self.sides("Resources", scope);
                let [old, new] = [old, new].map(|it| &it["Properties"]["Parameters"][name]);
                !new.is_null() && old == new && self.stays(parent_of(scope), new, budget)
            }
        }
    }

    fn resource_stays(&self, path: &str, attribute: Option<&str>, budget: &Cell<usize>) -> bool {
        let ((old, new), effect) = (self.sides("Resources", path), self.effect(path));
        if effect.is_some_and(|it| it.kind != EffectKind::Modify) {
            return false;
        }
        // An update reads a dynamic reference again, and its change set does not say so.
        if new["Properties"].to_string().contains("{{resolve:ssm:")
            && attribute.is_some_and(|it| new["Properties"].get(it).is_some())
        {
            return false;
        }
        if self.is_exact && effect.is_none() {
            return true;
        }
        if new["Type"] == NESTED_STACK {
            let key = attribute.and_then(|it| it.strip_prefix("Outputs."));
            return key.is_none_or(|key| self.output_stays(&path_in(path, key), budget));
        }
        let Some(effect) = effect.filter(|_| self.is_exact) else {
            return !new.is_null() && old == new && self.stays(parent_of(path), new, budget);
        };
        let is_custom = !effect.resource_type.starts_with("AWS::")
            || effect.resource_type.ends_with("::CustomResource");
        let is_renamed = effect.properties.iter().any(|it| is_name(it));
        let is_identity = effect.is_named_by(attribute)
            || attribute.is_some_and(|it| IDENTITY_ATTRIBUTES.contains(&it));
        let is_untouched_property = attribute.is_some_and(|it| {
            new["Properties"].get(it).is_some() && effect.properties.iter().all(|other| other != it)
        });
        // Any update of a launch template makes a version.
        let is_version = attribute.is_some_and(|it| it.contains("Version"));
        !is_custom
            && !is_version
            && !effect.properties.is_empty()
            && (effect.is_only_retagged() || is_untouched_property || (is_identity && !is_renamed))
    }

    /// Whether the output at `path` is sure to get another value than `old`, or none.
    pub(super) fn changes_output(&self, path: &str, old: Option<&str>) -> bool {
        let (before, after) = self.sides("Outputs", path);
        match (after["Value"].as_str(), before["Value"].as_str().or(old)) {
            _ if self.stack.has_macro() || !after["Condition"].is_null() => false,
            (Some(new), Some(old)) => new != old && !new.contains("{{resolve:"),
            _ => self.changes(parent_of(path), &after["Value"]),
        }
    }

    /// Only functions that keep all of their arguments are sure to pass a change on.
    fn changes(&self, scope: &str, value: &Value) -> bool {
        let is_new = |(name, attribute): (&str, Option<String>)| {
            let (path, attribute) = (path_in(scope, name), attribute.as_deref());
            let Some(effect) = self.effect(&path) else { return false };
            if let Some(key) = attribute.and_then(|it| it.strip_prefix("Outputs.")) {
                return self.changes_output(&path_in(&path, key), None);
            }
            let (old, new) = self.sides("Resources", &path);
            let [old, new] =
                [old, new].map(|it| it["Properties"][attribute.unwrap_or("")].as_str());
            let is_another =
                matches!(effect.kind, EffectKind::Add | EffectKind::Lose(Fate::Replaced));
            (is_another && effect.is_named_by(attribute))
                || old.zip(new).is_some_and(|(a, b)| a != b)
        };
        let joined = value["Fn::Join"][1].as_array().into_iter().flatten();
        names_read(value).into_iter().any(is_new)
            || joined.into_iter().any(|it| self.changes(scope, it))
    }

    /// The change set's effects, less those that only come of a value which passes into or out of a
    /// nested stack and stays as it is. CloudFormation takes each such value for a new one, and may
    /// even report a replacement, which then does not happen.
    pub(super) fn real_effects(&self) -> Vec<Effect> {
        let mut effects = self.effects.to_vec();
        loop {
            let forecast = Forecast { effects: &effects, ..*self };
            let rest: Vec<_> = effects.iter().filter_map(|it| forecast.real_part(it)).collect();
            // What reads a resource that stays after all may stay too.
            if rest == effects {
                return rest;
            }
            effects = rest;
        }
    }

    fn real_part(&self, effect: &Effect) -> Option<Effect> {
        let (path, (old, new)) = (effect.path.as_str(), self.sides("Resources", &effect.path));
        let is_nest = effect.resource_type == NESTED_STACK;
        let is_in_question = match effect.kind {
            EffectKind::Modify => true,
            EffectKind::Lose(Fate::Replaced | Fate::MaybeReplaced) => !is_nest,
            _ => false,
        };
        let is_false_alarm = |name: &String| {
            let (value, mut crosses) = (&new["Properties"][name], false);
            walk(value, &mut |it| {
                crosses |= names_read(it).into_iter().any(|(_, attribute)| {
                    path.contains('/') || attribute.is_some_and(|it| it.starts_with("Outputs."))
                });
            });
            crosses
                && old["Properties"][name] == *value
                && self.stays(parent_of(path), value, &Cell::new(MOST_NAMES))
        };
        let mut rest = effect.properties.clone();
        rest.retain(|name| !(is_false_alarm(name) || (is_nest && name == "Properties")));
        let is_explained = is_nest || rest.len() < effect.properties.len();
        match rest.as_slice() {
            _ if !is_in_question || !is_explained || self.stack.has_macro() => Some(effect.clone()),
            [] if is_nest && !self.is_same_inside(path) => {
                Some(Effect { properties: vec!["Properties".to_owned()], ..effect.clone() })
            }
            [] => None,
            [only] if only == "Tags" => {
                Some(Effect { kind: EffectKind::Modify, properties: rest, ..effect.clone() })
            }
            _ => Some(effect.clone()),
        }
    }

    /// Whether nothing changes in the nested stack at `path`, not even an output.
    fn is_same_inside(&self, path: &str) -> bool {
        let deployed = self.seen.children.iter().find(|it| it.path == path);
        let mut outputs = entries(&self.after["Outputs"]).filter(|(it, _)| parent_of(it) == path);
        deployed.is_some_and(|it| self.seen.nested.get(path) == Some(&it.template))
            && self.effects.iter().all(|it| parent_of(&it.path) != path)
            && outputs.all(|(it, _)| self.keeps_output(it))
    }
}
