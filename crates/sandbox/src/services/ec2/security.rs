//! Security groups and their rules. Rules are kept and checked for sense; they filter nothing.

use serde_json::Value;

use super::cidr::parse_cidr;
use super::state::{Ec2, Group, Rule, Traffic};
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags};
use crate::services::quotas;
use crate::world::Cx;

fn check_description(text: &str) -> Result<()> {
    let legal = |c: char| c.is_ascii_alphanumeric() || ". _-:/()#,@[]+=&;{}!$*".contains(c);
    if text.len() > 255 || !text.chars().all(legal) {
        refuse!(
            "InvalidParameterValue",
            "Invalid description. Valid descriptions are strings less than 256 characters from the following set:  a-zA-Z0-9. _-:/()#,@[]+=&;{{}}!$*"
        );
    }
    Ok(())
}

pub fn create_group(
    cx: &mut Cx,
    vpc_id: &str,
    name: &str,
    description: &str,
    tags: Tags,
) -> Result<String> {
    cx.ec2.vpcs.get(vpc_id)?;
    check_description(description)?;
    if cx.ec2.groups.any(|group| group.vpc_id == vpc_id && group.group_name == name) {
        refuse!(
            "InvalidGroup.Duplicate",
            "The security group '{name}' already exists for VPC '{vpc_id}'"
        );
    }
    let group = Group {
        vpc_id: vpc_id.to_owned(),
        group_name: name.to_owned(),
        group_description: description.to_owned(),
        security_group_ingress: Vec::new(),
        security_group_egress: Vec::new(),
    };
    Ok(cx.ec2.groups.add(cx.ids.ec2("sg"), group, tags))
}

pub fn authorize(
    cx: &mut Cx,
    group_id: &str,
    input: &Value,
    egress: bool,
    inline: bool,
) -> Result<String> {
    let traffic = Traffic::read(input, egress)?;
    let vpc_id = &cx.ec2.groups.get(group_id)?.vpc_id;
    if let Some(peer) = traffic.peer_group()
        && cx.ec2.groups.get(peer)?.vpc_id != *vpc_id
    {
        refuse!(
            "InvalidGroup.NotFound",
            "You have specified two resources that belong to different networks."
        );
    }
    let ranges = [&traffic.cidr_ip, &traffic.cidr_ipv6];
    ranges.into_iter().flatten().try_for_each(|text| parse_cidr(text).map(drop))?;
    let peers = ranges.into_iter().chain([&traffic.prefix_list_id]).flatten().count();
    if peers + usize::from(traffic.peer_group().is_some()) != 1 {
        refuse!(
            "InvalidParameterValue",
            "Exactly one of CidrIp, CidrIpv6, a security group ID and a prefix list ID must be specified and not empty"
        );
    }
    if ["tcp", "udp"].contains(&traffic.ip_protocol.as_str())
        && traffic.from_port.zip(traffic.to_port).is_none()
    {
        refuse!(
            "InvalidParameterValue",
            "Invalid value for portRange. Must specify both from and to ports with TCP/UDP."
        );
    }
    let description = input.text("Description");
    description.as_deref().map_or(Ok(()), check_description)?;
    if cx.ec2.rules.any(|rule| rule.group_id == group_id && rule.traffic == traffic) {
        refuse!("InvalidPermission.Duplicate", "the specified rule already exists");
    }
    let kind = |it: &Traffic| (it.egress, it.cidr_ipv6.is_some());
    let alike = cx
        .ec2
        .rules
        .values()
        .filter(|it| it.group_id == group_id && kind(&it.traffic) == kind(&traffic));
    quotas::RULES.check(cx, alike.count() + 1)?;
    let rule = Rule { group_id: group_id.to_owned(), traffic, description, inline };
    Ok(cx.ec2.rules.add(cx.ids.ec2("sgr"), rule, Tags::new()))
}

/// Adds or removes the rules in a request's `IpPermissions`.
pub fn change_rules(cx: &mut Cx, action: &str, input: &Value) -> Result<()> {
    let (id, egress) = (input.need("GroupId")?, action.ends_with("Egress"));
    cx.ec2.groups.get(&id)?;
    let peer = if egress { "DestinationSecurityGroupId" } else { "SourceSecurityGroupId" };
    for permission in input.list("IpPermissions") {
        let groups = permission.list("Groups").iter().map(|it| (peer, &it["GroupId"]));
        for (key, value) in
            groups.chain(permission.list("IpRanges").iter().map(|it| ("CidrIp", &it["CidrIp"])))
        {
            let mut given = permission.clone();
            given.set(key, value.clone());
            let traffic = Traffic::read(&given, egress)?;
            let is_it = |rule: &Rule| rule.group_id == id && rule.traffic == traffic;
            match action.starts_with("Authorize") {
                true => drop(authorize(cx, &id, &given, egress, true)?),
                false if cx.ec2.rules.any(is_it) => cx.ec2.rules.remove_if(is_it),
                false => refuse!(
                    "InvalidPermission.NotFound",
                    "The specified rule does not exist in this security group."
                ),
            }
        }
    }
    Ok(())
}

impl Ec2 {
    pub fn delete_group(&mut self, id: &str) -> Result<()> {
        if self.groups.get(id)?.is_default() {
            refuse!(
                "CannotDelete",
                "the specified group: \"{id}\" name: \"default\" cannot be deleted by a user"
            );
        }
        if self.has_interface(id)
            || self.rules.any(|rule| rule.group_id != id && rule.traffic.peer_group() == Some(id))
        {
            refuse!("DependencyViolation", "resource {id} has a dependent object");
        }
        self.rules.remove_if(|rule| rule.group_id == id);
        self.groups.remove(id)
    }
}
