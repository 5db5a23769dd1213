//! Keeping one loss's address from naming things in two regions.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::Address;

use crate::Plan;

/// The regions in which each address has been a loss during one run. One `--allow-destroy` must not
/// cover two things, even if they come up in different plans of the run.
#[derive(Default)]
pub(crate) struct LossRegions(BTreeMap<Address, BTreeSet<String>>);

impl LossRegions {
    /// Gives each loss its region, as part of its address where that alone is ambiguous.
    pub(crate) fn qualify(&mut self, plan: &mut Plan) {
        for section in plan.sections() {
            let losses = section.changes.iter().flat_map(|change| &change.destroys);
            for address in losses.flat_map(|it| std::iter::once(&it.address).chain(&it.part_of)) {
                self.0.entry(address.clone()).or_default().insert(section.target.region.clone());
            }
        }
        for section in &mut plan.0.sections {
            let region = &section.target.region;
            for loss in section.changes.iter_mut().flat_map(|change| &mut change.destroys) {
                loss.region = Some(region.clone());
                for address in std::iter::once(&mut loss.address).chain(&mut loss.part_of) {
                    if self.0.get(address).is_some_and(|regions| regions.len() > 1) {
                        *address = address.in_region(region);
                    }
                }
            }
        }
    }
}
