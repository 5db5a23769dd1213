//! The Auto Scaling group behind a managed node group.

use serde_json::{Value, json};

use super::state::{Cluster, Issue, Nodegroup};
use super::{images, nodes, versions};
use crate::fields::Fields;
use crate::services::autoscaling::capacity;
use crate::services::autoscaling::group::with_group;
use crate::services::autoscaling::state::{Group, Managed, Tag, Template};
use crate::services::ec2::state::Instance;
use crate::services::ec2::user_data::Kubelet;
use crate::services::ec2::{catalogue, instances};
use crate::world::Cx;

impl Nodegroup {
    pub fn owns(&self, instance: &Instance) -> bool {
        let id = self.arn.rsplit('/').next().unwrap_or("");
        instance.group_names.first().is_some_and(|name| name.ends_with(id))
    }

    /// The instances that its Auto Scaling group means to keep.
    pub fn instances<'a>(&self, cx: &'a Cx) -> Vec<&'a Instance> {
        let group = cx.autoscaling.groups.get(&self.scaling_group_name());
        let members = group.into_iter().flat_map(Group::active);
        members.filter_map(|member| cx.ec2.instances.get(&member.id).ok()).collect()
    }

    /// The launch template's data, with what EKS adds to its own copy.
    fn launch_data(&self, cx: &Cx, cluster: &Cluster) -> Value {
        let release = &self.release;
        let mut data = json!({
            "ImageId": images::id(cx.region, &self.ami_type, release.minor, &release.name),
            "KeyName": self.key_name(),
            "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": self.disk_size.unwrap_or(20)}}],
        });
        self.data().entries().for_each(|(key, value)| data.set(key, value.clone()));
        if self.security_groups().is_empty() {
            data.set("SecurityGroupIds", json!([cluster.security_group_id]));
        }
        data
    }

    /// With an image of the user's own, EKS adds nothing to the user data.
    fn kubelet(&self, cluster: &Cluster) -> Option<Kubelet> {
        let os_image = match self.ami_type.split('_').next() {
            Some("CUSTOM") => return None,
            Some("BOTTLEROCKET") => "Bottlerocket OS",
            Some("WINDOWS") => "Windows Server",
            _ => "Amazon Linux 2023",
        };
        let ((endpoint, authority), cluster) = (cluster.endpoint.address(), cluster.name.clone());
        Some(Kubelet {
            cluster,
            endpoint,
            authority,
            os_image: os_image.to_owned(),
            ..Kubelet::default()
        })
    }
}

/// Makes the Auto Scaling group say what the node group does.
fn configure(cx: &mut Cx, cluster: &Cluster, nodegroup: &Nodegroup) {
    let name = nodegroup.scaling_group_name();
    let mut group = cx.autoscaling.groups.remove(&name).unwrap_or_else(|| Group::new(cx, &name));
    let tags = [
        ("eks:cluster-name".to_owned(), cluster.name.as_str()),
        ("eks:nodegroup-name".to_owned(), &nodegroup.name),
        ("k8s.io/cluster-autoscaler/enabled".to_owned(), "true"),
        (format!("k8s.io/cluster-autoscaler/{}", cluster.name), "owned"),
        (format!("kubernetes.io/cluster/{}", cluster.name), "owned"),
    ];
    group
        .tags
        .extend(tags.map(|(key, value)| (key, Tag { value: value.to_owned(), propagates: true })));
    let settings = &nodegroup.settings;
    (group.min, group.max, group.desired) = (settings.min, settings.max, settings.desired);
    group.subnets = nodegroup.subnets.clone();
    group.template = match &nodegroup.release.template {
        Some(it) => {
            Template { id: it.id.clone(), name: it.name.clone(), version: it.version.clone() }
        }
        None if group.managed.is_some() => group.template,
        None => Template { id: cx.ids.ec2("lt"), name: name.clone(), version: "1".to_owned() },
    };
    let overrides: Value = nodegroup.types().iter().map(|it| json!({"InstanceType": it})).collect();
    let share = if nodegroup.capacity_type == "SPOT" { 0 } else { 100 };
    let distribution = json!({"OnDemandPercentageAboveBaseCapacity": share});
    group.set_mixed(&json!({"LaunchTemplate": {"Overrides": overrides}, "InstancesDistribution": distribution})).ok();
    group.managed = Some(Managed {
        data: nodegroup.launch_data(cx, cluster),
        kubelet: nodegroup.kubelet(cluster),
        role: nodegroup.node_role.clone(),
        kubernetes_version: versions::patch(nodegroup.release.minor),
    });
    cx.autoscaling.groups.insert(name, group);
}

/// What EKS checks of each subnet before any instance launches.
fn check_subnets(cx: &Cx, group: &Nodegroup) -> Result<(), Issue> {
    let types = group.types();
    for id in group.subnets.iter().filter(|_| group.settings.desired > 0) {
        let missing =
            |error: crate::error::ApiError| Issue::new("Ec2SubnetNotFound", error.message);
        let subnet = cx.ec2.subnets.get(id).map_err(missing)?;
        if cx.ec2.is_public(id) && !subnet.map_public_ip_on_launch {
            let message = format!(
                "One or more Amazon EC2 Subnets of [{id}] for node group {} does not automatically assign public IP addresses to instances launched into it.",
                group.name
            );
            return Err(Issue::new("Ec2SubnetInvalidConfiguration", message));
        }
        let mut kinds = types.iter().filter_map(|name| catalogue::find(name));
        if !kinds.any(|kind| kind.offered_in(&subnet.availability_zone_id)) {
            let (types, zone) = (types.join(", "), &subnet.availability_zone);
            let message = format!(
                "Could not launch instances. Unsupported - Your requested instance type ({types}) is not supported in your requested Availability Zone ({zone})."
            );
            return Err(Issue::new("AsgInstanceLaunchFailures", message));
        }
    }
    Ok(())
}

fn launch_failure(error: crate::error::ApiError) -> Issue {
    Issue::new("AsgInstanceLaunchFailures", error.message)
}

/// Launches or terminates instances until the group has its desired size.
pub fn scale(cx: &mut Cx, cluster: &Cluster, nodegroup: &Nodegroup) -> Result<(), Issue> {
    check_subnets(cx, nodegroup)?;
    configure(cx, cluster, nodegroup);
    with_group(cx, &nodegroup.scaling_group_name(), |cx, group| {
        let (running, desired) = (group.active_ids(), group.desired_count());
        running.iter().skip(desired).for_each(|id| instances::finish(cx, id));
        (running.len()..desired).try_for_each(|_| capacity::launch(cx, group).map(drop))
    })
    .map_err(launch_failure)
}

/// Ends a rolling update: new instances take over, or the old ones stay if the new are no good.
pub fn replace(cx: &mut Cx, cluster: &Cluster, nodegroup: &Nodegroup) -> Result<(), Issue> {
    check_subnets(cx, nodegroup)?;
    let name = nodegroup.scaling_group_name();
    let before = cx.autoscaling.groups.get(&name).cloned();
    let old = before.as_ref().map(Group::active_ids).unwrap_or_default();
    configure(cx, cluster, nodegroup);
    let mut new = Vec::new();
    // EKS needs room for one more instance in each zone, and then takes the old ones in turn.
    cx.ec2.outgoing = old.iter().skip(nodegroup.subnets.len()).cloned().collect();
    let launched = with_group(cx, &name, |cx, group| {
        for _ in 0..group.desired {
            let id = capacity::launch(cx, group)?;
            capacity::hasten(cx, group, &id);
            new.push(id);
        }
        Ok(())
    });
    cx.ec2.outgoing.clear();
    let result = launched.map_err(launch_failure).and_then(|()| {
        let instances = new.iter().filter_map(|id| cx.ec2.instances.get(id).ok());
        let endpoint = cluster.endpoint.address();
        nodes::obstacle(cx, instances, &endpoint, nodes::has_cni(cluster)).map_or(Ok(()), Err)
    });
    if let Some(before) = before.filter(|_| result.is_err()) {
        cx.autoscaling.groups.insert(name, before);
    }
    if result.is_ok() { old } else { new }.iter().for_each(|id| instances::finish(cx, id));
    result
}

/// EKS reports the sizes that an autoscaler has given to the Auto Scaling group.
pub fn follow(cx: &Cx, nodegroup: &mut Nodegroup) {
    let group = cx.autoscaling.groups.get(&nodegroup.scaling_group_name());
    if let Some(group) = group.filter(|_| nodegroup.issue.is_none()) {
        let settings = &mut nodegroup.settings;
        (settings.min, settings.max, settings.desired) = (group.min, group.max, group.desired);
    }
}

pub fn remove(cx: &mut Cx, nodegroup: &Nodegroup) {
    let group = cx.autoscaling.groups.remove(&nodegroup.scaling_group_name());
    for member in group.iter().flat_map(|group| &group.members) {
        instances::finish(cx, &member.id);
    }
}
