//! Adds to a plan what keeps its environment's records true, and what left the files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use keelctl_eks::EksKind;
use keelctl_kind::{EnvironmentId, Kind};
use keelctl_plan::{Action, Address, Change, Draft, FieldChange, Section, Shown, StepId, Target};
use keelctl_stack::{LiveStack, StackKind};

use super::left::{self, Left};
use super::record::{self, Place, Record, RecordOp};
use crate::Error;
use crate::accounts::Accounts;
use crate::op::{Graph, Op, Role};
use crate::references::Needs;

/// What a run asks of its environment.
#[derive(Clone, Copy)]
pub(crate) struct Intent<'a> {
    pub(crate) id: &'a EnvironmentId,
    pub(crate) is_destroy: bool,
    pub(crate) prunes: bool,
    pub(crate) adopts: bool,
}

type Records = BTreeMap<Place, BTreeMap<Address, Record>>;

impl Place {
    fn of(role: &Role, region: &str) -> Self {
        Self { region: region.to_owned(), role: role.as_deref().map(str::to_owned) }
    }

    fn role(&self) -> Role {
        self.role.as_deref().map(Arc::from)
    }
}

struct Planner<'a> {
    accounts: &'a Accounts,
    intent: Intent<'a>,
    /// The environment's own region, which has the list of its other places.
    home: Place,
    recorded_places: BTreeSet<Place>,
    records: Records,
    /// The step that adds new places to that list.
    places_step: Option<StepId>,
    /// The steps that remove a record, each with its place.
    forgetting: Vec<(StepId, Place)>,
    graph: &'a mut Graph,
}

/// Gives the role of each thing that it adds to `graph`.
pub(crate) async fn plan(
    accounts: &Accounts,
    intent: Intent<'_>,
    needs: &Needs<'_>,
    graph: &mut Graph,
) -> Result<HashMap<Target, Role>, Error> {
    let on_aws = needs.0.iter().find(|it| it.document.is_on_aws());
    let region = match (accounts.default_region().await, on_aws) {
        _ if accounts.number(&None).is_none() => return Ok(HashMap::new()),
        (Ok(region), _) => region,
        (Err(_), Some(first)) => first.target.region.clone(),
        (Err(error), None) => return Err(error),
    };
    let is_recorded = |kind| [EksKind::TYPE, StackKind::TYPE].contains(&kind);
    let declared =
        needs.0.iter().filter(|it| it.document.document().is_some_and(|it| is_recorded(it.kind())));
    let declared: Vec<_> = declared
        .map(|it| (it, Place::of(&accounts.role_of(it.document), &it.target.region)))
        .collect();
    let home = Place::of(&None, &region);
    let recorded_places =
        record::places(accounts.regions(&None).get(&region).await.aws(), intent.id).await?;
    let own_places: BTreeSet<Place> = declared.iter().map(|(_, place)| place.clone()).collect();
    let all_places = &(&own_places | &recorded_places) | &[home.clone()].into();
    let mut reads = Vec::new();
    for place in &all_places {
        reads.push(async move {
            record::records(accounts.regions(&place.role()).get(&place.region).await.aws()).await
        });
    }
    let records = all_places.iter().cloned().zip(try_join_all(reads).await?).collect();

    let (places_step, forgetting) = Default::default();
    let mut planner = Planner {
        accounts,
        intent,
        home,
        recorded_places,
        records,
        places_step,
        forgetting,
        graph,
    };
    for (node, place) in declared.iter().filter(|(it, _)| !it.document.is_suspended()) {
        planner.declared(&node.target, place, &own_places);
    }
    let in_files = declared.iter().map(|(it, place)| (&it.target, place)).collect();
    let roles = planner.undeclared(needs, &in_files).await?;
    planner.forget_places();
    Ok(roles)
}

impl Planner<'_> {
    fn op(&self, role: &Role, op: RecordOp) -> Op {
        Op {
            kind: self.accounts.place_of_kind(StackKind::TYPE),
            role: role.clone(),
            work: Arc::new(op),
        }
    }

    /// Has `add` make steps for the section at `at`. It is given those that the section has.
    fn edit<T>(
        &mut self,
        at: usize,
        add: impl FnOnce(&Self, &mut Draft<Op>, Vec<StepId>) -> T,
    ) -> T {
        let mut draft = Draft::reopen(self.graph.sections[at].clone());
        let own = self.graph.steps.iter().filter(|it| it.target == *draft.target());
        let own = own.map(|it| it.id.clone()).collect();
        let result = add(self, &mut draft, own);
        let mut edited = draft.finish();
        self.graph.sections[at] = edited.sections.remove(0);
        self.graph.steps.extend(edited.steps);
        result
    }

    /// A stack or cluster of the files. Its record is written before anything else of it, so that no
    /// kill leaves a thing that the environment does not know of.
    fn declared(&mut self, target: &Target, place: &Place, own_places: &BTreeSet<Place>) {
        let Some(at) = self.graph.sections.iter().position(|it| it.target == *target) else {
            return;
        };
        let section = &self.graph.sections[at];
        let own =
            section.changes.iter().find(|it| it.address == target.address).map(|it| it.action);
        let record = self.records.get(place).and_then(|it| it.get(&target.address)).cloned();
        let is_stack = target.address.kind() == "stack";
        let mut premises = self.graph.premises.iter().filter(|it| it.target == *target);
        let revision = premises
            .find(|it| it.name == target.address.name())
            .and_then(|it| it.revision.as_deref());
        let live_id = revision.filter(|_| is_stack).map(LiveStack::id_in);
        let exists = match (is_stack, self.intent.is_destroy) {
            (true, _) => live_id.is_some(),
            (false, true) => !section.changes.is_empty(),
            (false, false) => own != Some(Action::Create),
        };
        let is_current =
            |it: &Record| exists && it.id.as_deref().is_none_or(|id| Some(id) == live_id);
        let is_ours = record.as_ref().is_some_and(|it| it.is_of(self.intent.id));
        let theirs = record.as_ref().filter(|it| !is_ours && is_current(it)).map(Record::owner);
        if let Some(owner) = theirs.as_ref().filter(|_| !self.intent.adopts) {
            let hint = "Give each environment's a name of its own, as with ${var.environment}. To move it here, apply with --adopt.";
            return self.edit(at, |_, draft, _| {
                draft.refuse(&target.address, format!("it belongs to environment {owner}"), hint)
            });
        }
        if !section.refusals.is_empty() || own == Some(Action::Wait) {
            return;
        }
        if self.intent.is_destroy {
            if is_ours {
                self.forget(at, place);
            }
            return;
        }
        let is_made = matches!(own, Some(Action::Create | Action::Replace)) || !exists;
        if is_ours && record.is_some_and(|it| it.id.as_deref() == live_id) && !(is_stack && is_made)
        {
            return;
        }
        let (environment, role) = (self.intent.id.clone(), place.role());
        let new_places = &(own_places - &self.recorded_places) - &[self.home.clone()].into();
        let (first, earlier, places_step) = self.edit(at, |planner, draft, earlier| {
            let shown = own_change(draft);
            match is_ours {
                true if is_made => {}
                true => {
                    draft[shown].notes.push("its ID is recorded for this environment".to_owned())
                }
                false => {
                    let after = format!("{}/{}", environment.project, environment.name);
                    draft[shown].fields.push(FieldChange::new("environment", theirs, after));
                }
            }
            let places_step = new_places.contains(place).then(|| {
                let places = &planner.recorded_places | &new_places;
                let op = RecordOp::SetPlaces {
                    environment: environment.clone(),
                    region: planner.home.region.clone(),
                    places,
                };
                draft.step(
                    shown,
                    "record its region",
                    planner.places_step.clone(),
                    planner.op(&None, op),
                )
            });
            let record = |has_id| {
                let op = RecordOp::Record {
                    thing: target.address.clone(),
                    environment: environment.clone(),
                    has_id,
                };
                planner.op(&role, op)
            };
            let first = draft.step(
                shown,
                "record its environment",
                places_step.clone(),
                record(is_stack && !is_made),
            );
            if is_stack && is_made {
                draft.step(
                    shown,
                    "record its ID",
                    earlier.iter().chain([&first]).cloned(),
                    record(true),
                );
            }
            (first, earlier, places_step)
        });
        self.places_step = places_step.or(self.places_step.take());
        let steps = self.graph.steps.iter_mut().filter(|it| earlier.contains(&it.id));
        for step in steps.filter(|it| !it.after.iter().any(|id| earlier.contains(id))) {
            step.require(first.clone());
        }
    }

    /// Removes the record of the section at `at`, once its other steps are done.
    fn forget(&mut self, at: usize, place: &Place) {
        let step = self.edit(at, |planner, draft, earlier| {
            let shown = own_change(draft);
            if draft[shown].action == Action::Update {
                draft[shown].notes.push("its record for this environment is removed".to_owned());
            }
            let op = planner.op(&place.role(), RecordOp::Forget(draft.target().address.clone()));
            draft.step(shown, "remove its record", earlier, op)
        });
        self.forgetting.push((step, place.clone()));
    }

    /// Lists or prunes what the environment has recorded beside `in_files`.
    async fn undeclared(
        &mut self,
        needs: &Needs<'_>,
        in_files: &BTreeMap<&Target, &Place>,
    ) -> Result<HashMap<Target, Role>, Error> {
        let mut recorded = Vec::new();
        for (place, records) in &self.records {
            for (address, record) in records.iter().filter(|(_, it)| it.is_of(self.intent.id)) {
                let target = Target { address: address.clone(), region: place.region.clone() };
                recorded.extend(
                    (in_files.get(&target) != Some(&place))
                        .then(|| (target, place.clone(), record.clone())),
                );
            }
        }
        let accounts = self.accounts;
        let planned: BTreeSet<&Target> = self.graph.sections.iter().map(|it| &it.target).collect();
        // A document that is not planned may be about to let go of a stack, or may not.
        let is_whole = needs.0.iter().all(|it| planned.contains(&it.target));
        let mut reads = Vec::new();
        for (target, place, record) in &recorded {
            reads.push(async move {
                Left::find(&accounts.regions(&place.role()), target, record).await
            });
        }
        let found = try_join_all(reads).await?;
        // A stack goes last, when those that stay have let go of it.
        let (is_partial, staying) = (
            self.graph.is_partial(),
            Vec::from_iter(self.graph.steps.iter().map(|it| it.id.clone())),
        );
        for ((target, place, record), left) in recorded.iter().zip(found) {
            let at = self.graph.sections.len();
            match left {
                // Its document has moved to another account, and the two cannot be in one plan.
                Left::Gone if in_files.contains_key(target) => {}
                _ if in_files.contains_key(target) => {
                    let account = accounts.number(&place.role()).unwrap_or_default();
                    let message = format!(
                        "the one that this environment deployed in account {account} stays there"
                    );
                    let own = self.graph.sections.iter_mut().filter(|it| it.target == *target);
                    own.for_each(|it| it.notice(&target.address, &message));
                }
                Left::Gone if self.intent.prunes || self.intent.is_destroy => {
                    self.graph.sections.push(Section::new(target.clone()));
                    self.forget(at, place);
                }
                Left::Gone => {}
                Left::Cluster => {
                    let way_out = format!(
                        "`keelctl export {}` writes a file to destroy it with",
                        target.address.name()
                    );
                    self.graph.sections.push(left::listing(target, &way_out));
                }
                Left::Stack(_) if !self.intent.prunes => {
                    self.graph.sections.push(left::listing(target, "`apply --prune` deletes it"));
                }
                Left::Stack(_) if !is_whole => {
                    let way_out = "only a run that plans every document prunes it";
                    self.graph.sections.push(left::listing(target, way_out));
                }
                Left::Stack(live) => {
                    let beside = recorded.iter().filter(|(_, there, _)| there == place);
                    let others = beside.map(|(it, ..)| it.address.name()).collect();
                    let role = place.role();
                    let scope = (&accounts.regions(&role), accounts.settings());
                    let plan =
                        left::prune(scope, (target, &live, record), (&others, needs)).await?;
                    let mut plan =
                        Op::of_kind(accounts.place_of_kind(StackKind::TYPE), &role, plan);
                    for step in &mut plan.steps {
                        step.after.extend(staying.iter().cloned());
                    }
                    let deletes = !plan.steps.is_empty();
                    if is_partial && deletes {
                        plan.steps.clear();
                        plan.sections
                            .iter_mut()
                            .for_each(|it| it.deferral = Some(keelctl_plan::Deferral::Stale));
                    }
                    self.graph.absorb(plan);
                    if deletes && !is_partial {
                        self.forget(at, place);
                    }
                }
            }
        }
        recorded.retain(|(target, ..)| !in_files.contains_key(target));
        Ok(recorded.into_iter().map(|(target, place, _)| (target, place.role())).collect())
    }

    /// Drops from the list the places whose last record this plan removes.
    fn forget_places(&mut self) {
        let is_emptied = |place: &&Place| {
            let records = self.records.get(*place).into_iter().flat_map(BTreeMap::values);
            let going = self.forgetting.iter().filter(|(_, there)| there == *place).count();
            records.filter(|it| it.is_of(self.intent.id)).count() == going
        };
        let emptied: BTreeSet<Place> =
            self.recorded_places.iter().filter(is_emptied).cloned().collect();
        let is_whole = self.accounts.settings().selection().is_everything();
        let last = self
            .forgetting
            .last()
            .and_then(|(id, _)| self.graph.steps.iter().find(|it| it.id == *id));
        let at = last
            .and_then(|step| self.graph.sections.iter().position(|it| it.target == step.target));
        let Some(at) = at.filter(|_| self.intent.is_destroy && is_whole && !emptied.is_empty())
        else {
            return;
        };
        self.edit(at, |planner, draft, _| {
            let (environment, region) = (planner.intent.id.clone(), planner.home.region.clone());
            let op = RecordOp::SetPlaces {
                environment,
                region,
                places: &planner.recorded_places - &emptied,
            };
            let (shown, after) =
                (own_change(draft), planner.forgetting.iter().map(|(id, _)| id.clone()));
            draft.step(shown, "remove the record of its region", after, planner.op(&None, op));
        });
    }
}

/// The change of the thing itself, which is an update if it had none.
fn own_change(draft: &mut Draft<Op>) -> Shown {
    let address = draft.target().address.clone();
    let found = draft.shown().find(|(_, it)| it.address == address).map(|(shown, _)| shown);
    found.unwrap_or_else(|| draft.show(Change::new(address, Action::Update)))
}
