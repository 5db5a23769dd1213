//! Running the user's `helm`. It sees one cluster, through a kubeconfig of its own, and reads values
//! on standard input. The user's repositories and registry logins still count.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use keelctl_manifest::PlainDocument;
use keelctl_plan::Failure;
use keelctl_process::{Invocation, Processes, Program};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::{Mutex, OnceCell, Semaphore};

use super::chart::{Chart, version_numbers};
use super::record::ChartMetadata;
use crate::host::{Host, scratch};
use crate::kube::Kube;
use crate::object::{Object, annotation};

const HELM: Program = Program {
    variable: "KEELCTL_HELM",
    names: &["helm"],
    missing: "a chart needs Helm, and `helm` is not on PATH",
    hint: "Install Helm 3.17 or later (`brew install helm`, or see https://helm.sh/docs/intro/install/), \
           or name its binary in KEELCTL_HELM. `--exclude` with the release's address leaves it out.",
};
/// The first with `--take-ownership` on every command that keelctl runs.
const OLDEST: [u64; 3] = [3, 17, 0];
/// For it to mark the release as failed.
const GRACE: Duration = Duration::from_secs(10);
/// These would point it at another cluster or another store, or have it print values.
const DROPPED_VARIABLES: [&str; 4] = ["HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "HELM_DEBUG"];
/// Of the commands that only fetch or render. Each takes about 100 MB.
const MOST_AT_ONCE: usize = 6;
const MOST_ERROR_LINES: usize = 12;
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(5 * 60);

/// A chart on this machine.
#[derive(Debug)]
pub struct Package {
    pub path: PathBuf,
    pub metadata: ChartMetadata,
    /// The folder that it was downloaded into, which goes with it.
    pub _download: Option<TempDir>,
}

/// What a chart makes of its values.
#[derive(Clone, Default)]
pub struct Rendered {
    pub objects: Vec<Object>,
    /// Those in `crds` folders, which Helm itself never upgrades.
    pub crds: Vec<Object>,
    pub hooks: Vec<Object>,
}

/// One release's part of a command line.
pub struct Subject<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub package: &'a Package,
    pub values: &'a Value,
}

impl Subject<'_> {
    fn arguments(&self, verb: &str) -> Vec<OsString> {
        let namespace = format!("--namespace={}", self.namespace);
        let words = [verb, self.name].map(OsString::from).into_iter();
        words
            .chain([self.package.path.clone().into(), namespace.into(), "--values=-".into()])
            .collect()
    }
}

/// The `helm` of one run. It fetches each chart once, so an apply installs the one that was planned.
pub struct Helm {
    pub processes: Processes,
    found: OnceCell<(PathBuf, u64)>,
    packages: Mutex<HashMap<Chart, Arc<OnceCell<Arc<Package>>>>>,
    turns: Semaphore,
}

impl Default for Helm {
    fn default() -> Self {
        let (processes, found, packages) = Default::default();
        Self { processes, found, packages, turns: Semaphore::new(MOST_AT_ONCE) }
    }
}

impl Helm {
    /// Its path and major version. It fails if there is none that will do.
    pub async fn find(&self) -> Result<&(PathBuf, u64), Failure> {
        let find = || async {
            let path = HELM.find()?;
            let version = self
                .run_at(&path, words(["version", "--template={{.Version}}"]), None, None)
                .await?;
            match version_numbers(version.trim()).filter(|it| *it >= OLDEST) {
                Some([major, ..]) => Ok((path, major)),
                None => {
                    let message =
                        format!("{} is Helm {}, which is too old", path.display(), version.trim());
                    Err(Failure::new(message).hint(HELM.hint))
                }
            }
        };
        self.found.get_or_try_init(find).await
    }

    pub async fn run(
        &self,
        arguments: Vec<OsString>,
        host: Option<&Host>,
        values: Option<&Value>,
    ) -> Result<String, Failure> {
        self.run_at(&self.find().await?.0, arguments, host, values).await
    }

    async fn run_at(
        &self,
        binary: &Path,
        arguments: Vec<OsString>,
        host: Option<&Host>,
        values: Option<&Value>,
    ) -> Result<String, Failure> {
        let (scratch, mut command) = (scratch()?, Command::new(binary));
        let folder = scratch.path().to_owned();
        let kubeconfig = match host {
            Some(host) => host.write_kubeconfig(&folder).await?,
            None => folder.join("none"),
        };
        for (name, _) in std::env::vars_os() {
            if DROPPED_VARIABLES.iter().any(|it| name.to_string_lossy().starts_with(it)) {
                command.env_remove(name);
            }
        }
        command
            .args(arguments)
            .env("KUBECONFIG", kubeconfig)
            .env("KUBECACHEDIR", folder.join("cache"));
        let input = values.map(as_yaml).unwrap_or_default().into_bytes();
        let invocation = Invocation { command, input, scratch: Some(scratch), grace: GRACE };
        let mut output = String::new();
        let run = self.processes.run(invocation, |line| output += &(line + "\n"));
        let ended = match host {
            Some(host) => host.renewing_token(&folder, run).await,
            None => run.await,
        };
        let ended =
            ended.map_err(|it| Failure::new(format!("cannot run {}: {it}", binary.display())))?;
        if ended.is_success { Ok(output) } else { Err(Failure::new(complaint(&ended.stderr))) }
    }

    pub async fn fetch(&self, chart: &Chart) -> Result<Arc<Package>, Failure> {
        let cell = self.packages.lock().await.entry(chart.clone()).or_default().clone();
        cell.get_or_try_init(|| self.fetch_anew(chart)).await.cloned()
    }

    async fn fetch_anew(&self, chart: &Chart) -> Result<Arc<Package>, Failure> {
        let _turn = self.turns.acquire().await;
        let (path, download) = match chart {
            Chart::Local { path, .. } => (std::path::absolute(path).unwrap_or(path.clone()), None),
            Chart::Remote { reference, repo, version } => {
                let folder = scratch()?;
                let mut arguments = words(["pull", reference, "--destination"]);
                arguments.push(folder.path().into());
                arguments.extend(repo.iter().map(|it| format!("--repo={it}").into()));
                arguments.extend(version.iter().map(|it| format!("--version={it}").into()));
                self.pull(reference, arguments).await?;
                let file = std::fs::read_dir(&folder).ok().and_then(|mut it| it.next()?.ok());
                (file.ok_or_else(|| Failure::new("helm pulled no chart"))?.path(), Some(folder))
            }
        };
        let arguments = words(["show", "chart"]).into_iter().chain([path.clone().into()]);
        let shown = self.run(arguments.collect(), None, None).await?;
        let metadata = PlainDocument::parse("Chart.yaml", &shown).ok().and_then(|mut it| it.pop());
        let metadata = metadata.and_then(|it| serde_json::from_value(it).ok());
        let metadata = metadata.ok_or_else(|| Failure::new("helm shows no Chart.yaml for it"))?;
        Ok(Arc::new(Package { path, metadata, _download: download }))
    }

    async fn pull(&self, reference: &str, mut arguments: Vec<OsString>) -> Result<(), Failure> {
        let pull = |arguments| async {
            let pulled =
                tokio::time::timeout(LONGEST_DOWNLOAD, self.run(arguments, None, None)).await;
            pulled
                .unwrap_or_else(|_| Err(Failure::new("the download did not end within 5 minutes")))
        };
        let registry = reference.strip_prefix("oci://").and_then(|it| it.split([':', '/']).next());
        match pull(arguments.clone()).await {
            // As with docker, a registry on this very machine need not have TLS.
            Err(failure) if matches!(registry, Some("localhost" | "127.0.0.1")) => {
                arguments.push("--plain-http".into());
                pull(arguments).await.map(drop).map_err(|_| failure)
            }
            result => result.map(drop),
        }
    }

    /// Renders a chart, against the cluster if there is one. That fails for a kind whose CRD is yet
    /// to come, or an object that is yet to be adopted; the chart is then only told what the cluster serves.
    pub async fn render(
        &self,
        subject: &Subject<'_>,
        kube: Option<&Kube>,
        is_upgrade: bool,
    ) -> Result<Rendered, Failure> {
        let _turn = self.turns.acquire().await;
        let mut arguments = subject.arguments("template");
        arguments.extend(words(["--include-crds", "--skip-tests", "--take-ownership"]));
        arguments.extend(is_upgrade.then(|| "--is-upgrade".into()));
        let Some(kube) = kube else {
            return Rendered::read(
                &self.run(arguments, None, Some(subject.values)).await?,
                subject,
            );
        };
        let mut on_server = [arguments.clone(), words(["--dry-run=server"])].concat();
        // Without this, Helm 3 gives the chart its own built-in capabilities. Helm 4 refuses it.
        if self.find().await?.1 == 3 {
            on_server.push("--validate".into());
        }
        let (text, refusal) =
            match self.run(on_server, Some(&kube.host), Some(subject.values)).await {
                Ok(text) => (text, None),
                Err(refusal) => {
                    let (version, served) = kube.capabilities().await?;
                    arguments.push(format!("--kube-version={version}").into());
                    arguments.extend(served.iter().map(|it| format!("--api-versions={it}").into()));
                    (self.run(arguments, None, Some(subject.values)).await?, Some(refusal))
                }
            };
        let mut rendered = Rendered::read(&text, subject)?;
        kube.settle(&mut rendered.objects).await?;
        let Some(refusal) = refusal else { return Ok(rendered) };
        for object in &rendered.objects {
            if !kube.serves(object).await? {
                return Ok(rendered);
            }
        }
        Err(refusal)
    }

    /// Runs `helm install` or `helm upgrade`.
    pub async fn deploy(
        &self,
        verb: &str,
        subject: &Subject<'_>,
        flags: Vec<String>,
        host: &Host,
    ) -> Result<(), Failure> {
        let arguments =
            subject.arguments(verb).into_iter().chain(flags.into_iter().map(Into::into));
        self.run(arguments.collect(), Some(host), Some(subject.values)).await.map(drop)
    }
}

pub fn words<const N: usize>(words: [&str; N]) -> Vec<OsString> {
    words.map(OsString::from).into()
}

impl Rendered {
    fn read(text: &str, subject: &Subject) -> Result<Self, Failure> {
        let mut rendered = Self::default();
        for part in format!("\n{text}").split("\n---\n# Source: ") {
            let (source, part) = part.split_once('\n').unwrap_or_default();
            let mut folders =
                source.split('/').skip(1).filter(|it| ["crds", "templates"].contains(it));
            let is_crd_file =
                folders.next() == Some("crds") && !source.contains("/crds/templates/");
            for object in Object::all_in(&format!("{part}\n"), subject.namespace)? {
                match annotation(&object.body, "helm.sh/hook") {
                    _ if is_crd_file => rendered.crds.push(object),
                    Some(_) => rendered.hooks.push(object),
                    None => rendered.objects.push(object),
                }
            }
        }
        Ok(rendered)
    }
}

/// JSON is YAML, but for the characters that YAML takes for line breaks or refuses.
fn as_yaml(values: &Value) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    format!("{values:#}\n").chars().map(escape).collect()
}

/// Its error, without the warnings that come before.
fn complaint(stderr: &str) -> String {
    let error = stderr.find("Error: ").map_or(stderr, |at| &stderr[at + "Error: ".len()..]);
    let lines =
        error.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("Use --debug"));
    match lines.take(MOST_ERROR_LINES).collect::<Vec<_>>().join(" ") {
        text if text.is_empty() => "helm failed, and gave no reason".to_owned(),
        text => format!("helm: {text}"),
    }
}
