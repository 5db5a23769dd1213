//! Making one plan of all kinds' documents, in all their accounts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use keelctl_kind::{Kind, PlanOptions, Planned, Previews, Request, Source, Upstream};
use keelctl_manifest::is_unknown;
use keelctl_plan::{Failure, PlanError, Secrets, Selection, Target, listed};
use keelctl_workloads::ReleaseKind;

use crate::accounts::Accounts;
use crate::dependencies::{self, Waiting};
use crate::engines::Goal;
use crate::limits::{choose, refuse_idle_exclusions, refuse_if_needed};
use crate::op::{Graph, Op, Role};
use crate::references::{self, Needs, Purpose};
use crate::{Error, Manifests, drift, environment};

/// One pass over the cloud.
pub(crate) struct Planning<'a> {
    pub(crate) accounts: &'a Accounts,
    pub(crate) goal: &'a Goal,
    pub(crate) previews: Previews,
}

impl Planning<'_> {
    /// Observes and plans everything that the goal covers. The caller keeps `graph`, so that it can
    /// discard what was planned before a failure or an interruption. `secrets` gains those that
    /// references bring in.
    pub(crate) async fn plan(
        &self,
        files: &Manifests,
        graph: &mut Graph,
        secrets: &mut Secrets,
    ) -> Result<(), Error> {
        let (accounts, settings) = (self.accounts, self.accounts.settings());
        let is_destroy = matches!(self.goal, Goal::Destroy);
        let selection = Selection { takes_whole_clusters: is_destroy, ..settings.selection() };
        let [chosen, needed] = match selection.is_everything() {
            true => [(0..files.described().len()).collect(), BTreeSet::new()],
            false => choose(&Needs::of(files.described(), settings), &selection, is_destroy),
        };
        let purpose = if is_destroy { Purpose::Find } else { Purpose::Deploy };
        let (manifests, found) =
            references::resolve(accounts, files, (purpose, &|at| chosen.contains(&at))).await?;
        if files.has_references() {
            let own = manifests.described().into_iter().flat_map(|it| it.secrets());
            *secrets = secrets.with(found.into_iter().chain(own.filter(|it| !is_unknown(it))));
        }
        manifests.refresh(accounts.workloads());
        let needs = Needs::of(manifests.described(), settings);
        let options =
            if let Goal::Converge(options) = self.goal { *options } else { PlanOptions::default() };
        match is_destroy {
            true => self.destroy(&manifests.at(&chosen), graph).await?,
            false => self.converge((&manifests, &needs), &chosen, options, graph).await?,
        }
        if is_destroy {
            refuse_if_needed(&needs, &chosen, graph);
        }
        let mut roles: HashMap<Target, Role> =
            needs.0.iter().map(|it| (it.target.clone(), accounts.role_of(it.document))).collect();
        if let Some(id) = &settings.environment {
            let intent = environment::Intent {
                id,
                is_destroy,
                prunes: options.prune,
                adopts: options.adopt,
            };
            roles.extend(environment::plan(accounts, intent, &needs, graph).await?);
        }
        if options.prune {
            refuse_idle_exclusions(&needs, &selection, graph);
        }
        dependencies::order_named(&needs, is_destroy, graph);
        dependencies::order_needs(graph);
        accounts.discard(&selection.apply(graph, &needs.targets(&needed))).await;
        if !is_destroy {
            accounts.discard(&references::defer(&needs, graph)?).await;
        }
        self.link(&manifests, &roles, options, graph).await?;

        let is_deferred = graph.sections.iter().any(|it| it.deferral.is_some() && it.is_partial());
        if is_deferred
            && graph.refusals().next().is_none()
            && graph.steps.iter().all(|it| it.serves().is_empty())
        {
            let waiting =
                graph.sections.iter().filter(|it| it.is_partial()).map(|it| &it.target.address);
            let message = format!("nothing can start, since these wait: {}", listed(waiting));
            let hint =
                "Each needs something that another has yet to make, or that this run leaves out.";
            return Err(Failure::new(message).hint(hint).into());
        }
        let elsewhere: BTreeSet<_> =
            needs.0.iter().filter(|it| !it.document.is_on_aws()).map(|it| &it.target).collect();
        dependencies::note_order(graph);
        for section in &mut graph.sections {
            let role = roles.get(&section.target).cloned().flatten();
            section.account =
                accounts.number(&role).filter(|_| !elsewhere.contains(&section.target));
            section.environment = settings.environment.as_ref().map(|it| it.name.clone());
        }
        Ok(())
    }

    async fn converge(
        &self,
        (manifests, needs): (&Manifests, &Needs<'_>),
        chosen: &BTreeSet<usize>,
        options: PlanOptions,
        graph: &mut Graph,
    ) -> Result<(), Error> {
        let later = references::unplannable(needs, chosen);
        let (now, others) = (manifests.at(&(chosen - &later)), needs.names());
        let mut waiting = Waiting::new(manifests.described(), self.accounts.settings());
        for role in self.accounts.roles(&now) {
            let (engines, own) =
                (self.accounts.engines(&role), self.accounts.documents(&now, &role));
            for (kind, engine) in engines.all.iter().enumerate() {
                let held = waiting.hold_dependents(&own.kinds[kind].described(), graph);
                let free = (!held.is_empty())
                    .then(|| own.kinds[kind].only(&mut |at, _| !held.contains(&at)));
                let upstream = upstream(graph, &role);
                let request = Request {
                    options,
                    previews: self.previews,
                    upstream: &upstream,
                    others: &others,
                };
                let documents = free.as_deref().unwrap_or(&*own.kinds[kind]);
                let Planned { plan, errors } = engine.plan(documents, &request).await?;
                graph.absorb(Op::of_kind(kind, &role, plan));
                hold_or_fail(&mut waiting, errors)?;
            }
        }
        for at in later.iter().copied() {
            self.preview((manifests, needs), at, (options, &others), (graph, &mut waiting)).await?;
        }
        waiting.announce(graph)?;
        let (due, later) = (dependencies::ready_for_workloads(graph), manifests.at(&later));
        let rest =
            self.accounts.workloads().plan_rest(options, &due, later.documents::<ReleaseKind>());
        graph.merge(Op::of_kind(
            self.accounts.place_of_kind(ReleaseKind::TYPE),
            &None,
            rest.await?.map(|it| Arc::new(it) as _),
        ));
        Ok(())
    }

    /// Plans a document that lacks a value with stand-ins, only to show it.
    async fn preview(
        &self,
        (manifests, needs): (&Manifests, &Needs<'_>),
        at: usize,
        (options, others): (PlanOptions, &[Source]),
        (graph, waiting): (&mut Graph, &mut Waiting<'_>),
    ) -> Result<(), Error> {
        let node = &needs.0[at];
        let (role, target) = (self.accounts.role_of(node.document), &node.target);
        // Its kind wants to see those of its own documents that it refers to.
        let of_kind = |to: usize| needs.0[to].target.address.kind() == target.address.kind();
        let with_own = needs.closure([at], |from, to| {
            of_kind(to)
                && needs.refers_to(from, to)
                && !needs.0[from].makers().any(|(_, it)| it == to)
        });
        let (alone, documents) = (manifests.at(&[at].into()), manifests.at(&with_own));
        let Some(kind) = alone.kinds.iter().position(|it| !it.described().is_empty()) else {
            return Ok(());
        };
        let upstream = upstream(graph, &role);
        let request = Request { options, previews: Previews::None, upstream: &upstream, others };
        let engines = self.accounts.engines(&role);
        let planned = engines.all[kind].plan(&*documents.kinds[kind], &request).await;
        let planned = planned.and_then(|Planned { mut plan, errors }| {
            errors
                .into_iter()
                .filter(|(it, _)| it == target)
                .try_for_each(|(_, error)| Err(error))?;
            plan.sections.retain(|it| it.target == *target);
            plan.steps.retain(|it| it.target == *target);
            plan.premises.retain(|it| it.target == *target);
            Ok(Op::of_kind(kind, &role, plan))
        });
        // A name that is written out, and that nothing has or makes, is wrong whatever the values are.
        if let Err(PlanError::Files(problems)) = &planned {
            let mut faults = problems.iter().filter(|it| !it.is_warning());
            if faults.all(|it| !it.missing_names().is_empty())
                && !waiting.is_made_by_others(target, problems)
            {
                return Err(Error::Files(problems.clone()));
            }
        }
        let is_whole = node.uses.iter().all(|(used, _)| !used.is_left_out);
        graph.absorb(references::preview(target, planned, is_whole));
        Ok(())
    }

    async fn destroy(&self, manifests: &Manifests, graph: &mut Graph) -> Result<(), Error> {
        let (mut first, mut rest, mut elsewhere): (Graph, Graph, Graph) = Default::default();
        for role in self.accounts.roles(manifests) {
            let (engines, own) =
                (self.accounts.engines(&role), self.accounts.documents(manifests, &role));
            let mut all = own.described();
            all.retain(|document| document.is_on_aws());
            for (kind, (engine, documents)) in engines.all.iter().zip(own.kinds.iter()).enumerate()
            {
                let plan = Op::of_kind(kind, &role, engine.plan_destroy(&**documents, &all).await?);
                match documents.described().iter().all(|document| document.is_on_aws()) {
                    true if engine.is_destroyed_first() => first.absorb(plan),
                    true => rest.absorb(plan),
                    false => elsewhere.absorb(plan),
                }
            }
        }
        for step in &mut rest.steps {
            let before = first.steps.iter().filter(|it| it.target.region == step.target.region);
            step.after.extend(before.map(|it| it.id.clone()));
        }
        *graph = Graph::from_iter([first, rest, elsewhere]);
        Ok(())
    }

    /// Adds what takes a look at the whole plan of an account: drift, and the users of what goes.
    async fn link(
        &self,
        manifests: &Manifests,
        roles: &HashMap<Target, Role>,
        options: PlanOptions,
        graph: &mut Graph,
    ) -> Result<(), Error> {
        let role_of = |target: &Target| roles.get(target).cloned().flatten();
        for role in roles.values().cloned().chain([None]).collect::<BTreeSet<_>>() {
            let is_other = |target: &Target| role_of(target) != role;
            let others = Graph {
                sections: graph.sections.extract_if(.., |it| is_other(&it.target)).collect(),
                steps: graph.steps.extract_if(.., |it| is_other(&it.target)).collect(),
                premises: graph.premises.extract_if(.., |it| is_other(&it.target)).collect(),
            };
            let (scope, own) =
                (&self.accounts.engines(&role).scope, self.accounts.documents(manifests, &role));
            let linked = async {
                if options.drift && self.previews != Previews::Verify {
                    drift::add_notices(&scope.regions, graph).await?;
                }
                dependencies::link(scope, &own, graph).await
            };
            let linked = linked.await;
            let own = std::mem::replace(graph, others);
            graph.absorb(own);
            linked?;
        }
        graph.sort_steps();
        Ok(())
    }
}

/// Has each document wait that only lacks what another makes. The error has all other faults.
fn hold_or_fail(waiting: &mut Waiting, errors: Vec<(Target, PlanError)>) -> Result<(), PlanError> {
    let mut first = None;
    for (target, error) in errors {
        let error = match error {
            PlanError::Files(problems) => waiting.add(target, problems).err().map(PlanError::Files),
            cloud => Some(cloud),
        };
        match (&mut first, error) {
            (Some(PlanError::Files(all)), Some(PlanError::Files(more))) => all.extend(more),
            (None, error) => first = error,
            _ => {}
        }
    }
    first.map_or(Ok(()), Err)
}

fn upstream<'a>(graph: &'a Graph, role: &Role) -> Vec<Upstream<'a>> {
    let steps = graph.steps.iter().filter(|step| step.op.role == *role).filter_map(|step| {
        Some(Upstream { step: &step.id, target: &step.target, product: step.op.work.product()? })
    });
    steps.collect()
}
