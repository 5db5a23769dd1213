//! The reads that only a drafted plan calls for.

use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::Failure;
use keelctl_stack::Stacks;

use crate::draft::Draft;
use crate::kube_access::Access;
use crate::live::cluster::Live;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::support;

/// Asks the cluster for what its groups need in it.
pub async fn needs(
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
    let found = Access::of(control_plane)?.door(stacks.aws()).with_brief_retries(ask).await;
    // An API that answers with errors is not out of reach, so nothing may be passed over for it.
    if let Err(error @ (ApiError::Failing(_) | ApiError::Refused(_))) = found {
        return Err(error.into());
    }
    support::restore(draft, needs, &found);
    Ok(())
}
