//! Making, reading and deleting change sets.

use aws_sdk_cloudformation::types::{
    ChangeSetStatus, ChangeSetType, ExecutionStatus, OnStackFailure, ResourceChange, Tag,
};
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, ErrorClass, Found, Pace};
use keelctl_plan::{Failure, digest};

use crate::{Base, Deployment, Effect, Stacks};

/// AWS has two ways of saying that a change set is empty.
const NO_CHANGES: [&str; 2] = ["didn't contain changes", "No updates are to be performed"];
/// How often to start over when another run removes or outdates the change set under us.
const ATTEMPTS: usize = 3;

/// What planning may do to learn an update's effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Previews {
    /// Make no change set.
    None,
    /// Make change sets and delete them again.
    Discard,
    /// Make change sets and leave them for the apply that follows.
    Keep,
}

/// What CloudFormation says a deployment would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preview {
    /// Nothing.
    Unchanged,
    /// This. The list is empty if only outputs or the like change.
    Changes(Vec<Effect>),
}

/// A change set that CloudFormation has finished working out.
pub(crate) struct ChangeSet {
    pub(crate) id: String,
    pub(crate) stack_id: String,
    pub(crate) state: State,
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

impl ChangeSet {
    pub(crate) fn effects(&self) -> Vec<Effect> {
        Effect::of_change_set(&self.changes)
    }
}

/// The same request against the same stack has the same name, so a rerun finds its own change set.
fn name_of(deployment: &Deployment, base: &Base, purpose: &str) -> String {
    let Deployment { template, tags, capabilities, role, .. } = deployment;
    let request = serde_json::json!([base, tags, capabilities, role]).to_string();
    format!("keelctl-{purpose}-{}", digest([&request, template], 16))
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
            Previews::Discard => "plan",
            Previews::Keep => "apply",
        };
        self.has_previewed.store(true, std::sync::atomic::Ordering::Relaxed);
        let change_set = self.change_set(deployment, &deployment.base, purpose).await?;
        if change_set.state == State::Empty {
            return Ok(Some(Preview::Unchanged));
        }
        let effects = change_set.effects();
        match previews {
            Previews::Keep => deployment.prepared = Some(change_set.id),
            _ => self.delete_change_set(&change_set.id).await?,
        }
        Ok(Some(Preview::Changes(effects)))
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
        let name = name_of(deployment, base, purpose);
        let mut prepared = deployment.prepared.clone();
        for _ in 0..ATTEMPTS {
            let (id, is_fresh) = match prepared.take() {
                Some(id) => (id, true),
                None => match self.create_change_set(deployment, base, &name).await {
                    Ok(id) => (id, true),
                    Err(error) if error.class == ErrorClass::AlreadyExists => (name.clone(), false),
                    Err(error) => return Err(rejected(deployment, error.into())),
                },
            };
            let Some(change_set) = self.settled_change_set(&deployment.name, &id).await? else {
                continue;
            };
            if matches!(change_set.state, State::Executable | State::Executed) {
                return Ok(change_set);
            }
            self.delete_change_set(&change_set.id).await?;
            match &change_set.state {
                State::Empty if is_fresh => return Ok(change_set),
                State::Failed(reason) if is_fresh => {
                    return Err(rejected(deployment, Failure::new(reason)));
                }
                // An earlier run's failure says nothing about now.
                _ => {}
            }
        }
        Err(Failure::new(format!("stack {}: something else keeps changing it", deployment.name))
            .hint("Let the other run finish, then run this again."))
    }

    async fn create_change_set(
        &self,
        deployment: &Deployment,
        base: &Base,
        name: &str,
    ) -> Result<String, AwsError> {
        let tags =
            deployment.tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let capabilities =
            deployment.capabilities.iter().map(|capability| capability.as_str().into());
        let request = self
            .aws
            .cloudformation()
            .create_change_set()
            .stack_name(&deployment.name)
            .change_set_name(name)
            // It covers this call's retries only. A token from the name would have AWS answer with
            // the change set that an earlier plan deleted.
            .client_token(uuid::Uuid::new_v4())
            .template_body(&deployment.template)
            .set_tags(Some(tags.collect()))
            .set_capabilities(Some(capabilities.collect()))
            .set_role_arn(deployment.role.clone())
            .on_stack_failure(OnStackFailure::Rollback)
            .change_set_type(match base {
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
        let pace = Pace::default();
        let mut changes = Vec::new();
        let mut page = None;
        loop {
            let request = self.aws.cloudformation().describe_change_set().change_set_name(id);
            // An ARN names its stack; a nested change set's is not the one we know.
            let request =
                request.set_stack_name((!id.starts_with("arn:")).then(|| stack.to_owned()));
            let request = request.set_next_token(page.take()).send();
            let Some(reply) =
                self.aws.call(CloudFormation, "DescribeChangeSet", request).await.found()?
            else {
                return Ok(None);
            };
            let reason = reply.status_reason.unwrap_or_else(|| "AWS gave no reason".to_owned());
            let state = match (&reply.status, &reply.execution_status) {
                (Some(ChangeSetStatus::DeleteComplete), _) => return Ok(None),
                (Some(ChangeSetStatus::Failed | ChangeSetStatus::DeleteFailed), _) => {
                    let is_empty = NO_CHANGES.iter().any(|wording| reason.contains(wording));
                    if is_empty { State::Empty } else { State::Failed(reason) }
                }
                (Some(ChangeSetStatus::CreateComplete), execution) => match execution {
                    Some(ExecutionStatus::Available) => State::Executable,
                    Some(status) if status.as_str().starts_with("EXECUTE_") => State::Executed,
                    _ => State::Obsolete,
                },
                _ => {
                    pace.wait().await;
                    continue;
                }
            };
            changes.extend(
                reply.changes.into_iter().flatten().filter_map(|change| change.resource_change),
            );
            page = reply.next_token.filter(|token| !token.is_empty());
            if page.is_none() {
                let missing = || AwsError::incomplete(CloudFormation, "DescribeChangeSet", "IDs");
                let (id, stack_id) = reply.change_set_id.zip(reply.stack_id).ok_or_else(missing)?;
                return Ok(Some(ChangeSet { id, stack_id, state, changes }));
            }
        }
    }

    pub(crate) async fn delete_change_set(&self, id: &str) -> Result<(), AwsError> {
        let request = self.aws.cloudformation().delete_change_set().change_set_name(id).send();
        self.aws.call(CloudFormation, "DeleteChangeSet", request).await.found().map(drop)
    }
}

fn rejected(deployment: &Deployment, failure: Failure) -> Failure {
    Failure { message: format!("stack {}: {}", deployment.name, failure.message), ..failure }
}
