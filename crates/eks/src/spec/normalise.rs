//! One spelling for what eksctl's files can say in several, so that checks and plans know only one.
//!
//! What only repeats eksctl's own defaults, as its `--dry-run` does, goes without a word. A setting
//! that eksctl takes and then passes over goes with a warning.

use std::collections::BTreeSet;
use std::path::Path;

use keelctl_manifest::{Document, FieldPath, Problem, Problems};
use keelctl_stack::Tags;

use super::check::at;
use super::cluster::ClusterConfig;
use crate::names::tag;
use crate::network::spec::{CredentialProvider, NatMode, given, given_list};
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::{Ssh, VolumeType};

/// How eksctl prints an ARN that is not set.
const NO_ARN: &str = "arn:::::";

pub fn normalise(config: &mut ClusterConfig, document: &Document, problems: &mut Problems) {
    let mut pass = Pass { document, problems };
    pass.control_plane(config);
    pass.network(config);
    pass.addons(config);
    let lists = [&mut config.managed_node_groups, &mut config.node_groups];
    for (kind, groups) in GroupKind::BOTH.into_iter().zip(lists) {
        for (index, group) in groups.iter_mut().flatten().enumerate() {
            let path = at(kind.list()).index(index);
            pass.own_marks(&path, group, &config.metadata.name);
            pass.group(&path, group);
            if group.launch_template.is_some() {
                drop_launch_defaults(group);
            }
        }
    }
}

struct Pass<'a> {
    document: &'a Document,
    problems: &'a mut Problems,
}

impl Pass<'_> {
    fn idle(&mut self, path: &FieldPath, reason: &str, help: &str) {
        let problem = Problem::new(format!("`{path}` has no effect {reason}")).help(help);
        self.problems.push(problem.at(self.document.locate(path)).warning());
    }

    fn control_plane(&mut self, config: &mut ClusterConfig) {
        drop_cluster_tags(&mut config.metadata.tags, &config.metadata.name);
        if let Some(auto) = &mut config.auto_mode_config {
            for arn in [&mut auto.node_role_arn, &mut auto.permissions_boundary_arn] {
                arn.take_if(|arn| arn == NO_ARN);
            }
        }
        if let Some(remote) =
            config.remote_network_config.as_mut().filter(|it| it.nodes().is_empty())
        {
            remote.iam.take_if(|iam| {
                iam.provider.unwrap_or_default() == CredentialProvider::Ssm
                    && given(&iam.role_arn).or(given(&iam.ca_bundle_cert)).is_none()
            });
        }
    }

    fn network(&mut self, config: &mut ClusterConfig) {
        drop_repeats(&mut config.availability_zones);
        let is_private = config.is_fully_private();
        let Some(vpc) = &mut config.vpc else { return };
        // eksctl's default, which it prints for a cluster with no NAT gateway too.
        vpc.nat.take_if(|nat| is_private && nat.gateway == Some(NatMode::Single));
        let brings_group = given(&vpc.security_group).is_some()
            || given_list(&vpc.control_plane_security_group_ids).is_some();
        for (path, ranges) in [
            ("vpc.extraCIDRs", &mut vpc.extra_cidrs),
            ("vpc.extraIPv6CIDRs", &mut vpc.extra_ipv6_cidrs),
        ] {
            if ranges.take_if(|ranges| brings_group && !ranges.is_empty()).is_some() {
                let help = "keelctl adds no rule to that group. Admit the ranges there.";
                self.idle(&at(path), "beside a control plane security group of yours", help);
            }
        }
    }

    fn addons(&mut self, config: &mut ClusterConfig) {
        for (index, addon) in config.addons.iter_mut().flatten().enumerate() {
            let has_role = addon.role().own.is_some() || addon.role().has_policies();
            if addon
                .use_default_pod_identity_associations
                .take_if(|is_on| *is_on && has_role)
                .is_some()
            {
                let path = at("addons").index(index).key("useDefaultPodIdentityAssociations");
                self.idle(&path, "beside a role or policies", "Keep one of the two.");
            }
        }
    }

    /// Both tools set these themselves, whatever the file says.
    fn own_marks(&mut self, path: &FieldPath, group: &mut NodeGroup, cluster: &str) {
        drop_cluster_tags(&mut group.tags, cluster);
        let (name, kind) = (group.name.as_str(), group.kind.in_tag());
        for (field, marks, own) in [
            ("labels", &mut group.labels, [(tag::CLUSTER, cluster), (tag::GROUP, name)]),
            ("tags", &mut group.tags, [(tag::GROUP, name), (tag::GROUP_TYPE, kind)]),
        ] {
            for (key, value) in own {
                if marks.as_mut().and_then(|it| it.remove(key)).is_some_and(|it| it != value) {
                    let reason = format!("on a group that always has `{value}` there");
                    self.idle(&path.key(field).key(key), &reason, "Remove it.");
                }
            }
        }
    }

    fn group(&mut self, path: &FieldPath, group: &mut NodeGroup) {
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
            self.idle(&path.key("disableIMDSv1"), reason, "Remove one of the two.");
        }
        if !group.is_managed() {
            return;
        }
        let family = group.ami_family().unwrap_or_default();
        if group.bottlerocket.take_if(|_| !family.is_bottlerocket()).is_some() {
            let help = "Set amiFamily: Bottlerocket, or remove it.";
            self.idle(&path.key("bottlerocket"), "in a group of another family", help);
        }
        if group.max_pods_per_node.take_if(|pods| *pods > 0 && family.is_windows()).is_some() {
            self.idle(&path.key("maxPodsPerNode"), "in a managed Windows group", "Remove it.");
        }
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

/// One that names another cluster stays, to be refused: it would give the stack to that one.
fn drop_cluster_tags(tags: &mut Option<Tags>, cluster: &str) {
    let is_own = |key: &str, value: &str| {
        [tag::CLUSTER, tag::OLD_CLUSTER].contains(&key) && value == cluster
    };
    tags.iter_mut().for_each(|tags| tags.retain(|key, value| !is_own(key, value)));
}

fn drop_repeats(list: &mut Option<Vec<String>>) {
    let mut seen = BTreeSet::new();
    list.iter_mut().for_each(|list| list.retain(|item| seen.insert(item.clone())));
}

fn drop_empty<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|text| text.is_empty());
    }
}
