//! Before a cluster's stack loses something, looking at who else uses that.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_eks::{EksKind, Removal, User, Users, Wanted};
use keelctl_plan::{Action, Address, Change, Refusal, Step, Target, listed};
use keelctl_stack::Regions;
use serde_json::Value;

use super::order::{Order, changes_of};
use super::removals::Guard;
use crate::op::{Graph, Op};
use crate::{Error, Manifests};

/// Who would miss a thing of the cluster at `target`. The cluster's own planner sees to lone instances.
fn neighbour(user: &User, target: &Target, region: &str) -> Option<Address> {
    match &user.cluster {
        Some(name) => Some(Address::new("cluster", name))
            .filter(|it| *it != target.address || region != target.region),
        None => keelctl_asg::is_group(&user.address).then(|| user.address.clone()),
    }
}

/// The stack that `step` may take something from, and the template that it leaves. A cluster's other
/// stacks lose nothing in an update but a role that is replaced, which is asked for by name.
fn removal(plan: &Graph, step: &Step<Op>) -> Option<(String, Value)> {
    let op: &keelctl_eks::Op = step.op.get()?;
    if let Some(deletion) = op.deletion() {
        return Some((deletion.stack.id.clone(), Value::Null));
    }
    let takes_away = |it: &Change| it.action == Action::Delete || !it.destroys.is_empty();
    let update = op.deployment().filter(|it| it.name.ends_with("-cluster"))?;
    changes_of(plan, &step.target)
        .any(takes_away)
        .then(|| (update.name.clone(), update.evaluated(&step.target.region)))
}

pub(super) async fn guard_clusters(
    regions: &Regions,
    plan: &mut Graph,
    manifests: &Manifests,
    order: &mut Order,
) -> Result<(), Error> {
    let mut steps = Vec::new();
    for (at, step) in plan.steps.iter().enumerate() {
        steps.extend(removal(plan, step).map(|it| (at, step.target.clone(), it)));
    }
    if steps.is_empty() {
        return Ok(());
    }
    let mut users = BTreeMap::new();
    for region in
        manifests.documents::<EksKind>().iter().map(|it| it.region()).collect::<BTreeSet<_>>()
    {
        let wanted = Wanted { placement: true, roles: true, routes: true };
        users.insert(region, Users::read(regions.get(region).await.aws(), wanted).await?);
    }
    for section in &mut plan.sections {
        let denied = users.get(section.target.region.as_str()).and_then(|it| it.denied.as_ref());
        if let Some(error) = denied.filter(|_| steps.iter().any(|it| it.1 == section.target)) {
            let message = format!("whether others use what goes is not known: {error}");
            section.notice(&section.target.address.clone(), message);
        }
    }
    // A cluster may have hundreds of stacks, so they are read only if it has a neighbour.
    steps.retain(|(_, target, _)| {
        let has_one = |(region, users): (&&str, &Users)| {
            users.iter().any(|user| neighbour(user, target, region).is_some())
        };
        manifests.documents::<EksKind>().len() > 1 || users.iter().any(has_one)
    });
    let mut reads = Vec::new();
    for (_, target, (stack, next)) in &steps {
        reads.push(async move {
            Removal::of_cluster(&regions.get(&target.region).await, target, (stack, next)).await
        });
    }
    let removals = try_join_all(reads).await?;

    let mut missed: BTreeMap<(&Target, Address), BTreeSet<&String>> = BTreeMap::new();
    for ((step, target, _), stack) in steps.iter().zip(&removals) {
        let mut guard = Guard { plan, manifests, order, removals: &[], stack, step: *step };
        for resource in &stack.going {
            // Those of the cluster itself are left out already, so any region will do.
            let staying = guard.staying(resource, &users);
            for other in staying.iter().filter_map(|user| neighbour(user, target, "")) {
                missed.entry((target, other)).or_default().extend(&resource.physical_id);
            }
        }
    }
    for ((target, other), ids) in missed {
        let reason = format!("{other} uses what would go: {}", listed(ids));
        let hint = "Give it things of its own first, or destroy it in the same run.";
        let section = plan.sections.iter_mut().find(|it| it.target == *target);
        if let Some(section) = section {
            section.refusals.push(Refusal::new(&target.address, reason, hint));
        }
    }
    Ok(())
}
