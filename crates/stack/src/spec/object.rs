//! A stack described by an object in a cluster, for the controller.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;

use super::document::CheckedSpec;
use super::fields::{Spec, rooted};
use super::settings::Surroundings;
use super::{Controlled, GivenValue, Stack};
use crate::Object;
use crate::package::{Files, Reader};

impl Stack {
    /// `files` is the source that has `template`, and nothing else is read. `values` has the value of
    /// each parameter with a `valueFrom`. Those, `dependsOn`, `assumeRoleARN` and the time to repair
    /// drift are the caller's business.
    pub fn from_object(
        object: Object,
        spec: &Spec,
        (template, files): (Template, Arc<dyn Files>),
        values: &BTreeMap<String, String>,
        controlled: Controlled,
    ) -> Result<Stack, Problems> {
        let mut problems = Problems::default();
        let path = rooted(spec.template_path());
        let package = Reader::new(files.clone()).read(template, &path, &mut problems);
        let around = Surroundings { files: &*files, folder_of: &|_| PathBuf::new() };
        let checked = CheckedSpec::check(spec, None, &mut problems);
        let mut stack = checked.into_stack(object, package, &around, &mut problems);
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
        stack.repairs_drift = false;
        stack.controlled = Some(controlled);
        stack.check(&mut problems);
        if problems.has_errors() { Err(problems) } else { Ok(stack) }
    }
}
