//! Holding kinds of different types in one list. Each [`Kind`] is written with its own types, and
//! the two traits here are the same methods with those types erased.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::{self, BoxFuture, OptionFuture};
use futures::{FutureExt, TryFutureExt};
use keelctl_eks::NamedGroup;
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
    /// `keelctl scale` or `keelctl drain`, which have none either.
    Group(NamedGroup),
}

/// What an engine is made from, for one run.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) regions: Regions,
    /// With the default region filled in, if the run needs one.
    pub(crate) settings: Settings,
    pub(crate) named: Option<NamedStack>,
    pub(crate) group: Option<NamedGroup>,
    pub(crate) workloads: keelctl_workloads::Workloads,
}

/// One kind and its documents. None of this touches the network.
pub(crate) trait Documents: Any + Send + Sync {
    fn document_type(&self) -> keelctl_manifest::DocumentType;
    fn add_schema(&self, schema: &mut EditorSchema);
    /// The same kind, with these documents in place of its own.
    fn read(
        &self,
        documents: Vec<Document>,
        settings: &Settings,
        problems: &mut Problems,
    ) -> Box<dyn Documents>;
    /// The same kind, with those of its documents that `is_wanted`, given each with its place.
    fn only(&self, is_wanted: &mut dyn FnMut(usize, &dyn Described) -> bool) -> Box<dyn Documents>;
    fn described(&self) -> Vec<&dyn Described>;
    fn engine(&self, scope: Scope) -> Box<dyn Engine>;
}

type Fallible<'a, T> = BoxFuture<'a, Result<T, PlanError>>;

/// Puts one kind's findings into the whole.
type Report = Box<dyn FnOnce(&mut Status) + Send>;

/// One kind's engine, for one run in one account. Documents of another kind count as none.
pub(crate) trait Engine: Send + Sync {
    fn is_destroyed_first(&self) -> bool;
    fn plan<'a>(
        &'a self,
        documents: &'a dyn Documents,
        request: &'a Request<'a>,
    ) -> Fallible<'a, Planned<Arc<dyn Work>>>;
    fn plan_destroy<'a>(
        &'a self,
        documents: &'a dyn Documents,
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
    fn status<'a>(&'a self, documents: &'a dyn Documents) -> Fallible<'a, Report>;
    fn render<'a>(&'a self, documents: &'a dyn Documents) -> Fallible<'a, Vec<(PathBuf, String)>>;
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

    fn read(
        &self,
        documents: Vec<Document>,
        settings: &Settings,
        problems: &mut Problems,
    ) -> Box<dyn Documents> {
        Box::new(Self { documents: K::read(documents, settings, problems), ..*self })
    }

    fn only(&self, is_wanted: &mut dyn FnMut(usize, &dyn Described) -> bool) -> Box<dyn Documents> {
        let wanted = self.documents.iter().enumerate().filter(|(at, it)| is_wanted(*at, *it));
        Box::new(Self { documents: wanted.map(|(_, it)| it.clone()).collect(), ..*self })
    }

    fn described(&self) -> Vec<&dyn Described> {
        self.documents.iter().map(|document| document as _).collect()
    }

    fn engine(&self, scope: Scope) -> Box<dyn Engine> {
        Box::new(Running { kind: (self.new)(scope), statuses: self.statuses })
    }
}

/// The documents, if they are of kind `K`.
fn typed<K: Kind>(documents: &dyn Documents) -> &[K::Document] {
    (documents as &dyn Any).downcast_ref::<Registered<K>>().map_or(&[], |it| &it.documents)
}

struct Running<K: Kind> {
    kind: K,
    statuses: fn(&mut Status) -> &mut Vec<K::Status>,
}

fn erased<W: Work>(plan: Plan<W>) -> Plan<Arc<dyn Work>> {
    plan.map(|work| Arc::new(work) as _)
}

impl<K: Kind> Engine for Running<K> {
    fn is_destroyed_first(&self) -> bool {
        K::IS_DESTROYED_FIRST
    }

    fn plan<'a>(
        &'a self,
        documents: &'a dyn Documents,
        request: &'a Request<'a>,
    ) -> Fallible<'a, Planned<Arc<dyn Work>>> {
        let erase = |Planned { plan, errors }| Planned { plan: erased(plan), errors };
        self.kind.plan(typed::<K>(documents), request).map_ok(erase).boxed()
    }

    fn plan_destroy<'a>(
        &'a self,
        documents: &'a dyn Documents,
        all: &'a [&'a dyn Described],
    ) -> Fallible<'a, Plan<Arc<dyn Work>>> {
        self.kind.plan_destroy(typed::<K>(documents), all).map_ok(erased).boxed()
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

    fn status<'a>(&'a self, documents: &'a dyn Documents) -> Fallible<'a, Report> {
        let list = self.statuses;
        let report =
            move |found| Box::new(move |all: &mut Status| list(all).extend(found)) as Report;
        self.kind.status(typed::<K>(documents)).map_ok(report).boxed()
    }

    fn render<'a>(&'a self, documents: &'a dyn Documents) -> Fallible<'a, Vec<(PathBuf, String)>> {
        self.kind.render(typed::<K>(documents)).boxed()
    }

    fn wind_down(&self) -> BoxFuture<'_, ()> {
        self.kind.wind_down().boxed()
    }
}

/// Every kind's engine, for one run in one account.
pub(crate) struct Engines {
    pub(crate) scope: Scope,
    pub(crate) all: Vec<Box<dyn Engine>>,
}
