//! Exports and imports, which CloudFormation checks only once an operation is under way.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::{FieldPath, Problem, Problems, closest};
use keelctl_plan::{Failure, Refusal, Section, listed};
use serde_json::Value;

use super::Engine;
use crate::evaluate::{entries, exports, imports, text_of, walk};
use crate::events::NESTED_STACK;
use crate::external_value::{ExternalValue, Location};
use crate::order::Order;
use crate::plan::{ExportRisk, Observed, UpstreamStacks};
use crate::{Stack, stack_address};

/// The files' stacks, each with what was observed of it.
type Files<'a> = (&'a [Stack], &'a [Observed]);

/// Whether `seen.after` has all that the stack will hold.
fn is_told(stack: &Stack, seen: &Observed) -> bool {
    let is_read = |(path, it): (&String, &Value)| {
        it["Type"] != NESTED_STACK
            || seen.nested.get(path).is_some_and(|it| it["Transform"].is_null())
    };
    !stack.has_macro() && entries(&seen.after["Resources"]).all(is_read)
}

/// Whether the stack imports `export` today, and is sure not to once it is as its files say.
fn lets_go(stack: &Stack, seen: &Observed, export: &str) -> bool {
    let mut may_import = stack.is_suspended || !is_told(stack, seen);
    walk(&seen.after, &mut |it| {
        may_import |=
            it.get("Fn::ImportValue").is_some_and(|name| name.is_object() || name == export);
    });
    !may_import && imports(&seen.before).contains(export)
}

/// The entries of a section of the wanted template that no undecided condition stands over.
fn certain<'a>(seen: &'a Observed, section: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    entries(&seen.after[section]).filter(|(path, entry)| {
        let mut around =
            path.match_indices('/').map(|(at, _)| &seen.after["Resources"][&path[..at]]);
        entry["Condition"].is_null() && around.all(|it| it["Condition"].is_null())
    })
}

/// The imports in an evaluated value, less those in a choice that is still open.
fn certain_imports(value: &Value, found: &mut BTreeSet<String>) {
    found.extend(text_of(&value["Fn::ImportValue"]));
    let members = entries(value).filter(|(key, _)| *key != "Fn::If").map(|(_, it)| it);
    members.chain(value.as_array().into_iter().flatten()).for_each(|it| certain_imports(it, found));
}

/// A problem at an entry of the template, or at the nested stack that has it.
fn problem_at(stack: &Stack, (section, path): (&str, &str), message: String) -> Problem {
    let (section, id) = path.split_once('/').map_or((section, path), |(id, _)| ("Resources", id));
    Problem::new(message).at(stack.template.locate(&FieldPath::root().key(section).key(id)))
}

impl Engine<'_> {
    fn neighbours<'s>(
        &'s self,
        (stacks, observed): Files<'s>,
        index: usize,
    ) -> impl Iterator<Item = (usize, &'s Stack, &'s Observed)> {
        let region = self.region_of(&stacks[index]);
        let all =
            stacks.iter().zip(observed).enumerate().map(|(at, (stack, seen))| (at, stack, seen));
        all.filter(move |(at, stack, _)| *at != index && self.region_of(stack) == region)
    }

    /// Puts a stack that lets go of an export before the one that has it, which may then drop or
    /// change it; and one that gives up an export's name before the one that takes it.
    pub(super) fn with_releases_first(&self, files: Files<'_>, mut order: Order) -> Order {
        let (stacks, observed) = files;
        for (index, (stack, seen)) in stacks.iter().zip(observed).enumerate() {
            let mut released = &imports(&seen.before) - &imports(&seen.after);
            released.retain(|export| lets_go(stack, seen, export));
            let given_up = &exports(&seen.before) - &exports(&seen.after);
            if stack.is_suspended || (released.is_empty() && given_up.is_empty()) {
                continue;
            }
            for (other, exporter, theirs) in self.neighbours(files, index) {
                if !released.is_disjoint(&exports(&theirs.before)) {
                    let is_bound = self.needs_update_of((stack, seen), (exporter, theirs));
                    order = order.with_first(index, other, !is_bound);
                } else if !given_up.is_disjoint(&exports(&theirs.after)) {
                    order = order.with_first(index, other, false);
                }
            }
        }
        order
    }

    /// Whether a stack has to follow `other` for more than imports that exist, and so cannot change.
    fn needs_update_of(
        &self,
        (stack, seen): (&Stack, &Observed),
        (other, theirs): (&Stack, &Observed),
    ) -> bool {
        let region = self.region_of(other);
        let mut written = ExternalValue::written_by(&theirs.after, region);
        let old = exports(&theirs.before);
        written.retain(|it| !matches!(&it.place, Location::Export(name) if old.contains(name)));
        let is_theirs = |it: &ExternalValue| {
            written.contains(it)
                || matches!(&it.place, Location::Output { stack, .. } if stack == other.name())
        };
        stack.depends_on.iter().any(|it| other.object.as_ref().is_some_and(|own| own.matches(it)))
            || stack.sources().any(|(_, from)| is_theirs(&from.reading(region)))
            || seen.external_values.keys().any(is_theirs)
    }

    /// The stacks that will still import one of `exports` when the stack at `index` is updated.
    pub(super) async fn importers_left(
        &self,
        files: Files<'_>,
        order: &Order,
        index: usize,
        exports: Vec<String>,
    ) -> Vec<String> {
        let api = self.regions.get(self.region_of(&files.0[index])).await;
        let is_named = |(stack, seen): (&Stack, &Observed), name: &str| {
            stack.name() == name
                || seen.children.iter().any(|it| it.id.split('/').nth(1) == Some(name))
        };
        let mut left = BTreeSet::new();
        for export in exports {
            for name in api.importers(vec![export.clone()]).await {
                let goes_first = |(other, stack, seen): (usize, &Stack, &Observed)| {
                    is_named((stack, seen), &name)
                        && order.needs[index].contains(&other)
                        && lets_go(stack, seen, &export)
                };
                // One nested stack may let go of another's within the same update.
                let own = (&files.0[index], &files.1[index]);
                let is_own = is_named(own, &name) && lets_go(own.0, own.1, &export);
                if !is_own && !self.neighbours(files, index).any(goes_first) {
                    left.insert(name);
                }
            }
        }
        Vec::from_iter(left)
    }

    /// Refuses an update that changes an export in use, and warns of one that may.
    pub(super) async fn guard_exports(
        &self,
        files: Files<'_>,
        order: &Order,
        (index, risks): (usize, Vec<ExportRisk>),
        section: &mut Section,
    ) {
        let address = stack_address(files.0[index].name());
        for ExportRisk { name, is_certain } in risks {
            let importers = self.importers_left(files, order, index, vec![name.clone()]).await;
            let subject = format!("the export {name}, which is imported by {}", listed(&importers));
            match is_certain {
                _ if importers.is_empty() => {}
                true => section.refusals.push(Refusal::new(
                    &address,
                    format!("the update changes {subject}"),
                    "CloudFormation changes no export in use. Take the import out of those stacks first, or add the new value under another name.",
                )),
                false => section.notice(
                    &address,
                    format!("the update may change {subject}; if it does, it is rolled back"),
                ),
            }
        }
    }

    /// Imports that nothing exports, and exports whose names are taken.
    pub(super) async fn check_exports(
        &self,
        files: Files<'_>,
        outside: &UpstreamStacks,
    ) -> Result<Problems, Failure> {
        let (mut problems, mut listings) = (Problems::default(), BTreeMap::new());
        let wanted: Vec<_> = files.1.iter().map(|seen| exports(&seen.after)).collect();
        for (index, (stack, seen)) in files.0.iter().zip(files.1).enumerate() {
            let region = self.region_of(stack);
            let others = || self.neighbours(files, index);
            let (old_imports, old_exports) = (imports(&seen.before), exports(&seen.before));
            let mut missing = Vec::new();
            for section in ["Resources", "Outputs"] {
                for (path, entry) in certain(seen, section) {
                    let mut names = BTreeSet::new();
                    certain_imports(entry, &mut names);
                    missing.extend(names.into_iter().map(|name| ((section, path.as_str()), name)));
                }
            }
            missing.retain(|(_, name)| {
                let reading = Location::Export(name.clone()).in_region(region);
                // A cluster's stacks are not all planned in one round.
                let is_clusters = !outside.is_empty() && name.starts_with("eksctl-");
                !old_imports.contains(name)
                    && !is_clusters
                    && seen.external_values.get(&reading).is_some_and(Option::is_none)
                    && !wanted[index].contains(name)
                    && others().all(|(at, ..)| !wanted[at].contains(name))
            });
            let added = certain(seen, "Outputs")
                .filter_map(|(path, it)| Some((path, text_of(&it["Export"]["Name"])?)));
            let is_new = |name: &String| {
                !old_exports.contains(name) && seen.live.iter().all(|it| !it.exports.contains(name))
            };
            let added: Vec<_> = added.filter(|(_, name)| is_new(name)).collect();
            // A stack that is not at rest is planned again, with what it holds then.
            let is_unread =
                seen.template.is_none() && seen.live.iter().any(|it| it.revision().is_some());
            if (missing.is_empty() && added.is_empty()) || is_unread {
                continue;
            }
            if !listings.contains_key(region) {
                listings.insert(region, self.regions.get(region).await.exporters().await?);
            }
            let Some(Some(listing)) = listings.get(region) else { continue };
            let may_export = |(_, other, theirs): (usize, &Stack, &Observed)| {
                let is_open = |(_, it): (&String, &Value)| it["Export"]["Name"].is_object();
                !other.is_suspended
                    && (!is_told(other, theirs) || entries(&theirs.after["Outputs"]).any(is_open))
            };
            for (place, name) in missing.into_iter().filter(|(_, it)| !listing.contains_key(it)) {
                if others().any(may_export) {
                    break;
                }
                let known = listing.keys().chain(others().flat_map(|(at, ..)| &wanted[at]));
                let help = match closest(&name, known.map(String::as_str)) {
                    Some(guess) => format!("Did you mean `{guess}`?"),
                    None => "Deploy the stack that exports it first, or add it to these files."
                        .to_owned(),
                };
                let message =
                    format!("{} imports `{name}`, which nothing in {region} exports", place.1);
                problems.push(problem_at(stack, place, message).help(help));
            }
            for (path, name) in added {
                let is_given_up = |(at, other, theirs): (usize, &Stack, &Observed)| {
                    !other.is_suspended
                        && exports(&theirs.before).contains(&name)
                        && !wanted[at].contains(&name)
                };
                let deployed = listing.get(&name).filter(|it| {
                    // A macro hides what a stack of its own exports.
                    !it.starts_with(&format!("{}-", stack.name())) || !stack.may_nest()
                });
                let deployed = deployed.map(String::as_str).filter(|_| !others().any(is_given_up));
                let twin = others().find(|(at, _, theirs)| {
                    wanted[*at].contains(&name)
                        && certain(theirs, "Outputs").any(|(_, it)| it["Export"]["Name"] == *name)
                });
                if let Some(holder) = deployed.or(twin.map(|(_, other, _)| other.name())) {
                    let message = format!("stack {holder} exports `{name}` too");
                    let help = "An export's name is unique in its region. Choose another.";
                    problems.push(problem_at(stack, ("Outputs", path), message).help(help));
                }
            }
        }
        Ok(problems)
    }
}
