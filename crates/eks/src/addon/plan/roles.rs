//! How an add-on gets its role: by pod identity, or through the OIDC provider.

use std::collections::BTreeMap;

use keelctl_plan::Input;

use super::view::AddonView;
use crate::addon::catalog::service_accounts_of;
use crate::addon::defaults::{CNI, EBS, EFS, usual_addons};
use crate::addon::model::AddonSettings;
use crate::addon::spec::Addon;
use crate::iam::policies;
use crate::item::list::filled;
use crate::item_stack::{ItemStack, StackRequest};
use crate::kube_objects::ServiceAccountId;
use crate::marks::Marks;
use crate::network::IpFamily;
use crate::pod_roles::plan::oidc::drops_oidc;
use crate::pod_roles::spec::PodIdentity;
use crate::role_stack::model::{RoleStack, Subjects, Trust};
use crate::role_stack::plan::{retag_role, service_role};
use crate::role_stack::template::ROLE_OUTPUT;
use crate::{Draft, ItemContext};

const ROLE: &str = "serviceAccountRoleARN";
const IDENTITIES: &str = "podIdentityAssociations";

type Identities = BTreeMap<String, Input>;

/// Whether the CNI's service account has a role as any other would, and not through its add-on.
pub fn cni_account_has_role(cx: ItemContext) -> bool {
    let (config, cni) = (&cx.cluster.config, ServiceAccountId::of_cni());
    config.service_accounts().iter().any(|it| it.account() == cni)
        || config.pod_identities().iter().any(|it| it.account() == cni)
        || cx.stack_of(&ItemStack::ServiceAccountRole(cni)).is_some()
}

/// Sets the roles in `settings`, which start as the live ones. `None` if the plan is refused, or
/// must first wait for a role's stack.
pub fn plan_roles(
    addon: &AddonView,
    draft: &mut Draft,
    settings: &mut AddonSettings,
    marks: &mut Marks,
) -> Option<()> {
    let (&AddonView { cx, name, offer, .. }, blank) = (addon, Addon::default());
    let spec = addon.spec().unwrap_or(&blank);
    let asks_default = spec.use_default_pod_identity_associations == Some(true);
    let asks_identities = asks_default || !spec.identities().is_empty();
    let has_role = settings.inputs().next().is_some();
    if !has_role && offer.is_some_and(|it| !it.needing_iam.contains(&settings.version)) {
        if spec.role().is_given() || asks_identities || !trusted(addon).is_empty() {
            draft.notice(&addon.address, "needs no IAM permissions, says EKS, so it gets no role");
        }
        return Some(());
    }
    let takes_identities = offer.is_some_and(|offer| !offer.recommended.is_empty());
    let is_automatic = cx.cluster.config.addons_config().auto_apply_pod_identity_associations
        && (addon.declared.is_some() || usual_addons(cx.cluster.region()).contains(&name))
        && (settings.role.is_none() || marks.was_set(ROLE))
        && spec.pod_identity_associations.is_none()
        && takes_identities;
    if asks_identities && !takes_identities && settings.identities.is_empty() {
        let hint = "Give it attachPolicyARNs or serviceAccountRoleARN, with iam.withOIDC.";
        draft.refuse(&addon.address, "EKS has no pod identity for this add-on", hint);
        return None;
    }

    let (role, identities) = if spec.role().is_given() {
        let issuer = addon.oidc.require(draft, &addon.address)?;
        let role = match spec.role().own {
            Some(arn) => Input::Known(arn.to_owned()),
            None => oidc_role(addon, issuer, settings, spec).plan_role(cx, draft)?,
        };
        (Some(role), Some(Identities::new()))
    } else if !spec.identities().is_empty() {
        (None, Some(named_identities(addon, draft, settings)?))
    } else if asks_default || is_automatic {
        (None, Some(default_identities(addon, draft, settings)?))
    } else {
        (None, spec.pod_identity_associations.as_ref().map(|_| Identities::new()))
    };
    let identities_now = Some(settings.identities.clone()).filter(|it| !it.is_empty());
    settings.identities = marks.choose(IDENTITIES, identities, identities_now).unwrap_or_default();
    let has_ours = has_stacks_role(addon, settings);
    settings.role = if role.is_some() {
        marks.choose(ROLE, role, None)
    } else if !settings.identities.is_empty() && !marks.kept.contains(&IDENTITIES) {
        None
    } else if let Some(request) = default_role(addon, settings, marks) {
        Some(request.plan_role(cx, draft)?)
    } else if name == CNI && drops_oidc(cx) && has_ours {
        // It came with the provider, and cannot be assumed without it.
        None
    } else {
        if addon.declared.is_none() && has_ours {
            retag_role(cx, draft, &role_item(addon));
        }
        marks.choose(ROLE, None, settings.role.take())
    };
    check_roles(addon, draft, settings);
    Some(())
}

/// The service accounts that the file lets assume its role.
fn trusted<'a>(addon: &AddonView<'a>) -> &'a [String] {
    addon.spec().and_then(|it| it.trusted_service_accounts.as_deref()).unwrap_or_default()
}

fn role_item(addon: &AddonView) -> ItemStack {
    ItemStack::AddonRole(addon.name.to_owned())
}

fn identity_item(addon: &AddonView, account: &str) -> ItemStack {
    ItemStack::AddonIdentityRole { addon: addon.name.to_owned(), account: account.to_owned() }
}

fn namespace<'a>(addon: &AddonView<'a>, settings: &'a AddonSettings) -> Option<&'a str> {
    settings.namespace.as_deref().or(addon.offer.and_then(|it| it.namespace.as_deref()))
}

/// Under IPv6 the CNI needs a policy that AWS does not manage.
fn is_ipv6_cni(addon: &AddonView) -> bool {
    addon.name == CNI && addon.cx.planned.layout.ip_family != IpFamily::default()
}

/// Whether it assumes the role that is in its own stack.
fn has_stacks_role(addon: &AddonView, settings: &AddonSettings) -> bool {
    let role = addon.cx.stack_of(&role_item(addon)).and_then(|it| it.outputs.get(ROLE_OUTPUT));
    role.is_some() && settings.role == role.cloned().map(Input::Known)
}

/// Reports the fields that have no effect on the roles that it ends with.
fn check_roles(addon: &AddonView, draft: &mut Draft, settings: &AddonSettings) {
    let AddonView { cx, address, .. } = addon;
    let has_boundary = addon.spec().is_some_and(|it| filled(&it.permissions_boundary).is_some());
    if settings.role.is_none() && has_boundary {
        let message =
            "has no role for the OIDC provider, so its permissionsBoundary is not applied";
        draft.notice(address, message);
    }
    if let Some((path, _)) = &addon.declared
        && !trusted(addon).is_empty()
        && !draft.declared_stacks.contains(&role_item(addon).stack_name(cx.name()))
    {
        let message = "this add-on has no role that keelctl makes for the OIDC provider";
        let help = "Give it attachPolicyARNs, with iam.withOIDC, or remove this field.";
        draft.reject(**cx, &path.key("trustedServiceAccounts"), message, help);
    }
    let lacks_role = settings.inputs().next().is_none() && !cni_account_has_role(*cx);
    if is_ipv6_cni(addon) && addon.live.is_none() && lacks_role {
        let message = "has no role, and under IPv6 the nodes' usual policy does not do: set iam.withOIDC, or give it a pod identity";
        draft.notice(address, message);
    }
}

/// The stack of the role that an add-on assumes through the OIDC provider.
fn oidc_role(
    addon: &AddonView,
    issuer: &Input,
    settings: &AddonSettings,
    spec: &Addon,
) -> StackRequest<RoleStack> {
    let namespace = namespace(addon, settings).unwrap_or("kube-system");
    let (names, origin) = match trusted(addon) {
        [] => (service_accounts_of(addon.name, addon.offer), Subjects::Usual),
        chosen => (chosen.iter().map(String::as_str).collect(), Subjects::Chosen),
    };
    let subjects = names.iter().map(|name| {
        let (namespace, name) = name.split_once('/').unwrap_or((namespace, name));
        format!("{namespace}:{name}")
    });
    let (item, is_pattern) = (role_item(addon), names.iter().any(|it| it.contains(['*', '?'])));
    let mut request = StackRequest::oidc_role(
        addon.cx,
        item,
        &spec.role(),
        issuer,
        subjects.collect(),
        is_pattern,
    );
    request.model.subjects = origin;
    request
}

/// The role that the CNI and the storage drivers get unasked on a cluster with an OIDC provider.
fn default_role(
    addon: &AddonView,
    settings: &AddonSettings,
    marks: &Marks,
) -> Option<StackRequest<RoleStack>> {
    let (&AddonView { cx, name, oidc, .. }, has_ours) = (addon, has_stacks_role(addon, settings));
    let is_dropped = marks.was_set(ROLE) || marks.was_set(IDENTITIES);
    // Groups made from here on leave the CNI's permissions to its own role.
    let turns_oidc_on = name == CNI && settings.role.is_none() && oidc.is_from_files;
    let is_due = addon.live.is_none()
        || is_dropped
        || turns_oidc_on
        || (has_ours && addon.declared.is_some());
    let is_served =
        !settings.identities.is_empty() || (name == CNI && !has_ours && cni_account_has_role(cx));
    let issuer = oidc.issuer.as_ref().filter(|_| is_due && !is_served)?;
    let permissions_boundary = addon.spec().and_then(|it| it.permissions_boundary.clone());
    let mut spec = Addon { permissions_boundary, ..Addon::default() };
    match name {
        CNI if is_ipv6_cni(addon) => spec.attach_policy = policies::ipv6_cni().as_object().cloned(),
        CNI => {
            let partition = keelctl_aws::partition(cx.cluster.region());
            let policy = format!("arn:{partition}:iam::aws:policy/AmazonEKS_CNI_Policy");
            spec.attach_policy_arns = Some(vec![policy]);
        }
        EBS => spec.well_known_policies.get_or_insert_default().ebs_csi_controller = true,
        EFS => spec.well_known_policies.get_or_insert_default().efs_csi_controller = true,
        _ => return None,
    }
    let mut request = oidc_role(addon, issuer, settings, &spec);
    request.model.chose_policies = false;
    Some(request)
}

fn named_identities(
    addon: &AddonView,
    draft: &mut Draft,
    settings: &AddonSettings,
) -> Option<Identities> {
    let mut roles = Vec::new();
    for spec in addon.spec()?.identities() {
        if let Some(namespace) = namespace(addon, settings).filter(|it| *it != spec.namespace) {
            let account = spec.account();
            let reason =
                format!("it runs in {namespace}, so EKS cannot give {account} its pod identity");
            draft.refuse(&addon.address, reason, "Correct the association's namespace.");
        }
        let (item, tags) = (identity_item(addon, &spec.service_account_name), spec.tags.as_ref());
        let role = service_role(addon.cx, draft, item, &spec.role(), tags);
        roles.push(role.map(|role| (spec.service_account_name.clone(), role)));
    }
    roles.into_iter().collect()
}

/// The pod identities that EKS recommends, for the service accounts that have no other role.
fn default_identities(
    addon: &AddonView,
    draft: &mut Draft,
    settings: &AddonSettings,
) -> Option<Identities> {
    let (cx, mut identities) = (addon.cx, settings.identities.clone());
    let is_served = addon.name == CNI && cni_account_has_role(cx);
    for (account, recommended) in &addon.offer?.recommended {
        let (item, mut spec) = (identity_item(addon, account), PodIdentity::default());
        if cx.stack_of(&item).is_none() && (identities.contains_key(account) || is_served) {
            continue;
        }
        match is_ipv6_cni(addon) {
            true => spec.permission_policy = policies::ipv6_cni().as_object().cloned(),
            false => spec.permission_policy_arns = Some(recommended.clone()),
        }
        let mut request = StackRequest::role(cx, item, &spec.role(), Trust::PODS);
        request.model.chose_policies = false;
        identities.insert(account.clone(), request.plan_role(cx, draft)?);
    }
    Some(identities)
}
