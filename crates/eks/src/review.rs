//! The reads that only a drafted plan calls for. The planner is pure, so what the Kubernetes API and
//! CloudFormation say of its changes is added here.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, ClusterApi, Connect, Requests, Survey};
use keelctl_plan::{Failure, Plan};
use keelctl_stack::{Previews, Stacks};

use crate::nodegroup::instance::TypeFacts;
use crate::nodegroup::observe::machines::facts_of;
use crate::nodegroup::plan::evictions::Members;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::plugins::{self, LivePlugins};
use crate::nodegroup::plan::{disruption, pods, support};
use crate::sdk::read_if;
use crate::{Access, Context, Draft, Live, Op};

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

/// Upgrades and removes device plugins. One that cannot be looked at does no harm where it is.
pub async fn plugins(
    stacks: &Stacks,
    cx: Context<'_>,
    draft: &mut Draft,
    groups: &PlannedGroups,
) -> Result<(), Failure> {
    let Some(live) = cx.live.serving().filter(|_| plugins::are_concerned(cx, draft, groups)) else {
        return Ok(());
    };
    let read = |api| async move { LivePlugins::read(&api, cx.cluster.region()).await };
    match Access::of(live)?.ask(stacks.aws(), read).await? {
        Ok(found) => plugins::plan(cx, draft, groups, &found),
        Err(ApiError::Unreachable(_) | ApiError::Denied(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Shows what the draft costs the pods that run now. If the Kubernetes API cannot be reached, the
/// changes that need it are marked for a review, and refused for an apply.
pub async fn pods(
    stacks: &Stacks,
    draft: &mut Draft,
    groups: &PlannedGroups,
    live: &Live,
    previews: Previews,
) -> Result<(), Failure> {
    let moves_pods = !draft.evictions.is_empty();
    let drained = Vec::from_iter(live.groups.iter().filter(|it| it.is_drained()).map(Members::of));
    let Some(live) = live.control_plane.as_ref().filter(|_| moves_pods || draft.uses_kubernetes())
    else {
        return Ok(());
    };
    let (access, aws) = (Access::of(live)?, stacks.aws());
    let answer = if moves_pods {
        let survey = access.ask(aws, |api| async move { api.survey().await }).await?;
        match survey {
            Ok(survey) => {
                let sizes = node_sizes(aws, draft, groups, &survey).await;
                pods::review(draft, &live.name, (groups, &drained), (&survey, &sizes));
                let budgets =
                    access.ask(aws, |api| async move { api.spent_budgets().await }).await?;
                disruption::note(draft, &survey, &budgets);
                Ok(())
            }
            Err(reason) => Err(reason),
        }
    } else {
        access.ask(aws, |api| async move { api.readiness(NO_NODE).await }).await?.map(drop)
    };
    if let Err(reason) = answer {
        match previews {
            Previews::Keep => draft.refuse_without_kubernetes(&reason),
            _ => draft.note_without_kubernetes(&reason),
        }
        pods::note_unseen(draft, &reason);
    }
    Ok(())
}

/// The size of each type of node that there is or will be, if any pod asks for room.
async fn node_sizes(
    aws: &Aws,
    draft: &mut Draft,
    groups: &PlannedGroups,
    survey: &Survey,
) -> BTreeMap<String, TypeFacts> {
    let now = survey.nodes.iter().filter_map(|node| node.traits.label(pods::TYPE_LABEL));
    let later = groups.declared.iter().flat_map(|group| group.model.instance_types());
    let types: BTreeSet<String> = now.map(str::to_owned).chain(later).collect();
    let mut pods = survey.nodes.iter().flat_map(|node| &node.pods);
    let asks = pods.any(|pod| pod.requests() != Requests::default());
    read_if(asks && !types.is_empty(), facts_of(aws, types)).await.unwrap_or_else(|error| {
        let address = draft.target().address.clone();
        draft.notice(&address, format!("the sizes of its nodes were not looked up: {error}"));
        BTreeMap::new()
    })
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
