//! What EKS clusters and their parts use, whoever made them.

use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};

use super::user::{Use, User, Wanted, last_part};
use crate::live::eks::cluster_names;
use crate::names::{addon_address, cluster_address, group_address};

type Uses = Result<Vec<Use>, AwsError>;

pub(super) async fn uses(aws: &Aws, wanted: Wanted) -> Uses {
    let of_cluster = |name: String| async move {
        let (mut uses, groups, profiles, roles) = tokio::try_join!(
            control_plane(aws, &name),
            groups(aws, &name),
            fargate_profiles(aws, &name),
            pod_roles(aws, &name, wanted.roles),
        )?;
        uses.extend(groups.into_iter().chain(profiles).chain(roles));
        Ok(uses)
    };
    each(Some(cluster_names(aws).await?), of_cluster).await
}

/// `items` is `None` if their cluster has just gone.
async fn each<T, F: Future<Output = Uses>>(items: Option<Vec<T>>, read: impl Fn(T) -> F) -> Uses {
    Ok(try_join_all(items.into_iter().flatten().map(read)).await?.concat())
}

fn user(cluster: &str, address: keelctl_plan::Address, physical_id: String) -> User {
    let physical_ids = vec![cluster.to_owned(), physical_id];
    User { cluster: Some(cluster.to_owned()), address, physical_ids, is_in_stack: false }
}

fn texts(items: &[String]) -> impl Iterator<Item = &str> {
    items.iter().map(String::as_str)
}

async fn control_plane(aws: &Aws, name: &str) -> Uses {
    let request = aws.eks().describe_cluster().name(name).send();
    let reply = aws.call(Eks, "DescribeCluster", request).await.found()?;
    let Some(cluster) = reply.and_then(|it| it.cluster) else { return Ok(Vec::new()) };
    let keys = cluster.encryption_config().iter().map(|it| it.provider()?.key_arn());
    let roles = [cluster.role_arn(), cluster.compute_config().and_then(|it| it.node_role_arn())];
    let network = cluster.resources_vpc_config().into_iter().flat_map(|vpc| {
        texts(vpc.subnet_ids()).chain(texts(vpc.security_group_ids())).chain(vpc.vpc_id())
    });
    let user = user(name, cluster_address(name), name.to_owned());
    Ok(user.needs(keys.chain(roles).flatten().map(last_part).chain(network)))
}

async fn groups(aws: &Aws, cluster: &str) -> Uses {
    let request = aws.eks().list_nodegroups().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListNodegroups", request.send().try_collect()).await.found()?;
    each(names, |name| async move {
        let request = aws.eks().describe_nodegroup().cluster_name(cluster).nodegroup_name(&name);
        let reply = aws.call(Eks, "DescribeNodegroup", request.send()).await.found()?;
        let Some(group) = reply.and_then(|it| it.nodegroup) else { return Ok(Vec::new()) };
        let template = group.launch_template().and_then(|it| it.id());
        let ids = texts(group.subnets()).chain(group.node_role().map(last_part)).chain(template);
        Ok(user(cluster, group_address(cluster, &name), format!("{cluster}/{name}")).needs(ids))
    })
    .await
}

async fn fargate_profiles(aws: &Aws, cluster: &str) -> Uses {
    let request = aws.eks().list_fargate_profiles().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListFargateProfiles", request.send().try_collect()).await.found()?;
    each(names, |name| async move {
        let request = aws.eks().describe_fargate_profile().cluster_name(cluster);
        let request = request.fargate_profile_name(&name).send();
        let reply = aws.call(Eks, "DescribeFargateProfile", request).await.found()?;
        let Some(profile) = reply.and_then(|it| it.fargate_profile) else { return Ok(Vec::new()) };
        let ids = texts(profile.subnets()).chain(profile.pod_execution_role_arn().map(last_part));
        let address = cluster_address(cluster).join("fargateprofile").join(&name);
        Ok(user(cluster, address, format!("{cluster}|{name}")).needs(ids))
    })
    .await
}

async fn pod_roles(aws: &Aws, cluster: &str, is_wanted: bool) -> Uses {
    if !is_wanted {
        return Ok(Vec::new());
    }
    let (addons, identities) = tokio::try_join!(addons(aws, cluster), identities(aws, cluster))?;
    Ok([addons, identities].concat())
}

async fn addons(aws: &Aws, cluster: &str) -> Uses {
    let request = aws.eks().list_addons().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListAddons", request.send().try_collect()).await.found()?;
    each(names, |name| async move {
        let request = aws.eks().describe_addon().cluster_name(cluster).addon_name(&name);
        let reply = aws.call(Eks, "DescribeAddon", request.send()).await.found()?;
        let role = reply.and_then(|it| it.addon?.service_account_role_arn);
        let user = user(cluster, addon_address(cluster, &name), format!("{cluster}|{name}"));
        Ok(user.needs(role.as_deref().map(last_part)))
    })
    .await
}

async fn identities(aws: &Aws, cluster: &str) -> Uses {
    let request = aws.eks().list_pod_identity_associations().cluster_name(cluster);
    let request = request.into_paginator().items().send().try_collect();
    let listed = aws.call(Eks, "ListPodIdentityAssociations", request).await.found()?;
    each(listed, |summary| async move {
        let request = aws.eks().describe_pod_identity_association().cluster_name(cluster);
        let request = request.set_association_id(summary.association_id).send();
        let reply = aws.call(Eks, "DescribePodIdentityAssociation", request).await.found()?;
        let Some(it) = reply.and_then(|it| it.association) else { return Ok(Vec::new()) };
        // The ARN of an add-on ends in `addon/CLUSTER/NAME/ID`.
        let user = match it.owner_arn().and_then(|arn| arn.rsplit('/').nth(1)) {
            Some(addon) => {
                user(cluster, addon_address(cluster, addon), format!("{cluster}|{addon}"))
            }
            None => {
                let account = [it.namespace(), it.service_account()].map(Option::unwrap_or_default);
                let address = cluster_address(cluster).join("podidentity").join(&account.join("/"));
                user(cluster, address, it.association_arn().unwrap_or_default().to_owned())
            }
        };
        Ok(user.needs(it.role_arn().map(last_part)))
    })
    .await
}
