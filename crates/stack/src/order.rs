//! The order of stacks: `dependsOn`, parameters taken from outputs, imports, and what
//! CloudFormation reads for itself.

use std::collections::{BTreeSet, HashMap};

use keelctl_manifest::{FieldPath, Problem};

use crate::Stack;
use crate::evaluate::{exports, imports};
use crate::external_value::{ExternalValue, Location};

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

/// The error is a cycle, with its first stack again at the end.
fn levels(needs: &[BTreeSet<usize>]) -> Result<Vec<Vec<usize>>, Vec<usize>> {
    let mut dependents = vec![Vec::new(); needs.len()];
    for (index, needed) in needs.iter().enumerate() {
        needed.iter().for_each(|other| dependents[*other].push(index));
    }
    let mut blockers: Vec<usize> = needs.iter().map(BTreeSet::len).collect();
    let mut level: Vec<usize> = (0..needs.len()).filter(|index| blockers[*index] == 0).collect();
    let mut levels = Vec::new();
    while !level.is_empty() {
        let mut next = Vec::new();
        for &dependent in level.iter().flat_map(|index| &dependents[*index]) {
            blockers[dependent] -= 1;
            next.extend((blockers[dependent] == 0).then_some(dependent));
        }
        next.sort_unstable();
        levels.push(std::mem::replace(&mut level, next));
    }

    // Whatever is still blocked needs something that is too, so following those leads into a cycle.
    let mut path: Vec<usize> = Vec::new();
    let mut blocked = (0..needs.len()).find(|index| blockers[*index] > 0);
    while let Some(index) = blocked {
        let start = path.iter().position(|earlier| *earlier == index);
        path.push(index);
        if let Some(start) = start {
            return Err(path.split_off(start));
        }
        blocked = needs[index].iter().copied().find(|other| blockers[*other] > 0);
    }
    Ok(levels)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_graph_gives_a_sound_order_or_a_real_cycle(needs in prop::collection::vec(prop::collection::btree_set(0..8usize, 0..2), 8)) {
            match levels(&needs) {
                Ok(levels) => {
                    let level_of = |index: &usize| levels.iter().position(|level| level.contains(index)).unwrap();
                    prop_assert_eq!(levels.concat().len(), needs.len());
                    for (index, needed) in needs.iter().enumerate() {
                        prop_assert!(needed.iter().all(|other| level_of(other) < level_of(&index)));
                    }
                }
                Err(cycle) => {
                    prop_assert_eq!(cycle.first(), cycle.last());
                    prop_assert!(cycle.len() > 1 && cycle.windows(2).all(|pair| needs[pair[0]].contains(&pair[1])));
                }
            }
        }
    }
}
