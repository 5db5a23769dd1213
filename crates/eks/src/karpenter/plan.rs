//! Karpenter's side in AWS, and the commands for the software that keelctl does not install.

use keelctl_plan::{Action, Address, Change, Fields, Input, shell_word};
use keelctl_stack::Tags;

use super::spec::Karpenter;
use crate::attached::apply::AttachOp;
use crate::attached::part::{Account, Part};
use crate::attached::side_stacks::KarpenterStack;
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::names;
use crate::network::layout::Export;
use crate::network::topology::Topology;
use crate::plan::Planner;
use crate::pod_roles::spec::{ServiceAccount, ServiceAccountMetadata};

const DISCOVERY: &str = "karpenter.sh/discovery";

/// The flags of `flux bootstrap` whose values are never secret. Any other's may be.
const PLAIN_FLUX_FLAGS: [&str; 22] = [
    "author-email",
    "author-name",
    "branch",
    "cluster-domain",
    "components",
    "components-extra",
    "context",
    "group",
    "hostname",
    "interval",
    "kubeconfig",
    "namespace",
    "network-policy",
    "owner",
    "path",
    "personal",
    "private",
    "private-key-file",
    "read-write-key",
    "repository",
    "token-auth",
    "version",
];

fn command(words: impl IntoIterator<Item = String>) -> String {
    words.into_iter().map(|word| shell_word(&word)).collect::<Vec<_>>().join(" ")
}

impl Planner<'_> {
    pub fn karpenter(&mut self, ground: &PlannedCluster) -> Option<()> {
        let (config, cluster) = (&self.cluster.config, self.cluster.name());
        let (spec, address) = (config.karpenter.as_ref()?, self.address().join("karpenter"));
        let partition = keelctl_aws::partition(self.cluster.region());
        let account = &self.seen.attached.caller.as_ref()?.account;
        let arn = |kind: &str, name: &str| format!("arn:{partition}:iam::{account}:{kind}/{name}");
        let usual_profile = || KarpenterStack::usual_profile(cluster);
        let boundary =
            config.iam.as_ref().and_then(|iam| filled(&iam.service_role_permissions_boundary));
        let stack = KarpenterStack {
            cluster: cluster.to_owned(),
            partition,
            profile: filled(&spec.default_instance_profile)
                .map_or_else(usual_profile, str::to_owned),
            boundary: boundary.map(str::to_owned),
            has_queue: spec.with_spot_interruption_queue == Some(true),
            statements: None,
        };
        let role_name = format!("eksctl-{cluster}-iamservice-role");
        self.karpenter_chart(spec, &stack, &arn("role", &role_name));

        let planned = self.side_stack(ground, self.job(Part::Karpenter, stack))?;
        let made: Vec<_> = planned.step.into_iter().filter(|_| planned.applied.is_none()).collect();
        let Account { namespace, name } = Account::of_karpenter();
        let controller = ServiceAccount {
            metadata: ServiceAccountMetadata {
                name,
                namespace: Some(namespace),
                ..Default::default()
            },
            attach_policy_arns: Some(vec![arn(
                "policy",
                &KarpenterStack::controller_policy(cluster),
            )]),
            role_name: Some(role_name),
            role_only: spec.create_service_account,
            ..ServiceAccount::default()
        };
        self.service_account(ground, &controller, made.clone());
        let node_role = Input::Known(arn("role", &KarpenterStack::node_role(cluster)));
        self.admit_nodes(ground, &address.join("access"), &node_role, false, made);
        self.discovery_tags(ground, &address);
        Some(())
    }

    /// The tags by which Karpenter's node classes usually pick subnets and security groups. A VPC
    /// of the user's is never changed.
    fn discovery_tags(&mut self, ground: &PlannedCluster, address: &Address) {
        let cluster = self.cluster.name();
        let live = &self.seen.attached.network_tags;
        let tags_of = |id: &str| live.get(id);

        let stack = names::cluster_stack(cluster);
        let template = self.draft.templates.get(&stack).or(self.seen.templates.get(&stack));
        let owns_vpc = template.is_some_and(|template| template["Resources"]["VPC"].is_object());
        let key = format!("kubernetes.io/cluster/{cluster}");
        let untagged = Topology::BOTH
            .into_iter()
            .flat_map(|half| ground.layout.exported(half))
            .filter(|(_, it)| {
                owns_vpc
                    && !it
                        .id
                        .as_deref()
                        .and_then(tags_of)
                        .is_some_and(|tags| tags.contains_key(&key))
            });
        let subnets: Vec<_> =
            untagged.filter_map(|(subnet, _)| ground.subnet_id(&subnet)).collect();
        let subnets = (!subnets.is_empty())
            .then(|| ("subnets", subnets, Vec::new(), Tags::from([(key.clone(), String::new())])));

        let group = ground.tags.get(DISCOVERY).zip(ground.id(Export::ClusterSecurityGroup));
        let group = group.filter(|(value, id)| {
            !matches!(id, Input::Known(id) if tags_of(id).and_then(|tags| tags.get(DISCOVERY)) == Some(value))
        });
        let group = group.map(|(value, id)| {
            (
                "securitygroup",
                Vec::new(),
                vec![id],
                Tags::from([(DISCOVERY.to_owned(), value.clone())]),
            )
        });

        for (name, subnets, groups, tags) in subnets.into_iter().chain(group) {
            let mut fields = Fields::default();
            fields.set_each("tags", &tags);
            self.change(
                Change::new(address.join(name), Action::Update).with_fields(fields.added()),
            );
            self.attach(
                format!("tag karpenter/{name}"),
                ground.after(),
                AttachOp::TagNetwork { subnets, groups, tags },
            );
        }
    }

    fn karpenter_chart(&mut self, spec: &Karpenter, stack: &KarpenterStack, role: &str) {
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
            (release < (0, 33))
                .then(|| format!("{level}.defaultInstanceProfile={}", stack.profile)),
            stack.has_queue.then(|| format!("{level}.{queue}={}", stack.cluster)),
            Some(format!("serviceAccount.create={makes_account}")),
            Some("serviceAccount.name=karpenter".to_owned()),
            makes_account.then(|| {
                format!(r"serviceAccount.annotations.eks\.amazonaws\.com/role-arn={role}")
            }),
        ];
        let start = "helm upgrade --install karpenter oci://public.ecr.aws/karpenter/karpenter --namespace karpenter --create-namespace --version";
        let settings =
            settings.into_iter().flatten().flat_map(|setting| ["--set".to_owned(), setting]);
        let words = start.split(' ').map(str::to_owned).chain([version]).chain(settings);
        self.notice(
            &self.address().join("karpenter").join("chart"),
            format!("not managed; run: {}", command(words)),
        );
    }

    pub fn gitops(&mut self) {
        let Some(flux) = self.cluster.config.gitops.as_ref().and_then(|it| it.flux.as_ref()) else {
            return;
        };
        let flags = flux.flags.iter().flatten().map(|(flag, value)| {
            let is_plain = PLAIN_FLUX_FLAGS.contains(&flag.as_str());
            format!("--{flag}={}", if is_plain { value } else { keelctl_plan::FieldChange::HIDDEN })
        });
        let words =
            ["flux", "bootstrap", &flux.git_provider].map(str::to_owned).into_iter().chain(flags);
        self.notice(
            &self.address().join("gitops"),
            format!("not managed; run: {}", command(words)),
        );
    }
}
