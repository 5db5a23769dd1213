//! Which stacks and EKS objects make up a cluster.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_aws::{Aws, AwsError};
use keelctl_stack::LiveStack;
use serde::{Deserialize, Serialize};

use super::eks;
use super::eks::{ControlPlane, EksGroup};
use crate::addon::observe::{LiveAddon, addons};
use crate::names;
use crate::names::tag;
use crate::nodegroup::observe::departure::AddedPolicies;
use crate::nodegroup::observe::scaling;
use crate::nodegroup::observe::ties::Ties;
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::template::managed::GROUP;
use crate::nodegroup::template::self_managed::SCALING_GROUP;

/// A cluster as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Live {
    /// The stack with the cluster stack's name, whoever it belongs to.
    pub stack: Option<LiveStack>,
    pub control_plane: Option<ControlPlane>,
    /// Oldest first.
    pub groups: Vec<LiveGroup>,
    /// Managed groups that no stack of the cluster holds.
    pub stackless_groups: Vec<EksGroup>,
    /// The cluster's stacks of other kinds, such as eksctl's service accounts.
    pub other_stacks: Vec<LiveStack>,
    /// Stacks of other clusters whose names a group of this one could need.
    pub lookalikes: Vec<LiveStack>,
    pub addons: BTreeMap<String, LiveAddon>,
}

/// A node group's stack, and what EKS has for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveGroup {
    /// Its name in the file.
    pub declared_name: String,
    /// Its name in EKS and in the stack's name.
    pub actual_name: String,
    pub is_managed: bool,
    pub stack: LiveStack,
    pub eks: Option<EksGroup>,
    /// Always read for a self-managed group, and for a managed one that keelctl tunes or may shrink.
    pub scaling_group: Option<keelctl_asg::LiveGroup>,
    /// Physical IDs by logical ID. A managed group's are read only when it is about to go.
    pub parts: BTreeMap<String, String>,
    /// Read only for a group that is about to go.
    pub added_policies: Option<AddedPolicies>,
    /// The version of its stack's launch template, if its Auto Scaling group was given another.
    pub lost_launch: Option<keelctl_asg::LaunchTemplate>,
    /// Read only for a group that is about to go.
    pub ties: Ties,
}

impl Live {
    /// Sorts a region's stacks by exact name and tags. eksctl's looser matching takes a group named
    /// `x-cluster`, or a sibling cluster, for the cluster itself.
    pub fn from_listing(listing: &[LiveStack], cluster: &str, declared: &[&str]) -> Self {
        let (cluster_stack, prefix) =
            (names::cluster_stack(cluster), names::group_stack(cluster, ""));
        let mut live = Live::default();
        for stack in listing.iter().filter(|stack| !stack.is_nested) {
            let group = |declared_name: &str, actual_name: &str, is_managed| LiveGroup {
                declared_name: declared_name.to_owned(),
                actual_name: actual_name.to_owned(),
                is_managed,
                stack: stack.clone(),
                eks: None,
                scaling_group: None,
                parts: BTreeMap::new(),
                added_policies: None,
                lost_launch: None,
                ties: Ties::default(),
            };
            match (stack.name.strip_prefix(&prefix), names::owner(stack)) {
                _ if stack.name == cluster_stack => live.stack = Some(stack.clone()),
                (Some(name), Some(owner))
                    if owner == cluster
                        && stack.tag(tag::GROUP).or(stack.tag(tag::OLD_GROUP)) == Some(name) =>
                {
                    let is_managed = stack.tag(tag::GROUP_TYPE) == Some("managed");
                    live.groups.push(group(
                        stack.tag(tag::DECLARED_GROUP).unwrap_or(name),
                        name,
                        is_managed,
                    ));
                }
                // A shell has no tags yet, and a stranger's stack has none of ours.
                (Some(name), None) => {
                    let exact = declared.iter().find(|group| **group == name);
                    let is_shell = stack.status.phase() == keelctl_stack::Phase::Shell;
                    let lineage = || {
                        declared.iter().find(|group| is_shell && names::is_of_lineage(name, group))
                    };
                    match exact.or_else(lineage) {
                        Some(declared_name) => live.groups.push(group(declared_name, name, true)),
                        None if is_shell && !names::may_be_of_other_cluster(name) => {
                            live.groups.push(group(name, name, true))
                        }
                        None => live.lookalikes.push(stack.clone()),
                    }
                }
                // Users tag stacks of their own with the cluster's name too.
                (_, Some(owner))
                    if owner == cluster
                        && stack.name.starts_with(&format!("eksctl-{cluster}-")) =>
                {
                    live.other_stacks.push(stack.clone());
                }
                (Some(_), Some(_)) => live.lookalikes.push(stack.clone()),
                _ => {}
            }
        }
        live.groups.sort_by(|a, b| a.stack.began().cmp(b.stack.began()));
        live
    }

    pub async fn read(
        aws: &Aws,
        listing: &[LiveStack],
        cluster: &str,
        declared: &[&str],
    ) -> Result<Self, AwsError> {
        let mut live = Self::from_listing(listing, cluster, declared);
        // Only its resources tell the kind of a group whose stack lacks the tag for it.
        let is_known = |it: &LiveGroup| it.stack.tag(tag::GROUP_TYPE) == Some("managed");
        let unknown = live.groups.iter_mut().filter(|it| !is_known(it) && it.may_hold_nodes());
        let machines = try_join_all(unknown.map(|group| group.read_machines(aws)));
        (live.control_plane, _) = tokio::try_join!(ControlPlane::read(aws, cluster), machines)?;
        if live.control_plane.is_none() {
            return Ok(live);
        }
        let groups = async {
            let names = eks::group_names(aws, cluster).await?;
            try_join_all(names.iter().map(|name| EksGroup::read(aws, cluster, name))).await
        };
        let (groups, addons) = tokio::try_join!(groups, addons(aws, cluster))?;
        live.addons = addons;
        for eks in groups.into_iter().flatten() {
            let holds_it = |group: &&mut LiveGroup| {
                group.is_managed && group.actual_name == eks.name && group.may_hold_nodes()
            };
            match live.groups.iter_mut().find(holds_it) {
                Some(group) => group.eks = Some(eks),
                None => live.stackless_groups.push(eks),
            }
        }
        Ok(live)
    }

    /// Every stack of the cluster.
    pub fn stacks(&self) -> impl Iterator<Item = &LiveStack> {
        let of_groups = self.groups.iter().map(|group| &group.stack);
        self.stack.iter().chain(of_groups).chain(&self.other_stacks)
    }

    /// Every managed group that EKS has.
    pub fn eks_groups(&self) -> impl Iterator<Item = &EksGroup> {
        self.groups.iter().filter_map(|group| group.eks.as_ref()).chain(&self.stackless_groups)
    }
}

impl LiveGroup {
    async fn read_machines(&mut self, aws: &Aws) -> Result<(), AwsError> {
        self.parts = scaling::stack_parts(aws, &self.stack.id).await?;
        self.is_managed = self.parts.contains_key(GROUP)
            || (self.is_managed && !self.parts.contains_key(SCALING_GROUP));
        self.read_scaling_group(aws).await
    }

    pub fn scaling_group_name(&self) -> Option<&String> {
        let of_eks = self.eks.as_ref().and_then(|eks| eks.scaling_groups.first());
        of_eks.or(self.parts.get(SCALING_GROUP))
    }

    pub async fn read_scaling_group(&mut self, aws: &Aws) -> Result<(), AwsError> {
        if let Some(name) = self.scaling_group_name() {
            self.scaling_group = keelctl_asg::LiveGroup::read(aws, name).await?;
        }
        Ok(())
    }

    pub fn kind(&self) -> GroupKind {
        if self.is_managed { GroupKind::Managed } else { GroupKind::SelfManaged }
    }

    /// `None` if it has no machines, not even none.
    pub fn sizes(&self) -> Option<Sizes> {
        // EKS hears late of what an autoscaler does.
        let of_eks = self.eks.as_ref().map(|eks| {
            let sizes = eks.config.scaling;
            let only = self.scaling_group.as_ref().filter(|_| eks.scaling_groups.len() == 1);
            let size = only.map(|group| group.desired_capacity.max(sizes.min).min(sizes.max));
            Sizes { desired: size.or(sizes.desired), ..sizes }
        });
        of_eks.or(self.scaling_group.as_ref().map(scaling::own_sizes))
    }

    pub fn size(&self) -> u32 {
        self.sizes().map_or(0, Sizes::size)
    }

    /// Whether a roll or drain of a self-managed group was cut short.
    pub fn has_surge(&self) -> bool {
        !self.is_managed && self.scaling_group.as_ref().and_then(scaling::surge).is_some()
    }

    /// The mark of a resize that was cut short.
    pub fn resize_mark(&self) -> Option<&String> {
        match (&self.eks, &self.scaling_group) {
            (Some(eks), _) => eks.tags.get(tag::RESIZE),
            (None, group) => Some(&group.as_ref()?.settings.tags.get(tag::RESIZE)?.value),
        }
    }

    pub fn is_left_resizing(&self) -> bool {
        self.resize_mark().is_some()
    }

    /// Whether the drain of a managed group was cut short.
    pub fn is_left_draining(&self) -> bool {
        self.eks.as_ref().is_some_and(|eks| eks.tags.contains_key(tag::DRAIN))
    }

    /// A shell holds nothing, and neither does a stack that was rolled back to nothing.
    pub fn may_hold_nodes(&self) -> bool {
        !matches!(self.stack.status.as_str(), "REVIEW_IN_PROGRESS" | "ROLLBACK_COMPLETE")
    }
}
