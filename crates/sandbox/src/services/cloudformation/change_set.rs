//! Change sets: their making, reading, execution and deletion.

use std::sync::Arc;

use serde_json::{Value, json};

use super::execution::mark;
use super::lookup::{check_name, with_stack};
use super::request::{self, NO_UPDATES};
use super::state::{
    Action, Change, ChangeSet, Definition, Execution, OnFailure, STACK_TYPE, Stack, Status,
};
use super::template::unknown::UNKNOWN;
use super::template::{Use, describe_parameters};
use super::{diff, drift, imports, resources};
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::{Fields, display, page, tag_list};
use crate::services::quotas::STACKS;
use crate::world::Cx;

const CREATE_SECONDS: u32 = 2;
const NO_CHANGES: &str = "The submitted information didn't contain changes. Submit different information to create a change set.";

impl ChangeSet {
    pub fn was_executed(&self) -> bool {
        matches!(
            self.execution,
            Execution::ExecuteInProgress | Execution::ExecuteComplete | Execution::ExecuteFailed
        )
    }

    fn is_spent(&self) -> bool {
        self.was_executed() && self.execution != Execution::ExecuteInProgress
    }

    fn is_empty(&self) -> bool {
        matches!(self.failure.as_deref(), Some(NO_CHANGES | NO_UPDATES))
    }

    pub fn root_id(&self) -> &String {
        self.ancestors.first().unwrap_or(&self.id)
    }

    fn status(&self, cx: &Cx) -> (&'static str, Execution, Option<&String>) {
        match &self.failure {
            _ if !cx.clock.reached(self.ready) => {
                ("CREATE_IN_PROGRESS", Execution::Unavailable, None)
            }
            Some(reason) => ("FAILED", Execution::Unavailable, Some(reason)),
            None => ("CREATE_COMPLETE", self.execution, None),
        }
    }

    fn summary(&self, cx: &Cx) -> Value {
        let (status, execution, reason) = self.status(cx);
        json!({
            "ChangeSetId": self.id, "ChangeSetName": self.name, "StackId": self.stack_id, "StackName": self.stack_name,
            "Status": status, "StatusReason": reason, "ExecutionStatus": execution, "Description": self.description,
            "CreationTime": self.created.iso(), "IncludeNestedStacks": self.include_nested,
            "ParentChangeSetId": self.ancestors.last(), "RootChangeSetId": self.ancestors.first(),
        })
    }

    /// Works out the changes, and stores the change sets of nested stacks.
    fn plan(&mut self, cx: &mut Cx, stack: &Stack, validate: bool) -> Result<()> {
        if !self.imports.is_empty() {
            self.changes = imports::changes(cx, stack, &self.definition, &self.imports)?;
            return Ok(());
        }
        self.changes = diff::changes(cx, stack, &self.definition)?;
        if self.drifted.is_some() {
            self.plan_from_live_state(cx, stack)?;
        }
        if validate {
            self.check_names(cx)?;
        }
        for change in
            self.changes.iter().filter(|change| validate && change.action != Action::Remove)
        {
            if let Err(error) = resources::kind(&change.kind)?.validate(&change.properties) {
                invalid!(
                    "The following hook(s)/validation failed: [AWS::EarlyValidation::PropertyValidation]. {}: {}",
                    change.logical_id,
                    error.message
                );
            }
        }
        let mut idle = Vec::new();
        for index in 0..self.changes.len() {
            let change = &self.changes[index];
            if self.include_nested && change.kind == STACK_TYPE && change.action != Action::Remove {
                let child = self.plan_nested(cx, stack, change, validate)?;
                let failure = child.failure.clone().filter(|_| !child.is_empty());
                if child.is_empty() && change.is_automatic() {
                    idle.push(change.logical_id.clone());
                }
                let id = child.id.clone();
                cx.cfn.change_sets.insert(id.clone(), child);
                if let Some(reason) = failure {
                    invalid!("Nested change set {id} was not successfully created: {reason}");
                }
                self.changes[index].nested = Some(id);
            }
        }
        // Once the nested stacks are known not to change, neither does whatever reads their outputs.
        let nothing = self.changes.iter().all(|change| {
            idle.contains(&change.logical_id)
                || (!idle.is_empty() && change.kind != STACK_TYPE && change.is_automatic())
        });
        if nothing
            && stack.status != Status::ReviewInProgress
            && !diff::touches_stack(cx, stack, &self.definition)
        {
            self.changes.clear();
            // AWS has two wordings: one where the request itself is the same, and one after a closer look.
            let (old, new) = (&stack.definition, &self.definition);
            let identical = old.body == new.body
                && old.parameters == new.parameters
                && !new.parameters.values().any(|p| p.no_echo);
            invalid!("{}", if identical { NO_CHANGES } else { NO_UPDATES });
        }
        Ok(())
    }

    fn plan_from_live_state(&mut self, cx: &Cx, stack: &Stack) -> Result<()> {
        let (drifted, mut live) = (drift::live_states(cx, stack), stack.sketch());
        live.accept(&drifted);
        let by_templates =
            std::mem::replace(&mut self.changes, diff::changes(cx, &live, &self.definition)?);
        for it in by_templates {
            if self.changes.iter().all(|real| real.logical_id != it.logical_id) {
                self.changes.push(Change::new(
                    Action::SyncWithActual,
                    &it.logical_id,
                    &it.kind,
                    it.physical_id,
                ));
            }
        }
        self.drifted = Some(drifted);
        Ok(())
    }

    /// AWS looks beforehand for the names of many types. The sandbox does for buckets and tables.
    fn check_names(&mut self, cx: &Cx) -> Result<()> {
        for change in self.changes.iter().filter(|it| it.action == Action::Add) {
            let Some(name) = resources::kind(&change.kind)?.custom_name(&change.properties) else {
                continue;
            };
            let is_taken = match change.kind.as_str() {
                "AWS::S3::Bucket" => cx.s3.buckets.contains_key(&name),
                kind => kind == "AWS::DynamoDB::Table" && cx.inert.get(kind, &name).is_some(),
            };
            let reason = format!(
                "Resource of type '{}' with identifier '{name}' already exists.",
                change.kind
            );
            self.conflicts.extend(is_taken.then(|| (change.logical_id.clone(), reason)));
        }
        if !self.conflicts.is_empty() {
            invalid!(
                "The following hook(s)/validation failed: [AWS::EarlyValidation::ResourceExistenceCheck]. To troubleshoot Early Validation errors, use the DescribeEvents API for detailed failure information."
            );
        }
        Ok(())
    }

    /// A drift-aware change set always has values, and says which are live ones.
    fn describe_change(&self, change: &Change, with_values: bool) -> Value {
        let Some(drifted) = &self.drifted else { return change.describe(with_values) };
        let (mut described, live) = (change.describe(true), drifted.get(&change.logical_id));
        let own = &mut described["ResourceChange"];
        own.set(
            "ResourceDriftStatus",
            live.map_or("IN_SYNC", |it| it.as_ref().map_or("DELETED", |_| "MODIFIED")),
        );
        let details = own["Details"].as_array_mut().filter(|_| live.is_some());
        for target in details.into_iter().flatten().map(|it| &mut it["Target"]) {
            target.set("BeforeValueFrom", "ACTUAL_STATE");
            target.set("Drift", json!({"ActualValue": target["BeforeValue"]}));
        }
        described
    }

    fn plan_nested(
        &self,
        cx: &mut Cx,
        parent: &Stack,
        change: &Change,
        validate: bool,
    ) -> Result<ChangeSet> {
        resources::nested::check_depth(self.ancestors.len())?;
        let mut properties = change.properties.clone();
        // AWS does not look up a sibling's output, and so takes whatever reads it for changed.
        let (scope, declared) =
            (parent.scope(cx, &self.definition), self.definition.resource(&change.logical_id));
        for (key, expression) in declared["Properties"]["Parameters"].entries() {
            let is_output =
                |it: &Use| matches!(it, Use::Attribute(_, name) if name.starts_with("Outputs."));
            if scope.trace(expression).is_ok_and(|(_, uses)| uses.iter().any(is_output)) {
                properties["Parameters"].set(key, UNKNOWN);
            }
        }
        let request = resources::nested::request(&properties, &self.definition);
        let plan = |cx: &mut Cx, stack: &mut Stack| {
            let definition = Definition::read(cx, stack, &request)?;
            let mut child = ChangeSet {
                root_stack_id: self.root_stack_id.clone(),
                execution: Execution::Unavailable,
                ancestors: self.ancestors.iter().chain([&self.id]).cloned().collect(),
                include_nested: true,
                drifted: self.drifted.as_ref().map(|_| Default::default()),
                ..ChangeSet::new(cx, stack, &self.name, definition)
            };
            child.failure = child.plan(cx, stack, validate).err().map(|error| error.message);
            Ok(child)
        };
        match &change.physical_id {
            Some(id) => with_stack(cx, id, plan),
            None => {
                let mut unborn = Stack::new(cx, &format!("{}-{}", parent.name, change.logical_id));
                plan(cx, &mut unborn)
            }
        }
    }

    fn new(cx: &mut Cx, stack: &Stack, name: &str, definition: Definition) -> ChangeSet {
        ChangeSet {
            id: cx.region.arn("cloudformation", &format!("changeSet/{name}/{}", cx.ids.uuid())),
            name: name.to_owned(),
            stack_name: stack.name.clone(),
            root_stack_id: stack.id.clone(),
            definition: Arc::new(definition),
            stack_id: stack.id.clone(),
            changes: Vec::new(),
            failure: None,
            execution: Execution::Available,
            ancestors: Vec::new(),
            include_nested: false,
            on_failure: None,
            description: None,
            token: None,
            created: cx.clock.now,
            ready: cx.clock.after(CREATE_SECONDS),
            imports: Vec::new(),
            drifted: None,
            conflicts: Vec::new(),
        }
    }
}

pub fn find<'a>(cx: &'a Cx, input: &Value) -> Result<&'a ChangeSet> {
    let name = input.need("ChangeSetName")?;
    let found = if name.starts_with("arn:") {
        cx.cfn.change_sets.get(&name)
    } else {
        let Some(stack_name) = input.text("StackName") else {
            invalid!("StackName must be specified if ChangeSetName is not specified as an ARN.");
        };
        let Some(stack) = cx.cfn.find(&stack_name) else {
            invalid!("Stack [{stack_name}] does not exist")
        };
        cx.cfn.change_sets.values().rfind(|set| set.stack_id == stack.id && set.name == name)
    };
    found.ok_or_else(|| {
        ApiError::new("ChangeSetNotFound", format!("ChangeSet [{name}] does not exist")).status(404)
    })
}

pub fn create(cx: &mut Cx, input: &Value) -> Result<Value> {
    let (stack_name, name) = (input.need("StackName")?, input.need("ChangeSetName")?);
    check_name("changeSetName", &name)?;
    let creating = match input.text_or("ChangeSetType", "UPDATE").as_str() {
        "CREATE" => true,
        "UPDATE" => false,
        "IMPORT" => cx.cfn.find(&stack_name).is_none_or(|it| it.status == Status::ReviewInProgress),
        other => invalid!("The sandbox does not implement change sets of type {other}"),
    };
    if input.has("DeploymentConfig") {
        invalid!("The sandbox does not implement DeploymentConfig");
    }
    let is_import = input["ChangeSetType"] == "IMPORT";
    if input.has("DeploymentMode")
        && (input["DeploymentMode"] != "REVERT_DRIFT" || creating || is_import)
    {
        invalid!("DeploymentMode takes REVERT_DRIFT, and only in a change set of type UPDATE");
    }
    if input.has("ResourcesToImport") != is_import || (is_import && input.has("OnStackFailure")) {
        invalid!(
            "A change set of type IMPORT, and no other, takes ResourcesToImport, and it takes no OnStackFailure"
        );
    }
    if let Ok(set) = find(cx, input) {
        if set.token.is_some() && set.token == input.text("ClientToken") {
            return Ok(json!({"Id": set.id, "StackId": set.stack_id}));
        }
        if !set.is_spent() {
            refuse!("AlreadyExistsException", "ChangeSet [{name}] already exists");
        }
    }
    match (cx.cfn.find(&stack_name).map(|stack| stack.status), creating) {
        (None, true) => {
            check_name("stackName", &stack_name)?;
            STACKS.check(cx, cx.cfn.live().count() + 1)?;
            let mut stack = Stack::new(cx, &stack_name);
            let reply = add(cx, &stack, &name, input)?;
            stack.set_status(cx, Status::ReviewInProgress, Some("User Initiated".to_owned()));
            cx.cfn.stacks.insert(stack.id.clone(), stack);
            Ok(reply)
        }
        (Some(Status::ReviewInProgress), true) => {
            with_stack(cx, &stack_name, |cx, stack| add(cx, stack, &name, input))
        }
        (Some(_), true) => invalid!(
            "Stack [{stack_name}] already exists and cannot be created again with the changeSet [{name}]."
        ),
        (None | Some(Status::ReviewInProgress), false) => {
            invalid!("Stack [{stack_name}] does not exist")
        }
        (Some(_), false) => with_stack(cx, &stack_name, |cx, stack| {
            stack.check_updatable()?;
            add(cx, stack, &name, input)
        }),
    }
}

fn add(cx: &mut Cx, stack: &Stack, name: &str, input: &Value) -> Result<Value> {
    let on_failure = request::on_failure(input, "OnStackFailure")?;
    if on_failure == Some(OnFailure::Delete) && stack.status != Status::ReviewInProgress {
        invalid!("OnStackFailure DELETE is only valid for change sets of type CREATE");
    }
    let definition = Definition::read(cx, stack, input)?;
    definition.check_capabilities(false)?;
    let mut set = ChangeSet {
        include_nested: input.is("IncludeNestedStacks"),
        on_failure,
        description: input.text("Description"),
        token: input.text("ClientToken"),
        imports: if input.has("ResourcesToImport") {
            imports::read(input, &definition)?
        } else {
            Vec::new()
        },
        drifted: input.has("DeploymentMode").then(Default::default),
        ..ChangeSet::new(cx, stack, name, definition)
    };
    set.failure =
        set.plan(cx, stack, !input.is("DisableValidation")).err().map(|error| error.message);
    let reply = json!({"Id": set.id, "StackId": stack.id});
    cx.cfn.change_sets.insert(set.id.clone(), set);
    Ok(reply)
}

pub fn describe(cx: &mut Cx, input: &Value) -> Result<Value> {
    let set = find(cx, input)?;
    let visible = set.changes.iter().filter(|_| cx.clock.reached(set.ready));
    let (changes, next) = page(visible, input.text("NextToken"), 100)?;
    let with_values = input.is("IncludePropertyValues");
    let mut described = set.summary(cx);
    described.set(
        "Changes",
        changes.iter().map(|change| set.describe_change(change, with_values)).collect::<Value>(),
    );
    described.set("NextToken", next);
    described.set("Parameters", describe_parameters(&set.definition.parameters));
    described.set("Capabilities", set.definition.capabilities.clone());
    described.set("Tags", tag_list(&set.definition.tags));
    described.set("OnStackFailure", json!(set.on_failure));
    Ok(described)
}

/// Only the failed validations of a change set.
pub fn events(cx: &mut Cx, input: &Value) -> Result<Value> {
    let events = find(cx, input)?.conflicts.iter().map(|(id, reason)| {
        json!({
        "EventType": "VALIDATION_ERROR", "LogicalResourceId": id, "ValidationStatus": "FAILED",
        "ValidationPath": format!("/Resources/{id}"), "ValidationStatusReason": reason,
        })
    });
    Ok(json!({"OperationEvents": events.collect::<Value>()}))
}

pub fn list(cx: &mut Cx, input: &Value) -> Result<Value> {
    let name = input.need("StackName")?;
    let Some(stack) = cx.cfn.find(&name) else { invalid!("Stack [{name}] does not exist") };
    let all = cx.cfn.change_sets.values().filter(|set| set.stack_id == stack.id && !set.is_spent());
    let (summaries, next) = page(all.map(|set| set.summary(cx)), input.text("NextToken"), 100)?;
    Ok(json!({"Summaries": summaries, "NextToken": next}))
}

pub fn execute(cx: &mut Cx, input: &Value) -> Result<Value> {
    let set = find(cx, input)?;
    let (id, stack_id, definition) =
        (set.id.clone(), set.stack_id.clone(), Arc::clone(&set.definition));
    let (on_failure, (status, execution, _)) = (set.on_failure, set.status(cx));
    let imports = set.imports.clone();
    let unavailable = match status {
        "CREATE_COMPLETE" => format!("execution status of [{}]", display(&json!(execution))),
        _ => format!("status of [{status}]"),
    };
    let refusal = ApiError::new(
        "InvalidChangeSetStatus",
        format!("ChangeSet [{id}] cannot be executed in its current {unavailable}"),
    );
    if !set.ancestors.is_empty() {
        return Err(refusal);
    }
    request::once(cx, &stack_id, &id, input, |cx, stack| {
        if execution != Execution::Available {
            return Err(refusal);
        }
        if on_failure.is_some() && input.has("DisableRollback") {
            invalid!(
                "DisableRollback cannot be specified, because the change set was created with OnStackFailure"
            );
        }
        let creating = stack.status == Status::ReviewInProgress;
        let mut cause =
            request::cause(cx, if creating { "CREATE_STACK" } else { "UPDATE_STACK" }, input)?;
        (cause.on_failure, cause.change_set_id) =
            (on_failure.unwrap_or(cause.on_failure), Some(id.clone()));
        if !creating {
            stack.check_updatable()?;
            request::check_retry(stack, &cause)?;
        }
        cx.cfn.change_sets.retain(|_, set| set.root_stack_id != stack.id || *set.root_id() == id);
        mark(cx, &id, Execution::ExecuteInProgress);
        for set in cx.cfn.change_sets.values().filter(|set| *set.root_id() == id) {
            let own =
                cx.cfn.stacks.get_mut(&set.stack_id).or((set.id == id).then_some(&mut *stack));
            own.zip(set.drifted.as_ref())
                .into_iter()
                .for_each(|(stack, drifted)| stack.accept(drifted));
        }
        match imports.is_empty() {
            true => stack.deploy(cx, definition, cause),
            false => imports::start(cx, stack, definition, cause, imports),
        }
        Ok(())
    })?;
    Ok(json!({}))
}

pub fn delete(cx: &mut Cx, input: &Value) -> Result<Value> {
    let set = match find(cx, input) {
        Err(error) if error.code == "ChangeSetNotFound" => return Ok(json!({})),
        found => found?,
    };
    let id = set.id.clone();
    if !set.ancestors.is_empty() {
        invalid!("Nested change set {id} can only be deleted through its root change set");
    }
    if !cx.clock.reached(set.ready) || set.execution == Execution::ExecuteInProgress {
        refuse!(
            "InvalidChangeSetStatus",
            "ChangeSet [{id}] cannot be deleted while its creation or execution is in progress"
        );
    }
    cx.cfn.change_sets.retain(|_, set| *set.root_id() != id);
    Ok(json!({}))
}
