//! Holding kinds of different types in one list. Each [`Kind`] is written with its own types, and
//! the two traits here are the same methods with those types erased.

use std::any::Any;
use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::{self, BoxFuture, OptionFuture, join_all};
use futures::{FutureExt, TryFutureExt};
use keelctl_kind::{Described, Kind, Lock, PlanOptions, Planned, Request, Settings, Work};
use keelctl_manifest::{Document, EditorSchema, Problems};
use keelctl_plan::{Failure, Outputs, Plan, PlanError, Step, StepContext, Target};
use keelctl_stack::{NamedStack, Regions};

use crate::Status;
use crate::op::Op;

/// What a run is for.
#[derive(Clone, Debug)]
pub enum Goal {
    /// Making the cloud what the documents say.
    Converge(PlanOptions),
    /// Deleting what they describe.
    Destroy,
    /// A verb of `keelctl stack`, which has no documents.
    Named(NamedStack),
}

/// What an engine is made from, for one run.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) regions: Regions,
    /// With the default region filled in, if the run needs one.
    pub(crate) settings: Settings,
    pub(crate) named: Option<NamedStack>,
}

/// One kind and its documents. None of this touches the network.
pub(crate) trait Documents: Any + Send + Sync {
    fn document_type(&self) -> keelctl_manifest::DocumentType;
    fn add_schema(&self, schema: &mut EditorSchema);
    fn read(&mut self, documents: Vec<Document>, settings: &Settings, problems: &mut Problems);
    fn described(&self) -> Vec<&dyn Described>;
    fn engine(&self, scope: Scope) -> Box<dyn Engine + '_>;
}

type Fallible<'a, T> = BoxFuture<'a, Result<T, PlanError>>;

/// One kind's engine and its documents, for one run.
pub(crate) trait Engine: Send + Sync {
    fn described(&self) -> Vec<&dyn Described>;
    fn is_destroyed_first(&self) -> bool;
    /// Plans all its documents but those at the places in `skipped`.
    fn plan<'a>(
        &'a self,
        skipped: &'a [usize],
        request: &'a Request<'a>,
    ) -> Fallible<'a, Planned<Arc<dyn Work>>>;
    fn plan_destroy<'a>(
        &'a self,
        all: &'a [&'a dyn Described],
    ) -> Fallible<'a, Plan<Arc<dyn Work>>>;
    fn run<'a>(
        &'a self,
        step: &'a Step<Op>,
        context: &'a StepContext,
    ) -> BoxFuture<'a, Result<Outputs, Failure>>;
    fn discard<'a>(&'a self, step: &'a Step<Op>) -> BoxFuture<'a, ()>;
    fn lock<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Option<Box<dyn Lock>>, Failure>>;
    fn add_status<'a>(&'a self, status: &'a mut Status) -> Fallible<'a, ()>;
    fn render(&self) -> Fallible<'_, Vec<(PathBuf, String)>>;
    fn wind_down(&self) -> BoxFuture<'_, ()>;
}

pub(crate) struct Registered<K: Kind> {
    pub(crate) documents: Vec<K::Document>,
    new: fn(Scope) -> K,
    statuses: fn(&mut Status) -> &mut Vec<K::Status>,
}

/// A kind with no documents yet, from how its engine is made and where its health is reported.
pub(crate) fn register<K: Kind>(
    new: fn(Scope) -> K,
    statuses: fn(&mut Status) -> &mut Vec<K::Status>,
) -> Box<dyn Documents> {
    Box::new(Registered { documents: Vec::new(), new, statuses })
}

impl<K: Kind> Documents for Registered<K> {
    fn document_type(&self) -> keelctl_manifest::DocumentType {
        K::TYPE
    }

    fn add_schema(&self, schema: &mut EditorSchema) {
        schema.add::<K::Schema>(K::TYPE);
    }

    fn read(&mut self, documents: Vec<Document>, settings: &Settings, problems: &mut Problems) {
        self.documents = K::read(documents, settings, problems);
    }

    fn described(&self) -> Vec<&dyn Described> {
        self.documents.iter().map(|document| document as _).collect()
    }

    fn engine(&self, scope: Scope) -> Box<dyn Engine + '_> {
        Box::new(Running { kind: (self.new)(scope), of: self })
    }
}

struct Running<'a, K: Kind> {
    kind: K,
    of: &'a Registered<K>,
}

fn erased<W: Work>(plan: Plan<W>) -> Plan<Arc<dyn Work>> {
    plan.map(|work| Arc::new(work) as _)
}

impl<K: Kind> Engine for Running<'_, K> {
    fn described(&self) -> Vec<&dyn Described> {
        self.of.described()
    }

    fn is_destroyed_first(&self) -> bool {
        K::IS_DESTROYED_FIRST
    }

    fn plan<'a>(
        &'a self,
        skipped: &'a [usize],
        request: &'a Request<'a>,
    ) -> Fallible<'a, Planned<Arc<dyn Work>>> {
        let mut documents = Cow::from(&self.of.documents);
        skipped.iter().rev().for_each(|at| drop(documents.to_mut().remove(*at)));
        Box::pin(async move {
            let Planned { plan, errors } = self.kind.plan(&documents, request).await?;
            Ok(Planned { plan: erased(plan), errors })
        })
    }

    fn plan_destroy<'a>(
        &'a self,
        all: &'a [&'a dyn Described],
    ) -> Fallible<'a, Plan<Arc<dyn Work>>> {
        self.kind.plan_destroy(&self.of.documents, all).map_ok(erased).boxed()
    }

    fn run<'a>(
        &'a self,
        step: &'a Step<Op>,
        context: &'a StepContext,
    ) -> BoxFuture<'a, Result<Outputs, Failure>> {
        match step.op.get() {
            Some(op) => self.kind.run(&step.target, op, context).boxed(),
            None => {
                future::err(Failure::new(format!("`{}` is no step of {}", step.id, K::TYPE.kind)))
                    .boxed()
            }
        }
    }

    fn discard<'a>(&'a self, step: &'a Step<Op>) -> BoxFuture<'a, ()> {
        let discard = step.op.get().map(|op| self.kind.discard(&step.target, op));
        OptionFuture::from(discard).map(drop).boxed()
    }

    fn lock<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Option<Box<dyn Lock>>, Failure>> {
        self.kind.lock(target).boxed()
    }

    fn add_status<'a>(&'a self, status: &'a mut Status) -> Fallible<'a, ()> {
        self.kind
            .status(&self.of.documents)
            .map_ok(|found| *(self.of.statuses)(status) = found)
            .boxed()
    }

    fn render(&self) -> Fallible<'_, Vec<(PathBuf, String)>> {
        self.kind.render(&self.of.documents).boxed()
    }

    fn wind_down(&self) -> BoxFuture<'_, ()> {
        self.kind.wind_down().boxed()
    }
}

/// Every kind's engine, for one run.
pub(crate) struct Engines<'a> {
    pub(crate) scope: Scope,
    pub(crate) all: Vec<Box<dyn Engine + 'a>>,
}

impl Engines<'_> {
    /// The engine that planned `step`.
    pub(crate) fn of(&self, step: &Step<Op>) -> &dyn Engine {
        &*self.all[step.op.kind]
    }

    /// Removes what planning kept for steps that did not use it.
    pub(crate) async fn discard(&self, plan: &Plan<Op>) {
        join_all(plan.steps.iter().map(|step| self.of(step).discard(step)).collect::<Vec<_>>())
            .await;
    }

    /// Waits for the outside programs that were cut off to end.
    pub(crate) async fn wind_down(&self) {
        join_all(self.all.iter().map(|engine| engine.wind_down()).collect::<Vec<_>>()).await;
    }
}
