//! A stack described by an object in a cluster, for the controller.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;

use super::document::Written;
use super::fields::Spec;
use super::{GivenValue, Stack};
use crate::{Object, Tags};

/// What the controller adds to an object's spec.
#[derive(Clone, Debug)]
pub struct Controlled {
    /// The name of the change sets.
    pub change_set_name: String,
    /// How the S3 key of a large template starts.
    pub key_prefix: String,
    /// The operator's tags for all stacks. The object's own win.
    pub common_tags: Tags,
    /// The keys of the tags that were last applied. A stack that the Flux controller made has no
    /// record of them.
    pub former_tags: BTreeSet<String>,
}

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
        let mut stack = Written::check(spec, None, &mut problems).into_stack(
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

impl Controlled {
    /// `tags` are those that the stack would have by its object alone, which asks for `wanted`.
    pub(crate) fn retag(&self, tags: &mut Tags, wanted: &Tags) {
        tags.retain(|key, _| wanted.contains_key(key) || !self.former_tags.contains(key));
        let common = self.common_tags.iter().filter(|(key, _)| !wanted.contains_key(*key));
        tags.extend(common.map(|(key, value)| (key.clone(), value.clone())));
    }
}
