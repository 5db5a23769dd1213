//! The request that a stack's description comes to, given the stack that is there.

use std::collections::BTreeMap;

use keelctl_manifest::{Problem, closest};
use keelctl_plan::{FieldChange, Fields, Input, Secret, listed};
use serde_json::Value;

use super::outside::OutsideValues;
use super::{Observed, Options, Source, Sources};
use crate::evaluate::{
    Scope, as_call, entries, is_from_ssm, is_no_echo, names_read, text_of, walk,
};
use crate::observe::is_mask;
use crate::secrecy::no_echo_keys;
use crate::spec::{Given, GivenValue, StackOutput};
use crate::template_check::broken_constraint;
use crate::{Base, Deployment, LiveStack, Parameter, Stack, owner};

pub(super) struct Request {
    pub(super) deployment: Deployment,
    /// What each parameter will be, where that is known and may be shown.
    pub(super) values: BTreeMap<String, String>,
    /// What CloudFormation reads for itself.
    pub(super) outside: OutsideValues,
}

/// A deployment with the stack's tags and settings, and no template yet.
pub(super) fn bare_deployment(
    stack: &Stack,
    live: Option<&LiveStack>,
    options: &Options,
) -> Deployment {
    let mut tags = live.map(|live| live.tags.clone()).unwrap_or_default();
    if let Some(wanted) = &stack.tags {
        let kept = live.map(|live| owner::without_dropped(live, wanted)).unwrap_or_default();
        tags = owner::retag(&kept, wanted);
        stack.controlled.iter().for_each(|it| it.retag(&mut tags, wanted));
    }
    Deployment {
        name: stack.name().to_owned(),
        base: live.map_or(Base::Absent, Base::of),
        tags,
        capabilities: stack.capabilities.clone(),
        role: stack.role.clone().or(options.role.clone()),
        options: stack.options.clone(),
        change_set_name: stack.controlled.as_ref().map(|it| it.change_set_name.clone()),
        key_prefix: stack.controlled.as_ref().map(|it| it.key_prefix.clone()),
        ..Deployment::default()
    }
}

impl Request {
    /// `live` is the stack to update; with none, the request makes a new one.
    pub(super) fn new(
        stack: &Stack,
        region: &str,
        (live, seen): (Option<&LiveStack>, &Observed),
        sources: &Sources,
        options: &Options,
    ) -> Result<Self, Problem> {
        let previous =
            |key: &str| live.filter(|_| stack.keeps(key)).and_then(|live| live.parameters.get(key));
        let mut secret_keys = no_echo_keys(stack.template.value());
        secret_keys.extend(stack.parameters.iter().filter_map(|(key, given)| match &given.value {
            GivenValue::Output(from) if sources.secret.contains(&from.reading(region)) => {
                Some(key.clone())
            }
            _ => None,
        }));
        secret_keys.extend(seen.taken_secrets.iter().cloned());
        let is_kept_secret = |key: &&String| previous(key).is_some_and(|value| is_mask(value));
        secret_keys
            .extend(stack.declarations().map(|(key, _)| key).filter(is_kept_secret).cloned());
        if let Some(problem) = stack.missing_parameters(|key| previous(key).is_some()) {
            return Err(problem);
        }
        let (mut parameters, mut values) = (BTreeMap::new(), BTreeMap::new());
        for (key, declaration) in stack.declarations() {
            let input = match stack.parameters.get(key) {
                Some(Given { value: GivenValue::Text(text), .. }) => {
                    Some(Input::Known(text.clone()))
                }
                Some(given @ Given { value: GivenValue::Output(from), .. }) => {
                    Some(output(stack, given, from, region, sources)?)
                }
                Some(Given { value: GivenValue::InCluster(holder, name), .. })
                    if previous(key).is_none() =>
                {
                    parameters
                        .insert(key.clone(), Parameter::InCluster(format!("{holder} {name}")));
                    continue;
                }
                Some(Given { value: GivenValue::Previous, path }) if previous(key).is_none() => {
                    let message = format!("parameter {key} has no deployed value to keep");
                    return Err(stack
                        .problem(path, message)
                        .help("Give it a `value` in place of usePreviousValue."));
                }
                Some(Given { value: GivenValue::InCluster(..) | GivenValue::Previous, .. })
                | None => None,
            };
            let value = match &input {
                Some(Input::Known(text)) => Some(text.clone()),
                Some(Input::Output { .. }) => None,
                None => previous(key).cloned().or(text_of(&declaration["Default"])),
            };
            let is_secret = secret_keys.contains(key);
            if let (Some(text), Some(given)) = (&value, stack.parameters.get(key))
                && stack.takes_output(key)
                && let Some((message, help)) =
                    broken_constraint((key, declaration), text, is_secret)
            {
                return Err(stack.problem(&given.path, message).help(help));
            }
            values.extend(value.filter(|_| !is_secret).map(|value| (key.clone(), value)));
            let parameter = match input {
                Some(Input::Known(text)) if is_secret => Some(Parameter::Secret(Secret::new(text))),
                Some(input) => Some(Parameter::Plain(input)),
                None => previous(key).map(|_| Parameter::Previous),
            };
            parameters.extend(parameter.map(|parameter| (key.clone(), parameter)));
        }

        let outside = OutsideValues::new(stack.ssm_parameters(live, region), seen, sources);
        let repairs_drift = live.is_some() && (options.repairs_drift || stack.repairs_drift);
        let own_bucket = seen.own_bucket.as_ref().filter(|_| stack.needs_bucket());
        let deployment = Deployment {
            template: stack.template.text().to_owned(),
            parameters,
            bucket: options.bucket.clone().or(own_bucket.map(|it| it.0.clone())),
            artifacts: stack.packaged.artifacts.values().cloned().collect(),
            rollback: stack.options.alarms_over(live),
            places: stack.places(),
            may_nest: stack.may_nest(),
            is_opaque: stack.is_opaque() || !secret_keys.is_empty() || repairs_drift,
            repairs_drift,
            secret_keys,
            shown_values: outside.known.clone(),
            ..bare_deployment(stack, live, options)
        };
        Ok(Self { deployment, values, outside })
    }

    /// The parameters whose values come from a step that has not run yet.
    fn awaited_keys(&self) -> impl Iterator<Item = &String> {
        let parameters = self.deployment.parameters.iter();
        let outputs = parameters.filter(|(_, it)| it.is_awaited());
        outputs.map(|(key, _)| key).chain(self.outside.awaited_keys())
    }

    /// Whether a parameter, or anything else that it reads, comes from such a step.
    pub(super) fn awaits_outputs(&self) -> bool {
        self.awaited_keys().next().is_some() || !self.outside.awaited.is_empty()
    }

    /// Marks as unknown each function in an evaluated value that reads such a parameter. The
    /// literals beside it stay.
    pub(super) fn mark_awaited(&self, value: &mut Value) {
        if as_call(value).is_some() {
            let mut is_awaited = false;
            walk(value, &mut |it| {
                is_awaited |= names_read(it)
                    .iter()
                    .any(|(name, _)| self.awaited_keys().any(|key| key == name));
            });
            if is_awaited {
                *value = FieldChange::UNKNOWN.into();
            }
            return;
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.mark_awaited(it)),
            Value::Object(map) => map.values_mut().for_each(|it| self.mark_awaited(it)),
            _ => {}
        }
    }

    /// The request with a stand-in for each value that an earlier step has yet to give: the deployed
    /// value, or else one that the template may well take.
    pub(super) fn with_stand_ins(&self, stack: &Stack, live: Option<&LiveStack>) -> Deployment {
        let mut deployment = self.deployment.clone();
        for (key, value) in &mut deployment.parameters {
            if !value.is_awaited() {
                continue;
            }
            let declaration = &stack.template.value()["Parameters"][key];
            let likely = [
                &declaration["Default"],
                &declaration["AllowedValues"][0],
                &declaration["MinValue"],
            ];
            *value = match live.is_some_and(|live| live.parameters.contains_key(key)) {
                true => Parameter::Previous,
                false => Parameter::Plain(Input::Known(
                    likely.into_iter().find_map(text_of).unwrap_or("1".into()),
                )),
            };
        }
        deployment
    }

    /// What Parameter Store holds for the parameters of SSM types, secret or not.
    fn resolved(&self) -> BTreeMap<String, String> {
        let mut resolved = self.deployment.previewed.resolved.clone();
        resolved.extend(self.outside.resolved());
        resolved
    }

    /// The stack's template with what is known and may be shown filled in.
    pub(super) fn evaluated(&self, stack: &Stack, region: &str) -> Value {
        let values = (&self.values, &self.resolved());
        Scope::resolving(stack.template.value(), values, stack.name(), Some(region)).evaluated()
    }

    /// What a secret parameter is compared by. Where CloudFormation masks the `old` value, the mask
    /// stands for the new one too, until a change set says that they differ.
    fn secret_value(&self, key: &str, old: Option<&String>, is_masked: bool) -> String {
        let is_changed = self.deployment.previewed.changed.contains(key);
        let given = match (self.deployment.parameters.get(key), old) {
            (Some(Parameter::Plain(_) | Parameter::InCluster(_)), _) => {
                return FieldChange::UNKNOWN.to_owned();
            }
            (Some(Parameter::Previous), Some(old)) if !is_changed => return old.clone(),
            (_, Some(old)) if is_masked && !is_changed => return old.clone(),
            (Some(Parameter::Secret(text)), _) => text.expose(),
            _ => "",
        };
        given.to_owned() + self.resolved().get(key).map_or("", String::as_str)
    }

    /// How the stack's own settings differ from those of `live`, whose template is `deployed`.
    pub(super) fn differences(
        &self,
        stack: &Stack,
        live: Option<&LiveStack>,
        deployed: &Value,
    ) -> Vec<FieldChange> {
        let (mut before, mut after) = (Fields::default(), Fields::default());
        let was_secret = |key: &str| is_no_echo(&deployed["Parameters"][key]);
        let is_secret = |key: &str| self.deployment.secret_keys.contains(key);
        let (path, resolved) = (|key: &str| format!("parameters.{key}"), self.resolved());
        let old = |key: &str| live.and_then(|live| live.parameters.get(key));
        let old_resolved = |key: &str| live.and_then(|live| live.resolved.get(key));
        for (key, value) in live.iter().flat_map(|live| &live.parameters) {
            if was_secret(key) || is_secret(key) {
                before.set_hidden(path(key), value.as_str());
            } else {
                before.set(path(key), value.as_str());
                before.set(path(key) + ".resolved", old_resolved(key).cloned());
            }
        }
        for (key, declaration) in stack.declarations() {
            if is_secret(key) {
                after.set_hidden(path(key), self.secret_value(key, old(key), was_secret(key)));
                continue;
            }
            after.set(path(key), self.values.get(key).map_or(FieldChange::UNKNOWN, String::as_str));
            if is_from_ssm(declaration) {
                // What cannot be read now is taken to stay, until a change set says otherwise.
                let is_awaited = self.awaited_keys().any(|it| it == key);
                let value = resolved.get(key).or(old_resolved(key)).filter(|_| !is_awaited);
                after.set(
                    path(key) + ".resolved",
                    value.map_or(FieldChange::UNKNOWN, String::as_str),
                );
            }
        }
        let users = |(key, _): &(&String, &String)| !owner::is_reserved_tag(key);
        before.set_each("tags", live.iter().flat_map(|live| &live.tags).filter(users));
        after.set_each("tags", self.deployment.tags.iter().filter(users));
        let settings =
            stack.options.topic_change(live).into_iter().chain(stack.options.alarm_changes(live));
        before.diff(&after).into_iter().chain(settings).collect()
    }
}

fn output(
    stack: &Stack,
    given: &Given,
    from: &StackOutput,
    region: &str,
    sources: &Sources,
) -> Result<Input, Problem> {
    let StackOutput { stack_name, output_key, .. } = from;
    let region = from.region.as_deref().unwrap_or(region);
    let fault = |message: String| stack.problem(&given.path.key("valueFrom"), message);
    let offered: Vec<&str> = match sources.stacks.get(&(region.to_owned(), stack_name.clone())) {
        None => {
            return Err(fault(format!("there is no stack {stack_name} in {region}"))
                .help("Deploy it first, or add its manifest to these files."));
        }
        Some(Source::Settled(outputs)) => match outputs.get(output_key) {
            Some(value) => return Ok(Input::Known(value.clone())),
            None => outputs.keys().map(String::as_str).collect(),
        },
        Some(Source::Changing(_, Some(keys))) if !keys.contains(output_key) => {
            keys.iter().map(String::as_str).collect()
        }
        Some(Source::Changing(step, _)) => {
            return Ok(match sources.foreseen.get(&from.reading(region)) {
                Some(value) => Input::Known(value.clone()),
                None => Input::Output { step: step.clone(), name: output_key.clone() },
            });
        }
    };
    let help = match closest(output_key, offered.iter().copied()) {
        Some(guess) => format!("Did you mean `{guess}`?"),
        None if offered.is_empty() => "It has no outputs.".to_owned(),
        None => format!("It has {}.", listed(offered)),
    };
    Err(fault(format!("stack {stack_name} has no output {output_key}")).help(help))
}

/// The outputs that a stack will have, unless a macro decides.
pub(super) fn output_keys(stack: &Stack) -> Option<Vec<String>> {
    (!stack.has_transform())
        .then(|| entries(&stack.template.value()["Outputs"]).map(|(key, _)| key.clone()).collect())
}
