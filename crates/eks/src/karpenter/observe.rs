//! Reads what Karpenter looks for in EC2, what it has launched there, and its controller.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Tag;
use k8s_openapi::api::apps::v1::Deployment;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_nodes::{ApiError, ClusterApi, Connect, list_all};
use keelctl_stack::Tags;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde::{Deserialize, Serialize};

use super::chart::KarpenterChart;
use crate::gitops_marks::controller_of;
use crate::sdk::filter;
use crate::{Access, ControlPlane};

/// What has a say in removing Karpenter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveKarpenter {
    /// The IDs of those that it launched.
    pub instances: Vec<String>,
    /// Whether a pod of its controller is ready.
    pub is_running: bool,
    pub version: Option<String>,
    /// The GitOps controller that manages it.
    pub managed_by: Option<String>,
    /// Why its controller could not be looked for.
    pub kubernetes_error: Option<ApiError>,
}

impl LiveKarpenter {
    /// Adds what the cluster says of the controller to the `instances`.
    pub async fn read(aws: &Aws, cluster: Option<&ControlPlane>, instances: Vec<String>) -> Self {
        let live = Self { instances, ..Self::default() };
        let Some(access) = cluster.and_then(|it| Access::of(it).ok()) else { return live };
        let list = |api: ClusterApi| {
            list_all(
                Api::<Deployment>::all(api.client()),
                ListParams::default().labels(KarpenterChart::SELECTOR),
            )
        };
        match access.connect(aws).with_brief_retries(list).await {
            Err(error) => Self { kubernetes_error: Some(error), ..live },
            Ok(all) => Self {
                is_running: all
                    .iter()
                    .flat_map(|it| &it.status)
                    .any(|it| it.ready_replicas > Some(0)),
                version: all
                    .iter()
                    .find_map(|it| it.labels().get("app.kubernetes.io/version").cloned()),
                managed_by: all
                    .iter()
                    .find_map(|it| controller_of(&serde_json::json!(it)))
                    .map(str::to_owned),
                ..live
            },
        }
    }
}

/// The tags of the subnets and security groups in the cluster's VPC, by ID.
pub async fn read_network_tags(
    aws: &Aws,
    cluster: &ControlPlane,
) -> Result<BTreeMap<String, Tags>, AwsError> {
    let in_vpc = || filter("vpc-id", [cluster.vpc_id.as_deref().unwrap_or_default()]);
    let subnets = aws.ec2().describe_subnets().filters(in_vpc()).into_paginator().items();
    let groups = aws.ec2().describe_security_groups().filters(in_vpc()).into_paginator().items();
    let (subnets, groups) = tokio::try_join!(
        aws.call(Ec2, "DescribeSubnets", subnets.send().try_collect()),
        aws.call(Ec2, "DescribeSecurityGroups", groups.send().try_collect()),
    )?;
    let tagged = subnets.into_iter().map(|it| (it.subnet_id, it.tags));
    let tagged = tagged.chain(groups.into_iter().map(|it| (it.group_id, it.tags)));
    let pair = |tag: Tag| Some((tag.key?, tag.value.unwrap_or_default()));
    let by_id = tagged.filter_map(|(id, tags)| {
        Some((id?, tags.into_iter().flatten().filter_map(pair).collect()))
    });
    Ok(by_id.collect())
}

/// The IDs of the instances that Karpenter launched for the cluster, and that are not on their way out.
pub async fn karpenter_instances(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let owned = filter(&format!("tag:kubernetes.io/cluster/{cluster}"), ["owned"]);
    let request = aws.ec2().describe_instances().filters(owned).into_paginator().items();
    let reservations = aws.call(Ec2, "DescribeInstances", request.send().try_collect()).await?;
    let instances = reservations.into_iter().flat_map(|it| it.instances.unwrap_or_default());
    let its_own = instances.filter(|instance| {
        let state = instance.state().and_then(|state| state.name()).map(|name| name.as_str());
        let has = |key| instance.tags().iter().any(|tag| tag.key() == Some(key));
        // Auto Mode's are tagged alike, and go with the control plane.
        let is_of_eks = instance.operator().is_some_and(|it| it.managed() == Some(true));
        !is_of_eks
            && !matches!(state, Some("terminated" | "shutting-down"))
            && (has("karpenter.sh/nodepool") || has("karpenter.sh/provisioner-name"))
    });
    Ok(its_own.filter_map(|instance| instance.instance_id).collect())
}
