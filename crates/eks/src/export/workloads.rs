//! Fargate profiles, capabilities and Karpenter.

use std::collections::BTreeSet;

use super::access::access_policies;
use super::exporter::Exporter;
use super::roles::StackRole;
use crate::access::model::is_of_capability;
use crate::capability::model::CapabilityStack;
use crate::capability::spec::{Capability, CapabilityConfiguration, CapabilityType};
use crate::control_plane::template::roles::FARGATE_OUTPUT;
use crate::fargate::spec::FargateProfile;
use crate::item_stack::{ItemStack, StackModel};
use crate::karpenter::spec::Karpenter;
use crate::karpenter::template::KarpenterStack;
use crate::kube_objects::ServiceAccountId;
use crate::marks::{Marks, users_own};
use crate::network::Topology;
use crate::role_stack::model::Trust;
use crate::values::{if_on, texts, unless};

/// eksctl puts it on Karpenter's stack.
const KARPENTER_VERSION: &str = "alpha.eksctl.io/karpenter-version";

impl Exporter<'_> {
    pub(super) fn fargate_profiles(&self) -> Vec<FargateProfile> {
        let separate = self.stack_of(&ItemStack::FargateRole).map(|(stack, _)| stack);
        let usual_role =
            self.stack.into_iter().chain(separate).find_map(|it| it.outputs.get(FARGATE_OUTPUT));
        let private = self.layout.exported(Topology::Private);
        let private: BTreeSet<String> = private.filter_map(|(_, it)| it.id.clone()).collect();
        let profiles = self.seen.items.profiles.iter();
        profiles
            .filter(|(_, live)| ["ACTIVE", "CREATING"].contains(&live.status.as_str()))
            .map(|(name, live)| {
                let (profile, is_named) =
                    (live.model.clone(), Marks::read(&live.tags).was_set("subnets"));
                FargateProfile {
                    name: name.clone(),
                    selectors: Some(profile.selectors.into_iter().collect()),
                    pod_execution_role_arn: profile.role.filter(|arn| Some(arn) != usual_role),
                    subnets: profile
                        .subnets
                        .filter(|ids| is_named || *ids != private)
                        .and_then(texts),
                    tags: users_own(&live.tags),
                    status: None,
                }
            })
            .collect()
    }

    pub(super) fn capabilities(&mut self) -> Vec<Capability> {
        let mut specs = Vec::new();
        for name in self.seen.items.capabilities.keys() {
            match self.capability(name) {
                Some(spec) => specs.push(spec),
                None => {
                    self.omit(format!("capability/{name}"), "no stack that can be read holds it")
                }
            }
        }
        specs
    }

    fn capability(&self, name: &str) -> Option<Capability> {
        let (stack, template) = self.stack_of(&ItemStack::Capability(name.to_owned()))?;
        let mut blank = CapabilityStack {
            cluster: self.live.name.clone(),
            name: name.to_owned(),
            kind: CapabilityType::Ack,
            role: String::new(),
            propagation: Default::default(),
            argo: None,
        };
        let applied = blank.align_with(template).ok()?;
        let entry = self.seen.items.access.entries.get(&applied.role);
        let mut granted = entry.map(|entry| entry.model.policies.clone()).unwrap_or_default();
        granted.retain(|arn, _| !is_of_capability(arn));
        let role =
            self.stack_role(&ItemStack::CapabilityRole(name.to_owned()), Trust::CAPABILITIES);
        let role = role.filter(|role| role.arn == applied.role);
        let role_arn = role.is_none().then_some(applied.role);
        let StackRole { all_managed, inline, boundary, .. } = role.unwrap_or_default();
        Some(Capability {
            name: applied.name,
            kind: applied.kind,
            role_arn,
            attach_policy_arns: all_managed,
            attach_policy: inline,
            permissions_boundary: boundary,
            access_policies: access_policies(&granted),
            delete_propagation_policy: None,
            configuration: applied.argo.map(|it| CapabilityConfiguration { argocd: Some(it) }),
            tags: self.own_tags(&stack.tags),
        })
    }

    pub(super) fn karpenter(&mut self) -> Option<Karpenter> {
        let (stack, template) = self.stack_of(&ItemStack::Karpenter)?;
        let usual_profile = KarpenterStack::usual_profile(&self.live.name);
        let mut blank = KarpenterStack {
            cluster: self.live.name.clone(),
            partition: self.layout.partition,
            profile: usual_profile.clone(),
            boundary: None,
            has_queue: false,
            statements: None,
        };
        let object = self.seen.items.pod_roles.accounts.get(&ServiceAccountId::of_karpenter());
        // The chart labels its service account, and eksctl's tag stays at the first version.
        let labelled = object.and_then(|it| it.meta.labels.get("app.kubernetes.io/version"));
        let running = self.seen.items.karpenter.version.as_ref();
        let version = running.or(labelled).map(String::as_str).or(stack.tag(KARPENTER_VERSION));
        let Some((version, applied)) = version.zip(blank.align_with(template).ok()) else {
            self.omit("karpenter", "nothing tells its chart's version; add the section by hand");
            return None;
        };
        Some(Karpenter {
            version: version.to_owned(),
            create_service_account: if_on(!object.is_some_and(|it| it.is_made_by_tool())),
            default_instance_profile: unless(applied.profile, usual_profile),
            with_spot_interruption_queue: if_on(applied.has_queue),
        })
    }
}
