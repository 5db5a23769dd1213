//! Events, for Kubernetes and for Flux's notification controller.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use keelctl_plan::with_causes;
use kube::api::{Api, ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use reqwest::{StatusCode, Url};
use serde::Serialize;
use tokio::sync::mpsc;

use crate::NAME;
use crate::api::{GROUP, StackObject};
use crate::kubernetes::{Kubernetes, explain};

/// Events beyond this are dropped, so that a dead receiver costs neither memory nor time.
const QUEUE_LENGTH: usize = 4096;
const POST_TIMEOUT: Duration = Duration::from_secs(5);
/// An object's annotations with this prefix go along with its events.
const FLUX_METADATA: &str = "event.toolkit.fluxcd.io/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Info,
    Error,
}

/// In the shape that the notification controller takes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    involved_object: ObjectReference,
    severity: Severity,
    timestamp: Time,
    message: String,
    reason: String,
    metadata: BTreeMap<String, String>,
    reporting_controller: &'static str,
    reporting_instance: String,
}

pub(crate) struct Events {
    instance: String,
    /// One for each receiver, so that neither holds up the other.
    queues: Vec<mpsc::Sender<Arc<Event>>>,
    undelivered: Arc<AtomicUsize>,
}

impl Events {
    pub(crate) fn start(
        instance: String,
        kubernetes: Kubernetes,
        flux: Option<(reqwest::Client, Url)>,
    ) -> Self {
        let mut events = Self { instance, queues: Vec::new(), undelivered: Arc::default() };
        events.deliver(move |event| record(kubernetes.clone(), event));
        if let Some((http, url)) = flux {
            events.deliver(move |event| post(http.clone(), url.clone(), event));
        }
        events
    }

    fn deliver<F>(&mut self, send: impl Fn(Arc<Event>) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), String>> + Send,
    {
        let (queue, mut events) = mpsc::channel(QUEUE_LENGTH);
        self.queues.push(queue);
        let undelivered = self.undelivered.clone();
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                let sending = send(event);
                if let Err(why) = sending.await {
                    tracing::warn!("cannot send an event: {why}");
                }
                undelivered.fetch_sub(1, Ordering::Relaxed);
            }
        });
    }

    /// Logs it too. `message` must hold no secret.
    pub(crate) fn publish(
        &self,
        object: &StackObject,
        revision: Option<&str>,
        (severity, reason): (Severity, &str),
        message: &str,
    ) {
        match severity {
            Severity::Info => tracing::info!(reason, revision, "{message}"),
            Severity::Error => tracing::error!(reason, revision, "{message}"),
        }
        let mut metadata = object.annotations().clone();
        metadata.retain(|key, _| key.starts_with(FLUX_METADATA));
        metadata.extend(revision.map(|it| (format!("{GROUP}/revision"), it.to_owned())));
        let event = Arc::new(Event {
            involved_object: ObjectReference {
                resource_version: object.resource_version(),
                ..object.object_ref(&())
            },
            severity,
            timestamp: Time(Timestamp::now()),
            message: message.to_owned(),
            reason: reason.to_owned(),
            metadata,
            reporting_controller: NAME,
            reporting_instance: self.instance.clone(),
        });
        for queue in &self.queues {
            match queue.try_reserve() {
                Ok(destination) => {
                    self.undelivered.fetch_add(1, Ordering::Relaxed);
                    destination.send(event.clone());
                }
                Err(_) => tracing::warn!("an event is dropped: its receiver is too far behind"),
            }
        }
    }

    /// Waits until every event is sent or given up on.
    pub(crate) async fn flush(&self) {
        while self.undelivered.load(Ordering::Relaxed) > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// A core Event, since the archived controller's RBAC allows no other.
async fn record(kubernetes: Kubernetes, event: Arc<Event>) -> Result<(), String> {
    let object = &event.involved_object;
    let name = object.name.as_deref().unwrap_or_default();
    let stem = name.get(..200).unwrap_or(name).trim_end_matches(['-', '.']);
    let kind = if event.severity == Severity::Error { "Warning" } else { "Normal" };
    let recorded = core::Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{:x}", event.timestamp.0.as_nanosecond())),
            annotations: Some(event.metadata.clone()),
            ..ObjectMeta::default()
        },
        involved_object: object.clone(),
        type_: Some(kind.to_owned()),
        reason: Some(event.reason.clone()),
        message: Some(event.message.clone()),
        count: Some(1),
        first_timestamp: Some(event.timestamp.clone()),
        last_timestamp: Some(event.timestamp.clone()),
        source: Some(EventSource { component: Some(NAME.to_owned()), host: None }),
        reporting_component: Some(NAME.to_owned()),
        ..core::Event::default()
    };
    let namespace = object.namespace.as_deref().unwrap_or_default();
    let api = Api::<core::Event>::namespaced(kubernetes.client.clone(), namespace);
    let created = kubernetes.call(api.create(&PostParams::default(), &recorded)).await;
    created.map(drop).map_err(|error| explain(&error))
}

async fn post(http: reqwest::Client, url: Url, event: Arc<Event>) -> Result<(), String> {
    let body = serde_json::to_vec(&*event).map_err(|error| error.to_string())?;
    let attempt = || async {
        let request = http.post(url.clone()).header("content-type", "application/json");
        request.body(body.clone()).timeout(POST_TIMEOUT).send().await?.error_for_status()
    };
    let is_passing = |error: &reqwest::Error| error.status().is_none_or(|it| it.is_server_error());
    match attempt.retry(ExponentialBuilder::new()).when(is_passing).await {
        // That is how the notification controller drops a duplicate.
        Err(error) if error.status() == Some(StatusCode::TOO_MANY_REQUESTS) => Ok(()),
        sent => sent.map(drop).map_err(|error| with_causes(&error.without_url())),
    }
}
