//! Fetching the template that a stack was deployed with.

use keelctl_manifest::template::Template;
use keelctl_plan::Failure;
use keelctl_stack::{LiveStack, Stacks};
use serde_json::Value;

/// A stack's name, and its deployed template.
pub async fn fetch(stacks: &Stacks, stack: &LiveStack) -> Result<(String, Value), Failure> {
    let mut text = stacks.template(&stack.id).await?;
    // GetTemplate turns what is not ASCII into `?`. The stack's tags still have the true spelling.
    for tag in stack.tags.iter().flat_map(|(key, value)| [key, value]).filter(|tag| !tag.is_ascii())
    {
        let mangled = keelctl_stack::as_returned(tag);
        text =
            text.replace(&Value::from(mangled).to_string(), &Value::from(tag.as_str()).to_string());
    }
    let template = Template::parse(&stack.name, &text).map_err(|problem| {
        Failure::new(format!(
            "the template of stack {} cannot be read: {}",
            stack.name,
            problem.message()
        ))
    })?;
    Ok((stack.name.clone(), template.value().clone()))
}
