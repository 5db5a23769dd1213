//! Managed node groups and add-ons.

use serde_json::{Value, json};

use super::eks_cluster::updated;
use super::handler::{BASE, Job, Kind, not_stabilized};
use crate::clock::Time;
use crate::error::{Result, refuse};
use crate::faults::Verb;
use crate::fields::{Fields, camel, keys_of_both};
use crate::services::eks::cluster::with_cluster;
use crate::services::eks::state::{Cluster, Status, Taint, Target};
use crate::services::eks::{addon, nodegroup, nodegroup_update};
use crate::world::Cx;

const VERSION_FIELDS: [&str; 3] = ["Version", "ReleaseVersion", "LaunchTemplate"];

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::EKS::Nodegroup",
        properties: "ClusterName!* NodeRole!* Subnets!*[ NodegroupName* AmiType* CapacityType* DiskSize* InstanceTypes*[ RemoteAccess*{ ScalingConfig{ Labels{ \
            Taints[ UpdateConfig{ NodeRepairConfig{ LaunchTemplate{ Version ReleaseVersion ForceUpdateEnabled Tags{",
        members: &[
            ("ScalingConfig", "MinSize MaxSize DesiredSize"),
            ("Taints", "Key Value Effect"),
            ("LaunchTemplate", "Id Name Version"),
            ("UpdateConfig", "MaxUnavailable MaxUnavailablePercentage UpdateStrategy"),
            ("RemoteAccess", "Ec2SshKey! SourceSecurityGroups["),
        ],
        attributes: "Arn Id ClusterName NodegroupName",
        named_by: "ClusterName NodegroupName",
        drift: Some("Tags ScalingConfig Labels Version"),
        create: create_group,
        update: |cx, job| {
            in_cluster(cx, job.id, |cx, cluster, name| update_group(cx, cluster, name, job))
        },
        delete: |cx, job| in_cluster(cx, job.id, nodegroup::delete),
        poll: poll_group,
        read: |cx, id, _| {
            in_cluster(cx, id, |_, cluster, name| {
                Ok(
                    json!({"Arn": cluster.nodegroup(name)?.arn, "Id": id, "ClusterName": cluster.name, "NodegroupName": name}),
                )
            })
        },
        ..BASE
    },
    Kind {
        name: "AWS::EKS::Addon",
        properties: "ClusterName!* AddonName!* AddonVersion ConfigurationValues ServiceAccountRoleArn ResolveConflicts PreserveOnDelete NamespaceConfig* PodIdentityAssociations[ Tags[",
        attributes: "Arn",
        named_by: "ClusterName AddonName",
        drift: Some("Tags AddonVersion ConfigurationValues"),
        create: |cx, job| {
            with_cluster(cx, &job.new.need("ClusterName")?, |cx, cluster| {
                addon::create(cx, cluster, &camel(&job.stamped()))
                    .map(|name| format!("{}|{name}", cluster.name))
            })
        },
        update: |cx, job| {
            in_cluster(cx, job.id, |cx, cluster, name| update_addon(cx, cluster, name, job))
        },
        delete: |cx, job| {
            in_cluster(cx, job.id, |cx, cluster, name| {
                addon::delete(cx, cluster, name, job.old.is("PreserveOnDelete"))
            })
        },
        poll: |cx, id, verb, since| match verb {
            Verb::Create => in_cluster(cx, id, |_, cluster, name| {
                Ok(cluster.addon(name)?.status != Status::Creating)
            }),
            Verb::Update => in_cluster(cx, id, |_, cluster, name| {
                updated(cluster, &Target::Addon(name.to_owned()), since)
            }),
            Verb::Delete => {
                Ok(in_cluster(cx, id, |_, cluster, name| cluster.addon(name).map(drop)).is_err())
            }
        },
        read: |cx, id, _| {
            in_cluster(cx, id, |_, cluster, name| Ok(json!({"Arn": cluster.addon(name)?.arn})))
        },
        ..BASE
    },
];

/// A physical ID is the cluster's name and the part's.
fn in_cluster<T>(
    cx: &mut Cx,
    id: &str,
    work: impl FnOnce(&mut Cx, &mut Cluster, &str) -> Result<T>,
) -> Result<T> {
    let (cluster, name) = id.split_once(['/', '|']).unwrap_or((id, ""));
    with_cluster(cx, cluster, |cx, cluster| work(cx, cluster, name))
}

fn create_group(cx: &mut Cx, job: &Job) -> Result<String> {
    let mut input = camel(&job.stamped());
    input.set("nodegroupName", job.name(cx, "NodegroupName", 63));
    // The API wants all three sizes, and the handler fills in those that a template leaves out.
    let sizes = &job.new["ScalingConfig"];
    if !sizes.is_null() {
        let min = sizes.int("MinSize").unwrap_or(1);
        let desired = sizes.int("DesiredSize").unwrap_or(min);
        let max = sizes.int("MaxSize").unwrap_or(desired.max(1));
        input.set("scalingConfig", json!({"minSize": min, "desiredSize": desired, "maxSize": max}));
    }
    with_cluster(cx, &job.new.need("ClusterName")?, |cx, cluster| {
        nodegroup::create(cx, cluster, &input).map(|name| format!("{}/{name}", cluster.name))
    })
}

fn update_group(cx: &mut Cx, cluster: &mut Cluster, name: &str, job: &Job) -> Result<()> {
    let changed = keys_of_both(job.old, job.new)
        .into_iter()
        .filter(|key| job.changed(key) && *key != "ForceUpdateEnabled");
    let (of_version, others): (Vec<_>, Vec<_>) =
        changed.partition(|key| VERSION_FIELDS.contains(key));
    if !of_version.is_empty() && !others.is_empty() {
        refuse!(
            "InvalidParameterException",
            "Version and ReleaseVersion updates cannot be combined with other updates"
        );
    }
    let pick = |keys: &[&str]| {
        camel(
            &keys
                .iter()
                .filter(|key| job.new.has(key))
                .map(|key| (*key, job.new[key].clone()))
                .collect(),
        )
    };
    if !of_version.is_empty() {
        return nodegroup_update::version(cx, cluster, name, &pick(&VERSION_FIELDS)).map(drop);
    }
    let mut input = pick(&others.iter().copied().filter(|key| *key != "Tags").collect::<Vec<_>>());
    if job.changed("Labels") {
        let (old, mut new) = (job.old.tags("Labels"), job.new.tags("Labels"));
        let dropped: Vec<_> = old.keys().filter(|key| !new.contains_key(*key)).collect();
        new.retain(|key, value| old.get(key) != Some(value));
        input.set("labels", json!({"addOrUpdateLabels": new, "removeLabels": dropped}));
    }
    if job.changed("Taints") {
        let (old, new) = (
            Taint::read_all(camel(job.old).list("taints"))?,
            Taint::read_all(camel(job.new).list("taints"))?,
        );
        let set: Vec<_> = new.iter().filter(|taint| !old.contains(taint)).collect();
        let dropped: Vec<_> =
            old.iter().filter(|taint| !new.iter().any(|other| taint.same_slot(other))).collect();
        input.set("taints", json!({"addOrUpdateTaints": set, "removeTaints": dropped}));
    }
    if input.entries().next().is_some() {
        nodegroup_update::config(cx, cluster, name, &input)?;
    }
    job.retag(&mut cluster.nodegroup_mut(name)?.tags);
    Ok(())
}

fn poll_group(cx: &mut Cx, id: &str, verb: Verb, since: Time) -> Result<bool> {
    let state = in_cluster(cx, id, |_, cluster, name| {
        let group = cluster.nodegroup(name)?;
        match (verb, group.status, &group.issue) {
            (Verb::Delete, ..) => Ok(false),
            (Verb::Update, ..) => updated(cluster, &Target::Nodegroup(name.to_owned()), since),
            (_, Status::CreateFailed, Some(issue)) => Err(not_stabilized(format!(
                "[Issue(Code={}, Message={})]",
                issue.code, issue.message
            ))),
            (_, status, _) => Ok(status != Status::Creating),
        }
    });
    if verb == Verb::Delete { Ok(state.is_err()) } else { state }
}

fn update_addon(cx: &mut Cx, cluster: &mut Cluster, name: &str, job: &Job) -> Result<()> {
    let mut input = Value::Null;
    for key in
        ["ConfigurationValues", "ServiceAccountRoleArn"].into_iter().filter(|key| job.changed(key))
    {
        input.set(key, job.new.text_or(key, ""));
    }
    if job.changed("AddonVersion") {
        input.set("AddonVersion", job.new.text("AddonVersion"));
    }
    if !input.is_null() {
        addon::update(cx, cluster, name, &camel(&input))?;
    }
    job.retag(&mut cluster.addon(name)?.tags);
    Ok(())
}
