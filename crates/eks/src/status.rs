//! A cluster's health and versions.

use futures::future::join_all;
use keelctl_aws::{Aws, AwsError, ErrorClass};
use keelctl_plan::Failure;
use keelctl_stack::Phase;
use serde::Serialize;

use crate::control_plane::spec::SupportType;
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::observe::scaling::listed_types;
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;
use crate::upgrade::insights::Insight;
use crate::upgrade::releases::{Lifetime, Release};
use crate::{Access, Live};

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
    /// The newest version that EKS offers, if that is a later one.
    pub newer_version: Option<String>,
    /// Whether its version is past standard support, and so costs more.
    pub extended_support: bool,
    /// The day on which its version's standard support ends.
    pub end_of_standard_support: Option<String>,
    /// The day on which EKS upgrades it unasked: the end of standard or extended support, by its upgrade policy.
    pub end_of_support: Option<String>,
    /// Its API's URL.
    pub endpoint: Option<String>,
    /// The status of its stack, if eksctl or keelctl made it.
    pub stack_status: Option<String>,
    /// What EKS says is wrong, and what the roles of its stacks lack.
    pub issues: Vec<String>,
    /// The upgrade insights that report an error, each with the version that it stands in the way of.
    pub failing_insights: Vec<String>,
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
    /// EKS's status, or its stack's if EKS does not have it. It is `DELETED` if only its stack is left,
    /// and `ABSENT` if only the files have it.
    pub status: String,
    /// Its nodes' Kubernetes version, as far as EKS or its image tells.
    pub version: Option<String>,
    /// Its AMI release, or for a self-managed group its image's name.
    pub release: Option<String>,
    /// The release that AWS now recommends for the same version, if that is a later one.
    pub newer_release: Option<String>,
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
            instance_types: group.instance_types.clone(),
            min_size: Some(scaling.min),
            desired_capacity: scaling.desired,
            max_size: Some(scaling.max),
            issues: group.issues.clone(),
            ..Self::default()
        }
    }

    fn absent(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            actual_name: name.to_owned(),
            status: "ABSENT".to_owned(),
            issues: vec!["it is in the files, but not in the cluster".to_owned()],
            ..Self::default()
        }
    }

    fn of_stack(group: &LiveGroup) -> Self {
        let (Some(stack), sizes) = (&group.stack, group.sizes()) else {
            return group.eks().map(|eks| Self::of(&group.declared_name, eks)).unwrap_or_default();
        };
        let mut status = match group.eks() {
            Some(eks) => Self::of(&group.declared_name, eks),
            None => Self {
                name: group.declared_name.clone(),
                actual_name: group.actual_name.clone(),
                status: stack.status.to_string(),
                min_size: sizes.map(|sizes| sizes.min),
                desired_capacity: sizes.map(Sizes::size),
                max_size: sizes.map(|sizes| sizes.max),
                ..Self::default()
            },
        };
        if sizes.is_none() && stack.status.phase() == Phase::Stable && !stack.status.is_failed() {
            status.status = "DELETED".to_owned();
            status.issues.push(format!("it was deleted outside its stack, {}", stack.name));
        } else if stack.status.is_failed() || sizes.is_none() {
            status.issues.push(format!("stack {} is {}", stack.name, stack.status));
        }
        status
    }

    async fn read_release(&mut self, aws: &Aws, live: &Live) -> Result<(), AwsError> {
        let own = live
            .groups
            .iter()
            .find(|it| it.actual_name == self.actual_name)
            .and_then(|it| it.scaling_group.as_ref());
        let template =
            own.and_then(|it| Some((it.settings.launch_template.as_ref()?, listed_types(it))));
        let release = match (live.eks_groups().find(|it| it.name == self.actual_name), template) {
            (Some(managed), _) => Release::of_managed(aws, managed).await?,
            (None, Some((template, types))) => {
                Release::of_template(aws, (&template.id, &template.version), types).await?
            }
            (None, None) => Release::default(),
        };
        (self.version, self.release, self.newer_release) =
            (release.version.map(String::from), release.name, release.newer);
        Ok(())
    }

    fn is_healthy(&self) -> bool {
        let wanted = self.desired_capacity.unwrap_or(0) as usize;
        self.issues.is_empty() && self.ready_nodes.is_none_or(|ready| ready >= wanted)
    }
}

/// They say nothing of its health today, so a caller that may not list them goes without.
async fn failing_insights(aws: &Aws, live: &Live) -> Result<Vec<String>, AwsError> {
    let Some(cluster) = live.serving() else { return Ok(Vec::new()) };
    let insights = match Insight::list(aws, &cluster.name, cluster.version).await {
        Err(error) if error.class == ErrorClass::Denied => Vec::new(),
        insights => insights?,
    };
    let failing = insights.into_iter().filter(|it| it.blocks);
    Ok(failing.map(|it| format!("{}: {}", it.version, it.text)).collect())
}

impl ClusterStatus {
    pub(crate) async fn of(
        aws: &Aws,
        name: &str,
        live: &Live,
        declared: &[&str],
    ) -> Result<Self, Failure> {
        let stackless = live.stackless_groups.iter().map(|it| GroupStatus::of(&it.name, it));
        let mut node_groups: Vec<_> =
            stackless.chain(live.groups.iter().map(GroupStatus::of_stack)).collect();
        for group in declared.iter().filter(|_| live.control_plane.is_some()) {
            if node_groups.iter().all(|it| it.name != *group) {
                node_groups.push(GroupStatus::absent(group));
            }
        }
        node_groups.sort_by(|a, b| a.actual_name.cmp(&b.actual_name));

        let lifetime = async {
            let Some(control_plane) = &live.control_plane else { return Ok(Lifetime::default()) };
            Lifetime::read(aws, control_plane.version).await
        };
        let releases = futures::future::try_join_all(
            node_groups.iter_mut().map(|group| group.read_release(aws, live)),
        );
        let (lifetime, _, failing_insights) =
            tokio::try_join!(lifetime, releases, failing_insights(aws, live))?;

        let mut nodes_not_checked = None;
        if let Some(access) = live.control_plane.as_ref().and_then(|it| Access::of(it).ok()) {
            let mut in_eks: Vec<_> =
                node_groups.iter_mut().filter(|group| group.max_size.is_some()).collect();
            let connection = &access.connect(aws);
            let answers = join_all(in_eks.iter().map(|status| async move {
                let name = &status.actual_name;
                let own = live.groups.iter().find(|it| it.actual_name == *name && !it.is_managed());
                let members =
                    own.iter().flat_map(|it| &it.scaling_group).flat_map(|it| it.members());
                let instances: Vec<String> = members.map(|instance| instance.id.clone()).collect();
                connection
                    .readiness(own.map_or(GroupKind::Managed, |it| it.kind()), name, &instances)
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
        let status = control_plane.map_or("ABSENT", |it| &it.status).to_owned();
        let issues = control_plane.map(|it| it.issues.clone()).unwrap_or_default();
        Ok(Self {
            name: name.to_owned(),
            region: aws.region().to_owned(),
            healthy: status == "ACTIVE"
                && issues.is_empty()
                && node_groups.iter().all(GroupStatus::is_healthy)
                && live.addons.values().all(|addon| addon.issues.is_empty()),
            status,
            version: control_plane.map(|it| it.version.to_string()),
            newer_version: lifetime.newest.map(String::from),
            extended_support: lifetime.is_past_standard,
            end_of_support: match control_plane.map(|it| it.settings.support) {
                Some(SupportType::Standard) => lifetime.standard_ends.clone(),
                _ => lifetime.extended_ends,
            },
            end_of_standard_support: lifetime.standard_ends,
            endpoint: control_plane.and_then(|it| it.server.clone()),
            stack_status: live.stack.as_ref().map(|stack| stack.status.to_string()),
            issues,
            failing_insights,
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
