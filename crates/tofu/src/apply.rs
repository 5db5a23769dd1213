//! Runs the plan that was shown, and checks what came of it.

use std::collections::BTreeMap;
use std::time::Duration;

use keelctl_plan::{Failure, FailureKind, Pace, Secret, StepContext, listed};
use tokio::time::Instant;

use crate::Engine;
use crate::cluster_id::ClusterId;
use crate::folder::{self, Stamp};
use crate::observe::{self, Live};
use crate::op::{Op, PlanFile};
use crate::root::module::KUBECONFIG;
use crate::tool::{Diagnostic, Message, TofuError};

/// A look may start tofu and a provider, so it is not repeated often.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long nodes may take to turn Ready once the cloud calls their pool done.
const NODE_GRACE: Duration = Duration::from_secs(300);

impl Engine {
    /// Carries out one step. If the future is dropped, tofu is interrupted and saves its state.
    pub async fn run(&self, op: &Op, context: &StepContext) -> Result<(), Failure> {
        match op {
            Op::Apply(file) => self.apply(file, context).await,
            Op::Untaint { id, resource } => {
                let folder = self.lock(&id.folder_name()).await?;
                Ok(self.tofu(&folder)?.untaint(resource).await?)
            }
            Op::Settle { id } => self.settle(id, context).await.map(drop),
            Op::Check { id, pools, follows_write } => {
                self.check(id, pools, deadline(*follows_write), context).await
            }
            Op::CheckNodes { folder, kubeconfig, least, follows_write } => {
                let mut tofu = self.tofu(&self.lock(folder).await?)?;
                let state = tofu.state().await?;
                let text = kubeconfig.as_ref().map(Secret::expose).or(state.output(KUBECONFIG));
                let look = || observe::check_module_nodes(text, *least);
                let checked = await_nodes(look, deadline(*follows_write), context).await;
                checked.map_err(|it| Failure { message: tofu.secrets.scrub(&it.message), ..it })
            }
        }
    }

    async fn apply(&self, plan: &PlanFile, context: &StepContext) -> Result<(), Failure> {
        let PlanFile { folder: name, hash, init, deletes: _ } = plan;
        let stale =
            |why: &str| Failure::refused(format!("the plan is stale: {why}")).hint("Plan again.");
        let folder = self.lock(name).await?;
        let mut tofu = self.tofu(&folder)?;
        if Stamp::of_init(&tofu.dir).read() != *init {
            return Err(stale("it was made with another module or backend"));
        }
        let file =
            folder.take_plan(hash)?.ok_or_else(|| stale("the state folder no longer has it"))?;

        let mut running = BTreeMap::new();
        let mut failed = BTreeMap::new();
        let follow = |message| {
            match message {
                Message::ApplyStart { hook } => {
                    drop(running.insert(hook.resource.addr, hook.action))
                }
                Message::ApplyComplete { hook } => drop(running.remove(&hook.resource.addr)),
                Message::ApplyErrored { hook } => {
                    running.remove(&hook.resource.addr);
                    context.warn(format!("{} {} failed", hook.action, hook.resource.addr));
                    failed.insert(hook.resource.addr, hook.action);
                }
                _ => return,
            }
            if !running.is_empty() {
                context.status(listed(
                    running.iter().map(|(address, verb)| format!("{verb} {address}")),
                ));
            }
        };
        let Err(TofuError { command, diagnostics }) = tofu.apply(&file, follow).await else {
            return folder::remove(&file);
        };
        if diagnostics.iter().any(Diagnostic::says_stale) {
            folder::remove(&file)?;
            return Err(stale("the state has changed since"));
        }

        // These two only collect the secrets that an error may quote, so their own failures are ignored.
        let _ = tofu.show(&file).await;
        let _ = tofu.state().await;
        folder::remove(&file)?;
        // If someone else made or removed a resource meanwhile, a new plan can finish the job.
        let was_overtaken =
            |it: &Diagnostic| match it.address.as_ref().and_then(|it| failed.get(it)) {
                Some(verb) if verb == "create" => it.says_exists(),
                Some(_) => it.says_not_found(),
                None => false,
            };
        let is_outdated = diagnostics.iter().all(was_overtaken) && self.may_replan(name).await;
        let mut failure = Failure::from(TofuError { command, diagnostics });
        failure.message = tofu.secrets.scrub(&failure.message);
        if is_outdated {
            failure.kind = FailureKind::Outdated;
        }
        Err(failure)
    }

    async fn settle(&self, id: &ClusterId, context: &StepContext) -> Result<Option<Live>, Failure> {
        let folder = &self.open(&id.folder_name())?;
        let look = |_| async move {
            match self.observer.cluster(folder, id).await? {
                Some(live) if !live.is_at_rest() => {
                    context.status(format!("the cluster is {}", live.status));
                    Ok(None)
                }
                settled => Ok(Some(settled)),
            }
        };
        Pace::slowing_to(LONGEST_PAUSE).poll(look).await
    }

    /// Tofu calls an apply complete whatever shape the cluster is in.
    async fn check(
        &self,
        id: &ClusterId,
        pools: &[(String, u32)],
        deadline: Instant,
        context: &StepContext,
    ) -> Result<(), Failure> {
        let look = |_| async move {
            let live = self.settle(id, context).await?;
            let live = live.ok_or_else(|| unhealthy(&["it is gone".to_owned()]))?;
            let declared = || pools.iter().filter_map(|(name, _)| live.pool(name));
            let issues: Vec<String> =
                live.issues.iter().chain(declared().flat_map(|it| &it.issues)).cloned().collect();
            if !issues.is_empty() {
                return Err(unhealthy(&issues));
            }
            if matches!(id, ClusterId::Aks { .. }) && !pools.is_empty() {
                let look = || observe::check_nodes(&live, pools);
                return await_nodes(look, deadline, context).await.map(Some);
            }
            let Some(pool) = declared().find(|pool| pool.is_changing) else { return Ok(Some(())) };
            let reason = format!("the cloud is still updating node pool {}", pool.name);
            if Instant::now() >= deadline {
                return Err(unchecked(&reason));
            }
            context.status(reason);
            Ok(None)
        };
        Pace::slowing_to(LONGEST_PAUSE).poll(look).await
    }
}

fn deadline(follows_write: bool) -> Instant {
    Instant::now() + if follows_write { NODE_GRACE } else { Duration::ZERO }
}

fn unhealthy(issues: &[String]) -> Failure {
    Failure::new(format!("the cluster is not healthy: {}", issues.join("; ")))
        .hint("Remove the cause, then run this again.")
}

fn unchecked(reason: &str) -> Failure {
    Failure::unverified(format!("nodes were not checked: {reason}"))
        .hint("Run this again when they can be, or pass --allow-unverified.")
}

/// `look` gives what is wrong with the nodes, or why that is unknown.
async fn await_nodes<F: Future<Output = Result<Vec<String>, String>>>(
    look: impl Fn() -> F,
    deadline: Instant,
    context: &StepContext,
) -> Result<(), Failure> {
    let look = &look;
    let check = |_| async move {
        let issues = look().await.map_err(|reason| unchecked(&reason))?;
        if issues.is_empty() {
            return Ok(Some(()));
        }
        if Instant::now() >= deadline {
            return Err(unhealthy(&issues));
        }
        context.status(issues.join("; "));
        Ok(None)
    };
    Pace::slowing_to(LONGEST_PAUSE).poll(check).await
}
