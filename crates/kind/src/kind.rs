//! What a session asks of a kind: of its engine, of its documents, and of its steps.

use std::any::Any;
use std::fmt::Debug;
use std::path::PathBuf;

use futures::future::BoxFuture;
use keelctl_manifest::{Document, Problems};
use keelctl_plan::{Address, Failure, Operation, Outputs, Plan, PlanError, StepContext, Target};
use serde_json::Value;

use crate::{Links, Planned, Product, Request, Settings};

/// The engine for one kind of document. A session makes one for each run, and does all the rest:
/// the order between kinds, the linter, the review, the safety rules, execution and verification.
pub trait Kind: Send + Sync + 'static {
    /// The `apiVersion` and `kind` of its documents.
    const TYPE: keelctl_manifest::DocumentType;
    /// Whether a destroy removes its documents before anything else in their region.
    const IS_DESTROYED_FIRST: bool = false;

    /// A document as it is written, for `keelctl schema`.
    type Schema: schemars::JsonSchema;
    /// A document that has been read and checked.
    type Document: Described + Clone;
    /// What one step does.
    type Op: Work;
    /// One document's health.
    type Status: Send + 'static;

    /// Reads and checks its documents, with no network.
    fn read(
        documents: Vec<Document>,
        settings: &Settings,
        problems: &mut Problems,
    ) -> Vec<Self::Document>;

    /// Observes, and plans making the cloud what `documents` say.
    fn plan(
        &self,
        documents: &[Self::Document],
        request: &Request<'_>,
    ) -> impl Future<Output = Result<Planned<Self::Op>, PlanError>> + Send;

    /// Observes, and plans deleting `documents`. `all` is what the same run deletes in the AWS
    /// account, of every kind.
    fn plan_destroy(
        &self,
        documents: &[Self::Document],
        all: &[&dyn Described],
    ) -> impl Future<Output = Result<Plan<Self::Op>, PlanError>> + Send;

    /// Carries out one step. It decides nothing that the plan did not show, and the future may be
    /// dropped at any await.
    fn run(
        &self,
        target: &Target,
        op: &Self::Op,
        context: &StepContext,
    ) -> impl Future<Output = Result<Outputs, Failure>> + Send;

    /// The health of each document. It only reads.
    fn status(
        &self,
        documents: &[Self::Document],
    ) -> impl Future<Output = Result<Vec<Self::Status>, PlanError>> + Send;

    /// What an apply would send, as relative paths and their contents.
    fn render(
        &self,
        documents: &[Self::Document],
    ) -> impl Future<Output = Result<Vec<(PathBuf, String)>, PlanError>> + Send;

    /// Removes what planning kept for a step that will not run, such as a change set.
    fn discard(&self, _target: &Target, _op: &Self::Op) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Keeps other runs away from a target while its steps run. The failure is `Outdated` if it
    /// first had to wait for one.
    fn lock(
        &self,
        _target: &Target,
    ) -> impl Future<Output = Result<Option<Box<dyn Lock>>, Failure>> + Send {
        async { Ok(None) }
    }

    /// Waits for outside programs to end in good order, after their futures were dropped.
    fn wind_down(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// A document, as the session and other kinds see it.
pub trait Described: Send + Sync + 'static {
    /// Its name in plans.
    fn address(&self) -> Address;

    /// Its region, unless it leaves that to the settings.
    fn region(&self) -> Option<&str>;

    /// What it was read from, unless that was flags or a Kubernetes object.
    fn document(&self) -> Option<&Document>;

    /// The role through which it is reached, if that is of another account.
    fn role(&self) -> Option<&str> {
        None
    }

    /// The names of the outputs that `${stack.NAME.OUTPUT}` can take of it, if its files tell.
    fn outputs(&self) -> Option<Vec<&str>> {
        None
    }

    /// Its address and region.
    fn target(&self, settings: &Settings) -> Target {
        Target { address: self.address(), region: settings.region_or(self.region()).to_owned() }
    }

    /// Whether it is in the run's AWS account. If not, its region only happens to be called like one.
    fn is_on_aws(&self) -> bool {
        true
    }

    /// Whether it is to be left alone.
    fn is_suspended(&self) -> bool {
        false
    }

    /// Its values that must reach no output.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// The other files that it was read from, each with a label. An edit of one makes a saved plan stale.
    fn included_files(&self) -> Vec<(String, &str)> {
        Vec::new()
    }

    /// What ties it to other documents, when it is in `region`.
    fn links(&self, _region: &str) -> Links {
        Links::default()
    }
}

/// A step's operation, as the session and other kinds see it.
pub trait Work: Operation + Any + Debug + Send + Sync {
    /// All that it sends. It waits for any step that makes a thing which this names.
    fn request(&self, _region: &str) -> Value {
        Value::Null
    }

    /// What it deploys, if steps of other kinds can take its outputs.
    fn product(&self) -> Option<Product<'_>> {
        None
    }
}

/// The sole right to change one target.
pub trait Lock: Send {
    /// Keeps it, and returns only if it is lost.
    fn hold(&mut self) -> BoxFuture<'_, Failure>;

    /// Gives it up.
    fn release(self: Box<Self>) -> BoxFuture<'static, ()>;
}
