//! Keeping one loss's address from naming things in two regions or environments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use keelctl_plan::Address;

use crate::Plan;

/// An environment, if the run has one, and a region.
type Place = (Option<String>, String);

/// The places in which each address has been a loss during one command. One `--allow-destroy` must
/// not cover two things, even if they come up in different plans. Clones share what they have seen.
#[derive(Clone, Default)]
pub struct LossPlaces(Arc<Mutex<BTreeMap<Address, BTreeSet<Place>>>>);

impl LossPlaces {
    /// Gives each loss its place, as part of its address where that alone is ambiguous. It may be
    /// called again when more plans have been seen.
    pub fn qualify(&self, plan: &mut Plan) {
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for is_recorded in [false, true] {
            for section in &mut plan.0.sections {
                let (environment, region) =
                    (section.environment.as_deref(), &section.target.region);
                for loss in section.changes.iter_mut().flat_map(|change| &mut change.destroys) {
                    (loss.region, loss.environment) =
                        (Some(region.clone()), section.environment.clone());
                    for address in std::iter::once(&mut loss.address).chain(&mut loss.part_of) {
                        *address = address.without_place(Some(region), environment);
                        let places = seen.entry(address.clone()).or_default();
                        places.insert((section.environment.clone(), region.clone()));
                        let beside =
                            places.iter().filter(|(it, _)| it.as_deref() == environment).count();
                        let suffixes = [
                            (beside > 1).then_some(&**region),
                            environment.filter(|_| places.len() > beside),
                        ];
                        for suffix in suffixes.into_iter().flatten().filter(|_| is_recorded) {
                            *address = address.in_region(suffix);
                        }
                    }
                }
            }
        }
    }
}
