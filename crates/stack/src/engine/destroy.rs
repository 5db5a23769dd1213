//! Planning the deletion of users' stacks, and the verbs that name one stack.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use keelctl_plan::{Failure, Plan, PlanError, StepId};

use super::observe::{Engine, Purpose, importers, observe};
use super::outside::guard;
use crate::plan::{self, Observed, Options};
use crate::stuck::stuck_in_rollback;
use crate::{Phase, Stack, StackOp, StackVerb};

impl Engine<'_> {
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
        verb: &StackVerb,
    ) -> Result<Plan<StackOp>, Failure> {
        let region = self.options.region.as_deref().unwrap_or_default();
        let api = self.regions.get(region).await;
        let mut seen =
            observe(&api, api.describe_with_owner(name).await?, Purpose::Remove, false).await?;
        if let Some(live) =
            seen.live.as_ref().filter(|it| it.status.phase() == Phase::RollbackFailed)
        {
            seen.stuck = stuck_in_rollback(&api.aws, &live.id).await?;
        }
        if !matches!(verb, StackVerb::Delete { .. }) {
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
