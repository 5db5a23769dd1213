//! The health probes and the metrics endpoint.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use keelctl_plan::Failure;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Listen;
use crate::shared::Shared;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn serve(shared: &Arc<Shared>, tasks: &mut JoinSet<()>) -> Result<(), Failure> {
    // A standby is ready too: a rolling update waits for that before it stops the leader.
    let ready = async |State(shared): State<Arc<Shared>>| match shared.objects.is_filled() {
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the objects are not listed yet"),
    };
    let scrape = async |State(shared): State<Arc<Shared>>| {
        ([(CONTENT_TYPE, OPEN_METRICS)], shared.metrics.scrape(&shared.objects.all()))
    };
    let health = Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(ready));
    let metrics = Router::new().route("/metrics", get(scrape));
    for (what, Listen(addresses), routes) in [
        ("health", &shared.settings.health, health),
        ("metrics", &shared.settings.metrics, metrics),
    ] {
        let Some(last) = addresses.last() else { continue };
        let failure = |error| Failure::new(format!("cannot serve {what} on {last}: {error}"));
        let listener = TcpListener::bind(&addresses[..]).await.map_err(failure)?;
        tracing::info!(address = %listener.local_addr().map_err(failure)?, "serving {what}");
        let serving = axum::serve(listener, routes.with_state(shared.clone()));
        tasks.spawn(async { drop(serving.await) });
    }
    Ok(())
}
