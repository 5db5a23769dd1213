//! The order between documents that name each other's things by name or ID, and not by a reference.
//! What needs a thing is made after it and removed before it; what stays keeps it from being removed.

mod deletions;
mod mentions;
mod named;
mod neighbours;
mod order;
mod removals;
mod waiting;
mod workloads;

pub(crate) use self::named::{note_order, order_named};
use self::order::Order;
pub(crate) use self::waiting::Waiting;
pub(crate) use self::workloads::{order_needs, ready_for_workloads};
use crate::engines::Scope;
use crate::op::Graph;
use crate::{Error, Manifests};

/// Adds the order, the losses and the refusals that no kind can see by itself.
pub(crate) async fn link(
    scope: &Scope,
    manifests: &Manifests,
    plan: &mut Graph,
) -> Result<(), Error> {
    let mut order = Order::of(&plan.steps);
    workloads::order_on_clusters(plan, &mut order);
    mentions::order(plan, &mut order);
    let deleted = deletions::Deleted::new(plan, manifests, &scope.settings);
    deleted.order_readers(plan, &mut order);
    let stacks = removals::guard_stacks(&scope.regions, plan, manifests, &mut order).await?;
    neighbours::guard_clusters(&scope.regions, plan, manifests, &mut order).await?;
    deleted.order_users(&scope.regions, (plan, manifests), stacks, &mut order).await?;
    workloads::order_among_themselves(plan, &mut order);
    order.write_into(plan);
    workloads::refuse_doubts(plan);
    Ok(())
}
