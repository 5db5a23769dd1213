//! The order of stacks: `dependsOn`, parameters taken from outputs, imports, and what
//! CloudFormation reads for itself.

use std::collections::{BTreeSet, HashMap};

use keelctl_manifest::{FieldPath, Problem};

use crate::Stack;
use crate::evaluate::{exports, imports};
use crate::external_value::{ExternalValue, Location};
use crate::levels::levels;

/// Which stacks need which, by their indexes.
pub(crate) struct Order {
    pub(crate) needs: Vec<BTreeSet<usize>>,
    /// Every stack once, each in a later level than all that it needs.
    pub(crate) levels: Vec<Vec<usize>>,
}

impl Order {
    /// The error is two documents for one stack, or a cycle. `region` is that of stacks that name none.
    pub(crate) fn of<'a>(stacks: &'a [Stack], region: Option<&'a str>) -> Result<Self, Problem> {
        let region_of = |stack: &'a Stack| stack.region().or(region);
        let evaluated: Vec<_> =
            stacks.iter().map(|stack| stack.evaluated(region_of(stack))).collect();
        let mut by_name = HashMap::new();
        let mut by_export = HashMap::new();
        let mut by_object: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, stack) in stacks.iter().enumerate() {
            if let Some(first) = by_name.insert((region_of(stack), stack.name()), index) {
                let problem = stack.problem(
                    &FieldPath::dotted("spec.stackName"),
                    format!("stack {} is described twice", stack.name()),
                );
                return Err(problem.help(format!(
                    "The other is {}. Remove one, or rename it.",
                    stacks[first].origin()
                )));
            }
            by_export.extend(
                exports(&evaluated[index])
                    .into_iter()
                    .map(|name| ((region_of(stack), name), index)),
            );
            stack
                .object
                .iter()
                .for_each(|object| by_object.entry(&object.name).or_default().push(index));
        }

        let needs_of = |(index, stack): (usize, &'a Stack)| -> BTreeSet<usize> {
            let objects = stack.depends_on.iter().flat_map(|wanted| {
                let named = by_object.get(wanted.name.as_str()).into_iter().flatten();
                named.filter(|other| {
                    stacks[**other].object.as_ref().is_some_and(|object| object.matches(wanted))
                })
            });
            let outputs = stack.sources().filter_map(|(_, from)| {
                by_name.get(&(from.region.as_deref().or(region_of(stack)), &from.stack_name))
            });
            let imported = imports(&evaluated[index])
                .into_iter()
                .filter_map(|name| by_export.get(&(region_of(stack), name)));
            objects.chain(outputs).chain(imported).copied().collect()
        };
        let needs: Vec<BTreeSet<usize>> = stacks.iter().enumerate().map(needs_of).collect();
        match levels(&needs) {
            Ok(levels) => {
                let mut writers = HashMap::new();
                for (index, stack) in stacks.iter().enumerate() {
                    let written = ExternalValue::written_by(
                        &evaluated[index],
                        region_of(stack).unwrap_or_default(),
                    );
                    writers.extend(written.into_iter().map(|reading| (reading, index)));
                }
                let writer = |reading: ExternalValue| match &reading.place {
                    Location::Output { stack, .. } => {
                        by_name.get(&(Some(reading.region.as_str()), stack.as_str())).copied()
                    }
                    _ => writers.get(&reading).copied(),
                };
                let mut links = Vec::new();
                for (index, stack) in stacks.iter().enumerate() {
                    let Some(region) = region_of(stack) else { continue };
                    let mut read = ExternalValue::all_in(&evaluated[index], region);
                    read.extend(stack.ssm_parameters(None, region).into_values());
                    links.extend(read.into_iter().filter_map(writer).map(|other| (index, other)));
                }
                Ok(Self { needs, levels }.with_weak_links(links))
            }
            Err(cycle) => {
                let names: Vec<&str> = cycle.iter().map(|index| stacks[*index].name()).collect();
                let message = format!("these stacks wait for each other: {}", names.join(" → "));
                let help = "Each needs the next, by dependsOn, a parameter or an import. Remove one of those links.";
                Err(stacks[cycle[0]]
                    .problem(&FieldPath::dotted("spec.dependsOn"), message)
                    .help(help))
            }
        }
    }

    /// Puts `first` before `then`, unless that closes a cycle. If it `may_reverse`, a direct need of
    /// `first` for `then` gives way.
    pub(crate) fn with_first(mut self, first: usize, then: usize, may_reverse: bool) -> Self {
        let mut needs = self.needs.clone();
        needs[first].retain(|other| !may_reverse || *other != then);
        needs[then].insert(first);
        if let Ok(levels) = levels(&needs) {
            self = Self { needs, levels };
        }
        self
    }

    /// Adds that one stack needs another, for each pair that closes no cycle. Such ties may well run
    /// both ways between stacks that are deployed.
    pub(crate) fn with_weak_links(mut self, links: Vec<(usize, usize)>) -> Self {
        for (user, used) in links {
            if self.needs[user].insert(used) {
                match levels(&self.needs) {
                    Ok(levels) => self.levels = levels,
                    Err(_) => self.needs[user].retain(|other| *other != used),
                }
            }
        }
        self
    }
}
