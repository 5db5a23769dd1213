//! Planning users' stacks level by level, with a change set for each update whose text does not tell.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use keelctl_aws::StackReason;
use keelctl_kind::Links;
use keelctl_manifest::{FieldPath, Problems};
use keelctl_plan::{Failure, Plan, PlanError, Premise, PremiseKind, Target};

use super::observe::{Engine, Known, Purpose};
use crate::owner::Object;
use crate::plan::moves::{Edit, mark_twins, taken_names};
use crate::plan::{Observed, PendingPlan, Planner, Prerequisites, Source, Sources, UpstreamStacks};
use crate::{DeployPath, LiveStack, Phase, Preview, Previews, Stack, StackOp, stack_address};

impl Engine<'_> {
    /// Plans making the stacks what their descriptions say.
    pub(crate) async fn plan(
        &self,
        stacks: &[Stack],
        outside: &UpstreamStacks,
        previews: Previews,
    ) -> Result<Plan<StackOp>, PlanError> {
        let order = self.order(stacks)?;
        let known = self.find(stacks).await?;
        let mut observed = self.observe_all(stacks, &known, Purpose::Converge).await?;
        let order = order.with_weak_links(self.links(stacks, &observed).await?);
        let usable =
            known.iter().filter(|(_, live)| DeployPath::of(Some(live)) == DeployPath::Update);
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
        let mut decided = vec![Prerequisites::default(); stacks.len()];
        let (mut problems, mut failure) = (self.missing_dependencies(stacks, &known), None);
        for level in &order.levels {
            let mut pending_plans = Vec::new();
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
                let needs = Prerequisites {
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
                .prepare(&sources)
                {
                    Ok(pending) => pending_plans.push((index, pending)),
                    Err(problem) => {
                        problems.push(problem);
                        decided[index].open = Some(stack.name().to_owned());
                    }
                }
            }
            // With a fault known, there will be no plan, and so nothing to ask about.
            let is_moot = problems.has_errors() || failure.is_some() || is_refused;
            let previews = if is_moot { Previews::None } else { previews };
            let previews_due: Vec<_> =
                pending_plans.iter_mut().map(|(_, pending)| self.ask(pending, previews)).collect();
            let answers = join_all(previews_due).await;
            for ((index, pending), answer) in pending_plans.into_iter().zip(answers) {
                let preview = answer.unwrap_or_else(|error| {
                    failure.get_or_insert(error);
                    None
                });
                let (part, outcome) = self.decide(pending, preview, &mut sources).await;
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
        pending: &mut PendingPlan<'_>,
        previews: Previews,
    ) -> Result<Option<Preview>, Failure> {
        let (api, follows_changes) =
            (self.regions.get(pending.region()).await, pending.follows_changes());
        let Some(deployment) = pending.deployment_to_preview(previews == Previews::Verify) else {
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
        mut pending: PendingPlan<'_>,
        preview: Option<Preview>,
        sources: &mut Sources,
    ) -> (Plan<StackOp>, Prerequisites) {
        let api = self.regions.get(pending.region()).await;
        let kept = pending
            .deployment_to_preview(false)
            .filter(|deployment| deployment.prepared.is_some())
            .cloned();
        let (plan, decided) = pending.decide(preview, sources);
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
}
