//! The mixed-instances policy.

use std::collections::BTreeSet;
use std::fmt;

use keelctl_plan::Fields;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

const DEFAULT_SPOT_POOLS: u32 = 2;

/// A whole policy, with AWS's defaults filled in. Make one with [`MixedPolicy::new`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MixedPolicy {
    /// Which instance types may launch.
    pub instances: Instances,
    /// How many instances are always on demand.
    pub on_demand_base: u32,
    /// The on-demand share of the rest.
    pub on_demand_percentage: u32,
    /// How on-demand types are chosen.
    pub on_demand_strategy: OnDemandStrategy,
    /// How Spot pools are chosen.
    pub spot_strategy: SpotStrategy,
    /// How many Spot pools are used. Set exactly when the strategy is the lowest price.
    pub spot_pools: Option<u32>,
    /// The most to pay for a Spot instance.
    pub spot_max_price: Option<Price>,
}

/// Which instance types may launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Instances {
    /// These, in order of priority. With none, the launch template's.
    Types(Vec<String>),
    /// Any that fits.
    Requirements(Requirements),
}

/// What an instance type must offer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Requirements {
    /// The number of vCPUs.
    pub cpu: Bounds,
    /// The memory, in MiB.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Bounds,
    /// Types that must not launch. `*` stands for any text, as in `t2.*`.
    #[serde(default)]
    pub excluded_instance_types: BTreeSet<String>,
}

/// A range, ends included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    /// The least.
    #[serde(default)]
    #[schemars(range(max = 2_147_483_647))]
    pub min: u32,
    /// The most. Unset is no limit.
    #[schemars(range(max = 2_147_483_647))]
    pub max: Option<u32>,
}

/// How on-demand types are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum OnDemandStrategy {
    Prioritized,
    LowestPrice,
}

/// How Spot pools are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum SpotStrategy {
    LowestPrice,
    CapacityOptimized,
    CapacityOptimizedPrioritized,
    PriceCapacityOptimized,
}

/// Dollars an hour, in its shortest spelling.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Price(String);

impl Price {
    /// The price that `text` spells, if it is a positive number.
    pub fn parse(text: &str) -> Option<Self> {
        let dollars = text.parse::<f64>().ok().filter(|it| it.is_finite() && *it > 0.0)?;
        Some(Self(dollars.to_string()))
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl MixedPolicy {
    /// The policy that AWS makes when told nothing but `instances`.
    pub fn new(instances: Instances) -> Self {
        Self {
            on_demand_strategy: match instances {
                Instances::Types(_) => OnDemandStrategy::Prioritized,
                Instances::Requirements(_) => OnDemandStrategy::LowestPrice,
            },
            instances,
            on_demand_base: 0,
            on_demand_percentage: 100,
            spot_strategy: SpotStrategy::LowestPrice,
            spot_pools: Some(DEFAULT_SPOT_POOLS),
            spot_max_price: None,
        }
    }

    /// Sets the Spot strategy, and the number of pools if that strategy has one.
    #[must_use]
    pub fn with_spot(mut self, strategy: Option<SpotStrategy>, pools: Option<u32>) -> Self {
        self.spot_strategy = strategy.unwrap_or(SpotStrategy::LowestPrice);
        self.spot_pools = (self.spot_strategy == SpotStrategy::LowestPrice)
            .then(|| pools.filter(|pools| *pools > 0).unwrap_or(DEFAULT_SPOT_POOLS));
        self
    }

    /// Whether any of its instances may be Spot ones.
    pub fn has_spot(&self) -> bool {
        self.on_demand_percentage < 100
    }

    pub(super) fn describe(&self, fields: &mut Fields) {
        let mut set = |name, value| fields.set(format!("mixedInstancesPolicy.{name}"), value);
        match &self.instances {
            Instances::Types(types) => set("instanceTypes", json!(types)),
            Instances::Requirements(needs) => {
                set("instanceRequirements.cpu.min", json!(needs.cpu.min));
                set("instanceRequirements.cpu.max", json!(needs.cpu.max));
                set("instanceRequirements.memoryMiB.min", json!(needs.memory_mib.min));
                set("instanceRequirements.memoryMiB.max", json!(needs.memory_mib.max));
                let excluded = Some(&needs.excluded_instance_types).filter(|it| !it.is_empty());
                set("instanceRequirements.excludedInstanceTypes", json!(excluded));
            }
        }
        set("onDemandBaseCapacity", json!(self.on_demand_base));
        set("onDemandPercentageAboveBaseCapacity", json!(self.on_demand_percentage));
        set("onDemandAllocationStrategy", json!(self.on_demand_strategy));
        set("spotAllocationStrategy", json!(self.spot_strategy));
        set("spotInstancePools", json!(self.spot_pools));
        set("spotMaxPrice", json!(self.spot_max_price));
    }
}
