//! Which fields each kind of group has, and what editing them does, as the schema says it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::group::NodeGroup;
use super::kind::GroupKind;
use crate::spec::edit::Edit::{self, InPlace, Refused, Replaces, ReplacesGroup, RollsNodes};

/// Fields, and what editing them does to a managed and to a self-managed group. A kind with `None`
/// lacks them. Every other field is in the launch template, and so rolls the nodes of both.
const EDITS: &[(&str, Option<Edit>, Option<Edit>)] = &[
    ("name", Some(Replaces), Some(Replaces)),
    ("previousName", Some(ReplacesGroup), Some(ReplacesGroup)),
    ("minSize maxSize desiredCapacity updateConfig iam", Some(InPlace), Some(InPlace)),
    ("asgSuspendProcesses propagateASGTags tags", Some(InPlace), Some(InPlace)),
    (
        "privateNetworking availabilityZones subnets efaEnabled",
        Some(ReplacesGroup),
        Some(ReplacesGroup),
    ),
    (
        "instanceType instanceSelector instanceMarketOptions amiFamily ami",
        Some(ReplacesGroup),
        Some(RollsNodes),
    ),
    ("labels taints", Some(InPlace), Some(RollsNodes)),
    ("instanceTypes spot", Some(ReplacesGroup), None),
    ("launchTemplate releaseVersion", Some(RollsNodes), None),
    ("nodeRepairConfig", Some(InPlace), None),
    ("instancesDistribution maxInstanceLifetime asgMetricsCollection", None, Some(InPlace)),
    ("classicLoadBalancerNames targetGroupARNs", None, Some(InPlace)),
    ("cpuCredits enclaveEnabled kubeletExtraConfig clusterDNS", None, Some(RollsNodes)),
    ("localZones", None, Some(ReplacesGroup)),
    ("containerRuntime", None, Some(Refused)),
];

impl GroupKind {
    fn edit_of(self, field: &str) -> Option<Edit> {
        let row = EDITS.iter().find(|(fields, ..)| fields.split(' ').any(|name| name == field));
        row.map_or(
            Some(RollsNodes),
            |(_, managed, own)| if self == Self::Managed { *managed } else { *own },
        )
    }

    fn schema(self, generator: &mut SchemaGenerator) -> Schema {
        let mut schema = NodeGroup::json_schema(generator);
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.retain(|name, field| {
                self.edit_of(name).inspect(|edit| field["x-edit"] = json!(edit)).is_some()
            });
        }
        schema
    }
}

/// Stands for a group of one kind in the schema.
pub struct GroupSchema<const IS_MANAGED: bool>;

impl<const IS_MANAGED: bool> JsonSchema for GroupSchema<IS_MANAGED> {
    fn schema_name() -> Cow<'static, str> {
        if IS_MANAGED { "ManagedNodeGroup" } else { "SelfManagedNodeGroup" }.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        if IS_MANAGED { GroupKind::Managed } else { GroupKind::SelfManaged }.schema(generator)
    }
}

/// Reads the `nodeGroups` list.
pub fn self_managed<'de, D: Deserializer<'de>>(
    list: D,
) -> Result<Option<Vec<NodeGroup>>, D::Error> {
    let mut groups = Option::<Vec<NodeGroup>>::deserialize(list)?;
    groups.iter_mut().flatten().for_each(|group| group.kind = GroupKind::SelfManaged);
    Ok(groups)
}
