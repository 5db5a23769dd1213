//! Of two documents that are destroyed together, the one that names the other's things goes first.

use std::collections::HashSet;

use futures::future::try_join_all;
use keelctl_aws::Found;
use keelctl_eks::{Cluster, EksKind};
use keelctl_kind::{Links, Settings, Source};
use keelctl_plan::{Section, Target};
use keelctl_stack::{LiveResource, Regions};

use super::order::{Order, deletes, is_deletion_of, steps_of};
use crate::op::Graph;
use crate::{Error, Manifests};

/// What a document that is deleted has: each thing's type and physical ID.
pub(super) struct Owner {
    target: Target,
    things: Vec<(String, String)>,
}

impl Owner {
    pub(super) fn of(target: &Target, resources: &[LiveResource]) -> Self {
        let thing = |it: &LiveResource| Some((it.resource_type.clone(), it.physical_id.clone()?));
        Self { target: target.clone(), things: resources.iter().filter_map(thing).collect() }
    }

    async fn of_cluster(regions: &Regions, cluster: &Cluster) -> Result<Self, Error> {
        let stacks = regions.get(cluster.region()).await;
        let name = format!("{}cluster", cluster.stack_prefix());
        let (resources, stack) = tokio::join!(stacks.resources(&name), stacks.describe(&name));
        let mut owner = Self::of(&cluster.target(), &resources.found()?.unwrap_or_default());
        let own_group = stack?.and_then(|mut it| it.outputs.remove("ClusterSecurityGroupId"));
        owner.things.extend(own_group.map(|id| ("AWS::EC2::SecurityGroup".to_owned(), id)));
        Ok(owner)
    }
}

/// The documents that a plan deletes whole, and that others can be tied to.
pub(super) struct Deleted(Vec<(Target, Links)>);

impl Deleted {
    pub(super) fn new(plan: &Graph, manifests: &Manifests, settings: &Settings) -> Self {
        let all = manifests.described().into_iter().map(|it| (it.target(settings), it));
        let is_whole =
            |it: &&Section| it.changes.iter().any(|change| is_deletion_of(&it.target, change));
        let going: HashSet<_> =
            plan.sections.iter().filter(is_whole).map(|it| &it.target).collect();
        let deleted = all.filter(|(target, _)| going.contains(target));
        let linked = deleted.map(|(target, it)| (it.links(&target.region), target));
        Self(
            linked
                .filter(|(it, _)| !it.provides.is_empty())
                .map(|(it, target)| (target, it))
                .collect(),
        )
    }

    fn readers_of(&self, prefix: String) -> impl Iterator<Item = &Target> {
        let source = [Source::Prefix(prefix)];
        self.0.iter().filter(move |(_, links)| links.reads_from(&source)).map(|(target, _)| target)
    }

    /// CloudFormation deletes no stack whose exports are imported, so this comes before any other order.
    pub(super) fn order_readers(&self, plan: &Graph, order: &mut Order) {
        for (at, step) in plan.steps.iter().enumerate() {
            let Some(deletion) = step.op.get().and_then(keelctl_eks::Op::deletion) else {
                continue;
            };
            for reader in self.readers_of(deletion.stack.name.clone()) {
                order.order_all(&steps_of(plan, reader), &[at]);
            }
        }
    }

    /// `owners` are the stacks that are deleted.
    pub(super) async fn order_users(
        &self,
        regions: &Regions,
        (plan, manifests): (&Graph, &Manifests),
        mut owners: Vec<Owner>,
        order: &mut Order,
    ) -> Result<(), Error> {
        if self.0.len() < 2 {
            return Ok(());
        }
        let clusters = manifests.documents::<EksKind>().iter();
        let clusters: Vec<_> = clusters.filter(|it| deletes(plan, &it.target())).collect();
        let reads: Vec<_> = clusters.iter().map(|it| Owner::of_cluster(regions, it)).collect();
        owners.extend(try_join_all(reads).await?);
        // Clusters come first here: one that loses what it stands on may be impossible to delete.
        for (user, Links { mentions, .. }) in &self.0 {
            for owner in owners.iter().filter(|it| it.target != *user) {
                let is_near = |kind: &str| {
                    owner.target.region == user.region || kind.starts_with("AWS::IAM::")
                };
                if owner.things.iter().any(|(kind, id)| is_near(kind) && mentions.thing(kind, id)) {
                    order.order_all(&steps_of(plan, user), &steps_of(plan, &owner.target));
                }
            }
        }
        for cluster in clusters {
            for reader in self.readers_of(cluster.stack_prefix()) {
                order.order_all(&steps_of(plan, reader), &steps_of(plan, &cluster.target()));
            }
        }
        Ok(())
    }
}
