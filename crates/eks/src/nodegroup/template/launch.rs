//! A group's launch template.

use std::collections::BTreeMap;

use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::group::{Record, Site, kind_of, recorded_family};
use super::node_role::NODE_PROFILE;
use super::security::{EFA_GROUP, EGRESS_RULE, read_ssh};
use crate::network::layout::Export;
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::launch::{Efa, Launch, PlacementGroup, Volume};
use crate::nodegroup::model::node_role::NodeRoleSource;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::{CapacityReservation, ReservationTarget};
use crate::nodegroup::user_data;
use crate::nodegroup::user_data::{Boot, Identity, Join, Joiner};
use crate::template::{
    Builder, Unreadable, attribute, in_stack_name, items, properties, scalar, tag_list, typed,
};

pub const PLACEMENT_GROUP: &str = "NodeGroupPlacementGroup";

pub const fn launch_template_id(kind: GroupKind) -> &'static str {
    match kind {
        GroupKind::Managed => "LaunchTemplate",
        GroupKind::SelfManaged => "NodeGroupLaunchTemplate",
    }
}

pub fn launch_data(template: &Value) -> &Value {
    &properties(template, launch_template_id(kind_of(template)))["LaunchTemplateData"]
}

/// Whether a group's user data seems to hold credentials.
pub fn has_secrets(template: &Value) -> bool {
    launch_data(template)["UserData"].as_str().is_some_and(user_data::has_secrets)
}

/// Tells the nodes of a cluster that was not there when the template was rendered where it is.
pub fn fill_in_cluster(template: &mut Value, join: &Join) -> Option<()> {
    let (kind, has_image) = (kind_of(template), !launch_data(template)["ImageId"].is_null());
    let joiner = match kind {
        GroupKind::SelfManaged => Joiner::SelfManaged,
        GroupKind::Managed if has_image => Joiner::CustomImage,
        // EKS tells them.
        GroupKind::Managed => return Some(()),
    };
    let (id, family) = (launch_template_id(kind), recorded_family(template)?);
    let text =
        template.pointer_mut(&format!("/Resources/{id}/Properties/LaunchTemplateData/UserData"))?;
    *text = join.fill(text.as_str()?, family, joiner)?.into();
    Some(())
}

pub fn instance_tags(template: &Value) -> Tags {
    let specifications = items(&launch_data(template)["TagSpecifications"]).iter();
    let tags = specifications
        .filter(|it| it["ResourceType"] == "instance")
        .flat_map(|it| items(&it["Tags"]));
    tags.filter_map(|tag| typed(&tag["Key"]).zip(typed(&tag["Value"]))).collect()
}

impl GroupModel {
    pub fn render_launch(&self, launch: &Launch, template: &mut Builder, site: &Site<'_>) {
        let (layout, is_managed) = (site.layout, self.fixed.is_managed());
        let groups = self.render_security_groups(launch, template, layout);
        let interface = |card: u32| {
            let kind = launch.efa.map(|_| "efa");
            json!({"NetworkCardIndex": card, "DeviceIndex": card.min(1), "InterfaceType": kind, "Groups": groups})
        };
        let has_interfaces = !is_managed || launch.efa.is_some();
        let interfaces: Value = (0..launch.efa.map_or(1, |efa| efa.cards)).map(interface).collect();
        let placement = launch.placement.as_ref().map(|group| match group {
            PlacementGroup::Named(name) => json!(name),
            PlacementGroup::InStack => template.add(
                PLACEMENT_GROUP,
                "AWS::EC2::PlacementGroup",
                json!({"Strategy": "cluster"}),
            ),
        });
        let profile = match &self.fixed.role {
            NodeRoleSource::Profile(arn) => json!(arn),
            _ => attribute(NODE_PROFILE, "Arn"),
        };
        let tags = if is_managed { self.managed_tags() } else { self.tags.clone() };
        let tags = tag_list(launch.instance_name.as_str().into(), &tags);
        let tagged = ["instance", "volume", "network-interface"]
            .map(|kind| json!({"ResourceType": kind, "Tags": tags}));
        let switch = |is_on: bool| is_on.then(|| json!({"Enabled": true}));
        let data = json!({
            "ImageId": launch.image,
            "InstanceType": launch.instance_type,
            "IamInstanceProfile": (!is_managed).then(|| json!({"Arn": profile})),
            "BlockDeviceMappings": launch.render_volumes(),
            "KeyName": launch.key_name,
            "MetadataOptions": {
                "HttpTokens": if launch.allows_imds_v1 { "optional" } else { "required" },
                "HttpPutResponseHopLimit": if launch.blocks_pod_imds { 1 } else { 2 },
            },
            "SecurityGroupIds": (!has_interfaces).then_some(&groups),
            "NetworkInterfaces": has_interfaces.then_some(interfaces),
            "Placement": placement.map(|name| json!({"GroupName": name})),
            "CapacityReservationSpecification": render_reservation(&launch.reservation),
            "InstanceMarketOptions": launch.is_capacity_block.then(|| json!({"MarketType": "capacity-block"})),
            "CreditSpecification": launch.cpu_credits.map(|credits| json!({"CpuCredits": credits})),
            "EbsOptimized": launch.is_ebs_optimized,
            "Monitoring": switch(launch.is_monitored),
            "EnclaveOptions": switch(launch.has_enclaves),
            "TagSpecifications": tagged,
            "UserData": launch.boot.encoded(&site.join, &self.identity(&layout.cluster)),
        });
        let launch_template =
            json!({"LaunchTemplateName": in_stack_name(""), "LaunchTemplateData": data});
        template.add(
            launch_template_id(self.fixed.kind),
            "AWS::EC2::LaunchTemplate",
            launch_template,
        );
    }
}

fn render_reservation(reservation: &CapacityReservation) -> Option<Value> {
    let target = reservation.capacity_reservation_target.as_ref().map(|target| {
        json!({"CapacityReservationId": target.id, "CapacityReservationResourceGroupArn": target.group_arn})
    });
    (*reservation != CapacityReservation::default()).then(|| {
        json!({"CapacityReservationPreference": reservation.capacity_reservation_preference, "CapacityReservationTarget": target})
    })
}

fn read_reservation(specification: &Value) -> CapacityReservation {
    CapacityReservation {
        capacity_reservation_preference: typed(&specification["CapacityReservationPreference"]),
        capacity_reservation_target: specification.get("CapacityReservationTarget").map(|target| {
            ReservationTarget {
                id: typed(&target["CapacityReservationId"]),
                group_arn: typed(&target["CapacityReservationResourceGroupArn"]),
            }
        }),
    }
}

fn read_volume(mapping: &Value) -> Option<(String, Volume)> {
    let ebs = mapping.get("Ebs")?;
    let volume = Volume {
        size: scalar(&ebs["VolumeSize"]),
        kind: typed(&ebs["VolumeType"])?,
        iops: scalar(&ebs["Iops"]),
        throughput: scalar(&ebs["Throughput"]),
        encrypted: scalar(&ebs["Encrypted"]).unwrap_or(false),
        kms_key: typed(&ebs["KmsKeyId"]),
        snapshot: typed(&ebs["SnapshotId"]),
    };
    Some((typed(&mapping["DeviceName"])?, volume))
}

impl Launch {
    fn render_volumes(&self) -> Value {
        let mut volumes: Vec<_> = self.volumes.iter().collect();
        volumes.sort_by_key(|(device, _)| **device != self.main_device);
        let mapping = |(device, volume): (&String, &Volume)| {
            json!({"DeviceName": device, "Ebs": {
                "VolumeSize": volume.size,
                "VolumeType": volume.kind,
                "Iops": volume.iops,
                "Throughput": volume.throughput,
                "Encrypted": volume.encrypted.then_some(true),
                "KmsKeyId": volume.kms_key,
                "SnapshotId": volume.snapshot,
            }})
        };
        volumes.into_iter().map(mapping).collect()
    }

    /// With the labels and taints that its user data has.
    pub fn read(
        template: &Value,
        site: &Site<'_>,
        record: &Record,
        (family, joiner): (AmiFamily, Joiner),
    ) -> Result<(Self, Identity), Unreadable> {
        let data = launch_data(template);
        if data.is_null() {
            return Err("has no launch template; make a group of another name, and prune this one"
                .to_owned());
        }
        let encoded = if data["UserData"].is_null() { Some("") } else { data["UserData"].as_str() };
        let (boot, identity) = encoded
            .and_then(|text| Boot::read(text, family, joiner, &site.join))
            .ok_or_else(|| format!("has user data that is not as eksctl writes it for {family}"))?;
        let mappings = items(&data["BlockDeviceMappings"]);
        let volumes: BTreeMap<String, Volume> = mappings.iter().filter_map(read_volume).collect();
        let first_device = mappings.first().and_then(|mapping| typed(&mapping["DeviceName"]));
        let interfaces = items(&data["NetworkInterfaces"]);
        let groups =
            items(interfaces.first().map_or(&data["SecurityGroupIds"], |first| &first["Groups"]));
        let cards = interfaces.iter().filter(|it| it["InterfaceType"] == "efa").count();
        let has = |id| !properties(template, id).is_null();
        let is_on = |key: &str| scalar(&data[key]["Enabled"]).unwrap_or_default();
        let launch = Self {
            image: typed(&data["ImageId"]),
            is_image_chosen: record.chose_image,
            instance_type: typed(&data["InstanceType"]),
            instance_name: instance_tags(template).remove("Name").unwrap_or_default(),
            main_device: record.main_device.clone().or(first_device).unwrap_or_default(),
            volumes,
            key_name: typed(&data["KeyName"]),
            ssh: read_ssh(template, groups),
            security_groups: groups.iter().filter_map(typed).collect(),
            has_shared_group: groups.contains(&site.layout.import(Export::SharedNodeSecurityGroup)),
            has_egress_rules: has(EGRESS_RULE),
            efa: u32::try_from(cards)
                .ok()
                .filter(|cards| *cards > 0)
                .map(|cards| Efa { cards, has_security_group: has(EFA_GROUP) }),
            placement: data["Placement"]
                .get("GroupName")
                .map(|name| typed(name).map_or(PlacementGroup::InStack, PlacementGroup::Named)),
            reservation: read_reservation(&data["CapacityReservationSpecification"]),
            is_capacity_block: data["InstanceMarketOptions"]["MarketType"] == "capacity-block",
            allows_imds_v1: data["MetadataOptions"]["HttpTokens"] != "required",
            blocks_pod_imds: scalar(&data["MetadataOptions"]["HttpPutResponseHopLimit"]) == Some(1),
            is_ebs_optimized: scalar(&data["EbsOptimized"]),
            is_monitored: is_on("Monitoring"),
            has_enclaves: is_on("EnclaveOptions"),
            cpu_credits: typed(&data["CreditSpecification"]["CpuCredits"]),
            boot,
        };
        Ok((launch, identity))
    }
}
