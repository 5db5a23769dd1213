//! Reading what the files' stacks take from elsewhere, and who takes from them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_plan::{Failure, Section};

use super::Engine;
use crate::evaluate::{ACCOUNT_ID, entries, in_account};
use crate::events::{DEEPEST_NESTING, NESTED_STACK};
use crate::external_value::{ExternalValue, Location};
use crate::nested::{flattened, parsed};
use crate::order::Order;
use crate::plan::Observed;
use crate::users::{User, mark_used, takes_away};
use crate::{LiveStack, Secrecy, Stack, TakenSecrets, stack_address};

/// A template that nests itself would have no end.
const MOST_NESTED: usize = 500;

/// By region. A region is missing if its stacks may not be listed.
pub(super) type Users = BTreeMap<String, Vec<User>>;

impl Engine<'_> {
    /// Fills in the wanted template with its nested ones, and the values that it reads.
    pub(super) async fn look_outside(
        &self,
        stack: &Stack,
        seen: &mut Observed,
    ) -> Result<(), Failure> {
        let region = self.region_of(stack);
        let live = seen.live.clone().filter(|_| seen.template.is_some());
        let api = self.regions.get(region).await;
        let account = match seen.live.as_ref().and_then(LiveStack::account) {
            None if stack.may_nest() || stack.template.text().contains(ACCOUNT_ID) => {
                Some(api.aws.identity().await?.account.clone())
            }
            known => known.map(str::to_owned),
        };
        let own = in_account(stack.evaluated_over(live.as_ref(), region), account.as_deref());
        seen.after = own.clone();
        for _ in 0..DEEPEST_NESTING {
            let unread = entries(&seen.after["Resources"])
                .filter(|(path, it)| it["Type"] == NESTED_STACK && !seen.nested.contains_key(*path))
                .filter_map(|(path, it)| {
                    Some((path.clone(), it["Properties"]["TemplateURL"].as_str()?))
                });
            let (mut local, mut remote) = (Vec::new(), Vec::new());
            for (path, url) in unread.take(MOST_NESTED - seen.nested.len()) {
                match stack.packaged.nested.get(url) {
                    Some(template) => local.push((path, template.value().clone())),
                    None => {
                        remote.extend(Location::of_url(url).map(|it| (path, it.in_region(region))))
                    }
                }
            }
            self.read_all(remote.iter().map(|(_, it)| it.clone()).collect(), seen).await?;
            let known = seen.nested.len();
            seen.nested.extend(local);
            for (path, reading) in remote {
                let text = seen.external_values.get(&reading).and_then(Option::as_ref);
                seen.nested.extend(text.map(|text| (path, parsed(text.expose()))));
            }
            if seen.nested.len() == known {
                break;
            }
            let whole = flattened(own.clone(), &seen.nested, (stack.name(), region));
            seen.after = in_account(whole, account.as_deref());
        }
        let mut external_values = ExternalValue::all_in(&seen.after, region);
        let is_own = |key: &String| stack.packaged.artifacts.contains_key(key);
        external_values
            .retain(|it| !matches!(&it.place, Location::Object { key, .. } if is_own(key)));
        external_values.extend(stack.ssm_parameters(live.as_ref(), region).into_values());
        // An export cannot change while the stack imports it.
        let imports = |template| ExternalValue::imports_of(template, region);
        external_values.extend(&imports(&seen.after) - &imports(&seen.before));
        self.read_all(external_values, seen).await
    }

    async fn read_all(
        &self,
        all: BTreeSet<ExternalValue>,
        seen: &mut Observed,
    ) -> Result<(), Failure> {
        let mut reads = Vec::new();
        for reading in all.into_iter().filter(|it| !seen.external_values.contains_key(it)) {
            reads.push(async move {
                let value = self.regions.get(&reading.region).await.read(&reading.place).await?;
                Ok::<_, Failure>((reading, value))
            });
        }
        seen.external_values.extend(try_join_all(reads).await?);
        Ok(())
    }

    /// Which of the outputs that the stacks take are built from a secret, now or by these files.
    pub(super) async fn secret_outputs(
        &self,
        stacks: &[Stack],
        observed: &[Observed],
    ) -> Result<BTreeSet<ExternalValue>, Failure> {
        let mut keys: BTreeMap<(String, String), Vec<String>> = BTreeMap::new();
        for (stack, seen) in stacks.iter().zip(observed) {
            let given = stack.sources().map(|(_, from)| from.reading(self.region_of(stack)));
            for ExternalValue { region, place } in given.chain(seen.external_values.keys().cloned())
            {
                if let Location::Output { stack, key } = place {
                    keys.entry((region, stack)).or_default().push(key);
                }
            }
        }
        let (mut reads, taken) = (Vec::new(), &TakenSecrets::default());
        for ((region, name), keys) in keys {
            let is_it = |(it, _): &(&Stack, _)| it.name() == name && self.region_of(it) == region;
            let wanted = stacks.iter().zip(observed).find(is_it);
            let wanted = wanted.map(|(it, seen)| Secrecy::of(it.template.value(), &seen.nested));
            reads.push(async move {
                let api = self.regions.get(&region).await;
                let deployed = match api.describe_with_owner(&name).await? {
                    Some(live) => {
                        taken.secrecy(&api, &live).await.unwrap_or_else(|_| Secrecy::total())
                    }
                    None => Secrecy::default(),
                };
                let is_secret =
                    |key: &String| wanted.iter().chain([&deployed]).any(|it| it.hides_output(key));
                let reading =
                    |key| Location::Output { stack: name.clone(), key }.in_region(&region);
                Ok::<Vec<_>, Failure>(keys.into_iter().filter(is_secret).map(reading).collect())
            });
        }
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// The stacks of the regions in which `owners` are.
    pub(super) async fn users(&self, owners: Vec<(&str, &Observed)>) -> Result<Users, Failure> {
        let live = owners.iter().filter(|(_, seen)| seen.live.is_some());
        let mut all = Users::new();
        for region in live.map(|(region, _)| *region).collect::<BTreeSet<_>>() {
            let users = self.regions.get(region).await.users().await?;
            all.extend(users.map(|users| (region.to_owned(), users)));
        }
        Ok(all)
    }

    /// Pairs of a stack and one that it should follow, from what the files alone do not tell: it
    /// reads from that one, if only in a nested stack, or drops a thing which that one lets go of.
    pub(super) async fn links(
        &self,
        stacks: &[Stack],
        observed: &[Observed],
    ) -> Result<Vec<(usize, usize)>, Failure> {
        let all = || stacks.iter().zip(observed).enumerate();
        let mut writers = BTreeMap::new();
        let mut by_name = BTreeMap::new();
        for (index, (stack, seen)) in all() {
            let region = self.region_of(stack);
            writers.extend(
                ExternalValue::written_by(&seen.after, region).into_iter().map(|it| (it, index)),
            );
            by_name.insert((region, stack.name()), index);
        }
        let mut links = Vec::new();
        for (index, (stack, seen)) in all() {
            let imported = ExternalValue::imports_of(&seen.after, self.region_of(stack));
            let sources =
                seen.external_values.keys().chain(&imported).filter_map(|it| match &it.place {
                    Location::Output { stack, .. } => {
                        by_name.get(&(it.region.as_str(), stack.as_str()))
                    }
                    _ => writers.get(it),
                });
            links.extend(sources.map(|source| (index, *source)));
        }
        for (index, (stack, seen)) in all().filter(|(_, (it, _))| !it.is_suspended) {
            let is_dropped = |path: &str| seen.after["Resources"].get(path).is_none();
            let drops_any = entries(&seen.before["Resources"]).any(|(path, _)| is_dropped(path));
            let Some(live) = seen.live.as_ref().filter(|_| drops_any && stacks.len() > 1) else {
                continue;
            };
            let region = self.region_of(stack);
            let mut dropped = self.regions.get(region).await.resources(&live.id).await?;
            dropped.retain(|it| is_dropped(&it.logical_id));
            let holders = all().filter(|(_, (other, theirs))| {
                let user = theirs.live.as_ref().filter(|_| self.region_of(other) == region);
                user.is_some_and(|it| User::of(it, &theirs.before, region).uses_any(live, &dropped))
            });
            links.extend(holders.map(|(other, _)| (index, other)));
        }
        Ok(links)
    }

    /// Marks what the updates in `sections` take from under another stack. One that changes in the
    /// same run counts as its files leave it, and also as it is unless it goes first.
    pub(super) async fn guard_updates(
        &self,
        (stacks, observed): (&[Stack], &mut [Observed]),
        order: &Order,
        sections: &mut [Section],
    ) -> Result<(), Failure> {
        let mut owners = Vec::new();
        for (index, (stack, seen)) in stacks.iter().zip(observed.iter_mut()).enumerate() {
            let region = self.region_of(stack);
            let section = sections.iter().position(|it| is_about(it, stack.name(), region));
            let Some((at, live)) = section.zip(seen.live.as_ref()) else { continue };
            if seen.template.is_some() && sections[at].changes.iter().any(takes_away) {
                seen.resources = self.regions.get(region).await.resources(&live.id).await?;
                owners.push((at, region, index));
            }
        }
        let of_owners = owners.iter().map(|(_, region, index)| (*region, &observed[*index]));
        let deployed = self.users(of_owners.collect()).await?;
        for (at, region, owner) in owners {
            let mut users = deployed.get(region).cloned();
            for (index, (stack, seen)) in stacks.iter().zip(observed.iter()).enumerate() {
                let changes =
                    |it: &Section| is_about(it, stack.name(), region) && !it.changes.is_empty();
                let is_changing = self.region_of(stack) == region && sections.iter().any(changes);
                let Some(users) = users.as_mut().filter(|_| is_changing) else { continue };
                users.retain(|it| it.name != stack.name() || !order.needs[owner].contains(&index));
                users.iter_mut().for_each(|it| it.follows |= it.name == stack.name());
                users.push(User::wanted(stack, seen));
            }
            let users = users.map(|users| (region.to_owned(), users)).into_iter().collect();
            guard(&mut sections[at], &observed[owner], &users, |_| true);
        }
        Ok(())
    }
}

fn is_about(section: &Section, stack: &str, region: &str) -> bool {
    section.target.address == stack_address(stack) && section.target.region == region
}

/// Marks what `section` takes from under the users that stay as they are.
pub(super) fn guard(
    section: &mut Section,
    seen: &Observed,
    users: &Users,
    stays: impl Fn(&str) -> bool,
) {
    let Some(live) = seen.live.as_ref().filter(|_| !section.changes.is_empty()) else { return };
    match users.get(&section.target.region) {
        Some(users) => {
            let staying: Vec<_> = users.iter().filter(|it| stays(&it.name)).collect();
            mark_used(section, (live, &seen.resources), &staying);
        }
        None => section.notice(
            &section.target.address.clone(),
            "AWS would not list the region's stacks, so none is checked for using what goes",
        ),
    }
}
