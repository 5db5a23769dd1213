//! Runs the plan that was shown, and checks what came of it.

use std::collections::BTreeMap;
use std::time::Duration;

use keelctl_plan::{Failure, FailureKind, StepContext, listed};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::Engine;
use crate::folder::{self, Stamp};
use crate::observe::{self, Live};
use crate::spec::Site;
use crate::tool::{Diagnostic, Errors, Message};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long nodes may take to turn Ready once AKS calls their pool done.
const NODE_GRACE: Duration = Duration::from_secs(300);

/// One step's work. It holds no secret: tofu's own plan stays in the cluster's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Op(pub(crate) Task);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Task {
    /// Applies the plan of this hash, in a root module that is still set up as it was then.
    Apply {
        folder: String,
        plan: String,
        init: String,
    },
    Untaint {
        site: Site,
    },
    Settle {
        site: Site,
    },
    /// Checks the cluster, and its declared pools, each given with its fewest nodes.
    Check {
        site: Site,
        pools: Vec<(String, u32)>,
        follows_write: bool,
    },
}

impl Engine {
    /// Carries out one step. If the future is dropped, tofu is interrupted and saves its state.
    pub async fn run(&self, op: &Op, context: &StepContext) -> Result<(), Failure> {
        match &op.0 {
            Task::Apply { folder, plan, init } => self.apply(folder, plan, init, context).await,
            Task::Untaint { site } => {
                let folder = self.lock(&site.folder_name()).await?;
                Ok(self.tofu(&folder)?.untaint(site.cluster_resource()).await?)
            }
            Task::Settle { site } => self.settle(site, context).await.map(drop),
            Task::Check { site, pools, follows_write } => {
                let grace = if *follows_write { NODE_GRACE } else { Duration::ZERO };
                self.check(site, pools, grace, context).await
            }
        }
    }

    async fn apply(
        &self,
        name: &str,
        hash: &str,
        init: &str,
        context: &StepContext,
    ) -> Result<(), Failure> {
        let stale =
            |why: &str| Failure::refused(format!("the plan is stale: {why}")).hint("Plan again.");
        let folder = self.lock(name).await?;
        let mut tofu = self.tofu(&folder)?;
        if Stamp::of_init(&tofu.dir).read() != init {
            return Err(stale(
                "it was made in another state folder, or with another module or backend",
            ));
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
        let Err(Errors { command, diagnostics }) = tofu.apply(&file, follow).await else {
            return folder::remove(&file);
        };
        if diagnostics.iter().any(Diagnostic::says_stale) {
            folder::remove(&file)?;
            return Err(stale("the state has changed since"));
        }

        // Both teach which secrets an error may quote. The apply's own failure is the one to tell.
        let _ = tofu.show(&file).await;
        let _ = tofu.state().await;
        folder::remove(&file)?;
        let was_overtaken =
            |it: &Diagnostic| match it.address.as_ref().and_then(|it| failed.get(it)) {
                Some(verb) if verb == "create" => it.says_exists(),
                Some(_) => it.says_not_found(),
                None => false,
            };
        let heals = diagnostics.iter().all(was_overtaken) && self.may_heal(name).await;
        let mut failure = Failure::from(Errors { command, diagnostics });
        failure.message = tofu.secrets.scrub(&failure.message);
        if heals {
            failure.kind = FailureKind::Outdated;
        }
        Err(failure)
    }

    async fn settle(&self, site: &Site, context: &StepContext) -> Result<Option<Live>, Failure> {
        let folder = self.open(&site.folder_name())?;
        let mut pause = FIRST_PAUSE;
        loop {
            match self.observer.cluster(&folder, site).await? {
                Some(live) if !live.is_at_rest() => {
                    context.status(format!("the cluster is {}", live.status))
                }
                settled => return Ok(settled),
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }

    /// Tofu calls an apply complete whatever shape the cluster is in.
    async fn check(
        &self,
        site: &Site,
        pools: &[(String, u32)],
        grace: Duration,
        context: &StepContext,
    ) -> Result<(), Failure> {
        let unhealthy = |issues: Vec<String>| {
            Failure::new(format!("cluster {} is not healthy: {}", site.name(), issues.join("; ")))
                .hint("Remove the cause, then run this again.")
        };
        let live = self
            .settle(site, context)
            .await?
            .ok_or_else(|| unhealthy(vec!["it is gone".to_owned()]))?;
        let declared =
            live.pools.iter().filter(|pool| pools.iter().any(|(name, _)| *name == pool.name));
        let mut issues: Vec<String> =
            live.issues.iter().chain(declared.flat_map(|it| &it.issues)).cloned().collect();
        if let Site::Aks { .. } = site {
            issues.extend(await_nodes(&live, pools, grace, context).await);
        }
        if issues.is_empty() { Ok(()) } else { Err(unhealthy(issues)) }
    }
}

/// What is still wrong with the pools' nodes after `grace`.
async fn await_nodes(
    live: &Live,
    pools: &[(String, u32)],
    grace: Duration,
    context: &StepContext,
) -> Vec<String> {
    let deadline = Instant::now() + grace;
    loop {
        let issues = observe::check_nodes(live, pools).await.unwrap_or_else(|reason| {
            context.warn(format!("nodes were not checked: {reason}"));
            Vec::new()
        });
        if issues.is_empty() || Instant::now() >= deadline {
            return issues;
        }
        context.status(issues.join("; "));
        sleep(LONGEST_PAUSE).await;
    }
}
