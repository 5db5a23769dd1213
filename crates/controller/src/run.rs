//! The life of the process: watch, be elected, act, and hand over.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use keelctl_aws::Connection;
use keelctl_plan::Failure;
use kube::api::ListParams;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::dispatch::Dispatcher;
use crate::kubernetes::explain;
use crate::leader::Leadership;
use crate::shared::{SOURCE_KINDS, Shared};
use crate::source::SourceKey;
use crate::{Settings, server};

const LONGEST_FLUSH: Duration = Duration::from_secs(5);

/// Runs the controller until `stop` resolves. Losing the leadership is a failure.
pub async fn run(
    settings: Settings,
    connection: Connection,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    settings.check()?;
    let shared = Arc::new(Shared::new(settings, connection).await?);
    let dispatcher = Arc::new(Dispatcher::new(shared.clone()));
    let settings = &shared.settings;
    let mut leadership = settings.election.map(|election| {
        let shard = (shared.namespace.as_str(), settings.selector.as_deref());
        Leadership::new(shared.kubernetes.client.clone(), shard, &shared.instance, election)
    });
    let mut background = JoinSet::new();
    server::serve(&shared, &mut background).await?;

    let mut stop = pin!(stop);
    let elected = async {
        check_access(&shared).await?;
        watch(&shared, &dispatcher, &mut background).await;
        if let Some(leadership) = &mut leadership {
            leadership.acquire().await;
        }
        Ok::<(), Failure>(())
    };
    tokio::select! {
        elected = elected => elected?,
        () = &mut stop => return Ok(()),
    }

    tracing::info!(version = env!("CARGO_PKG_VERSION"), region = settings.policy.region, "leading");
    shared.metrics.is_leader.set(1);
    dispatcher.start();
    let acted = async {
        stop.await;
        tracing::info!("stopping; CloudFormation carries on with what it has begun");
        let mut tasks = dispatcher.stop();
        let ended = async { while tasks.join_next().await.is_some() {} };
        if timeout(settings.shutdown_timeout, ended).await.is_err() {
            tracing::warn!("plans under way are cut off; the next leader makes them again");
        }
        tasks.shutdown().await;
        let _ = timeout(LONGEST_FLUSH, shared.events.flush()).await;
    };
    let deposed = async {
        match &mut leadership {
            Some(leadership) => leadership.keep().await,
            None => pending().await,
        }
    };
    tokio::select! {
        () = acted => {}
        failure = deposed => {
            dispatcher.stop().shutdown().await;
            return Err(failure);
        }
    }
    if let Some(leadership) = &leadership {
        leadership.release().await;
    }
    Ok(())
}

/// A missing CRD or permission, or a malformed selector, would otherwise be retried for ever.
async fn check_access(shared: &Shared) -> Result<(), Failure> {
    let selector = shared.settings.selector.clone();
    let params = ListParams { label_selector: selector, ..ListParams::default() }.limit(1);
    let listed = shared.kubernetes.call(shared.objects.api().list(&params)).await;
    listed.map(drop).map_err(|error| {
        let hint = match &error {
            kube::Error::Api(status) if status.code == 400 => "Check --watch-label-selector.",
            kube::Error::Api(status) if status.code == 404 => {
                "Install the CRD: keelctl controller --print-crd | kubectl apply -f -"
            }
            _ => "Check the way to the Kubernetes API, and the service account's roles.",
        };
        Failure::new(format!("cannot list CloudFormationStacks: {}", explain(&error))).hint(hint)
    })
}

/// Starts the watches, and waits for their first listings. A kind of source that the cluster lacks
/// concerns only the objects that name it.
async fn watch(shared: &Arc<Shared>, dispatcher: &Arc<Dispatcher>, tasks: &mut JoinSet<()>) {
    let (all, to) = (shared.clone(), dispatcher.clone());
    tasks.spawn(async move {
        let selector = all.settings.selector.as_deref();
        all.objects.run(selector, |key, before, after| to.object_changed(key, before, after)).await;
    });
    for kind in SOURCE_KINDS {
        let (all, to) = (shared.clone(), dispatcher.clone());
        tasks.spawn(async move {
            let watching = all.sources(kind).run(None, |key, before, after| {
                to.source_changed(&SourceKey { kind, key: key.clone() }, before, after);
            });
            watching.await;
        });
    }
    shared.objects.first_attempt().await;
    for kind in SOURCE_KINDS {
        shared.sources(kind).first_attempt().await;
    }
}
