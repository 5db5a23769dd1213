//! Finding and reading the stacks that the files name.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_plan::{Failure, PlanError};

use crate::evaluate::{Scope, in_account};
use crate::nested::{flattened, parsed, templates_of};
use crate::order::Order;
use crate::plan::{Observed, Options};
use crate::spec::GivenValue;
use crate::users::User;
use crate::{DeployPath, LiveStack, Object, Regions, Stack, Stacks, TakenSecrets};

/// Up to this many stacks in a region are asked for by name. More are found in one listing.
const FEW: usize = 3;

/// Reads and plans users' own stacks.
pub(crate) struct Engine<'a> {
    /// The way to each region.
    pub(crate) regions: &'a Regions,
    /// What the command line adds to the files.
    pub(crate) options: &'a Options,
}

/// Live stacks by region and name.
pub(super) type Known = BTreeMap<(String, String), LiveStack>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Converge,
    Remove,
}

impl Engine<'_> {
    pub(super) fn order(&self, stacks: &[Stack]) -> Result<Order, PlanError> {
        Order::of(stacks, self.options.region.as_deref())
            .map_err(|problem| PlanError::Files(problem.into()))
    }

    pub(super) fn region_of<'s>(&'s self, stack: &'s Stack) -> &'s str {
        stack.region().or(self.options.region.as_deref()).unwrap_or_default()
    }

    /// The stacks themselves and those that they refer to.
    pub(super) async fn find(&self, stacks: &[Stack]) -> Result<Known, Failure> {
        let mut names: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        let mut by_tags = BTreeSet::new();
        for stack in stacks {
            let region = self.region_of(stack);
            names.entry(region).or_default().insert(stack.name());
            for (_, from) in stack.sources() {
                names
                    .entry(from.region.as_deref().unwrap_or(region))
                    .or_default()
                    .insert(&from.stack_name);
            }
            by_tags.extend((!stack.depends_on.is_empty()).then_some(region));
        }
        let by_tags = &by_tags;
        let in_region = |(region, names): (&'_ str, BTreeSet<&'_ str>)| {
            let (region, names) =
                (region.to_owned(), names.into_iter().map(str::to_owned).collect::<Vec<_>>());
            async move {
                let api = self.regions.get(&region).await;
                let mut found = match names.len() > FEW || by_tags.contains(region.as_str()) {
                    true => api.list().await?,
                    false => try_join_all(names.iter().map(|name| api.describe(name)))
                        .await?
                        .into_iter()
                        .flatten()
                        .collect(),
                };
                let is_meant = |it: &&mut LiveStack| {
                    by_tags.contains(region.as_str()) || names.contains(&it.name)
                };
                api.read_adoptions(found.iter_mut().filter(is_meant).collect()).await?;
                Ok::<_, Failure>(
                    found
                        .into_iter()
                        .map(|stack| ((region.clone(), stack.name.clone()), stack))
                        .collect::<Vec<_>>(),
                )
            }
        };
        let regions: Vec<_> = names.into_iter().map(in_region).collect();
        Ok(try_join_all(regions).await?.into_iter().flatten().collect())
    }

    pub(super) async fn observe_all(
        &self,
        stacks: &[Stack],
        known: &Known,
        purpose: Purpose,
    ) -> Result<Vec<Observed>, Failure> {
        let (mut reads, taken) = (Vec::new(), &TakenSecrets::default());
        for stack in stacks {
            let region = self.region_of(stack);
            let live = known.get(&(region.to_owned(), stack.name().to_owned())).cloned();
            let live = live.map(|it| LiveStack { is_retried: stack.options.retries(&it), ..it });
            let asks_protection = purpose == Purpose::Remove || stack.protection.is_some();
            reads.push(async move {
                let api = self.regions.get(region).await;
                let mut seen = observe(&api, live, purpose, asks_protection).await?;
                if purpose == Purpose::Converge && !stack.is_suspended {
                    self.look_outside(stack, &mut seen).await?;
                    if let Some(live) = seen
                        .live
                        .as_ref()
                        .filter(|_| stack.policy.is_some() && seen.template.is_some())
                    {
                        seen.policy = api.policy(&live.id).await?;
                    }
                    if let Some(live) = seen.live.as_ref().filter(|it| Object::of(it).is_some()) {
                        let wanted = &wanted_values(stack, live, (region, known));
                        let is_given_up =
                            |key: &String, value: &String| wanted.get(key) != Some(value);
                        seen.taken_secrets = taken.keys((&api, live), is_given_up).await?;
                    }
                }
                Ok::<_, Failure>(seen)
            });
        }
        try_join_all(reads).await
    }
}

/// The values that an update of `live` would give its parameters, if no other stack changed.
fn wanted_values(
    stack: &Stack,
    live: &LiveStack,
    (region, known): (&str, &Known),
) -> BTreeMap<String, String> {
    let mut values = stack.values_over(Some(live));
    for (key, given) in &stack.parameters {
        if let GivenValue::Output(from) = &given.value {
            let source =
                (from.region.as_deref().unwrap_or(region).to_owned(), from.stack_name.clone());
            let value = known.get(&source).and_then(|it| it.outputs.get(&from.output_key));
            values.insert(key.clone(), value.cloned().unwrap_or_default());
        }
    }
    values.retain(|key, _| !stack.template.value()["Parameters"][key].is_null());
    values
}

pub(super) async fn observe(
    api: &Stacks,
    live: Option<LiveStack>,
    purpose: Purpose,
    asks_protection: bool,
) -> Result<Observed, Failure> {
    let live = match live {
        // A listing does not say whether a stack is protected.
        Some(live)
            if (asks_protection || DeployPath::of(Some(&live)) != DeployPath::Update)
                && live.protected.is_none() =>
        {
            api.describe(&live.id).await?.map(|it| LiveStack { adoption: live.adoption, ..it })
        }
        other => other,
    };
    let Some(mut live) = live else { return Ok(Observed::default()) };
    api.look_into(&mut live).await?;
    let path = DeployPath::of(Some(&live));
    let is_going = purpose == Purpose::Remove && path != DeployPath::Create;
    let mut seen = Observed::default();
    if path == DeployPath::Update && purpose == Purpose::Converge {
        // One that cannot be parsed here equals none of the user's, which is all that matters.
        let (template, region) = (parsed(&api.template(&live.id).await?), api.aws.region());
        seen.children = api.children(&live.id, &template).await?;
        seen.children.retain(|child| child.exists);
        let values = (&live.parameters, &live.resolved);
        let own = Scope::resolving(&template, values, &live.name, Some(region)).evaluated();
        let whole = flattened(own, &templates_of(&seen.children), (&live.name, region));
        seen.before = in_account(whole, live.account());
        seen.template = Some(template);
    }
    seen.left_behind = api.left_behind(&live).await?;
    seen.left_behind.extend(api.left_in_children(&seen.children, "").await?);
    if path == DeployPath::Recreate || is_going {
        seen.resources = api.resources(&live.id).await?;
    }
    Ok(Observed { live: Some(live), ..seen })
}

/// The outermost stacks around those that import from this one, or from one nested in it.
pub(super) async fn importers(api: &Stacks, seen: &Observed, users: &[User]) -> Vec<String> {
    let Some(live) = &seen.live else { return Vec::new() };
    let own = users.iter().filter(|it| it.name == live.name).flat_map(|it| &it.exports);
    let exports: BTreeSet<_> = own.chain(&live.exports).cloned().collect();
    let outermost = |name: String| {
        users.iter().find(|it| it.own_name == name).map_or(name, |it| it.name.clone())
    };
    let importers = api.importers(Vec::from_iter(exports)).await.into_iter().map(outermost);
    Vec::from_iter(importers.filter(|name| *name != live.name).collect::<BTreeSet<_>>())
}
