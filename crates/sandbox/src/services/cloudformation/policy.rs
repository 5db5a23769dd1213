//! Stack policies. Once a stack has one, an update may do only what it allows.

use serde_json::{Value, json};

use super::lookup::with_stack;
use super::state::{Action, Change, Recreation};
use crate::error::{Result, invalid};
use crate::fields::{Fields, glob, scalar};
use crate::world::Cx;

fn statements(policy: &Value) -> &[Value] {
    match &policy["Statement"] {
        one @ Value::Object(_) => std::slice::from_ref(one),
        _ => policy.list("Statement"),
    }
}

/// The `StackPolicyBody` of a request.
pub fn read(input: &Value) -> Result<Option<String>> {
    let Some(body) = input.text("StackPolicyBody") else { return Ok(None) };
    let policy: Value = serde_json::from_str(&body).unwrap_or_default();
    let is_sound = |it: &Value| {
        let has = |key: &str| it.has(key) || it.has(&format!("Not{key}"));
        (it["Effect"] == "Allow" || it["Effect"] == "Deny")
            && it["Principal"] == "*"
            && has("Action")
            && has("Resource")
    };
    if body.len() > 16_384
        || statements(&policy).is_empty()
        || !statements(&policy).iter().all(is_sound)
    {
        invalid!("Error validating stack policy: Invalid stack policy");
    }
    Ok(Some(body))
}

pub fn set(cx: &mut Cx, input: &Value) -> Result<Value> {
    let Some(body) = read(input)? else {
        invalid!("Either StackPolicyBody or StackPolicyURL must be specified")
    };
    with_stack(cx, &input.need("StackName")?, |_, stack| {
        stack.check_updatable()?;
        stack.policy = Some(body);
        Ok(json!({}))
    })
}

pub fn get(cx: &mut Cx, input: &Value) -> Result<Value> {
    Ok(json!({"StackPolicyBody": cx.cfn.stack(&input.need("StackName")?)?.policy}))
}

/// Fails if the policy `body` forbids one of `changes`.
pub fn check(body: &str, changes: &[Change]) -> Result<()> {
    let policy: Value = serde_json::from_str(body).unwrap_or_default();
    let matches = |holder: &Value, key: &str, text: &str| {
        scalar(&holder[key])
            .into_iter()
            .chain(holder.texts(key))
            .any(|pattern| glob(&pattern, text))
    };
    for change in changes {
        let action = match change.action {
            Action::Remove => "Update:Delete",
            Action::Modify if change.replacement() == Recreation::Always => "Update:Replace",
            Action::Modify if !change.is_automatic() => "Update:Modify",
            _ => continue,
        };
        let resource = format!("LogicalResourceId/{}", change.logical_id);
        let applies = |it: &&Value| {
            let covers = |key: &str, text: &str| match it.has(key) {
                true => matches(it, key, text),
                false => !matches(it, &format!("Not{key}"), text),
            };
            covers("Action", action)
                && covers("Resource", &resource)
                && it["Condition"]
                    .entries()
                    .all(|(_, test)| matches(test, "ResourceType", &change.kind))
        };
        let effects: Vec<_> =
            statements(&policy).iter().filter(applies).map(|it| &it["Effect"]).collect();
        if effects.is_empty() || effects.iter().any(|it| **it == "Deny") {
            invalid!(
                "Action denied by stack policy: it does not allow [{action}] for resource [{resource}]"
            );
        }
    }
    Ok(())
}
