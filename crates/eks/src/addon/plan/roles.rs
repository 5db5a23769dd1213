//! How an add-on gets its role: by pod identity, or through the OIDC provider.

use std::collections::BTreeMap;

use keelctl_plan::Input;

use super::addons::{CNI, Subject, usual_addons};
use crate::addon::spec::Addon;
use crate::attached::model::AddonSettings;
use crate::attached::part::{Account, Part};
use crate::attached::side_stack::Job;
use crate::attached::side_stacks::{RoleStack, Subjects, Trust};
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::iam::policies;
use crate::iam::policies::WellKnownPolicies;
use crate::marks::Marks;
use crate::names::tag;
use crate::network::spec::IpFamily;
use crate::plan::Planner;
use crate::pod_roles::spec::PodIdentity;
use crate::pod_roles::template::ROLE_OUTPUT;

const EBS: &str = "aws-ebs-csi-driver";
const EFS: &str = "aws-efs-csi-driver";
const ROLE: &str = "serviceAccountRoleARN";
const IDENTITIES: &str = "podIdentityAssociations";

/// Whether an add-on names a role for the OIDC provider, or gets one by default.
pub fn may_use_oidc(addon: &Addon) -> bool {
    addon.role().own.is_some()
        || addon.role().has_policies()
        || [CNI, EBS, EFS].contains(&addon.name().as_str())
}

/// The service accounts that call AWS, of the add-ons that get a role unasked.
fn known_accounts(addon: &str) -> Option<&'static [&'static str]> {
    match addon {
        CNI => Some(&["aws-node"]),
        EBS => Some(&["ebs-csi-controller-sa"]),
        EFS => Some(&["efs-csi-controller-sa", "efs-csi-node-sa"]),
        _ => None,
    }
}

/// Whether an add-on's service accounts are known without EKS's catalogue.
pub fn has_known_accounts(addon: &str) -> bool {
    known_accounts(addon).is_some()
}

type Identities = BTreeMap<String, Input>;

impl<'a> Planner<'a> {
    /// The names of an add-on's service accounts. With none known, any of its namespace.
    pub fn accounts_of(&self, addon: &str) -> Vec<&'a str> {
        match (known_accounts(addon), self.seen.catalog.addons.get(addon)) {
            (Some(names), _) => names.to_vec(),
            (None, Some(offer)) if !offer.recommended.is_empty() => {
                offer.recommended.keys().map(String::as_str).collect()
            }
            _ => vec!["*"],
        }
    }

    /// Whether the CNI's service account has a role as any other would.
    pub fn cni_account_has_role(&self) -> bool {
        let mut declared = self.cluster.config.service_accounts().iter().map(|it| it.account());
        let mut identities = self.cluster.config.pod_identities().iter().map(PodIdentity::account);
        declared.any(|it| it == Account::of_cni())
            || identities.any(|it| it == Account::of_cni())
            || self.stack_of(&Part::ServiceAccountRole(Account::of_cni())).is_some()
    }

    /// Sets the roles in `settings`, which start as the live ones.
    pub fn addon_roles(
        &mut self,
        ground: &PlannedCluster,
        subject: &Subject,
        settings: &mut AddonSettings,
        marks: &mut Marks,
    ) -> Option<()> {
        let blank = Addon::default();
        let spec = subject.spec().unwrap_or(&blank);
        let names_role = spec.role().own.is_some() || spec.role().has_policies();
        let asks_default = spec.use_default_pod_identity_associations == Some(true);
        let has_role = settings.inputs().next().is_some();
        let needs_iam =
            has_role || subject.offer.is_none_or(|it| it.needing_iam.contains(&settings.version));
        if !needs_iam {
            let names_accounts = !spec.identities().is_empty() || !subject.trusted().is_empty();
            if names_role || asks_default || names_accounts {
                self.notice(
                    &subject.address,
                    "needs no IAM permissions, says EKS, so it gets no role",
                );
            }
            return Some(());
        }
        let takes_identities = subject.offer.is_some_and(|offer| !offer.recommended.is_empty());
        let is_automatic = self.cluster.config.addons_config().auto_apply_pod_identity_associations
            && (subject.declared.is_some()
                || usual_addons(self.cluster.region()).contains(&subject.name))
            && (settings.role.is_none() || marks.was_set(ROLE))
            && spec.pod_identity_associations.is_none()
            && takes_identities;
        if (asks_default || !spec.identities().is_empty())
            && !takes_identities
            && settings.identities.is_empty()
        {
            let hint = "Give it attachPolicyARNs or serviceAccountRoleARN, with iam.withOIDC.";
            self.refuse(&subject.address, "EKS has no pod identity for this add-on", hint);
            return None;
        }

        let (role, identities) = if names_role {
            (
                Some(self.named_addon_role(ground, (subject, settings), spec)?),
                Some(Identities::new()),
            )
        } else if !spec.identities().is_empty() {
            (None, Some(self.named_identities(ground, subject, settings)?))
        } else if asks_default || is_automatic {
            (None, Some(self.default_identities(ground, subject, settings)?))
        } else {
            (None, spec.pod_identity_associations.as_ref().map(|_| Identities::new()))
        };
        let identities_now = Some(settings.identities.clone()).filter(|it| !it.is_empty());
        settings.identities =
            marks.choose(IDENTITIES, identities, identities_now).unwrap_or_default();
        settings.role = if role.is_some() {
            marks.choose(ROLE, role, None)
        } else if !settings.identities.is_empty() && !marks.kept.contains(&IDENTITIES) {
            None
        } else if let Some(job) = self.default_addon_role(ground, subject, settings, marks) {
            Some(self.role_stack(ground, job)?)
        } else if subject.name == CNI
            && self.drops_oidc()
            && self.has_stacks_role(subject, settings)
        {
            // It came with the provider, and cannot be assumed without it.
            None
        } else {
            if subject.declared.is_none() && self.has_stacks_role(subject, settings) {
                self.retag_role(ground, &Part::AddonRole(subject.name.to_owned()));
            }
            marks.choose(ROLE, None, settings.role.take())
        };
        self.check_addon_roles(ground, subject, settings);
        Some(())
    }

    fn check_addon_roles(
        &mut self,
        ground: &PlannedCluster,
        subject: &Subject,
        settings: &AddonSettings,
    ) {
        if settings.role.is_none()
            && subject.spec().is_some_and(|spec| filled(&spec.permissions_boundary).is_some())
        {
            self.notice(
                &subject.address,
                "has no role for the OIDC provider, so its permissionsBoundary is not applied",
            );
        }
        let stack = Part::AddonRole(subject.name.to_owned()).stack_name(self.cluster.name());
        if let Some((path, _)) = &subject.declared
            && !subject.trusted().is_empty()
            && !self.ledger.claimed.contains(&stack)
        {
            let message = "this add-on has no role that keelctl makes for the OIDC provider";
            let help = "Give it attachPolicyARNs, with iam.withOIDC, or remove this field.";
            self.fault(&path.key("trustedServiceAccounts"), message, help);
        }
        let lacks_role = settings.inputs().next().is_none() && !self.cni_account_has_role();
        if subject.name == CNI
            && subject.live.is_none()
            && lacks_role
            && ground.layout.ip_family != IpFamily::default()
        {
            let message = "has no role, and under IPv6 the nodes' usual policy does not do: set iam.withOIDC, or give it a pod identity";
            self.notice(&subject.address, message);
        }
    }

    /// The job for the role that an add-on assumes through the OIDC provider.
    fn addon_role_job(
        &mut self,
        subject: &Subject,
        settings: &AddonSettings,
        spec: &Addon,
    ) -> Option<Job<RoleStack>> {
        let namespace = (settings.namespace.as_deref())
            .or(subject.offer.and_then(|it| it.namespace.as_deref()))
            .unwrap_or("kube-system");
        let chosen = subject.trusted();
        let names = match chosen {
            [] => self.accounts_of(subject.name),
            _ => chosen.iter().map(String::as_str).collect(),
        };
        let qualified = |name: &&str| {
            let (namespace, name) = name.split_once('/').unwrap_or((namespace, name));
            format!("{namespace}:{name}")
        };
        let is_pattern = names.iter().any(|name| name.contains(['*', '?']));
        let (part, subjects) =
            (Part::AddonRole(subject.name.to_owned()), names.iter().map(qualified));
        let mut job = self.oidc_role_job(part, &spec.role(), subjects.collect(), is_pattern)?;
        job.blueprint.subjects = if chosen.is_empty() { Subjects::Usual } else { Subjects::Chosen };
        Some(job)
    }

    fn named_addon_role(
        &mut self,
        ground: &PlannedCluster,
        (subject, settings): (&Subject, &AddonSettings),
        spec: &Addon,
    ) -> Option<Input> {
        match spec.role().own {
            Some(arn) => self.need_issuer(&subject.address).map(|_| Input::Known(arn.to_owned())),
            None => {
                let job = self.addon_role_job(subject, settings, spec)?;
                self.role_stack(ground, job)
            }
        }
    }

    fn has_stacks_role(&self, subject: &Subject, settings: &AddonSettings) -> bool {
        let stack = self.stack_of(&Part::AddonRole(subject.name.to_owned()));
        let role = stack.and_then(|it| it.outputs.get(ROLE_OUTPUT)).cloned().map(Input::Known);
        role.is_some() && settings.role == role
    }

    /// The role that the CNI and the storage drivers get unasked on a cluster with an OIDC provider.
    fn default_addon_role(
        &mut self,
        ground: &PlannedCluster,
        subject: &Subject,
        settings: &AddonSettings,
        marks: &Marks,
    ) -> Option<Job<RoleStack>> {
        let has_ours = self.has_stacks_role(subject, settings);
        let is_dropped = marks.was_set(ROLE) || marks.was_set(IDENTITIES);
        // Groups made from here on leave the CNI's permissions to its own role.
        let turns_oidc_on = subject.name == CNI
            && settings.role.is_none()
            && self.cluster.config.with_oidc() == Some(true)
            && self.seen.attached.oidc.as_ref().is_none_or(|it| it.tags.contains_key(tag::FORMAT));
        let is_due = subject.live.is_none()
            || is_dropped
            || turns_oidc_on
            || (has_ours && subject.declared.is_some());
        let is_served = !settings.identities.is_empty()
            || (subject.name == CNI && !has_ours && self.cni_account_has_role());
        if !is_due || is_served || self.ledger.issuer.is_none() {
            return None;
        }
        let mut spec = Addon {
            permissions_boundary: subject.spec().and_then(|it| it.permissions_boundary.clone()),
            ..Addon::default()
        };
        let partition = keelctl_aws::partition(self.cluster.region());
        match subject.name {
            CNI if ground.layout.ip_family != IpFamily::default() => {
                spec.attach_policy = policies::ipv6_cni().as_object().cloned()
            }
            CNI => {
                spec.attach_policy_arns =
                    Some(vec![format!("arn:{partition}:iam::aws:policy/AmazonEKS_CNI_Policy")])
            }
            EBS | EFS => {
                let (ebs_csi_controller, efs_csi_controller) =
                    (subject.name == EBS, subject.name == EFS);
                spec.well_known_policies = Some(WellKnownPolicies {
                    ebs_csi_controller,
                    efs_csi_controller,
                    ..Default::default()
                });
            }
            _ => return None,
        }
        let mut job = self.addon_role_job(subject, settings, &spec)?;
        job.blueprint.chose_policies = false;
        Some(job)
    }

    fn identity_part(subject: &Subject, account: &str) -> Part {
        Part::AddonIdentityRole { addon: subject.name.to_owned(), account: account.to_owned() }
    }

    fn named_identities(
        &mut self,
        ground: &PlannedCluster,
        subject: &Subject,
        settings: &AddonSettings,
    ) -> Option<Identities> {
        let namespace =
            settings.namespace.as_ref().or(subject.offer.and_then(|it| it.namespace.as_ref()));
        let mut roles = Vec::new();
        for spec in subject.spec()?.identities() {
            let account = &spec.service_account_name;
            if let Some(namespace) = namespace.filter(|it| **it != spec.namespace) {
                let reason = format!(
                    "it runs in {namespace}, so EKS cannot give {} its pod identity",
                    spec.account()
                );
                self.refuse(&subject.address, reason, "Correct the association's namespace.");
            }
            let holder = (Self::identity_part(subject, account), Trust::PODS);
            let role = self.service_role(ground, holder, &spec.role(), spec.tags.as_ref());
            roles.push(role.map(|role| (account.clone(), role)));
        }
        roles.into_iter().collect()
    }

    fn default_identities(
        &mut self,
        ground: &PlannedCluster,
        subject: &Subject,
        settings: &AddonSettings,
    ) -> Option<Identities> {
        let mut identities = settings.identities.clone();
        for (account, recommended) in &subject.offer?.recommended {
            let part = Self::identity_part(subject, account);
            let is_served = subject.name == CNI && self.cni_account_has_role();
            if self.stack_of(&part).is_none() && (identities.contains_key(account) || is_served) {
                continue;
            }
            let spec = match subject.name == CNI && ground.layout.ip_family != IpFamily::default() {
                true => PodIdentity {
                    permission_policy: policies::ipv6_cni().as_object().cloned(),
                    ..Default::default()
                },
                false => PodIdentity {
                    permission_policy_arns: Some(recommended.clone()),
                    ..Default::default()
                },
            };
            let mut job = self.role_job(part, &spec.role(), Trust::PODS);
            job.blueprint.chose_policies = false;
            identities.insert(account.clone(), self.role_stack(ground, job)?);
        }
        Some(identities)
    }
}
