//! A managed group's `AWS::EKS::Nodegroup` resource.

use keelctl_asg::Settings;
use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::ids::{GROUP, NODE_ROLE, launch_template_id};
use super::launch::{self, resource_tags};
use super::node_role;
use super::record::{ClusterInfo, ReadBack, Record};
use crate::network::Layout;
use crate::nodegroup::image::Flavor;
use crate::nodegroup::model::{
    ByKind, Capacity, GroupConfig, GroupModel, LaunchSource, Managed, NodeRoleSource, Pins,
};
use crate::nodegroup::spec::{
    GroupKind, NodeRepair, Sizes, Taint, TaintEffect, UpdateConfig, UpdateStrategy,
};
use crate::nodegroup::user_data::boot::Joiner;
use crate::template::read::{self, Expr, Unreadable, properties};
use crate::template::{Builder, attribute, reference};
use crate::values::{filled, texts, unless};

properties! {
    struct Nodegroup {
        cluster_name: Value,
        nodegroup_name: Value,
        node_role: Expr,
        subnets: Value,
        instance_types: Option<Vec<String>>,
        capacity_type: Option<Capacity>,
        ami_type: Option<String>,
        release_version: Option<String>,
        launch_template: Option<LaunchTemplate>,
        scaling_config: ScalingConfig,
        update_config: Option<Update>,
        node_repair_config: Option<Value>,
        labels: Option<Tags>,
        taints: Option<Vec<TaintEntry>>,
        tags: Option<Tags>,
    }
    struct LaunchTemplate { id: Expr, version: Option<Expr> }
    struct ScalingConfig { min_size: u32, max_size: u32, desired_size: Option<u32> }
    struct Update { max_unavailable: Option<u32>, max_unavailable_percentage: Option<u32>, update_strategy: Option<UpdateStrategy> }
    struct TaintEntry { key: String, value: Option<String>, effect: String }
}

/// Changes the case of each key's first letter. That is all that differs between `nodeRepairConfig`
/// in a file and in a template.
fn recased(value: Value, recase: fn(&char) -> char) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| recased(item, recase)).collect(),
        Value::Object(map) => {
            let entries = map.into_iter().map(|(key, inner)| {
                let mut letters = key.chars();
                let first = letters.next().as_ref().map(recase);
                (first.into_iter().chain(letters).collect::<String>(), recased(inner, recase))
            });
            entries.collect()
        }
        scalar => scalar,
    }
}

pub fn render(
    template: &mut Builder,
    group: &GroupModel,
    managed: &Managed,
    layout: &Layout,
    was: Option<&GroupModel>,
) {
    let GroupConfig { scaling, labels: _, taints, update } = &group.config;
    let Managed { instance_types, capacity, ami_type, launch, pins, repair } = managed;
    let UpdateConfig { max_unavailable, max_unavailable_percentage, update_strategy } = *update;
    let taints = taints.iter().map(|Taint { key, value, effect }| TaintEntry {
        key: key.clone(),
        value: Some(value.clone()),
        effect: effect.in_eks().to_owned(),
    });
    // Dropping either from a template would leave EKS's setting as it is.
    let either = || [Some(group), was].into_iter().flatten();
    let spells_update = either().any(|it| it.config.update != UpdateConfig::default());
    let update_strategy = either()
        .any(|it| it.config.update.update_strategy.is_some())
        .then(|| update_strategy.unwrap_or_default());
    let spells_repair = either().filter_map(GroupModel::managed).any(|it| it.repair.is_some());
    let mut repair = repair.clone().unwrap_or_default();
    repair.enabled.get_or_insert(false);
    let is_type_in_launch = group.launch().is_some_and(|it| it.instance_type.is_some());
    let resource = Nodegroup {
        cluster_name: json!(layout.cluster),
        nodegroup_name: json!(group.actual_name),
        node_role: match &group.role_source {
            NodeRoleSource::Role(arn) => Expr::Literal(arn.clone()),
            _ => Expr::Intrinsic(attribute(NODE_ROLE, "Arn")),
        },
        subnets: layout.render_subnets(&group.subnets),
        instance_types: texts(instance_types).filter(|_| !is_type_in_launch),
        capacity_type: unless(*capacity, Capacity::OnDemand),
        ami_type: ami_type.clone(),
        release_version: pins.release.clone(),
        launch_template: Some(match launch {
            LaunchSource::Users(id) => LaunchTemplate {
                id: Expr::Literal(id.clone()),
                version: pins.launch_version.map(|it| Expr::Literal(it.to_string())),
            },
            // With no version, editing the launch template rolls no node until keelctl asks for it.
            LaunchSource::InStack(_) => LaunchTemplate {
                id: Expr::Intrinsic(reference(launch_template_id(GroupKind::Managed))),
                version: None,
            },
        }),
        scaling_config: ScalingConfig {
            min_size: scaling.min,
            max_size: scaling.max,
            desired_size: scaling.desired,
        },
        update_config: spells_update.then_some(Update {
            max_unavailable,
            max_unavailable_percentage,
            update_strategy,
        }),
        node_repair_config: spells_repair.then(|| recased(json!(repair), char::to_ascii_uppercase)),
        labels: Some(group.identity(&layout.cluster).labels),
        taints: filled(taints.collect()),
        tags: Some(resource_tags(group, &group.tags)),
    };
    template.add(GROUP, "AWS::EKS::Nodegroup", json!(resource));
}

pub fn read(
    template: &Value,
    cluster: &ClusterInfo,
    record: &Record,
) -> Result<ReadBack, Unreadable> {
    let group: Nodegroup = read::required(template, GROUP)?;
    let ami_type = group.ami_type.filter(|name| name != "CUSTOM");
    let flavor = ami_type.as_deref().map(|name| {
        Flavor::of_ami_type(name).ok_or_else(|| format!("has the unknown AmiType {name}"))
    });
    let (family, joiner) = match flavor.transpose()? {
        Some(flavor) => (flavor.family, Joiner::Eks),
        None => (record.family.unwrap_or_default(), Joiner::CustomImage),
    };
    let (launch, launch_version, type_in_launch) = match group.launch_template {
        Some(LaunchTemplate { id: Expr::Literal(id), version }) => {
            // `$Latest` and `$Default` pin nothing.
            (LaunchSource::Users(id), version.and_then(|it| it.literal()?.parse().ok()), None)
        }
        _ => {
            let launch = launch::read(template, cluster, record, family, joiner)?.launch;
            let instance_type = launch.instance_type.clone();
            (LaunchSource::InStack(launch), None, instance_type)
        }
    };
    let repair = recased(group.node_repair_config.unwrap_or_default(), char::to_ascii_lowercase);
    let taints = group.taints.into_iter().flatten().map(|TaintEntry { key, value, effect }| {
        let unknown = || format!("has the unknown taint effect {effect}");
        let effect = TaintEffect::from_eks(&effect).ok_or_else(unknown)?;
        Ok(Taint { key, value: value.unwrap_or_default(), effect })
    });
    let update = group.update_config.map(
        |Update { max_unavailable, max_unavailable_percentage, update_strategy }| {
            UpdateConfig { max_unavailable, max_unavailable_percentage, update_strategy }.tidied()
        },
    );
    let ScalingConfig { min_size, max_size, desired_size } = group.scaling_config;
    let subnets = cluster.layout.read_subnets(&group.subnets);
    Ok(ReadBack {
        by_kind: ByKind::Managed(Managed {
            instance_types: group.instance_types.unwrap_or(Vec::from_iter(type_in_launch)),
            capacity: group.capacity_type.unwrap_or_default(),
            pins: Pins { launch_version, release: group.release_version },
            repair: read::value::<Option<NodeRepair>>(&repair, GROUP)?.and_then(NodeRepair::tidied),
            ami_type,
            launch,
        }),
        subnets: subnets.ok_or_else(|| format!("has no plain Subnets on {GROUP}"))?,
        role_source: match group.node_role {
            Expr::Literal(arn) => NodeRoleSource::Role(arn),
            Expr::Intrinsic(_) => node_role::read_source(template)?,
        },
        config: GroupConfig {
            scaling: Sizes { min: min_size, max: max_size, desired: desired_size },
            labels: group.labels.unwrap_or_default(),
            taints: taints.collect::<Result<_, Unreadable>>()?,
            update: update.unwrap_or_default(),
        },
        tags: group.tags.unwrap_or_default(),
        asg: Settings::default(),
    })
}
