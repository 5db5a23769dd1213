//! Reads all that a destroy is planned from.

use keelctl_aws::Service::Eks;
use keelctl_aws::{AwsError, ErrorClass};
use keelctl_plan::Failure;
use keelctl_stack::{LiveStack, Stacks};

use super::leftovers::Leftovers;
use crate::capability::observe::capability_names;
use crate::fargate::observe::profile_names;
use crate::item_stack::ItemStack;
use crate::karpenter::observe::{LiveKarpenter, karpenter_instances};
use crate::live::others;
use crate::names::tag;
use crate::nodegroup::observe::keys::KeyPair;
use crate::pod_roles::observe::Oidc;
use crate::sdk::read_if;
use crate::{Cluster, Live, empty_stacks};

/// A cluster, and all that has a say in its deletion.
pub struct ObservedForDestroy {
    pub live: Live,
    pub key_pairs: Vec<KeyPair>,
    pub dependents: Dependents,
    pub leftovers: Option<Leftovers>,
    /// The stacks that stay, and that import the cluster's exports.
    pub importers: Vec<String>,
    /// The user's stack that holds the control plane.
    pub holding_stack: Option<String>,
    /// The Auto Scaling groups that stay, and in which other tools run its nodes.
    pub others_groups: Vec<String>,
}

impl ObservedForDestroy {
    /// `readers` are the stacks that the same run deletes first, and `going` names all else that it
    /// deletes: stacks, clusters and Auto Scaling groups.
    pub async fn read(
        stacks: &Stacks,
        listing: &[LiveStack],
        cluster: &Cluster,
        readers: &[&str],
        going: &[&str],
    ) -> Result<Self, Failure> {
        let declared = cluster.group_names();
        let (mut live, key_pairs) = tokio::try_join!(
            Live::read(stacks.aws(), listing, cluster.name(), &declared),
            KeyPair::read_all(stacks.aws(), cluster)
        )?;
        live.follow_renames(cluster);
        let (holding_stack, mut others_groups) = tokio::try_join!(
            others::holding_stack(stacks, &live),
            others::scaling_groups(stacks.aws(), &live)
        )?;
        others_groups.retain(|name| !going.contains(&name.as_str()));
        let dependents = Dependents::read(stacks, listing, cluster, &live).await?;
        let leftovers = Leftovers::read(stacks, cluster, &live, going).await?;
        let exports = live.stack.iter().flat_map(|stack| &stack.exports).cloned().collect();
        let mut importers = stacks.importers(exports).await;
        importers.retain(|name| {
            !readers.contains(&name.as_str())
                && live.groups.iter().flat_map(|it| &it.stack).all(|it| it.name != *name)
        });
        Ok(Self { live, key_pairs, dependents, leftovers, importers, holding_stack, others_groups })
    }
}

/// The items that have to go before a cluster, or would outlive it.
#[derive(Clone, Debug, Default)]
pub struct Dependents {
    /// Empty stacks that an interrupted run left.
    pub empty_stacks: Vec<LiveStack>,
    pub profiles: Vec<String>,
    pub capabilities: Vec<String>,
    /// The ARNs of the cluster's OIDC providers.
    pub oidc: Vec<String>,
    /// The kinds that the caller may not list, and of which nothing suggests that there are any.
    pub unread: Vec<&'static str>,
    pub karpenter: LiveKarpenter,
    /// The ARNs that the stacks of its access entries may be for.
    pub principals: Vec<String>,
}

impl Dependents {
    async fn read(
        stacks: &Stacks,
        listing: &[LiveStack],
        cluster: &Cluster,
        live: &Live,
    ) -> Result<Self, Failure> {
        let (aws, name) = (stacks.aws(), cluster.name());
        let mut empty = empty_stacks::read(stacks, listing, name).await?;
        empty.retain(|it| live.stacks().all(|stack| stack.id != it.id));
        let held: Vec<_> = ItemStack::among(&live.other_stacks, name).map(|it| it.0).collect();
        let expects_oidc = cluster.config.with_oidc() == Some(true)
            || held
                .iter()
                .any(|it| matches!(it, ItemStack::ServiceAccountRole(_) | ItemStack::AddonRole(_)));
        let oidc = async {
            match &live.control_plane {
                Some(it) => {
                    // Whoever made an adopted cluster may have made its provider too.
                    let is_ours =
                        |it: &Oidc| live.stack.is_some() || it.tags.contains_key(tag::CLUSTER);
                    Ok(Vec::from_iter(Oidc::read(aws, it).await?.filter(is_ours).map(|it| it.arn)))
                }
                None if expects_oidc => Oidc::orphans(aws, name).await,
                None => Ok(Vec::new()),
            }
        };
        let is_up = live.serving().is_some();
        let (oidc, profiles, capabilities, karpenter_instances) = tokio::join!(
            oidc,
            read_if(is_up, profile_names(aws, name)),
            read_if(is_up, capability_names(aws, name)),
            karpenter_instances(aws, name),
        );
        // These only put names to stacks, so the files' will do if EKS does not answer.
        let has_entries = is_up && held.iter().any(|it| matches!(it, ItemStack::AccessEntry(_)));
        let entries = aws.eks().list_access_entries().cluster_name(name).into_paginator().items();
        let entries =
            async { aws.call(Eks, "ListAccessEntries", entries.send().try_collect()).await };
        let mut principals = read_if(has_entries, entries).await.unwrap_or_default();
        principals
            .extend(cluster.config.access_entries().iter().map(|it| it.principal_arn.clone()));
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
        let expects_capabilities = held.iter().any(|it| matches!(it, ItemStack::Capability(_)));
        let has_karpenter = held.contains(&ItemStack::Karpenter);
        let instances =
            unless_denied("instances of Karpenter's", has_karpenter, karpenter_instances)?;
        let control_plane = live.serving().filter(|_| has_karpenter || !instances.is_empty());
        let karpenter = LiveKarpenter::read(aws, control_plane, instances).await;
        Ok(Self {
            empty_stacks: empty,
            oidc: unless_denied("an OIDC provider", expects_oidc, oidc)?,
            profiles: unless_denied("Fargate profiles", expects_profiles, profiles)?,
            capabilities: unless_denied("capabilities", expects_capabilities, capabilities)?,
            karpenter,
            unread,
            principals,
        })
    }
}
