//! The checks of a node group that need no cloud.

use std::collections::BTreeSet;

use keelctl_aws::is_iam_arn;
use keelctl_manifest::FieldPath;
use keelctl_stack::LONGEST_STACK_NAME;

use super::check::{Checker, MOST_TAGS};
use super::{GroupIam, NodeGroup, PublicKey, Ssh, Taint, Taints, given};
use crate::model::NodeRoleSource;
use crate::names::{self, SUCCESSOR_SUFFIX_LENGTH, tag};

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

pub(super) fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|hex| !hex.is_empty() && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

impl Checker<'_> {
    pub(super) fn group(&mut self, path: &FieldPath, group: &NodeGroup) {
        let room = LONGEST_STACK_NAME.saturating_sub(
            names::group_stack(self.cluster.name(), "").len() + SUCCESSOR_SUFFIX_LENGTH,
        );
        self.name(&path.key("name"), &group.name, room.min(63));
        self.machines(path, group);
        self.sizes(path, group);
        self.placement(path, group);
        self.security_groups(&path.key("securityGroups"), group);
        self.labels(path, group);
        self.taints(&path.key("taints"), group);
        self.boot(path, group);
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

    fn sizes(&mut self, path: &FieldPath, group: &NodeGroup) {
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
            _ if sizes.max == 0 && group.is_managed() => self.fault(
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
                self.fault(&path.key("updateConfig"), "this `updateConfig` is not valid", help);
            }
        }
    }

    fn placement(&mut self, path: &FieldPath, group: &NodeGroup) {
        let Some((field, entries)) = group.places() else { return };
        let others =
            [("availabilityZones", &group.availability_zones), ("localZones", &group.local_zones)];
        for (other, _) in others
            .iter()
            .filter(|(name, list)| *name != field && list.as_ref().is_some_and(|it| !it.is_empty()))
        {
            self.fault(
                &path.key(field),
                format!("both `{field}` and `{other}` are set"),
                "Keep one.",
            );
        }
        self.distinct(&path.key(field), entries);
        for (index, entry) in entries.iter().enumerate().filter(|_| field == "availabilityZones") {
            self.zone(&path.key(field).index(index), entry);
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

    fn labels(&mut self, path: &FieldPath, group: &NodeGroup) {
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

    fn taints(&mut self, path: &FieldPath, group: &NodeGroup) {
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

    fn security_groups(&mut self, path: &FieldPath, group: &NodeGroup) {
        let Some(groups) = &group.security_groups else { return };
        self.security_group_ids(&path.key("attachIDs"), group.attached_security_groups());
        for (field, is_on) in [("withLocal", groups.with_local), ("withShared", groups.with_shared)]
        {
            if group.is_managed() && is_on == Some(true) {
                self.fault(
                    &path.key(field),
                    format!("a managed group cannot have `{field}`"),
                    "Its nodes get the cluster's security group.",
                );
            }
        }
        let opens_ssh = group.ssh.as_ref().is_some_and(Ssh::is_allowed);
        if !group.is_managed() && groups.with_local == Some(false) && opens_ssh {
            self.warn(
                &path.key("withLocal"),
                "with no security group of its own, the SSH port is not opened",
                "Open it in one that you attach.",
            );
        }
    }

    fn security_group_ids(&mut self, path: &FieldPath, ids: &[String]) {
        for (index, id) in ids.iter().enumerate().filter(|(_, id)| !is_id(id, "sg-")) {
            self.fault(
                &path.index(index),
                format!("`{id}` is not a security group's ID"),
                "Write it like sg-0123abcd.",
            );
        }
    }

    fn node_role(&mut self, path: &FieldPath, iam: &GroupIam, is_managed: bool) {
        for (field, arn, kind) in [
            ("instanceRoleARN", &iam.instance_role_arn, "role"),
            ("instanceProfileARN", &iam.instance_profile_arn, "instance-profile"),
            ("instanceRolePermissionsBoundary", &iam.instance_role_permissions_boundary, "policy"),
        ] {
            if let Some(arn) = given(arn).filter(|arn| !is_iam_arn(arn, kind)) {
                self.fault(
                    &path.key(field),
                    format!("`{arn}` is not such an ARN"),
                    format!("Write it like arn:aws:iam::123456789012:{kind}/name."),
                );
            }
        }
        if is_managed && given(&iam.instance_profile_arn).is_some() {
            self.fault(
                &path.key("instanceProfileARN"),
                "a managed group cannot have `instanceProfileARN`",
                "Give instanceRoleARN.",
            );
        }
        let is_name = |name: &str| {
            name.len() <= 64
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c))
        };
        if given(&iam.instance_role_name).is_some_and(|name| !is_name(name)) {
            self.fault(
                &path.key("instanceRoleName"),
                "IAM would refuse this name",
                "Use at most 64 letters, digits and + = , . @ _ -",
            );
        }
        let for_own_role = [
            ("instanceRoleName", given(&iam.instance_role_name).is_some()),
            (
                "instanceRolePermissionsBoundary",
                given(&iam.instance_role_permissions_boundary).is_some(),
            ),
            ("attachPolicy", iam.attach_policy.is_some()),
            (
                "attachPolicyARNs",
                iam.attach_policy_arns.as_ref().is_some_and(|arns| !arns.is_empty()),
            ),
            (
                "withAddonPolicies",
                iam.with_addon_policies.is_some_and(|it| it.grants() != Default::default()),
            ),
        ];
        for (field, _) in for_own_role
            .into_iter()
            .filter(|(_, is_set)| *is_set && !NodeRoleSource::of(iam).is_in_stack())
        {
            self.fault(
                &path.key(field),
                format!("`{field}` cannot go with a role of your own"),
                "keelctl does not change that role. Remove one.",
            );
        }
    }

    fn policies(&mut self, path: &FieldPath, group: &NodeGroup) {
        let Some(iam) = &group.iam else { return };
        self.node_role(path, iam, group.is_managed());
        for (index, arn) in iam.attach_policy_arns.iter().flatten().enumerate() {
            if !is_iam_arn(arn, "policy") {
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
        self.security_group_ids(&path.key("sourceSecurityGroupIds"), sources);
        match ssh.enable_ssm {
            Some(false) => self.fault(
                &path.key("enableSsm"),
                "`enableSsm` cannot be turned off",
                "EKS's images all have the SSM agent. Remove it.",
            ),
            Some(true) => self.warn(
                &path.key("enableSsm"),
                "`enableSsm` is deprecated",
                "EKS's images all have the SSM agent.",
            ),
            None => {}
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
