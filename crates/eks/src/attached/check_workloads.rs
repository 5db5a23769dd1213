//! Add-ons, Fargate profiles, capabilities and Karpenter.

use keelctl_manifest::{FieldPath, placeholder};

use super::model::Values;
use super::spec::filled;
use crate::addon::spec::Addon;
use crate::capability::spec::CapabilityType;
use crate::pod_roles::check::IAM_NAME;
use crate::spec::check::Checker;

const MOST_SELECTORS: usize = 5;
const OLDEST_KARPENTER: (u32, u32) = (0, 20);

impl Checker<'_> {
    pub fn addon_items(&mut self) {
        for (path, addon) in self.cluster.config.addons().with_paths() {
            self.aws_name(&path.key("name"), &addon.name, "-_", 100);
            self.item_tags(&path, addon.tags.as_ref(), false);
            if let Some(namespace) = addon.namespace() {
                self.object_name(&path.key("namespaceConfig").key("namespace"), namespace, false);
            }
            if filled(&addon.configuration_values)
                .is_some_and(|text| !Values::from(text).is_valid())
            {
                self.fault(
                    &path.key("configurationValues"),
                    "these values are not a JSON or YAML object",
                    "Write them under `configurationValues: |`, indented.",
                );
            }
            // Log shippers and collectors have variables of their own, so this may be meant.
            if filled(&addon.configuration_values).and_then(placeholder::find).is_some() {
                // It is not quoted: a password may look like one.
                let message = "what looks like a placeholder here goes to the add-on as it stands";
                let problem = self.cluster.problem(&path.key("configurationValues"), message);
                self.problems.push(problem.help(placeholder::HELP).warning());
            }
            self.addon_roles(&path, addon);
        }
    }

    fn addon_roles(&mut self, path: &FieldPath, addon: &Addon) {
        let role = addon.role();
        self.item_role(path, &role, false);
        let ways = [
            role.own.is_some() || role.has_policies(),
            !addon.identities().is_empty(),
            addon.use_default_pod_identity_associations == Some(true),
        ];
        if ways.into_iter().filter(|is_used| *is_used).count() > 1 {
            self.fault(
                path,
                format!("add-on `{}` is given its role in two ways", addon.name),
                "Keep one of: a role or policies for OIDC, podIdentityAssociations, useDefaultPodIdentityAssociations.",
            );
        }
        for (index, identity) in addon.identities().iter().enumerate() {
            let path = path.key("podIdentityAssociations").index(index);
            self.pod_identity(&path, identity);
            let reason = "on an add-on, for which EKS takes only a role";
            let idle = [
                ("createServiceAccount", identity.create_service_account == Some(true)),
                ("disableSessionTags", identity.disable_session_tags == Some(true)),
            ];
            self.idle(&path, &idle, reason);
            // Without these, the add-on would have other rights than the file gives it.
            let unsupported = [
                ("targetRoleARN", filled(&identity.target_role_arn).is_some()),
                ("policy", filled(&identity.policy).is_some()),
            ];
            self.without_effect(&path, &unsupported, reason);
        }
    }

    pub fn fargate_profiles(&mut self) {
        let profiles = self.cluster.config.fargate_profiles();
        let names: Vec<_> = profiles.iter().map(|profile| profile.name.clone()).collect();
        self.distinct(&FieldPath::dotted("fargateProfiles"), &names);
        for (path, profile) in profiles.with_paths() {
            self.aws_name(&path.key("name"), &profile.name, "-_", 100);
            if profile.name.starts_with("eks-") {
                self.fault(&path.key("name"), "EKS reserves the prefix `eks-`", "Rename it.");
            }
            let selectors = profile.selectors.as_deref().unwrap_or_default();
            if !(1..=MOST_SELECTORS).contains(&selectors.len()) {
                let message = format!("a Fargate profile needs 1 to {MOST_SELECTORS} selectors");
                self.fault(&path.key("selectors"), message, "Each names a namespace.");
            }
            for (index, selector) in selectors.iter().enumerate() {
                let path = path.key("selectors").index(index).key("namespace");
                self.is_given(&path, &selector.namespace, "Give a namespace.");
            }
            if let Some(arn) = filled(&profile.pod_execution_role_arn) {
                self.iam_arn(&path.key("podExecutionRoleARN"), arn, &["role"]);
            }
            self.item_tags(&path, profile.tags.as_ref(), false);
            let status = [("status", filled(&profile.status).is_some())];
            self.idle(&path, &status, "in a file: eksctl prints it");
        }
    }

    pub fn capabilities(&mut self) {
        let mut kinds = Vec::new();
        for (path, capability) in self.cluster.config.capabilities().with_paths() {
            self.aws_name(&path.key("name"), &capability.name, "-_", 100);
            self.item_role(&path, &capability.role(), false);
            self.item_tags(&path, capability.tags.as_ref(), true);
            self.access_policies(&path, capability.access_policies.as_deref().unwrap_or_default());
            if kinds.contains(&capability.kind) {
                let message = "EKS gives a cluster one capability of each type";
                self.fault(&path.key("type"), message, "Keep one.");
            }
            kinds.push(capability.kind);
            match (capability.kind, capability.argo()) {
                (CapabilityType::ArgoCd, None) => self.fault(
                    &path,
                    "Argo CD needs `configuration.argocd.awsIdc`",
                    "People sign in to it through IAM Identity Center.",
                ),
                (CapabilityType::ArgoCd, Some(_)) | (_, None) => {}
                _ => self.without_effect(&path, &[("configuration", true)], "on this type"),
            }
        }
    }

    pub fn karpenter(&mut self) {
        let Some(karpenter) = &self.cluster.config.karpenter else { return };
        let path = FieldPath::dotted("karpenter");
        if karpenter.release().is_none_or(|release| release < OLDEST_KARPENTER) {
            let message = format!("`{}` is not a usable Karpenter version", karpenter.version);
            self.fault(&path.key("version"), message, "Give one from 0.20.0 on, in full.");
        }
        if let Some(name) = filled(&karpenter.default_instance_profile) {
            self.aws_name(&path.key("defaultInstanceProfile"), name, IAM_NAME, 128);
        }
        if crate::attached::side_stacks::KarpenterStack::node_role(self.cluster.name()).len() > 64 {
            let message = "Karpenter's roles are named after the cluster, whose name is too long";
            self.fault(&path, message, "It may have 39 characters.");
        }
    }
}
