//! One spelling for what a node group can say in several, so that checks and plans know only one.

use std::path::Path;

use keelctl_manifest::FieldPath;

use super::group::NodeGroup;
use super::kind::GroupKind;
use super::nested::{Ssh, VolumeType};
use crate::names::tag;
use crate::spec::check::at;
use crate::spec::normalise_pass::{Pass, drop_cluster_tags, drop_repeats};

/// `lists` are the managed groups and the self-managed ones.
pub fn normalise_groups(pass: &mut Pass, cluster: &str, lists: [&mut Option<Vec<NodeGroup>>; 2]) {
    for (kind, groups) in GroupKind::BOTH.into_iter().zip(lists) {
        for (index, group) in groups.iter_mut().flatten().enumerate() {
            let path = at(kind.list()).index(index);
            drop_own_marks(pass, &path, group, cluster);
            drop_idle_settings(pass, &path, group);
            if group.launch_template.is_some() {
                drop_launch_defaults(group);
            }
        }
    }
}

/// Both tools set these themselves, whatever the file says.
fn drop_own_marks(pass: &mut Pass, path: &FieldPath, group: &mut NodeGroup, cluster: &str) {
    drop_cluster_tags(&mut group.tags, cluster);
    let (name, kind) = (group.name.as_str(), group.kind.in_tag());
    for (field, marks, own) in [
        ("labels", &mut group.labels, [(tag::CLUSTER, cluster), (tag::GROUP, name)]),
        ("tags", &mut group.tags, [(tag::GROUP, name), (tag::GROUP_TYPE, kind)]),
    ] {
        for (key, value) in own {
            if marks.as_mut().and_then(|it| it.remove(key)).is_some_and(|it| it != value) {
                let reason = format!("on a group that always has `{value}` there");
                pass.idle(&path.key(field).key(key), &reason, "Remove it.");
            }
        }
    }
}

fn drop_idle_settings(pass: &mut Pass, path: &FieldPath, group: &mut NodeGroup) {
    drop_repeats(&mut group.availability_zones);
    drop_repeats(&mut group.subnets);
    drop_empty([&mut group.volume_name]);
    group.ssh.iter_mut().for_each(ssh);
    if let Some(selector) = &mut group.instance_selector {
        drop_empty([&mut selector.memory, &mut selector.allow, &mut selector.deny]);
    }
    let blocks_pods = group.disable_pod_imds == Some(true);
    if group.disable_imds_v1.take_if(|is_disabled| blocks_pods && !*is_disabled).is_some() {
        let reason = "beside `disablePodIMDS`, which needs IMDSv1 off";
        pass.idle(&path.key("disableIMDSv1"), reason, "Remove one of the two.");
    }
    if !group.is_managed() {
        return;
    }
    let family = group.ami_family().unwrap_or_default();
    if group.bottlerocket.take_if(|_| !family.is_bottlerocket()).is_some() {
        let help = "Set amiFamily: Bottlerocket, or remove it.";
        pass.idle(&path.key("bottlerocket"), "in a group of another family", help);
    }
    if group.max_pods_per_node.take_if(|pods| *pods > 0 && family.is_windows()).is_some() {
        pass.idle(&path.key("maxPodsPerNode"), "in a managed Windows group", "Remove it.");
    }
}

fn ssh(ssh: &mut Ssh) {
    drop_empty([&mut ssh.public_key, &mut ssh.public_key_name, &mut ssh.public_key_path]);
    // eksctl's --ssh-public-key takes a file or a key pair's name, and prints both as a path.
    let is_name = |text: &mut String| {
        !text.contains('/') && !text.ends_with(".pub") && !Path::new(text).exists()
    };
    if ssh.is_allowed() && ssh.public_key_name.is_none() {
        ssh.public_key_name = ssh.public_key_path.take_if(is_name);
    }
}

/// eksctl prints these for every group, although a launch template of the user's decides them.
fn drop_launch_defaults(group: &mut NodeGroup) {
    let family = group.ami_family().unwrap_or_default();
    group.volume_type.take_if(|kind| *kind == VolumeType::Gp3);
    group.volume_iops.take_if(|iops| *iops == 3000);
    group.volume_throughput.take_if(|throughput| *throughput == 125);
    group.volume_name.take_if(|device| family.is_bottlerocket() && device == family.main_device());
    if group.bottlerocket_settings().is_empty() {
        group.bottlerocket = None;
    }
}

fn drop_empty<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|text| text.is_empty());
    }
}
