//! The security groups in a node group's stack.

use serde_json::{Value, json};

use super::ids::{EFA_GROUP, EGRESS_RULE, NODE_SECURITY_GROUP, SSH_GROUP};
use crate::names::tag;
use crate::network::{Export, Layout};
use crate::nodegroup::model::{ByKind, GroupModel, Launch, SelfManaged, SshSources};
use crate::template::read::{self, Unreadable, properties};
use crate::template::{Builder, in_stack_name, reference};

const GROUP_TYPE: &str = "AWS::EC2::SecurityGroup";
const INGRESS_TYPE: &str = "AWS::EC2::SecurityGroupIngress";
const EGRESS_TYPE: &str = "AWS::EC2::SecurityGroupEgress";
/// The kubelet's and pods' ports, and that of webhooks and extension API servers.
const NODE_PORTS: [(&str, u16, u16); 2] =
    [(EGRESS_RULE, 1025, 65535), ("EgressInterClusterAPI", 443, 443)];
/// eksctl tells its egress rules from a user's by these first words.
const EGRESS_DESCRIPTION: &str = "Allow control plane to communicate with worker nodes";

properties! {
    struct SecurityGroup { security_group_ingress: Option<Vec<Value>> }
    struct Ports { from_port: u16, to_port: u16 }
    struct Source { cidr_ip: Option<String>, source_security_group_id: Option<String> }
}

fn tcp(from: u16, to: u16, peer_kind: &str, peer: Value) -> Value {
    json!({"IpProtocol": "tcp", "FromPort": from, "ToPort": to, peer_kind: peer})
}

fn ssh_rules(sources: Option<&SshSources>) -> Vec<Value> {
    let rule = |kind: &str, peer: &str| tcp(22, 22, kind, peer.into());
    match sources {
        None => Vec::new(),
        Some(SshSources::Anywhere) => vec![rule("CidrIp", "0.0.0.0/0"), rule("CidrIpv6", "::/0")],
        Some(SshSources::Cidr(cidr)) => vec![rule("CidrIp", cidr)],
        Some(SshSources::Groups(groups)) => {
            groups.iter().map(|id| rule("SourceSecurityGroupId", id)).collect()
        }
    }
}

/// A rule with no ports, or with computed ports or a computed source, is not one that either tool
/// wrote for SSH, and so is left as it is.
fn is_for_ssh(rule: &Value) -> bool {
    matches!(read::value(rule, ""), Ok(Ports { from_port: 22, to_port: 22 }))
        && read::value::<Source>(rule, "").is_ok()
}

fn inline_rules(template: &Value, id: &str) -> Result<Vec<Value>, Unreadable> {
    let group: Option<SecurityGroup> = read::resource(template, id)?;
    Ok(group.and_then(|it| it.security_group_ingress).unwrap_or_default())
}

/// Older eksctls made a resource of each rule.
fn is_lone_ssh_rule(resource: &Value) -> bool {
    let rule = &resource["Properties"];
    resource["Type"] == INGRESS_TYPE
        && rule["GroupId"] == reference(NODE_SECURITY_GROUP)
        && is_for_ssh(rule)
}

/// Who may connect to nodes that have `groups`.
pub fn read_ssh(template: &Value, groups: &[Value]) -> Result<Option<SshSources>, Unreadable> {
    let mut rules = Vec::new();
    for id in [SSH_GROUP, NODE_SECURITY_GROUP] {
        if groups.contains(&reference(id)) {
            rules.extend(inline_rules(template, id)?.into_iter().filter(is_for_ssh));
        }
    }
    let resources = template["Resources"].as_object().into_iter().flat_map(|all| all.values());
    rules.extend(resources.filter(|it| is_lone_ssh_rule(it)).map(|it| it["Properties"].clone()));
    let sources: Vec<Source> = read::value(&rules.into(), "a rule for SSH")?;
    Ok((!sources.is_empty()).then(|| match sources.iter().find_map(|it| it.cidr_ip.as_deref()) {
        Some("0.0.0.0/0") => SshSources::Anywhere,
        Some(cidr) => SshSources::Cidr(cidr.to_owned()),
        None => SshSources::Groups(
            sources.iter().filter_map(|it| it.source_security_group_id.clone()).collect(),
        ),
    }))
}

/// After an edit of who may use SSH, gives a security group back its other rules as they were
/// deployed. Rewriting those would cut the nodes off from the control plane for a moment.
pub fn keep_other_rules(template: &mut Value, deployed: &Value, sources: Option<&SshSources>) {
    for id in [SSH_GROUP, NODE_SECURITY_GROUP].into_iter().filter(|id| read::has(deployed, id)) {
        let group = template.pointer_mut(&format!("/Resources/{id}/Properties"));
        if let (Some(group), Ok(mut rules)) = (group, inline_rules(deployed, id)) {
            rules.retain(|rule| !is_for_ssh(rule));
            rules.extend(ssh_rules(sources));
            group["SecurityGroupIngress"] = rules.into();
        }
    }
    if let Some(resources) = template["Resources"].as_object_mut() {
        resources.retain(|_, resource| !is_lone_ssh_rule(resource));
    }
}

/// Adds the group's own security groups, and gives all that its nodes have.
pub fn render(
    template: &mut Builder,
    group: &GroupModel,
    launch: &Launch,
    layout: &Layout,
) -> Vec<Value> {
    let mut groups: Vec<Value> = launch.security_groups.iter().map(|id| json!(id)).collect();
    match &group.by_kind {
        ByKind::Managed(_) => {
            groups.insert(0, layout.import(Export::ClusterSecurityGroup));
            groups.extend(launch.ssh.as_ref().map(|ssh| render_ssh_group(template, ssh, layout)));
        }
        ByKind::SelfManaged(own) => {
            groups.extend(
                own.has_shared_group.then(|| layout.import(Export::SharedNodeSecurityGroup)),
            );
            groups.extend(own.has_security_group.then(|| render_node_group(template, own, layout)));
        }
    }
    if launch.efa.is_some_and(|efa| efa.has_security_group) {
        groups.push(render_efa_group(template, layout));
    }
    groups
}

fn render_ssh_group(template: &mut Builder, sources: &SshSources, layout: &Layout) -> Value {
    let group = json!({
        "GroupName": in_stack_name("-remoteAccess"),
        "GroupDescription": "SSH to the nodes",
        "VpcId": layout.import(Export::Vpc),
        "SecurityGroupIngress": ssh_rules(Some(sources)),
    });
    template.add_named(SSH_GROUP, GROUP_TYPE, group)
}

fn render_node_group(template: &mut Builder, own: &SelfManaged, layout: &Layout) -> Value {
    let control_plane = layout.import(Export::ControlPlaneSecurityGroup);
    let inbound = NODE_PORTS
        .map(|(_, from, to)| tcp(from, to, "SourceSecurityGroupId", control_plane.clone()));
    let group = json!({
        "GroupDescription": "Between the control plane and the nodes",
        "VpcId": layout.import(Export::Vpc),
        "SecurityGroupIngress": inbound.into_iter().chain(ssh_rules(own.launch.ssh.as_ref())).collect::<Value>(),
    });
    let tags = [(tag::in_cluster(&layout.cluster), "owned".to_owned())].into();
    let nodes = template.add_tagged(NODE_SECURITY_GROUP, GROUP_TYPE, group, &tags);
    for (id, from, to) in NODE_PORTS.into_iter().filter(|_| own.has_egress_rules) {
        let mut rule = tcp(from, to, "DestinationSecurityGroupId", nodes.clone());
        (rule["GroupId"], rule["Description"]) = (control_plane.clone(), EGRESS_DESCRIPTION.into());
        template.add(id, EGRESS_TYPE, rule);
    }
    let mut rule = tcp(443, 443, "SourceSecurityGroupId", nodes.clone());
    rule["GroupId"] = control_plane;
    template.add("IngressInterClusterCP", INGRESS_TYPE, rule);
    nodes
}

/// The adapters' traffic is not IP, so only a rule that names the group itself lets it through.
fn render_efa_group(template: &mut Builder, layout: &Layout) -> Value {
    let group = json!({"GroupDescription": "Between Elastic Fabric Adapters", "VpcId": layout.import(Export::Vpc)});
    let group = template.add_named(EFA_GROUP, GROUP_TYPE, group);
    let rule = |peer_kind: &str| json!({"GroupId": group, "IpProtocol": "-1", peer_kind: group});
    template.add("EFAIngressSelf", INGRESS_TYPE, rule("SourceSecurityGroupId"));
    template.add("EFAEgressSelf", EGRESS_TYPE, rule("DestinationSecurityGroupId"));
    group
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_with_a_computed_source_was_added_by_hand_and_outlives_an_edit() {
        let theirs = tcp(22, 22, "SourceSecurityGroupId", json!({"Fn::ImportValue": "bastion"}));
        let rules = json!([theirs, tcp(22, 22, "CidrIp", "10.0.0.0/8".into())]);
        let deployed =
            json!({"Resources": {SSH_GROUP: {"Properties": {"SecurityGroupIngress": rules}}}});
        let sources = read_ssh(&deployed, &[reference(SSH_GROUP)]);
        assert_eq!(sources, Ok(Some(SshSources::Cidr("10.0.0.0/8".into()))));
        let mut edited = deployed.clone();
        keep_other_rules(&mut edited, &deployed, None);
        assert_eq!(inline_rules(&edited, SSH_GROUP), Ok(vec![theirs]));
    }
}
