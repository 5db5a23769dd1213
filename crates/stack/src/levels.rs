//! Sorting things that need each other, by their indexes.

use std::collections::BTreeSet;

/// Every index once, each in a later level than all that it needs.
/// The error is a cycle, with its first stack again at the end.
pub(crate) fn levels(needs: &[BTreeSet<usize>]) -> Result<Vec<Vec<usize>>, Vec<usize>> {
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
