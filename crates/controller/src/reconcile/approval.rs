//! The safety rules. What the command line asks for with `--allow-destroy`, an annotation gives here.

use keelctl_plan::{Change, Consent, Loss, digest, listed};
use keelctl_session::Plan;
use serde_json::{Value, json};

use super::Reconciler;
use super::error::{ReconcileError, Retry};
use super::report::shortened;
use super::task_state::Inputs;
use crate::api::{APPROVE, PendingChange, PendingPlan, Reason};

/// These keep an object well under etcd's limit.
const MOST_CHANGES: usize = 100;
const MOST_DETAILS: usize = 10;
const LONGEST_DETAIL: usize = 300;
const MOST_LOSSES_IN_MESSAGE: usize = 10;

fn describe(Loss { address, kind, fate, .. }: &Loss) -> String {
    format!("{address} ({kind}) {}", fate.phrase())
}

impl Reconciler {
    /// The losses that the object allows, if `plan` may run. A deletion has no `inputs`.
    pub(super) fn review(
        &self,
        plan: &Plan,
        inputs: Option<&Inputs>,
    ) -> Result<Consent, ReconcileError> {
        let name = self.object.stack_name();
        if let Some(refusal) = plan.refusals().next() {
            if refusal.address.kind() == "bucket" {
                let message = format!("{}: {}. {}", refusal.address, refusal.reason, refusal.hint);
                return Err(ReconcileError::new(
                    Reason::TemplateUploadFailed,
                    Retry::Soon,
                    message,
                ));
            }
            // Most hints are for someone at the command line. One about a resource says what to write.
            let is_inside = refusal.address.ancestors().count() > 1;
            let hint = if is_inside { format!(". {}", refusal.hint) } else { String::new() };
            let message = format!("stack {name} is left alone: {}{hint}", refusal.reason);
            return Err(ReconcileError::new(Reason::UnexpectedStatus, Retry::Soon, message));
        }
        let losses = plan.unasked_losses(&Consent::default());
        if losses.is_empty() {
            return Ok(Consent::default());
        }
        let id = self.plan_id(plan, inputs);
        if self.object.requested().approved_plan.as_ref() == Some(&id) {
            return Ok(Consent::to(losses.iter().map(|loss| loss.address.as_str())));
        }
        let more = if losses.len() > MOST_LOSSES_IN_MESSAGE { ", and more" } else { "" };
        let losses = listed(losses.into_iter().take(MOST_LOSSES_IN_MESSAGE).map(describe));
        let message =
            format!("{losses}{more}. To approve this plan, annotate the object: {APPROVE}={id}");
        let mut changes: Vec<&Change> = plan.changes().collect();
        changes.sort_by_key(|change| change.destroys.is_empty());
        let pending = PendingPlan {
            id,
            omitted: changes.get(MOST_CHANGES..).map(|rest| rest.len() as i64),
            changes: changes.into_iter().take(MOST_CHANGES).map(|it| self.pending(it)).collect(),
        };
        let error = ReconcileError::new(Reason::ApprovalRequired, Retry::Stalled, message);
        Err(ReconcileError { plan: Some(Box::new(pending)), ..error })
    }

    /// It covers the stack's last operation, so an approval works once. It leaves out the source's
    /// revision, which the commit that adds the approval would change.
    fn plan_id(&self, plan: &Plan, inputs: Option<&Inputs>) -> String {
        let inputs = inputs.map(|it| (&it.desired.template_digest, &it.values));
        let object = (&self.object.metadata.uid, self.object.generation());
        let mut changes: Vec<Change> = plan.changes().cloned().collect();
        // Protection changes in a step of its own, after which the approval must still hold.
        changes.iter_mut().for_each(|it| it.fields.retain(|it| it.path != "terminationProtection"));
        format!(
            "v1-{}",
            digest([json!([object, inputs, plan.premises(), changes]).to_string()], 16)
        )
    }

    fn pending(&self, change: &Change) -> PendingChange {
        let shown = |value: &Value| {
            // Before it is written as JSON, which would escape a secret past recognition.
            let mut value = value.clone();
            self.secrets.hide_in_value(&mut value);
            value.to_string()
        };
        let fields = change.fields.iter();
        let fields =
            fields.map(|it| format!("{}: {} → {}", it.path, shown(&it.before), shown(&it.after)));
        let mut details: Vec<String> = change.notes.iter().cloned().chain(fields).collect();
        if details.len() > MOST_DETAILS {
            let rest = details.split_off(MOST_DETAILS);
            details.push(format!("and {} more", rest.len()));
        }
        PendingChange {
            address: change.address.to_string(),
            action: format!("{:?}", change.action).to_lowercase(),
            details: details.iter().map(|it| shortened(self.shown(it), LONGEST_DETAIL)).collect(),
            destroys: change.destroys.iter().map(describe).collect(),
        }
    }
}
