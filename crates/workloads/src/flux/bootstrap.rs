//! Running `flux bootstrap`, and the record that says whether it came to its end.

use std::path::PathBuf;
use std::time::Duration;

use keelctl_eks::FluxBootstrap;
use keelctl_nodes::ApiError;
use keelctl_plan::{Address, Failure, Secrets, StepContext, digest};
use keelctl_process::{Invocation, Processes, Program};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::process::Command;

use crate::host::scratch;
use crate::kube::Kube;
use crate::lease::exclusively;
use crate::object::{Object, ObjectId};

pub const FLUX: Program = Program {
    variable: "KEELCTL_FLUX",
    names: &["flux"],
    missing: "`gitops.flux` needs Flux's command line, and `flux` is not on PATH",
    hint: "Install it (`brew install fluxcd/tap/flux`, or see https://fluxcd.io/flux/installation/), \
           or name its binary in KEELCTL_FLUX. `--exclude` with this address leaves it out.",
};
const RECORD: (&str, &str) = ("kube-system", "keelctl-flux");
const GRACE: Duration = Duration::from_secs(5);
const MOST_ERROR_LINES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Begun,
    Done,
}

/// The data of a ConfigMap.
#[derive(Serialize, Deserialize)]
pub struct Record {
    format: String,
    pub phase: Phase,
    /// A hash of the provider and the flags that are no secret.
    pub flags: String,
}

pub fn fingerprint(section: &FluxBootstrap) -> String {
    let flags = section.flags.iter().filter(|(flag, _)| FluxBootstrap::is_plain(flag));
    digest([&section.provider].into_iter().chain(flags.flat_map(|(flag, value)| [flag, value])), 16)
}

impl Record {
    fn id() -> ObjectId {
        ObjectId::new("", "ConfigMap", RECORD.0, RECORD.1)
    }

    /// One of a later format counts as none, and Flux itself then says whether it is there.
    pub async fn read(kube: &Kube) -> Result<Option<Self>, ApiError> {
        let found = kube.get(&Self::id()).await?;
        let record = found.and_then(|it| Self::deserialize(&it["data"]).ok());
        Ok(record.filter(|it| it.format == "1"))
    }

    async fn write(kube: &Kube, phase: Phase, section: &FluxBootstrap) -> Result<(), ApiError> {
        let data = Self { format: "1".to_owned(), phase, flags: fingerprint(section) };
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": RECORD.1}, "data": data});
        kube.apply(&Object { id: Self::id(), body }).await.map(drop)
    }
}

pub struct Bootstrap {
    pub address: Address,
    pub binary: PathBuf,
    pub section: FluxBootstrap,
}

impl Bootstrap {
    pub async fn run(
        &self,
        kube: &Kube,
        processes: &Processes,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let work = async {
            Record::write(kube, Phase::Begun, &self.section).await?;
            step.status("running flux bootstrap");
            self.invoke(kube, processes).await?;
            Ok(Record::write(kube, Phase::Done, &self.section).await?)
        };
        exclusively(&kube.host, &self.address, step, Box::pin(work)).await
    }

    async fn invoke(&self, kube: &Kube, processes: &Processes) -> Result<(), Failure> {
        let FluxBootstrap { provider, flags, .. } = &self.section;
        let (scratch, mut command) = (scratch()?, Command::new(&self.binary));
        let folder = scratch.path().to_owned();
        command
            .args(["bootstrap", provider])
            .env("KUBECONFIG", kube.host.write_kubeconfig(&folder).await?);
        command.env("KUBECACHEDIR", folder.join("cache")).env("GIT_TERMINAL_PROMPT", "0");
        for (flag, value) in flags {
            match (provider.as_str(), flag.as_str()) {
                ("git", "password") => command.env("GIT_PASSWORD", value),
                _ => command.arg(format!("--{flag}={value}")),
            };
        }
        // Nobody is there to confirm that the deploy key was added.
        if provider == "git" && !flags.contains_key("silent") {
            command.arg("--silent");
        }
        let invocation =
            Invocation { command, input: Vec::new(), scratch: Some(scratch), grace: GRACE };
        let ended = kube.host.renewing_token(&folder, processes.run(invocation, drop)).await;
        let ended = ended
            .map_err(|it| Failure::new(format!("cannot run {}: {it}", self.binary.display())))?;
        if ended.is_success {
            return Ok(());
        }
        let lines: Vec<_> =
            ended.stderr.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        let mut text = lines[lines.len().saturating_sub(MOST_ERROR_LINES)..].join("\n");
        Secrets::new(self.section.secrets()).hide(&mut text);
        Err(Failure::new(format!("flux bootstrap failed:\n{text}"))
            .hint("Fix the cause and apply again; it carries on where it stopped."))
    }
}
