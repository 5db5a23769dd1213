//! The tofu or terraform binary, and the formats that it prints.

mod plan;
mod process;
mod secrets;
mod state;
mod stream;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use keelctl_plan::Failure;
pub use keelctl_process::Processes;
use serde::de::DeserializeOwned;

pub use self::plan::{Resource, TofuPlan};
pub use self::secrets::{Secrets, sounds_secret};
pub use self::state::{State, StoredCluster};
pub use self::stream::{Diagnostic, Message, Output, TofuError};

/// How long an interrupted apply may take to save its state.
const SAVING_GRACE: Duration = Duration::from_secs(180);
/// Other commands have only a lock to release.
const READING_GRACE: Duration = Duration::from_secs(15);
const MOST_STDERR_LINES: usize = 12;

/// Runs tofu in one folder, and keeps every secret that it has seen out of its errors.
pub struct Tofu {
    processes: Processes,
    pub binary: PathBuf,
    pub dir: PathBuf,
    /// Every secret seen so far.
    pub secrets: Secrets,
}

impl Tofu {
    pub fn new(processes: &Processes, dir: PathBuf) -> Result<Self, Failure> {
        let binary = process::TOFU.find()?;
        Ok(Self { processes: processes.clone(), binary, dir, secrets: Secrets::default() })
    }

    fn errors(&self, args: &[&str], mut diagnostics: Vec<Diagnostic>) -> TofuError {
        for diagnostic in &mut diagnostics {
            diagnostic.summary = self.secrets.scrub(&diagnostic.summary);
            diagnostic.detail = self.secrets.scrub(&diagnostic.detail);
        }
        let name = self.binary.file_name().unwrap_or_default().to_string_lossy();
        TofuError { command: format!("{name} {}", args.first().unwrap_or(&"")), diagnostics }
    }

    fn error(&self, args: &[&str], summary: String) -> TofuError {
        self.errors(args, vec![Diagnostic { summary, ..Diagnostic::default() }])
    }

    async fn run(
        &self,
        args: &[&str],
        grace: Duration,
        on_line: impl FnMut(String),
    ) -> Result<(), TofuError> {
        let mut all = vec![format!("-chdir={}", self.dir.display())];
        all.extend(args.iter().map(|arg| (*arg).to_owned()));
        let invocation = process::invocation(&self.binary, &all, grace);
        match async { self.processes.run(invocation?, on_line).await }.await {
            Ok(ended) if ended.is_success => Ok(()),
            Ok(ended) => {
                let stderr_text = self.secrets.scrub(&ended.stderr);
                let lines = stderr_text.lines().map(str::trim).filter(|line| !line.is_empty());
                let text = lines.take(MOST_STDERR_LINES).collect::<Vec<_>>().join(" ");
                Err(self.error(
                    args,
                    if text.is_empty() { "it gave no reason".to_owned() } else { text },
                ))
            }
            Err(error) => {
                Err(self.error(args, format!("cannot run {}: {error}", self.binary.display())))
            }
        }
    }

    /// Runs a command with `-json`, and prefers its diagnostics to whatever else it said.
    async fn stream(
        &self,
        args: &[&str],
        grace: Duration,
        mut on: impl FnMut(Message),
    ) -> Result<(), TofuError> {
        let mut diagnostics = Vec::new();
        let read = |line: String| match serde_json::from_str(&line) {
            Ok(Message::Diagnostic { diagnostic }) if diagnostic.severity == "error" => {
                diagnostics.push(diagnostic);
            }
            Ok(message) => on(message),
            Err(_) => {}
        };
        match self.run(args, grace, read).await {
            Err(_) if !diagnostics.is_empty() => Err(self.errors(args, diagnostics)),
            ended => ended,
        }
    }

    /// Runs a command that prints one JSON document, or nothing.
    async fn document<T: DeserializeOwned>(&self, args: &[&str]) -> Result<Option<T>, TofuError> {
        let mut text = String::new();
        self.run(args, READING_GRACE, |line| text += &line).await?;
        // Warnings may come first.
        let Some(document) = text.find('{').and_then(|start| text.get(start..)) else {
            return Ok(None);
        };
        let first = serde_json::Deserializer::from_str(document).into_iter().next().transpose();
        // The parser's own message would quote the document.
        first.map_err(|_| self.error(args, "keelctl cannot read what it printed".to_owned()))
    }

    pub async fn init(&self, options: &[&str]) -> Result<(), TofuError> {
        self.stream(&[&["init", "-json", "-no-color"], options].concat(), READING_GRACE, drop).await
    }

    pub async fn state(&mut self) -> Result<State, TofuError> {
        let state: State =
            self.document(&["state", "pull", "-no-color"]).await?.unwrap_or_default();
        state.add_secrets_to(&mut self.secrets);
        Ok(state)
    }

    pub async fn plan(&mut self, options: &[&str], file: &Path) -> Result<TofuPlan, TofuError> {
        let out = format!("-out={}", file.display());
        self.stream(
            &[&["plan", "-json", "-no-color", &out], options].concat(),
            READING_GRACE,
            drop,
        )
        .await?;
        self.show(file).await
    }

    pub async fn show(&mut self, file: &Path) -> Result<TofuPlan, TofuError> {
        let args = ["show", "-json", "-no-color", &file.to_string_lossy()];
        let plan: Option<TofuPlan> = self.document(&args).await?;
        let mut plan = plan.ok_or_else(|| self.error(&args, "it printed no plan".to_owned()))?;
        plan.share_secrets(&mut self.secrets);
        Ok(plan)
    }

    pub async fn apply(&self, file: &Path, on: impl FnMut(Message)) -> Result<(), TofuError> {
        self.stream(&["apply", "-json", "-no-color", &file.to_string_lossy()], SAVING_GRACE, on)
            .await
    }

    /// The outputs of a configuration that has only data sources.
    pub async fn look_up(&self, options: &[&str]) -> Result<BTreeMap<String, Output>, TofuError> {
        let mut found = BTreeMap::new();
        let args =
            [&["apply", "-json", "-no-color", "-auto-approve", "-backup=-"], options].concat();
        let keep = |message| {
            if let Message::Outputs { outputs } = message {
                found = outputs;
            }
        };
        match self.stream(&args, READING_GRACE, keep).await {
            Ok(()) => Ok(found),
            Err(errors) => {
                Err(TofuError { command: "looking the cluster up".to_owned(), ..errors })
            }
        }
    }

    pub async fn untaint(&self, address: &str) -> Result<(), TofuError> {
        self.run(&["untaint", "-no-color", address], READING_GRACE, drop).await
    }
}
