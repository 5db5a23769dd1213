//! The checks of a node group that need no cloud.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_stack::LONGEST_STACK_NAME;

use super::group::NodeGroup;
use super::taint::{Taint, Taints};
use crate::names::{self, SUCCESSOR_SUFFIX_LENGTH};
use crate::nodegroup::model::node_role::NodeRoleSource;
use crate::spec::check::{Checker, MOST_TAGS};

/// Under kubernetes.io, a kubelet may give its own node only these labels, and those of these domains.
const KUBELET_LABELS: [&str; 10] = [
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const KUBELET_LABEL_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
/// The domains that EKS keeps from a managed group's labels.
const EKS_LABEL_DOMAINS: [&str; 3] = ["kubernetes.io", "k8s.io", "eks.amazonaws.com"];

fn is_label_word(text: &str) -> bool {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.chars().all(is_inner)
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
}

/// Kubernetes allows 63 characters after the domain, but EKS counts the domain in.
fn is_label_key(key: &str, is_managed: bool) -> bool {
    let is_domain = |domain: &str| {
        (1..=253).contains(&domain.len())
            && domain.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    (key.len() <= 63 || !is_managed)
        && key
            .split_once('/')
            .map_or(is_label_word(key), |(domain, name)| is_domain(domain) && is_label_word(name))
}

pub fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|hex| !hex.is_empty() && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

impl Checker<'_> {
    pub fn group(&mut self, path: &FieldPath, group: &NodeGroup) {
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
        if let Some(ssh) = &group.ssh {
            self.ssh(&path.key("ssh"), ssh);
        }
        if let Some(tags) = &group.tags {
            let reach_iam = group.is_managed() || NodeRoleSource::of(&group.iam()).is_in_stack();
            self.tags_for(&path.key("tags"), tags, reach_iam);
            let count = self.count_with_clusters(tags);
            if count > MOST_TAGS {
                let message = format!("with the cluster's, this group has {count} tags");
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

    fn key_and_value(
        &mut self,
        path: &FieldPath,
        what: &str,
        (key, value): (&str, &str),
        group: &NodeGroup,
    ) {
        let help = "Use at most 63 letters, digits and - _ . with a letter or digit at each end; a key may start with a domain and /.";
        if !is_label_key(key, group.is_managed()) {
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
                && !KUBELET_LABEL_DOMAINS.iter().any(is_under)
                && !KUBELET_LABELS.contains(&key.as_str());
            if is_kubernetes || (group.is_managed() && EKS_LABEL_DOMAINS.contains(&domain)) {
                self.fault(
                    &path,
                    format!("the label `{key}` is reserved"),
                    "A node cannot give itself this label. Use a key of your own, such as `role`.",
                );
            } else {
                self.key_and_value(&path, "label", (key, value), group);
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
            self.key_and_value(path, "taint", (&taint.key, &taint.value), group);
            if !seen.insert((&taint.key, taint.effect)) {
                self.fault(
                    path,
                    format!("the taint `{}` is listed twice with one effect", taint.key),
                    "Remove one.",
                );
            }
        }
    }
}
