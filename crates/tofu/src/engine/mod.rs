//! The engine: it runs the pure planners against the real tofu, and holds the locks and the
//! processes of one run.

mod built_in;
mod inspect;
mod module;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use keelctl_cluster_spec::{Cluster, Options, Provider};
use keelctl_plan::{Failure, Plan, PlanError};
use tokio::sync::Mutex;

use crate::cluster_id::ClusterId;
use crate::folder::Folder;
use crate::observe::Observer;
use crate::op::Op;
use crate::root::module::UserModule;
use crate::tool::Tofu;

/// Runs tofu for any number of clusters, and holds their folders' locks until it is dropped.
pub struct Engine {
    state_dir: PathBuf,
    pub(crate) observer: Observer,
    locks: Mutex<HashMap<String, (Folder, File)>>,
    /// The folders whose apply has failed once already because of someone else's change.
    replanned: Mutex<HashSet<String>>,
}

/// Which module describes a cluster's resources.
enum ModuleKind<'a> {
    BuiltIn(ClusterId),
    User(UserModule<'a>),
}

impl<'a> ModuleKind<'a> {
    fn of(cluster: &'a Cluster) -> Result<Self, Failure> {
        match (ClusterId::of(cluster), cluster.provider()) {
            (Some(id), _) => Ok(Self::BuiltIn(id)),
            (None, Provider::Module(spec)) => Ok(Self::User(UserModule { cluster, spec })),
            (None, other) => Err(Failure::new(format!("tofu makes no {} clusters", other.name()))),
        }
    }
}

impl Engine {
    /// An engine that keeps its folders in `state_dir`, which it does not touch yet.
    pub fn new(state_dir: PathBuf) -> Self {
        let (observer, locks, replanned) = Default::default();
        Self { state_dir, observer, locks, replanned }
    }

    /// Plans making the cluster what its files say, or with no `options`, deleting it.
    pub async fn plan(
        &self,
        cluster: &Cluster,
        options: Option<&Options>,
    ) -> Result<Plan<Op>, PlanError> {
        match (ModuleKind::of(cluster)?, options) {
            (ModuleKind::BuiltIn(id), _) => self.plan_built_in(cluster, &id, options).await,
            (ModuleKind::User(module), Some(options)) => self.plan_module(module, options).await,
            (ModuleKind::User(module), None) => self.plan_module_destroy(module).await,
        }
    }

    /// Interrupts each running tofu once, and waits for it to save its state and end.
    pub async fn wind_down(&self) {
        self.observer.processes.wind_down("waiting for tofu to save its state and stop").await;
    }

    pub(crate) fn open(&self, name: &str) -> Result<Folder, Failure> {
        Folder::open(&self.state_dir, name)
    }

    pub(crate) async fn lock(&self, name: &str) -> Result<Folder, Failure> {
        let folder = self.open(name)?;
        let mut locks = self.locks.lock().await;
        if !locks.contains_key(name) {
            let lock = folder.try_lock("lock")?.ok_or_else(|| folder.in_use())?;
            locks.insert(name.to_owned(), (folder.clone(), lock));
        }
        Ok(folder)
    }

    pub(crate) fn tofu(&self, folder: &Folder) -> Result<Tofu, Failure> {
        Tofu::new(&self.observer.processes, folder.join("main"))
    }

    /// True once for each folder, so that planning again cannot go on for ever.
    pub(crate) async fn may_replan(&self, name: &str) -> bool {
        self.replanned.lock().await.insert(name.to_owned())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        for (folder, _lock) in self.locks.get_mut().values() {
            if let Err(error) = folder.drop_plans() {
                tracing::warn!(%error, "a plan is left in the state folder");
            }
        }
    }
}
