//! Reading the stacks that `moved` and `imports` name. An entry that is done costs no call.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Failure, Refusal, listed};
use serde_json::Value;

use super::Engine;
use crate::op::Move;
use crate::owner::{Claim, claim};
use crate::plan::Observed;
use crate::staging::{Holder, Holders, Stage, arrivals, next_stage, rehearse};
use crate::{DeployPath, LiveStack, Object, Phase, Stack, manager};

/// Whether the template is to have `id`, and the deployed one may not.
fn is_open(seen: &Observed, id: &str) -> bool {
    seen.after["Resources"].get(id).is_some() && seen.before["Resources"].get(id).is_none()
}

impl Engine<'_> {
    /// Fills in each stack's [`Staging`](crate::staging::Staging).
    pub(super) async fn observe_stages(
        &self,
        stacks: &[Stack],
        observed: &mut [Observed],
    ) -> Result<(), Failure> {
        let mut regions: BTreeMap<&str, (Holders, BTreeSet<String>)> = BTreeMap::new();
        let mut all_moves = Vec::new();
        for (index, stack) in stacks.iter().enumerate().filter(|(_, it)| !it.is_suspended) {
            let (name, region, seen) = (stack.name(), self.region_of(stack), &observed[index]);
            let has_moves = stack.moved.iter().any(|it| is_open(seen, &it.to));
            let mut imports = stack.imports.clone();
            imports.retain(|it| is_open(seen, &it.logical_id));
            if !has_moves && imports.is_empty() {
                continue;
            }
            let (holders, engaged) = regions.entry(region).or_default();
            let sources = stack.moved.iter().filter(|_| has_moves).map(|it| it.stack.as_str());
            let names: BTreeSet<_> = sources.chain([name]).collect();
            for other in &names {
                if has_moves || !holders.contains_key(*other) {
                    let holder = self.holder(stack, other, (stacks, observed), has_moves).await?;
                    holders.extend(holder.map(|it| ((*other).to_owned(), it)));
                }
            }
            let moves = arrivals(name, &stack.moved, &seen.after, holders);
            // While a refactor runs, a resource may be in neither stack.
            let mut others =
                names.iter().filter(|it| **it != name).filter_map(|it| holders.get(*it));
            let busy = others.find(|it| it.live.status.phase() == Phase::Busy);
            let stage = match busy {
                Some(holder) => Some(Stage::Follow(Box::new(holder.live.clone()))),
                None if moves.is_empty() => None,
                None => Some(next_stage(name, (&moves, &seen.after), holders, engaged)),
            };
            let holder = holders.get(name).cloned();
            imports.retain(|it| {
                moves.iter().all(|made| made.to != it.logical_id)
                    && holder.iter().all(|own| !own.resources.contains_key(&it.logical_id))
            });
            all_moves.push((index, moves.clone()));
            let staging = &mut observed[index].staging;
            (staging.arrivals, staging.imports) = (moves, imports);
            (staging.stage, staging.holder) = (stage, holder);
        }
        for (index, moves) in all_moves {
            if let Some((holders, _)) = regions.get(self.region_of(&stacks[index])) {
                self.hold_sources((stacks, observed), (&stacks[index], &moves), holders);
            }
        }
        for index in 0..stacks.len() {
            if let Some(refusal) = self.broken_promise(index, (stacks, observed)).await? {
                observed[index].staging.stage = Some(Stage::Refuse(refusal));
            }
        }
        Ok(())
    }

    /// Why a stack cannot be updated, if it would drop what a stack outside this plan has yet to take.
    async fn broken_promise(
        &self,
        index: usize,
        (stacks, observed): (&[Stack], &[Observed]),
    ) -> Result<Option<Refusal>, Failure> {
        let (stack, seen) = (&stacks[index], &observed[index]);
        for (taker, it) in stack.promised.iter().filter(|_| !stack.is_suspended) {
            let is_planned = |other: &Stack| {
                other.name() == taker
                    && self.region_of(other) == self.region_of(stack)
                    && !other.is_suspended
            };
            let has = |template: &Value| template["Resources"].get(&it.from).is_some();
            if !has(&seen.before) || has(&seen.after) || stacks.iter().any(is_planned) {
                continue;
            }
            let holder = self.holder(stack, taker, (stacks, observed), false).await?;
            if holder.is_none_or(|holder| !holder.resources.contains_key(&it.to)) {
                let reason =
                    format!("{} is to move to stack {taker}, which has not taken it yet", it.from);
                let hint = "That stack has to be applied first, or with this one. To drop the resource, take its entry out of `moved`.";
                return Ok(Some(Refusal::new(&it.source(), reason, hint)));
            }
        }
        Ok(None)
    }

    /// A stack is updated only once its resources have left, since the update would delete them.
    fn hold_sources(
        &self,
        (stacks, observed): (&[Stack], &mut [Observed]),
        (into, moves): (&Stack, &[Move]),
        holders: &Holders,
    ) {
        for (stack, seen) in stacks.iter().zip(observed) {
            let leaving: Vec<_> = moves.iter().filter(|it| it.stack == stack.name()).collect();
            let is_into = stack.name() == into.name() && !moves.is_empty();
            if self.region_of(stack) == self.region_of(into) && (is_into || !leaving.is_empty()) {
                rehearse((stack.name(), &mut seen.before), (into.name(), moves), holders);
                let ids = listed(leaving.iter().map(|it| &it.from));
                let until = format!("stack {} has taken {ids}", into.name());
                seen.staging.stage.get_or_insert(Stage::Wait(until));
            }
        }
    }

    /// The stack `name`, as `taker` may use it. `None` if it has nothing to keep.
    async fn holder(
        &self,
        taker: &Stack,
        name: &str,
        (stacks, observed): (&[Stack], &[Observed]),
        asks_policy: bool,
    ) -> Result<Option<Holder>, Failure> {
        let region = self.region_of(taker);
        let api = self.regions.get(region).await;
        let is_it = |(it, _): &(&Stack, _)| it.name() == name && self.region_of(it) == region;
        let described = stacks.iter().zip(observed).find(is_it);
        let live = match described {
            Some((_, seen)) => seen.live.clone(),
            None => api.describe_with_owner(name).await?,
        };
        let holds = |it: &LiveStack| {
            matches!(DeployPath::of(Some(it)), DeployPath::Update | DeployPath::Stabilize)
        };
        let Some(live) = live.filter(holds) else { return Ok(None) };
        let (text, resources) =
            tokio::try_join!(api.template(&live.id), api.own_resources(&live.id))?;
        let has_policy = asks_policy && api.policy(&live.id).await?.is_some();
        let off_limits = match described {
            Some((stack, _)) => stack.is_suspended.then(|| "it is suspended".to_owned()),
            None => self.off_limits(taker, &live),
        };
        // What moves here has its text in the files of the stack that takes it.
        let own = described.iter().map(|it| it.0).chain([taker]);
        let own: Value = own.map(|it| it.template.value().clone()).collect();
        let wanted = described.map(|(_, seen)| seen.after.clone());
        Ok(Some(Holder {
            has_policy,
            off_limits,
            wanted,
            ..Holder::new(live, &text, &own, resources)
        }))
    }

    /// Why nothing may be taken from `live`, which the files do not describe.
    fn off_limits(&self, taker: &Stack, live: &LiveStack) -> Option<String> {
        let namespace = |object: Option<Object>| object?.namespace;
        let is_neighbour = namespace(Object::of(live)) == namespace(taker.object.clone());
        match claim(live, None) {
            Claim::Foreign(reason) => Some(reason),
            _ if !matches!(live.status.phase(), Phase::Stable | Phase::Busy) => {
                Some(format!("it is {}", live.status))
            }
            _ if taker.controlled.is_some() && !is_neighbour => {
                Some("it belongs to no object of this namespace".to_owned())
            }
            _ if manager(live).is_none() && !self.options.adopt => {
                Some("it is not ours; if it is meant, add --adopt".to_owned())
            }
            _ => None,
        }
    }
}
