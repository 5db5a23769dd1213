//! EC2's actions, and the filtering and paging that its listings share.

use base64::prelude::*;
use serde_json::{Value, json};

use super::compute::{self, specified_tags};
use super::links::{describe_links, describe_transits};
use super::state::LinkKind;
use super::{describe, instances, interfaces, network, security};
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, glob, page, page_size, scalar};
use crate::world::Cx;

/// How to answer one `Describe` action.
struct Listing {
    action: &'static str,
    /// The element that holds the results.
    set: &'static str,
    rows: fn(&Cx, &Value) -> Result<Vec<Value>>,
    /// Parameters that name objects: the parameter, the row's field, and the code if one is missing.
    selectors: &'static [(&'static str, &'static str, &'static str)],
    /// `name=path.in.row`, or just the name where the field is the name in camel case.
    filters: &'static str,
}

const LISTINGS: &[Listing] = &[
    Listing {
        action: "DescribeAvailabilityZones",
        set: "availabilityZoneInfo",
        rows: describe::zones,
        selectors: &[
            ("ZoneName", "zoneName", "InvalidParameterValue"),
            ("ZoneId", "zoneId", "InvalidParameterValue"),
        ],
        filters: "region-name state=zoneState zone-name zone-id zone-type opt-in-status group-name network-border-group",
    },
    Listing {
        action: "DescribeInstanceTypeOfferings",
        set: "instanceTypeOfferingSet",
        rows: describe::offerings,
        selectors: &[],
        filters: "instance-type location",
    },
    Listing {
        action: "DescribeInstanceTypes",
        set: "instanceTypeSet",
        rows: describe::instance_types,
        selectors: &[("InstanceType", "instanceType", "InvalidInstanceType")],
        filters: "instance-type current-generation bare-metal hypervisor burstable-performance-supported supported-usage-class=supportedUsageClasses processor-info.supported-architecture=processorInfo.supportedArchitectures vcpu-info.default-vcpus=vCpuInfo.defaultVCpus memory-info.size-in-mib=memoryInfo.sizeInMiB",
    },
    Listing {
        action: "DescribeImages",
        set: "imagesSet",
        rows: describe::images,
        selectors: &[("ImageId", "imageId", "InvalidAMIID.NotFound")],
        filters: "image-id name architecture is-public state=imageState root-device-type virtualization-type",
    },
    Listing {
        action: "DescribePlacementGroups",
        set: "placementGroupSet",
        rows: describe::placement_groups,
        selectors: &[("GroupName", "groupName", "InvalidPlacementGroup.Unknown")],
        filters: "group-name strategy state",
    },
    Listing {
        action: "DescribeVpcs",
        set: "vpcSet",
        rows: describe::vpcs,
        selectors: &[("VpcId", "vpcId", "InvalidVpcID.NotFound")],
        filters: "vpc-id state owner-id is-default isDefault cidr=cidrBlock cidr-block",
    },
    Listing {
        action: "DescribeSubnets",
        set: "subnetSet",
        rows: describe::subnets,
        selectors: &[("SubnetId", "subnetId", "InvalidSubnetID.NotFound")],
        filters: "subnet-id vpc-id state owner-id cidr=cidrBlock cidr-block availability-zone availability-zone-id default-for-az map-public-ip-on-launch",
    },
    Listing {
        action: "DescribeSecurityGroups",
        set: "securityGroupInfo",
        rows: describe::groups,
        selectors: &[
            ("GroupId", "groupId", "InvalidGroup.NotFound"),
            ("GroupName", "groupName", "InvalidGroup.NotFound"),
        ],
        filters: "group-id group-name vpc-id owner-id description=groupDescription ip-permission.group-id=ipPermissions.groups.groupId egress.ip-permission.group-id=ipPermissionsEgress.groups.groupId",
    },
    Listing {
        action: "DescribeRouteTables",
        set: "routeTableSet",
        rows: describe::route_tables,
        selectors: &[("RouteTableId", "routeTableId", "InvalidRouteTableID.NotFound")],
        filters: "route-table-id vpc-id owner-id association.subnet-id=associationSet.subnetId association.main=associationSet.main route.gateway-id=routeSet.gatewayId route.nat-gateway-id=routeSet.natGatewayId",
    },
    Listing {
        action: "DescribeNatGateways",
        set: "natGatewaySet",
        rows: describe::nat_gateways,
        selectors: &[("NatGatewayId", "natGatewayId", "NatGatewayNotFound")],
        filters: "nat-gateway-id vpc-id subnet-id state",
    },
    Listing {
        action: "DescribeEgressOnlyInternetGateways",
        set: "egressOnlyInternetGatewaySet",
        rows: |cx, _| {
            describe_links(
                cx,
                LinkKind::EgressOnly,
                ("egressOnlyInternetGatewayId", "attachmentSet"),
            )
        },
        selectors: &[],
        filters: "",
    },
    Listing {
        action: "DescribeVpnGateways",
        set: "vpnGatewaySet",
        rows: |cx, _| describe_links(cx, LinkKind::Vpn, ("vpnGatewayId", "attachments")),
        selectors: &[("VpnGatewayId", "vpnGatewayId", "InvalidVpnGatewayID.NotFound")],
        filters: "vpn-gateway-id attachment.vpc-id=attachments.vpcId attachment.state=attachments.state",
    },
    Listing {
        action: "DescribeTransitGatewayVpcAttachments",
        set: "transitGatewayVpcAttachments",
        rows: describe_transits,
        selectors: &[],
        filters: "transit-gateway-attachment-id transit-gateway-id vpc-id state",
    },
    Listing {
        action: "DescribeAddresses",
        set: "addressesSet",
        rows: describe::addresses,
        selectors: &[
            ("AllocationId", "allocationId", "InvalidAllocationID.NotFound"),
            ("PublicIp", "publicIp", "InvalidAddress.NotFound"),
        ],
        filters: "allocation-id public-ip domain",
    },
    Listing {
        action: "DescribeInternetGateways",
        set: "internetGatewaySet",
        rows: describe::gateways,
        selectors: &[(
            "InternetGatewayId",
            "internetGatewayId",
            "InvalidInternetGatewayID.NotFound",
        )],
        filters: "internet-gateway-id owner-id attachment.vpc-id=attachmentSet.vpcId attachment.state=attachmentSet.state",
    },
    Listing {
        action: "DescribeVpcEndpointServices",
        set: "serviceDetailSet",
        rows: super::links::describe_services,
        selectors: &[("ServiceName", "serviceName", "InvalidServiceName")],
        filters: "service-name owner service-type=serviceType.serviceType",
    },
    Listing {
        action: "DescribeVpcEndpoints",
        set: "vpcEndpointSet",
        rows: super::links::describe_endpoints,
        selectors: &[("VpcEndpointId", "vpcEndpointId", "InvalidVpcEndpointId.NotFound")],
        filters: "vpc-endpoint-id vpc-id service-name vpc-endpoint-type vpc-endpoint-state=state",
    },
    Listing {
        action: "DescribeLaunchTemplates",
        set: "launchTemplates",
        rows: describe::launch_templates,
        selectors: &[
            ("LaunchTemplateId", "launchTemplateId", "InvalidLaunchTemplateId.NotFound"),
            (
                "LaunchTemplateName",
                "launchTemplateName",
                "InvalidLaunchTemplateName.NotFoundException",
            ),
        ],
        filters: "launch-template-name",
    },
    Listing {
        action: "DescribeLaunchTemplateVersions",
        set: "launchTemplateVersionSet",
        rows: describe::launch_template_versions,
        selectors: &[],
        filters: "is-default-version=defaultVersion",
    },
    Listing {
        action: "DescribeInstances",
        set: "reservationSet",
        rows: instances::describe,
        selectors: &[("InstanceId", "instanceId", "InvalidInstanceID.NotFound")],
        filters: "instance-id instance-type image-id key-name subnet-id vpc-id private-dns-name private-ip-address instance-lifecycle instance-state-name=instanceState.name availability-zone=placement.availabilityZone instance.group-id=groupSet.groupId",
    },
    Listing {
        action: "DescribeNetworkInterfaces",
        set: "networkInterfaceSet",
        rows: interfaces::describe,
        selectors: &[(
            "NetworkInterfaceId",
            "networkInterfaceId",
            "InvalidNetworkInterfaceID.NotFound",
        )],
        filters: "network-interface-id vpc-id subnet-id status description group-id=groupSet.groupId",
    },
    Listing {
        action: "DescribeVolumes",
        set: "volumeSet",
        rows: interfaces::describe_volumes,
        selectors: &[("VolumeId", "volumeId", "InvalidVolume.NotFound")],
        filters: "volume-id status",
    },
    Listing {
        action: "DescribeKeyPairs",
        set: "keySet",
        rows: describe::key_pairs,
        selectors: &[
            ("KeyName", "keyName", "InvalidKeyPair.NotFound"),
            ("KeyPairId", "keyPairId", "InvalidKeyPair.NotFound"),
        ],
        filters: "key-name key-pair-id key-type fingerprint=keyFingerprint",
    },
];

pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    if input.is("DryRun") {
        refuse!(412 "DryRunOperation", "Request would have succeeded, but DryRun flag is set.");
    }
    if let Some(listing) = LISTINGS.iter().find(|listing| listing.action == action) {
        return listing.answer(cx, input);
    }
    let tags = |resource_type| specified_tags(input.list("TagSpecification"), resource_type);
    match action {
        "CreateSubnet" => {
            let id = network::create_subnet(cx, input)?;
            *cx.ec2.tags_mut(&id)? = tags("subnet");
            return Ok(
                json!({"subnet": describe::subnets(cx, input)?.iter().find(|row| row["subnetId"] == id)}),
            );
        }
        "CreateSecurityGroup" => {
            let (vpc, name) = (input.need("VpcId")?, input.need("GroupName")?);
            let id = security::create_group(
                cx,
                &vpc,
                &name,
                &input.need("GroupDescription")?,
                tags("security-group"),
            )?;
            return Ok(json!({"groupId": id}));
        }
        "CreateLaunchTemplate" => {
            let data = json!({"LaunchTemplateData": compute::as_in_template(&input["LaunchTemplateData"]), "VersionDescription": input["VersionDescription"]});
            let id = compute::create_launch_template(
                cx,
                &input.need("LaunchTemplateName")?,
                &data,
                tags("launch-template"),
            )?;
            return Ok(
                json!({"launchTemplate": describe::launch_templates(cx, input)?.iter().find(|row| row["launchTemplateId"] == id)}),
            );
        }
        "ImportKeyPair" => {
            let name = input.need("KeyName")?;
            let material =
                BASE64_STANDARD.decode(input.need("PublicKeyMaterial")?).unwrap_or_default();
            let material = String::from_utf8_lossy(&material).into_owned();
            let id = compute::create_key_pair(cx, &name, Some(material), tags("key-pair"))?;
            let fingerprint = &cx.ec2.key_pairs.get(&id)?.key_fingerprint;
            return Ok(json!({"keyName": name, "keyPairId": id, "keyFingerprint": fingerprint}));
        }
        "CreateVpcEndpoint" => {
            return super::links::create_endpoint(cx, input, tags("vpc-endpoint"));
        }
        "DeleteVpcEndpoints" => return Ok(super::links::delete_endpoints(cx, input)),
        "TerminateInstances" => return instances::terminate_all(cx, input),
        "CreateNetworkInterface"
        | "AttachNetworkInterface"
        | "DeleteNetworkInterface"
        | "CreateVolume"
        | "DeleteVolume" => return interfaces::handle(cx, action, input),
        "AuthorizeSecurityGroupIngress"
        | "AuthorizeSecurityGroupEgress"
        | "RevokeSecurityGroupIngress"
        | "RevokeSecurityGroupEgress" => security::change_rules(cx, action, input)?,
        "DeleteKeyPair" => match input.text("KeyName") {
            Some(name) => cx.ec2.key_pairs.remove_if(|key| key.key_name == name),
            None => cx.ec2.key_pairs.remove(&input.need("KeyPairId")?)?,
        },
        "DeleteSubnet" => cx.ec2.delete_subnet(&input.need("SubnetId")?)?,
        "DeleteSecurityGroup" => cx.ec2.delete_group(&input.need("GroupId")?)?,
        "ModifySubnetAttribute" => modify_subnet(cx, input)?,
        "CreateTags" | "DeleteTags" => change_tags(cx, input, action == "CreateTags")?,
        _ => return Err(ApiError::unknown_action(action)),
    }
    Ok(json!({"return": true}))
}

fn modify_subnet(cx: &mut Cx, input: &Value) -> Result<()> {
    let subnet = cx.ec2.subnets.get_mut(&input.need("SubnetId")?)?;
    let given = (
        input["MapPublicIpOnLaunch"].flag("Value"),
        input["AssignIpv6AddressOnCreation"].flag("Value"),
        input.text("PrivateDnsHostnameTypeOnLaunch"),
    );
    match given {
        (Some(on), None, None) => subnet.map_public_ip_on_launch = on,
        (None, Some(on), None) => subnet.assign_ipv6_address_on_creation = on,
        (None, None, Some(kind)) => {
            subnet.private_dns_name_options_on_launch.set("HostnameType", kind)
        }
        _ => refuse!(
            "InvalidParameterCombination",
            "Exactly one subnet attribute can be modified at a time"
        ),
    }
    Ok(())
}

fn change_tags(cx: &mut Cx, input: &Value, add: bool) -> Result<()> {
    let (ids, given) = (input.texts("ResourceId"), input.tags("Tag"));
    if given.keys().any(|key| key.starts_with("aws:")) {
        refuse!(
            "InvalidParameterValue",
            "Tag keys starting with 'aws:' are reserved for internal use"
        );
    }
    ids.iter().try_for_each(|id| cx.ec2.tags_mut(id).map(drop))?;
    for id in ids {
        let tags = cx.ec2.tags_mut(&id)?;
        if add {
            tags.extend(given.clone());
            continue;
        }
        let named = |key: &String, value: &String| {
            let hit =
                |tag: &Value| tag["Key"] == *key && tag.text("Value").is_none_or(|v| v == *value);
            given.is_empty() || input.list("Tag").iter().any(hit)
        };
        tags.retain(|key, value| key.starts_with("aws:") || !named(key, value));
    }
    Ok(())
}

impl Listing {
    fn answer(&self, cx: &Cx, input: &Value) -> Result<Value> {
        let mut rows = (self.rows)(cx, input)?;
        for (parameter, field, code) in self.selectors {
            let wanted = input.texts(parameter);
            if let Some(missing) =
                wanted.iter().find(|id| !rows.iter().any(|row| row[field] == **id))
            {
                return Err(ApiError::new(code, format!("The {field} '{missing}' does not exist")));
            }
            rows.retain(|row| wanted.is_empty() || wanted.iter().any(|id| row[field] == *id));
        }
        for filter in input.list("Filter") {
            let (name, patterns) = (filter.need("Name")?, filter.texts("Value"));
            let accepts = |value: &String| patterns.iter().any(|pattern| glob(pattern, value));
            match name.strip_prefix("tag:") {
                Some(key) => rows.retain(|row| {
                    row.list("tagSet")
                        .iter()
                        .any(|tag| tag["key"] == key && accepts(&tag.text_or("value", "")))
                }),
                None => {
                    let path = self.path_of(&name)?;
                    rows.retain(|row| values_at(row, &path).iter().any(accepts));
                }
            }
        }
        if self.action == "DescribeInstances" {
            rows =
                rows.into_iter().map(|it| instances::reservation(it, cx.region.account)).collect();
        }
        let (rows, next) =
            page(rows, input.text("NextToken"), page_size(input, "MaxResults", 1000))?;
        Ok(json!({self.set: rows, "nextToken": next}))
    }

    fn path_of(&self, filter: &str) -> Result<String> {
        let known = self.filters.split(' ').chain(["tag-key=tagSet.key", "tag-value=tagSet.value"]);
        match known
            .map(|entry| entry.split_once('=').unwrap_or((entry, "")))
            .find(|(name, _)| *name == filter)
        {
            Some((name, "")) => {
                let mut words = name.split('-');
                let first = words.next().unwrap_or("").to_owned();
                Ok(words
                    .filter_map(|word| word.split_at_checked(1))
                    .fold(first, |all, (a, b)| all + &a.to_uppercase() + b))
            }
            Some((_, path)) => Ok(path.to_owned()),
            None => refuse!("InvalidParameterValue", "The filter '{filter}' is invalid"),
        }
    }
}

fn values_at(value: &Value, path: &str) -> Vec<String> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => items.iter().flat_map(|item| values_at(item, path)).collect(),
        _ if path.is_empty() => scalar(value).into_iter().collect(),
        _ => values_at(&value[first], rest),
    }
}
