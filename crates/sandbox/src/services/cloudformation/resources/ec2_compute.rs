//! Security groups, launch templates, placement groups and key pairs.

use serde_json::{Value, json};

use super::ec2_network::update_tags;
use super::handler::{BASE, Job, Kind};
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::services::ec2::compute::{self, specified_tags};
use crate::services::ec2::security;
use crate::services::ec2::state::{PlacementGroup, Traffic, Version};
use crate::world::Cx;

const RULE: Kind = Kind {
    attributes: "Id",
    update: |cx, job| {
        cx.ec2.rules.get_mut(job.id)?.description = job.new.text("Description");
        Ok(())
    },
    delete: |cx, job| cx.ec2.rules.remove(job.id),
    read: |_, id, _| Ok(json!({"Id": id})),
    ..BASE
};

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::EC2::SecurityGroup",
        properties: "GroupDescription!* GroupName* VpcId* SecurityGroupIngress[ SecurityGroupEgress[ Tags[",
        members: &[
            (
                "SecurityGroupIngress",
                "IpProtocol! FromPort ToPort CidrIp CidrIpv6 Description SourcePrefixListId SourceSecurityGroupId SourceSecurityGroupName SourceSecurityGroupOwnerId",
            ),
            (
                "SecurityGroupEgress",
                "IpProtocol! FromPort ToPort CidrIp CidrIpv6 Description DestinationPrefixListId DestinationSecurityGroupId",
            ),
        ],
        attributes: "GroupId Id VpcId",
        named_by: "GroupName VpcId",
        seconds: (6, 3, 2),
        create: create_group,
        update: |cx, job| {
            set_rules(cx, job.id, job.old, job.new).and_then(|()| update_tags(cx, job))
        },
        delete: |cx, job| cx.ec2.delete_group(job.id),
        read: |_, id, properties| {
            Ok(json!({"GroupId": id, "Id": id, "VpcId": properties["VpcId"]}))
        },
        ..BASE
    },
    Kind {
        name: "AWS::EC2::SecurityGroupIngress",
        properties: "IpProtocol!* GroupId* GroupName* FromPort* ToPort* CidrIp* CidrIpv6* Description SourcePrefixListId* SourceSecurityGroupId* SourceSecurityGroupName* SourceSecurityGroupOwnerId*",
        create: |cx, job| security::authorize(cx, &job.new.need("GroupId")?, job.new, false, false),
        ..RULE
    },
    Kind {
        name: "AWS::EC2::SecurityGroupEgress",
        properties: "IpProtocol!* GroupId!* FromPort* ToPort* CidrIp* CidrIpv6* Description DestinationPrefixListId* DestinationSecurityGroupId*",
        create: |cx, job| security::authorize(cx, &job.new.need("GroupId")?, job.new, true, false),
        ..RULE
    },
    Kind {
        name: "AWS::EC2::LaunchTemplate",
        properties: "LaunchTemplateData!{ LaunchTemplateName* TagSpecifications[ VersionDescription",
        members: &[
            (
                "LaunchTemplateData",
                "BlockDeviceMappings[ CapacityReservationSpecification CpuOptions CreditSpecification DisableApiStop DisableApiTermination \
                EbsOptimized EnclaveOptions HibernationOptions IamInstanceProfile ImageId InstanceInitiatedShutdownBehavior InstanceMarketOptions \
                InstanceRequirements InstanceType KernelId KeyName LicenseSpecifications[ MaintenanceOptions MetadataOptions{ Monitoring NetworkInterfaces[ \
                NetworkPerformanceOptions Placement PrivateDnsNameOptions RamDiskId SecurityGroupIds[ SecurityGroups[ TagSpecifications[ UserData",
            ),
            ("LaunchTemplateData.BlockDeviceMappings", "DeviceName Ebs{ NoDevice VirtualName"),
            (
                "LaunchTemplateData.BlockDeviceMappings.Ebs",
                "DeleteOnTermination EbsCardIndex Encrypted Iops KmsKeyId SnapshotId Throughput VolumeInitializationRate VolumeSize VolumeType",
            ),
            (
                "LaunchTemplateData.MetadataOptions",
                "HttpEndpoint HttpProtocolIpv6 HttpPutResponseHopLimit HttpTokens InstanceMetadataTags",
            ),
            ("LaunchTemplateData.TagSpecifications", "ResourceType Tags["),
        ],
        attributes: "LaunchTemplateId LatestVersionNumber DefaultVersionNumber",
        named_by: "LaunchTemplateName",
        create: |cx, job| {
            let name = job.name(cx, "LaunchTemplateName", 128);
            compute::create_launch_template(
                cx,
                &name,
                job.new,
                specified_tags(job.new.list("TagSpecifications"), "launch-template"),
            )
        },
        update: |cx, job| {
            cx.ec2
                .launch_templates
                .get_mut(job.id)?
                .versions
                .push(Version::read(job.new, cx.clock.now)?);
            Ok(())
        },
        delete: |cx, job| cx.ec2.launch_templates.remove(job.id),
        read: |cx, id, _| {
            let latest = cx.ec2.launch_templates.get(id)?.versions.len().to_string();
            Ok(
                json!({"LaunchTemplateId": id, "LatestVersionNumber": latest, "DefaultVersionNumber": "1"}),
            )
        },
        ..BASE
    },
    Kind {
        name: "AWS::EC2::PlacementGroup",
        properties: "Strategy* PartitionCount* SpreadLevel* Tags*[",
        attributes: "GroupName",
        create: |cx, job| {
            let group = PlacementGroup { strategy: job.new.text_or("Strategy", "cluster") };
            let name = job.name(cx, "GroupName", 255);
            Ok(cx.ec2.placement_groups.add(name, group, job.new.tags("Tags")))
        },
        delete: |cx, job| {
            if cx.ec2.instances.any(|instance| instance.placement_group.as_deref() == Some(job.id))
            {
                refuse!(
                    "InvalidPlacementGroup.InUse",
                    "The placement group '{}' is in use.",
                    job.id
                );
            }
            cx.ec2.placement_groups.remove(job.id)
        },
        read: |_, name, _| Ok(json!({"GroupName": name})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::KeyPair",
        properties: "KeyName!* KeyFormat* KeyType* PublicKeyMaterial* Tags*[",
        attributes: "KeyPairId KeyFingerprint",
        named_by: "KeyName",
        create: |cx, job| {
            let name = job.new.need("KeyName")?;
            compute::create_key_pair(
                cx,
                &name,
                job.new.text("PublicKeyMaterial"),
                job.new.tags("Tags"),
            )
            .map(|_| name)
        },
        delete: |cx, job| {
            cx.ec2.key_pairs.remove_if(|key| key.key_name == job.id);
            Ok(())
        },
        read: |cx, name, _| {
            cx.ec2
                .key_pair(name)
                .map(|(id, key)| json!({"KeyPairId": id, "KeyFingerprint": key.key_fingerprint}))
        },
        ..BASE
    },
];

fn create_group(cx: &mut Cx, job: &Job) -> Result<String> {
    let Some(vpc_id) = job.new.text("VpcId") else {
        refuse!("VPCIdNotSpecified", "No default VPC for this user")
    };
    let name = job.name(cx, "GroupName", 255);
    let id = security::create_group(
        cx,
        &vpc_id,
        &name,
        &job.new.need("GroupDescription")?,
        job.stamped().tags("Tags"),
    )?;
    if let Err(error) = set_rules(cx, &id, &Value::Null, job.new) {
        cx.ec2.delete_group(&id)?;
        return Err(error);
    }
    Ok(id)
}

/// Replaces the rules that a group's own declaration has, and leaves all others.
fn set_rules(cx: &mut Cx, id: &str, old: &Value, new: &Value) -> Result<()> {
    for (key, egress) in [("SecurityGroupIngress", false), ("SecurityGroupEgress", true)] {
        for declared in old.list(key).iter().chain(new.list(key)) {
            let traffic = Traffic::read(declared, egress)?;
            cx.ec2
                .rules
                .remove_if(|rule| rule.inline && rule.group_id == id && rule.traffic == traffic);
        }
        new.list(key)
            .iter()
            .try_for_each(|rule| security::authorize(cx, id, rule, egress, true).map(drop))?;
    }
    let group = cx.ec2.groups.get_mut(id)?;
    group.security_group_ingress = new.list("SecurityGroupIngress").to_vec();
    group.security_group_egress = new.list("SecurityGroupEgress").to_vec();
    Ok(())
}
