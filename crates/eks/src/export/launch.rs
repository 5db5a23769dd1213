//! The fields of a group that its launch template holds.

use super::Exporter;
use crate::export::fields::{filled, if_off, if_on, texts, unless};
use crate::names;
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::launch::{Launch, PlacementGroup, SshSources, Volume};
use crate::nodegroup::observe::machines::Image;
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::nested::{
    Bottlerocket, GroupSecurityGroups, Placement, Ssh, VolumeSpec,
};

/// A volume's fields, less its name and the defaults of its type.
fn volume(live: &Volume) -> VolumeSpec {
    let usual = Volume::of(&VolumeSpec { volume_type: Some(live.kind), ..VolumeSpec::default() });
    VolumeSpec {
        volume_name: None,
        volume_size: unless(live.size, usual.size).flatten(),
        volume_type: unless(live.kind, Default::default()),
        volume_iops: unless(live.iops, usual.iops).flatten(),
        volume_throughput: unless(live.throughput, usual.throughput).flatten(),
        volume_encrypted: if_on(live.encrypted),
        volume_kms_key_id: live.kms_key.clone(),
        snapshot_id: live.snapshot.clone(),
    }
}

fn with_volumes(spec: NodeGroup, launch: &Launch, image: Option<&Image>) -> NodeGroup {
    let (family, device) = (launch.boot.family, launch.main_device.as_str());
    let root = image.and_then(|it| it.root_device.as_deref()).filter(|_| !family.is_bottlerocket());
    let main = launch.volumes.get(device).map(volume).unwrap_or_default();
    // One with no size is Bottlerocket's system disk, which only follows the main one's encryption.
    let more = launch.volumes.iter().filter(|(name, it)| *name != device && it.size.is_some());
    let more = more.map(|(name, it)| VolumeSpec { volume_name: Some(name.clone()), ..volume(it) });
    NodeGroup {
        volume_name: unless(device, root.unwrap_or(family.main_device())).map(str::to_owned),
        volume_size: main.volume_size,
        volume_type: main.volume_type,
        volume_iops: main.volume_iops,
        volume_throughput: main.volume_throughput,
        volume_encrypted: main.volume_encrypted,
        volume_kms_key_id: main.volume_kms_key_id,
        additional_volumes: filled(more.collect()),
        ..spec
    }
}

/// Whether a file has to name the image. An image of AWS's or Canonical's is left to upgrades.
fn names_image(group: &GroupModel, launch: &Launch, image: Option<&Image>) -> bool {
    let is_published = image.map_or(group.memo.image_version.is_some(), |image| {
        image.is_public && image.version().is_some()
    });
    let is_looked_up =
        !group.fixed.is_managed() || matches!(launch.boot.family, AmiFamily::Ubuntu { .. });
    launch.is_image_chosen || !is_published || !is_looked_up
}

impl Exporter<'_> {
    pub(super) fn with_launch(&self, spec: NodeGroup, group: &GroupModel) -> NodeGroup {
        let Some(launch) = &group.launch else { return spec };
        let (boot, is_managed) = (&launch.boot, group.fixed.is_managed());
        let image = group.image().and_then(|id| self.seen.machines.images.get(id));
        let usual_name = names::instance(&self.live.name, &group.name);
        let usual_name =
            group.tags.get("Name").or(self.applied.tags.get("Name")).unwrap_or(&usual_name);
        NodeGroup {
            ami: launch.image.clone().filter(|_| names_image(group, launch, image)),
            instance_name: unless(&launch.instance_name, usual_name).cloned(),
            capacity_reservation: filled(launch.reservation.clone()),
            placement: match &launch.placement {
                Some(PlacementGroup::Named(name)) => {
                    Some(Placement { group_name: Some(name.clone()), spread_level: None })
                }
                _ => None,
            },
            security_groups: filled(GroupSecurityGroups {
                attach_ids: texts(&launch.security_groups),
                with_local: if_off(is_managed || group.fixed.has_security_group),
                with_shared: if_off(is_managed || launch.has_shared_group),
            }),
            ssh: self.ssh(group, launch),
            cpu_credits: launch.cpu_credits,
            enclave_enabled: if_on(launch.has_enclaves),
            ebs_optimized: launch.is_ebs_optimized,
            enable_detailed_monitoring: if_on(launch.is_monitored),
            disable_imds_v1: if_off(!launch.allows_imds_v1),
            disable_pod_imds: if_on(launch.blocks_pod_imds),
            pre_bootstrap_commands: texts(&boot.before),
            override_bootstrap_command: boot.instead.clone(),
            kubelet_extra_config: filled(boot.kubelet.clone()),
            max_pods_per_node: boot.max_pods,
            cluster_dns: boot.dns.clone().filter(|_| !is_managed),
            bottlerocket: filled(Bottlerocket {
                settings: filled(boot.bottlerocket.clone()),
                enable_admin_container: None,
            }),
            ..with_volumes(spec, launch, image)
        }
    }

    /// A key that either tool imported is given as its text, since its key pair goes with the group.
    fn ssh(&self, group: &GroupModel, launch: &Launch) -> Option<Ssh> {
        let name = launch.key_name.as_ref()?;
        let is_allowed =
            launch.ssh.is_some() || !(group.fixed.is_managed() || group.fixed.has_security_group);
        let imported = self.seen.key_pairs.iter().find(|pair| pair.name == *name && is_allowed);
        let key = imported.and_then(|pair| pair.public_key.as_ref());
        Some(Ssh {
            allow: Some(is_allowed),
            public_key: key.map(|key| key.as_str().to_owned()),
            public_key_name: key.is_none().then(|| name.clone()),
            source_security_group_ids: match &launch.ssh {
                Some(SshSources::Groups(groups)) => texts(groups),
                _ => None,
            },
            ..Ssh::default()
        })
    }
}
