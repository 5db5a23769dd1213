//! Planning users' stacks level by level, with a change set for each update whose text does not tell.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use keelctl_kind::Links;
use keelctl_manifest::template::Template;
use keelctl_manifest::{FieldPath, Problems};
use keelctl_plan::{Action, Failure, Plan, PlanError, Premise, PremiseKind, Target};

use super::ask::{Throwaways, preview};
use super::observe::{Engine, Known, Purpose};
use crate::evaluate::Scope;
use crate::external_value::Location;
use crate::owner::Object;
use crate::plan::moves::{Edit, mark_twins, taken_names};
use crate::plan::{Observed, PendingPlan, Planner, Prerequisites, Source, Sources, UpstreamStacks};
use crate::{
    DeployPath, LiveStack, Phase, Preview, Previews, Stack, StackOp, stack_address, template_check,
};

impl Engine<'_> {
    /// Plans making the stacks what their descriptions say.
    pub(crate) async fn plan(
        &self,
        stacks: &[Stack],
        outside: &UpstreamStacks,
        (previews, throwaways): (Previews, &Throwaways),
    ) -> Result<Plan<StackOp>, PlanError> {
        let order = self.order(stacks)?;
        let stacks = &*self.packaged(stacks).await?;
        let known = self.find(stacks).await?;
        let mut observed = self.observe_all(stacks, &known, Purpose::Converge).await?;
        self.observe_stages(stacks, &mut observed).await?;
        self.observe_buckets(stacks, &mut observed).await?;
        let order = self.with_releases_first((stacks, &observed), order);
        let order = order.with_weak_links(self.links(stacks, &observed).await?);
        for (index, stack) in stacks.iter().enumerate() {
            let live = observed[index].live.as_ref().filter(|_| observed[index].template.is_some());
            let dropped = live.map(|it| stack.dropped_exports(it, self.region_of(stack)));
            let left = self.importers_left(
                (stacks, &observed),
                &order,
                index,
                dropped.unwrap_or_default(),
            );
            observed[index].left_importers = left.await;
        }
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
        problems.extend(self.check_exports((stacks, &observed), outside).await?);
        observed.iter().for_each(|seen| check_nested(seen, &mut problems));
        let is_alone = stacks.len() == 1 && outside.is_empty();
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
                    changes_resources: earlier().any(|it| it.changes_resources)
                        || read.clone().next().is_some(),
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
            let previews_due: Vec<_> = pending_plans
                .iter_mut()
                .map(|(_, pending)| self.ask(pending, (previews, is_alone), throwaways))
                .collect();
            let answers = join_all(previews_due).await;
            for ((index, pending), answer) in pending_plans.into_iter().zip(answers) {
                let preview = answer.unwrap_or_else(|error| {
                    failure.get_or_insert(error);
                    None
                });
                let (mut part, outcome) = self.decide(pending, preview, &mut sources).await;
                if let Some(section) = part.sections.first_mut() {
                    let risks = (index, std::mem::take(&mut sources.risks));
                    self.guard_exports((stacks, &observed), &order, risks, section).await;
                }
                if let Err(error) = self.note_launch_templates(&observed[index], &mut part).await {
                    failure.get_or_insert(error);
                }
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
        (previews, is_alone): (Previews, bool),
        throwaways: &Throwaways,
    ) -> Result<Option<Preview>, Failure> {
        let api = self.regions.get(pending.region()).await;
        throwaways.check_new(&api, pending, (previews, is_alone)).await?;
        preview(&api, pending, previews).await
    }

    /// Tells the groups that other documents describe which launch templates `part` edits.
    async fn note_launch_templates(
        &self,
        seen: &Observed,
        part: &mut Plan<StackOp>,
    ) -> Result<(), Failure> {
        let (Some(live), Some(section)) = (&seen.live, part.sections.first()) else {
            return Ok(());
        };
        let edits = section.changes.iter().filter(|it| it.action == Action::Update);
        let mut paths: Vec<_> =
            edits.filter_map(|it| it.address.relative_to(&section.target.address)).collect();
        paths.retain(|path| seen.before["Resources"][path]["Type"] == "AWS::EC2::LaunchTemplate");
        if paths.is_empty() {
            return Ok(());
        }
        let mut resources =
            self.regions.get(&section.target.region).await.resources(&live.id).await?;
        resources.retain(|it| paths.contains(&it.logical_id.as_str()));
        for step in &mut part.steps {
            if let StackOp::Deploy(deployment) = &mut step.op {
                deployment.edited_launch_templates =
                    resources.iter().filter_map(|it| it.physical_id.clone()).collect();
            }
        }
        Ok(())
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
                let Object { name, namespace } = wanted.clone();
                let named = keelctl_kind::Source::Document { name, namespace };
                if !self.options.others.iter().any(|it| it.covers(&named))
                    && !objects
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

/// Checks the nested templates that are not deployed as they are, whatever their parameters will be.
fn check_nested(seen: &Observed, problems: &mut Problems) {
    for (reading, text) in &seen.external_values {
        let text = text.as_ref().filter(|_| matches!(reading.place, Location::Object { .. }));
        let template =
            text.and_then(|it| Template::parse_as_aws(&reading.to_string(), it.expose()).ok());
        let Some(template) = template else { continue };
        let is_sent = |(path, it): (&String, &serde_json::Value)| {
            it == template.value() && seen.after["Resources"][path]["Condition"].is_null()
        };
        if seen.nested.iter().any(is_sent)
            && seen.children.iter().all(|it| it.template != *template.value())
        {
            template_check::check(&template, &Scope::unbound(template.value()), problems);
        }
    }
}
