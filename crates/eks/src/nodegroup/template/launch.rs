//! The `AWS::EC2::LaunchTemplate` resource in a group's stack.

use std::collections::BTreeMap;

use keelctl_stack::Tags;
use serde_json::{Map, Value, json};

use super::ids::{EFA_GROUP, NODE_PROFILE, PLACEMENT_GROUP, kind_of, launch_template_id};
use super::record::{ClusterInfo, Record};
use super::security;
use crate::names::tag;
use crate::network::Export;
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::model::{Efa, GroupModel, Launch, NodeRoleSource, PlacementGroup, Volume};
use crate::nodegroup::spec::{
    CapacityReservation, CpuCredits, GroupKind, ReservationPreference, ReservationTarget,
};
use crate::nodegroup::user_data::boot::{Boot, Identity, Join, Joiner};
use crate::template::read::{self, Expr, Tag, Unreadable, properties};
use crate::template::{Builder, attribute, in_stack_name};
use crate::values::unless;

properties! {
    pub struct LaunchData {
        pub image_id: Option<String>,
        pub instance_type: Option<String>,
        pub iam_instance_profile: Option<Profile>,
        block_device_mappings: Option<Vec<Mapping>>,
        pub key_name: Option<String>,
        metadata_options: Option<Metadata>,
        security_group_ids: Option<Vec<Value>>,
        network_interfaces: Option<Vec<Interface>>,
        placement: Option<Placement>,
        capacity_reservation_specification: Option<Reservation>,
        instance_market_options: Option<Market>,
        credit_specification: Option<Credits>,
        ebs_optimized: Option<bool>,
        monitoring: Option<Toggle>,
        enclave_options: Option<Toggle>,
        tag_specifications: Option<Vec<Tagged>>,
        pub user_data: Option<String>,
    }
    pub struct Profile { pub arn: Option<Expr> }
    struct Mapping { device_name: String, ebs: Option<Map<String, Value>> }
    #[derive(Default)]
    struct Metadata { http_tokens: Option<String>, http_put_response_hop_limit: Option<u32> }
    struct Interface {
        network_card_index: Option<u32>,
        device_index: Option<u32>,
        interface_type: Option<String>,
        groups: Option<Vec<Value>>,
    }
    struct Placement { group_name: Option<Expr> }
    struct Reservation {
        capacity_reservation_preference: Option<ReservationPreference>,
        capacity_reservation_target: Option<Target>,
    }
    struct Target {
        capacity_reservation_id: Option<String>,
        capacity_reservation_resource_group_arn: Option<String>,
    }
    struct Market { market_type: Option<String> }
    struct Credits { cpu_credits: Option<CpuCredits> }
    struct Toggle { enabled: Option<bool> }
    struct Tagged { resource_type: String, tags: Option<Vec<Tag>> }
}

const CAPACITY_BLOCK: &str = "capacity-block";

/// The launch template's data as it is written. It is null if the stack has no launch template.
pub fn launch_data(template: &Value) -> &Value {
    &template["Resources"][launch_template_id(kind_of(template))]["Properties"]["LaunchTemplateData"]
}

impl LaunchData {
    pub fn read(template: &Value) -> Result<Option<Self>, Unreadable> {
        read::value(launch_data(template), launch_template_id(kind_of(template)))
    }

    /// Its volumes by device. Both tools always write a volume's type, so a mapping without one was
    /// added by hand, and is left out.
    pub fn volumes(&self) -> Result<BTreeMap<String, Volume>, Unreadable> {
        let mut volumes = BTreeMap::new();
        for Mapping { device_name, ebs } in self.block_device_mappings.iter().flatten() {
            if ebs.as_ref().is_some_and(|ebs| ebs.contains_key("VolumeType")) {
                volumes.insert(device_name.clone(), read::value(&json!(ebs), device_name)?);
            }
        }
        Ok(volumes)
    }
}

/// Puts the cluster's endpoint and certificate into user data that was rendered before they were known.
pub fn fill_in_cluster(template: &mut Value, join: &Join) -> Option<()> {
    let (kind, data) = (kind_of(template), LaunchData::read(template).ok()??);
    let joiner = match kind {
        GroupKind::SelfManaged => Joiner::SelfManaged,
        GroupKind::Managed if data.image_id.is_some() => Joiner::CustomImage,
        // EKS tells these nodes itself.
        GroupKind::Managed => return Some(()),
    };
    let (id, family) = (launch_template_id(kind), Record::read(template).ok()??.family?);
    let filled = join.fill(&data.user_data?, family, joiner)?;
    template["Resources"][id]["Properties"]["LaunchTemplateData"]["UserData"] = filled.into();
    Some(())
}

/// A group's tags, with those by which eksctl knows a managed group.
pub fn resource_tags(group: &GroupModel, own: &Tags) -> Tags {
    let mut tags = own.clone();
    if group.is_managed() {
        tags.insert(tag::GROUP.into(), group.actual_name.clone());
        tags.insert(tag::GROUP_TYPE.into(), GroupKind::Managed.in_tag().into());
    }
    tags
}

/// Adds the launch template and what it refers to, unless the group uses the user's.
pub fn render(template: &mut Builder, group: &GroupModel, cluster: &ClusterInfo) {
    let Some(launch) = group.launch() else { return };
    let groups = security::render(template, group, launch, cluster.layout);
    let Launch {
        image,
        is_image_chosen: _,
        instance_type,
        instance_name,
        volumes,
        main_device,
        key_name,
        ssh: _,
        security_groups: _,
        efa,
        placement,
        reservation,
        is_capacity_block,
        allows_imds_v1,
        blocks_pod_imds,
        is_ebs_optimized,
        is_monitored,
        has_enclaves,
        cpu_credits,
        boot,
    } = launch.clone();
    let mapping =
        |(device_name, volume)| Mapping { device_name, ebs: json!(volume).as_object().cloned() };
    let mut mappings: Vec<_> = volumes.into_iter().map(mapping).collect();
    mappings.sort_by_key(|it| it.device_name != main_device);
    let has_interfaces = !group.is_managed() || efa.is_some();
    let interfaces = (0..efa.map_or(1, |efa| efa.cards)).map(|card| Interface {
        network_card_index: Some(card),
        device_index: Some(card.min(1)),
        interface_type: efa.map(|_| "efa".into()),
        groups: Some(groups.clone()),
    });
    let placement = placement.map(|group| match group {
        PlacementGroup::Named(name) => Expr::Literal(name),
        PlacementGroup::InStack => {
            let properties = json!({"Strategy": "cluster"});
            Expr::Intrinsic(template.add(PLACEMENT_GROUP, "AWS::EC2::PlacementGroup", properties))
        }
    });
    let profile = match &group.role_source {
        NodeRoleSource::Profile(arn) => Expr::Literal(arn.clone()),
        _ => Expr::Intrinsic(attribute(NODE_PROFILE, "Arn")),
    };
    let tags = resource_tags(group, group.launch_tags());
    let name = (!tags.contains_key("Name")).then(|| ("Name".to_owned(), instance_name));
    let tags = name.into_iter().chain(tags).map(|(key, it)| Tag { key, value: Expr::Literal(it) });
    let tags: Vec<_> = tags.collect();
    let tagged = ["instance", "volume", "network-interface"]
        .map(|kind| Tagged { resource_type: kind.into(), tags: Some(tags.clone()) });
    let reservation = unless(reservation, CapacityReservation::default()).map(|it| Reservation {
        capacity_reservation_preference: it.capacity_reservation_preference,
        capacity_reservation_target: it.capacity_reservation_target.map(|target| Target {
            capacity_reservation_id: target.id,
            capacity_reservation_resource_group_arn: target.group_arn,
        }),
    });
    let toggle = |is_on: bool| is_on.then_some(Toggle { enabled: Some(true) });
    let data = LaunchData {
        image_id: image,
        instance_type,
        iam_instance_profile: (!group.is_managed()).then_some(Profile { arn: Some(profile) }),
        block_device_mappings: Some(mappings),
        key_name,
        metadata_options: Some(Metadata {
            http_tokens: Some(if allows_imds_v1 { "optional" } else { "required" }.into()),
            http_put_response_hop_limit: Some(if blocks_pod_imds { 1 } else { 2 }),
        }),
        network_interfaces: has_interfaces.then(|| interfaces.collect()),
        security_group_ids: (!has_interfaces).then_some(groups),
        placement: placement.map(|name| Placement { group_name: Some(name) }),
        capacity_reservation_specification: reservation,
        instance_market_options: is_capacity_block
            .then(|| Market { market_type: Some(CAPACITY_BLOCK.into()) }),
        credit_specification: cpu_credits.map(|_| Credits { cpu_credits }),
        ebs_optimized: is_ebs_optimized,
        monitoring: toggle(is_monitored),
        enclave_options: toggle(has_enclaves),
        tag_specifications: Some(tagged.into()),
        user_data: boot.encoded(&cluster.join, &group.identity(&cluster.layout.cluster)),
    };
    let resource = json!({"LaunchTemplateName": in_stack_name(""), "LaunchTemplateData": data});
    template.add(launch_template_id(group.kind()), "AWS::EC2::LaunchTemplate", resource);
}

/// A deployed launch template, with what it tells of a self-managed group.
pub struct ReadLaunch {
    pub launch: Box<Launch>,
    /// The labels and taints in its user data.
    pub identity: Identity,
    /// The instances' tags, without `Name`.
    pub tags: Tags,
    pub has_shared_group: bool,
}

pub fn read(
    template: &Value,
    cluster: &ClusterInfo,
    record: &Record,
    family: AmiFamily,
    joiner: Joiner,
) -> Result<ReadLaunch, Unreadable> {
    let data = LaunchData::read(template)?
        .ok_or("has no launch template; make a group of another name, and prune this one")?;
    let volumes = data.volumes()?;
    let encoded = data.user_data.unwrap_or_default();
    let (boot, identity) = Boot::read(&encoded, family, joiner, &cluster.join)
        .ok_or_else(|| format!("has user data that is not as eksctl writes it for {family}"))?;
    let mappings = data.block_device_mappings.unwrap_or_default();
    let first_device = mappings.first().map(|it| it.device_name.clone());
    let interfaces = data.network_interfaces.unwrap_or_default();
    let groups = interfaces.first().map_or(&data.security_group_ids, |first| &first.groups);
    let groups = groups.as_deref().unwrap_or_default();
    let implied = cluster.layout.implied_group(kind_of(template) == GroupKind::Managed);
    let cards = interfaces.iter().filter(|it| it.interface_type.as_deref() == Some("efa")).count();
    let cards = u32::try_from(cards).ok().filter(|cards| *cards > 0);
    let tagged = data.tag_specifications.into_iter().flatten();
    let tags = tagged.filter(|it| it.resource_type == "instance").filter_map(|it| it.tags);
    let mut tags = read::literal_tags(tags.flatten());
    let reservation = data.capacity_reservation_specification.map(|it| CapacityReservation {
        capacity_reservation_preference: it.capacity_reservation_preference,
        capacity_reservation_target: it.capacity_reservation_target.map(|target| {
            ReservationTarget {
                id: target.capacity_reservation_id,
                group_arn: target.capacity_reservation_resource_group_arn,
            }
        }),
    });
    let metadata = data.metadata_options.unwrap_or_default();
    let market = data.instance_market_options.and_then(|it| it.market_type);
    let is_on = |toggle: Option<Toggle>| toggle.is_some_and(|it| it.enabled == Some(true));
    let launch = Box::new(Launch {
        image: data.image_id,
        is_image_chosen: record.chose_image,
        instance_type: data.instance_type,
        instance_name: tags.remove("Name").unwrap_or_default(),
        volumes,
        main_device: record.main_device.clone().or(first_device).unwrap_or_default(),
        key_name: data.key_name,
        ssh: security::read_ssh(template, groups)?,
        security_groups: groups
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .filter(|id| Some(id) != implied)
            .collect(),
        efa: cards.map(|cards| Efa { cards, has_security_group: read::has(template, EFA_GROUP) }),
        placement: (data.placement.and_then(|it| it.group_name))
            .map(|name| name.literal().map_or(PlacementGroup::InStack, PlacementGroup::Named)),
        reservation: reservation.unwrap_or_default(),
        is_capacity_block: market.as_deref() == Some(CAPACITY_BLOCK),
        allows_imds_v1: metadata.http_tokens.as_deref() != Some("required"),
        blocks_pod_imds: metadata.http_put_response_hop_limit == Some(1),
        is_ebs_optimized: data.ebs_optimized,
        is_monitored: is_on(data.monitoring),
        has_enclaves: is_on(data.enclave_options),
        cpu_credits: data.credit_specification.and_then(|it| it.cpu_credits),
        boot,
    });
    let has_shared_group = groups.contains(&cluster.layout.import(Export::SharedNodeSecurityGroup));
    Ok(ReadLaunch { launch, identity, tags, has_shared_group })
}
