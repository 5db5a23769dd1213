//! The checks of a group's image and user data that need no cloud.

use std::net::IpAddr;

use keelctl_manifest::{FieldPath, closest};

use super::group::NodeGroup;
use crate::Checker;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::instance::{Accelerator, Architecture, InstanceType};
use crate::nodegroup::user_data::boot::{Boot, Identity, Join};
use crate::nodegroup::user_data::codec::LARGEST;
use crate::nodegroup::user_data::mime::node_config;
use crate::values::given;

/// About what a cluster's endpoint and certificate add to user data.
const ROOM_FOR_CLUSTER: usize = 1700;
/// Without these as they are, a node cannot be reached or trusted.
const KUBELET_KEYS_KEPT: [&str; 7] = [
    "kind",
    "apiVersion",
    "address",
    "clusterDomain",
    "authentication",
    "authorization",
    "serverTLSBootstrap",
];

pub fn check_boot(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let Some(family) = check_family(checker, path, group) else { return };
    check_image(checker, path, group, family);
    check_commands(checker, path, group, family);
    check_kubelet(checker, path, group, family);
    check_bottlerocket(checker, &path.key("bottlerocket"), group, family);
    let join = Join::new(checker.cluster.name(), None, None, None);
    let identity = Identity {
        labels: group.labels.clone().unwrap_or_default(),
        taints: group.taints().into_iter().collect(),
    };
    let room = if group.brings_image() { ROOM_FOR_CLUSTER } else { 0 };
    let at = if family.is_bottlerocket() {
        path.key("bottlerocket").key("settings")
    } else {
        path.key("name")
    };
    match Boot::of(group, family, &join).text(&join, &identity).map(|text| text.len() + room) {
        None => checker.fault(
            &at,
            "these settings cannot be written as TOML",
            "Remove the keys that have no value.",
        ),
        Some(size) if size > LARGEST => checker.fault(
            &at,
            format!("the nodes' user data would take {size} bytes"),
            "EC2 allows 16 KB of user data.",
        ),
        Some(_) => {}
    }
}

fn check_family(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) -> Option<AmiFamily> {
    let (Some(text), path) = (given(&group.ami_family), path.key("amiFamily")) else {
        return Some(AmiFamily::default());
    };
    let Some(family) = group.ami_family() else {
        let names: Vec<String> = AmiFamily::all().map(String::from).collect();
        let guess = closest(text, names.iter().map(String::as_str))
            .map(|guess| format!("Did you mean `{guess}`?"));
        let help = guess.unwrap_or_else(|| format!("Use one of {}.", names.join(", ")));
        checker.fault(&path, format!("`{text}` is not an amiFamily"), help);
        return None;
    };
    if let Some(last) = family.last_version() {
        let message = format!("{family} is retired: its last image is for Kubernetes {last}");
        checker.warn(&path, message, "A live group keeps running. Move it to AmazonLinux2023.");
    }
    Some(family)
}

fn check_image(checker: &mut Checker, path: &FieldPath, group: &NodeGroup, family: AmiFamily) {
    let at = path.key("ami");
    match group.image() {
        Some(id) if !id.starts_with("ami-") => checker.fault(
            &at,
            format!("`{id}` is not an image's ID"),
            "Write it like ami-0123abcd.",
        ),
        Some(_) if group.ami_family().is_none() => {
            let help = "It decides the format of the user data.";
            checker.fault(&at, "an image of your own needs `amiFamily`", help);
        }
        Some(_) if group.is_managed() && family.is_windows() => {
            let help = "Make it self-managed.";
            checker.fault(&at, "a managed Windows group cannot have an image of your own", help);
        }
        _ => {}
    }
    if given(&group.release_version).is_some() && group.brings_image() {
        let message = "only EKS's own images have a `releaseVersion`";
        checker.fault(&path.key("releaseVersion"), message, "Name the image with `ami`.");
    }
    let types = group.instance_types();
    let has_drivers = group.image().is_some() || Flavor::of(family, &types).has_drivers();
    for (name, machine) in types.iter().filter_map(|name| Some((name, InstanceType::parse(name)?)))
    {
        let (at, help) = (path.key("amiFamily"), "Use AmazonLinux2023, or another type.");
        if family.is_windows() && machine.architecture() == Architecture::Arm {
            checker.fault(&at, format!("Windows does not run on {name}"), help);
        } else if machine.accelerator() == Some(Accelerator::Nvidia) && !has_drivers {
            let help = "Install them yourself, or use AmazonLinux2023.";
            checker.warn(&at, format!("{family} has no drivers for the GPUs of {name}"), help);
        } else if machine.accelerator().is_some() && !has_drivers && !family.is_bottlerocket() {
            checker.fault(&at, format!("{family} has no drivers for {name}"), help);
        }
    }
}

fn check_commands(checker: &mut Checker, path: &FieldPath, group: &NodeGroup, family: AmiFamily) {
    let (before, at) = (
        group.pre_bootstrap_commands.as_deref().unwrap_or_default(),
        path.key("overrideBootstrapCommand"),
    );
    let instead = given(&group.override_bootstrap_command);
    if family.is_bottlerocket() && !before.is_empty() {
        let help = "Use its bootstrap containers.";
        checker.fault(&path.key("preBootstrapCommands"), "Bottlerocket runs no commands", help);
    }
    let placed = before.iter().enumerate();
    let placed = placed.map(|(index, text)| (path.key("preBootstrapCommands").index(index), text));
    for (at, text) in placed.chain(instead.map(|text| (at.clone(), text))) {
        if text.contains('\0') {
            checker.fault(&at, "no command can hold a zero byte", "In double quotes, write \\\\0.");
        } else if family.is_windows() && text.to_ascii_lowercase().contains("</powershell>") {
            let help = "keelctl writes those tags itself. Remove them.";
            checker.fault(&at, "`</powershell>` would end the node's whole script here", help);
        }
    }
    let is_ekss_to_join = group.is_managed() && !group.brings_image();
    let (message, help) = match (instead, family) {
        (Some(text), AmiFamily::AmazonLinux2023) if node_config(text).is_none() => (
            "for AmazonLinux2023, `overrideBootstrapCommand` must be a NodeConfig with a `spec`",
            "Scripts go in preBootstrapCommands.",
        ),
        (Some(_), AmiFamily::AmazonLinux2023) => return,
        (Some(_), AmiFamily::Bottlerocket { .. }) => {
            ("Bottlerocket runs no commands", "Use bottlerocket.settings.")
        }
        (Some(_), _) if is_ekss_to_join => {
            ("EKS joins the nodes of its own images itself", "Remove it, or name an `ami`.")
        }
        (None, AmiFamily::AmazonLinux2) if group.is_managed() && group.brings_image() => (
            "this group has no `overrideBootstrapCommand`, so its nodes would not join",
            "Give one that calls /etc/eks/bootstrap.sh.",
        ),
        _ => return,
    };
    checker.fault(&at, message, help);
}

fn check_kubelet(checker: &mut Checker, path: &FieldPath, group: &NodeGroup, family: AmiFamily) {
    for key in group.kubelet_extra_config.iter().flat_map(|config| config.keys()) {
        let at = path.key("kubeletExtraConfig").key(key);
        if family.is_bottlerocket() || family.is_windows() {
            let help = "Use that system's own settings.";
            checker.fault(&at, format!("{family} takes no `kubeletExtraConfig`"), help);
        } else if KUBELET_KEYS_KEPT.contains(&key.as_str()) {
            checker.fault(&at, format!("the kubelet's `{key}` cannot be set"), "Remove it.");
        } else if key == "clusterDNS" && family == AmiFamily::AmazonLinux2023 {
            let help = "Set the group's own `clusterDNS`.";
            checker.warn(&at, "`clusterDNS` has no effect here", help);
        }
    }
    if let Some(text) = given(&group.cluster_dns).filter(|text| text.parse::<IpAddr>().is_err()) {
        let help = "Write it like 169.254.20.10.";
        checker.fault(&path.key("clusterDNS"), format!("`{text}` is not an IP address"), help);
    }
    if given(&group.container_runtime)
        .is_some_and(|runtime| !runtime.eq_ignore_ascii_case("containerd"))
    {
        let message = "this `containerRuntime` is gone from Kubernetes";
        checker.fault(&path.key("containerRuntime"), message, "Use containerd.");
    }
    let has_no_say = family == AmiFamily::AmazonLinux2 && group.brings_image();
    if group.is_managed() && has_no_say && group.max_pods_per_node.is_some_and(|pods| pods > 0) {
        let message = format!("this managed {family} group cannot set `maxPodsPerNode`");
        checker.fault(&path.key("maxPodsPerNode"), message, "Remove it.");
    }
}

fn check_bottlerocket(
    checker: &mut Checker,
    path: &FieldPath,
    group: &NodeGroup,
    family: AmiFamily,
) {
    let Some(bottlerocket) = &group.bottlerocket else { return };
    if !family.is_bottlerocket() {
        let help = "Set amiFamily: Bottlerocket, or remove it.";
        checker.fault(path, "`bottlerocket` is set for a group of another family", help);
    }
    let settings = serde_json::Value::from(bottlerocket.settings.clone().unwrap_or_default());
    let of_dns = (group.is_managed() || group.cluster_dns.is_some()).then_some("cluster-dns-ip");
    for key in ["api-server", "cluster-certificate", "cluster-name", "node-labels", "node-taints"]
        .into_iter()
        .chain(of_dns)
    {
        if !settings["kubernetes"][key].is_null() {
            checker.fault(
                &path.key("settings").key("kubernetes").key(key),
                format!(
                    "{} sets `kubernetes.{key}` itself",
                    if group.is_managed() { "EKS" } else { "keelctl" }
                ),
                "Remove it. Labels and taints have fields of their own.",
            );
        }
    }
    if bottlerocket.enable_admin_container.is_some()
        && !settings["host-containers"]["admin"]["enabled"].is_null()
    {
        let message = "the admin container is also set in `settings`";
        checker.fault(&path.key("enableAdminContainer"), message, "Keep one.");
    }
}
