//! From a group in the file to its launch template.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::Problem;

use super::inputs::{Declared, Inputs, Resolved};
use super::keys;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::model::{Efa, GroupModel, Launch, PlacementGroup, SshSources, Volume};
use crate::nodegroup::observe::Image;
use crate::nodegroup::spec::{CapacityReservation, NodeGroup};
use crate::nodegroup::user_data::boot::Boot;
use crate::values::given;
use crate::{Context, PlannedCluster, Version, names};

const BOTTLEROCKET_SYSTEM_DISK: &str = "/dev/xvda";

/// The volumes, and the main one's device.
fn volumes(
    spec: &NodeGroup,
    family: AmiFamily,
    image: Option<&Image>,
) -> (BTreeMap<String, Volume>, String) {
    let root =
        image.and_then(|image| image.root_device.as_deref()).filter(|_| !family.is_bottlerocket());
    let device =
        given(&spec.volume_name).map(String::as_str).or(root).unwrap_or(family.main_device());
    let mut main = Volume::of(&spec.main_volume());
    main.encrypted |= image.is_some_and(|image| image.is_encrypted);
    let mut volumes = BTreeMap::new();
    if main.encrypted && family.is_bottlerocket() && spec.volume_name.is_none() {
        let system = Volume { size: None, iops: None, throughput: None, ..main.clone() };
        volumes.insert(BOTTLEROCKET_SYSTEM_DISK.to_owned(), system);
    }
    volumes.insert(device.to_owned(), main);
    let more = spec.additional_volumes.iter().flatten();
    volumes
        .extend(more.filter_map(|volume| Some((volume.volume_name.clone()?, Volume::of(volume)))));
    (volumes, device.to_owned())
}

pub fn ssh_sources(spec: &NodeGroup, cluster: &PlannedCluster) -> Option<SshSources> {
    let ssh = spec.ssh.as_ref().filter(|ssh| ssh.is_allowed())?;
    let groups: BTreeSet<String> =
        ssh.source_security_group_ids.iter().flatten().cloned().collect();
    Some(match (groups.is_empty(), spec.is_private()) {
        (false, _) => SshSources::Groups(groups),
        (true, true) => SshSources::Cidr(cluster.layout.cidr.clone()),
        (true, false) => SshSources::Anywhere,
    })
}

fn instance_name(spec: &NodeGroup, cluster: &PlannedCluster) -> String {
    let usual = names::instance(&cluster.layout.cluster, &spec.name);
    let name = given(&spec.instance_name).unwrap_or(&usual);
    let tagged = spec.tags.as_ref().and_then(|tags| tags.get("Name")).or(cluster.tags.get("Name"));
    tagged.cloned().unwrap_or_else(|| {
        given(&spec.instance_prefix).map_or(name.to_owned(), |prefix| format!("{prefix}-{name}"))
    })
}

/// A group's launch template, and the Kubernetes version of the image in it.
pub fn resolve_launch(
    inputs: Inputs,
    group: Declared,
    flavor: Flavor,
    types: &[String],
    applied: Option<&GroupModel>,
) -> Resolved<(Box<Launch>, Option<Version>)> {
    let (spec, family) = (group.spec, flavor.family);
    let was = applied.filter(|it| it.kind() == spec.kind).and_then(GroupModel::launch);
    let image = spec.brings_image().then(|| resolve_image(inputs, group, flavor, applied));
    let (key_name, image) = match (keys::key_name(inputs, group, applied), image.transpose()) {
        (Ok(key_name), Ok(image)) => (key_name, image),
        (key_name, image) => {
            return Err(key_name.err().into_iter().chain(image.err()).flatten().collect());
        }
    };
    let (image, version) = image.unzip();
    let mut facts = image.as_ref().and_then(|id| inputs.seen.machines.images.get(id)).cloned();
    if let Some(was) = was.filter(|was| facts.is_none() && image.is_some() && was.image == image) {
        // The image has been withdrawn, so only the template still tells of it.
        facts = Some(Image { root_device: Some(was.main_device.clone()), ..Image::default() });
    }
    let (volumes, main_device) = volumes(spec, family, facts.as_ref());
    let mut reservation = spec.capacity_reservation.clone().unwrap_or_default();
    reservation.capacity_reservation_target.take_if(|target| *target == Default::default());
    let is_reserved = spec.is_managed() && reservation != CapacityReservation::default();
    let named = spec.placement.as_ref().and_then(|placement| placement.group_name.clone());
    // EKS wants a Capacity Block's type in the launch template, and any other on the group.
    let names_type = !spec.is_managed() || spec.is_capacity_block();
    let implied = inputs.cluster.layout.implied_group(spec.is_managed());
    let has_efa = spec.efa_enabled == Some(true);
    let launch = Launch {
        is_image_chosen: spec.image().is_some(),
        image,
        instance_type: types.first().filter(|_| names_type).cloned(),
        instance_name: instance_name(spec, inputs.cluster),
        volumes,
        main_device,
        key_name,
        ssh: ssh_sources(spec, inputs.cluster)
            .filter(|_| spec.is_managed() || spec.has_own_security_group()),
        security_groups: spec
            .attached_security_groups()
            .iter()
            .filter(|id| Some(*id) != implied)
            .cloned()
            .collect(),
        efa: has_efa.then(|| resolve_efa(inputs, group, types, was)).transpose()?,
        placement: named
            .map(PlacementGroup::Named)
            .or((has_efa && !is_reserved).then_some(PlacementGroup::InStack)),
        reservation,
        is_capacity_block: spec.is_capacity_block(),
        allows_imds_v1: spec.disable_imds_v1 == Some(false),
        blocks_pod_imds: spec.disable_pod_imds.unwrap_or_default(),
        is_ebs_optimized: spec.ebs_optimized,
        is_monitored: spec.enable_detailed_monitoring.unwrap_or_default(),
        has_enclaves: spec.enclave_enabled.unwrap_or_default(),
        cpu_credits: spec.cpu_credits,
        boot: Boot::of(spec, family, &inputs.cluster_info().join),
    };
    Ok((Box::new(launch), version.flatten()))
}

fn resolve_efa(
    inputs: Inputs,
    group: Declared,
    types: &[String],
    was: Option<&Launch>,
) -> Resolved<Efa> {
    let cards =
        |name: &String| inputs.seen.machines.types.get(name).map_or(0, |facts| facts.efa_cards);
    if let Some(name) = types.iter().find(|name| cards(name) == 0) {
        let message = format!("{name} has no Elastic Fabric Adapter");
        return inputs.invalid(&group.path.key("efaEnabled"), message, "Choose another type.");
    }
    let needs_group =
        !group.spec.is_managed() || inputs.cluster.version < Version::FIRST_WITH_EFA_RULES;
    Ok(Efa {
        cards: types.iter().map(cards).min().unwrap_or_default(),
        has_security_group: was
            .and_then(|was| was.efa)
            .map_or(needs_group, |efa| efa.has_security_group),
    })
}

/// A live group keeps its image until the file, the cluster's version or a flag asks for another.
fn resolve_image(
    inputs: Inputs,
    group: Declared,
    flavor: Flavor,
    applied: Option<&GroupModel>,
) -> Resolved<(String, Option<Version>)> {
    let (now, goal) = (inputs.cluster.version, inputs.cluster.goal);
    let (machines, path) = (&inputs.seen.machines, group.path.key("ami"));
    let had = applied.and_then(|applied| Some((applied, applied.image()?)));
    let version_of = |id: &str| {
        let recorded =
            had.filter(|(_, had)| *had == id).and_then(|(applied, _)| applied.memo.image_version);
        machines.images.get(id).and_then(Image::version).or(recorded)
    };
    let still_serves = |(applied, id): &(&GroupModel, &str)| {
        let is_behind = version_of(id)
            .is_some_and(|version| inputs.cluster.outgrows(version, group.spec.is_managed()));
        applied.launch().is_some_and(|launch| !launch.is_image_chosen)
            && applied.family().map(|family| Flavor::of(family, &applied.instance_types()))
                == Some(flavor)
            && !is_behind
            && !inputs.cx.options.update_ami
    };
    let kept = had.filter(still_serves).map(|(_, id)| id);
    let newest = machines.newest_image(flavor, now).map(String::as_str);
    // A kubelet must not be newer than the control plane, so a later step's image waits for that step.
    let is_early = |id: &str| version_of(id).is_some_and(|it| now < it && it <= goal);
    let named = group.spec.image().map(|id| had.filter(|_| is_early(id)).map_or(id, |it| it.1));
    let is_new = |id: &str| had.is_none_or(|(_, had)| had != id);
    let Some(id) = named.or(kept).or(newest) else {
        return Err(vec![no_image(inputs.cx, group, flavor.family, now)]);
    };
    let (message, help) = match machines.images.get(id) {
        // It has been withdrawn, which is only worth a notice for a group that has it already.
        None if !is_new(id) => return Ok((id.to_owned(), version_of(id))),
        None => (
            format!("there is no image {id} in {}", inputs.cx.cluster.region()),
            "Each region has its own IDs.",
        ),
        Some(image) if image.root_device.is_none() => {
            (format!("{id} does not boot from EBS"), "Choose another image.")
        }
        Some(image) if image.architecture != flavor.architecture.in_ec2() => (
            format!("{id} is for {}, which the instance types are not", image.architecture),
            "Change one of the two.",
        ),
        Some(image) if image.is_encrypted && group.spec.volume_encrypted == Some(false) => {
            (format!("{id} is encrypted, and so are its volumes"), "Remove volumeEncrypted.")
        }
        Some(image) if is_new(id) && image.version() > Some(now) => (
            format!("{id} is for a newer Kubernetes than the control plane's {now}"),
            "Choose an image for that version, or upgrade the cluster first.",
        ),
        Some(_) => return Ok((id.to_owned(), version_of(id))),
    };
    inputs.invalid(&path, message, help)
}

/// The problem of a group whose family has ended before `version`.
pub fn no_image(cx: Context, group: Declared, family: AmiFamily, version: Version) -> Problem {
    let field = if group.spec.ami_family.is_some() { "amiFamily" } else { "name" };
    let message = format!("this group runs {family}, which has no image for Kubernetes {version}");
    cx.problem(&group.path.key(field), message, "Set amiFamily: AmazonLinux2023.")
}
