//! Everything that users see. Results go to stdout; progress, warnings and errors to stderr.

mod errors;
mod lines;
mod plan_json;
mod plan_text;
mod status;
mod steps;
mod text;
mod tree;

use std::io::{ErrorKind, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use keelctl_manifest::Problems;
use keelctl_plan::{Consent, Outcome, Progress};
use serde_json::{Map, Value, json};

pub use self::status::cluster_statuses;
pub use self::text::shell_word;
use self::text::{duration, safe, safe_lines, to_stderr};
use crate::cli::Format;
use crate::engines::{Goal, Plan};
use crate::error::{Error, Exit};

/// The version of every JSON result.
const FORMAT_VERSION: u32 = 1;

/// A command's results. As text they are written as they come; as JSON, in one document at the end.
pub struct Output {
    format: Format,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    json: Map<String, Value>,
    /// Whether stdout holds a document of another format, such as a kubeconfig.
    is_taken: bool,
    write_error: Option<std::io::Error>,
}

fn is_live_terminal() -> bool {
    console::Term::stderr().is_term() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, state: Mutex::default() }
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

    pub fn plan(&self, plan: &Plan, goal: Goal, consent: &Consent) {
        let text = plan_text::render(plan, goal, consent);
        // Whoever is about to be asked must have seen the plan, wherever stdout goes.
        if self.is_json() && is_live_terminal() {
            to_stderr(&text);
        }
        self.result(&text, plan_json::render(plan));
    }

    /// What verification found still to do.
    pub fn leftovers(&self, plan: &Plan, goal: Goal) {
        to_stderr(&format!(
            "\n{}",
            console::strip_ansi_codes(&plan_text::render(plan, goal, &Consent::to(["*"])))
        ));
        self.result("", json!({"remaining": plan_json::render(plan)["changes"]}));
    }

    pub fn outcome(&self, outcome: &Outcome) {
        let failed = outcome.failed.iter().map(|(step, failure)| json!({"step": step, "message": failure.message, "help": failure.hint}));
        self.result("", json!({"failedSteps": failed.collect::<Value>(), "runningSteps": outcome.running, "skippedSteps": outcome.skipped}));
    }

    pub fn converged(&self, goal: Goal, has_written: bool, elapsed: Duration) {
        let verb = if matches!(goal, Goal::Destroy) { "Destroyed" } else { "Applied" };
        let text = if has_written {
            format!("\n{verb} and verified in {}.\n", duration(elapsed))
        } else {
            String::new()
        };
        self.result(&text, json!({"changed": has_written}));
    }

    /// A live tree on a terminal, and plain lines elsewhere.
    pub fn progress(&self) -> Arc<dyn Progress> {
        if is_live_terminal() {
            Arc::new(tree::Tree::default())
        } else {
            Arc::new(lines::Lines::default())
        }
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
        let exit = result.as_ref().map_or_else(Error::exit, |exit| *exit);
        if let Err(error) = &result {
            to_stderr(&errors::render(error));
        }
        if self.is_json() && !self.state().is_taken {
            let mut document =
                Map::from_iter([("formatVersion".to_owned(), FORMAT_VERSION.into())]);
            document.append(&mut self.state().json);
            document.insert(
                "errors".to_owned(),
                result.as_ref().err().map_or(json!([]), errors::to_json),
            );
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
