//! Observing and planning put together, for the front ends.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_plan::{Failure, Plan, PlanError};
use keelctl_stack::{LiveStack, Previews, Stacks};
use serde_json::Value;

use crate::apply::Op;
use crate::destroy::observe::ObservedForDestroy;
use crate::destroy::plan::destroy;
use crate::draft::Draft;
use crate::kube_access::Access;
use crate::live::cluster::Live;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::pods;
use crate::nodegroup::plan::removal::departing;
use crate::observe::Observed;
use crate::options::Options;
use crate::plan::converge;
use crate::role_drift::observe::StackRole;
use crate::role_drift::release::release_roles;
use crate::settle;
use crate::spec::Cluster;
use crate::status::ClusterStatus;

/// The clusters of one region, as of one listing of its stacks.
pub struct Engine<'a> {
    /// The region.
    pub stacks: &'a Stacks,
    /// All its stacks.
    pub listing: &'a [LiveStack],
}

impl Engine<'_> {
    async fn draft(
        &self,
        cluster: &Cluster,
        options: &Options,
    ) -> Result<(Draft, PlannedGroups, Observed), PlanError> {
        let mut observed = Observed::read(self.stacks, self.listing, cluster, options).await?;
        let (mut draft, mut groups) =
            converge(cluster, &observed, options).map_err(PlanError::Files)?;
        // Few plans remove a group, so only those pay for reading what others added to it.
        let departing = departing(&observed.live, &draft);
        if !departing.is_empty() {
            let imports = observed.live.stack.iter().flat_map(|it| it.outputs.clone()).collect();
            let going =
                observed.live.groups.iter_mut().filter(|it| departing.contains(&it.declared_name));
            try_join_all(going.map(|group| group.read_additions(self.stacks, &imports))).await?;
            (draft, groups) = converge(cluster, &observed, options).map_err(PlanError::Files)?;
        }
        Ok((draft, groups, observed))
    }

    /// All that the pure planner is given for these files. The planner's tests record it.
    pub async fn observe(
        &self,
        cluster: &Cluster,
        options: &Options,
    ) -> Result<Observed, PlanError> {
        Ok(self.draft(cluster, options).await?.2)
    }

    /// Plans making the cluster what its files say.
    pub async fn plan(
        &self,
        cluster: &Cluster,
        options: &Options,
        previews: Previews,
    ) -> Result<Plan<Op>, PlanError> {
        let (mut draft, groups, observed) = self.draft(cluster, options).await?;
        release_roles(self.stacks, &mut draft, (cluster.name(), &observed.live), &observed.roles)
            .await?;
        settle::needs(self.stacks, &mut draft, &groups, &observed.live).await?;
        let moves_pods = !draft.evictions.is_empty();
        let asks_cluster = draft.uses_kubernetes() || moves_pods;
        if let (true, Some(control_plane)) = (asks_cluster, &observed.live.control_plane) {
            let (access, aws) = (Access::of(control_plane)?, self.stacks.aws());
            let answer = match moves_pods {
                true => access
                    .survey(aws)
                    .await?
                    .map(|survey| pods::review(&mut draft, cluster.name(), &groups, &survey)),
                false => access.probe(aws).await?,
            };
            if let Err(reason) = answer {
                draft.refuse_without_kubernetes(&reason);
                pods::note_unseen(&mut draft, &reason);
            }
        }
        // A refused plan is never applied, so it must leave no change set behind.
        let previews = if draft.is_refused() { Previews::None } else { previews };
        let asked = draft.first_updates().map(|(address, deployment)| async move {
            let preview = self.stacks.preview(deployment, previews).await?;
            Ok::<_, Failure>((address.clone(), deployment.name.clone(), preview))
        });
        let answers = futures::future::join_all(asked).await;
        let mut failure = None;
        for answer in answers {
            match answer {
                Ok((address, stack, preview)) => draft.settle(&address, &stack, preview.as_ref()),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let plan = draft.into_plan();
        let Some(failure) = failure else { return Ok(plan) };
        for deployment in plan.steps.iter().filter_map(|step| step.op.deployment()) {
            // The first failure is the one to tell.
            let _ = self.stacks.discard(deployment).await;
        }
        Err(failure.into())
    }

    /// The template that each of the cluster's stacks would have after an apply, by stack name.
    pub async fn render(
        &self,
        cluster: &Cluster,
        options: &Options,
    ) -> Result<(BTreeMap<String, Value>, Plan<Op>), PlanError> {
        let (mut draft, ..) = self.draft(cluster, options).await?;
        Ok((std::mem::take(&mut draft.templates), draft.into_plan()))
    }

    /// Plans deleting the cluster. `readers` are the stacks that the same run deletes first, and
    /// `going` names all else that it deletes: stacks, clusters and Auto Scaling groups.
    pub async fn plan_destroy(
        &self,
        cluster: &Cluster,
        (readers, going): (&[&str], &[&str]),
        options: &Options,
    ) -> Result<Plan<Op>, Failure> {
        let seen =
            ObservedForDestroy::read(self.stacks, self.listing, cluster, readers, going).await?;
        let mut draft = destroy(cluster, &seen, options);
        release_roles(self.stacks, &mut draft, (cluster.name(), &seen.live), &[]).await?;
        Ok(draft.into_plan())
    }

    /// The health and versions of the cluster of this name, whoever made it.
    pub async fn status(&self, name: &str) -> Result<ClusterStatus, Failure> {
        let live = Live::read(self.stacks.aws(), self.listing, name, &[]).await?;
        let (mut status, of_roles) = tokio::try_join!(
            ClusterStatus::of(self.stacks.aws(), name, &live),
            StackRole::issues(self.stacks, &live)
        )?;
        status.healthy &= of_roles.is_empty();
        status.issues.extend(of_roles);
        Ok(status)
    }

    /// The names of the region's EKS clusters.
    pub async fn cluster_names(&self) -> Result<Vec<String>, Failure> {
        Ok(crate::live::eks::cluster_names(self.stacks.aws()).await?)
    }
}

impl Observed {
    /// Plans from this alone, without the later reads of [`Engine::plan`]. It also gives the
    /// template that each stack ends with. The planner's tests start here.
    pub fn plan(
        &self,
        cluster: &Cluster,
        options: &Options,
    ) -> Result<(BTreeMap<String, Value>, Plan<Op>), keelctl_manifest::Problems> {
        let (mut draft, _) = converge(cluster, self, options)?;
        Ok((std::mem::take(&mut draft.templates), draft.into_plan()))
    }
}
