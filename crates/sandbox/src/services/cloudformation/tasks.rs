//! The work on each resource within one phase of an operation. Independent resources go together.

use serde_json::Value;

use super::resources;
use super::resources::handler::{Job, Kind};
use super::state::Status::*;
use super::state::{
    OnFailure, Operation, Recreation, Resource, STACK_TYPE, Stack, Status, Task, Work,
};
use super::template::dynamic;
use super::template::unknown::is_unknown;
use crate::error::{ApiError, Result, invalid};
use crate::faults::Verb;
use crate::fields::{Fields, same};
use crate::world::Cx;

/// A deletion that something blocks is tried again for ten minutes, in case that is on its way out.
const RETRIES: u32 = 20;
const RETRY_SECONDS: u32 = 30;

impl Work {
    /// The statuses for being in progress, done and failed.
    fn statuses(&self) -> (Status, Status, Status) {
        match self.verb {
            Verb::Create if !self.replacing => (CreateInProgress, CreateComplete, CreateFailed),
            Verb::Delete => (DeleteInProgress, DeleteComplete, DeleteFailed),
            _ => (UpdateInProgress, UpdateComplete, UpdateFailed),
        }
    }

    fn start(
        cx: &mut Cx,
        stack: &mut Stack,
        key: &str,
        verb: Verb,
        replacing: bool,
        wanted: (Value, Value),
    ) -> Task {
        let (properties, metadata) = wanted;
        let work = Work {
            verb,
            replacing,
            properties,
            metadata,
            called: None,
            due: cx.clock.after(1),
            retries: 0,
        };
        let reason = replacing.then(|| "Requested update requires the creation of a new physical resource; hence creating one.".to_owned());
        stack.set_resource_status(cx, key, work.statuses().0, reason);
        Task::Running(Box::new(work))
    }
}

pub fn any_running(operation: &Operation) -> bool {
    operation.tasks.values().any(|task| matches!(task, Task::Running(_)))
}

fn is_deploying(stack: &Stack) -> bool {
    matches!(stack.status, CreateInProgress | UpdateInProgress)
}

fn is_converging(stack: &Stack) -> bool {
    is_deploying(stack) || stack.status == UpdateRollbackInProgress
}

/// Moves each task on by one step if it can, and says whether any moved.
pub fn run(cx: &mut Cx, stack: &mut Stack, operation: &mut Operation) -> bool {
    let mut progress = false;
    for index in 0..operation.tasks.len() {
        let doomed = !operation.failed.is_empty()
            && is_deploying(stack)
            && stack.cause.on_failure != OnFailure::DoNothing;
        let stopping = doomed || operation.abort.is_some();
        let Some((key, task)) = operation.tasks.get_index(index) else { break };
        let due = match task {
            Task::Waiting => !stopping && is_ready(stack, operation, key),
            Task::Running(work) => stopping || cx.clock.reached(work.due),
            Task::Done | Task::Failed => false,
        };
        if due {
            let key = key.clone();
            let next = match std::mem::replace(&mut operation.tasks[index], Task::Done) {
                Task::Running(mut work) => {
                    match advance(cx, stack, operation, &key, &mut work, stopping) {
                        Some(next) => next,
                        None => {
                            operation.tasks[index] = Task::Running(work);
                            continue;
                        }
                    }
                }
                _ if is_converging(stack) => converge(cx, stack, operation, &key),
                _ => remove(cx, stack, operation, &key),
            };
            operation.tasks[index] = next;
            progress = true;
        }
    }
    progress || break_cycle(stack, operation)
}

/// After an unfinished update the resources come from two templates, which together may form a
/// cycle. Their deletion then goes on with one resource's dependencies forgotten.
fn break_cycle(stack: &mut Stack, operation: &Operation) -> bool {
    if any_running(operation) || !operation.failed.is_empty() || operation.abort.is_some() {
        return false;
    }
    let waiting = |key: &String| matches!(operation.tasks.get(key), Some(Task::Waiting));
    let stuck = stack
        .resources
        .iter_mut()
        .find(|(key, resource)| waiting(key) && !resource.depends_on.is_empty());
    stuck.map(|(_, resource)| resource.depends_on.clear()).is_some()
}

fn is_ready(stack: &Stack, operation: &Operation, key: &str) -> bool {
    if is_converging(stack) {
        let done = |id: &String| matches!(operation.tasks.get(id), Some(Task::Done));
        return stack.definition.graph.get(key).into_iter().flatten().all(done);
    }
    let cleaning = matches!(
        stack.status,
        UpdateCompleteCleanupInProgress | UpdateRollbackCompleteCleanupInProgress
    );
    let Some(resource) = stack.resources.get(key) else { return true };
    let needs_it = |other: &Resource| other.depends_on.contains(&resource.logical_id);
    operation.tasks.iter().all(|(other, task)| match task {
        Task::Done => true,
        Task::Failed if cleaning => true,
        _ => !stack.resources.get(other).is_some_and(needs_it),
    })
}

fn fail(
    cx: &mut Cx,
    stack: &mut Stack,
    operation: &mut Operation,
    key: &str,
    status: Status,
    reason: String,
) -> Task {
    let verb = match status {
        CreateFailed => Verb::Create,
        DeleteFailed => Verb::Delete,
        _ => Verb::Update,
    };
    operation.failed.push((
        verb,
        stack.resources.get(key).map_or(key, |resource| &resource.logical_id).to_owned(),
    ));
    stack.set_resource_status(cx, key, status, Some(reason));
    Task::Failed
}

/// Starts whatever brings one resource in line with the definition.
fn converge(cx: &mut Cx, stack: &mut Stack, operation: &mut Operation, id: &str) -> Task {
    let definition = stack.definition.clone();
    let declared = definition.resource(id);
    let resource = stack.resources.entry(id.to_owned()).or_insert_with(|| Resource {
        logical_id: id.to_owned(),
        kind: declared.text_or("Type", ""),
        fresh: true,
        ..Resource::default()
    });
    resource.depends_on = definition.graph.get(id).cloned().unwrap_or_default();
    resource.deletion_policy = declared.text("DeletionPolicy");
    resource.update_policy = declared["UpdatePolicy"].clone();
    resource.replace_policy = declared.text("UpdateReplacePolicy");
    let old = resource.clone();
    let exists = old.physical_id.is_some();
    if operation.skip.iter().any(|skipped| skipped == id) {
        stack.set_resource_status(
            cx,
            id,
            UpdateComplete,
            Some("Resource skipped during UpdateRollback".to_owned()),
        );
        return Task::Done;
    }
    let (kind, wanted) = match evaluate(cx, stack, declared) {
        Ok(evaluated) => evaluated,
        Err(error) => {
            return fail(
                cx,
                stack,
                operation,
                id,
                if exists { UpdateFailed } else { CreateFailed },
                error.message,
            );
        }
    };
    if !exists {
        return Work::start(cx, stack, id, Verb::Create, false, wanted);
    }
    if old.status == CreateFailed {
        // The remains of an earlier attempt may hold the name, so they go first.
        return Work::start(cx, stack, id, Verb::Delete, false, wanted);
    }
    let changed = !same(&old.properties, &wanted.0) || !same(&old.metadata, &wanted.1);
    if !changed && old.status != UpdateFailed && kind.name != STACK_TYPE {
        return Task::Done;
    }
    if kind.recreation(&old.properties, &wanted.0) == Recreation::Never {
        return Work::start(cx, stack, id, Verb::Update, false, wanted);
    }
    if is_deploying(stack) && stack.cause.on_failure == OnFailure::DoNothing {
        let reason = "Replacement type updates not supported on stack with disable-rollback.";
        return fail(cx, stack, operation, id, UpdateFailed, reason.to_owned());
    }
    if let Some(name) = kind
        .custom_name(&old.properties)
        .filter(|name| Some(name) == kind.custom_name(&wanted.0).as_ref())
    {
        let reason = format!(
            "CloudFormation cannot update a stack when a custom-named resource requires replacing. Rename {name} and update the stack again."
        );
        return fail(cx, stack, operation, id, UpdateFailed, reason);
    }
    let task = Work::start(cx, stack, id, Verb::Create, true, wanted);
    if let Some(successor) = stack.resources.get_mut(id) {
        (successor.physical_id, successor.attributes, successor.fresh) = (None, Value::Null, true);
    }
    let depends_on =
        stack.stable.as_ref().and_then(|stable| stable.graph.get(id)).cloned().unwrap_or_default();
    stack.resources.insert(format!("{id} {}", cx.ids.suffix(8)), Resource { depends_on, ..old });
    task
}

fn evaluate(cx: &Cx, stack: &Stack, declared: &Value) -> Result<(&'static Kind, (Value, Value))> {
    let (kind, scope) =
        (resources::kind(&declared.text_or("Type", ""))?, stack.scope(cx, &stack.definition));
    let properties = kind.with_tags(scope.eval(&declared["Properties"])?, &stack.definition.tags);
    if is_unknown(&properties) {
        invalid!("Unable to retrieve an attribute that the resource's properties refer to");
    }
    let properties = dynamic::resolve(cx, properties)?;
    kind.validate(&properties)?;
    crate::wire::limits::check_resource(kind.name, &properties)?;
    Ok((kind, (properties, scope.eval(&declared["Metadata"])?)))
}

/// Starts the deletion of one resource, unless a policy or the request keeps it.
fn remove(cx: &mut Cx, stack: &mut Stack, operation: &Operation, key: &str) -> Task {
    let Some(resource) = stack.resources.get(key) else { return Task::Done };
    let undoing = resource.fresh
        && stack.status != DeleteInProgress
        && stack.status != UpdateCompleteCleanupInProgress;
    let replaced = key != resource.logical_id;
    let policy = if replaced { &resource.replace_policy } else { &resource.deletion_policy };
    let retained = match policy.as_deref() {
        Some("Retain") => !(undoing && (replaced || stack.cause.retain_except_on_create)),
        Some("RetainExceptOnCreate") => !undoing,
        _ => false,
    };
    let status = match resource.physical_id {
        None => DeleteComplete,
        Some(_) if retained || operation.skip.contains(&resource.logical_id) => DeleteSkipped,
        Some(_) => {
            return Work::start(cx, stack, key, Verb::Delete, false, (Value::Null, Value::Null));
        }
    };
    forget(cx, stack, key, status)
}

/// Ends a resource's life in the stack. A stack that is going away keeps the record.
fn forget(cx: &mut Cx, stack: &mut Stack, key: &str, status: Status) -> Task {
    stack.set_resource_status(cx, key, status, None);
    let gone = stack.resources.shift_remove(key);
    if matches!(stack.status, DeleteInProgress | RollbackInProgress) {
        stack.departed.extend(gone.filter(|resource| resource.logical_id == key));
    }
    if is_converging(stack) { Task::Waiting } else { Task::Done }
}

/// Marks all that is in flight as cancelled, for a deletion that interrupts a creation.
pub fn cancel_all(cx: &mut Cx, stack: &mut Stack, operation: &mut Operation) {
    for (key, task) in std::mem::take(&mut operation.tasks) {
        if matches!(task, Task::Running(_)) {
            stack.set_resource_status(
                cx,
                &key,
                CreateFailed,
                Some("Resource creation cancelled".to_owned()),
            );
        }
    }
}

/// Gives the task's next state, or nothing while it runs on.
fn advance(
    cx: &mut Cx,
    stack: &mut Stack,
    operation: &mut Operation,
    key: &str,
    work: &mut Work,
    stopping: bool,
) -> Option<Task> {
    let (_, done, failed) = work.statuses();
    let resource = stack.resources.get(key)?;
    let (kind, id) =
        (resources::kind(&resource.kind).ok()?, resource.physical_id.clone().unwrap_or_default());
    let held = cx.faults.holds(&stack.name, &resource.logical_id, work.verb);
    let outcome = match work.called {
        None if stopping => Err(cancelled(work)),
        None => call(cx, stack, key, kind, work).map(|()| false),
        Some(_) if stopping && work.verb == Verb::Create => Err(cancelled(work)),
        Some(since) if stopping => {
            if let Some(child) = cx.cfn.stacks.get_mut(&id) {
                child.cancel();
            }
            // The service cannot take the rollback's update until it has finished this one.
            if (kind.poll)(cx, &id, work.verb, since) == Ok(false) {
                Ok(false)
            } else {
                Err(cancelled(work))
            }
        }
        Some(_) if held => Ok(false),
        Some(since) => (kind.poll)(cx, &id, work.verb, since)
            .map_err(|error| handler_failure(cx, kind, &error)),
    };
    match outcome {
        Ok(false) => None,
        Ok(true) if work.verb == Verb::Delete => Some(forget(cx, stack, key, done)),
        Ok(true) => {
            let attributes = (kind.read)(cx, &id, &work.properties).unwrap_or_default();
            stack.resources.get_mut(key)?.attributes = attributes;
            reread_dependencies(cx, stack, key);
            stack.set_resource_status(cx, key, done, None);
            Some(Task::Done)
        }
        Err(_) if operation.force => Some(forget(cx, stack, key, DeleteSkipped)),
        Err(reason) => Some(fail(cx, stack, operation, key, failed, reason)),
    }
}

/// A CIDR block, for one, shows up among the attributes of its VPC.
fn reread_dependencies(cx: &mut Cx, stack: &mut Stack, key: &str) {
    let needed = stack.resources.get(key).map(|resource| resource.depends_on.clone());
    for id in needed.unwrap_or_default() {
        if let Some(resource) = stack.resources.get_mut(&id)
            && let Ok(kind @ Kind { extensible: true, .. }) = resources::kind(&resource.kind)
            && let Some(physical_id) = &resource.physical_id
            && let Ok(attributes) = (kind.read)(cx, physical_id, &resource.properties)
        {
            resource.attributes = attributes;
        }
    }
}

fn cancelled(work: &Work) -> String {
    let noun = if work.verb == Verb::Create { "creation" } else { "update" };
    format!("Resource {noun} cancelled")
}

/// Hands the work to the resource's handler. The error is the reason for the event.
fn call(
    cx: &mut Cx,
    stack: &mut Stack,
    key: &str,
    kind: &Kind,
    work: &mut Work,
) -> Result<(), String> {
    let Some(resource) = stack.resources.get(key) else { return Ok(()) };
    let logical_id = &resource.logical_id;
    // A replacement is an update to whoever reads the events, and a creation to the service.
    let verbs = [Some(work.verb), work.replacing.then_some(Verb::Update)];
    if work.retries == 0
        && let Some(reason) = verbs
            .into_iter()
            .flatten()
            .find_map(|verb| cx.faults.fail_resource(&stack.name, logical_id, verb))
    {
        return Err(reason);
    }
    let id = resource.physical_id.as_deref().unwrap_or("");
    let job = Job { stack, logical_id, id, old: &resource.properties, new: &work.properties };
    let idle = same(job.old, job.new) && kind.name != STACK_TYPE;
    let (result, seconds) = match work.verb {
        Verb::Create => ((kind.create)(cx, &job).map(Some), kind.seconds.0),
        Verb::Update if idle => (Ok(None), 1),
        Verb::Update => ((kind.update)(cx, &job).map(|()| None), kind.seconds.1),
        Verb::Delete => ((kind.delete)(cx, &job).map(|()| None), kind.seconds.2),
    };
    let created = match result {
        Err(error)
            if work.verb == Verb::Delete
                && (error.status == 404 || error.code.contains("NotFound")) =>
        {
            None
        }
        Err(error) if error.code == "DependencyViolation" && work.retries < RETRIES => {
            (work.retries, work.due) = (work.retries + 1, cx.clock.after_exactly(RETRY_SECONDS));
            return Ok(());
        }
        Err(error) => return Err(handler_failure(cx, kind, &error)),
        Ok(created) => created,
    };
    (work.called, work.due) = (Some(cx.clock.now), cx.clock.after(seconds));
    if let Some(resource) = stack.resources.get_mut(key).filter(|_| work.verb != Verb::Delete) {
        (resource.properties, resource.metadata) = (work.properties.clone(), work.metadata.clone());
        if created.is_some() {
            resource.physical_id = created;
            stack.set_resource_status(
                cx,
                key,
                work.statuses().0,
                Some("Resource creation Initiated".to_owned()),
            );
        }
    }
    Ok(())
}

fn handler_failure(cx: &mut Cx, kind: &Kind, error: &ApiError) -> String {
    let ApiError { status, code, message } = error;
    if kind.name == STACK_TYPE {
        return message.clone();
    }
    let class = match *code {
        "NotStabilized" => "NotStabilized",
        _ if code.contains("Already")
            || code.contains("Duplicate")
            || message.contains("already exists") =>
        {
            "AlreadyExists"
        }
        _ if *status == 404 || code.contains("NotFound") => "NotFound",
        _ if *status == 409 => "ResourceConflict",
        _ => "InvalidRequest",
    };
    let (service, request, token) =
        (kind.name.split("::").nth(1).unwrap_or(""), cx.ids.uuid(), cx.ids.uuid());
    format!(
        "Resource handler returned message: \"{message} (Service: {service}, Status Code: {status}, Request ID: {request})\" (RequestToken: {token}, HandlerErrorCode: {class})"
    )
}
