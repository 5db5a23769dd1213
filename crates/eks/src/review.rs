//! The reads that only a drafted plan calls for. The planner is pure, so what the Kubernetes API and
//! CloudFormation say of its changes is added here.

use futures::future::join_all;
use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::{Failure, Plan};
use keelctl_stack::{Previews, Stacks};

use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::{pods, support};
use crate::{Access, Draft, Live, Op};

/// A label selector that keeps a listing empty.
const NO_NODE: &str = "keelctl/no-such-label";

/// Asks the cluster for what its groups need in it.
pub async fn prerequisites(
    stacks: &Stacks,
    draft: &mut Draft,
    groups: &PlannedGroups,
    live: &Live,
) -> Result<(), Failure> {
    let needs: &Vec<_> = &groups.needs().collect();
    let Some(control_plane) = live.control_plane.as_ref().filter(|_| !needs.is_empty()) else {
        return Ok(());
    };

    let ask = |api: ClusterApi| async move {
        let mut found = Vec::new();
        for need in needs {
            found.push(need.support.is_in(&api, &need.instance_types).await?);
        }
        Ok(found)
    };
    let found = Access::of(control_plane)?.connect(stacks.aws()).with_brief_retries(ask).await;
    // An API that answers with errors is not out of reach, so nothing may be passed over for it.
    if let Err(error @ (ApiError::Failing(_) | ApiError::Refused(_))) = found {
        return Err(error.into());
    }
    support::restore(draft, needs, &found);
    Ok(())
}

/// Shows what the draft costs the pods that run now, and refuses the changes that need the
/// Kubernetes API if it cannot be reached.
pub async fn pods(
    stacks: &Stacks,
    draft: &mut Draft,
    groups: &PlannedGroups,
    live: &Live,
) -> Result<(), Failure> {
    let moves_pods = !draft.evictions.is_empty();
    let Some(live) = live.control_plane.as_ref().filter(|_| moves_pods || draft.uses_kubernetes())
    else {
        return Ok(());
    };
    let (access, aws) = (Access::of(live)?, stacks.aws());
    let answer = if moves_pods {
        let survey = access.ask(aws, |api| async move { api.survey().await }).await?;
        survey.map(|survey| pods::review(draft, &live.name, groups, &survey))
    } else {
        access.ask(aws, |api| async move { api.readiness(NO_NODE).await }).await?.map(drop)
    };
    if let Err(reason) = answer {
        draft.refuse_without_kubernetes(&reason);
        pods::note_unseen(draft, &reason);
    }
    Ok(())
}

/// Finishes the plan with what a change set says of each stack's first update.
pub async fn change_sets(
    stacks: &Stacks,
    mut draft: Draft,
    previews: Previews,
) -> Result<Plan<Op>, Failure> {
    // A refused plan is never applied, so it must leave no change set behind.
    let previews = if draft.is_refused() { Previews::None } else { previews };
    let asked = draft.first_updates().map(|(address, deployment)| async move {
        let preview = stacks.preview(deployment, previews).await?;
        Ok::<_, Failure>((address.clone(), deployment.name.clone(), preview))
    });
    let answers = join_all(asked).await;
    for (address, stack, preview) in answers.iter().flatten() {
        draft.add_preview(address, stack, preview.as_ref());
    }
    let plan = draft.into_plan();
    let Some(failure) = answers.into_iter().find_map(Result::err) else { return Ok(plan) };
    for deployment in plan.steps.iter().filter_map(|step| step.op.deployment()) {
        // The first failure is the one to tell.
        let _ = stacks.discard(deployment).await;
    }
    Err(failure)
}
