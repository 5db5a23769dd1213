//! What EKS lets change in a node group, and how.

use serde_json::Value;

use super::errors::bad_parameter;
use super::state::{
    Change, Cluster, Issue, Nodegroup, NodegroupSettings, Release, Status, Taint, Target, Template,
};
use super::{scaling, versions};
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::services::quotas;
use crate::world::Cx;

const CONFIG_SECONDS: u32 = 30;
const VERSION_SECONDS: u32 = 420;
/// The health issues in spite of which EKS replaces a group's nodes.
const PASSING_ISSUES: [&str; 5] = [
    "AsgInstanceLaunchFailures",
    "InstanceLimitExceeded",
    "InsufficientFreeAddresses",
    "ClusterUnreachable",
    "Ec2LaunchTemplateVersionMismatch",
];

fn idle<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a Nodegroup> {
    let group = cluster.nodegroup(name)?;
    cluster.check_idle(&Target::Nodegroup(name.to_owned()))?;
    if !matches!(group.status, Status::Active | Status::Degraded) {
        refuse!(409 "ResourceInUseException", "Nodegroup cannot be updated as it is currently not in Active State");
    }
    Ok(group)
}

pub fn config(cx: &mut Cx, cluster: &mut Cluster, name: &str, input: &Value) -> Result<Value> {
    let mut settings = idle(cluster, name)?.settings.clone();
    if !["labels", "taints", "scalingConfig", "updateConfig", "nodeRepairConfig"]
        .iter()
        .any(|key| input.has(key))
    {
        bad_parameter!("No changes were requested for the node group");
    }
    let (set, dropped) =
        (input["labels"].tags("addOrUpdateLabels"), input["labels"].texts("removeLabels"));
    if dropped.iter().any(|key| set.contains_key(key)) {
        bad_parameter!("A label cannot be both added and removed");
    }
    settings.labels.retain(|key, _| !dropped.contains(key));
    settings.labels.extend(set);
    let set = Taint::read_all(input["taints"].list("addOrUpdateTaints"))?;
    let dropped = Taint::read_all(input["taints"].list("removeTaints"))?;
    settings.taints.retain(|taint| !set.iter().chain(&dropped).any(|other| taint.same_slot(other)));
    settings.taints.extend(set);
    settings.merge(input)?;
    quotas::NODES.check(cx, settings.max.try_into().unwrap_or_default())?;
    cluster.nodegroup_mut(name)?.status = Status::Updating;
    Ok(cluster.start_update(
        cx,
        "ConfigUpdate",
        CONFIG_SECONDS,
        Change::NodegroupSettings(name.to_owned(), settings),
        &[],
    ))
}

pub fn version(cx: &mut Cx, cluster: &mut Cluster, name: &str, input: &Value) -> Result<Value> {
    let mut group = idle(cluster, name)?.clone();
    if cx.faults.health_issue(name).is_some_and(|code| !PASSING_ISSUES.contains(&code)) {
        refuse!(
            "InvalidRequestException",
            "Nodegroup health has issues other than [ {} ]",
            PASSING_ISSUES.join(", ")
        );
    }
    let old = &group.release;
    let minor = match input.text("version").map(|version| (versions::minor(&version), version)) {
        None => cluster.minor,
        Some((Some(minor), _)) if minor == old.minor || minor == cluster.minor => minor,
        Some((_, version)) => bad_parameter!(
            "Requested Nodegroup Kubernetes version {version} is invalid: it must be the node group's or the cluster's version"
        ),
    };
    let mut template = old.template.clone();
    if input.has("launchTemplate") {
        let new = Template::resolve(cx, &input["launchTemplate"])?;
        if template.is_none_or(|old| old.id != new.id) {
            bad_parameter!(
                "The launch template of a node group cannot be added or changed; only its version can."
            );
        }
        template = Some(new);
    }
    let release = Release::choose(cx, &group.ami_type, minor, input, template)?;
    let seconds = if release == *old { CONFIG_SECONDS } else { VERSION_SECONDS };
    let params = [("Version", versions::name(minor)), ("ReleaseVersion", release.name.clone())];
    group.release = release;
    group.check(cx, cluster)?;
    cluster.nodegroup_mut(name)?.status = Status::Updating;
    Ok(cluster.start_update(
        cx,
        "VersionUpdate",
        seconds,
        Change::NodegroupRelease(name.to_owned(), group.release),
        &params,
    ))
}

pub fn apply_settings(
    cx: &mut Cx,
    cluster: &mut Cluster,
    name: &str,
    settings: NodegroupSettings,
) -> Result<(), Issue> {
    let Some(mut group) = cluster.nodegroups.remove(name) else { return Ok(()) };
    group.settings = settings;
    // The update only sets the size. Instances that cannot launch are a matter of health.
    group.issue = scaling::scale(cx, cluster, &group).err();
    finish(cx, cluster, group);
    Ok(())
}

pub fn apply_release(
    cx: &mut Cx,
    cluster: &mut Cluster,
    name: &str,
    release: Release,
) -> Result<(), Issue> {
    let Some(mut group) = cluster.nodegroups.remove(name) else { return Ok(()) };
    let mut result = Ok(());
    if release != group.release {
        let previous = std::mem::replace(&mut group.release, release);
        result = scaling::replace(cx, cluster, &group);
        match result {
            Ok(()) => group.issue = None,
            Err(_) => group.release = previous,
        }
    }
    finish(cx, cluster, group);
    result
}

fn finish(cx: &Cx, cluster: &mut Cluster, mut group: Nodegroup) {
    group.status = if group.issue.is_some() { Status::Degraded } else { Status::Active };
    group.modified = cx.clock.now;
    cluster.nodegroups.insert(group.name.clone(), group);
}
