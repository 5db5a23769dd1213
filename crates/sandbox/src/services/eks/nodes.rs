//! A node group's instances, and whether they join the cluster and become Ready.

use serde_json::json;

use super::cluster::Cluster;
use super::nodegroup::Nodegroup;
use super::{Issue, Status, images, versions};
use crate::clock::Time;
use crate::error::ApiError;
use crate::fields::Fields;
use crate::services::ec2::catalogue;
use crate::services::ec2::compute::{Instance, specified_tags};
use crate::world::Cx;

/// An instance that has joined its cluster.
pub struct Node<'a> {
    pub id: &'a str,
    pub instance: &'a Instance,
    pub group: &'a Nodegroup,
    /// The kubelet's message, if it is not Ready.
    pub problem: Option<&'static str>,
}

pub fn has_cni(cluster: &Cluster) -> bool {
    cluster.self_managed_addons
        || cluster.addons.get("vpc-cni").is_some_and(|addon| addon.status != Status::Creating)
}

fn instances<'a>(
    cx: &'a Cx,
    cluster: &'a str,
    group: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Instance)> {
    cx.ec2
        .instances
        .iter()
        .filter(move |(_, i)| i.cluster_name == cluster && i.nodegroup_name == group)
}

fn has_joined(cx: &Cx, instance: &Instance) -> bool {
    cx.clock.reached(instance.booted_at) && cx.ec2.reaches_internet(&instance.subnet_id)
}

pub fn list<'a>(cx: &'a Cx, cluster: &'a Cluster) -> impl Iterator<Item = Node<'a>> {
    cluster.nodegroups.values().flat_map(move |group| {
        let problem = if !has_cni(cluster) {
            Some("container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized")
        } else {
            cx.faults.nodes_unready(&group.name).then_some("container runtime is down")
        };
        let joined = instances(cx, &cluster.name, &group.name).filter(|(_, instance)| has_joined(cx, instance));
        joined.map(move |(id, instance)| Node { id, instance, group, problem })
    })
}

/// What keeps a group's instances from being Ready nodes, injected faults aside.
pub fn obstacle(cx: &Cx, cluster: &str, group: &str, has_cni: bool) -> Option<Issue> {
    instances(cx, cluster, group).find_map(|(_, instance)| match has_joined(cx, instance) {
        false => Some(Issue::new(
            "NodeCreationFailure",
            "Instances failed to join the kubernetes cluster",
        )),
        true => (!has_cni).then(|| {
            Issue::new("NodeCreationFailure", "Unhealthy nodes in the kubernetes cluster")
        }),
    })
}

fn ids(cx: &Cx, cluster: &Cluster, group: &Nodegroup) -> Vec<String> {
    let mut all: Vec<_> = instances(cx, &cluster.name, &group.name).collect();
    all.sort_by_key(|(_, instance)| instance.launched_at);
    all.into_iter().map(|(id, _)| id.clone()).collect()
}

/// Launches or terminates instances until the group has its desired size.
pub fn scale(
    cx: &mut Cx,
    cluster: &Cluster,
    group: &Nodegroup,
    boot_seconds: u32,
) -> Result<(), Issue> {
    let (running, desired) =
        (ids(cx, cluster, group), usize::try_from(group.settings.desired).unwrap_or(0));
    for id in running.iter().skip(desired) {
        cx.ec2.instances.remove(id).ok();
    }
    let booted_at = cx.clock.after(boot_seconds);
    (running.len()..desired).try_for_each(|index| launch(cx, cluster, group, index, booted_at))
}

/// Ends a rolling update: new instances take over, or the old ones stay if the new are no good.
pub fn replace(cx: &mut Cx, cluster: &Cluster, group: &Nodegroup) -> Result<(), Issue> {
    let (old, now) = (ids(cx, cluster, group), cx.clock.now);
    let result = (0..usize::try_from(group.settings.desired).unwrap_or(0))
        .try_for_each(|index| launch(cx, cluster, group, index, now))
        .and_then(|()| {
            obstacle(cx, &cluster.name, &group.name, has_cni(cluster)).map_or(Ok(()), Err)
        });
    for id in ids(cx, cluster, group).iter().filter(|id| old.contains(id) == result.is_ok()) {
        cx.ec2.instances.remove(id).ok();
    }
    result
}

/// The subnet and type of a group's `index`th instance. Instances are spread over the subnets.
fn place(cx: &Cx, group: &Nodegroup, index: usize) -> Result<(String, String), Issue> {
    let (types, mut places) = (group.types(), Vec::new());
    for id in &group.subnets {
        let subnet = cx
            .ec2
            .subnets
            .get(id)
            .map_err(|error| Issue::new("Ec2SubnetNotFound", error.message))?;
        if cx.ec2.is_public(id) && !subnet.map_public_ip_on_launch {
            let message = format!(
                "One or more Amazon EC2 Subnets of [{id}] for node group {} does not automatically assign public IP addresses to instances launched into it.",
                group.name
            );
            return Err(Issue::new("Ec2SubnetInvalidConfiguration", message));
        }
        let offered = |name: &&String| {
            catalogue::find(name).is_some_and(|kind| kind.offered_in(&subnet.availability_zone_id))
        };
        let Some(kind) = types.iter().find(offered) else {
            let (types, zone) = (types.join(", "), &subnet.availability_zone);
            let message = format!(
                "Could not launch instances. Unsupported - Your requested instance type ({types}) is not supported in your requested Availability Zone ({zone})."
            );
            return Err(Issue::new("AsgInstanceLaunchFailures", message));
        };
        places.push((id.clone(), kind.clone()));
    }
    places
        .into_iter()
        .cycle()
        .nth(index)
        .ok_or_else(|| Issue::new("Ec2SubnetNotFound", "The node group has no subnets"))
}

fn launch(
    cx: &mut Cx,
    cluster: &Cluster,
    group: &Nodegroup,
    index: usize,
    booted_at: Time,
) -> Result<(), Issue> {
    let failed = |error: ApiError| Issue::new("AsgInstanceLaunchFailures", error.message);
    let (subnet_id, instance_type) = place(cx, group, index)?;
    if let Some(name) = group.key_name() {
        cx.ec2.key_pair(&name).map_err(failed)?;
    }
    let (id, ip) = (cx.ids.ec2("i"), cx.ec2.private_address(&subnet_id).map_err(failed)?);
    let subnet = cx.ec2.subnets.get(&subnet_id).map_err(failed)?;
    let host = match subnet.private_dns_name_options_on_launch["HostnameType"].as_str() {
        Some("resource-name") => id.clone(),
        _ => format!("ip-{}", ip.to_string().replace('.', "-")),
    };
    let domain = match cx.region.name {
        "us-east-1" => "ec2.internal".to_owned(),
        region => format!("{region}.compute.internal"),
    };
    let (data, release) = (group.data(), &group.release);
    let mut security_group_ids = group.security_groups();
    if security_group_ids.is_empty() {
        security_group_ids.push(cluster.security_group_id.clone());
    }
    let mut tags = specified_tags(data.list("TagSpecifications"), "instance");
    tags.extend([
        ("eks:cluster-name".to_owned(), cluster.name.clone()),
        ("eks:nodegroup-name".to_owned(), group.name.clone()),
        ("aws:autoscaling:groupName".to_owned(), group.scaling_group_name()),
        (format!("kubernetes.io/cluster/{}", cluster.name), "owned".to_owned()),
    ]);
    let root_disk = || json!([{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": group.disk_size.unwrap_or(20)}}]);
    let instance = Instance {
        image_id: data.text_or(
            "ImageId",
            &images::id(cx.region, &group.ami_type, release.minor, &release.name),
        ),
        instance_type,
        availability_zone: subnet.availability_zone.clone(),
        subnet_id,
        private_ip_address: ip,
        private_dns_name: format!("{host}.{domain}"),
        key_name: group.key_name(),
        block_device_mappings: data.get("BlockDeviceMappings").cloned().unwrap_or_else(root_disk),
        metadata_options: data["MetadataOptions"].clone(),
        user_data: data.text("UserData"),
        security_group_ids,
        launch_template_id: release.template.as_ref().map(|template| template.id.clone()),
        launch_template_version: release.template.as_ref().map(|template| template.version.clone()),
        spot: group.capacity_type == "SPOT",
        cluster_name: cluster.name.clone(),
        nodegroup_name: group.name.clone(),
        kubernetes_version: versions::patch(release.minor),
        launched_at: cx.clock.now,
        booted_at,
    };
    cx.ec2.instances.add(id, instance, tags);
    Ok(())
}
