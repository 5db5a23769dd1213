//! A self-managed group's Auto Scaling group. It has no update policy: only keelctl replaces nodes.

use std::collections::BTreeSet;

use keelctl_asg::{Instances, METRICS, MixedPolicy, Price, Settings, Tag};
use serde_json::{Value, json};

use super::group::{Record, Site, take_over};
use super::launch::{instance_tags, launch_template_id};
use super::node_role::ACCESS_ENTRY;
use super::security::NODE_SECURITY_GROUP;
use crate::names::tag;
use crate::network::layout::Layout;
use crate::nodegroup::model::group::{Capacity, Config, Fixed, GroupMemo, GroupModel, Pins};
use crate::nodegroup::model::launch::Launch;
use crate::nodegroup::model::node_role::{NodeRoleSource, Role};
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::UpdateConfig;
use crate::nodegroup::user_data::Joiner;
use crate::template::{
    Builder, Unreadable, attribute, in_stack_name, items, properties, scalar, typed,
};

pub const SCALING_GROUP: &str = "NodeGroup";

/// A patch takes a list for a set, but the order of instance types is their priority.
pub fn order_instance_types(template: &mut Value, rendered: &Value) {
    take_over(template, rendered, "/Properties/MixedInstancesPolicy/LaunchTemplate/Overrides");
}

/// eksctl repeats in its update policy the processes that it suspended.
pub fn suspended_by_eksctl(template: &Value) -> BTreeSet<String> {
    let policy = &template["Resources"][SCALING_GROUP]["UpdatePolicy"]["AutoScalingRollingUpdate"];
    typed(&policy["SuspendProcesses"]).unwrap_or_default()
}

fn render_mix(mix: &MixedPolicy, launch_template: Value) -> Value {
    let types = match &mix.instances {
        Instances::Types(types) => types.as_slice(),
        Instances::Requirements(_) => &[],
    };
    json!({
        "LaunchTemplate": {
            "LaunchTemplateSpecification": launch_template,
            "Overrides": types.iter().map(|name| json!({"InstanceType": name})).collect::<Value>(),
        },
        "InstancesDistribution": {
            "OnDemandBaseCapacity": mix.on_demand_base,
            "OnDemandPercentageAboveBaseCapacity": mix.on_demand_percentage,
            "SpotAllocationStrategy": mix.spot_strategy,
            "SpotInstancePools": mix.spot_pools,
            "SpotMaxPrice": mix.spot_max_price,
        },
    })
}

fn read_mix(policy: &Value) -> Option<MixedPolicy> {
    let overrides = policy["LaunchTemplate"]["Overrides"].as_array()?;
    let types = overrides.iter().filter_map(|it| typed(&it["InstanceType"])).collect();
    let shares = &policy["InstancesDistribution"];
    let usual = MixedPolicy::new(Instances::Types(types))
        .with_spot(typed(&shares["SpotAllocationStrategy"]), scalar(&shares["SpotInstancePools"]));
    Some(MixedPolicy {
        on_demand_base: scalar(&shares["OnDemandBaseCapacity"]).unwrap_or(usual.on_demand_base),
        on_demand_percentage: scalar(&shares["OnDemandPercentageAboveBaseCapacity"])
            .unwrap_or(usual.on_demand_percentage),
        spot_max_price: shares["SpotMaxPrice"].as_str().and_then(Price::parse),
        ..usual
    })
}

fn read_fleet(group: &Value, cluster: &str) -> Settings {
    let metrics = items(&group["MetricsCollection"]).iter().flat_map(|collection| {
        typed::<Vec<String>>(&collection["Metrics"])
            .unwrap_or_else(|| METRICS.map(str::to_owned).into())
    });
    let tags = items(&group["Tags"])
        .iter()
        .filter_map(|it| Some((typed::<String>(&it["Key"])?, Tag::new(it["Value"].as_str()?))));
    let is_ours = |key: &str| {
        key == "Name" || key == tag::in_cluster(cluster) || key.starts_with(tag::AUTOSCALER)
    };
    Settings {
        mixed: read_mix(&group["MixedInstancesPolicy"]),
        tags: tags.filter(|(key, _)| is_ours(key)).collect(),
        capacity_rebalance: scalar(&group["CapacityRebalance"]).unwrap_or_default(),
        max_instance_lifetime: scalar(&group["MaxInstanceLifetime"]).filter(|seconds| *seconds > 0),
        metrics: metrics.collect(),
        load_balancers: items(&group["LoadBalancerNames"]).iter().filter_map(typed).collect(),
        target_groups: items(&group["TargetGroupARNs"]).iter().filter_map(typed).collect(),
        ..Settings::default()
    }
}

impl GroupModel {
    pub fn render_self_managed(&self, template: &mut Builder, layout: &Layout) {
        let (fleet, sizes) = (&self.fleet, self.config.scaling);
        let launch_template = json!({
            "LaunchTemplateName": in_stack_name(""),
            "Version": attribute(launch_template_id(GroupKind::SelfManaged), "LatestVersionNumber"),
        });
        let list = |items: &BTreeSet<String>| (!items.is_empty()).then(|| json!(items));
        let tags = fleet.tags.iter().map(|(key, tag)| json!({"Key": key, "Value": tag.value, "PropagateAtLaunch": tag.propagates}));
        let group = json!({
            "MinSize": sizes.min.to_string(),
            "MaxSize": sizes.max.to_string(),
            "DesiredCapacity": sizes.desired.map(|size| size.to_string()),
            "VPCZoneIdentifier": layout.render_subnets(&self.fixed.subnets),
            "LaunchTemplate": fleet.mixed.is_none().then_some(&launch_template),
            "MixedInstancesPolicy": fleet.mixed.as_ref().map(|mix| render_mix(mix, launch_template.clone())),
            "CapacityRebalance": fleet.capacity_rebalance.then_some(true),
            "MaxInstanceLifetime": fleet.max_instance_lifetime,
            "MetricsCollection": list(&fleet.metrics).map(|metrics| [json!({"Granularity": "1Minute", "Metrics": metrics})]),
            "LoadBalancerNames": list(&fleet.load_balancers),
            "TargetGroupARNs": list(&fleet.target_groups),
            "Tags": tags.collect::<Value>(),
        });
        template.add(SCALING_GROUP, "AWS::AutoScaling::AutoScalingGroup", group);
        let has_shared_group = self.launch.as_ref().is_some_and(|launch| launch.has_shared_group);
        template.output("FeaturePrivateNetworking", self.fixed.is_private().to_string().into());
        template.output("FeatureSharedSecurityGroup", has_shared_group.to_string().into());
        template
            .output("FeatureLocalSecurityGroup", self.fixed.has_security_group.to_string().into());
    }

    /// Less its names, and what only the record tells.
    pub fn read_self_managed(
        template: &Value,
        site: &Site<'_>,
        record: &Record,
    ) -> Result<Self, Unreadable> {
        let group = properties(template, SCALING_GROUP);
        let lacks = |what: &str| format!("has no plain {what} on {SCALING_GROUP}");
        let (min, max) = scalar(&group["MinSize"])
            .zip(scalar(&group["MaxSize"]))
            .ok_or_else(|| lacks("sizes"))?;
        let family = record.family.unwrap_or_default();
        let (mut launch, identity) =
            Launch::read(template, site, record, (family, Joiner::SelfManaged))?;
        let fleet = read_fleet(group, &site.layout.cluster);
        if let Some(name) = fleet.tags.get("Name") {
            launch.instance_name.clone_from(&name.value);
        }
        let mut tags = instance_tags(template);
        tags.remove("Name");
        Ok(Self {
            name: String::new(),
            actual_name: String::new(),
            fixed: Fixed {
                kind: GroupKind::SelfManaged,
                capacity: Capacity::of(&fleet),
                is_windows: family.is_windows(),
                subnets: site
                    .layout
                    .read_subnets(&group["VPCZoneIdentifier"])
                    .ok_or_else(|| lacks("subnets"))?,
                role: NodeRoleSource::read(template),
                has_efa: launch.efa.is_some(),
                has_security_group: !properties(template, NODE_SECURITY_GROUP).is_null(),
                ..Fixed::default()
            },
            config: Config {
                scaling: Sizes { min, max, desired: scalar(&group["DesiredCapacity"]) },
                labels: identity.labels,
                taints: identity.taints,
                update: record.update.unwrap_or(UpdateConfig::UNSET),
            },
            tags,
            launch: Some(launch),
            role: Role::read(template),
            fleet,
            selector: None,
            repair: None,
            pins: Pins::default(),
            has_access_entry: !properties(template, ACCESS_ENTRY).is_null(),
            memo: GroupMemo::default(),
        })
    }
}
