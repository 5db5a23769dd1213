//! Compares the live Shoot with the desired one, and shows the difference under the names that the
//! file uses. Nothing here calls the garden.

#[cfg(test)]
mod tests;

use keelctl_cluster_spec::{
    Cluster, Labels, NO_EXECUTE, Options, owner, step_for_all, undrained_pods,
};
use keelctl_plan::{Action, Change, Draft, Failure, FieldChange, Fields, Plan, PlanError};
use serde_json::{Value, json};

use crate::desired::{Applied, Inputs, desired};
use crate::op::{Op, Revision, Task};
use crate::shoot::{Shoot, Spec, Worker, merge_patch};

/// Gardener takes no change of these fields, so only a new cluster could have other values.
const CREATE_ONLY: [&str; 5] = [
    "location",
    "gardener.provider",
    "gardener.networkType",
    "network.podCIDR",
    "network.serviceCIDR",
];
/// Gardener replaces a worker's nodes, one after another, when one of these changes.
const ROLLING: [&str; 3] = ["machineType", "diskSizeGB", "diskType"];

/// Gardener's machine controller evicts within budgets, and forces what is left at `machineDrainTimeout`.
const DRAIN: &str = "and honours a budget until its drain timeout";

/// The title and the task of a plan's one step.
type Work = (&'static str, Task);

/// Plans making the Shoot what its files say, or with no `options`, deleting it.
pub fn plan(inputs: &Inputs, options: Option<&Options>) -> Result<Plan<Op>, PlanError> {
    let mut draft = Draft::new(inputs.cluster.target());
    let work = match (&inputs.live, options) {
        (None, None) => None,
        (None, Some(options)) => Some(create(inputs, options, &mut draft)?),
        (Some(live), None) => destroy(inputs.cluster, live, &mut draft),
        (Some(live), Some(options)) => update(inputs, live, options, &mut draft)?,
    };
    let op = |task| Op { shoot_ref: inputs.shoot_ref.clone(), task };
    match work.filter(|_| !draft.is_refused()) {
        Some((title, Task::Check)) => drop(draft.check(title, [], op(Task::Check))),
        Some((title, task)) => drop(step_for_all(&mut draft, title, None, op(task))),
        None => {}
    }
    Ok(draft.finish())
}

fn update(
    inputs: &Inputs,
    live: &Shoot,
    options: &Options,
    draft: &mut Draft<Op>,
) -> Result<Option<Work>, Failure> {
    let (cluster, address) = (inputs.cluster, inputs.cluster.address());
    if let Some(refusal) = owner::refusal(&address, &live.metadata.labels, options.adopt) {
        draft.add_refusals([refusal]);
        return Ok(None);
    }
    if live.is_deleting() {
        let note = "it is being deleted; a new one is planned once it is gone";
        draft.show(Change::new(address, Action::Wait).note(note));
        return Ok(Some(("wait for deletion", Task::AwaitDeletion)));
    }

    let desired = desired(inputs, options, draft)?;
    let applied = Applied::of(live)?;
    let mut labels = live.metadata.labels.clone();
    labels
        .retain(|key, _| applied.labels.contains(key) || desired.metadata.labels.contains_key(key));
    let fields = fields(&live.spec, &labels).diff(&fields(&desired.spec, &desired.metadata.labels));
    for FieldChange { path, before, after, .. } in &fields {
        if CREATE_ONLY.contains(&path.as_str()) && !before.is_null() {
            draft.add_refusals([
                cluster.refuse_replacement(&format!("{path} ({before} → {after})"))
            ]);
        }
    }

    // A changed spec starts a failed Shoot again by itself.
    let retry = live.has_failed() && live.spec == desired.spec;
    let mut change = Change::new(address.clone(), Action::Update).with_fields(fields);
    if retry {
        change = change.note(format!("retries what failed: {}", live.errors().join("; ")));
    }
    let minor = |spec: &Spec| {
        let version = spec.kubernetes.version.as_deref().unwrap_or_default();
        version.split('.').take(2).map(str::to_owned).collect::<Vec<_>>()
    };
    if minor(&live.spec) != minor(&desired.spec) {
        change = change.note(format!("Gardener replaces all nodes in a rolling update, {DRAIN}"));
    }
    if desired.spec.is_hibernated() && !live.spec.is_hibernated() {
        change = change.note("all nodes go, with no drain, and the control plane stops");
    }
    if live.spec != desired.spec && live.spec.maintenance.confine_spec_update_rollout {
        draft.notice(&address, "Gardener rolls changes out only in its maintenance window");
    }
    if retry || !change.fields.is_empty() {
        draft.show(change);
    }
    worker_changes(cluster, &live.spec, &desired.spec, draft);

    if draft.shown().next().is_none() {
        return Ok(Some(("check health", Task::Check)));
    }
    // The patch starts from our own labels and our record alone, so that it removes nobody else's.
    let mut before = live.clone();
    before.metadata.labels = labels;
    before.metadata.annotations.retain(|key, _| desired.metadata.annotations.contains_key(key));
    let task = Task::Update {
        patch: merge_patch(&before.to_json(), &desired.to_json()),
        revision: Revision::of(live),
        retry,
        removes_workers: removed_workers(&live.spec, &desired.spec).next().is_some(),
    };
    Ok(Some(("update Shoot", task)))
}

fn create(inputs: &Inputs, options: &Options, draft: &mut Draft<Op>) -> Result<Work, PlanError> {
    let cluster = inputs.cluster;
    if let Some(problem) = cluster.problem_if_new() {
        return Err(PlanError::Files(problem.into()));
    }
    let shoot = desired(inputs, options, draft)?;
    let labels = cluster.spec().labels.clone().unwrap_or_default();
    let added =
        fields(&shoot.spec, &labels).added_beyond(&fields(&Spec::default(), &Labels::new()));
    draft.show(Change::new(cluster.address(), Action::Create).with_fields(added));
    worker_changes(cluster, &Spec::default(), &shoot.spec, draft);
    Ok(("create Shoot", Task::Create(Box::new(shoot))))
}

fn destroy(cluster: &Cluster, live: &Shoot, draft: &mut Draft<Op>) -> Option<Work> {
    if let Some(refusal) = owner::refusal(&cluster.address(), &live.metadata.labels, false) {
        draft.add_refusals([refusal]);
        return None;
    }
    let workers = live.spec.provider.workers.iter().map(|worker| worker.name.as_str());
    let destroys = cluster.undeclared_losses(workers);
    draft.show(Change { destroys, ..Change::new(cluster.address(), Action::Delete) });
    Some(("delete Shoot", Task::Delete { revision: Revision::of(live) }))
}

fn removed_workers<'a>(before: &'a Spec, after: &Spec) -> impl Iterator<Item = &'a Worker> {
    before.provider.workers.iter().filter(|old| after.worker(&old.name).is_none())
}

fn worker_changes(cluster: &Cluster, before: &Spec, after: &Spec, draft: &mut Draft<Op>) {
    let change = |worker: &Worker, action| Change::new(cluster.pool_address(&worker.name), action);
    for worker in &after.provider.workers {
        let Some(old) = before.worker(&worker.name) else {
            draft.show(change(worker, Action::Create).with_fields(worker_fields(worker).added()));
            continue;
        };
        let fields = worker_fields(old).diff(&worker_fields(worker));
        if !fields.is_empty() {
            let edit = change(worker, Action::Update).with_fields(fields);
            draft.show(with_effects(edit, old, worker));
        }
    }
    for worker in removed_workers(before, after) {
        let removal = change(worker, Action::Delete).note(format!("Gardener drains it, {DRAIN}"));
        draft.show(Change { capacity_lost: worker.minimum, ..removal });
    }
}

/// A Shoot does not say how many nodes run, so the capacity lost is the least that it can be.
fn with_effects(mut change: Change, old: &Worker, new: &Worker) -> Change {
    change.capacity_lost = old.minimum.saturating_sub(new.maximum);
    if change.fields.iter().any(|field| ROLLING.contains(&field.path.as_str())) {
        change = change.note(format!("Gardener replaces its nodes in a rolling update, {DRAIN}"));
    } else if new.maximum < old.maximum {
        change = change.note(format!("Gardener drains any nodes over the maximum, {DRAIN}"));
    }
    let mut new_taints = new.taints.iter().filter(|taint| !old.taints.contains(taint));
    if old.maximum > 0 && new_taints.any(|taint| taint.effect == "NoExecute") {
        change.destroys.push(undrained_pods(&change.address, NO_EXECUTE));
    }
    change
}

fn fields(spec: &Spec, labels: &Labels) -> Fields {
    let mut fields = Fields::default();
    fields.set("version", spec.kubernetes.version.clone());
    fields.set("location", spec.region.as_str());
    fields.set("gardener.provider", spec.provider.kind.as_str());
    fields.set("gardener.cloudProfile", spec.profile().cloned());
    fields.set("gardener.credentialsBinding", spec.credentials_binding_name.clone());
    fields.set("gardener.secretBinding", spec.secret_binding_name.clone());
    fields.set("gardener.networkType", spec.networking.kind.clone());
    fields.set("gardener.hibernated", spec.is_hibernated());
    let (infrastructure, control_plane) =
        (&spec.provider.infrastructure_config, &spec.provider.control_plane_config);
    set_leaves(&mut fields, "gardener.infrastructureConfig", &json!(infrastructure));
    set_leaves(&mut fields, "gardener.controlPlaneConfig", &json!(control_plane));
    fields.set("network.nodeCIDR", spec.networking.nodes.clone());
    fields.set("network.podCIDR", spec.networking.pods.clone());
    fields.set("network.serviceCIDR", spec.networking.services.clone());
    fields.set_each("labels", labels);
    fields
}

/// Sets a field for each value inside `value`, so that a plan shows only those that change.
fn set_leaves(fields: &mut Fields, path: &str, value: &Value) {
    match value {
        Value::Object(entries) => {
            for (key, value) in entries {
                set_leaves(fields, &format!("{path}.{key}"), value);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                set_leaves(fields, &format!("{path}[{at}]"), item);
            }
        }
        leaf => fields.set(path, leaf.clone()),
    }
}

fn worker_fields(worker: &Worker) -> Fields {
    let mut fields = Fields::default();
    let volume = worker.volume.clone().unwrap_or_default();
    let gigabytes =
        volume.size.as_ref().and_then(|size| size.strip_suffix("Gi")?.parse::<u32>().ok());
    fields.set("machineType", worker.machine.kind.as_str());
    fields.set("minSize", worker.minimum);
    fields.set("maxSize", worker.maximum);
    fields.set("diskSizeGB", gigabytes.map_or(json!(volume.size), Value::from));
    fields.set("diskType", volume.kind);
    fields.set("zones", worker.zones.clone());
    fields.set_each("labels", &worker.labels);
    let taints: Vec<String> =
        worker.taints.iter().map(|it| format!("{}={}:{}", it.key, it.value, it.effect)).collect();
    fields.set("taints", (!taints.is_empty()).then_some(taints));
    fields
}
