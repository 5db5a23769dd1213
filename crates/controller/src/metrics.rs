//! Prometheus metrics, under the names that Flux's dashboards know.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets_range};
use prometheus_client::registry::Registry;

use crate::api::{KIND, Key, StackObject};

/// Names and namespaces hold nothing that would need escaping.
type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    /// Locked for a whole scrape, which refills the gauges.
    registry: Mutex<Registry>,
    conditions: Family<Labels, Gauge>,
    suspended: Family<Labels, Gauge>,
    durations: Family<Labels, Histogram>,
    passes: Family<Labels, Counter>,
    pub(crate) downloads: Counter,
    pub(crate) is_leader: Gauge,
}

fn labels(key: &Key) -> Labels {
    vec![
        ("kind", KIND.to_owned()),
        ("name", key.name.clone()),
        ("namespace", key.namespace.clone()),
    ]
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut it = Self {
            registry: Mutex::default(),
            conditions: Family::default(),
            suspended: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets_range(0.01, 1800.0, 10))
            }),
            passes: Family::default(),
            downloads: Counter::default(),
            is_leader: Gauge::default(),
        };
        let all = it.registry.get_mut().unwrap_or_else(PoisonError::into_inner);
        all.register(
            "gotk_reconcile_condition",
            "Each object's Ready status",
            it.conditions.clone(),
        );
        all.register(
            "gotk_suspend_status",
            "Whether each object is suspended",
            it.suspended.clone(),
        );
        all.register(
            "gotk_reconcile_duration_seconds",
            "How long passes take",
            it.durations.clone(),
        );
        all.register("controller_runtime_reconcile", "Passes, by their result", it.passes.clone());
        all.register("keelctl_artifact_downloads", "Artifacts downloaded", it.downloads.clone());
        all.register(
            "leader_election_master_status",
            "Whether this replica acts",
            it.is_leader.clone(),
        );
        it
    }

    pub(crate) fn record_pass(&self, key: &Key, took: Duration, has_failed: bool) {
        self.durations.get_or_create(&labels(key)).observe(took.as_secs_f64());
        let result = if has_failed { "error" } else { "success" };
        let labels = vec![("controller", KIND.to_lowercase()), ("result", result.to_owned())];
        self.passes.get_or_create(&labels).inc();
    }

    pub(crate) fn forget(&self, key: &Key) {
        self.durations.remove(&labels(key));
    }

    /// The OpenMetrics text. A standby reports no object, so that none is counted twice.
    pub(crate) fn scrape(&self, objects: &[Arc<StackObject>]) -> String {
        let registry = self.registry.lock().unwrap_or_else(PoisonError::into_inner);
        self.conditions.clear();
        self.suspended.clear();
        for object in objects.iter().filter(|_| self.is_leader.get() == 1) {
            let labels = labels(&Key::of(&**object));
            self.suspended.get_or_create(&labels).set(object.is_suspended().into());
            let ready = object.status.ready().map_or("Unknown", |ready| &ready.status);
            for status in ["True", "False", "Unknown"] {
                let more = vec![("type", "Ready".to_owned()), ("status", status.to_owned())];
                let labels = [labels.clone(), more].concat();
                self.conditions.get_or_create(&labels).set((status == ready).into());
            }
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
