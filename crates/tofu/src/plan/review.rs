//! Reviews tofu's plan for a GKE or AKS cluster.
//!
//! It shows the provider's attributes under the names that the file uses, and names each loss. It
//! refuses whatever tofu would do that nobody asked for, such as replacing the cluster or deleting
//! a pool that was not pruned.

use keelctl_cluster_spec::{NodePool, step_for_all};
use keelctl_plan::{Action, Address, Change, Draft, Failure, FieldChange, listed};

use super::built_in::{Inputs, Purpose, Request};
use super::pools::{Pool, SYSTEM_POOL};
use super::{IMPORT_NOTE, apply_between_checks, attributes, forcing, import_would_replace};
use crate::cluster_id::ClusterId;
use crate::observe::Creator;
use crate::op::{Op, PlanFile};
use crate::root::aks;
use crate::tool::{Resource, StoredCluster, TofuPlan};

/// GKE replaces a pool's nodes, a few at a time, when one of these changes.
const ROLLING: [&str; 3] = ["machineType", "diskSizeGB", "diskType"];

fn rename(path: &str) -> String {
    let path = path.strip_prefix(SYSTEM_POOL).unwrap_or(path);
    attributes::field(path).unwrap_or_else(|| path.to_owned())
}

/// `fields` under the file's names, less the provider's bookkeeping.
fn renamed(fields: impl IntoIterator<Item = FieldChange>) -> Vec<FieldChange> {
    let is_setting = |it: &FieldChange| {
        !attributes::is_bookkeeping(it.path.strip_prefix(SYSTEM_POOL).unwrap_or(&it.path))
    };
    let named = |mut it: FieldChange| {
        it.path = rename(&it.path);
        it
    };
    fields.into_iter().filter(is_setting).map(named).collect()
}

/// The fields of an update as users see them. Those that the cloud works out are not sent.
fn shown(fields: impl IntoIterator<Item = FieldChange>) -> Vec<FieldChange> {
    renamed(fields.into_iter().filter(|it| it.after != FieldChange::UNKNOWN))
}

/// The pool that the provider takes for the system pool, if it is not the one that we took.
pub fn other_system_pool(inputs: &Inputs<'_>, plan: &TofuPlan) -> Result<Option<String>, Failure> {
    let Some((ours, resource)) = inputs.system_pool().zip(plan.get(inputs.id.cluster_resource()))
    else {
        return Ok(None);
    };
    let before = StoredCluster::read(&resource.change.before)?;
    let theirs = before.as_ref().and_then(StoredCluster::system_pool);
    Ok(theirs.filter(|it| *it != ours && *it != aks::spare_name(ours)).map(str::to_owned))
}

/// Completes `draft` with what tofu planned for `request`, and the steps that apply its `file`.
pub fn finish(
    inputs: &Inputs<'_>,
    Request { root, purpose, waits }: Request<'_>,
    plan: &TofuPlan,
    file: PlanFile,
    draft: &mut Draft<Op>,
) -> Result<(), Failure> {
    let (title, allowed): (_, &[_]) = match purpose {
        Purpose::Import => ("import", &[Action::Import, Action::Update]),
        Purpose::Destroy => ("destroy", &[Action::Delete]),
        Purpose::Converge => {
            show_changes(inputs, &root.removed, waits, plan, draft)?;
            let pools = inputs.cluster.pools().iter().map(|it| (it.name.clone(), it.min_size));
            let check = |follows_write| Op::Check {
                id: inputs.id.clone(),
                pools: pools.clone().collect(),
                follows_write,
            };
            let before =
                (!root.removed.is_empty()).then(|| ("check the pools that stay", check(false)));
            apply_between_checks(draft, before, file, |follows_write| {
                Some(("check health", check(follows_write)))
            });
            return Ok(());
        }
    };
    require_only(inputs, plan, allowed)?;
    step_for_all(draft, title, None, Op::Apply(file));
    Ok(())
}

/// `removed` names the only pools that may be deleted.
fn show_changes(
    inputs: &Inputs<'_>,
    removed: &[&str],
    mut waits: Vec<Change>,
    plan: &TofuPlan,
    draft: &mut Draft<Op>,
) -> Result<(), Failure> {
    let Inputs { cluster, id, live, .. } = *inputs;
    let action = plan.get(id.cluster_resource()).and_then(Resource::action);
    if live.is_none() != (action == Some(Action::Create)) {
        let message = format!("the cloud and the state disagree on whether {} exists", id.name());
        return Err(Failure::new(message)
            .hint("Run this again. If it stays so, the state is that of another cluster."));
    }
    if let Some(other) = other_system_pool(inputs, plan)? {
        draft.refuse(
            &cluster.pool_address(&other),
            "the provider takes it for the system pool, since that one is gone, and would delete it",
            "Move the cluster's state away, so that the cluster is imported as it is now.",
        );
    }
    for (resource, action) in plan.changes() {
        match resource.address.split_once(".pool_") {
            Some((_, name)) if action == Action::Delete && removed.contains(&name) => {
                let mut change = Change::new(cluster.pool_address(name), action);
                add_removal(inputs, name, resource, &mut change);
                draft.show(change);
            }
            Some((_, name)) if action == Action::Delete => draft.refuse(
                &cluster.pool_address(name),
                "tofu would delete it, which nobody asked for",
                "Run this again. If it stays so, move the state away to import the cluster afresh.",
            ),
            Some((_, name)) => pool(inputs, name, (resource, action), plan, draft)?,
            None if resource.address == id.cluster_resource() => {
                control_plane(inputs, (resource, action), plan, draft);
            }
            None => return Err(foreign_resource(resource)),
        }
    }
    // A loss in a later round is asked for before the first write.
    for name in live.iter().flat_map(|live| &live.pools).map(|pool| &pool.name) {
        let wait = waits.iter_mut().find(|wait| wait.address == cluster.pool_address(name));
        if let Some((wait, resource)) = wait.zip(plan.get(&id.pool_resource(name))) {
            add_removal(inputs, name, resource, wait);
        }
    }
    for change in waits {
        draft.show(change);
    }
    Ok(())
}

/// Adds the cost of removing a pool. GKE's temporary pool costs nothing: had the cluster's creation
/// not been cut off, it would have gone before any workload came.
fn add_removal(inputs: &Inputs<'_>, name: &str, resource: &Resource, change: &mut Change) {
    let live = inputs.live.and_then(|live| live.pool(name));
    if live.is_none_or(|it| it.creator != Creator::Bootstrap) {
        Pool::of(resource).remove(change);
    }
}

fn overtaken(what: &str) -> Failure {
    Failure::new(format!("{what} while the plan was being made")).hint("Run this again.")
}

fn foreign_resource(resource: &Resource) -> Failure {
    let address = &resource.address;
    Failure::refused(format!("tofu would change {address}, which is not part of this cluster"))
        .hint("Give each cluster a state of its own.")
}

fn control_plane(
    inputs: &Inputs<'_>,
    (resource, action): (&Resource, Action),
    plan: &TofuPlan,
    draft: &mut Draft<Op>,
) {
    let cluster = inputs.cluster;
    let change = Change::new(cluster.address(), action);
    let fields = plan.fields(resource);
    match action {
        Action::Create => {
            let mut change = change.with_fields(cluster.fields().added());
            if inputs.state.get(&resource.address).is_some() {
                change = change.note("the state has it, but it is gone; it is created again");
            }
            draft.show(change);
            let system_pool = inputs.system_pool().and_then(|name| cluster.pool(name));
            if let Some(pool) = system_pool {
                draft.show(new_pool(inputs, pool));
            }
        }
        Action::Replace | Action::Delete => {
            draft.add_refusals([cluster.refuse_replacement(&forcing(resource, &fields, rename))]);
        }
        _ => {
            let (of_pool, own): (Vec<_>, Vec<_>) =
                fields.into_iter().partition(|it| it.path.starts_with(SYSTEM_POOL));
            let (edits_pool, mut own) = (!shown(of_pool.clone()).is_empty(), shown(own));
            // The state has the version that was last asked for, not the one that runs.
            for field in own.iter_mut().filter(|field| field.path == "version") {
                field.before = inputs.live.map(|live| live.version.as_str()).into();
            }
            if action == Action::Import || !own.is_empty() || !edits_pool {
                draft.show(explained(change.with_fields(own)));
            }
            let system_pool = inputs.system_pool().zip(Pool::within(resource));
            if let Some((name, pool)) = system_pool.filter(|_| edits_pool) {
                let change = Change::new(cluster.pool_address(name), Action::Update);
                edit_pool(inputs, &pool, change, of_pool, resource.is_imported(), draft);
            }
        }
    }
}

fn explained(change: Change) -> Change {
    match change.action {
        Action::Import => change.note(IMPORT_NOTE),
        Action::Update if change.fields.is_empty() => {
            change.note("only the state's record of it changes")
        }
        _ => change,
    }
}

fn new_pool(inputs: &Inputs<'_>, pool: &NodePool) -> Change {
    let change = Change::new(inputs.cluster.pool_address(&pool.name), Action::Create)
        .with_fields(pool.fields().added());
    let is_regional = inputs.cluster.location().matches('-').count() < 2;
    match inputs.id {
        ClusterId::Gke { .. }
            if pool.zones.as_ref().map_or(is_regional, |zones| zones.len() > 1) =>
        {
            change.note("its sizes count nodes in each zone")
        }
        _ => change,
    }
}

fn pool(
    inputs: &Inputs<'_>,
    name: &str,
    (resource, action): (&Resource, Action),
    plan: &TofuPlan,
    draft: &mut Draft<Op>,
) -> Result<(), Failure> {
    let address = inputs.cluster.pool_address(name);
    let fields = plan.fields(resource);
    match (action, inputs.cluster.pool(name)) {
        (Action::Create, Some(pool)) => {
            draft.show(new_pool(inputs, pool));
        }
        (Action::Replace, Some(_)) if resource.is_imported() => {
            let cause = forcing(resource, &fields, rename);
            draft.add_refusals([import_would_replace(&address, &cause)]);
        }
        (Action::Replace, Some(_)) => {
            draft.show(remade_pool(address, resource, fields));
        }
        (Action::Import | Action::Update, _) => {
            let (pool, change) = (Pool::of(resource), Change::new(address, action));
            edit_pool(inputs, &pool, change, fields, resource.is_imported(), draft);
        }
        _ => {
            return Err(overtaken(&format!("node pool {name} came or went")));
        }
    }
    Ok(())
}

/// The new pool is made from the file alone, so each setting that others gave the old one shows.
fn remade_pool(address: Address, resource: &Resource, fields: Vec<FieldChange>) -> Change {
    let is_setting = |it: &FieldChange| {
        let stays_unset = it.before.is_null() && it.after == FieldChange::UNKNOWN;
        !stays_unset && !attributes::is_derived(&it.path)
    };
    let pool = Pool::of(resource);
    let mut fields = renamed(fields.into_iter().filter(is_setting));
    fields.push(pool.size_change());
    let mut change = Change::new(address, Action::Replace).with_fields(fields);
    pool.replace(&mut change);
    if resource.forcing_paths().is_empty() {
        return change.note("its creation failed");
    }
    change
        .note("what the file does not name goes back to the cloud's default")
        .note("to keep serving, add a pool of another name, drain this one, and prune it")
}

/// Shows an update of a pool. `fields` still have the provider's names.
fn edit_pool(
    inputs: &Inputs<'_>,
    pool: &Pool<'_>,
    change: Change,
    fields: Vec<FieldChange>,
    is_imported: bool,
    draft: &mut Draft<Op>,
) {
    let fields = pool.with_live_counts(fields);
    let cycling = shown(pool.cycling(&fields));
    // A cycle that was cut off has left the temporary pool in this one's place.
    let resumes = cycling.iter().any(|field| field.path == "name");
    if !cycling.is_empty() && is_imported && !resumes {
        let each = cycling.iter().map(|it| format!("{} ({} → {})", it.path, it.before, it.after));
        return draft.add_refusals([import_would_replace(&change.address, &listed(each))]);
    }
    let mut change = explained(change.with_fields(shown(fields.clone())));
    pool.update(&fields, &mut change);
    let rolls = change.fields.iter().any(|field| ROLLING.contains(&field.path.as_str()));
    let how = match inputs.id {
        ClusterId::Gke { .. } if rolls => Some("GKE replaces its nodes in a rolling update"),
        ClusterId::Gke { .. } if change.capacity_lost > 0 && change.destroys.is_empty() => {
            Some("GKE drains the nodes that go")
        }
        _ => None,
    };
    change.notes.extend(how.map(|how| format!("{how}, and honours a budget for up to an hour")));
    draft.show(change);
}

/// Checks that a plan made for `destroy` does nothing but `allowed`, to this cluster alone.
fn require_only(inputs: &Inputs<'_>, plan: &TofuPlan, allowed: &[Action]) -> Result<(), Failure> {
    for (resource, action) in plan.changes() {
        let is_ours = resource.address == inputs.id.cluster_resource()
            || resource.address.starts_with(&inputs.id.pool_resource(""));
        if !is_ours {
            return Err(foreign_resource(resource));
        }
        if !allowed.contains(&action) {
            return Err(overtaken(&format!("{} changed", resource.address)));
        }
    }
    Ok(())
}
