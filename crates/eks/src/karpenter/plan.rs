//! Plans Karpenter's stack, its controller's role, its nodes' access and the tags that it looks for.

use std::collections::BTreeMap;

use keelctl_nodes::Kubelet;
use keelctl_plan::{Address, FieldChange, Input, count};
use keelctl_stack::Tags;

use super::apply::TagNetwork;
use super::chart::uses_pod_identity;
use super::nodes::{KarpenterNodes, lagging};
use super::template::KarpenterStack;
use crate::access::plan::planned::PlannedAccess;
use crate::item::list::filled;
use crate::item::plan::edit_of;
use crate::item_stack::{ItemStack, StackRequest};
use crate::kube_objects::ServiceAccountId;
use crate::names::tag;
use crate::network::{Export, Topology};
use crate::pod_roles::model::IDENTITY_AGENT;
use crate::pod_roles::observe::LivePodRoles;
use crate::pod_roles::plan::oidc::PlannedOidc;
use crate::pod_roles::plan::pod_identities::{self, PlannedIdentities};
use crate::pod_roles::plan::service_accounts::AccountPlanner;
use crate::pod_roles::spec::{PodIdentity, ServiceAccount, ServiceAccountMetadata};
use crate::template::read;
use crate::{Context, Draft, ItemContext, Op, names};

const DISCOVERY: &str = "karpenter.sh/discovery";

/// Gives the ARN of the controller's role, if that is known.
pub fn plan(
    cx: ItemContext,
    draft: &mut Draft,
    access: &mut PlannedAccess,
    oidc: &PlannedOidc,
    pod_roles: &LivePodRoles,
    network_tags: &BTreeMap<String, Tags>,
) -> Option<String> {
    let (config, cluster, address) =
        (&cx.cluster.config, cx.name(), cx.address().join("karpenter"));
    let (spec, account) = (config.karpenter.as_ref()?, &access.live.caller.as_ref()?.account);
    let partition = keelctl_aws::partition(cx.cluster.region());
    let arn = |kind: &str, name: &str| format!("arn:{partition}:iam::{account}:{kind}/{name}");
    let profile = filled(&spec.default_instance_profile).map(str::to_owned);
    let boundary = config.iam.as_ref().and_then(|it| filled(&it.service_role_permissions_boundary));
    let model = KarpenterStack {
        cluster: cluster.to_owned(),
        partition,
        profile: profile.unwrap_or_else(|| KarpenterStack::usual_profile(cluster)),
        boundary: boundary.map(str::to_owned),
        has_queue: spec.with_spot_interruption_queue == Some(true),
        statements: None,
    };
    let stack = StackRequest::new(cx, ItemStack::Karpenter, model).plan(cx, draft)?;
    let made: Vec<_> = stack.step.into_iter().filter(|_| stack.applied.is_none()).collect();
    let by_identity = uses_pod_identity(cx.cluster, |item| cx.stack_of(item).is_some());
    let ServiceAccountId { namespace, name } = ServiceAccountId::of_karpenter();
    let policies = Some(vec![arn("policy", &KarpenterStack::controller_policy(cluster))]);
    let role_name = Some(KarpenterStack::controller_role(cluster));
    let accounts = AccountPlanner { cx, live: pod_roles, access, oidc };
    let role = if config.has_only_pod_identity(&ServiceAccountId::of_karpenter()) && by_identity {
        None
    } else if by_identity {
        let controller = PodIdentity {
            namespace,
            service_account_name: name,
            create_service_account: Some(spec.create_service_account != Some(true)),
            role_name,
            permission_policy_arns: policies,
            ..PodIdentity::default()
        };
        let (first, mut planned) = (draft.steps().len(), PlannedIdentities::default());
        pod_identities::declared(accounts, draft, &controller, &mut planned);
        draft.steps_mut()[first..].iter_mut().for_each(|it| it.after.extend(made.clone()));
        planned.roles.pop_first()
    } else if oidc.issuer.is_none() {
        let reason = "its controller needs a way to its role, and the cluster would have none";
        draft.refuse(
            &address,
            reason,
            format!("Add {IDENTITY_AGENT} to `addons`, or set iam.withOIDC: true."),
        );
        None
    } else {
        let controller = ServiceAccount {
            metadata: ServiceAccountMetadata {
                name,
                namespace: Some(namespace),
                ..Default::default()
            },
            attach_policy_arns: policies,
            role_name,
            role_only: spec.create_service_account,
            ..ServiceAccount::default()
        };
        accounts.plan_one(draft, &controller, made.clone())
    };
    let node_role = Input::Known(arn("role", &KarpenterStack::node_role(cluster)));
    access.admit_nodes(draft, &address.join("access"), &node_role, false, made);
    tag_network(cx, draft, &address, network_tags);
    role
}

/// Adds the tags by which Karpenter's node classes usually pick subnets and security groups. A
/// VPC of the user's is never changed.
fn tag_network(
    cx: ItemContext,
    draft: &mut Draft,
    address: &Address,
    live: &BTreeMap<String, Tags>,
) {
    let (stack, key) = (names::cluster_stack(cx.name()), tag::in_cluster(cx.name()));
    let template = draft.templates.get(&stack).or(cx.templates.get(&stack));
    let owns_vpc = template.is_some_and(|template| read::has(template, "VPC"));
    let live_tag = |id: &str, key: &str| live.get(id)?.get(key);
    let mut add_tag = |name, op: TagNetwork, key: &str, value: &str| {
        let field = FieldChange::new(format!("tags.{key}"), None::<&str>, value);
        let change = draft.show(edit_of(&address.join(name), vec![field]));
        let tags = Tags::from([(key.to_owned(), value.to_owned())]);
        draft.item_step(change, "tag", cx.planned.after(), TagNetwork { tags, ..op });
    };

    let all = Topology::BOTH.into_iter().flat_map(|half| cx.planned.layout.exported(half));
    let untagged = all.filter(|(_, it)| it.id.as_ref().and_then(|id| live_tag(id, &key)).is_none());
    let subnets: Vec<_> = untagged.filter_map(|(it, _)| cx.planned.subnet_id(&it)).collect();
    if owns_vpc && !subnets.is_empty() {
        add_tag("subnets", TagNetwork { subnets, ..TagNetwork::default() }, &key, "");
    }
    if let Some(value) = cx.planned.tags.get(DISCOVERY)
        && let Some(group) = cx.planned.id(Export::ClusterSecurityGroup)
        && !matches!(&group, Input::Known(id) if live_tag(id, DISCOVERY) == Some(value))
    {
        let op = TagNetwork { groups: vec![group], ..TagNetwork::default() };
        add_tag("securitygroup", op, DISCOVERY, value);
    }
}

/// Has the control plane's next upgrade wait for the nodes that still lag behind the last.
pub fn await_nodes(cx: Context, draft: &mut Draft, nodes: &[Kubelet]) {
    let upgrade = draft.steps().iter().position(|it| it.op.is_upgrade());
    let (Some(upgrade), Some(live), Some(_)) =
        (upgrade, &cx.live.control_plane, &cx.cluster.config.karpenter)
    else {
        return;
    };
    let (version, limits) = (live.version, cx.options.limits(None));
    if let behind @ 1.. = lagging(nodes, version).len() {
        let message =
            format!("the upgrade waits for its {} to reach {version}", count(behind, "node"));
        draft.notice(&cx.address().join("karpenter"), message);
        let (notice, patience) = (limits.join_timeout, limits.join_timeout + limits.drain_timeout);
        let op = Op::item(cx.name(), KarpenterNodes::Follow { version, notice, patience });
        let wait = draft.check(format!("wait for Karpenter's nodes to reach {version}"), [], op);
        draft.steps_mut()[upgrade].after.push(wait);
    }
}
