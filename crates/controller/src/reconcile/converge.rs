//! A pass over an object that is to have its stack.

use keelctl_kind::{PlanOptions, Previews};
use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;
use keelctl_plan::digest;
use keelctl_session::{Goal, Manifests, Plan, Run, Unattended};
use keelctl_stack::fields::Spec;
use keelctl_stack::{Controlled, DeployPath, LiveStack, Phase, Stack, StackKind, Stacks};
use tokio::time::Instant;

use super::error::{EarlyExit, ReconcileError, Retry, in_time};
use super::gather::Checkout;
use super::ownership::conflict;
use super::task_state::{Desired, Evaluation, Inputs, StackVersion, Validity};
use super::values::Values;
use super::{Next, Reconciler};
use crate::api::{Key, Reason, State};
use crate::policy::Destination;
use crate::shared::Queue;

const LONGEST_NAME: usize = 128;

/// All that a pass has gathered.
struct Wanted<'a> {
    spec: &'a Spec,
    destination: Destination,
    checkout: Checkout,
    values: Values,
    inputs: Inputs,
}

/// What looking at the stack came to.
enum Observation {
    /// A step was run, or the stack changed while it was looked at.
    Moved,
    /// This holds while the stack stays the same: the Ready message, or a plan that awaits approval.
    Settled(Result<String, ReconcileError>, Validity),
}

/// As the archived controller named them.
fn change_set_name(generation: i64, revision: &str) -> String {
    let mut name = String::new();
    for character in format!("flux-{generation}-{revision}").chars() {
        if character.is_ascii_alphanumeric() {
            name.push(character);
        } else if !name.ends_with('-') {
            name.push('-');
        }
    }
    name.truncate(LONGEST_NAME);
    name
}

fn invalid(problems: Problems) -> ReconcileError {
    ReconcileError::new(Reason::ChangeSetFailed, Retry::Stalled, problems.to_string())
}

/// Whether `plan` was made against another stack than `live`, whose owner was checked.
pub(super) fn is_about_another(plan: &Plan, live: Option<&LiveStack>) -> bool {
    plan.premises().iter().any(|premise| premise.revision != live.and_then(LiveStack::revision))
}

impl Reconciler {
    pub(super) async fn converge(&mut self, spec: &Spec) -> Result<Next, EarlyExit> {
        let wanted = self.wanted(spec).await?;
        let api = self.shared.stacks(&wanted.destination).await;
        let evaluation = match self.state.evaluation.clone().filter(|it| it.is_for(&wanted.inputs))
        {
            Some(evaluation) if Instant::now() < evaluation.until => evaluation,
            earlier => match Box::pin(self.evaluate(&api, &wanted, earlier)).await? {
                Some(evaluation) => evaluation,
                None => return Ok(Next::Now),
            },
        };
        // Secrets and ConfigMaps are not watched, so even a long backoff ends with a change in them.
        let mut due = evaluation.until.min(Instant::now() + self.timing.interval);
        match &evaluation.outcome {
            Ok(message) => {
                self.report_success(&wanted, message);
                let checked_at = self.status.drift.as_ref().map(|it| it.checked_at.0);
                due = self.check_drift(&api).await?.map_or(due, |drift| drift.min(due));
                let is_news = checked_at != self.status.drift.as_ref().map(|it| it.checked_at.0);
                if is_news && self.is_repair_due(spec) {
                    self.state.evaluation = None;
                    return Ok(Next::Now);
                }
            }
            Err(error) => self.report_error(error),
        }
        Ok(Next::After(due.saturating_duration_since(Instant::now())))
    }

    async fn wanted<'a>(&mut self, spec: &'a Spec) -> Result<Wanted<'a>, EarlyExit> {
        let destination = self.destination(spec)?;
        let requested = self.object.requested();
        if self.status.observed_generation != Some(requested.generation) {
            self.set_state(State::Progressing, Reason::Progressing, "waiting to be planned");
            self.save().await?;
        }
        let checkout = self.gather(spec).await?;
        let desired =
            Desired { requested, template_digest: digest([checkout.template(spec)?], 64) };
        let is_changed = match &self.state.desired {
            Some(earlier) => *earlier != desired,
            None => !self.was_ready_at(&checkout.revision),
        };
        self.take_worker(if is_changed { Queue::Changed } else { Queue::Routine }).await?;
        self.state.desired = Some(desired.clone());
        let values = self.values(spec, &destination).await?;
        let inputs =
            Inputs { desired, values: values.version(), revision: checkout.revision.clone() };
        Ok(Wanted { spec, destination, checkout, values, inputs })
    }

    /// Whether the status, perhaps of an earlier process, says that there is nothing new to do.
    fn was_ready_at(&self, revision: &str) -> bool {
        self.written.is_ready_at(self.object.generation())
            && self.written.last_applied_revision.as_deref() == Some(revision)
            && !self.is_requested()
    }

    fn is_requested(&self) -> bool {
        let requested = self.object.requested().requested_at;
        requested.is_some() && requested != self.written.last_handled_reconcile_at
    }

    /// Looks at the stack, and acts. `None` if another pass has to follow.
    async fn evaluate(
        &mut self,
        api: &Stacks,
        wanted: &Wanted<'_>,
        earlier: Option<Evaluation>,
    ) -> Result<Option<Evaluation>, EarlyExit> {
        if earlier.is_none() && self.state.evaluation.is_some() {
            self.state.failures = 0;
        }
        let live = api.describe_with_owner(self.object.stack_name()).await?;
        let lasting = earlier.and_then(|it| Some((it.outcome, it.validity?)));
        let observation = match lasting
            .filter(|(_, validity)| validity.stack == StackVersion::of(live.as_ref()))
        {
            Some((outcome, validity)) => Ok(Observation::Settled(outcome, validity)),
            None => self.plan_and_act(api, wanted, live.as_ref()).await,
        };
        let (outcome, validity) = match observation {
            Ok(Observation::Moved) => return Ok(None),
            Ok(Observation::Settled(outcome, validity)) => (outcome, Some(validity)),
            Err(EarlyExit::Error(it)) if matches!(it.retry, Retry::Later | Retry::Stalled) => {
                (Err(it), None)
            }
            Err(halt) => return Err(halt),
        };
        let mut evaluation =
            Evaluation { inputs: wanted.inputs.clone(), outcome, validity, until: Instant::now() };
        // Already expired, so that if the outputs fail, they are retried without a new plan.
        self.state.evaluation = Some(evaluation.clone());
        evaluation.until += match (&evaluation.outcome, live) {
            (Err(error), live) => {
                // The last outputs stay in the status, and may be from before they were known as secret.
                if let Some(live) = live
                    && let Ok(secrecy) = self.secrecy(api, &live).await
                {
                    secrecy.hide_in_outputs(&mut self.status.outputs);
                }
                self.pause_after(error)
            }
            (Ok(_), live) => {
                let live = live.unwrap_or_default();
                if live.status.is_deployed() && live.change_set.is_some() {
                    self.status.last_applied_change_set.clone_from(&live.change_set);
                }
                self.publish(api, wanted.spec, &live).await?;
                self.timing.interval
            }
        };
        self.state.evaluation = Some(evaluation.clone());
        Ok(Some(evaluation))
    }

    async fn plan_and_act(
        &mut self,
        api: &Stacks,
        wanted: &Wanted<'_>,
        live: Option<&LiveStack>,
    ) -> Result<Observation, EarlyExit> {
        let (inputs, name) = (&wanted.inputs, self.object.stack_name().to_owned());
        let stack = self.stack(wanted).await?;
        let adopts = match live {
            Some(live) => self.needs_adoption(live).await?,
            None => false,
        };
        let is_absent = DeployPath::of(live) == DeployPath::Create;
        let creation =
            is_absent.then(|| self.shared.creations.reserve(&wanted.destination, &name, &self.key));
        let _creation = creation.transpose().map_err(|other| {
            let message = format!("stack {name} is being created by CloudFormationStack {other}");
            ReconcileError::new(Reason::OwnershipConflict, Retry::Soon, message)
        })?;
        if let Some(live) = live.filter(|live| self.has_failed_unseen(live, inputs)) {
            return Err(self.explain(api, live).await.into());
        }

        let is_verifying = self.state.unverified.as_ref() == Some(inputs);
        let is_resuming = self.state.evaluation.is_none()
            && self.was_ready_at(&inputs.revision)
            && self.written.last_applied_values == inputs.values;
        // With nothing new, the text alone decides, and a stack at rest costs no write.
        let previews = if is_verifying || is_resuming { Previews::Verify } else { Previews::Keep };
        let validity = Validity {
            stack: StackVersion::of(live),
            is_opaque: stack.is_opaque() || stack.has_other_files(),
        };
        let secrecy = stack.secrecy();
        let (mut session, following) = (self.shared.session(&wanted.destination), self.following());
        session.regions = session.regions.following(following.clone());

        let manifests = Manifests::of::<StackKind>(vec![stack], Problems::default())?;
        let repair_drift = self.is_repair_due(wanted.spec);
        let options = PlanOptions { adopt: adopts, repair_drift, ..PlanOptions::default() };
        let mut run = Run::new(&session, &manifests, Goal::Converge(options)).await?;
        let plan = in_time(Box::pin(run.plan(previews, &mut Unattended::default()))).await??;
        self.state.unverified = None;

        let is_current = self.triggers.check_unedited().is_ok() && !is_about_another(&plan, live);
        let reviewed = is_current.then(|| self.review(&plan, Some(inputs)));
        if !matches!(reviewed, Some(Ok(_))) {
            run.discard(&plan).await;
        }
        let consent = match reviewed {
            None => return Ok(Observation::Moved),
            Some(Err(it)) if it.plan.is_some() => {
                return Ok(Observation::Settled(Err(it), validity));
            }
            Some(reviewed) => reviewed?,
        };

        let steps = plan.stack_ops().len();
        let is_last = steps == 1 && !plan.is_partial();
        match (steps, live) {
            (0, Some(live)) if adopts => {
                Err(conflict(live, "CloudFormation did not take the tags that would adopt it.")
                    .into())
            }
            (0, live) => {
                // With nothing to do, the deployed template is this one, and need not be read again.
                if let Some((live, secrecy)) = live.zip(secrecy) {
                    self.remember_secrecy(live, secrecy);
                }
                let notices = plan.sections().iter().flat_map(|section| &section.notices);
                let notices: String = notices.map(|it| format!("; {}", it.message)).collect();
                Ok(Observation::Settled(
                    Ok(format!("stack {name} is up to date{notices}")),
                    validity,
                ))
            }
            _ if is_verifying && is_last => {
                let message =
                    format!("stack {name} was deployed, but still differs from what is wanted");
                Err(ReconcileError::new(Reason::UnexpectedStatus, Retry::Later, message).into())
            }
            _ => {
                if repair_drift
                    && plan.stack_ops().first().is_some_and(|it| it.deployment().is_some())
                {
                    self.state.repaired_at = Some(Instant::now());
                }
                Box::pin(self.operate((api, &following), &mut run, plan, consent)).await?;
                self.state.unverified = is_last.then(|| inputs.clone());
                Ok(Observation::Moved)
            }
        }
    }

    /// Whether this very generation and revision failed while no step of this process was looking.
    /// Otherwise each restart would repeat the failure at once.
    fn has_failed_unseen(&self, live: &LiveStack, inputs: &Inputs) -> bool {
        let name = change_set_name(self.object.generation(), &inputs.revision);
        let attempted = self.status.last_attempted_change_set.as_ref();
        !self.state.knows_ending
            && !self.is_requested()
            && !self.status.is_ready_at(self.object.generation())
            && !live.status.is_deployed()
            && !matches!(live.status.phase(), Phase::Busy | Phase::Empty)
            && attempted == live.change_set.as_ref()
            && attempted.is_some_and(|arn| arn.split('/').nth(1) == Some(&name))
    }

    async fn stack(&mut self, wanted: &Wanted<'_>) -> Result<Stack, ReconcileError> {
        let Wanted { spec, checkout, values, .. } = wanted;
        let settings = &self.shared.settings;
        let path = spec.template_path().to_string_lossy();
        let template = Template::parse_as_aws(&path, &checkout.template(spec)?);
        let template = template.map_err(|problem| invalid(problem.into()))?;
        let controlled = Controlled {
            change_set_name: change_set_name(self.object.generation(), &checkout.revision),
            // The archived controller's IAM policy allows only such keys.
            key_prefix: format!("flux-{}-", self.object.stack_name()),
            common_tags: settings.stack_tags.clone(),
            former_tags: self.status.last_applied_tags.clone(),
        };
        let (owner, spec, values) =
            (self.key.as_owner(), (*spec).clone(), values.by_parameter.clone());
        let files = checkout.archive.clone();
        // It hashes all the code that the template names.
        let read = move || Stack::from_object(owner, &spec, (template, files), &values, controlled);
        let stack = tokio::task::spawn_blocking(read).await.map_err(|error| {
            ReconcileError::new(Reason::UnexpectedStatus, Retry::Soon, error.to_string())
        })?;
        let mut stack = stack.map_err(invalid)?;
        for other in self.shared.objects.all() {
            let (key, Ok(theirs)) = (Key::of(&*other), &other.spec) else { continue };
            let place = settings.policy.destination(&key.namespace, theirs);
            if key.namespace == self.key.namespace && place.as_ref() == Ok(&wanted.destination) {
                stack.promise_to(other.stack_name(), theirs.moved.as_deref().unwrap_or_default());
            }
        }
        // A rollback may still quote a value that has been rotated.
        self.secrets = self.secrets.with(stack.secrets());
        Ok(stack)
    }

    fn report_success(&mut self, wanted: &Wanted<'_>, message: &str) {
        let own = wanted.spec.stack_tags.iter().flatten().map(|tag| &tag.key);
        self.status.last_applied_tags =
            own.chain(self.shared.settings.stack_tags.keys()).cloned().collect();
        self.status.last_applied_revision = Some(wanted.inputs.revision.clone());
        self.status.last_applied_values.clone_from(&wanted.inputs.values);
        self.report(State::Ready, Reason::Succeeded, message);
        self.state.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_revision_gives_a_legal_name() {
        assert_eq!(change_set_name(2, "feature/é_x@sha1:0a1b"), "flux-2-feature-x-sha1-0a1b");
        assert_eq!(change_set_name(1, &"f".repeat(200)).len(), LONGEST_NAME);
    }
}
