//! A cluster's health and versions.

use futures::future::join_all;
use keelctl_aws::Aws;
use keelctl_plan::Failure;
use serde::Serialize;

use crate::Access;
use crate::observe::{EksGroup, Live};
use crate::spec::{GroupKind, Sizes};

/// What `status` reports of a cluster.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Its name.
    pub name: String,
    /// Its region.
    pub region: String,
    /// Whether it is ACTIVE, with no issue and every node that was checked Ready.
    pub healthy: bool,
    /// EKS's status, or `ABSENT`.
    pub status: String,
    /// Its Kubernetes version.
    pub version: Option<String>,
    /// Its API's URL.
    pub endpoint: Option<String>,
    /// The status of its stack, if eksctl or keelctl made it.
    pub stack_status: Option<String>,
    /// What EKS says is wrong.
    pub issues: Vec<String>,
    /// Why nodes were not checked, if they were not.
    pub nodes_not_checked: Option<String>,
    /// Its node groups.
    pub node_groups: Vec<GroupStatus>,
    /// Its add-ons.
    pub addons: Vec<AddonStatus>,
}

/// What `status` reports of a node group.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    /// Its name in the file.
    pub name: String,
    /// Its name in EKS.
    pub actual_name: String,
    /// EKS's status, or its stack's if EKS does not have it.
    pub status: String,
    /// Its AMI release.
    pub release: Option<String>,
    /// Its instance types.
    pub instance_types: Vec<String>,
    /// Its lower bound.
    pub min_size: Option<u32>,
    /// Its size.
    pub desired_capacity: Option<u32>,
    /// Its upper bound.
    pub max_size: Option<u32>,
    /// How many of its nodes are Ready.
    pub ready_nodes: Option<usize>,
    /// What EKS, CloudFormation and the kubelets say is wrong.
    pub issues: Vec<String>,
}

/// What `status` reports of an add-on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AddonStatus {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// EKS's status.
    pub status: String,
    /// What EKS says is wrong.
    pub issues: Vec<String>,
}

impl GroupStatus {
    fn of(name: &str, group: &EksGroup) -> Self {
        let scaling = group.config.scaling;
        Self {
            name: name.to_owned(),
            actual_name: group.name.clone(),
            status: group.status.clone(),
            release: group.release.clone(),
            instance_types: group.instance_types.clone(),
            min_size: Some(scaling.min),
            desired_capacity: scaling.desired,
            max_size: Some(scaling.max),
            ready_nodes: None,
            issues: group.issues.clone(),
        }
    }

    fn is_healthy(&self) -> bool {
        let wanted = self.desired_capacity.unwrap_or(0) as usize;
        self.issues.is_empty() && self.ready_nodes.is_none_or(|ready| ready >= wanted)
    }
}

impl ClusterStatus {
    pub(crate) async fn of(aws: &Aws, name: &str, live: &Live) -> Result<Self, Failure> {
        let mut node_groups: Vec<GroupStatus> =
            live.stackless_groups.iter().map(|g| GroupStatus::of(&g.name, g)).collect();
        for group in &live.groups {
            let mut status = group.eks.as_ref().map_or_else(
                || GroupStatus {
                    name: group.declared_name.clone(),
                    actual_name: group.actual_name.clone(),
                    status: group.stack.status.to_string(),
                    min_size: group.sizes().map(|sizes| sizes.min),
                    desired_capacity: group.sizes().map(Sizes::size),
                    max_size: group.sizes().map(|sizes| sizes.max),
                    ..GroupStatus::default()
                },
                |eks| GroupStatus::of(&group.declared_name, eks),
            );
            if group.stack.status.is_failed() || group.sizes().is_none() {
                status.issues.push(format!("stack {} is {}", group.stack.name, group.stack.status));
            }
            node_groups.push(status);
        }
        node_groups.sort_by(|a, b| a.actual_name.cmp(&b.actual_name));

        let mut nodes_not_checked = None;
        if let Some(access) =
            live.control_plane.as_ref().and_then(|control_plane| Access::of(control_plane).ok())
        {
            let mut in_eks: Vec<_> =
                node_groups.iter_mut().filter(|group| group.max_size.is_some()).collect();
            let door = &access.door(aws);
            let answers = join_all(in_eks.iter().map(|status| async move {
                let name = &status.actual_name;
                let own = live.groups.iter().find(|it| it.actual_name == *name && !it.is_managed);
                let members =
                    own.iter().flat_map(|it| &it.scaling_group).flat_map(|it| it.members());
                let instances: Vec<String> = members.map(|instance| instance.id.clone()).collect();
                door.readiness(own.map_or(GroupKind::Managed, |it| it.kind()), name, &instances)
                    .await
            }))
            .await;
            for (group, answer) in in_eks.iter_mut().zip(answers) {
                match answer {
                    Ok(nodes) => {
                        group.ready_nodes = Some(nodes.ready);
                        group.issues.extend(nodes.not_ready);
                    }
                    Err(reason) => nodes_not_checked = Some(reason.to_string()),
                }
            }
        }

        let control_plane = live.control_plane.as_ref();
        let status =
            control_plane.map_or("ABSENT", |control_plane| &control_plane.status).to_owned();
        let issues =
            control_plane.map(|control_plane| control_plane.issues.clone()).unwrap_or_default();
        Ok(Self {
            name: name.to_owned(),
            region: aws.region().to_owned(),
            healthy: status == "ACTIVE"
                && issues.is_empty()
                && node_groups.iter().all(GroupStatus::is_healthy)
                && live.addons.values().all(|addon| addon.issues.is_empty()),
            status,
            version: control_plane.map(|control_plane| control_plane.version.to_string()),
            endpoint: control_plane.and_then(|control_plane| control_plane.server.clone()),
            stack_status: live.stack.as_ref().map(|stack| stack.status.to_string()),
            issues,
            nodes_not_checked,
            node_groups,
            addons: live
                .addons
                .iter()
                .map(|(name, it)| AddonStatus {
                    name: name.clone(),
                    version: it.model.version.clone(),
                    status: it.status.clone(),
                    issues: it.issues.clone(),
                })
                .collect(),
        })
    }
}
