//! A self-managed group's Auto Scaling group. It has no update policy: only keelctl replaces nodes.

use std::collections::BTreeSet;

use keelctl_asg::{Instances, METRICS, MixedPolicy, Price, Settings, SpotStrategy, Tag};
use serde_json::{Value, json};

use super::ids::{
    ACCESS_ENTRY, EGRESS_RULE, NODE_SECURITY_GROUP, SCALING_GROUP, launch_template_id,
};
use super::launch::{self, ReadLaunch};
use super::node_role;
use super::record::{ClusterInfo, ReadBack, Record};
use crate::names::tag;
use crate::network::Layout;
use crate::nodegroup::model::{ByKind, GroupConfig, GroupModel, SelfManaged};
use crate::nodegroup::spec::{GroupKind, Sizes, UpdateConfig};
use crate::nodegroup::user_data::boot::Joiner;
use crate::template::read::{self, Expr, Unreadable, properties};
use crate::template::{Builder, attribute, in_stack_name};
use crate::values::{filled, if_on, texts};

properties! {
    /// As with eksctl, a `Size` is written as text. It is read as a number.
    struct AutoScalingGroup<Size> {
        min_size: Size,
        max_size: Size,
        desired_capacity: Option<Size>,
        #[serde(rename = "VPCZoneIdentifier")]
        subnets: Value,
        launch_template: Option<Value>,
        mixed_instances_policy: Option<Mix>,
        capacity_rebalance: Option<bool>,
        max_instance_lifetime: Option<u32>,
        metrics_collection: Option<Vec<Collection>>,
        load_balancer_names: Option<Vec<Expr>>,
        #[serde(rename = "TargetGroupARNs")]
        target_groups: Option<Vec<Expr>>,
        tags: Option<Vec<TagEntry>>,
    }
    struct Mix { launch_template: MixTemplate, instances_distribution: Option<Shares> }
    struct MixTemplate { launch_template_specification: Value, overrides: Option<Vec<Override>> }
    struct Override { instance_type: Option<String> }
    #[derive(Default)]
    struct Shares {
        on_demand_base_capacity: Option<u32>,
        on_demand_percentage_above_base_capacity: Option<u32>,
        spot_allocation_strategy: Option<SpotStrategy>,
        spot_instance_pools: Option<u32>,
        spot_max_price: Option<String>,
    }
    struct Collection { granularity: Option<String>, metrics: Option<Vec<String>> }
    struct TagEntry { key: String, value: Expr, propagate_at_launch: Option<bool> }
}

impl Mix {
    fn of(mix: &MixedPolicy, launch_template_specification: Value) -> Self {
        let types = match &mix.instances {
            Instances::Types(types) => types.as_slice(),
            Instances::Requirements(_) => &[],
        };
        let overrides = types.iter().map(|name| Override { instance_type: Some(name.clone()) });
        let overrides = Some(overrides.collect());
        Self {
            launch_template: MixTemplate { launch_template_specification, overrides },
            instances_distribution: Some(Shares {
                on_demand_base_capacity: Some(mix.on_demand_base),
                on_demand_percentage_above_base_capacity: Some(mix.on_demand_percentage),
                spot_allocation_strategy: Some(mix.spot_strategy),
                spot_instance_pools: mix.spot_pools,
                spot_max_price: mix.spot_max_price.as_ref().map(Price::to_string),
            }),
        }
    }

    fn into_policy(self) -> Option<MixedPolicy> {
        let types = self.launch_template.overrides?.into_iter().filter_map(|it| it.instance_type);
        let shares = self.instances_distribution.unwrap_or_default();
        let usual = MixedPolicy::new(Instances::Types(types.collect()))
            .with_spot(shares.spot_allocation_strategy, shares.spot_instance_pools);
        let percentage = shares.on_demand_percentage_above_base_capacity;
        Some(MixedPolicy {
            on_demand_base: shares.on_demand_base_capacity.unwrap_or(usual.on_demand_base),
            on_demand_percentage: percentage.unwrap_or(usual.on_demand_percentage),
            spot_max_price: shares.spot_max_price.as_deref().and_then(Price::parse),
            ..usual
        })
    }
}

pub fn render(template: &mut Builder, group: &GroupModel, own: &SelfManaged, layout: &Layout) {
    let SelfManaged {
        launch: _,
        has_security_group,
        has_shared_group,
        has_egress_rules: _,
        has_access_entry: _,
    } = own;
    let (asg, sizes) = (&group.asg, group.config.scaling);
    let launch_template = json!({
        "LaunchTemplateName": in_stack_name(""),
        "Version": attribute(launch_template_id(GroupKind::SelfManaged), "LatestVersionNumber"),
    });
    let list =
        |names: &BTreeSet<String>| filled(names.iter().cloned().map(Expr::Literal).collect());
    let collection = |metrics| Collection { granularity: Some("1Minute".into()), metrics };
    let tags = asg.tags.iter().map(|(key, tag)| TagEntry {
        key: key.clone(),
        value: Expr::Literal(tag.value.clone()),
        propagate_at_launch: Some(tag.propagates),
    });
    let resource = AutoScalingGroup {
        min_size: sizes.min.to_string(),
        max_size: sizes.max.to_string(),
        desired_capacity: sizes.desired.map(|size| size.to_string()),
        subnets: layout.render_subnets(&group.subnets),
        mixed_instances_policy: asg.mixed.as_ref().map(|mix| Mix::of(mix, launch_template.clone())),
        launch_template: asg.mixed.is_none().then_some(launch_template),
        capacity_rebalance: if_on(asg.capacity_rebalance),
        max_instance_lifetime: asg.max_instance_lifetime,
        metrics_collection: texts(&asg.metrics).map(|metrics| vec![collection(Some(metrics))]),
        load_balancer_names: list(&asg.load_balancers),
        target_groups: list(&asg.target_groups),
        tags: Some(tags.collect()),
    };
    template.add(SCALING_GROUP, "AWS::AutoScaling::AutoScalingGroup", json!(resource));
    template.output("FeaturePrivateNetworking", group.is_private().to_string().into());
    template.output("FeatureSharedSecurityGroup", has_shared_group.to_string().into());
    template.output("FeatureLocalSecurityGroup", has_security_group.to_string().into());
}

pub fn read(
    template: &Value,
    cluster: &ClusterInfo,
    record: &Record,
) -> Result<ReadBack, Unreadable> {
    let group: AutoScalingGroup<u32> = read::required(template, SCALING_GROUP)?;
    let family = record.family.unwrap_or_default();
    let ReadLaunch { mut launch, identity, tags, has_shared_group } =
        launch::read(template, cluster, record, family, Joiner::SelfManaged)?;
    // With no list, a collection has every metric.
    let metrics = group.metrics_collection.into_iter().flatten();
    let metrics = metrics.flat_map(|it| it.metrics.unwrap_or(METRICS.map(str::to_owned).into()));
    // keelctl writes these out, so an intrinsic was added by hand, and a patch leaves it alone.
    let literals =
        |list: Option<Vec<Expr>>| list.into_iter().flatten().filter_map(Expr::literal).collect();
    let in_cluster = tag::in_cluster(&cluster.layout.cluster);
    let is_ours = |it: &TagEntry| {
        it.key == "Name" || it.key == in_cluster || it.key.starts_with(tag::AUTOSCALER)
    };
    let asg_tags = group.tags.into_iter().flatten().filter(is_ours);
    let asg = Settings {
        mixed: group.mixed_instances_policy.and_then(Mix::into_policy),
        tags: asg_tags.filter_map(|it| Some((it.key, Tag::new(&it.value.literal()?)))).collect(),
        capacity_rebalance: group.capacity_rebalance.unwrap_or_default(),
        max_instance_lifetime: group.max_instance_lifetime.filter(|seconds| *seconds > 0),
        metrics: metrics.collect(),
        load_balancers: literals(group.load_balancer_names),
        target_groups: literals(group.target_groups),
        ..Settings::default()
    };
    if let Some(name) = asg.tags.get("Name") {
        launch.instance_name.clone_from(&name.value);
    }
    let subnets = cluster.layout.read_subnets(&group.subnets);
    Ok(ReadBack {
        by_kind: ByKind::SelfManaged(SelfManaged {
            has_security_group: read::has(template, NODE_SECURITY_GROUP),
            has_egress_rules: read::has(template, EGRESS_RULE),
            has_access_entry: read::has(template, ACCESS_ENTRY),
            has_shared_group,
            launch,
        }),
        subnets: subnets.ok_or_else(|| format!("has no plain subnets on {SCALING_GROUP}"))?,
        role_source: node_role::read_source(template)?,
        config: GroupConfig {
            scaling: Sizes {
                min: group.min_size,
                max: group.max_size,
                desired: group.desired_capacity,
            },
            labels: identity.labels,
            taints: identity.taints,
            update: record.update.unwrap_or(UpdateConfig::UNSET),
        },
        tags,
        asg,
    })
}
