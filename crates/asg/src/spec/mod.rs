//! An `AutoScalingGroup` document that has been read and checked.

mod check;
mod fields;
#[cfg(test)]
mod tests;

use keelctl_manifest::{Document, DocumentType, FieldPath, Problem};
use keelctl_plan::{Address, Target};

pub use self::fields::{BalancerName, HookSpec, Manifest, Mix, Refresh, Spec};
use crate::{Hook, Instances, MixedPolicy, Price};

/// The documents that describe a [`Group`].
pub const KIND: DocumentType =
    DocumentType { api_version: "keelctl/v1alpha1", kind: "AutoScalingGroup" };

/// A checked `AutoScalingGroup` document.
#[derive(Clone, Debug)]
pub struct Group {
    manifest: Manifest,
    pub(crate) document: Document,
}

/// Whether `address` is a group's.
pub fn is_group(address: &Address) -> bool {
    address.as_str().starts_with("asg/")
}

impl Group {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.manifest.metadata.name
    }

    /// Its region, if the file names one.
    pub fn region(&self) -> Option<&str> {
        self.spec().region.as_deref()
    }

    /// Its address.
    pub fn address(&self) -> Address {
        Address::new("asg", self.name())
    }

    /// Its address in `region`.
    pub fn target(&self, region: &str) -> Target {
        Target { address: self.address(), region: region.to_owned() }
    }

    /// Whether it follows its launch template's newest version.
    pub fn follows_newest(&self) -> bool {
        self.spec().launch_template.version.is_none()
    }

    /// A problem at `path` in the document.
    pub fn problem(&self, path: &FieldPath, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.document.locate(path))
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.manifest.spec
    }
}

/// The path of a field of `spec`.
pub fn field(path: &str) -> FieldPath {
    FieldPath::dotted(&format!("spec.{path}"))
}

impl Mix {
    pub fn policy(&self) -> MixedPolicy {
        let usual = MixedPolicy::new(match &self.instance_requirements {
            Some(needs) => Instances::Requirements(needs.clone()),
            None => Instances::Types(self.instance_types.clone()),
        });
        let policy = MixedPolicy {
            on_demand_base: self.on_demand_base_capacity.unwrap_or(usual.on_demand_base),
            on_demand_percentage: (self.on_demand_percentage_above_base_capacity)
                .unwrap_or(usual.on_demand_percentage),
            on_demand_strategy: self
                .on_demand_allocation_strategy
                .unwrap_or(usual.on_demand_strategy),
            spot_max_price: self.spot_max_price.as_deref().and_then(Price::parse),
            ..usual
        };
        policy.with_spot(self.spot_allocation_strategy, self.spot_instance_pools)
    }
}

impl HookSpec {
    pub fn hook(&self) -> Hook {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Hook {
            transition: self.transition,
            heartbeat_timeout: self.heartbeat_timeout.unwrap_or(Hook::DEFAULT_TIMEOUT),
            default_result: self.default_result.unwrap_or_default(),
            target: given(&self.notification_target_arn),
            role: given(&self.role_arn),
            metadata: given(&self.notification_metadata),
        }
    }
}
