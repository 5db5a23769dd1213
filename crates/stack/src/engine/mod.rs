//! Observing users' stacks and planning them, put together for the front ends.

mod observe;
mod outside;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use keelctl_aws::StackReason;
use keelctl_kind::Links;
use keelctl_manifest::{FieldPath, Problems};
use keelctl_plan::{Failure, Plan, PlanError, Premise, PremiseKind, StepId, Target};

pub(crate) use self::observe::Engine;
use self::observe::{Known, Purpose, importers, observe};
use self::outside::guard;
use crate::order::Order;
use crate::owner::Object;
use crate::plan::moves::{Edit, mark_twins, taken_names};
use crate::plan::{self, Decided, Intent, Observed, Options, Outside, Planner, Source, Sources};
use crate::{Course, LiveStack, Named, Phase, Preview, Previews, Stack, StackOp, stack_address};

impl Engine<'_> {
    fn order(&self, stacks: &[Stack]) -> Result<Order, PlanError> {
        Order::of(stacks, self.options.region.as_deref())
            .map_err(|problem| PlanError::Files(problem.into()))
    }

    /// Plans making the stacks what their descriptions say.
    pub(crate) async fn plan(
        &self,
        stacks: &[Stack],
        outside: &Outside,
        previews: Previews,
    ) -> Result<Plan<StackOp>, PlanError> {
        let order = self.order(stacks)?;
        let known = self.find(stacks).await?;
        let mut observed = self.observe_all(stacks, &known, Purpose::Converge).await?;
        let order = order.with_weak_links(self.links(stacks, &observed).await?);
        let usable = known.iter().filter(|(_, live)| Course::of(Some(live)) == Course::Update);
        let settled =
            usable.map(|(key, live)| (key.clone(), Source::Settled(live.outputs.clone())));
        let changing =
            outside.iter().map(|(key, step)| (key.clone(), Source::Changing(step.clone(), None)));
        let mut sources = Sources {
            stacks: settled.chain(changing).collect(),
            secret: self.secret_outputs(stacks, &observed).await?,
            ..Sources::default()
        };
        let refusals = taken_names(&self.edits(stacks, &observed));
        let is_refused = refusals.iter().any(|it| !it.is_empty());

        let mut plan = Plan { premises: self.source_premises(stacks, &known), ..Plan::default() };
        let mut decided = vec![Decided::default(); stacks.len()];
        let (mut problems, mut failure) = (self.missing_dependencies(stacks, &known), None);
        for level in &order.levels {
            let mut intents = Vec::new();
            for &index in level {
                let (stack, region) = (&stacks[index], self.region_of(&stacks[index]));
                let earlier = || order.needs[index].iter().map(|other| &decided[*other]);
                let reads = match outside.is_empty() {
                    true => Vec::new(),
                    false => stack.reads(&stack.evaluated(Some(region)), region),
                };
                let links = Links { reads, ..Links::default() };
                // Those stacks' exports are named after them.
                let read = outside.iter().filter(|((there, name), _)| {
                    there == region
                        && links.reads_from(&[keelctl_kind::Source::Prefix(name.clone())])
                });
                let needs = Decided {
                    done: earlier()
                        .flat_map(|it| &it.done)
                        .chain(read.map(|(_, step)| step))
                        .cloned()
                        .collect(),
                    open: earlier().find_map(|it| it.open.clone()),
                };
                match (Planner {
                    stack,
                    region,
                    seen: &observed[index],
                    options: self.options,
                    refusals: &refusals[index],
                    needs,
                    can_replan: previews == Previews::Keep,
                })
                .intend(&sources)
                {
                    Ok(intent) => intents.push((index, intent)),
                    Err(problem) => {
                        problems.push(problem);
                        decided[index].open = Some(stack.name().to_owned());
                    }
                }
            }
            // With a fault known, there will be no plan, and so nothing to ask about.
            let is_moot = problems.has_errors() || failure.is_some() || is_refused;
            let previews = if is_moot { Previews::None } else { previews };
            let questions: Vec<_> =
                intents.iter_mut().map(|(_, intent)| self.ask(intent, previews)).collect();
            let answers = join_all(questions).await;
            for ((index, intent), answer) in intents.into_iter().zip(answers) {
                let preview = answer.unwrap_or_else(|error| {
                    failure.get_or_insert(error);
                    None
                });
                let (part, outcome) = self.decide(intent, preview, &mut sources).await;
                plan.absorb(part);
                decided[index] = outcome;
            }
        }

        mark_twins(&self.edits(stacks, &observed), &mut plan.sections);
        let guarded = self.guard_updates((stacks, &mut observed), &order, &mut plan.sections).await;
        let error = if problems.has_errors() {
            Some(PlanError::Files(problems))
        } else {
            failure.or(guarded.err()).map(PlanError::Cloud)
        };
        let Some(error) = error else { return Ok(plan) };
        for step in &plan.steps {
            self.regions.discard(&step.target.region, step.op.deployment()).await;
        }
        Err(error)
    }

    fn edits<'s>(&'s self, stacks: &'s [Stack], observed: &'s [Observed]) -> Vec<Edit<'s>> {
        let edit = |(stack, seen): (&'s Stack, &'s Observed)| Edit {
            stack: stack.name(),
            region: self.region_of(stack),
            before: &seen.before,
            after: if stack.is_suspended { &seen.before } else { &seen.after },
        };
        stacks.iter().zip(observed).map(edit).collect()
    }

    async fn ask(
        &self,
        intent: &mut Intent<'_>,
        previews: Previews,
    ) -> Result<Option<Preview>, Failure> {
        let (api, follows_changes) =
            (self.regions.get(intent.region()).await, intent.follows_changes());
        let Some(deployment) = intent.question(previews == Previews::Verify) else {
            return Ok(None);
        };
        if !follows_changes {
            return api.preview(deployment, previews).await;
        }
        let previews = if previews == Previews::Keep { Previews::Discard } else { previews };
        // What it reads may be one of the things that are about to be made.
        let is_early = |failure: &Failure| StackReason(&failure.message).lacks_value();
        api.preview(deployment, previews)
            .await
            .or_else(|failure| if is_early(&failure) { Ok(None) } else { Err(failure) })
    }

    /// Binds a plan to the stacks that its parameters were read from.
    fn source_premises(&self, stacks: &[Stack], known: &Known) -> Vec<Premise> {
        let read = stacks.iter().flat_map(|stack| {
            stack.sources().map(move |(_, from)| {
                (from.region.as_deref().unwrap_or(self.region_of(stack)), &from.stack_name)
            })
        });
        let premise = |(region, name): (&str, &String)| Premise {
            kind: PremiseKind::Stack,
            target: Target { address: stack_address(name), region: region.to_owned() },
            name: name.clone(),
            revision: known.get(&(region.to_owned(), name.clone())).and_then(LiveStack::revision),
        };
        let own: BTreeSet<_> =
            stacks.iter().map(|stack| (self.region_of(stack), stack.name())).collect();
        read.collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|(region, name)| !own.contains(&(*region, name.as_str())))
            .map(premise)
            .collect()
    }

    /// A change set that lists only idle nested stacks is executable, yet no step will use it.
    async fn decide(
        &self,
        mut intent: Intent<'_>,
        preview: Option<Preview>,
        sources: &mut Sources,
    ) -> (Plan<StackOp>, Decided) {
        let api = self.regions.get(intent.region()).await;
        let kept =
            intent.question(false).filter(|deployment| deployment.prepared.is_some()).cloned();
        let (plan, decided) = intent.decide(preview, sources);
        if let Some(unused) =
            kept.filter(|_| plan.steps.iter().all(|step| step.op.deployment().is_none()))
        {
            let _ = api.discard(&unused).await;
        }
        (plan, decided)
    }

    /// A `dependsOn` that names no document here must name one whose stack is deployed.
    fn missing_dependencies(&self, stacks: &[Stack], known: &Known) -> Problems {
        let deployed = known
            .values()
            .filter(|live| live.status.phase() == Phase::Stable)
            .filter_map(Object::of);
        let mut objects: BTreeMap<String, Vec<Object>> = BTreeMap::new();
        for object in stacks.iter().filter_map(|stack| stack.object.clone()).chain(deployed) {
            objects.entry(object.name.clone()).or_default().push(object);
        }
        let mut problems = Problems::default();
        for stack in stacks.iter().filter(|stack| !stack.is_suspended) {
            for (index, wanted) in stack.depends_on.iter().enumerate() {
                if !objects
                    .get(&wanted.name)
                    .into_iter()
                    .flatten()
                    .any(|object| object.matches(wanted))
                {
                    let message = format!(
                        "{wanted} is neither in these files nor deployed in {}",
                        self.region_of(stack)
                    );
                    let problem =
                        stack.problem(&FieldPath::dotted("spec.dependsOn").index(index), message);
                    problems.push(problem.help("dependsOn takes a document's metadata.name. Add its manifest, or apply that first."));
                }
            }
        }
        problems
    }

    /// Plans deleting the stacks, each after those that need it.
    pub(crate) async fn plan_destroy(&self, stacks: &[Stack]) -> Result<Plan<StackOp>, PlanError> {
        let order = self.order(stacks)?;
        let observed = self.observe_all(stacks, &self.find(stacks).await?, Purpose::Remove).await?;
        let going = stacks.iter().enumerate().filter(|(_, stack)| !stack.is_suspended);
        let going: BTreeMap<_, _> =
            going.map(|(index, stack)| ((self.region_of(stack), stack.name()), index)).collect();
        let owners = going.iter().map(|((region, _), index)| (*region, &observed[*index]));
        let users = self.users(owners.collect()).await?;
        let mut reads = Vec::new();
        for (stack, seen) in stacks.iter().zip(&observed) {
            let region = self.region_of(stack);
            let users = users.get(region).map(Vec::as_slice).unwrap_or_default();
            reads
                .push(async move { importers(&self.regions.get(region).await, seen, users).await });
        }
        let importers = join_all(reads).await;
        // CloudFormation holds a stack to its importers, so those links come before any other.
        let mut links = Vec::new();
        for ((region, _), index) in &going {
            let importing =
                importers[*index].iter().filter_map(|it| going.get(&(*region, it.as_str())));
            links.extend(importing.map(|importer| (*importer, *index)));
        }
        for ((region, _), index) in &going {
            let Observed { live: Some(live), resources, .. } = &observed[*index] else { continue };
            let needing =
                users.get(*region).into_iter().flatten().filter(|it| it.needs(live, resources));
            links.extend(
                needing.filter_map(|it| Some((*going.get(&(*region, &*it.name))?, *index))),
            );
        }
        let order = order.with_weak_links(links);

        let mut plan = Plan::default();
        let mut after: Vec<BTreeSet<StepId>> = vec![BTreeSet::new(); stacks.len()];
        let mut is_planned = vec![false; stacks.len()];
        for &index in order.levels.iter().flatten().rev() {
            let (stack, region) = (&stacks[index], self.region_of(&stacks[index]));
            let goes_first = |name: &&String| {
                going.get(&(region, name.as_str())).is_some_and(|other| is_planned[*other])
            };
            let staying: Vec<String> =
                importers[index].iter().filter(|name| !goes_first(name)).cloned().collect();
            let nothing = Observed::default();
            let seen = if stack.is_suspended { &nothing } else { &observed[index] };
            let options = Options {
                role: stack.role.clone().or(self.options.role.clone()),
                ..self.options.clone()
            };
            let mut part = plan::delete(
                (stack.name(), region),
                stack.object.as_ref(),
                (seen, &staying),
                &options,
                after[index].iter().cloned().collect(),
            );
            for section in &mut part.sections {
                guard(section, seen, &users, |name| !going.contains_key(&(region, name)));
                if stack.is_suspended {
                    section.notice(&section.target.address.clone(), "suspended; left alone");
                }
            }
            let done = part
                .steps
                .last()
                .map_or_else(|| after[index].clone(), |step| [step.id.clone()].into());
            order.needs[index]
                .iter()
                .for_each(|needed| after[*needed].extend(done.iter().cloned()));
            is_planned[index] = true;
            plan.absorb(part);
        }
        Ok(plan)
    }

    /// Plans what a verb asks of the stack that it names.
    pub(crate) async fn plan_named(
        &self,
        name: &str,
        verb: &Named,
    ) -> Result<Plan<StackOp>, Failure> {
        let region = self.options.region.as_deref().unwrap_or_default();
        let api = self.regions.get(region).await;
        let seen = observe(&api, api.describe(name).await?, Purpose::Remove, false).await?;
        if !matches!(verb, Named::Delete { .. }) {
            return verb.plan((name, region), (&seen, &[]), self.options);
        }
        let users = self.users(vec![(region, &seen)]).await?;
        let here = users.get(region).map(Vec::as_slice).unwrap_or_default();
        let importers = importers(&api, &seen, here).await;
        let mut plan = verb.plan((name, region), (&seen, &importers), self.options)?;
        plan.sections.iter_mut().for_each(|section| guard(section, &seen, &users, |_| true));
        Ok(plan)
    }
}
