//! The `Cluster` kind's engine, for the length of one call.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use futures::{StreamExt, TryStreamExt, stream};
use keelctl_cluster::{Cluster, Engine, Op, Options, Status};
use keelctl_plan::{Failure, Plan, PlanError};

use super::Goal;
use crate::{Error, Session};

/// Each cluster that is being read keeps a provider of some hundred megabytes in memory.
const MOST_AT_ONCE: usize = 4;

/// The engine, or why there is none. That matters only to files that have a `Cluster`.
pub(crate) struct Clouds(Result<Engine, Failure>);

/// keelctl's own folder in the user's state folder.
pub(crate) fn state_folder() -> Result<PathBuf, Failure> {
    let folders = etcetera::base_strategy::Xdg::new()
        .map_err(|_| Failure::new("there is no home folder to keep state in"))?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("keelctl"))
}

impl Clouds {
    pub(crate) fn of(session: &Session) -> Self {
        if session.is_sandbox {
            let refusal =
                Failure::refused("--sandbox stands in for AWS alone, and a Cluster is real");
            return Self(Err(refusal.hint("Leave out --sandbox, or the Cluster documents.")));
        }
        let usual = || state_folder().map(|folder| folder.join("clusters"));
        Self(session.settings.state_dir.clone().map_or_else(usual, Ok).map(Engine::new))
    }

    pub(crate) fn engine(&self) -> Result<&Engine, Failure> {
        self.0.as_ref().map_err(Failure::clone)
    }

    pub(crate) async fn plan(
        &self,
        clusters: &[Cluster],
        goal: &Goal,
    ) -> Result<Vec<Plan<Op>>, Error> {
        let mut plans = Vec::new();
        for cluster in clusters {
            let engine = self.engine()?;
            plans.push(async move {
                match goal {
                    Goal::Converge(it) => {
                        engine.plan(cluster, &Options { prune: it.prune, adopt: it.adopt }).await
                    }
                    _ => engine.plan_destroy(cluster).await,
                }
            });
        }
        self.gather(plans).await
    }

    pub(crate) async fn status(&self, clusters: &[Cluster]) -> Result<Vec<Status>, Error> {
        let mut statuses = Vec::new();
        for cluster in clusters {
            statuses.push(self.engine()?.status(cluster));
        }
        self.gather(statuses).await
    }

    async fn gather<T>(
        &self,
        reads: Vec<impl Future<Output = Result<T, PlanError>>>,
    ) -> Result<Vec<T>, Error> {
        let all = stream::iter(reads).buffered(MOST_AT_ONCE).try_collect().await;
        // The first failure drops the other reads, which may hold a backend's lock.
        self.wind_down().await;
        Ok(all?)
    }

    /// Waits for each tofu that was cut off to save its state and end.
    pub(crate) async fn wind_down(&self) {
        if let Ok(engine) = &self.0 {
            engine.wind_down().await;
        }
    }
}
