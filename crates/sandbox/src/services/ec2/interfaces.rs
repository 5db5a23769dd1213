//! Network interfaces and volumes: what is left lying around when a cluster goes.

use serde_json::{Value, json};

use super::compute::specified_tags;
use super::state::{Ec2, Interface, Volume};
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags};
use crate::world::Cx;

pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let tags = |resource_type| specified_tags(input.list("TagSpecification"), resource_type);
    let id = || input.need("NetworkInterfaceId");
    match action {
        "CreateNetworkInterface" => {
            let (subnet_id, group_set) = (input.need("SubnetId")?, input.texts("SecurityGroupId"));
            cx.ec2.subnets.get(&subnet_id)?;
            group_set.iter().try_for_each(|id| cx.ec2.groups.get(id).map(drop))?;
            let interface = Interface {
                subnet_id,
                group_set,
                description: input.text_or("Description", ""),
                instance_id: None,
            };
            let id = cx.ec2.network_interfaces.add(
                cx.ids.ec2("eni"),
                interface,
                tags("network-interface"),
            );
            Ok(
                json!({"networkInterface": describe(cx, input)?.iter().find(|row| row["networkInterfaceId"] == id)}),
            )
        }
        "AttachNetworkInterface" => {
            let instance = input.need("InstanceId")?;
            cx.ec2.instances.get(&instance)?;
            check_loose(cx.ec2, &id()?)?;
            cx.ec2.network_interfaces.get_mut(&id()?)?.instance_id = Some(instance);
            Ok(json!({"attachmentId": cx.ids.ec2("eni-attach")}))
        }
        "DeleteNetworkInterface" => {
            check_loose(cx.ec2, &id()?)?;
            cx.ec2.network_interfaces.remove(&id()?).map(|()| json!({"return": true}))
        }
        "CreateVolume" => {
            let volume = Volume {
                size: input.int("Size").unwrap_or(1),
                availability_zone: input.need("AvailabilityZone")?,
            };
            Ok(json!({"volumeId": cx.ec2.volumes.add(cx.ids.ec2("vol"), volume, tags("volume"))}))
        }
        _ => cx.ec2.volumes.remove(&input.need("VolumeId")?).map(|()| json!({"return": true})),
    }
}

fn check_loose(ec2: &Ec2, id: &str) -> Result<()> {
    if ec2.network_interfaces.get(id)?.instance(ec2).is_some() {
        refuse!("InvalidNetworkInterface.InUse", "Network interface '{id}' is currently in use.");
    }
    Ok(())
}

fn tag_set(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

/// Those that callers made, each instance's first, and one for each other service that holds any.
pub fn describe(cx: &Cx, _: &Value) -> Result<Vec<Value>> {
    let ec2 = &*cx.ec2;
    let row = |id: String,
               subnet: &str,
               groups: &[String],
               description: &str,
               instance: Option<&String>| {
        let group = |id: &String| {
            Some(json!({"groupId": id, "groupName": ec2.groups.get(id).ok()?.group_name}))
        };
        json!({
            "networkInterfaceId": id, "subnetId": subnet, "description": description, "status": "in-use",
            "vpcId": ec2.subnets.get(subnet).ok().map(|subnet| &subnet.vpc_id),
            "groupSet": groups.iter().filter_map(group).collect::<Value>(),
            "attachment": instance.map(|id| json!({"instanceId": id, "status": "attached"})),
        })
    };
    let made = ec2.network_interfaces.iter().map(|(id, it)| {
        let mut row =
            row(id.clone(), &it.subnet_id, &it.group_set, &it.description, it.instance(ec2));
        row.set("status", if it.instance(ec2).is_some() { "in-use" } else { "available" });
        row.set("tagSet", tag_set(&ec2.network_interfaces.tags(id)));
        row
    });
    let first = (ec2.instances.iter()).map(|(id, it)| {
        row(format!("en{id}"), &it.subnet_id, &it.security_group_ids, "", Some(id))
    });
    let held = ec2.interfaces.iter().map(|(holder, ids)| {
        let id =
            format!("eni-0{}", hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(holder)[..8]));
        let cluster = holder.split_once(":cluster/").map(|(_, name)| format!("Amazon EKS {name}"));
        row(
            id,
            ids.first().map_or("", String::as_str),
            ids,
            cluster.as_ref().unwrap_or(holder),
            None,
        )
    });
    Ok(made.chain(first).chain(held).collect())
}

pub fn describe_volumes(cx: &Cx, _: &Value) -> Result<Vec<Value>> {
    let rows = cx.ec2.volumes.iter().map(|(id, volume)| {
        json!({
            "volumeId": id, "size": volume.size, "availabilityZone": volume.availability_zone,
            "status": "available", "tagSet": tag_set(&cx.ec2.volumes.tags(id)),
        })
    });
    Ok(rows.collect())
}
