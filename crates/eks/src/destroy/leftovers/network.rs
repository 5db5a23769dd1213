//! The network interfaces and security groups in the cluster's VPC, and whose they are.

use aws_sdk_ec2::types::{self as ec2, NetworkInterfaceStatus};
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, InterfaceMaker};
use keelctl_stack::Tags;

use super::scope::{STACK, Scope};
use crate::sdk::filter;

#[derive(Debug, Default)]
pub struct Network {
    pub interfaces: Vec<Interface>,
    pub groups: Vec<Group>,
    /// Read only in a VPC that goes with the cluster.
    pub endpoints: Vec<Endpoint>,
}

#[derive(Debug)]
pub struct Endpoint {
    pub id: String,
    pub service: String,
    pub is_of_guard_duty: bool,
    pub is_going: bool,
    pub(super) stack: Option<String>,
}

#[derive(Debug)]
pub struct Interface {
    pub id: String,
    pub description: String,
    /// The instance that it is attached to.
    pub(super) instance: Option<String>,
    pub is_loose: bool,
    pub is_own: bool,
    pub groups: Vec<String>,
}

#[derive(Debug)]
pub struct Group {
    pub id: String,
    pub name: String,
    pub maker: Maker,
    /// The stack that holds it.
    pub(super) stack: Option<String>,
    pub(super) ingress: Vec<ec2::IpPermission>,
    pub(super) egress: Vec<ec2::IpPermission>,
}

/// What made a security group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    OwnStack,
    Eks,
    Balancer,
    /// For its endpoint, in a VPC that goes with the cluster.
    GuardDuty,
    Others,
}

/// Something that keeps a security group from being deleted.
pub(super) struct Holder {
    pub label: String,
    /// Whether it may go by itself, as a deleted load balancer's interfaces do.
    pub may_pass: bool,
}

pub(super) fn tags_of(tags: &[ec2::Tag]) -> Tags {
    tags.iter()
        .filter_map(|tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default())))
        .collect()
}

impl Endpoint {
    pub fn label(&self) -> String {
        format!("VPC endpoint {} ({})", self.id, self.service)
    }

    async fn read_all(aws: &Aws, scope: &Scope) -> Result<Vec<Self>, AwsError> {
        if !scope.owns_vpc {
            return Ok(Vec::new());
        }
        let request = aws.ec2().describe_vpc_endpoints().filters(filter("vpc-id", [&scope.vpc_id]));
        let request = request.into_paginator().items().send().try_collect();
        let all = aws.call(Ec2, "DescribeVpcEndpoints", request).await?;
        let read = |it: ec2::VpcEndpoint| {
            let (mut tags, service) = (tags_of(it.tags()), it.service_name?);
            // The API's model has these in capitals, and its replies do not.
            let state = it.state.map(|state| state.as_str().to_lowercase()).unwrap_or_default();
            (state != "deleted").then_some(Self {
                id: it.vpc_endpoint_id?,
                is_of_guard_duty: service.contains(".guardduty-data")
                    && scope.is_of_guard_duty(&tags),
                is_going: state == "deleting",
                stack: tags.remove(STACK),
                service,
            })
        };
        Ok(all.into_iter().filter_map(read).collect())
    }
}

impl Interface {
    /// Whether it is the cluster's, and nothing uses it.
    pub fn is_leaked(&self) -> bool {
        self.is_own && self.is_loose
    }

    pub fn label(&self) -> String {
        let attached = self.instance.as_ref().map(|id| format!("on {id}"));
        let detail = Some(self.description.clone()).filter(|it| !it.is_empty()).or(attached);
        format!("network interface {} ({})", self.id, detail.as_deref().unwrap_or("no description"))
    }
}

impl Group {
    pub fn label(&self) -> String {
        format!("security group {} ({})", self.id, self.name)
    }

    /// Whether it is the cluster's, and neither a stack nor EKS is going to delete it.
    pub(super) fn is_left_over(&self, is_eks_gone: bool) -> bool {
        matches!(self.maker, Maker::Balancer | Maker::GuardDuty)
            || (self.maker == Maker::Eks && is_eks_gone)
    }

    pub(super) fn refers_to(&self, other: &str) -> bool {
        let mut pairs =
            self.ingress.iter().chain(&self.egress).flat_map(|rule| rule.user_id_group_pairs());
        self.id != other && pairs.any(|pair| pair.group_id() == Some(other))
    }
}

impl Network {
    pub async fn read(aws: &Aws, scope: &Scope) -> Result<Self, AwsError> {
        let in_vpc = || filter("vpc-id", [&scope.vpc_id]);
        let interfaces =
            aws.ec2().describe_network_interfaces().filters(in_vpc()).max_results(1000);
        let groups = aws.ec2().describe_security_groups().filters(in_vpc()).max_results(1000);
        let (endpoints, interfaces, groups) = tokio::try_join!(
            Endpoint::read_all(aws, scope),
            aws.call(
                Ec2,
                "DescribeNetworkInterfaces",
                interfaces.into_paginator().items().send().try_collect()
            ),
            aws.call(
                Ec2,
                "DescribeSecurityGroups",
                groups.into_paginator().items().send().try_collect()
            ),
        )?;
        let groups: Vec<Group> = groups.into_iter().filter_map(|it| group(scope, it)).collect();
        let is_own =
            |id: &String| groups.iter().any(|it| it.id == *id && it.maker != Maker::Others);
        let interfaces = interfaces.into_iter().filter_map(|it| {
            let used: Vec<String> =
                it.groups().iter().filter_map(|group| group.group_id.clone()).collect();
            let description = it.description().unwrap_or_default().to_owned();
            Some(Interface {
                is_own: scope.is_own_interface(
                    &description,
                    &tags_of(it.tag_set()),
                    used.iter().any(is_own),
                ),
                is_loose: it.status == Some(NetworkInterfaceStatus::Available),
                instance: it.attachment.and_then(|attachment| attachment.instance_id),
                id: it.network_interface_id?,
                groups: used,
                description,
            })
        });
        Ok(Self { interfaces: interfaces.collect(), groups, endpoints })
    }

    /// What uses one of the groups that `is_wanted` picks, the cluster's own rules aside.
    pub(super) fn holders(&self, is_wanted: impl Fn(&Group) -> bool) -> Vec<Holder> {
        let wanted = || self.groups.iter().filter(|group| is_wanted(group));
        let interfaces =
            self.interfaces.iter().filter(|it| wanted().any(|group| it.groups.contains(&group.id)));
        let interfaces = interfaces.map(|it| Holder {
            label: it.label(),
            may_pass: it.is_own
                || matches!(
                    InterfaceMaker::of(&it.description),
                    InterfaceMaker::LoadBalancer | InterfaceMaker::VpcEndpoint
                ),
        });
        let others = self.groups.iter().filter(|it| it.maker == Maker::Others);
        let groups = others.filter(|it| wanted().any(|group| it.refers_to(&group.id)));
        interfaces
            .chain(
                groups.map(|it| Holder {
                    label: format!("a rule of {}", it.label()),
                    may_pass: false,
                }),
            )
            .collect()
    }

    /// What keeps one stack's security groups from being deleted.
    pub(super) fn holders_of_stack(&self, stack: &str) -> Vec<String> {
        self.holders(|group| group.stack.as_deref() == Some(stack))
            .into_iter()
            .map(|it| it.label)
            .collect()
    }

    /// The security groups that would keep the VPC from being deleted, and that are not the cluster's.
    pub fn foreign_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|it| it.maker == Maker::Others && it.name != "default")
    }
}

fn group(scope: &Scope, group: ec2::SecurityGroup) -> Option<Group> {
    let (mut tags, name) = (tags_of(group.tags()), group.group_name?);
    let maker = match () {
        _ if scope.is_of_stacks(&tags) => Maker::OwnStack,
        _ if scope.is_eks_group(&tags) => Maker::Eks,
        _ if scope.is_balancers_group(&name, &tags) => Maker::Balancer,
        _ if name.starts_with("GuardDutyManagedSecurityGroup") && scope.is_of_guard_duty(&tags) => {
            Maker::GuardDuty
        }
        _ => Maker::Others,
    };
    Some(Group {
        id: group.group_id?,
        name,
        maker,
        stack: tags.remove(STACK),
        ingress: group.ip_permissions.unwrap_or_default(),
        egress: group.ip_permissions_egress.unwrap_or_default(),
    })
}
