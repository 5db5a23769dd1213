//! The checks of a node group that need no cloud.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_stack::LONGEST_STACK_NAME;

use super::check_access::{check_iam, check_security_groups, check_ssh};
use super::check_boot::check_boot;
use super::check_launch::check_machines;
use super::group::NodeGroup;
use super::taint::{Taint, Taints};
use crate::Checker;
use crate::names::{self, SUCCESSOR_SUFFIX_LENGTH};
use crate::nodegroup::model::NodeRoleSource;
use crate::spec::check::MOST_TAGS;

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

/// Checks every group in the file.
pub fn check_groups(checker: &mut Checker) {
    let mut names = BTreeSet::new();
    for (path, group) in checker.cluster.groups() {
        if !group.name.is_empty() && !names.insert(names::in_stack_name(&group.name)) {
            let message = format!("two groups are named `{}`", group.name);
            checker.fault(&path.key("name"), message, "Rename one.");
        }
        check_group(checker, &path, group);
    }
    for (path, group) in checker.cluster.groups() {
        let (Some(name), path) = (&group.previous_name, path.key("previousName")) else { continue };
        checker.name(&path, name, 63);
        if !names.insert(names::in_stack_name(name)) {
            let message =
                format!("`{name}` is the name, or the previous name, of a group in these files");
            checker.fault(
                &path,
                message,
                "Give the name of a live group that they no longer have.",
            );
        }
    }
}

fn check_group(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let room = LONGEST_STACK_NAME.saturating_sub(
        names::group_stack(checker.cluster.name(), "").len() + SUCCESSOR_SUFFIX_LENGTH,
    );
    checker.name(&path.key("name"), &group.name, room.min(63));
    check_own_labels(checker, path, group);
    check_propagated_tags(checker, path, group);
    check_machines(checker, path, group);
    check_sizes(checker, path, group);
    check_placement(checker, path, group);
    check_security_groups(checker, &path.key("securityGroups"), group);
    check_labels(checker, path, group);
    check_taints(checker, &path.key("taints"), group);
    check_boot(checker, path, group);
    check_iam(checker, &path.key("iam"), group);
    if let Some(ssh) = &group.ssh {
        check_ssh(checker, &path.key("ssh"), ssh);
    }
    if let Some(tags) = &group.tags {
        let reach_iam = group.is_managed() || NodeRoleSource::of(&group.iam()).is_in_stack();
        checker.tags_for(&path.key("tags"), tags, reach_iam);
        let count = checker.count_with_clusters(tags);
        if count > MOST_TAGS {
            let message = format!("with the cluster's, this group has {count} tags");
            checker.fault(&path.key("tags"), message, format!("There is room for {MOST_TAGS}."));
        }
    }
}

/// Each node is labelled with the names of its cluster and its group.
fn check_own_labels(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let cluster = checker.cluster.name();
    let help = "Use at most 63 characters, and no hyphen last.";
    if cluster.len() > 63 || cluster.ends_with(['-', '_']) {
        checker.fault("metadata.name", "this name cannot be the value of its nodes' label", help);
    }
    if group.name.ends_with(['-', '_']) {
        checker.fault(&path.key("name"), "this name cannot be the value of its nodes' label", help);
    }
    let parts = [&group.instance_prefix, &group.instance_name].into_iter().flatten();
    if parts.map(|it| it.chars().count() + 1).sum::<usize>() > 257 {
        let help = "It is a tag's value, which has at most 256 characters.";
        checker.fault(&path.key("instanceName"), "this name is too long", help);
    }
}

/// With `propagateASGTags`, each label and taint is a tag of the Auto Scaling group.
fn check_propagated_tags(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    if group.propagate_asg_tags != Some(true) {
        return;
    }
    let (path, taints) = (path.key("propagateASGTags"), group.taints());
    let labels = group.labels.iter().flatten().map(|(key, _)| key);
    let keys: Vec<&String> = labels.chain(taints.iter().map(|it| &it.key)).collect();
    for key in keys.iter().filter(|key| names::tag::node_template("label", key).len() > 128) {
        let message = format!("`{key}` is too long to become part of a tag's key");
        checker.fault(&path, message, "Use at most 82 characters.");
    }
    // Auto Scaling allows 50. EKS's own take five, and a stack's take more.
    let room = if group.is_managed() { 43 } else { MOST_TAGS - 2 };
    let count = keys.len() + checker.count_with_clusters(&group.tags.clone().unwrap_or_default());
    if count > room {
        let message = format!("its tags, labels and taints would be {count} tags");
        checker.fault(&path, message, format!("There is room for {room}."));
    }
}

fn check_sizes(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let sizes = group.sizes();
    let help = "Keep minSize <= desiredCapacity <= maxSize.";
    match sizes.desired {
        Some(desired) if desired < sizes.min => {
            let message = format!("desiredCapacity {desired} is below minSize {}", sizes.min);
            checker.fault(&path.key("desiredCapacity"), message, help);
        }
        Some(desired) if desired > sizes.max => {
            let message = format!("desiredCapacity {desired} is above maxSize {}", sizes.max);
            checker.fault(&path.key("desiredCapacity"), message, help);
        }
        _ if sizes.max < sizes.min => {
            let message = format!("maxSize {} is below minSize {}", sizes.max, sizes.min);
            checker.fault(&path.key("maxSize"), message, help);
        }
        _ if sizes.max == 0 && group.is_managed() => checker.fault(
            &path.key("maxSize"),
            "maxSize cannot be 0",
            "For no nodes, set minSize and desiredCapacity to 0.",
        ),
        _ if i32::try_from(sizes.max).is_err() => {
            checker.fault(&path.key("maxSize"), "this size is too large", help)
        }
        _ => {}
    }
    if let Some(update) = group.update_config {
        let is_valid = matches!(
            (update.max_unavailable, update.max_unavailable_percentage),
            (Some(1..=100), None) | (None, Some(1..=100))
        ) || (update.update_strategy.is_some()
            && update.max_unavailable.or(update.max_unavailable_percentage).is_none());
        if update.update_strategy.is_some() && !group.is_managed() {
            let path = path.key("updateConfig").key("updateStrategy");
            let help = "`--max-surge 0` with a maxUnavailable does the same here.";
            checker.fault(&path, "only managed groups have an `updateStrategy`", help);
        }
        if !is_valid {
            let help = "Set either maxUnavailable or maxUnavailablePercentage, from 1 to 100.";
            checker.fault(&path.key("updateConfig"), "this `updateConfig` is not valid", help);
        }
    }
}

fn check_placement(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let Some((field, entries)) = group.places() else { return };
    let others =
        [("availabilityZones", &group.availability_zones), ("localZones", &group.local_zones)];
    for (other, _) in others
        .iter()
        .filter(|(name, list)| *name != field && list.as_ref().is_some_and(|it| !it.is_empty()))
    {
        let help = "Keep one.";
        checker.fault(&path.key(field), format!("both `{field}` and `{other}` are set"), help);
    }
    checker.distinct(&path.key(field), entries);
    for (index, entry) in entries.iter().enumerate().filter(|_| field == "availabilityZones") {
        checker.zone(&path.key(field).index(index), entry);
    }
}

fn check_key_and_value(
    checker: &mut Checker,
    path: &FieldPath,
    what: &str,
    (key, value): (&str, &str),
    group: &NodeGroup,
) {
    let help = "Use at most 63 letters, digits and - _ . with a letter or digit at each end; a key may start with a domain and /.";
    if !is_label_key(key, group.is_managed()) {
        checker.fault(path, format!("`{key}` cannot be a {what}'s key"), help);
    } else if !value.is_empty() && !is_label_word(value) {
        checker.fault(path, format!("`{value}` cannot be a {what}'s value"), help);
    }
}

fn check_labels(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    for (key, value) in group.labels.iter().flatten() {
        let path = path.key("labels").key(key);
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_under = |parent: &&str| domain == *parent || domain.ends_with(&format!(".{parent}"));
        let is_kubernetes = ["kubernetes.io", "k8s.io"].iter().any(is_under)
            && !KUBELET_LABEL_DOMAINS.iter().any(is_under)
            && !KUBELET_LABELS.contains(&key.as_str());
        if is_kubernetes || (group.is_managed() && EKS_LABEL_DOMAINS.contains(&domain)) {
            checker.fault(
                &path,
                format!("the label `{key}` is reserved"),
                "A node cannot give itself this label. Use a key of your own, such as `role`.",
            );
        } else if group.is_managed() && value.is_empty() {
            let help =
                "EKS takes no empty label on a managed group. Give it one, such as \"true\".";
            checker.fault(&path, format!("the label `{key}` has no value"), help);
        } else {
            check_key_and_value(checker, &path, "label", (key, value), group);
        }
    }
}

fn check_taints(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let mut placed = Vec::new();
    match &group.taints {
        None => {}
        Some(Taints::List(list)) => placed
            .extend(list.iter().enumerate().map(|(at, taint)| (path.index(at), taint.clone()))),
        Some(Taints::Map(map)) => {
            for (key, text) in map {
                match Taint::parse(key, text) {
                    Some(taint) => placed.push((path.key(key), taint)),
                    None => checker.fault(
                        &path.key(key),
                        format!("the taint `{key}` has no effect"),
                        "Write value:NoSchedule, value:PreferNoSchedule or value:NoExecute.",
                    ),
                }
            }
        }
    }
    if group.is_managed() && placed.len() > 50 {
        checker.fault(path, format!("there are {} taints", placed.len()), "EKS takes at most 50.");
    }
    let mut seen = BTreeSet::new();
    for (path, taint) in &placed {
        check_key_and_value(checker, path, "taint", (&taint.key, &taint.value), group);
        if !seen.insert((&taint.key, taint.effect)) {
            let message = format!("the taint `{}` is listed twice with one effect", taint.key);
            checker.fault(path, message, "Remove one.");
        }
    }
}
