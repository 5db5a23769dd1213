//! Observing and planning put together, for the front ends.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_plan::{Failure, Plan, PlanError};
use keelctl_stack::{LiveStack, Previews, Stacks};
use serde_json::Value;

use crate::destroy::observe::ObservedForDestroy;
use crate::destroy::plan::destroy;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::removal::departing;
use crate::observe::Observed;
use crate::plan::converge;
use crate::preflight::{self, Claims};
use crate::role_drift::observe::StackRole;
use crate::role_drift::release::release_roles;
use crate::status::ClusterStatus;
use crate::{Cluster, Draft, Live, Op, Options, review};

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

    /// A draft that has been through the checks of what AWS would refuse.
    async fn checked_draft(
        &self,
        cluster: &Cluster,
        options: &Options,
        previews: Previews,
        claims: &Claims,
    ) -> Result<(Draft, PlannedGroups, Observed), PlanError> {
        let (mut draft, groups, observed) = self.draft(cluster, options).await?;
        if previews != Previews::Verify
            && !draft.is_refused()
            && !draft.section().changes.is_empty()
        {
            let cx = (observed.context(cluster, options), &observed);
            preflight::check(self.stacks.aws(), &mut draft, cx, &groups, claims).await;
        }
        match draft.problems.has_errors() {
            true => Err(PlanError::Files(draft.problems)),
            false => Ok((draft, groups, observed)),
        }
    }

    /// Plans making the cluster what its files say. All clusters of a run and region share `claims`.
    pub async fn plan(
        &self,
        cluster: &Cluster,
        options: &Options,
        previews: Previews,
        claims: &Claims,
    ) -> Result<Plan<Op>, PlanError> {
        let (mut draft, groups, observed) =
            match self.checked_draft(cluster, options, previews, claims).await {
                Err(PlanError::Files(problems)) => {
                    return Err(PlanError::Files(
                        preflight::suggest(self.stacks.aws(), problems).await,
                    ));
                }
                other => other?,
            };
        release_roles(self.stacks, &mut draft, (cluster.name(), &observed.live), &observed.roles)
            .await?;
        review::prerequisites(self.stacks, &mut draft, &groups, &observed.live).await?;
        review::plugins(self.stacks, observed.context(cluster, options), &mut draft, &groups)
            .await?;
        review::pods(self.stacks, &mut draft, &groups, &observed.live, previews).await?;
        Ok(review::change_sets(self.stacks, draft, previews).await?)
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

    /// The health and versions of the cluster of this name, whoever made it. `declared` are the
    /// groups that it is meant to have.
    pub async fn status(&self, name: &str, declared: &[&str]) -> Result<ClusterStatus, Failure> {
        let live = Live::read(self.stacks.aws(), self.listing, name, &[]).await?;
        let (mut status, of_roles) = tokio::try_join!(
            ClusterStatus::of(self.stacks.aws(), name, &live, declared),
            StackRole::issues(self.stacks, &live)
        )?;
        status.healthy &= of_roles.is_empty();
        status.issues.extend(of_roles);
        Ok(status)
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
