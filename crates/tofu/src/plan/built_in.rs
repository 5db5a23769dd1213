//! Decides what tofu is asked to plan for a GKE or AKS cluster.
//!
//! The cloud, and not the state, says what exists. So the root module imports whatever the state
//! lacks, and holds on to the pools that the files leave out, which tofu would otherwise delete.
//! Some plans end here without asking tofu: a refusal, a wait, or a correction of the state.

use std::cmp::Ordering;

use keelctl_cluster_spec::{Cluster, NodePool, Options, Version, owner, step_for_all};
use keelctl_manifest::Problems;
use keelctl_plan::{Action, Address, Change, Draft, Failure, NoticeKind, PlanError};

use super::{IMPORT_NOTE, wait};
use crate::cluster_id::ClusterId;
use crate::observe::{Creator, Live, LivePool};
use crate::op::Op;
use crate::root::{Root, aks, gke};
use crate::tool::{State, StoredCluster};

/// All that is known of a GKE or AKS cluster.
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    pub id: &'a ClusterId,
    pub live: Option<&'a Live>,
    pub state: &'a State,
    /// The cluster as the state has it.
    stored: Option<StoredCluster>,
    /// The pool that the provider took for the system pool on import, if that is known by now.
    pub imported_system_pool: Option<String>,
}

/// A root module for tofu to plan.
pub struct Request<'a> {
    pub root: Root<'a>,
    pub purpose: Purpose,
    /// The removals that are left to a later round. They are shown after tofu's own changes.
    pub waits: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Converge,
    /// Only the state changes, so that the next plan can destroy.
    Import,
    Destroy,
}

impl<'a> Inputs<'a> {
    pub fn new(
        cluster: &'a Cluster,
        id: &'a ClusterId,
        live: Option<&'a Live>,
        state: &'a State,
    ) -> Result<Self, Failure> {
        let stored = state.get(id.cluster_resource());
        let stored = stored.map_or(Ok(None), |it| StoredCluster::read(&it.attributes))?;
        Ok(Self { cluster, id, live, state, stored, imported_system_pool: None })
    }

    fn is_tainted(&self, resource: &str) -> bool {
        self.state.get(resource).is_some_and(|it| it.is_tainted())
    }

    fn knows_pool(&self, name: &str) -> bool {
        self.state.get(&self.id.pool_resource(name)).is_some()
    }

    /// Whether a declared pool can take over workloads, as far as the cloud and the state tell.
    fn is_in_service(&self, pool: &NodePool) -> bool {
        let works = |live: &LivePool| {
            live.issues.is_empty() && live.min_size.is_none_or(|size| size >= pool.min_size)
        };
        self.live.and_then(|live| live.pool(&pool.name)).is_some_and(works)
            && !self.is_tainted(&self.id.pool_resource(&pool.name))
    }

    /// On AKS, the pool that azurerm keeps inside the cluster's resource. A new cluster's is the
    /// first in the files.
    pub fn system_pool(&self) -> Option<&str> {
        let ClusterId::Aks { .. } = self.id else { return None };
        let mut declared = self.cluster.pools().iter().map(|pool| pool.name.as_str());
        let Some(live) = self.live else { return declared.next() };
        let name = (self.stored.as_ref().and_then(StoredCluster::system_pool))
            .or(self.imported_system_pool.as_deref())
            .or(live.pools.first().map(|pool| pool.name.as_str()))?;
        // azurerm remakes a pool by way of a spare one, which is left in its place if that is cut off.
        Some(declared.find(|pool| aks::spare_name(pool) == name).unwrap_or(name))
    }

    /// Live pools that the files do not list, other than those that stand in for one that they do.
    fn undeclared(&self) -> impl Iterator<Item = &'a LivePool> {
        let (cluster, live) = (self.cluster, self.live);
        let stands_in = move |name: &str| {
            let is_away = |pool: &str| live.is_some_and(|live| live.pool(pool).is_none());
            cluster.pools().iter().any(|it| aks::spare_name(&it.name) == name && is_away(&it.name))
        };
        let pools = live.into_iter().flat_map(|live| &live.pools);
        pools.filter(move |pool| cluster.pool(&pool.name).is_none() && !stands_in(&pool.name))
    }

    /// Whether a refusal or a wait, which it adds to `draft`, stands in the way of any other plan.
    fn is_blocked(&self, adopt: bool, draft: &mut Draft<Op>) -> Result<bool, Failure> {
        let (Some(live), address) = (self.live, self.cluster.address()) else { return Ok(false) };
        if let Some(id) = self.stored.as_ref().and_then(|it| it.id.as_ref())
            && !id.eq_ignore_ascii_case(&live.id)
        {
            return Err(Failure::new(format!("the state is that of {id}, not of {}", live.id))
                .hint("Give each cluster a state of its own, and on AKS set `subscription`."));
        }
        draft.add_refusals(owner::refusal(&address, &live.labels, adopt));
        if !draft.is_refused() && !live.is_at_rest() {
            let then = if self.stored.is_none() { "imported" } else { "planned" };
            let note =
                format!("it or a pool is being created or deleted; what remains is {then} next");
            let shown = draft.show(wait(address, note));
            draft.step(shown, "wait for the cluster", [], Op::Settle { id: self.id.clone() });
        }
        Ok(draft.is_refused() || !live.is_at_rest())
    }

    /// Tofu replaces a resource whose creation it saw fail, even if the cloud has finished it.
    fn untaint(&self, address: Address, resource: String, draft: &mut Draft<Op>) {
        let note = "its creation was cut short, but it exists; the state is corrected first";
        draft.show(wait(address, note));
        step_for_all(
            draft,
            "correct the state",
            None,
            Op::Untaint { id: self.id.clone(), resource },
        );
    }

    fn cluster_import(&self) -> Vec<(String, String)> {
        let resource = self.id.cluster_resource();
        let unknown = self.live.filter(|_| self.stored.is_none());
        unknown.map(|live| (resource.to_owned(), live.id.clone())).into_iter().collect()
    }
}

/// What tofu must plan to make the cluster what its files say. With `None`, `draft` is complete.
pub fn converge<'a>(
    inputs: &Inputs<'a>,
    options: &Options,
    draft: &mut Draft<Op>,
) -> Result<Option<Request<'a>>, PlanError> {
    let Inputs { cluster, id, live, .. } = *inputs;
    if inputs.is_blocked(options.adopt, draft)? {
        return Ok(None);
    }
    check_files(inputs).map_err(PlanError::Files)?;
    let mut version = cluster.spec().version.as_ref();
    if let Some(live) = live {
        if inputs.is_tainted(id.cluster_resource()) {
            untaint_cluster(inputs, live, draft);
            return Ok(None);
        }
        // Only GKE says whether a pool works.
        let was_finished = |pool: &&LivePool| {
            pool.status.is_some()
                && pool.issues.is_empty()
                && inputs.is_tainted(&id.pool_resource(&pool.name))
        };
        if let Some(pool) = live.pools.iter().find(was_finished) {
            inputs.untaint(cluster.pool_address(&pool.name), id.pool_resource(&pool.name), draft);
            return Ok(None);
        }
        version = cluster.upgrade_from(&live.version, draft);
        check_ranges(cluster, live, draft);
    }

    let applied_labels = inputs.stored.as_ref().and_then(|it| it.resource_labels.as_ref());
    let system_pool = inputs.system_pool();
    let separate = cluster.pools().iter().filter(|pool| Some(pool.name.as_str()) != system_pool);
    let (kept, removed, waits) = sort_undeclared(inputs, options, draft);
    let mut root = Root {
        id,
        cluster: match system_pool {
            Some(system_pool) => aks::cluster(cluster, live, system_pool, version),
            None => gke::cluster(cluster, live, applied_labels, version),
        },
        pools: separate
            .map(|pool| match id {
                ClusterId::Gke { .. } => (pool.name.as_str(), gke::pool(pool, live)),
                ClusterId::Aks { .. } => (pool.name.as_str(), aks::pool(cluster, pool, live)),
            })
            .collect(),
        kept,
        removed,
        imports: inputs.cluster_import(),
    };
    if let Some(live) = live {
        let held = root.pools.iter().map(|(name, _)| *name).chain(root.kept.iter().copied());
        let unknown = held.filter(|name| live.pool(name).is_some() && !inputs.knows_pool(name));
        root.imports
            .extend(unknown.map(|name| (id.pool_resource(name), id.pool_id(&live.id, name))));
        if let ClusterId::Gke { .. } = id {
            note_older_pools(cluster, live, draft);
        }
    }
    if draft.is_refused() {
        for change in waits {
            draft.show(change);
        }
        return Ok(None);
    }
    Ok(Some(Request { root, purpose: Purpose::Converge, waits }))
}

fn check_files(inputs: &Inputs<'_>) -> Result<(), Problems> {
    let mut problems = Problems::default();
    if let Some(problem) = inputs.cluster.problem_if_new().filter(|_| inputs.live.is_none()) {
        problems.push(problem);
    }
    if let ClusterId::Gke { .. } = inputs.id {
        gke::check_pool_names(inputs.cluster, inputs.live, &mut problems);
    }
    if let Some(name) = inputs.system_pool() {
        aks::check_system_pool(inputs.cluster, name, &mut problems);
    }
    if problems.has_errors() { Err(problems) } else { Ok(()) }
}

/// Apply never replaces a cluster, so one whose creation really failed is refused.
fn untaint_cluster(inputs: &Inputs<'_>, live: &Live, draft: &mut Draft<Op>) {
    let address = inputs.cluster.address();
    if live.issues.is_empty() {
        return inputs.untaint(address, inputs.id.cluster_resource().to_owned(), draft);
    }
    let issues = live.issues.join("; ");
    let reason = format!("its creation failed, and apply never replaces a cluster: {issues}");
    draft.refuse(&address, reason, "Remove the cause, run `keelctl destroy`, and apply again.");
}

/// The modules set the ranges only at creation, so the provider would not notice an edit.
fn check_ranges(cluster: &Cluster, live: &Live, draft: &mut Draft<Op>) {
    let network = cluster.network();
    for (field, wanted, actual) in [
        ("network.podCIDR", network.pod_cidr, &live.pod_cidr),
        ("network.serviceCIDR", network.service_cidr, &live.service_cidr),
    ] {
        if let Some(wanted) = wanted.filter(|wanted| Some(wanted) != actual.as_ref()) {
            let actual = actual.as_deref().unwrap_or("none");
            let what = format!("{field} ({actual} → {wanted})");
            draft.add_refusals([cluster.refuse_replacement(&what)]);
        }
    }
}

fn note_older_pools(cluster: &Cluster, live: &Live, draft: &mut Draft<Op>) {
    let is_ahead = |wanted: &Version, pool: &LivePool| {
        wanted.compare(&pool.version) == Some(Ordering::Greater)
    };
    for pool in live.pools.iter().filter(|pool| cluster.pool(&pool.name).is_some()) {
        if cluster.spec().version.as_ref().is_some_and(|wanted| is_ahead(wanted, pool)) {
            let message =
                format!("runs {}; GKE upgrades nodes after their control plane", pool.version);
            draft.notice(&cluster.pool_address(&pool.name), message);
        }
    }
}

/// The undeclared pools that the module holds as they are, those that go now, and a wait for each
/// that goes in a later round.
fn sort_undeclared<'a>(
    inputs: &Inputs<'a>,
    options: &Options,
    draft: &mut Draft<Op>,
) -> (Vec<&'a str>, Vec<&'a str>, Vec<Change>) {
    let cluster = inputs.cluster;
    let awaits_pools = !cluster.pools().iter().all(|pool| inputs.is_in_service(pool));
    let (mut kept, mut removed, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    for LivePool { name, creator, .. } in inputs.undeclared() {
        let (address, is_known) = (cluster.pool_address(name), inputs.knows_pool(name));
        if Some(name.as_str()) == inputs.system_pool() {
            draft.notice_of(
                NoticeKind::Undeclared,
                &address,
                "not in these files; left alone (it is the system pool, which cannot be removed)",
            );
            continue;
        }
        let is_ours = is_known || *creator != Creator::Other;
        let is_leftover = *creator == Creator::Bootstrap && !cluster.pools().is_empty();
        if !is_leftover && !cluster.prunes(name, is_ours, options, draft) {
            kept.extend(is_ours.then_some(name.as_str()));
        } else if awaits_pools || !is_known {
            // Tofu would delete it while the pools that take its workloads are still being made.
            let why = if is_leftover {
                "left over from a creation that was cut off"
            } else {
                "not in these files"
            };
            waits.push(wait(address, format!("{why}; it is removed once the rest is done")));
            kept.push(name.as_str());
        } else {
            removed.push(name.as_str());
        }
    }
    (kept, removed, waits)
}

/// What tofu must plan to delete the cluster. With `None`, `draft` is complete.
pub fn destroy<'a>(
    inputs: &Inputs<'a>,
    draft: &mut Draft<Op>,
) -> Result<Option<Request<'a>>, Failure> {
    let Inputs { cluster, id, .. } = *inputs;
    let Some(live) = inputs.live else { return Ok(None) };
    if inputs.is_blocked(false, draft)? {
        return Ok(None);
    }
    let pools = live.pools.iter().map(|pool| pool.name.as_str());
    let root = Root {
        id,
        cluster: match inputs.system_pool() {
            Some(system_pool) => aks::unchanged(cluster, live, system_pool),
            None => gke::unchanged(cluster, live),
        },
        pools: Vec::new(),
        removed: Vec::new(),
        // Those that the state lacks go with the cluster.
        kept: pools.filter(|name| inputs.knows_pool(name)).collect(),
        imports: inputs.cluster_import(),
    };
    let undeclared = inputs.undeclared().filter(|pool| pool.creator != Creator::Bootstrap);
    let destroys = cluster.undeclared_losses(undeclared.map(|pool| pool.name.as_str()));
    let purpose = if inputs.stored.as_ref().is_some_and(|it| it.deletion_protection != Some(true)) {
        draft.show(Change { destroys, ..Change::new(cluster.address(), Action::Delete) });
        Purpose::Destroy
    } else {
        draft.show(Change::new(cluster.address(), Action::Import).note(IMPORT_NOTE));
        draft.show(Change {
            destroys,
            ..wait(cluster.address(), "it is deleted once it is imported")
        });
        Purpose::Import
    };
    Ok(Some(Request { root, purpose, waits: Vec::new() }))
}
