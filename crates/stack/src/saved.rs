//! Keeping secrets out of a saved plan, and putting them back.

use keelctl_plan::{Failure, digest};

use crate::evaluate::is_no_echo;
use crate::spec::GivenValue;
use crate::{Deployment, Parameter, Regions, Stack};

impl Deployment {
    /// Takes out the NoEcho values of `stack`, and its template if that has any as defaults.
    pub fn withhold_secrets(&mut self, stack: &Stack) {
        for value in
            self.parameters.values_mut().filter(|value| matches!(value, Parameter::Secret(_)))
        {
            *value = Parameter::Withheld;
        }
        if stack
            .declarations()
            .any(|(_, it)| is_no_echo(it) && it.get("Default").is_some_and(|default| default != ""))
        {
            self.template.clear();
            self.withheld_template = Some(template_digest(stack));
        }
    }

    /// Whether it cannot run without its manifest.
    pub fn is_withheld(&self) -> bool {
        self.withheld_template.is_some()
            || self.parameters.values().any(|value| *value == Parameter::Withheld)
    }

    /// Puts back what [`Deployment::withhold_secrets`] took out.
    pub async fn restore_secrets(
        &mut self,
        stack: &Stack,
        regions: &Regions,
        region: &str,
    ) -> Result<(), Failure> {
        let stale = |what: &str| {
            Failure::refused(format!(
                "{what} of stack {} has changed since the plan was saved",
                stack.name()
            ))
            .hint("Plan again.")
        };
        if let Some(digest) = self.withheld_template.take() {
            if digest != template_digest(stack) {
                return Err(stale("the template"));
            }
            stack.template.text().clone_into(&mut self.template);
        }
        for (key, value) in
            self.parameters.iter_mut().filter(|(_, value)| **value == Parameter::Withheld)
        {
            let secret = match stack.parameters.get(key).map(|given| &given.value) {
                Some(GivenValue::Text(text)) => Some(text.clone()),
                Some(GivenValue::Output(from)) => {
                    let source = regions
                        .get(from.region.as_deref().unwrap_or(region))
                        .await
                        .describe(&from.stack_name)
                        .await?;
                    source.and_then(|mut source| source.outputs.remove(&from.output_key))
                }
                Some(GivenValue::InCluster(..)) | None => None,
            };
            *value = Parameter::Secret(secret.ok_or_else(|| stale(&format!("parameter {key}")))?);
        }
        Ok(())
    }
}

/// A hash of the template less its secret defaults, which could be guessed from a hash of all of it.
fn template_digest(stack: &Stack) -> String {
    let mut template = stack.template.value().clone();
    for (key, _) in stack.declarations().filter(|(_, declaration)| is_no_echo(declaration)) {
        template["Parameters"][key]["Default"].take();
    }
    digest([template.to_string()], 64)
}
