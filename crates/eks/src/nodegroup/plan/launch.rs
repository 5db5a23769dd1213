//! From a group in the file to its launch template.

use std::collections::{BTreeMap, BTreeSet};

use super::resolve::Declared;
use crate::control_plane::planned::PlannedCluster;
use crate::names;
use crate::network::spec::given;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::model::group::{Capacity, Fixed, GroupModel};
use crate::nodegroup::model::launch::{Efa, Launch, PlacementGroup, SshSources, Volume};
use crate::nodegroup::observe::machines::Image;
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::nested::CapacityReservation;
use crate::nodegroup::user_data::Boot;
use crate::plan::Planner;
use crate::version::Version;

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

fn ssh_sources(spec: &NodeGroup, ground: &PlannedCluster) -> Option<SshSources> {
    let ssh = spec.ssh.as_ref().filter(|ssh| ssh.is_allowed())?;
    let groups: BTreeSet<String> =
        ssh.source_security_group_ids.iter().flatten().cloned().collect();
    Some(match (groups.is_empty(), spec.is_private()) {
        (false, _) => SshSources::Groups(groups),
        (true, true) => SshSources::Cidr(ground.layout.cidr.clone()),
        (true, false) => SshSources::Anywhere,
    })
}

fn instance_name(spec: &NodeGroup, ground: &PlannedCluster) -> String {
    let usual = names::instance(&ground.layout.cluster, &spec.name);
    let name = given(&spec.instance_name).unwrap_or(&usual);
    let tagged = spec.tags.as_ref().and_then(|tags| tags.get("Name")).or(ground.tags.get("Name"));
    tagged.cloned().unwrap_or_else(|| {
        given(&spec.instance_prefix).map_or(name.to_owned(), |prefix| format!("{prefix}-{name}"))
    })
}

impl Planner<'_> {
    /// With its image's Kubernetes version. `None` if a fault was reported.
    pub fn launch(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        (fixed, flavor, types): (&Fixed, Flavor, &[String]),
        applied: Option<&GroupModel>,
    ) -> Option<(Launch, Option<Version>)> {
        let (spec, family) = (group.spec, flavor.family);
        let was = applied
            .filter(|it| it.fixed.kind == spec.kind)
            .and_then(|applied| applied.launch.as_ref());
        let key_name = self.key_of(group, applied);
        let (image, version) = if spec.brings_image() {
            self.image(ground, group, flavor, applied)?
        } else {
            (None, None)
        };
        let mut facts = image.as_ref().and_then(|id| self.seen.machines.images.get(id)).cloned();
        if let Some(was) =
            was.filter(|was| facts.is_none() && image.is_some() && was.image == image)
        {
            // The image has been withdrawn, so only the template still tells of it.
            facts = Some(Image { root_device: Some(was.main_device.clone()), ..Image::default() });
        }
        let (volumes, main_device) = volumes(spec, family, facts.as_ref());
        let mut reservation = spec.capacity_reservation.clone().unwrap_or_default();
        reservation.capacity_reservation_target.take_if(|target| *target == Default::default());
        let is_reserved = spec.is_managed() && reservation != CapacityReservation::default();
        let named = spec.placement.as_ref().and_then(|placement| placement.group_name.clone());
        let has_users_group = self.cluster.names_control_plane_security_group();
        let launch = Launch {
            is_image_chosen: spec.image().is_some(),
            image,
            instance_type: types
                .first()
                .filter(|_| !spec.is_managed() || fixed.capacity == Capacity::Block)
                .cloned(),
            instance_name: instance_name(spec, ground),
            volumes,
            main_device,
            key_name: key_name?,
            ssh: ssh_sources(spec, ground)
                .filter(|_| spec.is_managed() || fixed.has_security_group),
            security_groups: spec.attached_security_groups().iter().cloned().collect(),
            has_shared_group: !spec.is_managed()
                && spec.security_groups.as_ref().and_then(|it| it.with_shared) != Some(false),
            // The first egress rule on a security group takes away its default one.
            has_egress_rules: fixed.has_security_group
                && was.map_or(!has_users_group, |was| was.has_egress_rules),
            efa: if fixed.has_efa { Some(self.efa(ground, group, types, was)?) } else { None },
            placement: named
                .map(PlacementGroup::Named)
                .or((fixed.has_efa && !is_reserved).then_some(PlacementGroup::InStack)),
            reservation,
            is_capacity_block: spec.is_capacity_block(),
            allows_imds_v1: spec.disable_imds_v1 == Some(false),
            blocks_pod_imds: spec.disable_pod_imds.unwrap_or_default(),
            is_ebs_optimized: spec.ebs_optimized,
            is_monitored: spec.enable_detailed_monitoring.unwrap_or_default(),
            has_enclaves: spec.enclave_enabled.unwrap_or_default(),
            cpu_credits: spec.cpu_credits,
            boot: Boot::of(spec, family, &ground.site().join),
        };
        Some((launch, version))
    }

    fn efa(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        types: &[String],
        was: Option<&Launch>,
    ) -> Option<Efa> {
        let cards =
            |name: &String| self.seen.machines.types.get(name).map_or(0, |facts| facts.efa_cards);
        let (name, cards) =
            types.iter().map(|name| (name, cards(name))).min_by_key(|(_, cards)| *cards)?;
        if cards == 0 {
            self.fault(
                &group.path.key("efaEnabled"),
                format!("{name} has no Elastic Fabric Adapter"),
                "Choose another type.",
            );
            return None;
        }
        let needs_group =
            !group.spec.is_managed() || ground.version < Version::FIRST_WITH_EFA_RULES;
        Some(Efa {
            cards,
            has_security_group: was
                .and_then(|was| was.efa)
                .map_or(needs_group, |efa| efa.has_security_group),
        })
    }

    /// A live group keeps its image until the file, the cluster's version or a flag asks for another.
    fn image(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        flavor: Flavor,
        applied: Option<&GroupModel>,
    ) -> Option<(Option<String>, Option<Version>)> {
        let (machines, path) = (&self.seen.machines, group.path.key("ami"));
        let had = applied.and_then(|applied| Some((applied, applied.image()?)));
        let version_of = |id: &str| {
            let recorded = had
                .filter(|(_, had)| *had == id)
                .and_then(|(applied, _)| applied.memo.image_version);
            machines.images.get(id).and_then(Image::version).or(recorded)
        };
        let still_serves = |(applied, id): &(&GroupModel, &str)| {
            let is_behind = version_of(id)
                .is_some_and(|version| ground.outgrows(version, group.spec.is_managed()));
            applied.launch.as_ref().is_some_and(|launch| !launch.is_image_chosen)
                && applied.family().map(|family| Flavor::of(family, &applied.instance_types()))
                    == Some(flavor)
                && !is_behind
                && !self.options.update_ami
        };
        let kept = had.filter(still_serves).map(|(_, id)| id);
        let newest = machines.newest_image(flavor, ground.version).map(String::as_str);
        // A kubelet must not be newer than the control plane, so a later step's image waits for that step.
        let is_early =
            |id: &str| version_of(id).is_some_and(|it| ground.version < it && it <= ground.goal);
        let named = group.spec.image().map(|id| had.filter(|_| is_early(id)).map_or(id, |it| it.1));
        let is_new = |id: &str| had.is_none_or(|(_, had)| had != id);
        let Some(id) = named.or(kept).or(newest) else {
            self.no_image(group, flavor.family, ground.version);
            return None;
        };
        let (message, help) = match machines.images.get(id) {
            None if had.is_some_and(|(_, had)| had == id) => {
                let address = self.group_address(&group.spec.name);
                self.notice(
                    &address,
                    format!("its image {id} has been withdrawn, so it cannot launch a node"),
                );
                return Some((Some(id.to_owned()), version_of(id)));
            }
            None => (
                format!("there is no image {id} in {}", self.cluster.region()),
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
            Some(image) if is_new(id) && image.version() > Some(ground.version) => (
                format!(
                    "{id} is for a newer Kubernetes than the control plane's {}",
                    ground.version
                ),
                "Choose an image for that version, or upgrade the cluster first.",
            ),
            Some(_) => return Some((Some(id.to_owned()), version_of(id))),
        };
        self.fault(&path, message, help);
        None
    }

    pub fn no_image(&mut self, group: Declared<'_>, family: AmiFamily, version: Version) {
        let field = if group.spec.ami_family.is_some() { "amiFamily" } else { "name" };
        let message =
            format!("this group runs {family}, which has no image for Kubernetes {version}");
        self.fault(&group.path.key(field), message, "Set amiFamily: AmazonLinux2023.");
    }
}
