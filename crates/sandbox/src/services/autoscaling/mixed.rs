//! The mixed-instances policy. As on AWS, what an update leaves out of it stays as it was.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::input::{choice, number};
use super::state::{Group, Mixed, Template};
use crate::error::{Result, invalid};
use crate::fields::{Fields, glob};
use crate::services::ec2::catalogue::{self, InstanceType};

const MOST_OVERRIDES: usize = 40;
const SPOT_STRATEGIES: &str =
    "lowest-price capacity-optimized capacity-optimized-prioritized price-capacity-optimized";

fn has_requirements(overrides: &[Value]) -> bool {
    overrides.iter().any(|it| it.has("InstanceRequirements"))
}

impl Group {
    pub fn set_mixed(&mut self, policy: &Value) -> Result<()> {
        let (old, given) = (self.mixed.as_ref(), &policy["InstancesDistribution"]);
        let overrides = match old {
            Some(old) if !policy["LaunchTemplate"].has("Overrides") => old.overrides.clone(),
            _ => policy["LaunchTemplate"].list("Overrides").to_vec(),
        };
        let usual = if has_requirements(&overrides) { "lowest-price" } else { "prioritized" };
        let spot_strategy = choice(given, "SpotAllocationStrategy", SPOT_STRATEGIES)?
            .unwrap_or_else(|| old.map_or("lowest-price", |old| &old.spot_strategy).to_owned());
        let pools = number(given, "SpotInstancePools", 1..=20)?;
        if pools.is_some() && spot_strategy != "lowest-price" {
            invalid!(
                "SpotInstancePools option is only available with the lowest-price allocation strategy."
            );
        }
        let mixed = Mixed {
            on_demand_strategy: choice(
                given,
                "OnDemandAllocationStrategy",
                "prioritized lowest-price",
            )?
            .unwrap_or_else(|| old.map_or(usual, |old| &old.on_demand_strategy).to_owned()),
            base: number(given, "OnDemandBaseCapacity", 0..=i32::MAX.into())?
                .unwrap_or(old.map_or(0, |old| old.base)),
            percentage: number(given, "OnDemandPercentageAboveBaseCapacity", 0..=100)?
                .unwrap_or(old.map_or(100, |old| old.percentage)),
            pools: (spot_strategy == "lowest-price")
                .then(|| pools.or(old.and_then(|old| old.pools)).unwrap_or(2)),
            price: (given.text("SpotMaxPrice").or(old.and_then(|old| old.price.clone())))
                .filter(|price| !price.is_empty()),
            spot_strategy,
            overrides,
        };
        mixed.check()?;
        self.mixed = Some(mixed);
        Ok(())
    }
}

impl Mixed {
    fn check(&self) -> Result<()> {
        if self.overrides.len() > MOST_OVERRIDES {
            invalid!("A mixed instances policy can have at most {MOST_OVERRIDES} overrides");
        }
        if self.price.as_ref().is_some_and(|text| !text.parse().is_ok_and(|it: f64| it >= 0.001)) {
            invalid!("SpotMaxPrice must be a number of at least 0.001");
        }
        let types: Vec<String> =
            self.overrides.iter().filter_map(|it| it.text("InstanceType")).collect();
        if let Some(name) = types.iter().find(|name| catalogue::find(name).is_none()) {
            invalid!("The specified instance type {name} is not valid");
        }
        if types.iter().collect::<BTreeSet<_>>().len() < types.len() {
            invalid!("Cannot add same instance type override more than once");
        }
        if !has_requirements(&self.overrides) {
            return Ok(());
        }
        if !types.is_empty() {
            invalid!(
                "You can't specify both InstanceType and InstanceRequirements in the overrides"
            );
        }
        if [&self.on_demand_strategy, &self.spot_strategy]
            .iter()
            .any(|it| it.ends_with("prioritized"))
        {
            invalid!(
                "A prioritized allocation strategy is not supported with InstanceRequirements"
            );
        }
        for needs in self.overrides.iter().map(|it| &it["InstanceRequirements"]) {
            for range in [&needs["VCpuCount"], &needs["MemoryMiB"]] {
                range.need("Min")?;
                if range.has("Max") && range.int("Max") < range.int("Min") {
                    invalid!("The minimum of a requirement must not be above its maximum");
                }
            }
        }
        Ok(())
    }

    /// The types that may launch, best first. `None` leaves it to the launch template.
    pub fn types(&self) -> Option<Vec<InstanceType>> {
        let each = self.overrides.iter().flat_map(|it| match it.text("InstanceType") {
            Some(name) => catalogue::find(&name).into_iter().collect(),
            None => fitting(&it["InstanceRequirements"]),
        });
        (!self.overrides.is_empty()).then(|| each.collect())
    }

    /// Whether the next instance is a Spot one, given those that are there.
    pub fn next_is_spot(&self, on_demand: i64, all: i64) -> bool {
        let above_base = (all + 1 - self.base).max(0);
        on_demand >= self.base.min(all + 1) + (above_base * self.percentage + 99) / 100
    }

    pub fn describe(&self, template: &Template) -> Value {
        json!({
            "LaunchTemplate": {"LaunchTemplateSpecification": template, "Overrides": self.overrides},
            "InstancesDistribution": {
                "OnDemandAllocationStrategy": self.on_demand_strategy, "OnDemandBaseCapacity": self.base,
                "OnDemandPercentageAboveBaseCapacity": self.percentage,
                "SpotAllocationStrategy": self.spot_strategy, "SpotInstancePools": self.pools,
                "SpotMaxPrice": self.price,
            },
        })
    }
}

/// The smallest first, which stands for the cheapest.
fn fitting(needs: &Value) -> Vec<InstanceType> {
    let within = |key: &str, amount: u32| {
        (needs[key].int("Min").unwrap_or(0)..=needs[key].int("Max").unwrap_or(i64::MAX))
            .contains(&amount.into())
    };
    let excluded = needs.texts("ExcludedInstanceTypes");
    let fits = |kind: &InstanceType| {
        within("VCpuCount", kind.cpus())
            && within("MemoryMiB", kind.memory_mib())
            && !(kind.is_arm() || kind.is_old() || kind.is_burstable())
            && !excluded.iter().any(|pattern| glob(pattern, &kind.name()))
    };
    let mut types: Vec<_> = catalogue::all().filter(fits).collect();
    types.sort_by_key(|kind| (kind.cpus(), kind.memory_mib()));
    types
}
