//! The things of the user's that node groups name: roles, security groups and load balancers.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_aws::Service::{Ec2, Elb, Iam};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_manifest::FieldPath;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::iam::name_in_arn;
use crate::lookups::can_look_up;
use crate::nodegroup::model::NodeRoleSource;
use crate::nodegroup::spec::NodeGroup;
use crate::nodegroup::template::ids::{NODE_ROLE_OUTPUT, PROFILE_OUTPUT};
use crate::sdk::filter;
use crate::{Cluster, Live};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Referent {
    SecurityGroup,
    LoadBalancer,
    TargetGroup,
    PlacementGroup,
    Role,
    Profile,
}

impl Referent {
    pub fn noun(self) -> &'static str {
        match self {
            Self::SecurityGroup => "security group",
            Self::LoadBalancer => "classic load balancer",
            Self::TargetGroup => "target group",
            Self::PlacementGroup => "placement group",
            Self::Role => "role",
            Self::Profile => "instance profile with a role",
        }
    }

    /// All that a group names, each with its place below `path`.
    pub fn in_group(path: &FieldPath, group: &NodeGroup) -> Vec<(FieldPath, Self, String)> {
        let ssh = group.ssh.as_ref().filter(|ssh| ssh.is_allowed());
        let ssh_sources = ssh.and_then(|ssh| ssh.source_security_group_ids.as_deref());
        let attached = Some(group.attached_security_groups());
        let balancers = group.classic_load_balancer_names.as_deref();
        let lists = [
            (path.key("securityGroups").key("attachIDs"), Self::SecurityGroup, attached),
            (path.key("ssh").key("sourceSecurityGroupIds"), Self::SecurityGroup, ssh_sources),
            (path.key("classicLoadBalancerNames"), Self::LoadBalancer, balancers),
            (path.key("targetGroupARNs"), Self::TargetGroup, group.target_group_arns.as_deref()),
        ];
        let listed = lists.into_iter().flat_map(|(path, kind, names)| {
            let names = names.unwrap_or_default().iter().enumerate();
            names.map(move |(at, name)| (path.index(at), kind, name.clone()))
        });
        let placement = group.placement.as_ref().and_then(|placement| placement.group_name.clone());
        let role = match NodeRoleSource::of(&group.iam()) {
            NodeRoleSource::Role(arn) => {
                Some((path.key("iam").key("instanceRoleARN"), Self::Role, arn))
            }
            NodeRoleSource::Profile(arn) => {
                Some((path.key("iam").key("instanceProfileARN"), Self::Profile, arn))
            }
            _ => None,
        };
        let placement = placement.map(|name| (path.key("placement"), Self::PlacementGroup, name));
        listed.chain(placement).chain(role).collect()
    }

    /// What AWS knows it by: for a role or a profile, the role's whole ARN.
    async fn look_up(self, aws: &Aws, name: &str) -> Result<Option<String>, AwsError> {
        let exists = match self {
            Self::SecurityGroup => {
                let request =
                    aws.ec2().describe_security_groups().filters(filter("group-id", [name]));
                let reply = aws.call(Ec2, "DescribeSecurityGroups", request.send()).await?;
                !reply.security_groups().is_empty()
            }
            Self::PlacementGroup => {
                let request =
                    aws.ec2().describe_placement_groups().filters(filter("group-name", [name]));
                let reply = aws.call(Ec2, "DescribePlacementGroups", request.send()).await?;
                !reply.placement_groups().is_empty()
            }
            Self::LoadBalancer => {
                let request = aws.elb().describe_load_balancers().load_balancer_names(name);
                aws.call(Elb, "DescribeLoadBalancers", request.send()).await.found()?.is_some()
            }
            Self::TargetGroup => {
                let request = aws.elbv2().describe_target_groups().target_group_arns(name);
                aws.call(Elb, "DescribeTargetGroups", request.send()).await.found()?.is_some()
            }
            Self::Role => {
                let request = aws.iam().get_role().role_name(name_in_arn(name));
                let reply = aws.call(Iam, "GetRole", request.send()).await.found()?;
                return Ok(reply.and_then(|reply| Some(reply.role?.arn)));
            }
            Self::Profile => {
                let request =
                    aws.iam().get_instance_profile().instance_profile_name(name_in_arn(name));
                let reply = aws.call(Iam, "GetInstanceProfile", request.send()).await.found()?;
                return Ok(reply.and_then(|reply| Some(reply.instance_profile?.roles.pop()?.arn)));
            }
        };
        Ok(exists.then(|| name.to_owned()))
    }
}

/// What was looked up, with `None` for what does not exist.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct References(
    #[serde(with = "crate::serde_pairs")] BTreeMap<(Referent, String), Option<String>>,
);

impl References {
    /// What a deployed template names already is not checked again, bar the roles, whose whole
    /// ARNs admit nodes.
    pub async fn read(
        aws: &Aws,
        cluster: &Cluster,
        live: &Live,
        templates: &BTreeMap<String, Value>,
    ) -> Result<Self, AwsError> {
        let named = cluster.groups().flat_map(|(path, group)| Referent::in_group(&path, group));
        let of_cluster = cluster.config.cluster_roles().into_iter();
        let named = named.chain(of_cluster.map(|(path, arn)| (path, Referent::Role, arn)));
        let mut wanted: BTreeSet<(Referent, String)> =
            named.map(|(_, kind, name)| (kind, name)).filter(|it| can_look_up(&it.1)).collect();
        if !wanted.is_empty() {
            let deployed: String = templates.values().map(Value::to_string).collect();
            wanted.retain(|(kind, name)| {
                *kind >= Referent::Role || !deployed.contains(&format!("\"{name}\""))
            });
        }
        let outputs = live
            .groups
            .iter()
            .filter_map(|group| Some(&group.stack.as_ref()?.outputs))
            .filter(|it| !it.contains_key(NODE_ROLE_OUTPUT));
        wanted.extend(
            outputs.filter_map(|it| Some((Referent::Profile, it.get(PROFILE_OUTPUT)?.clone()))),
        );
        let answers =
            try_join_all(wanted.iter().map(|(kind, name)| kind.look_up(aws, name))).await?;
        Ok(Self(wanted.into_iter().zip(answers).collect()))
    }

    pub fn is_missing(&self, kind: Referent, name: &str) -> bool {
        self.0.get(&(kind, name.to_owned())).is_some_and(Option::is_none)
    }

    /// The ARN of a role that is not the stack's own.
    pub fn role_of(&self, source: &NodeRoleSource) -> Option<&String> {
        let key = match source {
            NodeRoleSource::Role(arn) => (Referent::Role, arn.clone()),
            NodeRoleSource::Profile(arn) => (Referent::Profile, arn.clone()),
            NodeRoleSource::Made | NodeRoleSource::Named(_) => return None,
        };
        self.0.get(&key)?.as_ref()
    }
}
