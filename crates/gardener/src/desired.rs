//! Works out the Shoot that the files ask for.
//!
//! It starts from the live Shoot, so whatever Gardener or other people set stays. An annotation
//! records what keelctl set, and only that is removed when the files drop it.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_cluster_spec::{Cluster, Gardener, Labels, NodePool, Options, Version, owner};
use keelctl_plan::{Draft, Failure, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::garden::ShootRef;
use crate::op::Op;
use crate::shoot::{Hibernation, Metadata, Named, Object, Shoot, Taint, Worker};

/// The annotation that holds [`Applied`]. Its name has the format's version.
const APPLIED: &str = "keelctl/applied-v1";
const DEFAULT_NETWORK_TYPE: &str = "calico";

/// What keelctl last set, which tells a dropped field from one that someone else added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied {
    pub labels: BTreeSet<String>,
    workers: BTreeMap<String, AppliedWorker>,
    infrastructure_config: Option<String>,
    control_plane_config: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct AppliedWorker {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

impl Applied {
    pub fn of(shoot: &Shoot) -> Result<Self, Failure> {
        let text = shoot.metadata.annotations.get(APPLIED).map_or("{}", String::as_str);
        serde_json::from_str(text).map_err(|error| {
            let name = &shoot.metadata.name;
            Failure::new(format!("cannot read the annotation {APPLIED} of Shoot {name}: {error}"))
                .hint("Remove it. What the files have dropped since the last apply then stays.")
        })
    }
}

/// All that a Shoot's plan depends on.
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    pub gardener: &'a Gardener,
    pub shoot_ref: ShootRef,
    pub live: Option<Shoot>,
}

/// The Shoot as it is to be. What the files omit keeps its live value.
pub fn desired(
    inputs: &Inputs,
    options: &Options,
    draft: &mut Draft<Op>,
) -> Result<Shoot, Failure> {
    let (Inputs { cluster, gardener, shoot_ref, .. }, live) = (inputs, inputs.live.as_ref());
    let mut applied = live.map(Applied::of).transpose()?.unwrap_or_default();
    let mut spec = live.map(|shoot| shoot.spec.clone()).unwrap_or_default();
    let network = cluster.network();
    let set = |field: &mut Option<String>, value: Option<String>| *field = value.or(field.take());

    spec.region = cluster.location().to_owned();
    spec.provider.kind = gardener.provider.clone();
    let version = match &spec.kubernetes.version {
        Some(running) => cluster.upgrade_from(running, draft),
        None => cluster.spec().version.as_ref(),
    };
    set(&mut spec.kubernetes.version, version.map(Version::to_string));
    if live.is_none() {
        spec.cloud_profile = Some(Named { name: gardener.provider.clone() });
        spec.networking.kind = Some(DEFAULT_NETWORK_TYPE.to_owned());
    }
    if let Some(name) = gardener.cloud_profile.clone().filter(|it| Some(it) != spec.profile()) {
        spec.cloud_profile = Some(Named { name });
    }
    if gardener.credentials_binding.is_some() || gardener.secret_binding.is_some() {
        spec.credentials_binding_name = gardener.credentials_binding.clone();
        spec.secret_binding_name = gardener.secret_binding.clone();
    }
    set(&mut spec.networking.kind, gardener.network_type.clone());
    set(&mut spec.networking.nodes, network.node_cidr);
    set(&mut spec.networking.pods, network.pod_cidr);
    set(&mut spec.networking.services, network.service_cidr);
    if let Some(enabled) = gardener.hibernated.filter(|it| *it != spec.is_hibernated()) {
        spec.hibernation = Some(Hibernation { enabled });
    }

    let provider = &mut spec.provider;
    let wanted = gardener.infrastructure_config.as_ref();
    set_config(&mut provider.infrastructure_config, wanted, &mut applied.infrastructure_config);
    let wanted = gardener.control_plane_config.as_ref();
    set_config(&mut provider.control_plane_config, wanted, &mut applied.control_plane_config);

    provider.workers.retain(|Worker { name, .. }| {
        cluster.pool(name).is_some()
            || !cluster.prunes(name, applied.workers.contains_key(name), options, draft)
    });
    for pool in cluster.pools() {
        if !provider.workers.iter().any(|worker| worker.name == pool.name) {
            provider.workers.push(Worker { name: pool.name.clone(), ..Worker::default() });
        }
    }
    for worker in &mut provider.workers {
        if let Some(pool) = cluster.pool(&worker.name) {
            set_worker(worker, pool, applied.workers.entry(pool.name.clone()).or_default());
        }
    }
    applied.workers.retain(|name, _| provider.workers.iter().any(|worker| worker.name == *name));

    let mut labels = cluster.spec().labels.clone().unwrap_or_else(|| {
        let mut kept = live.map(|shoot| shoot.metadata.labels.clone()).unwrap_or_default();
        kept.retain(|key, _| applied.labels.contains(key));
        kept
    });
    applied.labels = labels.keys().cloned().collect();
    labels.extend(owner::label());
    let metadata = Metadata {
        name: shoot_ref.name.clone(),
        namespace: shoot_ref.namespace.clone(),
        labels,
        annotations: Labels::from([(APPLIED.to_owned(), json!(applied).to_string())]),
        ..Metadata::default()
    };
    Ok(Shoot { metadata, spec, ..Shoot::default() })
}

fn set_worker(worker: &mut Worker, pool: &NodePool, applied: &mut AppliedWorker) {
    worker.machine.kind = pool.machine_type.clone();
    (worker.minimum, worker.maximum) = (pool.min_size, pool.max_size);
    if let Some(size) = pool.disk_size_gb {
        worker.volume.get_or_insert_default().size = Some(format!("{size}Gi"));
    }
    if let Some(kind) = &pool.disk_type {
        worker.volume.get_or_insert_default().kind = Some(kind.clone());
    }
    worker.zones = pool.zones.clone().or(worker.zones.take());

    worker.labels.retain(|key, _| !applied.labels.contains(key));
    worker.labels.extend(pool.labels.clone());
    applied.labels = pool.labels.keys().cloned().collect();

    let wanted: Vec<Taint> = (pool.taints.iter())
        .map(|it| Taint {
            key: it.key.clone(),
            value: it.value.clone(),
            effect: format!("{:?}", it.effect),
        })
        .collect();
    let keys: BTreeSet<String> = wanted.iter().map(|taint| taint.key.clone()).collect();
    let is_others =
        |taint: &Taint| !applied.taints.contains(&taint.key) && !keys.contains(&taint.key);
    worker.taints.retain(|taint| wanted.contains(taint) || is_others(taint));
    for taint in wanted {
        if !worker.taints.contains(&taint) {
            worker.taints.push(taint);
        }
    }
    applied.taints = keys;
}

/// Extensions add defaults to their settings, so those stand until the file's own text changes.
fn set_config(config: &mut Option<Object>, wanted: Option<&Object>, applied: &mut Option<String>) {
    let Some(wanted) = wanted else { return };
    let mut sorted = json!(wanted);
    sorted.sort_all_objects();
    let hash = digest([sorted.to_string()], 12);
    let was_edited = applied.as_ref().is_some_and(|applied| *applied != hash);
    if was_edited || !includes(&json!(config), &sorted) {
        *config = Some(wanted.clone());
    }
    *applied = Some(hash);
}

/// Whether `live` has all that `wanted` has, and perhaps more keys.
fn includes(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => {
            wanted.iter().all(|(key, value)| includes(&live[key], value))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| includes(a, b))
        }
        _ => live == wanted,
    }
}
