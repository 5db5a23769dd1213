//! EC2's objects in the shapes of its `Describe` actions.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::catalogue::{self, InstanceType};
use super::state::Rule;
use super::table::{Named, Table};
use crate::error::{Result, refuse};
use crate::fields::{Fields, camel, glob};
use crate::services::eks::images::Image;
use crate::world::Cx;

type Rows = Result<Vec<Value>>;

pub(super) fn rows<T: Named>(table: &Table<T>, shape: impl Fn(&str, &T) -> Value) -> Rows {
    let row = |(id, object): (&String, &T)| {
        let mut row = shape(id, object);
        let tags =
            table.tags(id).into_iter().map(|(key, value)| json!({"key": key, "value": value}));
        row.set("tagSet", tags.collect::<Value>());
        row
    };
    Ok(table.iter().map(row).collect())
}

pub fn zones(cx: &Cx, _: &Value) -> Rows {
    let region = cx.region.name;
    let zones = cx.region.zones().map(|zone| {
        json!({
            "zoneName": zone.name, "zoneId": zone.id, "zoneState": "available", "zoneType": "availability-zone",
            "regionName": region, "groupName": region, "networkBorderGroup": region,
            "optInStatus": "opt-in-not-required",
        })
    });
    let local = cx.region.local_zones().map(|zone| {
        let group = zone.name.trim_end_matches(char::is_alphabetic);
        json!({
            "zoneName": zone.name, "zoneId": zone.id, "zoneState": "available", "zoneType": "local-zone",
            "regionName": region, "groupName": group, "networkBorderGroup": group, "optInStatus": "opted-in",
        })
    });
    Ok(zones.chain(local).collect())
}

pub fn offerings(cx: &Cx, input: &Value) -> Rows {
    let by = input.text_or("LocationType", "region");
    let mut rows = Vec::new();
    for kind in types_asked_for(input) {
        let zones = cx
            .region
            .zones()
            .chain(cx.region.local_zones())
            .filter(|zone| kind.offered_in(&zone.id));
        let locations = match by.as_str() {
            "region" => vec![cx.region.name.to_owned()],
            "availability-zone" => zones.map(|zone| zone.name).collect(),
            "availability-zone-id" => zones.map(|zone| zone.id).collect(),
            _ => refuse!("InvalidParameterValue", "The location type '{by}' is invalid"),
        };
        rows.extend(
            locations
                .iter()
                .map(|at| json!({"instanceType": kind.name(), "locationType": by, "location": at})),
        );
    }
    Ok(rows)
}

pub fn instance_types(_: &Cx, input: &Value) -> Rows {
    let row = |kind: catalogue::InstanceType| {
        let gpus = kind
            .has_gpu()
            .then(|| json!({"gpus": [{"manufacturer": "NVIDIA", "count": kind.devices()}], "totalGpuMemoryInMiB": 16384 * kind.devices()}));
        let neurons = kind
            .has_neuron()
            .then(|| json!({"neuronDevices": [{"name": "Inferentia", "count": kind.devices()}]}));
        json!({
            "instanceType": kind.name(), "currentGeneration": !kind.is_old(), "bareMetal": false,
            "hypervisor": if kind.is_old() { "xen" } else { "nitro" },
            "burstablePerformanceSupported": kind.is_burstable(), "instanceStorageSupported": false,
            "supportedUsageClasses": ["on-demand", "spot"],
            "processorInfo": {"supportedArchitectures": [kind.architecture()]},
            "vCpuInfo": {"defaultVCpus": kind.cpus()}, "memoryInfo": {"sizeInMiB": kind.memory_mib()},
            "ebsInfo": {"ebsOptimizedSupport": "default", "encryptionSupport": "supported"},
            "networkInfo": {"maximumNetworkInterfaces": 3, "ipv4AddressesPerInterface": 10, "efaSupported": kind.efa_cards() > 0, "maximumNetworkCards": kind.efa_cards().max(1)},
            "placementGroupInfo": {"supportedStrategies": ["partition", "spread"]},
            "gpuInfo": gpus, "neuronInfo": neurons, "supportedVirtualizationTypes": ["hvm"],
        })
    };
    Ok(types_asked_for(input).into_iter().map(row).collect())
}

pub fn images(cx: &Cx, input: &Value) -> Rows {
    let filter = input.list("Filter").iter().find(|filter| filter["Name"] == "image-id");
    let named = filter.map_or_else(|| input.texts("ImageId"), |filter| filter.texts("Value"));
    let images: Vec<Image> = match named.as_slice() {
        [] => Image::all().collect(),
        ids => ids.iter().filter_map(|id| Image::find(cx.region, id)).collect(),
    };
    Ok(images
        .into_iter()
        .filter(|it| it.is_available(cx))
        .map(|image| image.row(cx.region))
        .collect())
}

pub fn placement_groups(cx: &Cx, _: &Value) -> Rows {
    rows(
        &cx.ec2.placement_groups,
        |name, group| json!({"groupName": name, "strategy": group.strategy, "state": "available"}),
    )
}

pub fn vpcs(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.vpcs, |id, vpc| {
        let (v4, v6): (Vec<_>, Vec<_>) =
            cx.ec2.ranges(id).into_iter().partition(|net| matches!(net, IpNet::V4(_)));
        let state = json!({"state": "associated"});
        let v4: Value =
            v4.iter().map(|net| json!({"cidrBlock": net, "cidrBlockState": state})).collect();
        let v6: Value = v6
            .iter()
            .map(|net| json!({"ipv6CidrBlock": net, "ipv6CidrBlockState": state}))
            .collect();
        json!({
            "vpcId": id, "state": "available", "cidrBlock": vpc.cidr_block, "ownerId": cx.region.account, "isDefault": false,
            "instanceTenancy": "default", "cidrBlockAssociationSet": v4, "ipv6CidrBlockAssociationSet": v6,
        })
    })
}

pub fn subnets(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.subnets, |id, subnet| {
        let used = cx.ec2.instances.values().filter(|instance| instance.subnet_id == id).count();
        let free = (u32::from(subnet.cidr_block.hostmask()) as usize).saturating_sub(4 + used);
        let v6 = subnet.ipv6_cidr_block.iter().map(
            |net| json!({"ipv6CidrBlock": net, "ipv6CidrBlockState": {"state": "associated"}}),
        );
        let mut names = camel(&subnet.private_dns_name_options_on_launch);
        names.set("hostnameType", names.text_or("hostnameType", "ip-name"));
        json!({
            "subnetId": id, "subnetArn": cx.region.arn("ec2", &format!("subnet/{id}")), "state": "available",
            "vpcId": subnet.vpc_id, "ownerId": cx.region.account, "cidrBlock": subnet.cidr_block,
            "availabilityZone": subnet.availability_zone, "availabilityZoneId": subnet.availability_zone_id,
            "availableIpAddressCount": free, "defaultForAz": false,
            "mapPublicIpOnLaunch": subnet.map_public_ip_on_launch,
            "assignIpv6AddressOnCreation": subnet.assign_ipv6_address_on_creation,
            "ipv6CidrBlockAssociationSet": v6.collect::<Value>(), "privateDnsNameOptionsOnLaunch": names,
        })
    })
}

fn permission(rule: &Rule) -> Value {
    let traffic = &rule.traffic;
    let peers = |key: &str, peer: Option<&str>| -> Value {
        peer.iter().map(|peer| json!({key: peer, "description": rule.description})).collect()
    };
    json!({
        "ipProtocol": traffic.ip_protocol, "fromPort": traffic.from_port, "toPort": traffic.to_port,
        "groups": peers("groupId", traffic.peer_group()),
        "ipRanges": peers("cidrIp", traffic.cidr_ip.as_deref()),
        "ipv6Ranges": peers("cidrIpv6", traffic.cidr_ipv6.as_deref()),
        "prefixListIds": peers("prefixListId", traffic.prefix_list_id.as_deref()),
    })
}

pub fn groups(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.groups, |id, group| {
        let rules = |egress| -> Vec<Value> {
            let own = cx
                .ec2
                .rules
                .values()
                .filter(|rule| rule.group_id == id && rule.traffic.egress == egress);
            own.map(permission).collect()
        };
        let mut egress = rules(true);
        if egress.is_empty() {
            egress.push(json!({"ipProtocol": "-1", "ipRanges": [{"cidrIp": "0.0.0.0/0"}]}));
        }
        json!({
            "groupId": id, "groupName": group.group_name, "groupDescription": group.group_description,
            "vpcId": group.vpc_id, "ownerId": cx.region.account, "ipPermissions": rules(false), "ipPermissionsEgress": egress,
        })
    })
}

pub fn route_tables(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.route_tables, |id, table| {
        let local = cx.ec2.ranges(&table.vpc_id).into_iter().map(|net| {
            let key = if matches!(net, IpNet::V4(_)) {
                "destinationCidrBlock"
            } else {
                "destinationIpv6CidrBlock"
            };
            json!({key: net, "gatewayId": "local", "state": "active", "origin": "CreateRouteTable"})
        });
        let routes =
            cx.ec2.routes.values().filter(|route| route.route_table_id == id).map(|route| {
                let dead = route
                    .nat_gateway_id
                    .as_ref()
                    .is_some_and(|nat| cx.ec2.nat_gateways.get(nat).is_err());
                let mut row = camel(&json!(route));
                row.set("state", if dead { "blackhole" } else { "active" });
                row.set("origin", "CreateRoute");
                row
            });
        let associations = cx.ec2.associations.iter().filter(|(_, a)| a.route_table_id == id).map(|(key, a)| {
            json!({"routeTableAssociationId": key, "routeTableId": id, "subnetId": a.subnet_id, "main": false})
        });
        let main = table.main.then(|| json!({"routeTableId": id, "main": true}));
        json!({
            "routeTableId": id, "vpcId": table.vpc_id, "ownerId": cx.region.account,
            "routeSet": local.chain(routes).collect::<Value>(),
            "associationSet": associations.chain(main).collect::<Value>(),
        })
    })
}

pub fn nat_gateways(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.nat_gateways, |id, nat| {
        let address = nat.allocation_id.iter().filter_map(|id| cx.ec2.addresses.get(id).ok());
        json!({
            "natGatewayId": id, "subnetId": nat.subnet_id, "vpcId": nat.vpc_id,
            "state": if cx.clock.reached(nat.available_at) { "available" } else { "pending" },
            "connectivityType": if nat.allocation_id.is_some() { "public" } else { "private" },
            "natGatewayAddressSet": address.map(|address| camel(&json!(address))).collect::<Value>(),
        })
    })
}

pub fn addresses(cx: &Cx, _: &Value) -> Rows {
    rows(
        &cx.ec2.addresses,
        |id, address| json!({"allocationId": id, "publicIp": address.public_ip, "domain": "vpc"}),
    )
}

pub fn gateways(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.gateways, |id, gateway| {
        let attachments: Value =
            gateway.vpc_id.iter().map(|vpc| json!({"vpcId": vpc, "state": "available"})).collect();
        json!({"internetGatewayId": id, "ownerId": cx.region.account, "attachmentSet": attachments})
    })
}

pub fn launch_templates(cx: &Cx, _: &Value) -> Rows {
    rows(&cx.ec2.launch_templates, |id, template| {
        json!({
            "launchTemplateId": id, "launchTemplateName": template.launch_template_name,
            "createTime": template.versions.first().map(|version| version.created.iso()),
            "defaultVersionNumber": 1, "latestVersionNumber": template.versions.len(),
        })
    })
}

pub fn launch_template_versions(cx: &Cx, input: &Value) -> Rows {
    let (id, template) =
        cx.ec2.launch_template(input.text("LaunchTemplateId"), input.text("LaunchTemplateName"))?;
    let mut wanted = input.texts("LaunchTemplateVersion");
    if wanted.is_empty() {
        wanted = (1..=template.versions.len()).rev().map(|number| number.to_string()).collect();
    }
    let row = |name: &String| {
        let (number, version) = template.version(name)?;
        Ok(json!({
            "launchTemplateId": id, "launchTemplateName": template.launch_template_name,
            "versionNumber": number, "versionDescription": version.version_description,
            "createTime": version.created.iso(), "defaultVersion": number == 1,
            "launchTemplateData": with_set_names(camel(&version.launch_template_data)),
        }))
    };
    wanted.iter().map(row).collect()
}

/// On the wire EC2 calls a list of things a `thingSet`.
fn with_set_names(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_set_names).collect(),
        Value::Object(map) => {
            let rename = |(key, value): (String, Value)| match key.strip_suffix('s') {
                Some(thing) if value.is_array() => (format!("{thing}Set"), with_set_names(value)),
                _ => (key, with_set_names(value)),
            };
            Value::Object(map.into_iter().map(rename).collect())
        }
        other => other,
    }
}

pub fn key_pairs(cx: &Cx, input: &Value) -> Rows {
    rows(&cx.ec2.key_pairs, |id, key| {
        // EC2 returns a public key with the pair's name in place of its comment.
        let public =
            key.public_key_material.as_ref().filter(|_| input.is("IncludePublicKey")).map(|text| {
                let words: Vec<_> = text.split_whitespace().take(2).collect();
                format!("{} {}\n", words.join(" "), key.key_name)
            });
        json!({
            "keyPairId": id, "keyName": key.key_name, "keyType": key.key_type,
            "keyFingerprint": key.key_fingerprint, "publicKey": public,
        })
    })
}

/// The instance types that a request can be about, so that a narrow one does not build every row.
pub fn types_asked_for(input: &Value) -> Vec<InstanceType> {
    let filter = input.list("Filter").iter().find(|filter| filter["Name"] == "instance-type");
    let named = input.texts("InstanceType");
    let patterns =
        if named.is_empty() { filter.map(|filter| filter.texts("Value")) } else { Some(named) };
    let wanted = |name: String| {
        patterns.as_ref().is_none_or(|all| all.iter().any(|pattern| glob(pattern, &name)))
    };
    catalogue::all().filter(|kind| wanted(kind.name())).collect()
}
