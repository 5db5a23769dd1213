//! The loop, with two made-up kinds over a map in memory. Nothing in the session is particular to
//! the real ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use keelctl_kind::{
    Described, Kind, Links, NamedResource, PlanOptions, Planned, Product, Request, Settings,
    Source, Work,
};
use keelctl_manifest::{Document, Problem, Problems};
use keelctl_plan::{
    Action, Address, Change, Consent, Draft, Failure, Impact, Input, Operation, Outputs, Plan,
    PlanError, StepContext, Target,
};
use serde::Deserialize;

use crate::engines::register;
use crate::{Applied, Error, Manifests, Operator, Session};

thread_local! {
    /// Each thing that exists, with the ID of the thing that it was made from.
    static CLOUD: RefCell<BTreeMap<String, String>> = RefCell::default();
}

#[derive(Clone, Deserialize, schemars::JsonSchema)]
struct Thing {
    name: String,
    needs: Option<String>,
    /// A mistake for the planner or the step to make.
    bug: Option<String>,
    #[serde(skip)]
    sort: String,
}

impl Described for Thing {
    fn address(&self) -> Address {
        Address::new(&self.sort, &self.name)
    }

    fn region(&self) -> Option<&str> {
        Some("here")
    }

    fn document(&self) -> Option<&Document> {
        None
    }

    fn is_on_aws(&self) -> bool {
        false
    }

    fn links(&self, _: &str) -> Links {
        let (name, logical_id, resource_type) = (self.name.clone(), String::new(), String::new());
        Links {
            makes: vec![NamedResource { logical_id, resource_type, name }],
            reads: self.needs.iter().cloned().map(Source::Stack).collect(),
            provides: vec![Source::Stack(self.name.clone())],
            ..Links::default()
        }
    }
}

#[derive(Debug)]
struct Make {
    name: String,
    from: Input,
    is_lost: bool,
}

impl Operation for Make {
    fn impact(&self) -> Impact {
        Impact::Writes
    }
}

impl Work for Make {
    fn product(&self) -> Option<Product<'_>> {
        Some(Product {
            source: Source::Stack(self.name.clone()),
            is_new: true,
            template: "",
            edited_launch_templates: &[],
        })
    }
}

fn exists(name: &str) -> bool {
    CLOUD.with_borrow(|cloud| cloud.contains_key(name))
}

fn plan_thing(thing: &Thing, request: &Request) -> Result<Plan<Make>, PlanError> {
    let mut draft = Draft::new(thing.target(&Settings::default()));
    if exists(&thing.name) {
        return Ok(draft.finish());
    }
    let (from, after) = match &thing.needs {
        None => (Input::Known(String::new()), None),
        Some(name) if exists(name) => (Input::Known(format!("id-{name}")), None),
        Some(name) => {
            let source = Source::Stack(name.clone());
            let maker = request.upstream.iter().find(|it| it.product.source == source);
            let missing = || PlanError::Files(Problem::new("it is not there").missing(name).into());
            let step = maker.ok_or_else(missing)?.step.clone();
            (Input::Output { step: step.clone(), name: "id".into() }, Some(step))
        }
    };
    let bug = thing.bug.as_deref();
    let op = Make { name: thing.name.clone(), from, is_lost: bug == Some("lostWrite") };
    if bug == Some("unshownWrite") {
        draft.check("make", after, op);
    } else {
        let shown = draft.show(Change::new(thing.address(), Action::Create));
        draft.step(shown, "make", after, op);
    }
    Ok(draft.finish())
}

struct Toy<const IS_EARLY: bool>;

impl<const IS_EARLY: bool> Kind for Toy<IS_EARLY> {
    const TYPE: keelctl_manifest::DocumentType = keelctl_manifest::DocumentType {
        api_version: "toy/v1",
        kind: if IS_EARLY { "Early" } else { "Late" },
    };
    type Schema = Thing;
    type Document = Thing;
    type Op = Make;
    type Status = keelctl_stack::StackStatus;

    fn read(documents: Vec<Document>, _: &Settings, problems: &mut Problems) -> Vec<Thing> {
        let sort = Self::TYPE.kind.to_lowercase();
        documents
            .iter()
            .map(|it| Thing { sort: sort.clone(), ..it.read(problems).unwrap() })
            .collect()
    }

    async fn plan(
        &self,
        things: &[Thing],
        request: &Request<'_>,
    ) -> Result<Planned<Make>, PlanError> {
        let mut planned = Planned::default();
        for thing in things {
            planned.add(thing.target(&Settings::default()), plan_thing(thing, request));
        }
        Ok(planned)
    }

    async fn run(&self, _: &Target, op: &Make, context: &StepContext) -> Result<Outputs, Failure> {
        let from = context.resolve(&op.from)?;
        CLOUD.with_borrow_mut(|cloud| cloud.extend((!op.is_lost).then(|| (op.name.clone(), from))));
        Ok([("id".to_owned(), format!("id-{}", op.name))].into())
    }

    async fn plan_destroy(
        &self,
        _: &[Thing],
        _: &[&dyn Described],
    ) -> Result<Plan<Make>, PlanError> {
        unreachable!()
    }

    async fn status(&self, _: &[Thing]) -> Result<Vec<Self::Status>, PlanError> {
        unreachable!()
    }

    async fn render(&self, _: &[Thing]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        unreachable!()
    }
}

/// Keeps each plan that it is shown, on one line.
struct Reviewer(Vec<String>);

impl Operator for Reviewer {
    async fn review(&mut self, plan: &crate::Plan) -> Result<Consent, Error> {
        let changes = plan.changes().map(|it| format!("{:?} {}", it.action, it.address));
        self.0.push(keelctl_plan::listed(changes));
        Ok(Consent::default())
    }
}

async fn apply(documents: &[&str]) -> (Result<Applied, Error>, Vec<String>) {
    CLOUD.take();
    let text: String =
        documents.iter().map(|it| format!("---\n{{apiVersion: toy/v1, {it}}}\n")).collect();
    let kinds = vec![
        register(|_| Toy::<true>, |it| &mut it.stacks),
        register(|_| Toy::<false>, |it| &mut it.stacks),
    ];
    let manifests = Manifests::parse_as(&kinds, "toys", &text, &Settings::default()).unwrap();
    let (session, mut reviewer) = (Session::new(Settings::default()), Reviewer(Vec::new()));
    (session.apply(&manifests, &PlanOptions::default(), &mut reviewer).await, reviewer.0)
}

#[tokio::test]
async fn a_step_takes_the_output_of_an_earlier_kind_in_the_same_plan() {
    let (result, plans) = apply(&["kind: Late, name: b, needs: a", "kind: Early, name: a"]).await;
    assert!(result.unwrap().changed);
    assert_eq!(plans, ["Create early/a, Create late/b"]);
    assert_eq!(CLOUD.take()["b"], "id-a");
}

#[tokio::test]
async fn a_document_waits_for_a_later_kind_and_so_does_what_needs_it() {
    let documents =
        ["kind: Early, name: b, needs: a", "kind: Late, name: a", "kind: Late, name: c, needs: b"];
    let (result, plans) = apply(&documents).await;
    assert!(result.unwrap().changed);
    assert_eq!(
        plans,
        ["Wait late/c, Create late/a, Wait early/b", "Create early/b, Create late/c"]
    );
    let cloud = CLOUD.take();
    assert_eq!([&cloud["b"], &cloud["c"]], ["id-a", "id-b"]);
}

#[tokio::test]
async fn a_name_that_no_document_makes_is_a_fault_in_the_files() {
    let (result, plans) = apply(&["kind: Early, name: b, needs: a-2", "kind: Late, name: a"]).await;
    assert!(matches!(result, Err(Error::Files(_))));
    assert!(plans.is_empty() && CLOUD.take().is_empty());
}

#[tokio::test]
async fn a_plan_with_a_write_that_it_does_not_show_is_neither_shown_nor_run() {
    let (result, plans) =
        apply(&["kind: Early, name: a", "kind: Late, name: b, bug: unshownWrite"]).await;
    assert!(
        result.unwrap_err().to_string().contains("late/b (here): make` writes, but belongs to no")
    );
    assert!(plans.is_empty() && CLOUD.take().is_empty());
}

#[tokio::test]
async fn a_step_that_reports_success_and_changes_nothing_is_found_out() {
    let (result, _) = apply(&["kind: Early, name: a, bug: lostWrite"]).await;
    assert!(matches!(result, Err(Error::NotConverged(rest)) if rest.has_changes()));
}

#[test]
fn a_cluster_of_another_cloud_is_not_counted_among_what_goes_from_the_aws_account() {
    let text = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: a, region: eu-west-1}\n---\n";
    let text = text.to_owned() + include_str!("../../../examples/other-clouds/gke.yaml");
    let manifests = Manifests::parse("both", &text, &Settings::default()).unwrap();
    let on_aws: Vec<_> = manifests.described().iter().map(|it| it.is_on_aws()).collect();
    assert_eq!(on_aws, [true, false]);
}
