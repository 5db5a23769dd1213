//! Finding a stack by its name, and what a name may be.

use super::state::Stack;
use crate::error::{Result, invalid};
use crate::world::Cx;

/// Takes a stack out of the world for the length of `work`, which can then change both.
pub fn with_stack<T>(
    cx: &mut Cx,
    name: &str,
    work: impl FnOnce(&mut Cx, &mut Stack) -> Result<T>,
) -> Result<T> {
    let id = cx.cfn.find(name).map(|stack| stack.id.clone());
    let Some((id, mut stack)) = id.and_then(|id| cx.cfn.stacks.remove_entry(&id)) else {
        invalid!("Stack [{name}] does not exist");
    };
    let result = work(cx, &mut stack);
    cx.cfn.stacks.insert(id, stack);
    result
}

/// The rule for the names of stacks and of change sets.
pub fn check_name(field: &str, name: &str) -> Result<()> {
    let broken = |rule| {
        format!(
            "1 validation error detected: Value '{name}' at '{field}' failed to satisfy constraint: Member must {rule}"
        )
    };
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        invalid!("{}", broken("satisfy regular expression pattern: [a-zA-Z][-a-zA-Z0-9]*"));
    }
    if name.len() > 128 {
        invalid!("{}", broken("have length less than or equal to 128"));
    }
    Ok(())
}
