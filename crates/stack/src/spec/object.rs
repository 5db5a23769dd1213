//! A stack described by an object in a cluster, for the controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;

use super::document::CheckedSpec;
use super::fields::Spec;
use super::{Controlled, GivenValue, Stack};
use crate::Object;

impl Stack {
    /// `values` has the value of each parameter with a `valueFrom`. Those, `dependsOn` and
    /// `assumeRoleARN` are the caller's business.
    pub fn from_object(
        object: Object,
        spec: &Spec,
        template: Template,
        values: &BTreeMap<String, String>,
        controlled: Controlled,
    ) -> Result<Stack, Problems> {
        let mut problems = Problems::default();
        let mut stack = CheckedSpec::check(spec, None, &mut problems).into_stack(
            object,
            Arc::new(template),
            &mut problems,
        );
        // The later checks quote values, so a Secret's must not get to a parameter that is not NoEcho.
        if problems.has_errors() {
            return Err(problems);
        }
        for (key, given) in &mut stack.parameters {
            if let Some(value) = values.get(key) {
                given.value = GivenValue::Text(value.clone());
            }
        }
        stack.depends_on.clear();
        stack.assumed_role = None;
        stack.controlled = Some(controlled);
        stack.check(&mut problems);
        if problems.has_errors() { Err(problems) } else { Ok(stack) }
    }
}
