//! What hangs on a cluster. Each part is read only if the files make it matter.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use keelctl_aws::{Aws, AwsError, ErrorClass, Identity};
use keelctl_nodes::ApiError;
use keelctl_plan::Failure;
use keelctl_stack::{LiveStack, Stacks, Tags};
use serde::{Deserialize, Serialize};

use super::model::{Profile, Provider};
use super::observe_inside::Inside;
use super::observe_objects::LiveAssociation;
use super::part::{Account, Part};
use super::side_stacks::CapabilitySettings;
use crate::access::model::Entry;
use crate::access::observe::{Oidc, karpenter_instances};
use crate::access::spec::AuthenticationMode;
use crate::kube_access::Access;
use crate::live::cluster::Live;
use crate::live::eks::ControlPlane;
use crate::names;
use crate::network::spec::{NatMode, Vpc};
use crate::sdk::read_if;
use crate::spec::Cluster;

/// An object of the EKS API.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Object<T> {
    pub arn: String,
    /// Empty for a kind that has none.
    pub status: String,
    pub issues: Vec<String>,
    pub tags: Tags,
    pub model: T,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attached {
    pub caller: Option<Identity>,
    /// Stacks that are not the cluster's by their tags, under names that the files may need.
    pub namesakes: Vec<LiveStack>,
    pub oidc: Option<Oidc>,
    /// By principal.
    pub entries: BTreeMap<String, Object<Entry>>,
    #[serde(with = "crate::serde_pairs")]
    pub associations: BTreeMap<Account, Object<LiveAssociation>>,
    pub profiles: BTreeMap<String, Object<Profile>>,
    pub providers: BTreeMap<String, Object<Provider>>,
    pub capabilities: BTreeMap<String, Object<CapabilitySettings>>,
    /// The tags of the cluster's subnets and security groups, by ID, for Karpenter.
    pub network_tags: BTreeMap<String, Tags>,
    /// Unset if there is no cluster to look into, or no need to.
    pub inside: Option<Result<Inside, ApiError>>,
}

/// The control plane, if it answers for what is on it.
fn serving(live: &Live) -> Option<&ControlPlane> {
    live.control_plane.as_ref().filter(|it| ["ACTIVE", "UPDATING"].contains(&it.status.as_str()))
}

fn namesakes(listing: &[LiveStack], cluster: &Cluster) -> Vec<LiveStack> {
    let name = cluster.name();
    let implied = Part::AddonRole("vpc-cni".to_owned());
    let parts = cluster.parts().into_iter().map(|(_, part)| part).chain([implied]);
    let needed: BTreeSet<String> = parts.map(|part| part.stack_name(name)).collect();
    // Only EKS's catalogue knows the service accounts of an add-on's default pod identities.
    let is_needed = |stack: &str| {
        let of_addon = stack.split_once("-podidentityrole-").map(|(addon, _)| addon);
        needed.contains(stack) || of_addon.is_some_and(|addon| needed.contains(addon))
    };
    let others = listing.iter().filter(|stack| names::owner(stack) != Some(name));
    others.filter(|stack| is_needed(&stack.name)).cloned().collect()
}

impl Attached {
    /// The stacks beside the cluster's own whose contents the plan may need.
    pub fn stacks_to_read(listing: &[LiveStack], cluster: &Cluster, live: &Live) -> Vec<LiveStack> {
        let (name, parts) = (cluster.name(), cluster.parts());
        let is_needed = |stack: &&LiveStack| {
            parts.iter().any(|(_, part)| part.is_in(stack, name))
                || matches!(
                    Part::of(stack, name),
                    Some(Part::AddonRole(_) | Part::AddonIdentityRole { .. })
                )
        };
        live.other_stacks
            .iter()
            .filter(is_needed)
            .cloned()
            .chain(namesakes(listing, cluster))
            .collect()
    }

    pub async fn read(
        aws: &Aws,
        listing: &[LiveStack],
        cluster: &Cluster,
        live: &Live,
    ) -> Result<Self, Failure> {
        let (config, name) = (&cluster.config, cluster.name());
        let parts: Vec<_> = live.other_stacks.iter().filter_map(|it| Part::of(it, name)).collect();
        let admits_nodes = config.karpenter.is_some()
            || config.node_groups.as_ref().is_some_and(|groups| !groups.is_empty())
            || live.groups.iter().any(|group| !group.is_managed());
        let grants_access = config.access_config.is_some()
            || config.mappings().is_given()
            || parts.iter().any(|part| matches!(part, Part::AccessEntry(_)));
        let needs_caller = grants_access || admits_nodes || config.iam.is_some();
        let mut attached = Self { namesakes: namesakes(listing, cluster), ..Self::default() };
        if needs_caller {
            attached.caller = Some(aws.identity().await?.clone());
        }
        let Some(control_plane) = serving(live) else { return Ok(attached) };

        let may_use_oidc = config.with_oidc().is_some()
            || config.service_accounts().is_given()
            || config.karpenter.is_some()
            || config.addons().iter().any(crate::addon::plan::roles::may_use_oidc);
        let has_capabilities = config.capabilities().is_given()
            || parts.iter().any(|it| matches!(it, Part::Capability(_) | Part::CapabilityRole(_)));
        let has_entries = control_plane.settings.authentication.has_access_entries()
            && (grants_access || admits_nodes || has_capabilities);
        let has_associations = config.pod_identities().is_given()
            || !parts.is_empty()
            || live.addons.contains_key(crate::addon::plan::addons::IDENTITY_AGENT);
        let mode = config.access_config.as_ref().and_then(|it| it.authentication_mode);
        let ends_aws_auth = mode == Some(AuthenticationMode::Api);
        let reads_auth = control_plane.settings.authentication.has_aws_auth()
            && (admits_nodes
                || ends_aws_auth
                || config.mappings().is_given()
                || config.access_entries().is_given());
        let mut identities = config.pod_identities().iter();
        let has_moved_accounts =
            identities.any(|it| parts.contains(&Part::ServiceAccountRole(it.account())));
        let access = Access::of(control_plane)?;
        // Without NAT, their pods would lose their way out.
        let lacks_nat = config.vpc.as_ref().and_then(Vpc::nat_mode) == Some(NatMode::Disable);
        let has_profiles = config.fargate_profiles().is_given() || lacks_nat;
        let (oidc, entries, associations, profiles, providers, capabilities, network_tags, inside) =
            tokio::try_join!(
                read_if(may_use_oidc, Oidc::read(aws, control_plane)),
                read_if(has_entries, crate::access::observe::entries(aws, name)),
                read_if(has_associations, super::observe_objects::associations(aws, name)),
                read_if(has_profiles, super::observe_objects::profiles(aws, name)),
                read_if(
                    config.identity_providers().is_given(),
                    super::observe_objects::providers(aws, name)
                ),
                read_if(has_capabilities, super::observe_objects::capabilities(aws, name)),
                read_if(
                    config.karpenter.is_some(),
                    crate::access::observe::network_tags(aws, control_plane)
                ),
                Inside::read(aws, cluster, &access, (reads_auth, has_moved_accounts)).map(Ok),
            )?;
        // An API that answers with errors is not out of reach, so nothing may be passed over for it.
        if let Some(Err(error @ (ApiError::Failing(_) | ApiError::Refused(_)))) = inside {
            return Err(error.into());
        }
        Ok(Self {
            oidc,
            entries,
            associations,
            profiles,
            providers,
            capabilities,
            network_tags,
            inside,
            ..attached
        })
    }
}

/// What has to go before a cluster, or would outlive it.
#[derive(Clone, Debug, Default)]
pub struct Dependents {
    /// Empty stacks that an interrupted run left.
    pub shells: Vec<LiveStack>,
    pub profiles: Vec<String>,
    pub capabilities: Vec<String>,
    /// The ARNs of the cluster's OIDC providers.
    pub oidc: Vec<String>,
    /// The kinds that the caller may not list, and of which nothing suggests that there are any.
    pub unread: Vec<&'static str>,
    pub karpenter_instances: Vec<String>,
}

impl Dependents {
    pub async fn read(
        stacks: &Stacks,
        listing: &[LiveStack],
        cluster: &Cluster,
        live: &Live,
    ) -> Result<Self, Failure> {
        let (aws, name) = (stacks.aws(), cluster.name());
        let mut shells = crate::attached::shells::shells(stacks, listing, name).await?;
        shells.retain(|shell| live.stacks().all(|stack| stack.id != shell.id));
        let parts: Vec<_> = live.other_stacks.iter().filter_map(|it| Part::of(it, name)).collect();
        let expects_oidc = cluster.config.with_oidc() == Some(true)
            || parts
                .iter()
                .any(|it| matches!(it, Part::ServiceAccountRole(_) | Part::AddonRole(_)));
        let oidc = async {
            match &live.control_plane {
                Some(it) => Ok(Oidc::read(aws, it).await?.into_iter().map(|it| it.arn).collect()),
                None if expects_oidc => Oidc::orphans(aws, name).await,
                None => Ok(Vec::new()),
            }
        };
        let is_up = serving(live).is_some();
        let (oidc, profiles, capabilities, karpenter_instances) = tokio::join!(
            oidc,
            read_if(is_up, super::observe_objects::profile_names(aws, name)),
            read_if(is_up, super::observe_objects::capability_names(aws, name)),
            karpenter_instances(aws, name),
        );
        // EKS says the same in a region that lacks a feature.
        let mut unread = Vec::new();
        let mut unless_denied = |kind, is_expected: bool, read: Result<_, AwsError>| match read {
            Err(error) if error.class == ErrorClass::Denied && !is_expected => {
                unread.push(kind);
                Ok(Vec::new())
            }
            other => other,
        };
        let expects_profiles = cluster.config.fargate_profiles().is_given();
        let expects_capabilities = parts.iter().any(|it| matches!(it, Part::Capability(_)));
        Ok(Self {
            shells,
            oidc: unless_denied("an OIDC provider", expects_oidc, oidc)?,
            profiles: unless_denied("Fargate profiles", expects_profiles, profiles)?,
            capabilities: unless_denied("capabilities", expects_capabilities, capabilities)?,
            karpenter_instances: unless_denied(
                "instances of Karpenter's",
                parts.contains(&Part::Karpenter),
                karpenter_instances,
            )?,
            unread,
        })
    }
}
