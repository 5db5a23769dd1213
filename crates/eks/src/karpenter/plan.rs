//! Plans Karpenter's stack, its controller's role, its nodes' access and the tags that it looks for.

use std::collections::BTreeMap;

use keelctl_plan::{Address, FieldChange, Input, shell_word};
use keelctl_stack::Tags;

use super::apply::TagNetwork;
use super::spec::Karpenter;
use super::template::KarpenterStack;
use crate::access::plan::planned::PlannedAccess;
use crate::item::list::filled;
use crate::item::plan::edit_of;
use crate::item_stack::{ItemStack, StackRequest};
use crate::kube_objects::ServiceAccountId;
use crate::names::tag;
use crate::network::{Export, Topology};
use crate::pod_roles::observe::LivePodRoles;
use crate::pod_roles::plan::oidc::PlannedOidc;
use crate::pod_roles::plan::service_accounts::AccountPlanner;
use crate::pod_roles::spec::{ServiceAccount, ServiceAccountMetadata};
use crate::template::read;
use crate::{Draft, ItemContext, names};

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
    let role_name = format!("eksctl-{cluster}-iamservice-role");
    let command = chart_command(spec, &model, &arn("role", &role_name));
    draft.notice(&address.join("chart"), format!("not managed; run: {command}"));

    let stack = StackRequest::new(cx, ItemStack::Karpenter, model).plan(cx, draft)?;
    let made: Vec<_> = stack.step.into_iter().filter(|_| stack.applied.is_none()).collect();
    let ServiceAccountId { namespace, name } = ServiceAccountId::of_karpenter();
    let namespace = Some(namespace);
    let policy = arn("policy", &KarpenterStack::controller_policy(cluster));
    let controller = ServiceAccount {
        metadata: ServiceAccountMetadata { name, namespace, ..Default::default() },
        attach_policy_arns: Some(vec![policy]),
        role_name: Some(role_name),
        role_only: spec.create_service_account,
        ..ServiceAccount::default()
    };
    let accounts = AccountPlanner { cx, live: pod_roles, access, oidc };
    let role = accounts.plan_one(draft, &controller, made.clone());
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

/// The Helm command that installs the chart for this stack and role.
fn chart_command(spec: &Karpenter, stack: &KarpenterStack, role: &str) -> String {
    // Settings lost their `aws` level in 0.33, and chart versions their `v` in 0.35.
    let release = spec.release().unwrap_or_default();
    let (level, queue) = if release < (0, 33) {
        ("settings.aws", "interruptionQueueName")
    } else {
        ("settings", "interruptionQueue")
    };
    let version = format!(
        "{}{}",
        if release < (0, 35) { "v" } else { "" },
        spec.version.trim_start_matches('v')
    );
    let makes_account = spec.create_service_account == Some(true);
    let settings = [
        Some(format!("{level}.clusterName={}", stack.cluster)),
        (release < (0, 33)).then(|| format!("{level}.defaultInstanceProfile={}", stack.profile)),
        stack.has_queue.then(|| format!("{level}.{queue}={}", stack.cluster)),
        Some(format!("serviceAccount.create={makes_account}")),
        Some("serviceAccount.name=karpenter".to_owned()),
        makes_account
            .then(|| format!(r"serviceAccount.annotations.eks\.amazonaws\.com/role-arn={role}")),
    ];
    let start = "helm upgrade --install karpenter oci://public.ecr.aws/karpenter/karpenter --namespace karpenter --create-namespace --version";
    let settings = settings.into_iter().flatten().flat_map(|setting| ["--set".to_owned(), setting]);
    let words = start.split(' ').map(str::to_owned).chain([version]).chain(settings);
    words.map(|word| shell_word(&word)).collect::<Vec<_>>().join(" ")
}
