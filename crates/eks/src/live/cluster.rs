//! Which stacks and EKS objects make up a cluster.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_aws::{Aws, AwsError};
use keelctl_stack::LiveStack;
use serde::{Deserialize, Serialize};

use super::eks::{self};

use crate::addon::observe::{LiveAddon, read_addons};
use crate::names::{self, tag};
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::{LiveGroup, LiveKind};
use crate::pod_roles::model::IDENTITY_AGENT;
use crate::{Cluster, ControlPlane};

/// A cluster as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Live {
    /// The stack with the cluster stack's name, whoever it belongs to.
    pub stack: Option<LiveStack>,
    pub control_plane: Option<ControlPlane>,
    /// Oldest first.
    pub groups: Vec<LiveGroup>,
    /// Managed groups that no stack of the cluster holds, and that are neither adopted nor declared.
    pub stackless_groups: Vec<EksGroup>,
    /// What else runs nodes in a cluster that another tool made. Read only for a plan.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub others_nodes: Vec<String>,
    /// The cluster's stacks of other kinds, such as eksctl's service accounts.
    pub other_stacks: Vec<LiveStack>,
    /// Stacks of other clusters whose names a group of this one could need.
    pub lookalikes: Vec<LiveStack>,
    pub addons: BTreeMap<String, LiveAddon>,
}

impl Live {
    /// The control plane, if it answers for the items that are on it.
    pub fn serving(&self) -> Option<&ControlPlane> {
        let is_up = |it: &&ControlPlane| ["ACTIVE", "UPDATING"].contains(&it.status.as_str());
        self.control_plane.as_ref().filter(is_up)
    }

    /// The control plane, if it has no stack of eksctl or keelctl: another tool or a person made it.
    pub fn stackless(&self) -> Option<&ControlPlane> {
        self.control_plane.as_ref().filter(|_| self.stack.is_none())
    }

    /// The same, once it has been taken over.
    pub fn adopted(&self) -> Option<&ControlPlane> {
        self.stackless().filter(|it| it.tags.contains_key(tag::ADOPTED))
    }

    /// Counts each group that has a declared group's `previousName` as that group.
    pub fn follow_renames(&mut self, cluster: &Cluster) {
        for group in &mut self.groups {
            let mut specs = cluster.groups().map(|(_, spec)| spec);
            if let Some(spec) =
                specs.find(|it| it.previous_name.as_ref() == Some(&group.declared_name))
            {
                group.previous_name =
                    Some(std::mem::replace(&mut group.declared_name, spec.name.clone()));
            }
        }
    }

    /// Sorts a region's stacks by exact name and tags. eksctl's looser matching takes a group named
    /// `x-cluster`, or a sibling cluster, for the cluster itself.
    pub fn from_listing(listing: &[LiveStack], cluster: &str, declared: &[&str]) -> Self {
        let (cluster_stack, prefix) =
            (names::cluster_stack(cluster), names::group_stack(cluster, ""));
        let mut live = Live::default();
        for stack in listing.iter().filter(|stack| !stack.is_nested) {
            let group = |declared: &str, actual: &str| LiveGroup::new(declared, actual, stack);
            let tagged = stack.tag(tag::GROUP).or(stack.tag(tag::OLD_GROUP));
            match (stack.name.strip_prefix(&prefix), names::owner(stack)) {
                _ if stack.name == cluster_stack => live.stack = Some(stack.clone()),
                (Some(name), Some(owner))
                    if owner == cluster
                        && tagged.is_some_and(|it| names::in_stack_name(it) == name) =>
                {
                    let name = tagged.unwrap_or(name);
                    let mut group = group(stack.tag(tag::DECLARED_GROUP).unwrap_or(name), name);
                    if !group.is_tagged_managed() {
                        group.by_kind = LiveKind::SelfManaged { declared_launch: None };
                    }
                    live.groups.push(group);
                }
                // An empty stack has no tags yet, and a stranger's stack has none of ours.
                (Some(name), None) => {
                    let exact = declared.iter().find(|group| names::in_stack_name(group) == name);
                    let is_empty = stack.status.phase() == keelctl_stack::Phase::Empty;
                    let lineage = || {
                        declared.iter().find(|group| {
                            is_empty && names::is_of_lineage(name, &names::in_stack_name(group))
                        })
                    };
                    match exact.or_else(lineage) {
                        Some(declared) => {
                            live.groups.push(group(declared, &spelt_like(name, declared)))
                        }
                        None if is_empty && !names::may_be_of_other_cluster(name) => {
                            live.groups.push(group(name, name))
                        }
                        None => live.lookalikes.push(stack.clone()),
                    }
                }
                // Users tag stacks of their own with the cluster's name too.
                (_, Some(owner))
                    if owner == cluster
                        && stack.name.starts_with(&names::stack_prefix(cluster)) =>
                {
                    live.other_stacks.push(stack.clone());
                }
                (Some(_), Some(_)) => live.lookalikes.push(stack.clone()),
                _ => {}
            }
        }
        live.groups.sort_by(|a, b| {
            a.stack.as_ref().map(LiveStack::began).cmp(&b.stack.as_ref().map(LiveStack::began))
        });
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
        let unknown =
            live.groups.iter_mut().filter(|it| !it.is_tagged_managed() && it.may_hold_nodes());
        let machines = try_join_all(unknown.map(|group| group.read_resources(aws)));
        (live.control_plane, _) = tokio::try_join!(ControlPlane::read(aws, cluster), machines)?;
        if live.control_plane.is_none() {
            return Ok(live);
        }
        let groups = async {
            let names = eks::group_names(aws, cluster).await?;
            try_join_all(names.iter().map(|name| EksGroup::read(aws, cluster, name))).await
        };
        let (groups, addons) = tokio::try_join!(groups, read_addons(aws, cluster))?;
        live.addons = addons;
        for eks in groups.into_iter().flatten() {
            let holds_it = |group: &&mut LiveGroup| {
                group.is_managed() && group.actual_name == eks.name && group.may_hold_nodes()
            };
            match live.groups.iter_mut().find(holds_it) {
                Some(group) => group.by_kind = LiveKind::Managed(Some(Box::new(eks))),
                None if eks.tags.contains_key(tag::ADOPTED) || declared.contains(&&*eks.name) => {
                    // A stack of its name can only be a successor's, and so is newer.
                    let at = live.groups.partition_point(|it| it.stack.is_none());
                    live.groups.insert(at, LiveGroup::stackless(eks));
                }
                None => live.stackless_groups.push(eks),
            }
        }
        Ok(live)
    }

    pub fn has_identity_agent(&self) -> bool {
        self.addons.contains_key(IDENTITY_AGENT)
    }

    /// Every stack of the cluster.
    pub fn stacks(&self) -> impl Iterator<Item = &LiveStack> {
        let of_groups = self.groups.iter().flat_map(|group| &group.stack);
        self.stack.iter().chain(of_groups).chain(&self.other_stacks)
    }

    /// Every managed group that EKS has.
    pub fn eks_groups(&self) -> impl Iterator<Item = &EksGroup> {
        self.groups.iter().filter_map(LiveGroup::eks).chain(&self.stackless_groups)
    }
}

/// The group's name in a stack's name, with the underscores that it has in the files.
fn spelt_like(name: &str, declared: &str) -> String {
    let is_underscore = |at| declared.as_bytes().get(at) == Some(&b'_');
    name.char_indices().map(|(at, c)| if is_underscore(at) { '_' } else { c }).collect()
}
