//! The security groups in a node group's stack.

use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::launch::launch_data;
use crate::names::tag;
use crate::network::layout::{Export, Layout};
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::launch::{Launch, SshSources};
use crate::template::{Builder, in_stack_name, items, properties, reference, scalar, typed};

/// A managed group's, for SSH alone.
pub const SSH_GROUP: &str = "SSH";
/// A self-managed group's.
pub const NODE_SECURITY_GROUP: &str = "SG";
pub const EFA_GROUP: &str = "EFASG";
pub const EGRESS_RULE: &str = "EgressInterCluster";
const GROUP_TYPE: &str = "AWS::EC2::SecurityGroup";
const INGRESS_TYPE: &str = "AWS::EC2::SecurityGroupIngress";
const EGRESS_TYPE: &str = "AWS::EC2::SecurityGroupEgress";
/// The kubelet's and pods' ports, and that of webhooks and extension API servers.
const NODE_PORTS: [(&str, u16, u16); 2] =
    [(EGRESS_RULE, 1025, 65535), ("EgressInterClusterAPI", 443, 443)];
/// eksctl tells its egress rules from a user's by these first words.
const EGRESS_DESCRIPTION: &str = "Allow control plane to communicate with worker nodes";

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

fn is_for_ssh(rule: &Value) -> bool {
    scalar(&rule["FromPort"]) == Some(22) && scalar(&rule["ToPort"]) == Some(22)
}

/// Older eksctls made a resource of each rule.
fn is_lone_ssh_rule(resource: &Value) -> bool {
    let rule = &resource["Properties"];
    resource["Type"] == INGRESS_TYPE
        && rule["GroupId"] == reference(NODE_SECURITY_GROUP)
        && is_for_ssh(rule)
}

/// Who may connect to nodes that have `groups`.
pub fn read_ssh(template: &Value, groups: &[Value]) -> Option<SshSources> {
    let used =
        [SSH_GROUP, NODE_SECURITY_GROUP].into_iter().filter(|id| groups.contains(&reference(id)));
    let inline = used.flat_map(|id| items(&properties(template, id)["SecurityGroupIngress"]));
    let resources = template["Resources"].as_object().into_iter().flat_map(|all| all.values());
    let lone = resources.filter(|it| is_lone_ssh_rule(it)).map(|it| &it["Properties"]);
    let rules: Vec<&Value> = inline.chain(lone).filter(|rule| is_for_ssh(rule)).collect();
    (!rules.is_empty()).then(|| match rules.iter().find_map(|rule| rule["CidrIp"].as_str()) {
        Some("0.0.0.0/0") => SshSources::Anywhere,
        Some(cidr) => SshSources::Cidr(cidr.to_owned()),
        None => SshSources::Groups(
            rules.iter().filter_map(|rule| typed(&rule["SourceSecurityGroupId"])).collect(),
        ),
    })
}

/// After an edit of who may use SSH, gives a security group back its other rules as they were
/// deployed. Rewriting those would cut the nodes off from the control plane for a moment.
pub fn keep_other_rules(template: &mut Value, deployed: &Value, sources: Option<&SshSources>) {
    for id in [SSH_GROUP, NODE_SECURITY_GROUP]
        .into_iter()
        .filter(|id| !properties(deployed, id).is_null())
    {
        let others = items(&properties(deployed, id)["SecurityGroupIngress"])
            .iter()
            .filter(|rule| !is_for_ssh(rule));
        if let Some(group) = template.pointer_mut(&format!("/Resources/{id}/Properties")) {
            group["SecurityGroupIngress"] = others.cloned().chain(ssh_rules(sources)).collect();
        }
    }
    if let Some(resources) = template["Resources"].as_object_mut() {
        resources.retain(|_, resource| !is_lone_ssh_rule(resource));
    }
}

/// Drops the SSH security group if only nodes from an earlier launch template use it. True if it did.
pub fn drop_unused_ssh_group(template: &mut Value) -> bool {
    let is_used = launch_data(template).to_string().contains(&reference(SSH_GROUP).to_string());
    let resources =
        template.get_mut("Resources").and_then(Value::as_object_mut).filter(|_| !is_used);
    resources.is_some_and(|resources| resources.shift_remove(SSH_GROUP).is_some())
}

impl GroupModel {
    /// Adds the group's own, and gives all that its nodes have.
    pub fn render_security_groups(
        &self,
        launch: &Launch,
        template: &mut Builder,
        layout: &Layout,
    ) -> Vec<Value> {
        let is_managed = self.fixed.is_managed();
        let mut groups =
            Vec::from_iter(is_managed.then(|| layout.import(Export::ClusterSecurityGroup)));
        groups.extend(launch.security_groups.iter().map(|id| json!(id)));
        groups.extend(
            launch.has_shared_group.then(|| layout.import(Export::SharedNodeSecurityGroup)),
        );
        if self.fixed.has_security_group {
            groups.push(render_node_group(launch, template, layout));
        }
        if is_managed && launch.ssh.is_some() {
            let group = json!({
                "GroupName": in_stack_name("-remoteAccess"),
                "GroupDescription": "SSH to the nodes",
                "VpcId": layout.import(Export::Vpc),
                "SecurityGroupIngress": ssh_rules(launch.ssh.as_ref()),
            });
            groups.push(template.add_named(SSH_GROUP, GROUP_TYPE, group, &Tags::new()));
        }
        if launch.efa.is_some_and(|efa| efa.has_security_group) {
            groups.push(render_efa_group(template, layout));
        }
        groups
    }
}

fn render_node_group(launch: &Launch, template: &mut Builder, layout: &Layout) -> Value {
    let control_plane = layout.import(Export::ControlPlaneSecurityGroup);
    let inbound = NODE_PORTS
        .map(|(_, from, to)| tcp(from, to, "SourceSecurityGroupId", control_plane.clone()));
    let group = json!({
        "GroupDescription": "Between the control plane and the nodes",
        "VpcId": layout.import(Export::Vpc),
        "SecurityGroupIngress": inbound.into_iter().chain(ssh_rules(launch.ssh.as_ref())).collect::<Value>(),
    });
    let tags = [(tag::in_cluster(&layout.cluster), "owned".to_owned())].into();
    let nodes = template.add_named(NODE_SECURITY_GROUP, GROUP_TYPE, group, &tags);
    for (id, from, to) in NODE_PORTS.into_iter().filter(|_| launch.has_egress_rules) {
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
    let group = template.add_named(EFA_GROUP, GROUP_TYPE, group, &Tags::new());
    let rule = |peer_kind: &str| json!({"GroupId": group, "IpProtocol": "-1", peer_kind: group});
    template.add("EFAIngressSelf", INGRESS_TYPE, rule("SourceSecurityGroupId"));
    template.add("EFAEgressSelf", EGRESS_TYPE, rule("DestinationSecurityGroupId"));
    group
}
