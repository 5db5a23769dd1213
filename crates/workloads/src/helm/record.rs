//! Helm's records of a release: one Secret for each revision. Reading them takes no `helm`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::Failure;
use kube::ResourceExt;
use kube::api::{Api, ListParams, Patch, PatchParams, PostParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kube::Kube;
use crate::object::Object;

/// The labels that keelctl has Helm put on a record. Helm hands them on to the next revision,
/// whoever makes that.
pub mod label {
    /// The version of this set of labels. It makes the release ours.
    pub const FORMAT: &str = "keelctl/format";
    /// The revision that keelctl made. A later one is someone else's.
    pub const REVISION: &str = "keelctl/revision";
    /// `Chart::fingerprint`.
    pub const CHART: &str = "keelctl/chart";
    /// An `Origin`.
    pub const ORIGIN: &str = "keelctl/origin";
    /// Hashes of the keys whose values came from a secret.
    pub const HIDDEN: &str = "keelctl/hidden";
}

const DATA_KEY: &str = "release";
const MOST_BYTES: u64 = 256 << 20;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    /// Whether a `helm` is at work on it, or was killed at it.
    pub fn is_unfinished(self) -> bool {
        !matches!(self, Self::Deployed | Self::Superseded | Self::Failed | Self::Uninstalled)
    }
}

/// One revision. It has no `Debug`, since values may be secret.
#[derive(Clone, Default)]
pub struct Revision {
    pub number: u32,
    pub status: Status,
    pub labels: Labels,
    pub chart: String,
    pub version: String,
    /// Those that were given, without the chart's own.
    pub values: Value,
    pub objects: Vec<Object>,
    /// Those in the chart's `crds` folder.
    pub crds: Vec<Object>,
    /// Each with the phase of its last run.
    pub hooks: Vec<(Object, String)>,
    pub is_applied_server_side: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    version: u32,
    info: StoredInfo,
    chart: StoredChart,
    config: Option<serde_json::Map<String, Value>>,
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
    apply_method: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredInfo {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredChart {
    metadata: ChartMetadata,
    files: Option<Vec<StoredFile>>,
}

/// What a `Chart.yaml` says.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ChartMetadata {
    pub name: String,
    pub version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredFile {
    name: String,
    data: Option<ByteString>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredHook {
    manifest: String,
    last_run: StoredRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredRun {
    phase: String,
}

fn unpack<T: serde::de::DeserializeOwned>(secret: &Secret) -> Option<T> {
    let packed = BASE64_STANDARD.decode(&secret.data.as_ref()?.get(DATA_KEY)?.0).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(&packed[..]).take(MOST_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn pack(record: &Value) -> Option<ByteString> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(record.to_string().as_bytes()).ok()?;
    Some(ByteString(BASE64_STANDARD.encode(packed.finish().ok()?).into_bytes()))
}

fn unreadable(secret: &Secret) -> String {
    format!("Helm's record {} cannot be read", secret.name_any())
}

impl Revision {
    fn read(secret: &Secret, namespace: &str) -> Result<Self, Failure> {
        let stored: Stored = unpack(secret).ok_or_else(|| Failure::new(unreadable(secret)))?;
        let (mut crds, mut hooks) = (Vec::new(), Vec::new());
        for file in stored.chart.files.iter().flatten().filter(|it| it.name.starts_with("crds/")) {
            let text = file.data.as_ref().map(|it| String::from_utf8_lossy(&it.0));
            // The folder may hold a README too.
            crds.extend(Object::all_in(&text.unwrap_or_default(), namespace).unwrap_or_default());
        }
        for hook in stored.hooks.iter().flatten() {
            let objects = Object::all_in(&hook.manifest, namespace)?;
            hooks.extend(objects.into_iter().map(|it| (it, hook.last_run.phase.clone())));
        }
        Ok(Self {
            number: stored.version,
            status: stored.info.status,
            labels: secret.labels().clone(),
            chart: stored.chart.metadata.name,
            version: stored.chart.metadata.version,
            values: stored.config.unwrap_or_default().into(),
            objects: Object::all_in(&stored.manifest, namespace)?,
            crds,
            hooks,
            is_applied_server_side: stored.apply_method == "ssa",
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn was_made_by_keelctl(&self) -> bool {
        self.label(label::REVISION) == Some(&self.number.to_string())
    }
}

/// The revisions of one release that bear on what is in the cluster.
#[derive(Clone, Default)]
pub struct History {
    pub latest: Revision,
    /// Those before it, back to the last that was deployed, if the latest is not.
    pub earlier: Vec<Revision>,
    /// Whether keelctl installed or adopted it.
    pub is_ours: bool,
    /// Whether any revision was ever deployed.
    pub was_deployed: bool,
}

/// What a step expects to find: the latest revision's number and status, if there is one.
pub type Premise = Option<(u32, Status)>;

impl History {
    pub fn premise(history: Option<&Self>) -> Premise {
        history.map(|it| (it.latest.number, it.latest.status))
    }

    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        std::iter::once(&self.latest).chain(&self.earlier)
    }

    /// The revision that is deployed, or else the latest.
    pub fn current(&self) -> &Revision {
        self.revisions().find(|it| it.status == Status::Deployed).unwrap_or(&self.latest)
    }

    /// Every object that one of the revisions may have put into the cluster, in its latest form.
    pub fn objects(&self) -> Vec<&Object> {
        let mut seen = BTreeSet::new();
        self.revisions().flat_map(|it| &it.objects).filter(|it| seen.insert(&it.id)).collect()
    }

    /// Whether the next revision is an install, and so runs the hooks of one.
    pub fn needs_install(&self) -> bool {
        !self.was_deployed
            || matches!(self.latest.status, Status::Uninstalling | Status::Uninstalled)
    }
}

/// The records of one release.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub kube: &'a Kube,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The namespace and labels of each record that has `labels`, the latest revisions first.
pub async fn list_records(
    kube: &Kube,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<(String, Labels)>, ApiError> {
    let params = &ListParams::default().labels(&format!("owner=helm,{labels}"));
    let list = |api: ClusterApi| async move {
        let secrets: Api<Secret> = match namespace {
            Some(namespace) => Api::namespaced(api.client(), namespace),
            None => Api::all(api.client()),
        };
        Ok(secrets.list_metadata(params).await?.items)
    };
    let found = kube.host.with_retries(list).await?;
    let mut records: Vec<_> =
        found.iter().map(|it| (it.namespace().unwrap_or_default(), it.labels().clone())).collect();
    records.sort_by_key(|(_, labels)| std::cmp::Reverse(number_in(labels)));
    Ok(records)
}

fn number_in(labels: &Labels) -> u32 {
    labels.get("version").and_then(|it| it.parse().ok()).unwrap_or_default()
}

impl Records<'_> {
    fn secret_name(self, revision: u32) -> String {
        format!("sh.helm.release.v1.{}.v{revision}", self.name)
    }

    fn secrets(self, api: &ClusterApi) -> Api<Secret> {
        Api::namespaced(api.client(), self.namespace)
    }

    pub async fn history(self) -> Result<Option<History>, Failure> {
        let selector = format!("name={}", self.name);
        let records = list_records(self.kube, Some(self.namespace), &selector).await?;
        let mut revisions = Vec::new();
        for (_, labels) in &records {
            let name = &self.secret_name(number_in(labels));
            let get = |api: ClusterApi| async move { Ok(self.secrets(&api).get_opt(name).await?) };
            let Some(secret) = self.kube.host.with_retries(get).await? else { continue };
            let mut revision = Revision::read(&secret, self.namespace)?;
            self.kube.settle(&mut revision.objects).await?;
            let status = revision.status;
            revisions.push(revision);
            if matches!(status, Status::Deployed | Status::Superseded | Status::Uninstalled) {
                break;
            }
        }
        let was_live = |status: &String| status == "deployed" || status == "superseded";
        let mut revisions = revisions.into_iter();
        Ok(revisions.next().map(|latest| History {
            latest,
            earlier: revisions.collect(),
            is_ours: records.iter().any(|(_, labels)| labels.contains_key(label::FORMAT)),
            was_deployed: records.iter().any(|(_, it)| it.get("status").is_some_and(was_live)),
        }))
    }

    /// Adds labels to a revision, which makes no new one.
    pub async fn label(self, revision: u32, labels: &Labels) -> Result<(), ApiError> {
        let name = &self.secret_name(revision);
        let patch = &Patch::Merge(json!({"metadata": {"labels": labels}}));
        let send = |api: ClusterApi| async move {
            Ok(self.secrets(&api).patch(name, &PatchParams::default(), patch).await.map(drop)?)
        };
        self.kube.host.with_retries(send).await
    }

    /// Marks an unfinished revision as failed, as Helm would have. Until then Helm refuses the release.
    pub async fn mark_failed(self, revision: u32) -> Result<(), ApiError> {
        let name = &self.secret_name(revision);
        let edit = |api: ClusterApi| async move {
            let mut secret = self.secrets(&api).get(name).await?;
            let record = unpack::<Value>(&secret).filter(|it| it["info"].is_object());
            let data = record.and_then(|mut record| {
                record["info"]["status"] = json!(Status::Failed);
                record["info"]["description"] =
                    "Interrupted, and marked as failed by keelctl".into();
                pack(&record)
            });
            let data = data.ok_or_else(|| ApiError::Refused(unreadable(&secret)))?;
            secret.data = Some([(DATA_KEY.to_owned(), data)].into());
            secret.labels_mut().insert("status".to_owned(), keelctl_plan::word(Status::Failed));
            Ok(self.secrets(&api).replace(name, &PostParams::default(), &secret).await.map(drop)?)
        };
        self.kube.host.with_retries(edit).await
    }
}
