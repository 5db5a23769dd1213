//! A cluster's root module once it is locked and initialised, ready for tofu to plan.

use keelctl_cluster_spec::Cluster;
use keelctl_plan::{Draft, Failure, Plan, digest};

use crate::folder::{self, Folder, Stamp};
use crate::op::{Op, PlanFile};
use crate::root;
use crate::tool::{State, Tofu, TofuPlan, sounds_secret};

/// A root module that is locked and initialised, with its state.
pub(crate) struct Workspace {
    pub folder: Folder,
    pub tofu: Tofu,
    pub state: State,
}

impl Workspace {
    /// Runs `init` unless it has run for this `content` and backend, and reads the state.
    pub async fn open(
        cluster: &Cluster,
        folder: Folder,
        mut tofu: Tofu,
        content: &str,
        options: &[&str],
    ) -> Result<Self, Failure> {
        folder.set_aside_unreadable_state()?;
        for (name, value) in cluster.spec().backend.iter().flat_map(|backend| &backend.config) {
            tofu.secrets.add_url(value.as_str().unwrap_or_default());
            if sounds_secret(name) {
                tofu.secrets.add(value);
            }
        }
        let backend = root::backend(cluster);
        let binary = tofu.binary.to_string_lossy();
        let wanted =
            digest(backend.iter().map(|(_, text)| text.as_str()).chain([content, &binary]), 16);
        let stamp = Stamp::of_init(&tofu.dir);
        if stamp.read() != wanted {
            folder::remove(&stamp.0)?;
            let settings = format!("-backend-config={}", root::BACKEND_SETTINGS);
            tofu.init(&[&["-reconfigure", &settings], options].concat()).await?;
            stamp.write(&wanted)?;
        }
        // What `init` set up may have been damaged, so the next run does it again.
        let state = tofu.state().await.inspect_err(|_| drop(folder::remove(&stamp.0)))?;
        Ok(Self { folder, tofu, state })
    }

    /// Starts a plan, with a notice of anything unusual about the state.
    pub fn draft(&self, cluster: &Cluster) -> Draft<Op> {
        let mut draft = Draft::new(cluster.target());
        if let Some(path) = self.folder.state_set_aside().filter(|_| self.state.serial == 0) {
            let message =
                format!("its state cannot be read, and is set aside as {}", path.display());
            draft.notice(&cluster.address(), message);
        }
        if let Some(path) = self.state.is_empty().then(|| self.folder.namesake()).flatten() {
            let message = format!(
                "a cluster of this name in another place stays as it is; its folder is {}",
                path.display()
            );
            draft.notice(&cluster.address(), message);
        }
        draft
    }

    /// Keeps the file of `plan`, which must be the last one that tofu made.
    pub fn keep(&self, plan: &TofuPlan) -> Result<PlanFile, Failure> {
        Ok(PlanFile {
            folder: self.folder.name().to_owned(),
            hash: self.folder.keep_plan()?,
            init: Stamp::of_init(&self.tofu.dir).read(),
            deletes: plan.deletes(),
        })
    }

    /// Ends a plan. Tofu's plan file holds secrets, so it is removed unless a step applies it.
    pub fn finish(&self, draft: Draft<Op>) -> Result<Plan<Op>, Failure> {
        if !draft.steps().iter().any(|step| matches!(step.op, Op::Apply(_))) {
            self.folder.drop_plans()?;
        }
        Ok(draft.finish())
    }
}
