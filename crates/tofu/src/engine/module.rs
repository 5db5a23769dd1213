//! Plans a user's module: it fetches the module, has tofu plan it, and reviews tofu's plan.

use keelctl_cluster_spec::{Cluster, Options, step_for_all};
use keelctl_plan::{Failure, Plan, PlanError, digest};

use super::Engine;
use crate::folder::{self, Stamp};
use crate::op::Op;
use crate::plan::module::{self as review, StateOwner};
use crate::root;
use crate::root::module::{Source, UserModule};
use crate::tool::{TofuError, TofuPlan, sounds_secret};
use crate::workspace::Workspace;

impl Engine {
    /// Fetches the module if its source has changed, and initialises it.
    pub(super) async fn open_module(&self, module: UserModule<'_>) -> Result<Workspace, Failure> {
        let cluster = module.cluster;
        let source = Source::of(module)?;
        let folder = self.lock(&root::module::folder_name(cluster)).await?;
        let mut tofu = self.tofu(&folder)?;
        tofu.secrets.add_url(&source.address);
        for (_, value) in module.spec.variables.iter().filter(|(name, _)| sounds_secret(name)) {
            tofu.secrets.add(value);
        }

        // Tofu writes a state here when it cannot reach the backend.
        let rescued = tofu.dir.join("errored.tfstate");
        if rescued.exists() {
            let message = format!("{} holds a state that was never saved", rescued.display());
            return Err(Failure::new(message)
                .hint("Send it to the backend with `tofu state push`, then remove it."));
        }
        let fetched = Stamp(folder.join("source"));
        if fetched.read() != source.fingerprint || !tofu.dir.is_dir() {
            folder::remove(&fetched.0)?;
            folder::remove(&tofu.dir)?;
            folder::make_dir(&tofu.dir)?;
            tofu.init(&["-backend=false", &format!("-from-module={}", source.address)]).await?;
            // A state that came along with a local folder is not this cluster's.
            folder::remove(&tofu.dir.join(folder::STATE))?;
            if let Some(name) =
                folder::our_files(&tofu.dir).find_map(|it| it.file_name().map(ToOwned::to_owned))
            {
                let message = format!("the module has a file {}", name.display());
                return Err(Failure::new(message)
                    .hint("Rename it: keelctl writes the files whose names start with keelctl_."));
            }
            fetched.write(&source.fingerprint)?;
        }
        write_module(&tofu.dir, module, None)?;
        let workspace = Workspace::open(cluster, folder, tofu, &source.fingerprint, &[]).await?;
        check_state_has_moved(cluster, &workspace)?;
        Ok(workspace)
    }

    pub(super) async fn plan_module(
        &self,
        module: UserModule<'_>,
        options: &Options,
    ) -> Result<Plan<Op>, PlanError> {
        let cluster = module.cluster;
        let mut workspace = self.open_module(module).await?;
        let mut draft = workspace.draft(cluster);
        let owner = StateOwner::of(module, &workspace.state);
        draft.add_refusals(owner.refusal(cluster).filter(|_| !options.adopt));
        if draft.is_refused() {
            return Ok(draft.finish());
        }
        let whole = workspace.propose(module, &[]).await?;
        review::check_files(module, &whole).map_err(PlanError::Files)?;
        review::converge(module, &whole, options, &mut draft);
        let targets: Vec<_> =
            review::successors(&whole).iter().map(|it| format!("-target={it}")).collect();
        let file = if targets.is_empty() || draft.is_refused() {
            workspace.keep(&whole)?
        } else {
            let targets: Vec<_> = targets.iter().map(String::as_str).collect();
            let first = workspace.propose(module, &targets).await?;
            review::defer(module, &first, &mut draft);
            workspace.keep(&first)?
        };
        review::add_steps(cluster, &whole, file, &mut draft);
        Ok(workspace.finish(draft)?)
    }

    pub(super) async fn plan_module_destroy(
        &self,
        module: UserModule<'_>,
    ) -> Result<Plan<Op>, PlanError> {
        let cluster = module.cluster;
        let mut workspace = self.open_module(module).await?;
        let mut draft = workspace.draft(cluster);
        let target = format!("-target={}", module.spec.address.as_deref().unwrap_or_default());
        let owner = StateOwner::of(module, &workspace.state);
        if let StateOwner::Other(_) = owner {
            draft.add_refusals(owner.refusal(cluster));
        } else if let Some(plan) = workspace.propose_import(module, &[&target]).await? {
            review::import_first(module, &plan, &mut draft);
            step_for_all(&mut draft, "import", None, Op::Apply(workspace.keep(&plan)?));
        } else if !workspace.state.is_empty() {
            let plan = workspace.run_plan(module, None, &["-destroy"]).await??;
            review::destroy(module, &owner, &plan, &mut draft);
            step_for_all(&mut draft, "destroy", None, Op::Apply(workspace.keep(&plan)?));
        } else if workspace.state.serial == 0 && module.spec.import_id.is_none() {
            draft.add_refusals([review::cannot_find(cluster)]);
        }
        Ok(workspace.finish(draft)?)
    }
}

/// A resource's address, and the ID to import into it.
type Import = Option<(String, String)>;

fn write_module(dir: &std::path::Path, module: UserModule, import: Import) -> Result<(), Failure> {
    let mut files = [root::module::files(module), root::backend(module.cluster)].concat();
    files.extend(root::imports(import.as_slice()));
    folder::write_files(dir, &files)
}

/// A module's other resources cannot be imported again, so its state must not be left behind.
fn check_state_has_moved(cluster: &Cluster, workspace: &Workspace) -> Result<(), Failure> {
    let path = workspace.folder.join(folder::STATE);

    if cluster.spec().backend.is_some()
        && workspace.state.is_empty()
        && path.parent().is_some_and(folder::has_local_resources)
    {
        let main = workspace.tofu.dir.display();
        return Err(Failure::refused(format!(
            "the backend's state is empty, but {} is not",
            path.display()
        ))
        .hint(format!(
            "Run `tofu -chdir={main} state push ../{}`, then move that file away.",
            folder::STATE
        )));
    }

    let last = Stamp(workspace.folder.join(folder::LAST_BACKEND));
    let backend = digest(root::backend(cluster).into_iter().map(|(_, text)| text), 16);
    if !workspace.state.is_empty() {
        return last.write(&backend);
    }
    if last.0.exists() && last.read() != backend {
        let path = last.0.display();
        return Err(Failure::refused("`backend` has changed, and the state there is empty").hint(
            format!("Put `backend` back, or copy the state over. To start afresh, remove {path}."),
        ));
    }
    folder::remove(&last.0)
}

impl Workspace {
    /// The outer error is ours, the inner one tofu's.
    async fn run_plan(
        &mut self,
        module: UserModule<'_>,
        import: Import,
        options: &[&str],
    ) -> Result<Result<TofuPlan, TofuError>, Failure> {
        write_module(&self.tofu.dir, module, import)?;
        // Named, so that it outranks any variable file that the module brings.
        let variables = format!("-var-file={}", root::VARIABLES);
        Ok(self.tofu.plan(&[options, &[&variables]].concat(), &self.folder.draft_plan()).await)
    }

    /// A plan that imports the cluster, if it exists and the state does not know it.
    async fn propose_import(
        &mut self,
        module: UserModule<'_>,
        options: &[&str],
    ) -> Result<Option<TofuPlan>, Failure> {
        let import = module.spec.address.clone().zip(module.spec.import_id.clone());
        let Some((address, id)) = import.filter(|(address, _)| self.state.get(address).is_none())
        else {
            return Ok(None);
        };
        match self.run_plan(module, Some((address, id.clone())), options).await? {
            Err(errors) if errors.diagnostics.iter().all(|it| it.says_absent(&id)) => Ok(None),
            planned => Ok(Some(planned?)),
        }
    }

    /// Tofu's plan, with the import of the cluster if one is needed.
    pub(super) async fn propose(
        &mut self,
        module: UserModule<'_>,
        options: &[&str],
    ) -> Result<TofuPlan, Failure> {
        match self.propose_import(module, options).await? {
            Some(plan) => Ok(plan),
            None => Ok(self.run_plan(module, None, options).await??),
        }
    }
}
