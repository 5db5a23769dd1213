//! Plans a cluster's items, and hands each feature what it needs of the ones before it. The order
//! here is the order of the changes in a plan.

use std::collections::BTreeSet;

use super::undeclared_stacks;
use crate::access::plan::node_roles::NodeRoles;
use crate::access::plan::planned::PlannedAccess;
use crate::access::plan::{entries, mappings, providers};
use crate::addon::plan::addons::{AddonPlanner, PlannedAddons};
use crate::addon::plan::cni;
use crate::fargate::plan::PlannedProfiles;
use crate::kube_objects::ServiceAccountId;
use crate::observe::items::LiveItems;
use crate::pod_roles::plan::service_accounts::AccountPlanner;
use crate::pod_roles::plan::{oidc, pod_identities};
use crate::{Draft, ItemContext, capability, fargate, karpenter};

/// What the node groups, and the passes that follow them, need to know of the items.
pub struct PlannedItems<'a> {
    pub access: PlannedAccess<'a>,
    pub profiles: PlannedProfiles,
    pub addons: PlannedAddons,
    /// The ARNs of the roles that something on the cluster assumes once this plan is applied.
    pub roles_in_use: BTreeSet<String>,
}

pub fn plan<'a>(
    cx: ItemContext<'a>,
    draft: &mut Draft,
    live: &'a LiveItems,
    node_roles: NodeRoles,
) -> PlannedItems<'a> {
    let of_capabilities: Vec<_> =
        live.capabilities.values().flat_map(|it| &it.model.role).collect();
    let mut access = PlannedAccess::new(cx, &live.access, node_roles);
    entries::plan(draft, &mut access, &of_capabilities);
    let oidc = &oidc::plan(cx, draft, live.pod_roles.oidc.as_ref());
    let profiles = fargate::plan::plan(cx, draft, &live.profiles, &access);

    let addon_planner = AddonPlanner { cx, oidc, profiles: &profiles };
    let mut addons = addon_planner.plan(draft);
    let accounts = AccountPlanner { cx, live: &live.pod_roles, access: &access, oidc };
    let mut roles_in_use = accounts.plan_declared(draft);
    let identities = pod_identities::plan(accounts, draft);
    cni::guard_permissions(*cx, draft, addons.cni_has_role);
    roles_in_use.extend(accounts.plan_undeclared(draft, &identities.created));
    addon_planner.plan_undeclared_agent(draft, &mut addons, identities.any_remain);
    roles_in_use.extend(identities.roles.into_iter().chain(addons.roles.clone()));

    mappings::plan(draft, &mut access);
    providers::plan(cx, draft, &live.access.providers);
    roles_in_use.extend(capability::plan::plan(cx, draft, &live.capabilities, &live.access));
    let LiveItems { pod_roles, network_tags, .. } = live;
    roles_in_use.extend(karpenter::plan::plan(
        cx,
        draft,
        &mut access,
        oidc,
        pod_roles,
        network_tags,
    ));
    karpenter::removal::prune(draft, &mut access, pod_roles, &live.karpenter);

    let cni_identity = identities.created.get(&ServiceAccountId::of_cni());
    cni::put_first(*cx, draft, &addons, cni_identity.into_iter().chain(&access.caller_ready));
    // A partial plan does not know every role that is in use.
    if !draft.is_partial() {
        undeclared_stacks::plan(draft, &mut access, &roles_in_use);
        oidc::prune(cx, draft, live.pod_roles.oidc.as_ref());
    }
    PlannedItems { access, profiles, addons, roles_in_use }
}
