//! What the requests that start an operation share: their tokens, and what to do on failure.

use serde_json::{Value, json};

use super::lookup::with_stack;
use super::state::{Cause, OnFailure, Stack, Status};
use crate::error::{Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

pub const NO_UPDATES: &str = "No updates are to be performed.";

pub fn token(input: &Value) -> Result<Option<String>> {
    let token = input.text("ClientRequestToken");
    let legal = |token: &String| {
        token.len() <= 128
            && token.starts_with(|c: char| c.is_ascii_alphanumeric())
            && token.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    if !token.iter().all(legal) {
        invalid!(
            "1 validation error detected: Value at 'clientRequestToken' failed to satisfy constraint: Member must satisfy regular expression pattern: [a-zA-Z0-9][-a-zA-Z0-9]* and have length less than or equal to 128"
        );
    }
    Ok(token)
}

pub fn on_failure(input: &Value, key: &str) -> Result<Option<OnFailure>> {
    match serde_json::from_value(input[key].clone()) {
        Ok(choice) => Ok(choice),
        Err(_) => invalid!(
            "1 validation error detected: Value at '{key}' failed to satisfy constraint: Member must satisfy enum value set: [DO_NOTHING, ROLLBACK, DELETE]"
        ),
    }
}

pub fn cause(cx: &mut Cx, kind: &str, input: &Value) -> Result<Cause> {
    let disabled = input.is("DisableRollback").then_some(OnFailure::DoNothing);
    Ok(Cause {
        id: cx.ids.uuid(),
        kind: kind.to_owned(),
        token: token(input)?,
        change_set_id: None,
        on_failure: on_failure(input, "OnFailure")?.or(disabled).unwrap_or_default(),
        retain_except_on_create: input.is("RetainExceptOnCreate"),
    })
}

/// Runs `work` once for each token. A repeat of the same `request` succeeds and does nothing.
pub fn once(
    cx: &mut Cx,
    name: &str,
    request: &str,
    input: &Value,
    work: impl FnOnce(&mut Cx, &mut Stack) -> Result<()>,
) -> Result<Value> {
    let token = token(input)?;
    with_stack(cx, name, |cx, stack| {
        match token.as_ref().and_then(|token| Some((token, stack.tokens.get(token)?))) {
            Some((_, earlier)) if earlier == request => {}
            Some((token, _)) => refuse!(
                "TokenAlreadyExistsException",
                "A client request token [{token}] already exists for stack {}",
                stack.name
            ),
            None => {
                work(cx, stack)?;
                stack.tokens.extend(token.map(|token| (token, request.to_owned())));
            }
        }
        Ok(json!({"StackId": stack.id, "OperationId": stack.cause.id}))
    })
}

/// A failure that was not rolled back can only be retried in the same way.
pub fn check_retry(stack: &Stack, cause: &Cause) -> Result<()> {
    if matches!(stack.status, Status::CreateFailed | Status::UpdateFailed)
        && cause.on_failure != OnFailure::DoNothing
    {
        invalid!(
            "This stack is currently in a non-terminal [{}] state. To update the stack from this state, please use the disable-rollback parameter with update-stack API. To rollback to the last known good state, use the rollback-stack API",
            stack.status
        );
    }
    Ok(())
}
