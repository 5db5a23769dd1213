//! Reviews tofu's plan for a user's module.
//!
//! keelctl does not know what such a module's resources are, so it is strict: removing or replacing
//! any of them is a loss that must be asked for by name, unless its type is known to hold nothing.
//! A control plane is never replaced or deleted by an apply.

use keelctl_cluster_spec::{Cluster, Labels, Options, owner};
use keelctl_manifest::Problems;
use keelctl_plan::{Action, Address, Change, Draft, Fate, FieldChange, Loss, Refusal};
use serde_json::Value;
use wildmatch::WildMatch;

use super::pools::Pool;
use super::{IMPORT_NOTE, apply_between_checks, forcing, import_would_replace, wait};
use crate::op::{Op, PlanFile};
use crate::root::{self, module::UserModule};
use crate::tool::{Resource, State, TofuPlan};

const CONTROL_PLANES: [&str; 6] = [
    "*_kubernetes_cluster",
    "google_container_cluster",
    "aws_eks_cluster",
    "oci_containerengine_cluster",
    "linode_lke_cluster",
    "scaleway_k8s_cluster",
];
const POOLS: [&str; 4] = ["*_node_pool", "*_nodepool", "*_node_group", "*_k8s_pool"];
/// Types that hold neither data nor identity. Every other type counts.
const STATELESS: [&str; 13] = [
    "null_resource",
    "time_sleep",
    "*_route",
    "*_route_table_association",
    "*_security_group_rule",
    "*_security_rule",
    "*_launch_template",
    "*_instance_template",
    "*_iam_member",
    "*_role_policy",
    "*_policy_attachment",
    "google_compute_firewall",
    "azurerm_role_assignment",
];
/// Where providers keep a cluster's labels.
const LABEL_ATTRIBUTES: [&str; 5] =
    ["effective_labels", "resource_labels", "labels", "tags", "freeform_tags"];

fn is_among(patterns: &[&str], resource: &Resource) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(&resource.kind))
}

/// Whether it is a rule that keeps something out, and so lets that in when it goes.
fn denies(resource: &Resource) -> bool {
    let before = &resource.change.before;
    before["deny"][0].is_object()
        || before["access"] == "Deny"
        || before["policy"].as_str().is_some_and(|document| document.contains("\"Deny\""))
}

/// The node pool that `resource` is, or has inside it.
fn pool_of(resource: &Resource) -> Option<Pool<'_>> {
    if is_among(&POOLS, resource) { Some(Pool::of(resource)) } else { Pool::within(resource) }
}

/// The fewest Ready nodes that the cluster is to have. Autoscalers make a larger count a guess.
fn least_nodes(cluster: &Cluster, plan: &TofuPlan) -> u32 {
    let declared = cluster.pools().iter().map(|pool| pool.min_size).fold(0, u32::saturating_add);
    let mut pools = plan.resource_changes.iter().filter_map(pool_of);
    declared.max(pools.any(|pool| pool.is_to_have_nodes()).into())
}

fn pools_to(plan: &TofuPlan, wanted: Action) -> impl Iterator<Item = &Resource> {
    let changes = plan.changes().filter(move |(_, action)| *action == wanted);
    changes.map(|(resource, _)| resource).filter(|resource| is_among(&POOLS, resource))
}

fn removes_pools(plan: &TofuPlan) -> bool {
    pools_to(plan, Action::Delete).next().is_some()
}

/// The resources that must be applied by themselves first. Tofu would otherwise delete a pool while
/// it is still making the one that takes over.
pub fn successors(plan: &TofuPlan) -> Vec<&String> {
    let mut first: Vec<_> = pools_to(plan, Action::Create).map(|it| &it.address).collect();
    if first.is_empty() || !removes_pools(plan) {
        return Vec::new();
    }
    // Tofu plans no part of a module without the resources that have moved.
    for resource in &plan.resource_changes {
        first.extend(resource.previous_address.iter().flat_map(|old| [old, &resource.address]));
    }
    first
}

/// Leaves what `first` does not do to the next round. Its losses are still asked for now.
pub fn defer(module: UserModule, first: &TofuPlan, draft: &mut Draft<Op>) {
    let now: Vec<_> = first.changes().map(|(it, _)| address(module, it)).collect();
    let later = draft.shown().filter(|(_, change)| !now.contains(&change.address));
    for shown in later.map(|(shown, _)| shown).collect::<Vec<_>>() {
        let change = &mut draft[shown];
        let verb = if change.action == Action::Delete { "removed" } else { "planned" };
        change.notes.push(format!("it is {verb} once the new node pools are there"));
        change.action = Action::Wait;
        change.fields.clear();
    }
}

/// Adds the steps that apply `file` and check the nodes. `whole` is the plan of the whole module.
pub fn add_steps(cluster: &Cluster, whole: &TofuPlan, file: PlanFile, draft: &mut Draft<Op>) {
    let (least, folder) = (least_nodes(cluster, whole), file.folder.clone());
    let check = |title, follows_write| {
        let (folder, kubeconfig) = (folder.clone(), whole.output(root::module::KUBECONFIG));
        (least > 0).then_some((title, Op::CheckNodes { folder, kubeconfig, least, follows_write }))
    };
    let prunes = removes_pools(whole) && successors(whole).is_empty();
    let before = check("check the nodes first", false).filter(|_| prunes);
    apply_between_checks(draft, before, file, |follows_write| check("check nodes", follows_write));
}

/// Whether it is the resource that the file names as the cluster.
fn is_named(module: UserModule, resource: &Resource) -> bool {
    module.spec.address.as_ref() == Some(&resource.address)
}

fn address(module: UserModule, resource: &Resource) -> Address {
    if is_named(module, resource) {
        module.cluster.address()
    } else {
        module.cluster.address().join(&resource.address)
    }
}

/// Checks the file against the module. Tofu itself only warns of a value for a variable that is not
/// declared, and never sees `address`.
pub fn check_files(module: UserModule, plan: &TofuPlan) -> Result<(), Problems> {
    let mut problems = Problems::default();
    for (name, field) in root::module::required_variables(module) {
        if !plan.declares(&name) {
            let problem =
                module.cluster.problem(&field, format!("the module has no variable `{name}`"));
            problems.push(
                problem.help(format!("Declare it there, or remove `{field}`.")).without_snippet(),
            );
        }
    }
    if let Some(address) = module.spec.address.as_ref().filter(|it| plan.get(it).is_none()) {
        let message = format!("the module has no resource `{address}`");
        let problem = module.cluster.problem("spec.module.address", message).without_snippet();
        problems.push(problem.help("Give the cluster's address as `tofu state list` prints it."));
    }
    if problems.has_errors() { Err(problems) } else { Ok(()) }
}

fn labels(attributes: &Value) -> Labels {
    let read = |name: &&str| serde_json::from_value::<Labels>(attributes[*name].clone()).ok();
    LABEL_ATTRIBUTES.iter().filter_map(read).flatten().collect()
}

fn foreign(cluster: &Cluster, resource: &Resource, adopt: bool) -> Option<Refusal> {
    owner::refusal(&cluster.address(), &labels(&resource.change.before), adopt)
}

/// Whose a state is. One in the cluster's own folder can be nobody else's.
pub enum StateOwner {
    Us,
    /// Plain tofu wrote it, or a deletion that failed has already dropped its outputs.
    Unknown,
    Other(String),
}

impl StateOwner {
    pub fn of(module: UserModule, state: &State) -> Self {
        let named = module.spec.address.as_ref().and_then(|address| state.get(address));
        match state.output(root::module::OWNER) {
            _ if module.cluster.spec().backend.is_none() || state.is_empty() => Self::Us,
            Some(mark) if mark == root::module::owner_mark(module.cluster) => Self::Us,
            Some(mark) => Self::Other(mark.strip_prefix("v1:").unwrap_or(mark).to_owned()),
            None if named.is_some_and(|it| labels(&it.attributes).contains_key(owner::KEY)) => {
                Self::Us
            }
            None => Self::Unknown,
        }
    }

    /// Why the state may not be used without `--adopt`.
    pub fn refusal(&self, cluster: &Cluster) -> Option<Refusal> {
        let reason = match self {
            Self::Us => return None,
            Self::Unknown => "the backend holds a state that keelctl did not write".to_owned(),
            Self::Other(other) => format!("the backend holds the state of cluster {other}"),
        };
        let hint = "Give each cluster a state of its own, or take it over with `apply --adopt`.";
        Some(Refusal::new(&cluster.address(), reason, hint))
    }
}

/// Why apply does not do this to `resource`, if it does not. `cause` is what forces a replacement.
fn refusal(
    module: UserModule,
    (resource, action): (&Resource, Action),
    cause: &str,
    options: &Options,
) -> Option<Refusal> {
    let address = address(module, resource);
    let is_cluster = is_named(module, resource) || is_among(&CONTROL_PLANES, resource);
    let is_claimed = resource.is_imported() && is_named(module, resource);
    foreign(module.cluster, resource, options.adopt).filter(|_| is_claimed).or(match action {
        Action::Replace if is_cluster => {
            Some(Refusal { address, ..module.cluster.refuse_replacement(cause) })
        }
        Action::Delete if is_cluster => Some(Refusal::new(
            &address,
            "the module no longer has this cluster, and apply never deletes one",
            "If it was renamed, add a `moved` block. To delete it, use `keelctl destroy`.",
        )),
        Action::Replace if resource.is_imported() => Some(import_would_replace(&address, cause)),
        Action::Delete if is_among(&POOLS, resource) && !options.prune => Some(Refusal::new(
            &address,
            "the module no longer has this node pool, so tofu would delete it",
            "Put it back, or pass --prune.",
        )),
        _ => None,
    })
}

/// Shows each change in `plan` with its losses, or refuses it.
pub fn converge(module: UserModule, plan: &TofuPlan, options: &Options, draft: &mut Draft<Op>) {
    for (resource, action) in plan.changes() {
        let address = address(module, resource);
        let mut fields = plan.fields(resource);
        let cause = forcing(resource, &fields, str::to_owned);
        let is_lost = matches!(action, Action::Replace | Action::Delete);
        if let Some(refusal) = refusal(module, (resource, action), &cause, options) {
            draft.add_refusals([refusal]);
            continue;
        }

        // What a replacement leaves to the cloud is a setting that it drops.
        fields.retain(|field| {
            action == Action::Update
                || field.after != FieldChange::UNKNOWN
                || !field.before.is_null()
        });
        let mut change = Change::new(address.clone(), action);
        let pool = pool_of(resource).filter(|_| !resource.is_forgotten());
        if let Some(pool) = &pool {
            fields = pool.with_live_counts(fields);
            match action {
                Action::Delete => pool.remove(&mut change),
                Action::Replace => pool.replace(&mut change),
                Action::Update | Action::Import => pool.update(&fields, &mut change),
                _ => {}
            }
        }
        if action != Action::Delete && !resource.is_forgotten() {
            change.fields = fields;
        }
        change.notes.extend(resource.is_imported().then(|| IMPORT_NOTE.to_owned()));
        change
            .notes
            .extend(resource.previous_address.as_ref().map(|it| format!("moved from {it}")));
        change.notes.extend(
            resource.is_forgotten().then(|| "dropped from the state, not deleted".to_owned()),
        );
        change.notes.extend((action == Action::Replace).then(|| format!("because of {cause}")));
        if is_lost && pool.is_none() && (denies(resource) || !is_among(&STATELESS, resource)) {
            let fate = if action == Action::Delete { Fate::Removed } else { Fate::Replaced };
            change.destroys.push(Loss::new(address, &resource.kind, fate));
        }
        draft.show(change);
    }
    let outputs = plan.changed_outputs();
    if draft.shown().next().is_none() && !draft.is_refused() && !outputs.is_empty() {
        let change = Change::new(module.cluster.address().join("outputs"), Action::Update);
        draft.show(change.with_fields(outputs));
    }
}

/// The import that comes before destroying a cluster which the state does not know.
pub fn import_first(module: UserModule, plan: &TofuPlan, draft: &mut Draft<Op>) {
    for (resource, action) in plan.changes() {
        if is_named(module, resource) {
            draft.add_refusals(foreign(module.cluster, resource, false));
        }
        if action != Action::Import {
            draft.refuse(
                &address(module, resource),
                "the state does not know the cluster, and importing it would also make or replace this",
                "Restore the state, or import the module's resources with tofu in the cluster's folder.",
            );
        }
    }
    if !draft.is_refused() {
        converge(module, plan, &Options::default(), draft);
        draft.show(wait(module.cluster.address(), "it is deleted once it is imported"));
    }
}

/// Shows a destroy. Whatever the files do not account for is a loss, to be asked for by name.
pub fn destroy(
    module: UserModule,
    state_owner: &StateOwner,
    plan: &TofuPlan,
    draft: &mut Draft<Op>,
) {
    for (resource, action) in plan.changes() {
        let address = address(module, resource);
        let mut change = Change::new(address.clone(), action);
        if !matches!(state_owner, StateOwner::Us) || !plan.has_block_for(resource) {
            change.destroys.push(Loss::new(address, &resource.kind, Fate::Removed));
        }
        draft.show(change);
    }
}

/// With no state and no ID, "nothing to destroy" would be a guess.
pub fn cannot_find(cluster: &Cluster) -> Refusal {
    Refusal::new(
        &cluster.address(),
        "there is no state, so keelctl cannot tell whether the cluster exists",
        "Use the state that it was applied with, or set the module's `address` and `importID`.",
    )
}
