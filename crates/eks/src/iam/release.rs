//! Freeing the roles that a plan deletes or replaces, whichever stack holds them. IAM deletes no
//! role that has a policy or is in an instance profile, and CloudFormation undoes only its own.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, Fate, FieldChange, Loss, StepId, listed};
use keelctl_stack::LiveStack;
use serde_json::Value;

use super::observe::{Encumbrances, Holds, StackRole, policy_name};
use super::restore::role_address;
use crate::apply::Op;
use crate::attached::apply::AttachOp;
use crate::draft::Draft;
use crate::live::cluster::Live;
use crate::names;

/// A step that takes roles out of a stack.
pub struct Leaving<'a> {
    step: StepId,
    pub stack: &'a LiveStack,
    /// The template that it gives the stack, unless it deletes that.
    pub next: Option<Value>,
}

fn fields(holds: &Holds) -> Vec<FieldChange> {
    let attached = holds.attached.iter().map(|arn| policy_name(arn));
    let policies = listed(attached.chain(holds.inline.iter().map(String::as_str)));
    let profiles = holds.profiles.iter().map(|(name, is_clusters)| {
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

impl Draft {
    /// `roles` are those that were observed in the stacks that can be updated.
    pub fn leaving<'a>(&self, live: &'a Live, roles: &[StackRole]) -> Vec<Leaving<'a>> {
        let mut all: Vec<Leaving> = Vec::new();
        for step in self.steps() {
            let (deleted, deployed) = (step.op.deletion(), step.op.deployment());
            let Some(stack) = live.stacks().find(|stack| {
                deleted.is_some_and(|it| it.stack.id == stack.id)
                    || deployed.is_some_and(|it| it.name == stack.name)
            }) else {
                continue;
            };
            let next = deployed.and_then(|it| serde_json::from_str::<Value>(&it.template).ok());
            let takes_roles = match &next {
                None => {
                    !["REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE"].contains(&stack.status.as_str())
                }
                Some(next) => (roles.iter().filter(|it| it.stack.id == stack.id))
                    .any(|it| it.declared.kept_in(next, &it.refs).is_none()),
            };
            if takes_roles && all.iter().all(|it| it.stack.id != stack.id) {
                all.push(Leaving { step: step.id.clone(), stack, next });
            }
        }
        all
    }

    /// Shows what comes off each role, and has that done just before the step that takes the role.
    pub fn release(&mut self, cluster: &str, live: &Live, found: &[(Leaving, Encumbrances)]) {
        let of_cluster = live.stack.as_ref().map(|stack| &stack.id);
        let is_destroy =
            self.section().changes.iter().any(|it| {
                it.action == Action::Delete && it.address == names::cluster_address(cluster)
            });
        let going: BTreeSet<&String> =
            found.iter().flat_map(|(_, it)| it.roles.values()).map(|it| &it.role).collect();
        for (leaving, encumbrances) in found {
            for (id, holds) in &encumbrances.roles {
                let (address, fields) =
                    (role_address(cluster, live, leaving.stack, id), fields(holds));
                if fields.is_empty() {
                    continue;
                }
                let note = format!("taken off {} first, since IAM would not delete it", holds.role);
                let mut change = Change::new(address.clone(), Action::Update).with_fields(fields);
                // The end of Auto Mode's nodes is a loss of its own.
                if !holds.profiles.is_empty()
                    && !is_destroy
                    && of_cluster != Some(&leaving.stack.id)
                {
                    let what =
                        format!("the role of the instances in {}", listed(holds.profiles.keys()));
                    change.destroys.push(Loss::new(address, what, Fate::Removed));
                }
                self.amend(change.note(note));
                self.release_before(&leaving.step, cluster, holds);
            }
            for (arn, holders) in &encumbrances.policy_holders {
                let staying: Vec<_> = holders.iter().filter(|it| !going.contains(it)).collect();
                if !staying.is_empty() {
                    let reason = format!(
                        "stack {} cannot be deleted while its policy {} is attached to {}",
                        leaving.stack.name,
                        policy_name(arn),
                        listed(staying)
                    );
                    let hint = "Detach it, then run this again.";
                    self.refuse(&names::cluster_address(cluster), reason, hint);
                }
            }
        }
    }

    fn release_before(&mut self, id: &StepId, cluster: &str, holds: &Holds) {
        let Some(at) = self.steps().iter().position(|step| step.id == *id) else { return };
        let op = Box::new(AttachOp::ReleaseRole(holds.clone()));
        let after = self.steps()[at].after.clone();
        let title = format!("free role {}", holds.role);
        let release = self.check(title, after, Op::Attach { cluster: cluster.to_owned(), op });
        let step = &mut self.steps_mut()[at];
        step.after.push(release);
        if let Op::Sweep(sweep) = &mut step.op {
            sweep.holds.push(holds.clone());
        }
    }
}
