//! The checks of a group's machines that need no cloud.

use std::collections::BTreeSet;

use keelctl_asg::{METRICS, PROCESSES, Price, SpotStrategy};
use keelctl_manifest::{FieldPath, closest};

use super::check_access::is_id;
use super::group::NodeGroup;
use super::nested::{Distribution, NodeRepair, Ssh, VolumeSpec, VolumeType};
use crate::Checker;
use crate::nodegroup::instance::InstanceType;
use crate::values::given;

const ONE_DAY: u32 = 86_400;

pub fn check_machines(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    check_instance_types(checker, path, group);
    check_selector(checker, &path.key("instanceSelector"), group);
    check_volumes(checker, path, group);
    check_reservation(checker, path, group);
    check_scaling_group(checker, path, group);
    check_users_launch_template(checker, path, group);
    if let Some(distribution) = &group.instances_distribution {
        check_distribution(checker, &path.key("instancesDistribution"), distribution, group);
    }
    if let Some(repair) = &group.node_repair_config {
        check_repair(checker, &path.key("nodeRepairConfig"), repair);
    }
    let types = group.instance_types();
    let bursts = |name: &String| InstanceType::parse(name).is_some_and(InstanceType::is_burstable);
    if group.cpu_credits.is_some() && !types.is_empty() && !types.iter().any(bursts) {
        let help = "Remove it, or use a T type.";
        checker.fault(&path.key("cpuCredits"), "none of the instance types is burstable", help);
    }
    if let Some(placement) = &group.placement {
        let path = path.key("placement");
        if placement.spread_level.is_some() {
            let message = "`spreadLevel` is for control planes on Outposts";
            checker.fault(&path.key("spreadLevel"), message, "Remove it.");
        } else if given(&placement.group_name).is_none() {
            let help = "Name a placement group, or remove it.";
            checker.fault(&path, "`placement` has no `groupName`", help);
        }
    }
    if let Some((field, [_, _, ..])) = group.places().filter(|_| group.efa_enabled == Some(true)) {
        let help = "Keep one.";
        checker.fault(&path.key(field), "Elastic Fabric Adapters work within one subnet", help);
    }
}

fn check_instance_types(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let list = if group.is_managed() {
        path.key("instanceTypes")
    } else {
        path.key("instancesDistribution").key("instanceTypes")
    };
    let is_listed = !group.listed_types().is_empty();
    if group.single_type().is_some() && (is_listed || group.selector().is_some()) {
        let other = if is_listed { "instanceTypes" } else { "instanceSelector" };
        let message = format!("both `instanceType` and `{other}` are set");
        checker.fault(&path.key("instanceType"), message, "Keep one.");
    }
    let types = group.instance_types();
    checker.distinct(&list, &types);
    if types.len() > group.kind.most_instance_types() {
        let help = format!("AWS takes at most {}.", group.kind.most_instance_types());
        checker.fault(&list, format!("there are {} instance types", types.len()), help);
    }
    let mut first = None;
    for (index, name) in types.iter().enumerate() {
        let path = if is_listed { list.index(index) } else { path.key("instanceType") };
        match InstanceType::parse(name) {
            None => checker.fault(
                &path,
                format!("`{name}` is not an instance type"),
                "Write it like m5.large; several go in an `instanceTypes` list.",
            ),
            Some(parsed)
                if *first.get_or_insert(parsed.architecture()) != parsed.architecture() =>
            {
                checker.fault(
                    &path,
                    format!("`{name}` has another architecture than the types before it"),
                    "Put Arm and x86 types in separate groups.",
                )
            }
            Some(_) => {}
        }
    }
}

fn check_selector(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let Some(selector) = group.selector() else { return };
    if let (Some(text), None) = (&selector.memory, selector.memory_mib()) {
        let help = "Write it like 4GiB.";
        checker.fault(&path.key("memory"), format!("`{text}` is not an amount of memory"), help);
    }
    for (field, pattern) in [("allow", &selector.allow), ("deny", &selector.deny)] {
        if let Some(Err(error)) = pattern.as_deref().map(regex_lite::Regex::new) {
            let message = format!("`{field}` is not a regular expression: {error}");
            checker.fault(&path.key(field), message, "Write it like ^m[5-7].");
        }
    }
}

fn check_distribution(
    checker: &mut Checker,
    path: &FieldPath,
    distribution: &Distribution,
    group: &NodeGroup,
) {
    if group.listed_types().is_empty() && group.selector().is_none() {
        let help = "List them, or give an instanceSelector.";
        checker.fault(path, "`instancesDistribution` has no `instanceTypes`", help);
    }
    if distribution.max_price.is_some_and(|price| Price::parse(&price.to_string()).is_none()) {
        let help = "Give dollars an hour, or remove it.";
        checker.fault(&path.key("maxPrice"), "a price must be above zero", help);
    }
    let is_by_price =
        matches!(distribution.spot_allocation_strategy, None | Some(SpotStrategy::LowestPrice));
    if distribution.spot_instance_pools.is_some() && !is_by_price {
        let message = "only the lowest-price strategy has `spotInstancePools`";
        checker.fault(&path.key("spotInstancePools"), message, "Remove it.");
    }
}

fn check_volumes(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let family = group.ami_family().unwrap_or_default();
    // EKS's Linux images are 20 GiB and its Windows ones 50. Bottlerocket's data disk starts empty.
    let least = match family {
        _ if family.is_bottlerocket() || group.image().is_some() || group.volume_name.is_some() => {
            1
        }
        _ if family.is_windows() => 50,
        _ => 20,
    };
    check_volume(checker, path, &group.main_volume(), least);
    if !family.is_bottlerocket()
        && matches!(group.volume_type, Some(VolumeType::Sc1 | VolumeType::St1))
    {
        let help = "Use gp3, gp2, io1 or io2.";
        checker.fault(&path.key("volumeType"), "EC2 cannot boot from this volumeType", help);
    }
    let mut devices =
        BTreeSet::from([given(&group.volume_name).map_or(family.main_device(), String::as_str)]);
    for (index, volume) in group.additional_volumes.iter().flatten().enumerate() {
        let path = path.key("additionalVolumes").index(index);
        check_volume(checker, &path, volume, 1);
        match given(&volume.volume_name) {
            None => checker.fault(
                &path,
                "this volume has no `volumeName`",
                "Give its device, such as /dev/sdf.",
            ),
            Some(device) if !devices.insert(device) => {
                let message = format!("two volumes are on {device}");
                checker.fault(&path.key("volumeName"), message, "Give each its own device.");
            }
            Some(_) => {}
        }
    }
}

fn check_volume(checker: &mut Checker, path: &FieldPath, volume: &VolumeSpec, least_size: u32) {
    let kind = volume.volume_type.unwrap_or_default();
    let iops = match kind {
        VolumeType::Gp3 => Some(3000..=80_000),
        VolumeType::Io1 => Some(100..=64_000),
        VolumeType::Io2 => Some(100..=256_000),
        _ => None,
    };
    for (field, value, range) in [
        ("volumeSize", volume.volume_size, Some(least_size..=65_536)),
        ("volumeIOPS", volume.volume_iops, iops),
        (
            "volumeThroughput",
            volume.volume_throughput,
            (kind == VolumeType::Gp3).then_some(125..=2000),
        ),
    ] {
        match (value, range) {
            (Some(value), Some(range)) if !range.contains(&value) => checker.fault(
                &path.key(field),
                format!("{field} {value} is out of range"),
                format!("Use {} to {}.", range.start(), range.end()),
            ),
            (Some(_), None) => checker.fault(
                &path.key(field),
                format!("this volumeType has no {field}"),
                "Remove it, or use gp3.",
            ),
            _ => {}
        }
    }
    if given(&volume.volume_kms_key_id).is_some() && volume.volume_encrypted != Some(true) {
        let message = "a key is given for a volume that is not encrypted";
        checker.fault(&path.key("volumeKmsKeyID"), message, "Set volumeEncrypted: true.");
    }
}

fn check_reservation(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let reservation = group.capacity_reservation.clone().unwrap_or_default();
    let target = reservation.capacity_reservation_target.unwrap_or_default();
    let ways = [
        reservation.capacity_reservation_preference.is_some(),
        target.id.is_some(),
        target.group_arn.is_some(),
    ];
    if ways.into_iter().filter(|is_given| *is_given).count() > 1 {
        let help = "Keep one of the preference, the reservation's ID and the resource group.";
        let message = "the reservation is chosen in more than one way";
        checker.fault(&path.key("capacityReservation"), message, help);
    }
    let is_one_type =
        group.instance_types().len() <= 1 && group.selector().is_none() && group.spot != Some(true);
    if group.is_capacity_block()
        && group.launch_template.is_none()
        && !(is_one_type && (ways[1] || ways[2]))
    {
        let help = "Give one instance type and a capacityReservationTarget, and no spot.";
        let message = "a Capacity Block is one reservation of one type";
        checker.fault(&path.key("instanceMarketOptions"), message, help);
    }
}

fn check_one_of(
    checker: &mut Checker,
    path: &FieldPath,
    what: &str,
    names: &[String],
    known: &[&str],
) {
    for (index, name) in names.iter().enumerate() {
        if !known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            let guess = closest(name, known.iter().copied())
                .map(|guess| format!("Did you mean `{guess}`?"));
            let help = guess.unwrap_or_else(|| format!("Use one of {}.", known.join(", ")));
            let message = format!("`{name}` is not an Auto Scaling {what}");
            checker.fault(&path.index(index), message, help);
        }
    }
}

fn check_scaling_group(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let suspended = group.asg_suspend_processes.as_deref().unwrap_or_default();
    check_one_of(checker, &path.key("asgSuspendProcesses"), "process", suspended, &PROCESSES);
    for (index, collection) in group.asg_metrics_collection.iter().flatten().enumerate() {
        let path = path.key("asgMetricsCollection").index(index);
        check_one_of(
            checker,
            &path.key("metrics"),
            "metric",
            collection.metrics.as_deref().unwrap_or_default(),
            &METRICS,
        );
        if given(&collection.granularity).is_some_and(|text| !text.eq_ignore_ascii_case("1Minute"))
        {
            let message = "Auto Scaling has only one `granularity`";
            checker.fault(&path.key("granularity"), message, "Use 1Minute.");
        }
    }
    if group
        .max_instance_lifetime
        .is_some_and(|seconds| !(ONE_DAY..=365 * ONE_DAY).contains(&seconds))
    {
        let help = "Give seconds, from a day (86400) to a year.";
        checker.fault(&path.key("maxInstanceLifetime"), "this lifetime is out of range", help);
    }
    for (index, arn) in group.target_group_arns.iter().flatten().enumerate() {
        if !(arn.starts_with("arn:") && arn.contains(":targetgroup/")) {
            let help = "A classic load balancer goes in classicLoadBalancerNames.";
            let message = format!("`{arn}` is not a target group's ARN");
            checker.fault(&path.key("targetGroupARNs").index(index), message, help);
        }
    }
}

fn check_repair(checker: &mut Checker, path: &FieldPath, repair: &NodeRepair) {
    let pairs = [
        (
            "maxUnhealthyNodeThreshold",
            repair.max_unhealthy_node_threshold_count,
            repair.max_unhealthy_node_threshold_percentage,
        ),
        (
            "maxParallelNodesRepaired",
            repair.max_parallel_nodes_repaired_count,
            repair.max_parallel_nodes_repaired_percentage,
        ),
    ];
    for (name, ..) in
        pairs.into_iter().filter(|(_, count, share)| count.is_some() && share.is_some())
    {
        let help = "Keep one.";
        checker.fault(path, format!("both `{name}Count` and `{name}Percentage` are set"), help);
    }
    if repair.enabled != Some(true) && repair.clone().tidied().is_some() {
        checker.fault(path, "repair has settings, but is not enabled", "Set enabled: true.");
    }
}

fn check_users_launch_template(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let Some(choice) = &group.launch_template else { return };
    let at = path.key("launchTemplate");
    if !is_id(&choice.id, "lt-") {
        let message = format!("`{}` is not a launch template's ID", choice.id);
        checker.fault(&at.key("id"), message, "Write it like lt-0123abcd.");
    }
    if choice.version.is_some() && choice.version_number().is_none() {
        let help = "Give a number from 1. $Latest would change unplanned.";
        checker.fault(&at.key("version"), "this is not a version's number", help);
    }
    let is_on = |switch: Option<bool>| switch == Some(true);
    let clashing = [
        ("instanceType", group.single_type().is_some()),
        ("ami", group.image().is_some()),
        ("ssh", group.ssh.as_ref().is_some_and(Ssh::is_allowed)),
        ("securityGroups", !group.attached_security_groups().is_empty()),
        ("volumeSize", group.volume_size.is_some()),
        ("instanceName", given(&group.instance_name).is_some()),
        ("instancePrefix", given(&group.instance_prefix).is_some()),
        ("maxPodsPerNode", group.max_pods_per_node.is_some_and(|pods| pods > 0)),
        ("disableIMDSv1", group.disable_imds_v1 == Some(false)),
        ("disablePodIMDS", is_on(group.disable_pod_imds)),
        (
            "preBootstrapCommands",
            group.pre_bootstrap_commands.as_ref().is_some_and(|it| !it.is_empty()),
        ),
        ("overrideBootstrapCommand", group.override_bootstrap_command.is_some()),
        ("placement", group.placement.is_some()),
    ];
    // eksctl passes over these, so there are working files that have them.
    let idle = [
        ("volumeName", group.volume_name.is_some()),
        ("volumeType", group.volume_type.is_some()),
        ("volumeIOPS", group.volume_iops.is_some()),
        ("volumeThroughput", group.volume_throughput.is_some()),
        ("volumeEncrypted", group.volume_encrypted.is_some()),
        ("additionalVolumes", group.additional_volumes.is_some()),
        ("capacityReservation", group.capacity_reservation.is_some()),
        ("ebsOptimized", group.ebs_optimized.is_some()),
        ("efaEnabled", is_on(group.efa_enabled)),
        ("enableDetailedMonitoring", group.enable_detailed_monitoring.is_some()),
        ("bottlerocket", group.bottlerocket.is_some()),
    ];
    let help = "Set that in the launch template, and remove it here.";
    for (field, _) in clashing.into_iter().filter(|(_, is_set)| *is_set) {
        let message = format!("`{field}` cannot go with a launch template of your own");
        checker.fault(&path.key(field), message, help);
    }
    for (field, _) in idle.into_iter().filter(|(_, is_set)| *is_set) {
        let message = format!("`{field}` has no effect beside a launch template of your own");
        checker.warn(&path.key(field), message, help);
    }
}
