//! Making, reading and deleting change sets.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::operation::describe_change_set::DescribeChangeSetOutput;
use aws_sdk_cloudformation::types::{
    self as sdk, ChangeAction, ChangeSetStatus, ChangeSetType, ChangeSource, DeploymentMode,
    ExecutionStatus, OnStackFailure, ResourceChange, ResourceToImport, RollbackConfiguration,
    RollbackTrigger, StackResourceDriftStatus, Tag,
};
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, ErrorClass, Found, StackReason};
use keelctl_kind::Previews;
use keelctl_manifest::closest;
use keelctl_plan::{Failure, FailureKind, Fate, Input, Origin, digest};

use crate::deployment::LiveValues;
use crate::evaluate::entries;
use crate::events::NESTED_STACK;
use crate::names::common_types;
use crate::nested::parsed;
use crate::observe::resolved_values;
use crate::race::change_set_name;
use crate::staging::import_hint;
use crate::{Base, Deployment, Effect, EffectKind, Parameter, Regions, Stacks, Tags};

/// How often to start over when another run removes or outdates the change set under us.
const ATTEMPTS: usize = 3;

/// What CloudFormation says a deployment would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preview {
    /// Nothing.
    Unchanged,
    /// It lists only nested stacks, in which nothing changes. Its own outputs still may.
    IdleNestedStacks,
    /// This. The list is empty if only outputs or the like change.
    Changes(Vec<Effect>),
}

/// A change set that CloudFormation has finished working out.
pub(crate) struct ChangeSet {
    pub(crate) id: String,
    pub(crate) stack_id: String,
    pub(crate) state: State,
    pub(crate) tags: Tags,
    resolved: BTreeMap<String, String>,
    changes: Vec<ResourceChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Executable,
    Executed,
    Empty,
    Obsolete,
    Failed(String),
}

impl State {
    /// `None` while CloudFormation is still working it out.
    fn of(reply: &DescribeChangeSetOutput) -> Option<Self> {
        let reason = reply.status_reason().unwrap_or(keelctl_aws::NO_REASON);
        Some(match (reply.status()?, reply.execution_status()) {
            (ChangeSetStatus::Failed | ChangeSetStatus::DeleteFailed, _) => {
                if StackReason(reason).is_no_change() {
                    Self::Empty
                } else {
                    Self::Failed(reason.into())
                }
            }
            (ChangeSetStatus::CreateComplete, Some(ExecutionStatus::Available)) => Self::Executable,
            (ChangeSetStatus::CreateComplete, Some(it)) if it.as_str().starts_with("EXECUTE_") => {
                Self::Executed
            }
            (ChangeSetStatus::CreateComplete, _) => Self::Obsolete,
            _ => return None,
        })
    }
}

/// CloudFormation lists every nested stack as modified, just in case. An empty list, on the other
/// hand, means that outputs change.
fn is_idle(change_set: &ChangeSet, effects: &[Effect]) -> bool {
    let lists_nested =
        change_set.changes.iter().any(|change| change.resource_type() == Some(NESTED_STACK));
    change_set.state == State::Empty || (lists_nested && effects.is_empty())
}

/// The same request against the same stack has the same name, so a rerun finds its own change set.
fn name_of(deployment: &Deployment, base: &Base, purpose: &str) -> String {
    let Deployment { template, tags, capabilities, role, options, .. } = deployment;
    // A hash of a secret would let anyone who can list change sets test guesses at it.
    let plain: Vec<_> = deployment
        .parameters
        .iter()
        .filter(|(_, value)| !matches!(value, Parameter::Secret(_)))
        .collect();
    let mut request =
        serde_json::json!([base, tags, capabilities, role, options, plain]).to_string();
    let Deployment { imports, rollback, repairs_drift, .. } = deployment;
    if !imports.is_empty() || rollback.is_some() || *repairs_drift {
        request += &serde_json::json!([imports, rollback, repairs_drift]).to_string();
    }
    format!("keelctl-{purpose}-{}", digest([&request, template], 16))
}

impl Deployment {
    /// Whether the change set of this ARN is known to be of this very request, whoever made it.
    pub(crate) fn is_carried_by(&self, arn: &str) -> bool {
        let is_told_by_name = !self.is_opaque && self.change_set_name.is_none();
        self.prepared.as_deref() == Some(arn)
            || is_told_by_name && change_set_name(arn) == Some(&name_of(self, &self.base, "apply"))
    }
}

impl Stacks {
    /// Asks CloudFormation what an update would do. `None` if `previews` forbids asking.
    pub async fn preview(
        &self,
        deployment: &mut Deployment,
        previews: Previews,
    ) -> Result<Option<Preview>, Failure> {
        // A plan deletes its change set, which must not be the one that an apply is about to run.
        let purpose = match previews {
            Previews::None => return Ok(None),
            Previews::Discard | Previews::Verify => "plan",
            Previews::Keep => "apply",
        };
        self.has_previewed.store(true, std::sync::atomic::Ordering::Relaxed);
        let change_set = self.change_set(deployment, &deployment.base, purpose).await?;
        if change_set.state == State::Empty {
            return Ok(Some(Preview::Unchanged));
        }
        let details = change_set.changes.iter().flat_map(ResourceChange::details);
        let details =
            details.filter(|it| it.change_source() == Some(&ChangeSource::ParameterReference));
        deployment.previewed.changed = details.filter_map(|it| it.causing_entity.clone()).collect();
        deployment.previewed.resolved.clone_from(&change_set.resolved);
        let mut effects = self.effects(&deployment.name, &change_set).await;
        if deployment.repairs_drift {
            match self.drifted(&deployment.name, &change_set).await {
                Ok(drifted) => deployment.previewed.drifted = drifted,
                Err(error) => effects = Err(error),
            }
        }
        match (previews, &effects) {
            (Previews::Keep, Ok(_)) => deployment.prepared = Some(change_set.id.clone()),
            _ => self.delete_change_set(&change_set.id).await?,
        }
        let effects = effects?;
        Ok(Some(if is_idle(&change_set, &effects) {
            Preview::IdleNestedStacks
        } else {
            Preview::Changes(effects)
        }))
    }

    /// Makes the change set that a deployment would execute, and leaves it. `None` if it is empty.
    pub async fn stage(&self, deployment: &Deployment) -> Result<Option<String>, Failure> {
        let change_set = self.change_set(deployment, &deployment.base, "apply").await;
        if is_rejected(&change_set) && deployment.base == Base::Absent {
            self.remove_if_empty(&deployment.name).await;
        }
        let change_set = change_set?;
        Ok((change_set.state != State::Empty).then_some(change_set.id))
    }

    /// What a change set does, through nested stacks too.
    pub(crate) async fn effects(
        &self,
        stack: &str,
        change_set: &ChangeSet,
    ) -> Result<Vec<Effect>, AwsError> {
        let mut all = Vec::new();
        for mut effect in Effect::of_change_set(&change_set.changes) {
            let is_it =
                |change: &&ResourceChange| change.logical_resource_id() == Some(&effect.path);
            let nested = change_set
                .changes
                .iter()
                .find(is_it)
                .filter(|change| change.action() != Some(&ChangeAction::Remove));
            if effect.resource_type != NESTED_STACK || effect.kind != EffectKind::Modify {
                all.push(effect);
                continue;
            }
            let inner = match nested.and_then(ResourceChange::change_set_id) {
                Some(id) => self.settled_change_set(stack, id).await?,
                None => None,
            };
            let (inner, is_inner_idle) = match inner {
                Some(inner) if !matches!(inner.state, State::Failed(_)) => {
                    let effects = Box::pin(self.effects(stack, &inner)).await?;
                    let is_idle = is_idle(&inner, &effects);
                    (effects, is_idle)
                }
                // Nothing tells what happens inside it, so anything may.
                _ => {
                    effect.kind = EffectKind::Lose(Fate::MaybeReplaced);
                    (Vec::new(), false)
                }
            };
            let is_idle =
                is_inner_idle && effect.properties.iter().all(|name| name == "Properties");
            let inner: Vec<_> = inner
                .into_iter()
                .map(|it| Effect { path: format!("{}/{}", effect.path, it.path), ..it })
                .collect();
            all.extend((!is_idle).then_some(effect).into_iter().chain(inner));
        }
        Ok(all)
    }

    /// What a drift-aware change set found to have drifted, through nested stacks too.
    async fn drifted(
        &self,
        stack: &str,
        change_set: &ChangeSet,
    ) -> Result<BTreeMap<String, LiveValues>, AwsError> {
        let mut all = BTreeMap::new();
        for change in &change_set.changes {
            let id = change.logical_resource_id().unwrap_or_default();
            let targets = change.details().iter().filter_map(|it| it.target());
            let values =
                targets.filter_map(|it| Some((it.path.clone()?, it.drift()?.actual_value.clone())));
            match change.resource_drift_status() {
                Some(StackResourceDriftStatus::Deleted) => all.insert(id.to_owned(), None),
                Some(StackResourceDriftStatus::Modified) => {
                    all.insert(id.to_owned(), Some(values.collect()))
                }
                _ => None,
            };
            if let Some(nested) = change.change_set_id()
                && let Some(nested) = self.settled_change_set(stack, nested).await?
            {
                let inner = Box::pin(self.drifted(stack, &nested)).await?;
                all.extend(inner.into_iter().map(|(path, it)| (format!("{id}/{path}"), it)));
            }
        }
        Ok(all)
    }

    /// Deletes the change set that planning kept for `deployment`, if it has not been executed.
    pub async fn discard(&self, deployment: &Deployment) -> Result<(), AwsError> {
        let Some(id) = &deployment.prepared else { return Ok(()) };
        match self.settled_change_set(&deployment.name, id).await? {
            Some(change_set) if change_set.state != State::Executed => {
                self.delete_change_set(id).await
            }
            _ => Ok(()),
        }
    }

    /// A change set for `deployment` that is executable, already executed, or empty (and deleted).
    pub(crate) async fn change_set(
        &self,
        deployment: &Deployment,
        base: &Base,
        purpose: &str,
    ) -> Result<ChangeSet, Failure> {
        match self.find_or_make_change_set(deployment, base, purpose).await {
            Err(failure) => Err(self.blame_race(deployment, failure).await),
            made => made,
        }
    }

    async fn find_or_make_change_set(
        &self,
        deployment: &Deployment,
        base: &Base,
        purpose: &str,
    ) -> Result<ChangeSet, Failure> {
        let chosen = deployment.change_set_name.clone();
        // Only a hash tells that a change set found under the name is for this very request.
        let is_hashed = chosen.is_none();
        let name = chosen.unwrap_or_else(|| name_of(deployment, base, purpose));
        let mut prepared = deployment.prepared.clone();
        if prepared.is_none() {
            self.upload_artifacts(deployment, purpose == "apply").await?;
        }
        let template = self.upload_if_large(deployment).await?;
        // A new stack has nothing to lose inside its nested ones.
        let mut expands = deployment.may_nest && *base != Base::Absent;
        for _ in 0..ATTEMPTS + usize::from(expands) {
            let is_prepared = prepared.is_some();
            let (id, is_fresh) = match prepared.take() {
                Some(id) => (id, true),
                None => match self
                    .create_change_set(deployment, base, &name, template.as_deref(), expands)
                    .await
                {
                    Ok(id) => (id, true),
                    Err(error) if error.class == ErrorClass::AlreadyExists => (name.clone(), false),
                    Err(error) => {
                        return Err(rejected(deployment, self.aws.region(), error.into()));
                    }
                },
            };
            let settled = self.settle(&deployment.name, &id, is_fresh && !is_prepared).await;
            if settled.is_err() && is_fresh {
                // The error to tell is the read's.
                let _ = self.delete_change_set(&id).await;
            }
            let Some(change_set) = settled? else { continue };
            let is_trusted = is_fresh || (is_hashed && !deployment.is_opaque);
            let details = match &change_set.state {
                State::Executable if is_trusted => return Ok(change_set),
                State::Executed if is_trusted => return Ok(change_set),
                State::Failed(reason) => self.failed_validations(&change_set.id, reason).await,
                _ => String::new(),
            };
            self.delete_change_set(&change_set.id).await?;
            match &change_set.state {
                State::Empty if is_fresh => return Ok(change_set),
                // AWS cannot expand some valid nested templates. Unexpanded, each counts as a possible loss.
                State::Failed(reason)
                    if is_fresh && expands && StackReason(reason).is_about_nested_stacks() =>
                {
                    tracing::warn!(
                        "stack {}: CloudFormation cannot show what happens in its nested stacks",
                        deployment.name
                    );
                    expands = false;
                }
                State::Failed(reason) if is_fresh => {
                    let failure = Failure::new(format!("{reason}{details}"));
                    return Err(rejected(deployment, self.aws.region(), failure));
                }
                // An earlier run's failure says nothing about now.
                _ => {}
            }
        }
        Err(Failure::new(format!("stack {}: another run keeps changing it", deployment.name))
            .hint("Let the other run finish, then run this again."))
    }

    /// What pre-deployment validation found. It only adds detail, so a failure to ask is no error.
    pub(crate) async fn failed_validations(&self, id: &str, reason: &str) -> String {
        if !StackReason(reason).is_early_validation() {
            return String::new();
        }
        let request = self.aws.cloudformation().describe_events().change_set_name(id).send();
        let events = self
            .aws
            .call(CloudFormation, "DescribeEvents", request)
            .await
            .ok()
            .and_then(|reply| reply.operation_events);
        let findings = events.into_iter().flatten().filter_map(|event| {
            Some(format!(
                "\n{}: {}",
                event.validation_path.or(event.logical_resource_id)?,
                event.validation_status_reason?
            ))
        });
        findings.collect()
    }

    pub(crate) async fn create_change_set(
        &self,
        deployment: &Deployment,
        base: &Base,
        name: &str,
        template_url: Option<&str>,
        expands: bool,
    ) -> Result<String, AwsError> {
        let parameters = deployment.parameters.iter().map(|(key, value)| {
            let parameter = sdk::Parameter::builder().parameter_key(key);
            match value {
                Parameter::Plain(Input::Known(value)) => parameter.parameter_value(value),
                Parameter::Secret(value) => parameter.parameter_value(value.expose()),
                // Callers resolve the other kinds first.
                _ => parameter.use_previous_value(true),
            }
            .build()
        });
        let tags =
            deployment.tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let capabilities =
            deployment.capabilities.iter().map(|capability| capability.as_str().into());
        let imports = deployment.imports.iter().map(|it| {
            let import = ResourceToImport::builder().logical_resource_id(&it.logical_id);
            let identifier = it.identifier.clone().into_iter().collect();
            import
                .resource_type(&it.resource_type)
                .set_resource_identifier(Some(identifier))
                .build()
        });
        let imports = Some(imports.collect::<Vec<_>>()).filter(|it| !it.is_empty());
        let is_import = imports.is_some();
        let rollback = deployment.rollback.as_ref().map(|it| {
            let alarms = it
                .alarms
                .iter()
                .map(|(arn, kind)| RollbackTrigger::builder().arn(arn).r#type(kind).build());
            let rollback = RollbackConfiguration::builder().monitoring_time_in_minutes(it.minutes);
            rollback.set_rollback_triggers(Some(alarms.collect())).build()
        });
        let request = self
            .aws
            .cloudformation()
            .create_change_set()
            .stack_name(&deployment.name)
            .change_set_name(name)
            // It covers this call's retries only. A token from the name would have AWS answer with
            // the change set that an earlier plan deleted.
            .client_token(uuid::Uuid::new_v4())
            .set_template_body(template_url.is_none().then(|| deployment.template.clone()))
            .set_template_url(template_url.map(str::to_owned))
            .set_parameters(Some(parameters.collect()))
            .include_nested_stacks(expands)
            .set_tags(Some(tags.collect()))
            .set_capabilities(Some(capabilities.collect()))
            .set_role_arn(deployment.role.clone())
            .set_notification_arns(deployment.options.notification_arns.clone().map(Vec::from_iter))
            .set_resources_to_import(imports)
            .set_rollback_configuration(rollback)
            .set_deployment_mode(deployment.repairs_drift.then_some(DeploymentMode::RevertDrift))
            .set_on_stack_failure((*base == Base::Absent && !is_import).then_some(
                match deployment.options.disable_rollback {
                    true => OnStackFailure::DoNothing,
                    false => OnStackFailure::Rollback,
                },
            ))
            .change_set_type(match base {
                _ if is_import => ChangeSetType::Import,
                Base::Absent => ChangeSetType::Create,
                Base::Stack { .. } => ChangeSetType::Update,
            });
        let reply = self.aws.call(CloudFormation, "CreateChangeSet", request.send()).await?;
        reply.id.ok_or_else(|| AwsError::incomplete(CloudFormation, "CreateChangeSet", "ID"))
    }

    /// Waits until the change set of this name or ID is worked out. `None` if it is gone.
    pub(crate) async fn settled_change_set(
        &self,
        stack: &str,
        id: &str,
    ) -> Result<Option<ChangeSet>, AwsError> {
        self.settle(stack, id, false).await
    }

    async fn settle(
        &self,
        stack: &str,
        id: &str,
        is_new: bool,
    ) -> Result<Option<ChangeSet>, AwsError> {
        let read = |page| async move {
            let request = self.aws.cloudformation().describe_change_set().change_set_name(id);
            // An ARN names its stack; a nested change set's is not the one we know.
            let stack = (!id.starts_with("arn:")).then(|| stack.to_owned());
            let request = request.set_stack_name(stack).set_next_token(page).send();
            self.aws.call(CloudFormation, "DescribeChangeSet", request).await.found()
        };
        let settled = self.change_set_pace.poll(is_new, || async move {
            Ok::<_, AwsError>(match read(None).await? {
                Some(reply) if reply.status != Some(ChangeSetStatus::DeleteComplete) => {
                    State::of(&reply).map(|state| Some((state, reply)))
                }
                _ => Some(None),
            })
        });
        let Some((state, reply)) = settled.await? else { return Ok(None) };
        let (mut changes, mut page) = (reply.changes.unwrap_or_default(), reply.next_token);
        while page.as_ref().is_some_and(|token| !token.is_empty()) {
            let Some(more) = read(page).await? else { return Ok(None) };
            changes.extend(more.changes.unwrap_or_default());
            page = more.next_token;
        }
        let changes = changes.into_iter().filter_map(|change| change.resource_change).collect();
        let missing = || AwsError::incomplete(CloudFormation, "DescribeChangeSet", "IDs");
        let (id, stack_id) = reply.change_set_id.zip(reply.stack_id).ok_or_else(missing)?;
        let tags = reply.tags.into_iter().flatten();
        let tags = tags.filter_map(|tag| Some((tag.key?, tag.value?))).collect();
        let resolved = resolved_values(&reply.parameters.unwrap_or_default());
        Ok(Some(ChangeSet { id, stack_id, state, tags, resolved, changes }))
    }

    pub(crate) async fn delete_change_set(&self, id: &str) -> Result<(), AwsError> {
        let request = self.aws.cloudformation().delete_change_set().change_set_name(id).send();
        self.aws.call(CloudFormation, "DeleteChangeSet", request).await.found().map(drop)
    }
}

impl Regions {
    /// Deletes the change set that planning kept for a deployment that will not run. One that stays
    /// does no harm, and the next update of its stack removes it.
    pub async fn discard(&self, region: &str, deployment: Option<&Deployment>) {
        if let Some(deployment) = deployment
            && let Err(error) = self.get(region).await.discard(deployment).await
        {
            tracing::warn!(%error, stack = deployment.name, "a change set is left");
        }
    }
}

/// Types of two services differ in few letters, yet neither misspells the other.
fn is_same_service(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|it| it.rsplit_once("::").unwrap_or_default());
    one.0.eq_ignore_ascii_case(other.0) || one.1 == other.1
}

pub(crate) fn rejected(deployment: &Deployment, region: &str, mut failure: Failure) -> Failure {
    deployment.secrets().hide(&mut failure.message);
    if StackReason(&failure.message).lacks_capability() {
        failure = failure.hint("Name it in `capabilities`, or pass it with --capabilities.");
    }
    if StackReason(&failure.message).is_name_taken() && deployment.imports.is_empty() {
        failure.hint =
            import_hint(&deployment.evaluated(region), &failure.message).or(failure.hint);
    }
    let unknown = StackReason(&failure.message).unknown_types().next().map(str::to_owned);
    if let Some(kind) = unknown {
        let template = parsed(&deployment.template);
        let resource = entries(&template["Resources"]).find(|(_, it)| it["Type"] == *kind);
        if let Some((id, place)) = resource.and_then(|(id, _)| deployment.places.get_key_value(id))
        {
            failure.message += &format!("\n{id} ({place}) has the type {kind}");
        }
        failure = failure.hint(
            match closest(&kind, common_types().filter(|it| *it != kind))
                .filter(|it| is_same_service(it, &kind))
            {
                Some(guess) => {
                    format!("Did you mean `{guess}`? If not, this region lacks the type.")
                }
                None => "Check the type's spelling, and that this region has it.".to_owned(),
            },
        );
    }
    failure.about(format_args!("stack {}", deployment.name))
}

/// Whether CloudFormation turned a change set down. A call that failed tells nothing of it.
pub(crate) fn is_rejected(made: &Result<ChangeSet, Failure>) -> bool {
    made.as_ref().is_err_and(|it| it.kind == FailureKind::Error && it.origin == Origin::Work)
}
