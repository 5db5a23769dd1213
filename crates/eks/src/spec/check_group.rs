//! The checks of a managed node group that need no cloud.

use std::collections::BTreeSet;

use keelctl_manifest::{FieldPath, closest};

use super::check::{Checker, MOST_TAGS};
use super::{AmiFamily, ManagedNodeGroup, PublicKey, Ssh, Taint, Taints, VolumeType};
use crate::instance::InstanceType;
use crate::names::{self, SUCCESSOR_SUFFIX_LENGTH, tag};
use crate::template::bottlerocket_user_data;

const LONGEST_STACK_NAME: usize = 128;
const LARGEST_USER_DATA: usize = 16 * 1024;
const NOT_YET: &str = "keelctl refuses a setting rather than ignore it.";

/// The labels under kubernetes.io that a kubelet may set on its own node.
const KUBELET_LABEL_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];

fn is_label_word(text: &str) -> bool {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.chars().all(is_inner)
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
}

fn is_label_key(key: &str) -> bool {
    let is_domain = |domain: &str| {
        !domain.is_empty()
            && domain.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    key.len() <= 63
        && key
            .split_once('/')
            .map_or(is_label_word(key), |(domain, name)| is_domain(domain) && is_label_word(name))
}

fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|hex| !hex.is_empty() && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

impl Checker<'_> {
    pub(super) fn group(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let room = LONGEST_STACK_NAME.saturating_sub(
            names::group_stack(self.cluster.name(), "").len() + SUCCESSOR_SUFFIX_LENGTH,
        );
        self.name(&path.key("name"), &group.name, room.min(63));
        self.instances(path, group);
        self.sizes(path, group);
        self.placement(path, group);
        self.volume(path, group);
        self.labels(path, group);
        self.taints(&path.key("taints"), group);
        self.image(path, group);
        self.policies(&path.key("iam"), group);
        if (group.disable_imds_v1, group.disable_pod_imds) == (Some(false), Some(true)) {
            self.fault(
                &path.key("disableIMDSv1"),
                "IMDSv1 would let pods past disablePodIMDS",
                "Remove one of the two.",
            );
        }
        if let Some(ssh) = &group.ssh {
            self.ssh(&path.key("ssh"), ssh);
        }
        if let Some(tags) = &group.tags {
            self.tags(&path.key("tags"), tags);
            let all: BTreeSet<_> = tags
                .keys()
                .chain(self.cluster.config.metadata.tags.iter().flat_map(|tags| tags.keys()))
                .collect();
            if all.len() > MOST_TAGS {
                let message = format!("with the cluster's, this group has {} tags", all.len());
                self.fault(&path.key("tags"), message, format!("There is room for {MOST_TAGS}."));
            }
        }
    }

    fn instances(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let is_listed = group.instance_types.as_ref().is_some_and(|types| !types.is_empty());
        if is_listed && group.instance_type.is_some() {
            self.fault(
                &path.key("instanceType"),
                "both `instanceType` and `instanceTypes` are set",
                "Keep one.",
            );
        }
        let types = group.instance_types();
        self.distinct(&path.key("instanceTypes"), &types);
        let mut first = None;
        for (index, name) in types.iter().enumerate() {
            let path = if is_listed {
                path.key("instanceTypes").index(index)
            } else {
                path.key("instanceType")
            };
            match InstanceType::parse(name) {
                None => self.fault(
                    &path,
                    format!("`{name}` is not an instance type"),
                    "Write it like m5.large; several go in an `instanceTypes` list.",
                ),
                Some(parsed) if parsed.is_accelerated() => {
                    self.fault(
                        &path,
                        format!("accelerated types such as `{name}` are not supported yet"),
                        "They need a device plugin, which keelctl does not install yet.",
                    );
                }
                Some(parsed)
                    if *first.get_or_insert(parsed.architecture()) != parsed.architecture() =>
                {
                    self.fault(
                        &path,
                        format!("`{name}` has another architecture than the types before it"),
                        "Put Arm and x86 types in separate groups.",
                    );
                }
                Some(_) => {}
            }
        }
    }

    fn sizes(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let sizes = group.sizes();
        let help = "Keep minSize <= desiredCapacity <= maxSize.";
        match sizes.desired {
            Some(desired) if desired < sizes.min => {
                self.fault(
                    &path.key("desiredCapacity"),
                    format!("desiredCapacity {desired} is below minSize {}", sizes.min),
                    help,
                );
            }
            Some(desired) if desired > sizes.max => {
                self.fault(
                    &path.key("desiredCapacity"),
                    format!("desiredCapacity {desired} is above maxSize {}", sizes.max),
                    help,
                );
            }
            _ if sizes.max < sizes.min => {
                self.fault(
                    &path.key("maxSize"),
                    format!("maxSize {} is below minSize {}", sizes.max, sizes.min),
                    help,
                );
            }
            _ if sizes.max == 0 => self.fault(
                &path.key("maxSize"),
                "maxSize cannot be 0",
                "For no nodes, set minSize and desiredCapacity to 0.",
            ),
            _ if i32::try_from(sizes.max).is_err() => {
                self.fault(&path.key("maxSize"), "this size is too large", help)
            }
            _ => {}
        }
        if let Some(update) = group.update_config {
            let is_valid = matches!(
                (update.max_unavailable, update.max_unavailable_percentage),
                (Some(1..=100), None) | (None, Some(1..=100))
            );
            if !is_valid {
                let help = "Set either maxUnavailable or maxUnavailablePercentage, from 1 to 100.";
                self.fault(&path.key("updateConfig"), "EKS would refuse this `updateConfig`", help);
            }
        }
    }

    fn placement(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let Some((field, entries)) = group.placement() else { return };
        if field == "subnets"
            && group.availability_zones.as_ref().is_some_and(|zones| !zones.is_empty())
        {
            self.fault(
                &path.key("subnets"),
                "both `subnets` and `availabilityZones` are set",
                "Keep one.",
            );
        }
        self.distinct(&path.key(field), entries);
        for (index, entry) in entries.iter().enumerate() {
            if !(field == "subnets" && is_id(entry, "subnet-")) {
                self.zone(&path.key(field).index(index), entry);
            }
        }
    }

    fn volume(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let kind = group.volume_type.unwrap_or_default();
        let mut within =
            |field: &str, value: Option<u32>, range: Option<std::ops::RangeInclusive<u32>>| match (
                value, range,
            ) {
                (Some(value), Some(range)) if !range.contains(&value) => {
                    self.fault(
                        &path.key(field),
                        format!("{field} {value} is out of range"),
                        format!("Use {} to {}.", range.start(), range.end()),
                    );
                }
                (Some(_), None) => self.fault(
                    &path.key(field),
                    format!("this volumeType has no {field}"),
                    "Remove it, or use gp3.",
                ),
                _ => {}
            };
        // The AL2023 image is 20 GiB. Bottlerocket's data disk starts empty.
        let is_root = group.ami_family() != Some(AmiFamily::Bottlerocket);
        within("volumeSize", group.volume_size, Some(if is_root { 20 } else { 1 }..=65_536));
        let iops = match kind {
            VolumeType::Gp3 => Some(3000..=80_000),
            VolumeType::Io1 => Some(100..=64_000),
            VolumeType::Io2 => Some(100..=256_000),
            _ => None,
        };
        within("volumeIOPS", group.volume_iops, iops);
        within(
            "volumeThroughput",
            group.volume_throughput,
            (kind == VolumeType::Gp3).then_some(125..=2000),
        );
        if is_root && matches!(kind, VolumeType::Sc1 | VolumeType::St1) {
            self.fault(
                &path.key("volumeType"),
                "EC2 cannot boot from this volumeType",
                "Use gp3, gp2, io1 or io2.",
            );
        }
        if group.volume_kms_key_id.is_some() && group.volume_encrypted != Some(true) {
            self.fault(
                &path.key("volumeKmsKeyID"),
                "a key is given for a volume that is not encrypted",
                "Set volumeEncrypted: true.",
            );
        }
    }

    fn key_and_value(&mut self, path: &FieldPath, what: &str, key: &str, value: &str) {
        let help = "Use at most 63 letters, digits and - _ . with a letter or digit at each end; a key may start with a domain and /.";
        if !is_label_key(key) {
            self.fault(path, format!("`{key}` cannot be a {what}'s key"), help);
        } else if !value.is_empty() && !is_label_word(value) {
            self.fault(path, format!("`{value}` cannot be a {what}'s value"), help);
        }
    }

    fn labels(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        for (key, value) in group.labels.iter().flatten() {
            let path = path.key("labels").key(key);
            let domain = key.split_once('/').map_or("", |(domain, _)| domain);
            let is_under =
                |parent: &&str| domain == *parent || domain.ends_with(&format!(".{parent}"));
            let is_kubernetes = ["kubernetes.io", "k8s.io"].iter().any(is_under)
                && !KUBELET_LABEL_DOMAINS.iter().any(is_under);
            if is_kubernetes
                || domain == "eks.amazonaws.com"
                || [tag::CLUSTER, tag::GROUP].contains(&key.as_str())
            {
                self.fault(
                    &path,
                    format!("the label `{key}` is reserved"),
                    "A node cannot give itself this label. Use a key of your own, such as `role`.",
                );
            } else {
                self.key_and_value(&path, "label", key, value);
            }
        }
    }

    fn taints(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let mut placed = Vec::new();
        match &group.taints {
            None => {}
            Some(Taints::List(list)) => placed
                .extend(list.iter().enumerate().map(|(at, taint)| (path.index(at), taint.clone()))),
            Some(Taints::Map(map)) => {
                for (key, text) in map {
                    match Taint::parse(key, text) {
                        Some(taint) => placed.push((path.key(key), taint)),
                        None => self.fault(
                            &path.key(key),
                            format!("the taint `{key}` has no effect"),
                            "Write value:NoSchedule, value:PreferNoSchedule or value:NoExecute.",
                        ),
                    }
                }
            }
        }
        let mut seen = BTreeSet::new();
        for (path, taint) in &placed {
            self.key_and_value(path, "taint", &taint.key, &taint.value);
            if !seen.insert((&taint.key, taint.effect)) {
                self.fault(
                    path,
                    format!("the taint `{}` is listed twice with one effect", taint.key),
                    "Remove one.",
                );
            }
        }
    }

    fn image(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        const SUPPORTED: [&str; 2] = ["AmazonLinux2023", "Bottlerocket"];
        if let (Some(text), None) = (&group.ami_family, group.ami_family()) {
            let lower = text.to_lowercase();
            let is_real = ["amazonlinux2", "bottlerocketfips"].contains(&lower.as_str())
                || lower.starts_with("ubuntu")
                || lower.starts_with("windows");
            let (message, help) = match closest(text, SUPPORTED) {
                _ if is_real => (
                    format!("the amiFamily `{text}` is not supported yet"),
                    format!("{NOT_YET} It has AmazonLinux2023 and Bottlerocket."),
                ),
                Some(guess) => {
                    (format!("`{text}` is not an amiFamily"), format!("Did you mean `{guess}`?"))
                }
                None => (
                    format!("`{text}` is not an amiFamily"),
                    "Use AmazonLinux2023 or Bottlerocket.".to_owned(),
                ),
            };
            self.fault(&path.key("amiFamily"), message, help);
            return;
        }
        let Some(bottlerocket) = &group.bottlerocket else { return };
        let path = path.key("bottlerocket");
        if group.ami_family() != Some(AmiFamily::Bottlerocket) {
            self.fault(
                &path,
                "`bottlerocket` is set for a group of another family",
                "Set amiFamily: Bottlerocket, or remove it.",
            );
        }
        let settings = serde_json::Value::from(bottlerocket.settings.clone().unwrap_or_default());
        let mut fault = |path: FieldPath, message: String, help: &str| {
            // Settings may hold registry passwords.
            self.problems.push(self.cluster.problem(&path, message).help(help).without_snippet());
        };
        for key in [
            "api-server",
            "cluster-certificate",
            "cluster-name",
            "cluster-dns-ip",
            "node-labels",
            "node-taints",
        ] {
            if !settings["kubernetes"][key].is_null() {
                let at = path.key("settings").key("kubernetes").key(key);
                fault(
                    at,
                    format!("EKS sets `kubernetes.{key}` itself"),
                    "Remove it. Labels and taints have fields of their own.",
                );
            }
        }
        if bottlerocket.enable_admin_container.is_some()
            && !settings["host-containers"]["admin"]["enabled"].is_null()
        {
            fault(
                path.key("enableAdminContainer"),
                "the admin container is also set in `settings`".to_owned(),
                "Keep one.",
            );
        }
        match bottlerocket_user_data(&group.bottlerocket_settings()) {
            None => fault(
                path.key("settings"),
                "these settings cannot be written as TOML".to_owned(),
                "Remove the keys that have no value.",
            ),
            Some(text) if text.len() > LARGEST_USER_DATA => {
                fault(
                    path.key("settings"),
                    format!("these settings take {} bytes", text.len()),
                    "EC2 allows 16 KB of user data.",
                );
            }
            Some(_) => {}
        }
    }

    fn policies(&mut self, path: &FieldPath, group: &ManagedNodeGroup) {
        let Some(iam) = &group.iam else { return };
        for (index, arn) in iam.attach_policy_arns.iter().flatten().enumerate() {
            let is_plain =
                arn.chars().all(|c| c.is_ascii_alphanumeric() || ":/+=,.@_-".contains(c));
            let parts: Vec<&str> = arn.splitn(6, ':').collect();
            if !(is_plain
                && matches!(parts[..], ["arn", _, "iam", "", _, policy] if policy.starts_with("policy/")))
            {
                let help = "Write it like arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy.";
                self.fault(
                    &path.key("attachPolicyARNs").index(index),
                    format!("`{arn}` is not a policy's ARN"),
                    help,
                );
            }
        }
        if iam.attach_policy.as_ref().is_some_and(|policy| !policy.contains_key("Statement")) {
            self.fault(
                &path.key("attachPolicy"),
                "this policy has no `Statement`",
                "Give a whole IAM policy document.",
            );
        }
    }

    fn ssh(&mut self, path: &FieldPath, ssh: &Ssh) {
        if [&ssh.public_key, &ssh.public_key_name, &ssh.public_key_path]
            .into_iter()
            .flatten()
            .count()
            > 1
        {
            self.fault(
                path,
                "more than one key is given",
                "Keep one of publicKey, publicKeyName and publicKeyPath.",
            );
        }
        if let Some(Err(reason)) = ssh.public_key.as_deref().map(PublicKey::parse) {
            let problem =
                self.cluster.problem(&path.key("publicKey"), "`publicKey` cannot be used");
            self.problems.push(problem.help(reason).without_snippet());
        }
        let sources = ssh.source_security_group_ids.as_deref().unwrap_or_default();
        for (index, id) in sources.iter().enumerate().filter(|(_, id)| !is_id(id, "sg-")) {
            self.fault(
                &path.key("sourceSecurityGroupIds").index(index),
                format!("`{id}` is not a security group's ID"),
                "Write it like sg-0123abcd.",
            );
        }
        if !ssh.is_allowed()
            && (ssh.public_key.is_some() || ssh.public_key_path.is_some() || !sources.is_empty())
        {
            let problem = self
                .cluster
                .problem(path, "SSH is off, so no key is imported and no source is let in");
            self.problems.push(problem.help("Set allow: true to use them.").warning());
        }
    }
}
