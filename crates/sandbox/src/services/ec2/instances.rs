//! Instances, from launch to termination.

use serde_json::{Value, json};

use super::catalogue;
use super::compute::specified_tags;
use super::state::{Ec2, Instance};
use super::user_data::Kubelet;
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags, camel};
use crate::services::eks::images::Image;
use crate::services::eks::versions;
use crate::services::kms;
use crate::services::quotas::Quota;
use crate::world::Cx;

pub const START_SECONDS: u32 = 30;
const BOOT_SECONDS: u32 = 60;
const END_SECONDS: u32 = 30;
/// How long a terminated instance is still listed.
const LISTED_SECONDS: u32 = 3600;

/// What to launch.
pub struct Order<'a> {
    /// A launch template's data, its ID and its version.
    pub template: (&'a Value, &'a str, &'a str),
    pub instance_type: &'a str,
    pub subnet_id: &'a str,
    pub spot: bool,
    pub tags: Tags,
    pub group_names: Vec<String>,
}

pub fn security_groups(data: &Value) -> Vec<String> {
    let on_interfaces = data.list("NetworkInterfaces").iter().flat_map(|it| it.texts("Groups"));
    let mut groups: Vec<String> = data.texts("SecurityGroupIds");
    for group in on_interfaces {
        if !groups.contains(&group) {
            groups.push(group);
        }
    }
    groups
}

fn image_of(cx: &Cx, data: &Value) -> Result<Image> {
    let Some(id) = data.text("ImageId") else {
        refuse!("MissingParameter", "The request must contain the parameter ImageId");
    };
    let Some(image) = Image::find(cx.region, &id).filter(|it| it.is_available(cx)) else {
        refuse!("InvalidAMIID.NotFound", "The image id '[{id}]' does not exist");
    };
    Ok(image)
}

/// Checks what EC2 checks of any launch from `data`, and gives the ARN of the instances' role.
pub fn check(cx: &Cx, data: &Value, subnet_id: &str) -> Result<Option<String>> {
    image_of(cx, data)?;
    data["Placement"]
        .text("GroupName")
        .map_or(Ok(()), |name| cx.ec2.placement_groups.get(&name).map(drop))?;
    data.text("KeyName").map_or(Ok(()), |name| cx.ec2.key_pair(&name).map(drop))?;
    let vpc_id = &cx.ec2.subnets.get(subnet_id)?.vpc_id;
    for id in security_groups(data) {
        if cx.ec2.groups.get(&id)?.vpc_id != *vpc_id {
            refuse!(
                "InvalidParameter",
                "Security group {id} and subnet {subnet_id} belong to different networks."
            );
        }
    }
    let given = &data["IamInstanceProfile"];
    let Some((key, value)) =
        ["Arn", "Name"].into_iter().find_map(|key| Some((key, given.text(key)?)))
    else {
        return Ok(None);
    };
    let mut profiles = cx.iam.profiles.values();
    let Some(profile) = profiles
        .find(|it| value == if key == "Arn" { &it.entity.arn } else { &it.entity.name }.as_str())
    else {
        let (parameter, what) = if key == "Arn" { ("arn", "ARN") } else { ("name", "name") };
        refuse!(
            "InvalidParameterValue",
            "Value ({value}) for parameter iamInstanceProfile.{parameter} is invalid. Invalid IAM Instance Profile {what}"
        );
    };
    let role = profile.roles.first().and_then(|name| cx.iam.roles.get(name));
    Ok(role.map(|role| role.entity.arn.clone()))
}

fn check_vcpus(cx: &Cx, instance_type: &str, is_spot: bool) -> Result<()> {
    let Some(quota) = Quota::of_instance(instance_type, is_spot) else { return Ok(()) };
    let counted = cx.ec2.instances.iter().filter(|(id, it)| {
        it.ends_at.is_none()
            && !it.is_stopped
            && !cx.ec2.outgoing.contains(id)
            && Quota::of_instance(&it.instance_type, it.spot).is_some_and(|it| it.is(&quota))
    });
    let types = counted.map(|(_, it)| it.instance_type.as_str()).chain([instance_type]);
    quota.check(cx, types.filter_map(catalogue::find).map(|it| it.cpus() as usize).sum())
}

pub fn launch(cx: &mut Cx, order: Order) -> Result<String> {
    let Order { template: (data, template_id, version), subnet_id, group_names, .. } = order;
    let (role, image) = (check(cx, data, subnet_id)?, image_of(cx, data)?);
    if catalogue::find(order.instance_type)
        .is_some_and(|kind| kind.architecture() != image.architecture())
    {
        refuse!(
            "InvalidParameterValue",
            "The architecture of the specified instance type does not match the architecture '{}' of the specified AMI.",
            image.architecture()
        );
    }
    if let Some(reason) = cx.faults.fail_launch(&group_names) {
        refuse!(500 "InsufficientInstanceCapacity", "{reason}");
    }
    let spot = order.spot || data["InstanceMarketOptions"]["MarketType"] == "spot";
    if !data["CapacityReservationSpecification"].has("CapacityReservationTarget") {
        check_vcpus(cx, order.instance_type, spot)?;
    }
    let mut keys =
        data.list("BlockDeviceMappings").iter().filter_map(|it| it["Ebs"].text("KmsKeyId"));
    if keys.any(|key| !kms::is_usable(cx, &key)) {
        refuse!("InvalidKMSKey.InvalidState", "The KMS key provided is in an incorrect state");
    }
    let (id, ip) = (cx.ids.ec2("i"), cx.ec2.private_address(subnet_id)?);
    let subnet = cx.ec2.subnets.get(subnet_id)?;
    let host = match subnet.private_dns_name_options_on_launch["HostnameType"].as_str() {
        Some("resource-name") => id.clone(),
        _ => format!("ip-{}", ip.to_string().replace('.', "-")),
    };
    let domain = match cx.region.name {
        "us-east-1" => "ec2.internal".to_owned(),
        region => format!("{region}.compute.internal"),
    };
    let kubelet = data.text("UserData").and_then(|text| Kubelet::read(&text));

    let asks_for_address = data["NetworkInterfaces"][0].flag("AssociatePublicIpAddress");
    let instance = Instance {
        image_id: data.need("ImageId")?,
        instance_type: order.instance_type.to_owned(),
        subnet_id: subnet_id.to_owned(),
        availability_zone: subnet.availability_zone.clone(),
        private_ip_address: ip,
        private_dns_name: format!("{host}.{domain}"),
        has_public_address: asks_for_address.unwrap_or(subnet.map_public_ip_on_launch),
        key_name: data.text("KeyName"),
        placement_group: data["Placement"].text("GroupName"),
        block_device_mappings: data["BlockDeviceMappings"].clone(),
        metadata_options: data["MetadataOptions"].clone(),
        user_data: data.text("UserData"),
        security_group_ids: security_groups(data),
        launch_template_id: template_id.to_owned(),
        launch_template_version: version.to_owned(),
        spot,
        role,
        kubernetes_version: versions::patch(image.minor),
        kubelet,
        is_kept_out: cx.faults.blocks_join(&group_names),
        group_names,
        is_warm: false,
        is_stopped: false,
        launched_at: cx.clock.now,
        running_at: cx.clock.after(START_SECONDS),
        booted_at: cx.clock.after(BOOT_SECONDS),
        ends_at: None,
    };
    let mut tags = specified_tags(data.list("TagSpecifications"), "instance");
    tags.extend(order.tags);
    tags.insert("aws:ec2launchtemplate:id".to_owned(), template_id.to_owned());
    tags.insert("aws:ec2launchtemplate:version".to_owned(), version.to_owned());
    Ok(cx.ec2.instances.add(id, instance, tags))
}

/// Starts an instance's shutdown.
pub fn terminate(cx: &mut Cx, id: &str) {
    if let Ok(instance) = cx.ec2.instances.get_mut(id) {
        instance.ends_at.get_or_insert_with(|| cx.clock.after(END_SECONDS));
    }
}

/// Ends an instance now.
pub fn finish(cx: &mut Cx, id: &str) {
    if let Ok(instance) = cx.ec2.instances.get(id) {
        let listed =
            Instance { ends_at: Some(cx.clock.after_exactly(LISTED_SECONDS)), ..instance.clone() };
        cx.ec2.terminated.add(id.to_owned(), listed, cx.ec2.instances.tags(id));
        cx.ec2.instances.remove(id).ok();
    }
}

pub fn tick(cx: &mut Cx) -> bool {
    let now = cx.clock.now;
    let is_due = |instance: &Instance| instance.ends_at.is_some_and(|due| due <= now);
    if cx.ec2.terminated.any(is_due) {
        cx.ec2.terminated.remove_if(is_due);
    }
    let ended = cx.ec2.instances.iter().filter(|(_, instance)| is_due(instance));
    let ended: Vec<String> = ended.map(|(id, _)| id.clone()).collect();
    ended.iter().for_each(|id| finish(cx, id));
    !ended.is_empty()
}

impl Ec2 {
    fn instance_or_remains(&self, id: &str) -> Result<&Instance> {
        self.instances.get(id).or_else(|_| self.terminated.get(id))
    }
}

fn state(cx: &Cx, id: &str) -> Value {
    let (code, name) = match cx.ec2.instances.get(id) {
        Err(_) => (48, "terminated"),
        Ok(instance) if instance.ends_at.is_some() => (32, "shutting-down"),
        Ok(instance) if instance.is_stopped => (80, "stopped"),
        Ok(instance) if cx.clock.reached(instance.running_at) => (16, "running"),
        Ok(_) => (0, "pending"),
    };
    json!({"code": code, "name": name})
}

pub fn terminate_all(cx: &mut Cx, input: &Value) -> Result<Value> {
    let ids = input.texts("InstanceId");
    if ids.is_empty() {
        refuse!("InvalidParameterCombination", "No instances specified");
    }
    ids.iter().try_for_each(|id| cx.ec2.instance_or_remains(id).map(drop))?;
    let change = |id: &String| {
        let before = state(cx, id);
        terminate(cx, id);
        json!({"instanceId": id, "previousState": before, "currentState": state(cx, id)})
    };
    Ok(json!({"instancesSet": ids.iter().map(change).collect::<Value>()}))
}

pub fn describe(cx: &Cx, _: &Value) -> Result<Vec<Value>> {
    let tables = [&cx.ec2.instances, &cx.ec2.terminated];
    let all =
        tables.into_iter().flat_map(|table| table.iter().map(|(id, it)| (id, it, table.tags(id))));
    let row = |(id, instance, tags): (&String, &Instance, Tags)| {
        let mut row = json!({
            "instanceId": id, "imageId": instance.image_id, "instanceType": instance.instance_type,
            "instanceState": state(cx, id), "keyName": instance.key_name,
            "launchTime": instance.launched_at.iso(), "privateDnsName": "",
            "placement": {"availabilityZone": instance.availability_zone},
            "architecture": catalogue::find(&instance.instance_type).map(|kind| kind.architecture()),
            "instanceLifecycle": instance.spot.then_some("spot"),
            "cpuOptions": catalogue::find(&instance.instance_type).map(|it| json!({"coreCount": it.cpus(), "threadsPerCore": 1})),
            "metadataOptions": camel(&instance.metadata_options),
            "tagSet": tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect::<Value>(),
        });
        if cx.ec2.instances.get(id).is_ok() {
            let network = json!({
                "subnetId": instance.subnet_id,
                "vpcId": cx.ec2.subnets.get(&instance.subnet_id).ok().map(|subnet| &subnet.vpc_id),
                "privateIpAddress": instance.private_ip_address, "privateDnsName": instance.private_dns_name,
                "groupSet": instance.security_group_ids.iter().map(|id| json!({"groupId": id})).collect::<Value>(),
            });
            json_patch::merge(&mut row, &network);
        }
        row
    };
    Ok(all.map(row).collect())
}

pub fn reservation(instance: Value, account: &str) -> Value {
    let id = instance.text_or("instanceId", "").replacen("i-", "r-", 1);
    json!({"reservationId": id, "ownerId": account, "instancesSet": [instance]})
}
