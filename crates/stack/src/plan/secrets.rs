//! What a plan says of the secrets that it cannot show.

use keelctl_plan::{Refusal, listed};
use serde_json::Value;

use super::request::Request;
use crate::evaluate::{is_from_ssm, names_read, walk};
use crate::secrecy::no_echo_keys;
use crate::{Effect, Parameter, Stack, stack_address};

/// A remark on each secret that a manifest leaves out. With flags, keeping values is the rule.
pub(super) fn kept(stack: &Stack, request: &Request) -> impl Iterator<Item = String> {
    let kept = request.deployment.parameters.iter().filter(|(key, value)| {
        **value == Parameter::Previous
            && !stack.keeps_previous_values()
            && !stack.parameters.contains_key(*key)
    });
    kept.map(|(key, _)| format!("parameter {key} is NoEcho and left out, so it keeps its value"))
}

/// A remark on each secret that is given, where no change set tells whether it is the deployed one.
pub(super) fn uncompared(stack: &Stack) -> impl Iterator<Item = String> {
    let given = stack.parameters.keys().filter(|key| stack.is_secret(key) && !stack.keeps(key));
    given.map(|key| format!("parameter {key} is NoEcho, and may change with all that reads it"))
}

/// A remark on each secret output that a parameter would show to whoever may describe the stack.
pub(super) fn exposed(stack: &Stack, request: &Request) -> impl Iterator<Item = String> {
    let keys = request
        .deployment
        .secret_keys
        .iter()
        .filter(|key| !stack.is_secret(key) && (stack.takes_output(key) || stack.keeps(key)));
    keys.map(|key| format!("parameter {key} holds a secret, and AWS shows it unless it is NoEcho"))
}

/// AWS cannot carry a value over to another key, so a renamed secret would return to its default.
pub(super) fn renamed(stack: &Stack, request: &Request, deployed: &Value) -> Option<Refusal> {
    let wanted = stack.template.value();
    let mut dropped = no_echo_keys(deployed);
    dropped.retain(|key| wanted["Parameters"][key].is_null());
    let mut defaulted = no_echo_keys(wanted);
    defaulted.retain(|key| !request.deployment.parameters.contains_key(key));
    (!dropped.is_empty() && !defaulted.is_empty()).then(|| {
        let (old, new) = (listed(dropped), listed(defaulted));
        Refusal::new(
            &stack_address(stack.name()),
            format!("the secret in {old} goes, and {new} would take the template's default"),
            format!("Give {new} a value."),
        )
    })
}

/// The secrets from Parameter Store that a changing property reads. A change set names no parameter
/// as the cause when only the stored value is new.
pub(super) fn stored_and_read(stack: &Stack, effects: &[Effect]) -> Vec<String> {
    let (template, mut keys) = (stack.template.value(), Vec::new());
    for effect in effects {
        for property in &effect.properties {
            walk(&template["Resources"][&effect.path]["Properties"][property], &mut |it| {
                keys.extend(names_read(it).into_iter().map(|(name, _)| name.to_owned()));
            });
        }
    }
    keys.retain(|key| stack.is_secret(key) && is_from_ssm(&template["Parameters"][key]));
    keys
}
