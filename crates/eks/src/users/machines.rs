//! What Auto Scaling groups and instances use, a cluster's self-managed nodes among them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_aws::Service::{AutoScaling, Ec2, Iam};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::Address;

use super::user::{Use, User, Wanted, last_part};
use crate::names::{cluster_address, group_address};
use crate::sdk::filter;

type Tags<'a> = BTreeMap<&'a str, &'a str>;

pub(super) async fn uses(aws: &Aws, wanted: Wanted) -> Result<Vec<Use>, AwsError> {
    let (groups, instances) = tokio::try_join!(groups(aws, wanted), instances(aws, wanted))?;
    Ok([groups, instances].concat())
}

/// A machine counts as a part of the cluster that its tags name, or else of its group.
fn user(tags: &Tags<'_>, group: Option<&str>, instance: Option<&str>) -> User {
    let mut physical_ids: Vec<_> = group.into_iter().chain(instance).map(str::to_owned).collect();
    let is_in_stack = tags.contains_key("aws:cloudformation:stack-name");
    let owner = tags.keys().find_map(|key| key.strip_prefix("kubernetes.io/cluster/"));
    let Some(cluster) = tags.get("eks:cluster-name").copied().or(owner) else {
        let address = match group {
            Some(group) => Address::new("asg", group),
            None => Address::new("instance", instance.unwrap_or_default()),
        };
        return User { cluster: None, address, physical_ids, is_in_stack };
    };
    let managed = tags.get("eks:nodegroup-name");
    physical_ids.push(cluster.to_owned());
    physical_ids.extend(managed.map(|name| format!("{cluster}/{name}")));
    let address = match managed.or(tags.get("alpha.eksctl.io/nodegroup-name")) {
        Some(name) => group_address(cluster, name),
        None => cluster_address(cluster).join("nodes"),
    };
    User { cluster: Some(cluster.to_owned()), address, physical_ids, is_in_stack }
}

async fn groups(aws: &Aws, wanted: Wanted) -> Result<Vec<Use>, AwsError> {
    let request = aws.autoscaling().describe_auto_scaling_groups().into_paginator().items();
    let groups = aws.call(AutoScaling, "DescribeAutoScalingGroups", request.send().try_collect());
    let groups = groups.await?;
    let (mut uses, mut reads) = (Vec::new(), Vec::new());
    // Only a group that is being deleted has a status.
    for group in groups.iter().filter(|it| it.status().is_none()) {
        let tags = group.tags().iter().filter_map(|it| Some((it.key()?, it.value()?))).collect();
        let user = user(&tags, group.auto_scaling_group_name(), None);
        let mixed = group.mixed_instances_policy().and_then(|it| it.launch_template());
        let mixed = mixed.and_then(|it| it.launch_template_specification());
        let template = group.launch_template().or(mixed);
        let id = template.and_then(|it| it.launch_template_id());
        let subnets = group.vpc_zone_identifier().unwrap_or_default().split(',').map(str::trim);
        let balancers = group.target_group_arns().iter().chain(group.load_balancer_names());
        uses.extend(user.needs(subnets.chain(id).chain(balancers.map(String::as_str))));
        if let Some(id) = id.filter(|_| wanted.placement && user.cluster.is_some()) {
            let version = template.and_then(|it| it.version()).unwrap_or("$Default");
            reads.push(launch_needs(aws, user, (id, version)));
        }
    }
    uses.extend(try_join_all(reads).await?.concat());
    Ok(uses)
}

/// The keys and security groups of a group's next node, which no running one may tell.
async fn launch_needs(
    aws: &Aws,
    user: User,
    (id, version): (&str, &str),
) -> Result<Vec<Use>, AwsError> {
    let request = aws.ec2().describe_launch_template_versions().launch_template_id(id);
    let request = request.versions(version).send();
    let reply = aws.call(Ec2, "DescribeLaunchTemplateVersions", request).await.found()?;
    let data = reply.and_then(|it| it.launch_template_versions?.pop()?.launch_template_data);
    let Some(data) = data else { return Ok(Vec::new()) };
    let keys = data.block_device_mappings().iter().filter_map(|it| it.ebs()?.kms_key_id());
    let of_interfaces = data.network_interfaces().iter().flat_map(|it| it.groups());
    let groups = data.security_group_ids().iter().chain(of_interfaces).map(String::as_str);
    Ok(user.needs(keys.map(last_part).chain(groups)))
}

async fn instances(aws: &Aws, wanted: Wanted) -> Result<Vec<Use>, AwsError> {
    let alive = filter("instance-state-name", ["pending", "running", "stopping", "stopped"]);
    let request = aws.ec2().describe_instances().filters(alive).into_paginator().items();
    let reservations = aws.call(Ec2, "DescribeInstances", request.send().try_collect()).await?;
    let instances = || reservations.iter().flat_map(|it| it.instances());
    let profiles = instances().filter_map(|it| it.iam_instance_profile()?.arn().map(last_part));
    let profiles: BTreeSet<_> = profiles.filter(|_| wanted.roles).collect();
    let mut reads = Vec::new();
    for name in &profiles {
        reads.push(role_of(aws, name));
    }
    let roles: BTreeMap<_, _> = profiles.iter().copied().zip(try_join_all(reads).await?).collect();

    let mut uses = Vec::new();
    for instance in instances() {
        let tags: Tags<'_> =
            instance.tags().iter().filter_map(|it| Some((it.key()?, it.value()?))).collect();
        let profile = instance.iam_instance_profile().and_then(|it| it.arn()).map(last_part);
        let role = profile.and_then(|it| roles.get(it)?.as_deref());
        let groups = instance.security_groups().iter().map(|it| it.group_id());
        let ids = groups.chain([instance.vpc_id(), instance.subnet_id(), profile, role]).flatten();
        let group = tags.get("aws:autoscaling:groupName").copied();
        uses.extend(user(&tags, group, instance.instance_id()).needs(ids));
    }
    Ok(uses)
}

async fn role_of(aws: &Aws, profile: &str) -> Result<Option<String>, AwsError> {
    let request = aws.iam().get_instance_profile().instance_profile_name(profile).send();
    let reply = aws.call(Iam, "GetInstanceProfile", request).await.found()?;
    Ok(reply.and_then(|it| Some(it.instance_profile?.roles.pop()?.role_name)))
}
