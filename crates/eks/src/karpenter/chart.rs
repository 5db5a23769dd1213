//! What a cluster's files say of Karpenter's chart.

use keelctl_plan::{Failure, FieldChange};
use keelctl_stack::Stacks;
use serde_json::{Value, json};

use super::spec::release_of;
use super::template::KarpenterStack;
use crate::Cluster;
use crate::dropped_karpenter::why_kept;
use crate::installs::may_install;
use crate::item::list::filled;
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;
use crate::pod_roles::model::{IDENTITY_AGENT, ROLE_ANNOTATION};

/// Charts call the queue's setting by the second name from 0.32 on. eksctl sets only the first.
const QUEUE_KEYS: [&str; 2] = ["interruptionQueueName", "interruptionQueue"];

/// One cluster's `karpenter` section, as far as it bears on the chart.
#[derive(Clone, Debug, Default)]
pub struct KarpenterChart {
    /// The chart's version, as the file has it.
    pub version: String,
    /// The cluster's name.
    pub cluster: String,
    /// The name of its nodes' instance profile.
    pub profile: String,
    /// Whether there is a queue for interruptions.
    pub has_queue: bool,
    /// Whether the chart makes the service account.
    pub makes_account: bool,
    /// The ARN of the controller's role, unless it has that by pod identity.
    pub role: Option<String>,
    /// Whether the section is new, or was added by a keelctl that installs the chart.
    pub is_intended: bool,
}

/// Whether the controller has its role by pod identity. One that has a role keeps its way to it.
pub fn uses_pod_identity(cluster: &Cluster, has_stack: impl Fn(&ItemStack) -> bool) -> bool {
    let (config, account) = (&cluster.config, ServiceAccountId::of_karpenter());
    let has_agent = config.addons().iter().any(|it| it.name() == IDENTITY_AGENT)
        || config.auto_mode_config.as_ref().is_some_and(|it| it.enabled == Some(true));
    !has_stack(&ItemStack::ServiceAccountRole(account.clone()))
        && (config.has_only_pod_identity(&account)
            || has_stack(&ItemStack::PodIdentityRole(account))
            || (has_agent && config.with_oidc() != Some(true)))
}

impl KarpenterChart {
    /// Of the release, its namespace and its service account, as eksctl has them.
    pub const NAME: &str = "karpenter";
    /// The label of its controller's Deployment.
    pub const SELECTOR: &str = "app.kubernetes.io/name=karpenter";

    /// Whether the files have the section.
    pub fn is_in(cluster: &Cluster) -> bool {
        cluster.config.karpenter.is_some()
    }

    /// Whether `--prune` removes Karpenter, given that the files lack the section.
    pub async fn is_prunable(
        stacks: &Stacks,
        cluster: &Cluster,
        adopt: bool,
    ) -> Result<bool, Failure> {
        let stack = stacks.describe(&ItemStack::Karpenter.stack_name(cluster.name())).await?;
        Ok(stack.is_some_and(|it| why_kept(cluster, &it, adopt).is_none()))
    }

    /// Whether the cluster has Karpenter's stack, whatever the files say.
    pub async fn has_stack(stacks: &Stacks, cluster: &Cluster) -> Result<bool, Failure> {
        Ok(stacks.describe(&ItemStack::Karpenter.stack_name(cluster.name())).await?.is_some())
    }

    /// `None` if the files have no such section.
    pub async fn read(stacks: &Stacks, cluster: &Cluster) -> Result<Option<Self>, Failure> {
        let (Some(spec), name) = (&cluster.config.karpenter, cluster.name()) else {
            return Ok(None);
        };
        let account = ServiceAccountId::of_karpenter;
        let of_account = ItemStack::ServiceAccountRole(account());
        let [own, by_oidc, by_identity] =
            [&ItemStack::Karpenter, &of_account, &ItemStack::PodIdentityRole(account())]
                .map(|it| it.stack_name(name));
        let (own, by_oidc, by_identity) = tokio::try_join!(
            stacks.describe(&own),
            stacks.describe(&by_oidc),
            stacks.describe(&by_identity)
        )?;
        let has_stack = |it: &ItemStack| {
            if *it == of_account { by_oidc.is_some() } else { by_identity.is_some() }
        };
        let (partition, account) =
            (keelctl_aws::partition(cluster.region()), &stacks.aws().identity().await?.account);
        let role = format!(
            "arn:{partition}:iam::{account}:role/{}",
            KarpenterStack::controller_role(name)
        );
        Ok(Some(Self {
            version: spec.version.clone(),
            cluster: name.to_owned(),
            profile: filled(&spec.default_instance_profile)
                .map_or(KarpenterStack::usual_profile(name), str::to_owned),
            has_queue: spec.with_spot_interruption_queue == Some(true),
            makes_account: spec.create_service_account == Some(true),
            role: (!uses_pod_identity(cluster, has_stack)).then_some(role),
            is_intended: may_install(own.as_ref()),
        }))
    }

    fn release(&self) -> (u32, u32) {
        release_of(&self.version).unwrap_or_default()
    }

    /// The version as the registry spells it. Charts lost their `v` in 0.35.
    pub fn tag(&self) -> String {
        format!(
            "{}{}",
            if self.release() < (0, 35) { "v" } else { "" },
            self.version.trim_start_matches('v')
        )
    }

    /// eksctl's values, and the queue under the name that the chart reads. A cluster that is yet
    /// to be made has no `endpoint`.
    pub fn values(&self, endpoint: Option<&str>) -> Value {
        let (Self { cluster, profile, .. }, endpoint) =
            (self, endpoint.unwrap_or(FieldChange::UNKNOWN));
        let mut settings = json!({"defaultInstanceProfile": profile, "clusterName": cluster, "clusterEndpoint": endpoint});
        // Settings lost their `aws` level in 0.33. Before that, naming a queue that is not there is an error.
        let is_flat = self.release() >= (0, 33);
        for (key, is_set) in
            QUEUE_KEYS.into_iter().zip([self.has_queue || is_flat, self.has_queue && is_flat])
        {
            if is_set {
                settings[key] = cluster.as_str().into();
            }
        }
        let mut account = json!({"create": self.makes_account, "name": Self::NAME});
        if let Some(role) = &self.role {
            account["annotations"] = json!({ROLE_ANNOTATION: role});
        }
        json!({
            "clusterName": cluster,
            "clusterEndpoint": endpoint,
            "aws": {"defaultInstanceProfile": profile},
            "settings": if is_flat { settings } else { json!({"aws": settings}) },
            "serviceAccount": account,
        })
    }

    /// Takes out of a release's `values` what the section once set and may no longer: its own queue.
    pub fn remove_own(&self, values: &mut Value) {
        for level in ["/settings", "/settings/aws"] {
            if let Some(Value::Object(settings)) = values.pointer_mut(level) {
                settings.retain(|key, it| {
                    !(QUEUE_KEYS.contains(&key.as_str()) && *it == *self.cluster)
                });
            }
        }
    }
}
