//! What only reads: status, render and kubeconfig.

use std::fs;

use keelctl_cluster_spec::{Cluster, PoolStatus, Status};
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Action, Failure, PlanError};
use walkdir::WalkDir;

use super::{Engine, ModuleKind};
use crate::cluster_id::ClusterId;
use crate::folder::{self, Files};
use crate::observe::{self, Live, LivePool};
use crate::root::{self, module::UserModule};

impl Engine {
    async fn live(&self, id: &ClusterId) -> Result<Option<Live>, Failure> {
        self.observer.cluster(&self.open(&id.folder_name())?, id).await
    }

    /// The cluster's health and versions.
    pub async fn status(&self, cluster: &Cluster) -> Result<Status, PlanError> {
        Ok(match ModuleKind::of(cluster)? {
            ModuleKind::BuiltIn(id) => self.built_in_status(cluster, &id).await?,
            ModuleKind::User(module) => self.module_status(module).await?,
        })
    }

    async fn built_in_status(&self, cluster: &Cluster, id: &ClusterId) -> Result<Status, Failure> {
        let mut status = Status::absent(cluster);
        let Some(live) = self.live(id).await? else { return Ok(status) };
        let of_pools = live.pools.iter().flat_map(|pool| &pool.issues);
        status.issues.extend(live.issues.iter().chain(of_pools).cloned());
        let missing = cluster.pools().iter().filter(|pool| live.pool(&pool.name).is_none());
        status.issues.extend(missing.map(|pool| format!("node pool {} does not exist", pool.name)));
        if let ClusterId::Aks { .. } = id {
            let least = |it: &LivePool| (it.name.clone(), it.min_size.unwrap_or_default());
            let pools: Vec<_> = live.pools.iter().map(least).collect();
            match observe::check_nodes(&live, &pools).await {
                Ok(issues) => status.issues.extend(issues),
                Err(reason) => status.nodes_not_checked = Some(reason),
            }
        }
        let pool = |pool: LivePool| PoolStatus {
            name: pool.name,
            status: pool.status,
            machine_type: pool.machine_type,
            version: Some(pool.version),
            min_size: pool.min_size,
            max_size: pool.max_size,
        };
        Ok(Status {
            healthy: live.is_at_rest() && status.issues.is_empty(),
            status: live.status,
            version: Some(live.version),
            endpoint: live.access.entry.map(|entry| entry.server),
            node_pools: live.pools.into_iter().map(pool).collect(),
            ..status
        })
    }

    /// Of a module, only which of its resources exist can be known.
    async fn module_status(&self, module: UserModule<'_>) -> Result<Status, Failure> {
        let mut workspace = self.open_module(module).await?;
        let plan = workspace.propose(module, &[]).await?;
        folder::remove(&workspace.folder.draft_plan())?;
        let mut existing = plan.resource_changes.iter().filter(|it| !it.change.before.is_null());
        if !existing
            .any(|it| module.spec.address.as_ref().is_none_or(|address| *address == it.address))
        {
            return Ok(Status::absent(module.cluster));
        }
        let missing = plan.changes().filter(|(_, action)| *action == Action::Create);
        let tainted = workspace.state.instances().filter(|(_, instance)| instance.is_tainted());
        let issues: Vec<String> = (missing.map(|(it, _)| format!("{} does not exist", it.address)))
            .chain(tainted.map(|(address, _)| format!("the creation of {address} failed")))
            .collect();
        let output = |name: &str| Some(workspace.tofu.secrets.scrub(workspace.state.output(name)?));
        Ok(Status {
            healthy: issues.is_empty(),
            status: "PRESENT".to_owned(),
            version: output("kubernetes_version"),
            endpoint: output("endpoint"),
            issues,
            nodes_not_checked: Some("a module's nodes are not known".to_owned()),
            ..Status::absent(module.cluster)
        })
    }

    /// The root module that apply would run, by file name, less the backend's settings.
    pub async fn render(&self, cluster: &Cluster) -> Result<Files, PlanError> {
        let module = match ModuleKind::of(cluster)? {
            ModuleKind::BuiltIn(id) => return self.render_built_in(cluster, &id).await,
            ModuleKind::User(module) => module,
        };
        let mut workspace = self.open_module(module).await?;
        // Only a plan tells which variables are sensitive.
        workspace.propose(module, &[]).await?;
        folder::remove(&workspace.folder.draft_plan())?;
        let dir = &workspace.tofu.dir;
        let walk = WalkDir::new(dir).sort_by_file_name().into_iter();
        let mut files = Files::new();
        for entry in walk.filter_entry(|it| it.file_name() != ".terraform").flatten() {
            let name = entry.path().strip_prefix(dir).unwrap_or(entry.path()).to_string_lossy();
            let is_module =
                [".tf", ".tf.json", ".tofu", ".tftpl"].iter().any(|end| name.ends_with(end));
            if entry.file_type().is_file() && (is_module || name == root::VARIABLES) {
                let text = fs::read_to_string(entry.path()).map_err(folder::at(entry.path()))?;
                files.push((name.into_owned(), workspace.tofu.secrets.scrub(&text)));
            }
        }
        Ok(files)
    }

    /// How kubectl reaches the cluster.
    pub async fn kubeconfig(&self, cluster: &Cluster) -> Result<Entry, Failure> {
        let name = cluster.name();
        match ModuleKind::of(cluster)? {
            ModuleKind::BuiltIn(id) => {
                let absent =
                    || Failure::new(format!("cluster {name} does not exist")).hint("Apply first.");
                let entry = self.live(&id).await?.ok_or_else(absent)?.access.entry;
                entry.ok_or_else(|| Failure::new(format!("cluster {name} has no endpoint yet")))
            }
            ModuleKind::User(module) => {
                let state = self.open_module(module).await?.state;
                let text = state.output(root::module::KUBECONFIG);
                text.and_then(|text| Entry::from_kubeconfig(name, text)).ok_or_else(|| {
                    Failure::new(format!(
                        "the state of {name} has no output `kubeconfig` with a kubeconfig's text"
                    ))
                    .hint("Add that output to the module, and apply.")
                })
            }
        }
    }
}
