//! Planning a stack's deletion or recovery, which need no template of the user's.

use keelctl_plan::{Action, Change, Draft, Failure, Fate, Loss, Plan, Refusal, StepId, listed};

use super::{Observed, Options, needs_adoption, new_draft, note_left_behind};
use crate::owner::Object;
use crate::{
    Deletion, DeployPath, LiveStack, Phase, Recovery, StackOp, manager, plan_stabilization,
    stack_address,
};

/// A stack that is given by its name, and by no document.
#[derive(Clone, Debug)]
pub struct NamedStack {
    /// Its name.
    pub name: String,
    /// What is asked of it.
    pub verb: StackVerb,
    /// Whether it may be one that is not ours.
    pub adopt: bool,
}

/// What a verb of `keelctl stack` asks of the stack that it names.
#[derive(Clone, Debug)]
pub enum StackVerb {
    /// Delete it.
    Delete {
        /// Resources to let go of instead, after a delete has failed on them.
        retain: Vec<String>,
    },
    /// Call off its running update.
    Cancel,
    /// Wait for its running operation to end.
    Wait,
    /// Bring it out of a failed state, without changing its template.
    Recover {
        /// Resources that a continued rollback leaves as they are.
        skip: Vec<String>,
    },
}

/// Plans deleting a document's stack. `importers` are the stacks that stay and use its exports.
pub(crate) fn delete(
    (name, region): (&str, &str),
    object: Option<&Object>,
    (seen, importers): (&Observed, &[String]),
    options: &Options,
    after: Vec<StepId>,
) -> Plan<StackOp> {
    let mut draft = new_draft(name, region, seen.live.as_ref());
    if let Some(live) = &seen.live {
        match needs_adoption(live, object, false) {
            Err(refusal) => draft.add_refusals([Refusal {
                hint: "keelctl deletes only what is its own. `apply --adopt` takes a stack over."
                    .to_owned(),
                ..refusal
            }]),
            Ok(_) => plan_deletion(
                &mut draft,
                (seen, importers),
                Deletion::of(live, options.role.clone()),
                after,
            ),
        }
    }
    draft.finish()
}

/// Lifting a stack's protection has to be asked for, unless the stack never held anything.
pub(super) fn protection_loss(live: &LiveStack) -> Option<Loss> {
    let is_empty =
        live.status.phase() == Phase::Empty || live.status.as_str() == "ROLLBACK_COMPLETE";
    (live.protected == Some(true) && !is_empty).then(|| {
        Loss::new(stack_address(&live.name), "stack with termination protection", Fate::Removed)
    })
}

fn plan_deletion(
    draft: &mut Draft<StackOp>,
    (seen, importers): (&Observed, &[String]),
    mut deletion: Deletion,
    after: Vec<StepId>,
) {
    let Some(live) = &seen.live else { return };
    let address = draft.target().address.clone();
    if !importers.is_empty() {
        let reason = format!("its exports are imported by {}", listed(importers));
        return draft.refuse(&address, reason, "Delete or change those stacks first.");
    }
    let mut change = Change::new(address.clone(), Action::Delete);
    change.destroys.extend(protection_loss(live));
    deletion.unprotect = live.protected == Some(true);
    let (shown, kept) = (draft.show(change), deletion.retain.clone());
    let step = draft.step(shown, "delete", after, StackOp::Delete(deletion));
    note_left_behind(draft, seen);

    for resource in seen.resources.iter().filter(|resource| resource.exists()) {
        let (id, kind) = (&resource.logical_id, &resource.resource_type);
        let is_asked = kept.iter().any(|kept| id.split('/').next() == Some(kept));
        if resource.is_retained || is_asked {
            let why = if resource.is_retained { "by its DeletionPolicy" } else { "as asked" };
            draft.notice(
                &address.join(id),
                format!(
                    "{kind} {} is kept, {why}",
                    resource.physical_id.as_deref().unwrap_or_default()
                ),
            );
        } else {
            let mut change = Change::new(address.join(id), Action::Delete).note(kind);
            change.notes.extend(
                resource
                    .reason
                    .iter()
                    .filter(|_| resource.status.as_str() == "DELETE_FAILED")
                    .map(|why| format!("last time: {why}")),
            );
            let shown = draft.show(change);
            draft.also_serves(&step, shown);
        }
    }
}

fn plan_cancellation(draft: &mut Draft<StackOp>, live: &LiveStack) -> Result<(), Failure> {
    let (name, stack) = (&live.name, live.reference());
    let hint = match live.status.as_str() {
        "UPDATE_IN_PROGRESS" => {
            let change = Change::new(draft.target().address.clone(), Action::Update);
            let shown =
                draft.show(change.note(
                    "its update is cancelled and rolled back, which deletes what that has made",
                ));
            draft.step(
                shown,
                "cancel the update",
                [],
                StackOp::Recover { stack, how: Recovery::Cancel, role: None },
            );
            return Ok(());
        }
        "CREATE_IN_PROGRESS" => format!(
            "A creation cannot be cancelled. `keelctl stack delete {name}` removes what it makes."
        ),
        _ if live.status.phase() == Phase::Busy => {
            format!("`keelctl stack watch {name}` follows it to its end.")
        }
        _ => format!("`keelctl stack events {name}` shows how its last operation ended."),
    };
    Err(Failure::new(format!("stack {name} is {}, with no update to cancel", live.status))
        .hint(hint))
}

impl StackVerb {
    /// Drops what holds for one attempt only: the resources to skip or retain, and a cancellation.
    pub(crate) fn forget_names(&mut self) {
        if let StackVerb::Cancel = self {
            *self = StackVerb::Wait;
        }
        if let StackVerb::Delete { retain: names } | StackVerb::Recover { skip: names } = self {
            names.clear();
        }
    }

    pub(crate) fn plan(
        &self,
        (name, region): (&str, &str),
        (seen, importers): (&Observed, &[String]),
        options: &Options,
    ) -> Result<Plan<StackOp>, Failure> {
        let mut draft = new_draft(name, region, seen.live.as_ref());
        let address = draft.target().address.clone();
        match (self, &seen.live) {
            (StackVerb::Delete { .. } | StackVerb::Wait, None) => {}
            (StackVerb::Wait, Some(live)) => {
                draft.check("wait", [], StackOp::Follow(live.reference()));
            }
            (StackVerb::Recover { .. } | StackVerb::Cancel, None) => {
                return Err(crate::inspect::no_such_stack(name, region));
            }
            (_, Some(live)) if live.is_nested => {
                draft.refuse(
                    &address,
                    "it is nested in another stack",
                    "Name the outermost stack instead.",
                );
            }
            (_, Some(live))
                if manager(live).is_none()
                    && live.status.phase() != Phase::Empty
                    && !options.adopt =>
            {
                let reason = "it has none of keelctl's, eksctl's or the Flux controller's tags";
                draft.refuse(&address, reason, "If it is meant, add --adopt.");
            }
            (StackVerb::Cancel, Some(live)) => plan_cancellation(&mut draft, live)?,
            (StackVerb::Delete { retain }, Some(live)) => {
                check_names("--retain", retain, live, Phase::DeleteFailed, seen)?;
                let deletion =
                    Deletion { retain: retain.clone(), ..Deletion::of(live, options.role.clone()) };
                plan_deletion(&mut draft, (seen, importers), deletion, Vec::new());
            }
            (StackVerb::Recover { skip }, Some(live)) => match DeployPath::of(Some(live)) {
                DeployPath::Stabilize => {
                    check_names("--skip", skip, live, Phase::RollbackFailed, seen)?;
                    plan_stabilization(&mut draft, &address, live, skip);
                }
                DeployPath::Update => {
                    draft.notice(&address, format!("it is {}, and takes updates", live.status))
                }
                DeployPath::Create | DeployPath::Recreate => {
                    let hint = format!(
                        "Deploying it makes it anew, and `keelctl stack delete {name}` removes it."
                    );
                    return Err(Failure::new(format!(
                        "stack {name} is {}, with no good state to go back to",
                        live.status
                    ))
                    .hint(hint));
                }
            },
        }
        Ok(draft.finish())
    }
}

/// CloudFormation takes resources to skip or retain only in the one state that they are stuck in.
fn check_names(
    flag: &str,
    names: &[String],
    live: &LiveStack,
    needed: Phase,
    seen: &Observed,
) -> Result<(), Failure> {
    if !names.is_empty() && live.status.phase() != needed {
        return Err(Failure::new(format!(
            "stack {} is {}, where {flag} does not apply",
            live.name, live.status
        ))
        .hint(format!("Try without {flag} first.")));
    }
    let is_skip = needed == Phase::RollbackFailed;
    // Only a stack's own resources can be retained.
    let undeleted = seen.resources.iter().filter(|it| it.status.as_str() == "DELETE_FAILED");
    let undeleted = undeleted.map(|it| &it.logical_id).filter(|it| !it.contains('/'));
    let stuck: Vec<&String> =
        if is_skip { seen.stuck.iter().collect() } else { undeleted.collect() };
    let exists = |name: &String| seen.resources.iter().any(|it| it.logical_id == *name);
    let is_taken = |name: &&String| match is_skip {
        // With no events to go by, CloudFormation is the judge.
        true if stuck.is_empty() => exists(name) || name.contains('.'),
        true => stuck.contains(name),
        false => exists(name),
    };
    let Some(name) = names.iter().find(|name| !is_taken(name)) else { return Ok(()) };
    let fault = if exists(name) { "is not stuck on" } else { "has no resource" };
    let failure = Failure::new(format!("stack {} {fault} {name}", live.name));
    Err(match stuck.is_empty() {
        true => failure.hint(format!("Try without {flag}.")),
        false => failure.hint(format!("It is stuck on {}.", listed(stuck))),
    })
}
