//! The security group rules that others added to a node group's own security groups, or that name them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use aws_sdk_ec2::types::{IpPermission, SecurityGroup};
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_plan::Outputs;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sdk::filter;

/// One rule, with one peer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// The ID of the security group that has it.
    pub group: String,
    pub is_egress: bool,
    pub protocol: String,
    pub ports: Option<(i32, i32)>,
    pub peer: Peer,
    pub description: Option<String>,
}

/// The other end of a rule's traffic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Peer {
    Group { id: String, account: Option<String> },
    Ipv4(String),
    Ipv6(String),
    PrefixList(String),
}

/// The rules in or about a stack's security groups that its template does not have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AddedRules {
    /// The logical IDs of the stack's security groups, by their IDs.
    pub own: BTreeMap<String, String>,
    pub rules: BTreeSet<Rule>,
}

impl Peer {
    fn text(&self) -> &str {
        match self {
            Self::Group { id: text, .. }
            | Self::Ipv4(text)
            | Self::Ipv6(text)
            | Self::PrefixList(text) => text,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let traffic = match self.ports {
            _ if self.protocol == "-1" => "all traffic".to_owned(),
            Some((from, to)) if from == to => format!("{} {from}", self.protocol),
            Some((from, to)) => format!("{} {from}-{to}", self.protocol),
            None => self.protocol.clone(),
        };
        let way = if self.is_egress { "to" } else { "from" };
        write!(f, "{} allows {traffic} {way} {}", self.group, self.peer.text())
    }
}

/// A stack's template, with what its references stand for. It may have been edited by hand in any
/// way, so its rules are matched as they are written and not read into structs.
pub struct DeclaredRules<'a> {
    pub template: &'a Value,
    /// Physical IDs by logical ID.
    pub resources: &'a BTreeMap<String, String>,
    /// The outputs of the cluster's stack, which it imports.
    pub imports: &'a Outputs,
}

impl DeclaredRules<'_> {
    /// What cannot be worked out here may be anything.
    fn may_be(&self, value: &Value, actual: &str) -> bool {
        let part = value["Ref"].as_str().or(value["Fn::GetAtt"][0].as_str());
        let import = value["Fn::ImportValue"].as_str().and_then(|name| name.rsplit("::").next());
        let named = part
            .and_then(|id| self.resources.get(id))
            .or(import.and_then(|it| self.imports.get(it)));
        match (value, named) {
            (Value::Object(_), named) => named.is_none_or(|id| id == actual),
            (Value::String(text), _) => text == actual,
            (Value::Number(number), _) => number.to_string() == actual,
            _ => false,
        }
    }

    fn is_same_traffic(&self, written: &Value, rule: &Rule) -> bool {
        let peers: &[&str] = match rule.peer {
            Peer::Group { .. } => &["SourceSecurityGroupId", "DestinationSecurityGroupId"],
            Peer::Ipv4(_) => &["CidrIp"],
            Peer::Ipv6(_) => &["CidrIpv6"],
            Peer::PrefixList(_) => &["SourcePrefixListId", "DestinationPrefixListId"],
        };
        let has_port = |key: &str, port: i32| self.may_be(&written[key], &port.to_string());
        self.may_be(&written["IpProtocol"], &rule.protocol)
            && rule
                .ports
                .is_none_or(|(from, to)| has_port("FromPort", from) && has_port("ToPort", to))
            && peers.iter().any(|key| self.may_be(&written[key], rule.peer.text()))
    }

    fn has(&self, rule: &Rule) -> bool {
        let key = if rule.is_egress { "SecurityGroupEgress" } else { "SecurityGroupIngress" };
        let mut resources = self.template["Resources"].as_object().into_iter().flatten();
        resources.any(|(id, resource)| {
            let properties = &resource["Properties"];
            if self.resources.get(id) == Some(&rule.group) {
                let mut inline = properties[key].as_array().into_iter().flatten();
                return inline.any(|written| self.is_same_traffic(written, rule));
            }
            resource["Type"] == format!("AWS::EC2::{key}")
                && self.may_be(&properties["GroupId"], &rule.group)
                && self.is_same_traffic(properties, rule)
        })
    }
}

impl Rule {
    fn all_of(group: &SecurityGroup) -> Vec<Self> {
        let id = group.group_id().unwrap_or_default();
        let ways = [(false, group.ip_permissions()), (true, group.ip_permissions_egress())];
        let each = ways.into_iter().flat_map(|(way, all)| all.iter().map(move |it| (way, it)));
        each.flat_map(|(is_egress, permission)| Self::split(id, is_egress, permission)).collect()
    }

    fn split(group: &str, is_egress: bool, permission: &IpPermission) -> Vec<Self> {
        let groups = permission.user_id_group_pairs().iter().map(|it| {
            let peer = |id| Peer::Group { id, account: it.user_id.clone() };
            (it.group_id.clone().map(peer), &it.description)
        });
        let ipv4 = permission.ip_ranges().iter();
        let ipv4 = ipv4.map(|it| (it.cidr_ip.clone().map(Peer::Ipv4), &it.description));
        let ipv6 = permission.ipv6_ranges().iter();
        let ipv6 = ipv6.map(|it| (it.cidr_ipv6.clone().map(Peer::Ipv6), &it.description));
        let lists = permission.prefix_list_ids().iter();
        let lists =
            lists.map(|it| (it.prefix_list_id.clone().map(Peer::PrefixList), &it.description));
        let protocol = permission.ip_protocol().unwrap_or("-1");
        let rule = |(peer, description): (Option<Peer>, &Option<String>)| {
            Some(Self {
                group: group.to_owned(),
                is_egress,
                protocol: protocol.to_owned(),
                ports: permission.from_port.zip(permission.to_port).filter(|_| protocol != "-1"),
                peer: peer?,
                description: description.clone(),
            })
        };
        groups.chain(ipv4).chain(ipv6).chain(lists).filter_map(rule).collect()
    }

    /// Whether any new security group gets it without our help.
    fn comes_by_itself(&self) -> bool {
        let description = self.description.as_deref().unwrap_or_default();
        (self.is_egress
            && self.protocol == "-1"
            && ["0.0.0.0/0", "::/0"].contains(&self.peer.text()))
            // Those controllers make their rules again for any new node.
|| keelctl_aws::is_controllers_rule(description)
    }
}

impl AddedRules {
    /// Every rule that is in one of the `own` groups, or names one.
    pub async fn all(aws: &Aws, own: BTreeMap<String, String>) -> Result<Self, AwsError> {
        let mut found = Self { own, rules: BTreeSet::new() };
        if found.own.is_empty() {
            return Ok(found);
        }
        for name in ["group-id", "ip-permission.group-id", "egress.ip-permission.group-id"] {
            let request =
                aws.ec2().describe_security_groups().filters(filter(name, found.own.keys()));
            let request = request.into_paginator().items().send().try_collect();
            let groups = aws.call(Ec2, "DescribeSecurityGroups", request).await?;
            let mut rules: Vec<Rule> = groups.iter().flat_map(Rule::all_of).collect();
            rules.retain(|rule| found.own_ends(rule).next().is_some());
            found.rules.extend(rules);
        }
        Ok(found)
    }

    pub async fn read(aws: &Aws, declared: &DeclaredRules<'_>) -> Result<Self, AwsError> {
        let mut own = BTreeMap::new();
        for (logical, id) in declared.resources.iter().filter(|(_, id)| id.starts_with("sg-")) {
            own.insert(id.clone(), logical.clone());
        }
        let Self { own, mut rules } = Self::all(aws, own).await?;
        let is_inside = |rule: &Rule| own.contains_key(&rule.group);
        rules.retain(|rule| !(declared.has(rule) || is_inside(rule) && rule.comes_by_itself()));
        Ok(Self { own, rules })
    }

    /// The logical IDs of the stack's groups at either end of a rule.
    pub fn own_ends<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a String> {
        [rule.group.as_str(), rule.peer.text()].into_iter().filter_map(|id| self.own.get(id))
    }

    /// Whether another security group has the rule. That keeps the stack's from being deleted.
    pub fn is_outside(&self, rule: &Rule) -> bool {
        !self.own.contains_key(&rule.group)
    }

    pub fn filtered(&self, keeps: impl Fn(&Rule) -> bool) -> Self {
        let rules = self.rules.iter().filter(|rule| keeps(rule)).cloned().collect();
        Self { own: self.own.clone(), rules }
    }
}
