//! Plans a GKE or AKS cluster: it observes the cluster, writes the root module, has tofu plan that,
//! and reviews tofu's plan.

use std::fs;

use keelctl_cluster_spec::{Cluster, Options};
use keelctl_plan::{Draft, Failure, Plan, PlanError};

use super::Engine;
use crate::cluster_id::ClusterId;
use crate::folder::{self, Files};
use crate::observe::Live;
use crate::op::Op;
use crate::plan::built_in::{self, Inputs, Purpose};
use crate::plan::review;
use crate::root;
use crate::workspace::Workspace;

const LOCK_FILE: &str = ".terraform.lock.hcl";

impl Engine {
    async fn observe(
        &self,
        cluster: &Cluster,
        id: &ClusterId,
    ) -> Result<(Workspace, Option<Live>), Failure> {
        let folder = self.lock(&id.folder_name()).await?;
        let live = self.observer.cluster(&folder, id).await?;

        // The provider is hundreds of megabytes, so the lookup's copy serves here too.
        let (tofu, lookup) = (self.tofu(&folder)?, folder.join("lookup"));
        let mut files = root::lookup(id);
        files.extend(root::backend(cluster));
        folder::write_files(&tofu.dir, &files)?;
        let checksums = fs::read_to_string(lookup.join(LOCK_FILE)).map_err(folder::at(&lookup))?;
        fs::write(tofu.dir.join(LOCK_FILE), &checksums).map_err(folder::at(&tofu.dir))?;
        let providers = format!("-plugin-dir={}", lookup.join(".terraform/providers").display());
        let content = format!("{checksums}{providers}");
        Ok((Workspace::open(cluster, folder, tofu, &content, &[&providers]).await?, live))
    }

    /// Plans converging with these options, or with none, destroying.
    pub(super) async fn plan_built_in(
        &self,
        cluster: &Cluster,
        id: &ClusterId,
        options: Option<&Options>,
    ) -> Result<Plan<Op>, PlanError> {
        let (mut workspace, live) = self.observe(cluster, id).await?;
        let mut inputs = Inputs::new(cluster, id, live.as_ref(), &workspace.state)?;
        loop {
            let mut draft = workspace.draft(cluster);
            let request = match options {
                Some(options) => built_in::converge(&inputs, options, &mut draft)?,
                None => built_in::destroy(&inputs, &mut draft)?,
            };
            if let Some(request) = request {
                let files = [request.root.files(), root::backend(cluster)].concat();
                folder::write_files(&workspace.tofu.dir, &files)?;
                let flags: &[&str] =
                    if request.purpose == Purpose::Destroy { &["-destroy"] } else { &[] };
                let plan = workspace.tofu.plan(flags, &workspace.folder.draft_plan()).await?;
                // Only an import shows which pool the provider takes for AKS's system pool.
                if request.purpose == Purpose::Converge
                    && inputs.imported_system_pool.is_none()
                    && let Some(pool) = review::other_system_pool(&inputs, &plan)?
                {
                    inputs.imported_system_pool = Some(pool);
                    continue;
                }
                review::finish(&inputs, request, &plan, workspace.keep(&plan)?, &mut draft)?;
            }
            return Ok(workspace.finish(draft)?);
        }
    }

    pub(super) async fn render_built_in(
        &self,
        cluster: &Cluster,
        id: &ClusterId,
    ) -> Result<Files, PlanError> {
        let (Workspace { state, .. }, live) = self.observe(cluster, id).await?;
        let inputs = Inputs::new(cluster, id, live.as_ref(), &state)?;
        let mut draft = Draft::new(cluster.target());
        if let Some(request) = built_in::converge(&inputs, &Options::default(), &mut draft)? {
            return Ok(request.root.files());
        }
        Err(match draft.section().refusals.first() {
            Some(refusal) => Failure::refused(&refusal.reason).hint(&refusal.hint),
            None => Failure::new(format!("the creation of {} is not finished", id.name()))
                .hint("Apply first."),
        }
        .into())
    }
}
