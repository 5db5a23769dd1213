//! Showing what a drift-aware change set puts back.

use keelctl_plan::{Change, FieldChange};
use serde_json::Value;

use super::outside::AS_DEPLOYED;
use crate::Deployment;

/// Adds to the `change` of the resource at `path` what has drifted. CloudFormation masks no live
/// value, so those of a resource that `is_secret` are hidden here.
pub(super) fn show_drift(
    change: &mut Change,
    (path, wanted): (&str, &Value),
    deployment: &Deployment,
    is_secret: bool,
) {
    let Some(drift) = deployment.previewed.drifted.get(path) else { return };
    let Some(values) = drift else {
        change
            .notes
            .push("it was deleted outside CloudFormation, and is made again, empty".to_owned());
        return;
    };
    change.notes.push("it has drifted, and is put back".to_owned());
    for (pointer, actual) in values {
        let name =
            pointer.trim_start_matches("/Properties").trim_start_matches('/').replace('/', ".");
        let top = name.split('.').next().unwrap_or_default();
        change.fields.retain(|it| it.path != name && !(it.path == top && it.before == AS_DEPLOYED));
        let after = wanted.pointer(pointer).cloned().unwrap_or(FieldChange::UNKNOWN.into());
        change.fields.push(match is_secret {
            true => FieldChange::new(name, FieldChange::HIDDEN, FieldChange::HIDDEN)
                .standing_for(actual),
            false => FieldChange::new(name, actual.clone(), after),
        });
    }
}
