//! Everything that users see. Results go to stdout; progress, warnings and errors to stderr.

mod errors;
mod fleet;
mod intent;
mod line_diff;
mod lines;
mod plan_json;
mod plan_markdown;
mod plan_text;
pub mod stacks;
mod status;
mod steps;
mod table;
mod text;
mod tree;

use std::io::{ErrorKind, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use keelctl_manifest::Problems;
use keelctl_plan::{Consent, Progress, count};
use serde_json::{Map, Value, json};

pub use self::fleet::Fleet;
pub use self::intent::Intent;
pub use self::status::status;
use self::text::{duration, safe, safe_lines, to_stderr};
use super::args::Format;
use super::exit::Exit;
use crate::{Applied, Error, Plan};

/// The version of every JSON result.
const FORMAT_VERSION: u32 = 1;

/// A command's results. As text they are written as they come; as JSON, in one document at the end.
pub struct Output {
    format: Format,
    /// Progress lines count from here, through all environments and rounds.
    began: Instant,
    state: Mutex<State>,
    step_warnings: Arc<Mutex<Vec<Value>>>,
}

#[derive(Default)]
struct State {
    json: Map<String, Value>,
    /// Whether stdout holds a document of another format, such as a kubeconfig.
    is_taken: bool,
    has_shown_plan: bool,
    /// The errors of single environments, and the exit that they come to.
    failures: Vec<Value>,
    exit: Option<Exit>,
    write_error: Option<std::io::Error>,
}

fn is_live_terminal() -> bool {
    console::Term::stderr().is_term() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            began: Instant::now(),
            state: Mutex::default(),
            step_warnings: Arc::default(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, text: &str) {
        let mut stdout = std::io::stdout().lock();
        let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
        // A reader that has seen enough, such as `head`, is no failure.
        if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            self.state().write_error = Some(error);
        }
    }

    /// A result in both formats. Lists in `json` are appended to those of earlier results.
    pub fn result(&self, text: &str, json: Value) {
        if !self.is_json() {
            return self.write(text);
        }
        let mut state = self.state();
        for (key, value) in json.as_object().cloned().unwrap_or_default() {
            match (state.json.get_mut(&key), value) {
                (Some(Value::Array(earlier)), Value::Array(more)) => earlier.extend(more),
                (_, value) => drop(state.json.insert(key, value)),
            }
        }
    }

    /// A line of the text result.
    pub fn line(&self, text: &str) {
        self.result(&format!("{}\n", safe(text)), Value::Null);
    }

    /// A result that has a format of its own.
    pub fn document(&self, text: &str) {
        self.state().is_taken = true;
        self.write(text);
    }

    pub fn say(&self, text: &str) {
        to_stderr(&format!("{}\n", safe_lines(text)));
    }

    pub fn prompt(&self, question: &str) {
        to_stderr(&format!("\n{}", safe_lines(question)));
    }

    pub fn warn(&self, text: &str) {
        to_stderr(&errors::warning(text));
    }

    pub fn warnings(&self, problems: &Problems) {
        to_stderr(&errors::problems(problems));
        self.result("", json!({"warnings": problems.iter().collect::<Vec<_>>()}));
    }

    pub fn plan(&self, plan: &Plan, intent: Intent, consent: &Consent) {
        let mut text = match self.format {
            Format::Markdown => plan_markdown::render(plan, intent, consent),
            _ => plan_text::render(plan, intent, consent),
        };
        if std::mem::replace(&mut self.state().has_shown_plan, true) {
            text = format!("\n{}", text.replace("No changes.", "No further changes."));
        }
        self.result(&text, plan_json::render(plan));
    }

    /// Whoever is about to be asked must have seen the plan, wherever stdout goes.
    pub fn repeat_plan_if_unseen(&self, plan: &Plan, intent: Intent, consent: &Consent) {
        if self.is_json() || !console::Term::stdout().is_term() {
            to_stderr(&plan_text::render(plan, intent, consent));
        }
    }

    pub fn converged(&self, intent: Intent, applied: &Applied, elapsed: Duration) {
        let verb = if intent == Intent::Destroy { "Destroyed" } else { "Applied" };
        let (elapsed, unmade) = (duration(elapsed), count(applied.unverified.len(), "check"));
        let text = match (applied.changed, applied.unverified.is_empty()) {
            (true, true) => format!("\n{verb} and verified in {elapsed}.\n"),
            (true, false) => format!("\n{verb} in {elapsed}, with {unmade} not made.\n"),
            (false, _) => String::new(),
        };
        self.result(&text, json!({"changed": applied.changed, "unverified": applied.unverified}));
    }

    /// How each of several environments ended. One with no result did not start.
    pub fn rolled_out<'a>(
        &self,
        intent: Intent,
        results: impl Iterator<Item = (&'a str, &'a Option<Result<Applied, ()>>)>,
        elapsed: Duration,
    ) {
        let done = if intent == Intent::Destroy { "destroyed" } else { "applied" };
        let (mut all, mut is_whole) = (Applied::default(), true);
        let (mut rows, mut entries) = (Vec::new(), Vec::new());
        for (name, result) in results {
            let (word, text) = match result {
                Some(Ok(applied)) if applied.changed => (done, done),
                Some(Ok(_)) => ("unchanged", "no changes"),
                Some(Err(())) => ("failed", "failed"),
                None => ("skipped", "not started, since one before it failed"),
            };
            is_whole &= matches!(result, Some(Ok(_)));
            for applied in result.iter().flatten() {
                all.changed |= applied.changed;
                all.unverified.extend(applied.unverified.iter().map(|it| format!("{name}: {it}")));
            }
            rows.push((vec![format!("{name}:"), text.to_owned()], Vec::new()));
            entries.push(json!({"name": name, "result": word}));
        }
        let text = if all.changed || !is_whole {
            format!("\n{}", table::table(&rows, ""))
        } else {
            String::new()
        };
        self.result(&text, json!({"environments": entries, "changed": all.changed}));
        if is_whole {
            self.converged(intent, &all, elapsed);
        }
    }

    /// Reports the failure of some of several environments. The command's exit becomes the worst of these.
    pub fn failed(&self, environments: &[&str], error: &Error) {
        let noun = if environments.len() == 1 { "environment" } else { "environments" };
        to_stderr(&format!(
            "\nIn {noun} {}:\n{}",
            safe(&environments.join(", ")),
            errors::render(error)
        ));
        let mut state = self.state();
        for name in environments {
            let entries = errors::to_json(error).as_array().cloned().unwrap_or_default();
            state.failures.extend(entries.into_iter().map(|mut entry| {
                entry["environment"] = json!(name);
                entry
            }));
        }
        state.exit = Some(state.exit.unwrap_or(Exit::Done).worse(Exit::of(error)));
    }

    /// A live tree on a terminal, and plain lines elsewhere. Environments that run at once share
    /// the screen, so they get lines too.
    pub fn progress(&self, environment: Option<&str>) -> Arc<dyn Progress> {
        let display: Arc<dyn Progress> = if is_live_terminal() && environment.is_none() {
            Arc::new(tree::Tree::default())
        } else {
            Arc::new(lines::Lines::new(self.began, environment))
        };
        Arc::new(steps::Recorded { display, warnings: self.step_warnings.clone() })
    }

    /// Shows on a terminal that something is going on, until dropped.
    pub fn spinner(&self, message: &'static str) -> ProgressBar {
        if !is_live_terminal() {
            return ProgressBar::hidden();
        }
        let spinner = ProgressBar::new_spinner()
            .with_style(ProgressStyle::default_spinner())
            .with_message(message);
        spinner.enable_steady_tick(Duration::from_millis(100));
        spinner.with_finish(ProgressFinish::AndClear)
    }

    /// Reports how the command ended.
    pub fn finish(&self, result: Result<Exit, Error>) -> Exit {
        let of_environments = self.state().exit;
        let exit = of_environments.unwrap_or(result.as_ref().map_or_else(Exit::of, |exit| *exit));
        if let Err(error) = &result {
            to_stderr(&errors::render(error));
        }
        if self.is_json() && !self.state().is_taken {
            self.result("", json!({"warnings": *self.step_warnings.lock().unwrap_or_else(PoisonError::into_inner)}));
            let mut document =
                Map::from_iter([("formatVersion".to_owned(), FORMAT_VERSION.into())]);
            document.append(&mut self.state().json);
            document.extend(result.as_ref().err().map(errors::details_json).unwrap_or_default());
            let errors = match std::mem::take(&mut self.state().failures) {
                none if none.is_empty() => result.as_ref().err().map_or(json!([]), errors::to_json),
                failures => failures.into(),
            };
            document.insert("errors".to_owned(), errors);
            self.write(&format!("{:#}\n", Value::Object(document)));
        }
        match self.state().write_error.take() {
            Some(error) if result.is_ok() => {
                to_stderr(&errors::render(&Error::new(format!(
                    "cannot write the result: {error}"
                ))));
                Exit::Error
            }
            _ => exit,
        }
    }
}
