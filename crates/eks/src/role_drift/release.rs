//! Freeing the roles that a plan deletes or replaces, whichever stack holds them. IAM deletes no
//! role that has a policy or is in an instance profile, and CloudFormation undoes only its own.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use keelctl_plan::{Failure, Fate, FieldChange, Loss, Shown, StepId, listed};
use keelctl_stack::{LiveStack, Stacks};
use serde_json::Value;

use super::apply::RoleOp;
use super::observe::{DeletionBlockers, RoleAdditions, StackRole};
use super::restore::role_address;
use crate::iam::name_in_arn;
use crate::item::plan::{edit_of, is_deleted};
use crate::{Draft, Live, Op, names};

/// A step that takes roles out of a stack.
struct RoleRemoval<'a> {
    step: StepId,
    stack: &'a LiveStack,
    /// The template that it gives the stack, unless it deletes that.
    next: Option<Value>,
}

/// Reads what others put on the roles that the draft removes, and has that taken off first.
/// `roles` are those that were observed in the stacks that can be updated.
pub async fn release_roles(
    stacks: &Stacks,
    draft: &mut Draft,
    (cluster, live): (&str, &Live),
    roles: &[StackRole],
) -> Result<(), Failure> {
    let removals = removals(draft, live, roles);
    let reads = removals
        .iter()
        .map(|it| DeletionBlockers::read(stacks, (cluster, it.stack), it.next.as_ref()));
    let found = try_join_all(reads.collect::<Vec<_>>()).await?;
    plan(draft, cluster, live, &removals, &found);
    Ok(())
}

fn removals<'a>(draft: &Draft, live: &'a Live, roles: &[StackRole]) -> Vec<RoleRemoval<'a>> {
    let mut all: Vec<RoleRemoval> = Vec::new();
    for step in draft.steps() {
        let (deleted, deployed) = (step.op.deletion(), step.op.deployment());
        let Some(stack) = live.stacks().find(|stack| {
            deleted.is_some_and(|it| it.stack.id == stack.id)
                || deployed.is_some_and(|it| it.name == stack.name)
        }) else {
            continue;
        };
        let next = deployed.and_then(|it| serde_json::from_str::<Value>(&it.template).ok());
        let takes_roles = match &next {
            None => !["REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE"].contains(&stack.status.as_str()),
            Some(next) => (roles.iter().filter(|it| it.stack.id == stack.id))
                .any(|it| it.declared.kept_in(next, &it.refs).is_none()),
        };
        if takes_roles && all.iter().all(|it| it.stack.id != stack.id) {
            all.push(RoleRemoval { step: step.id.clone(), stack, next });
        }
    }
    all
}

fn fields(additions: &RoleAdditions) -> Vec<FieldChange> {
    let attached = additions.attached.iter().map(|arn| name_in_arn(arn));
    let policies = listed(attached.chain(additions.inline.iter().map(String::as_str)));
    let profiles = additions.profiles.iter().map(|(name, is_clusters)| {
        let (before, after) = if *is_clusters {
            ("made for the cluster", None)
        } else {
            ("holds the role", Some("empty"))
        };
        FieldChange::new(format!("instanceProfiles.{name}"), before, after)
    });
    let policies =
        (!policies.is_empty()).then(|| FieldChange::new("addedPolicies", policies, Value::Null));
    policies.into_iter().chain(profiles).collect()
}

/// Shows what comes off each role, and has that done just before the step that takes the role.
fn plan(
    draft: &mut Draft,
    cluster: &str,
    live: &Live,
    removals: &[RoleRemoval],
    found: &[DeletionBlockers],
) {
    let cluster_address = names::cluster_address(cluster);
    let is_destroy = is_deleted(draft, &cluster_address);
    let going: BTreeSet<_> =
        found.iter().flat_map(|it| it.roles.values()).map(|it| &it.role).collect();
    for (RoleRemoval { step, stack, next: _ }, blockers) in removals.iter().zip(found) {
        for (id, additions) in &blockers.roles {
            let (address, fields) = (role_address(cluster, live, stack, id), fields(additions));
            if fields.is_empty() {
                continue;
            }
            let RoleAdditions { role, profiles, .. } = additions;
            let note = format!("taken off {role} first, since IAM would not delete it");
            let mut change = edit_of(&address, fields).note(note);
            // The cluster's stack holds Auto Mode's role, and the end of its nodes is shown apart.
            let is_clusters = live.stack.as_ref().is_some_and(|it| it.id == stack.id);
            if !profiles.is_empty() && !is_destroy && !is_clusters {
                let what = format!("the role of the instances in {}", listed(profiles.keys()));
                change.destroys.push(Loss::new(address, what, Fate::Removed));
            }
            let change = draft.amend(change);
            release_before(draft, change, step, cluster, additions);
        }
        for (arn, holders) in &blockers.policy_holders {
            let staying: Vec<_> = holders.iter().filter(|it| !going.contains(it)).collect();
            if !staying.is_empty() {
                let (stack, policy, staying) = (&stack.name, name_in_arn(arn), listed(staying));
                let reason = format!(
                    "stack {stack} cannot be deleted while its policy {policy} is attached to {staying}"
                );
                draft.refuse(&cluster_address, reason, "Detach it, then run this again.");
            }
        }
    }
}

fn release_before(
    draft: &mut Draft,
    change: Shown,
    removal: &StepId,
    cluster: &str,
    additions: &RoleAdditions,
) {
    let Some(at) = draft.steps().iter().position(|step| step.id == *removal) else { return };
    let op = Op::item(cluster, RoleOp::Release(additions.clone()));
    let after = draft.steps()[at].after.clone();
    let release = draft.step(change, format!("free role {}", additions.role), after, op);
    let step = &mut draft.steps_mut()[at];
    step.after.push(release);
    if let Op::Sweep(sweep) = &mut step.op {
        sweep.holds.push(additions.clone());
    }
}
