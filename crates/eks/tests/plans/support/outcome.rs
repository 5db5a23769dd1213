//! What came of reading and planning a file, and assertions on it.

use std::collections::BTreeMap;
use std::fmt;

use keelctl_eks::Op;
use keelctl_manifest::Problems;
use keelctl_plan::{Plan, Secrets, lint, word};
use serde_json::Value;

use super::file::{file, read};

/// Reads and checks [`file`] of `body`, and plans nothing.
pub fn validate(body: &str) -> Outcome {
    Outcome::of_file(read(&file(body)).1)
}

type Templates = BTreeMap<String, Value>;

#[derive(Clone)]
pub struct Outcome {
    pub problems: Problems,
    /// It is empty if the file has errors.
    pub plan: Plan<Op>,
    /// The template that each stack ends with.
    pub templates: Templates,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}\n{}", self.problems, self.plan.outline()).trim())
    }
}

impl Outcome {
    pub fn of_file(problems: Problems) -> Self {
        Self { problems, plan: Plan::default(), templates: Templates::new() }
    }

    /// Every plan passes through here, and so through the linter.
    pub fn of_planning(
        mut problems: Problems,
        planned: Result<(Templates, Plan<Op>), Problems>,
    ) -> Self {
        let (templates, plan) = planned.unwrap_or_else(|errors| {
            problems.extend(errors);
            Default::default()
        });
        let outcome = Self { problems, plan, templates };
        assert_eq!(lint(&outcome.plan, &Secrets::default()), [], "{outcome}");
        outcome
    }

    pub fn is_refused(&self) -> bool {
        self.plan.refusals().next().is_some()
    }

    /// It has neither an error nor a refusal.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.problems.has_errors() && !self.is_refused(), "{self}");
        self
    }

    /// An error says `text`, and points into the file.
    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        let mut errors =
            self.problems.iter().filter(|it| !it.is_warning() && it.location().is_some());
        let found = errors.any(|it| Problems::from(it.clone()).to_string().contains(text));
        drop(errors);
        assert!(found, "expected the error `{text}`\n{self}");
        self
    }

    /// A refusal says `text`, in its reason or its hint.
    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        let found =
            self.plan.refusals().any(|it| it.reason.contains(text) || it.hint.contains(text));
        assert!(found, "expected the refusal `{text}`\n{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.to_string().contains(text), "expected `{text}`\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.to_string().contains(text), "did not expect `{text}`\n{self}");
        self
    }

    /// The changes of a plan that is not refused, each as `action address` below the cluster.
    #[track_caller]
    pub fn actions(self) -> Vec<String> {
        let plan = self.ok().plan;
        let actions = plan.changes().map(|it| format!("{} {}", word(it.action), it.address));
        actions.map(|action| action.replace("cluster/shop/", "")).collect()
    }
}
