//! The checks of capabilities that need no cloud.

use super::spec::CapabilityType;
use crate::Checker;
use crate::access::check::access_policies;
use crate::iam::item_role;
use crate::item::check::{eks_name, item_tags, without_effect};

pub fn capabilities(check: &mut Checker) {
    let mut kinds = Vec::new();
    for (path, capability) in check.cluster.config.capabilities().with_paths() {
        eks_name(check, &path.key("name"), &capability.name);
        item_role(check, &path, &capability.role(), false);
        item_tags(check, &path, capability.tags.as_ref(), true);
        access_policies(check, &path, capability.access_policies.as_deref().unwrap_or_default());
        if kinds.contains(&capability.kind) {
            let message = "EKS gives a cluster one capability of each type";
            check.fault(&path.key("type"), message, "Keep one.");
        }
        kinds.push(capability.kind);
        match (capability.kind, capability.argo()) {
            (CapabilityType::ArgoCd, None) => check.fault(
                &path,
                "Argo CD needs `configuration.argocd.awsIdc`",
                "People sign in to it through IAM Identity Center.",
            ),
            (CapabilityType::ArgoCd, Some(_)) | (_, None) => {}
            _ => without_effect(check, &path, &[("configuration", true)], "on this type"),
        }
    }
}
