//! The checks of add-ons that need no cloud.

use keelctl_manifest::{FieldPath, placeholder};

use super::model::Values;
use super::spec::Addon;
use crate::Checker;
use crate::iam::item_role;
use crate::item::check::{aws_name, idle, item_tags, object_name, without_effect};
use crate::item::list::filled;
use crate::pod_roles::check::pod_identity;

pub fn addons(check: &mut Checker) {
    for (path, addon) in check.cluster.config.addons().with_paths() {
        aws_name(check, &path.key("name"), &addon.name, "-_", 100);
        item_tags(check, &path, addon.tags.as_ref(), false);
        if let Some(namespace) = addon.namespace() {
            object_name(check, &path.key("namespaceConfig").key("namespace"), namespace, false);
        }
        if filled(&addon.configuration_values).is_some_and(|text| !Values::from(text).is_valid()) {
            check.fault(
                &path.key("configurationValues"),
                "these values are not a JSON or YAML object",
                "Write them under `configurationValues: |`, indented.",
            );
        }
        // Log shippers and collectors have variables of their own, so this may be meant.
        if filled(&addon.configuration_values).and_then(placeholder::find).is_some() {
            // It is not quoted: a password may look like one.
            let message = "what looks like a placeholder here goes to the add-on as it stands";
            check.warn(&path.key("configurationValues"), message, placeholder::HELP);
        }
        addon_roles(check, &path, addon);
    }
}

fn addon_roles(check: &mut Checker, path: &FieldPath, addon: &Addon) {
    let role = addon.role();
    item_role(check, path, &role, false);
    let ways = [
        role.is_given(),
        !addon.identities().is_empty(),
        addon.use_default_pod_identity_associations == Some(true),
    ];
    if ways.into_iter().filter(|is_used| *is_used).count() > 1 {
        let help = "Keep one of: a role or policies for OIDC, podIdentityAssociations, useDefaultPodIdentityAssociations.";
        check.fault(path, format!("add-on `{}` is given its role in two ways", addon.name), help);
    }
    for (index, identity) in addon.identities().iter().enumerate() {
        let path = path.key("podIdentityAssociations").index(index);
        pod_identity(check, &path, identity);
        let reason = "on an add-on, for which EKS takes only a role";
        let unused = [
            ("createServiceAccount", identity.create_service_account == Some(true)),
            ("disableSessionTags", identity.disable_session_tags == Some(true)),
        ];
        idle(check, &path, &unused, reason);
        // Without these, the add-on would have other rights than the file gives it.
        let unsupported = [
            ("targetRoleARN", filled(&identity.target_role_arn).is_some()),
            ("policy", filled(&identity.policy).is_some()),
        ];
        without_effect(check, &path, &unsupported, reason);
    }
}
