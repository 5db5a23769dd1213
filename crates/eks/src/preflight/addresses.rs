//! Whether the subnets have addresses left for new nodes, and for the control plane.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use keelctl_aws::Service::Ec2;
use keelctl_plan::{count, listed};
use serde_json::Value;

use super::findings::{Checked, Findings};
use super::growth::Growth;
use super::subject::Subject;
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::lookups::can_look_up;
use crate::network::{IpFamily, Link, Links, Subnet};
use crate::sdk::filter;
use crate::template::items;
use crate::{Op, names};

/// AWS keeps these of every subnet.
const RESERVED: u64 = 5;
/// The VPC CNI fills a node's first interface at once, and that of a large instance holds so many.
const WITH_PODS: u64 = 10;
/// A control plane that is made or upgraded gets new interfaces in each of its zones.
const FOR_CONTROL_PLANE: u64 = 2;
const HINT: &str = "Free some addresses, or use other subnets. A subnet cannot grow.";

/// A group's subnet by its real ID, or by its logical ID while the cluster's stack has yet to make it.
fn link(subnet: &Subnet, template: &Value, links: &Links) -> Option<Link> {
    let (output, index) = match subnet {
        Subnet::Id(id) => return Some(Link::Given(id.clone())),
        Subnet::Exported(topology, index) => (topology.output(), index),
        Subnet::Local(topology, index) => (topology.local_output(), index),
    };
    Some(links.real(Link::in_output(template, &output)?.get(*index)?))
}

/// The subnets in which this plan gives the control plane new interfaces.
fn of_control_plane(subject: &Subject) -> Vec<String> {
    let is_upgrade =
        |op: &Op| matches!(op, Op::ControlPlane { op: ControlPlaneOp::Upgrade { .. }, .. });
    let is_upgraded = subject.draft.steps().iter().any(|step| is_upgrade(&step.op));
    let live = subject.cx.live.control_plane.iter().filter(|_| is_upgraded);
    let live =
        live.flat_map(|it| &it.settings.placement.subnets).filter_map(|it| it.given().cloned());
    let new = subject.added("AWS::EKS::Cluster").into_iter();
    let new = new.flat_map(|(cluster, _)| items(&cluster["ResourcesVpcConfig"]["SubnetIds"]));
    live.chain(new.filter_map(Value::as_str).map(str::to_owned)).collect()
}

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, draft, .. }, mut findings) = (subject, Findings::default());
    let stack = names::cluster_stack(cx.name());
    let template = draft.templates.get(&stack).unwrap_or(&Value::Null);
    let deployed = cx.templates.get(&stack).zip(cx.live.stack.as_ref());
    let links = deployed.map(|(it, stack)| Links::of(it, &stack.outputs)).unwrap_or_default();
    let mut groups: Vec<(&Growth, BTreeSet<Link>)> = Vec::new();
    for group in subject.growth.iter().filter(|it| it.added + it.surge > 0) {
        let subnets = group.model.subnets.iter().map(|it| link(it, template, &links));
        // An adopted cluster has no template to find them in.
        let planned = subject.groups.declared.iter().find(|it| it.model.name == group.model.name);
        let by_id = || Some(planned?.subnet_ids.clone()?.into_iter().map(Link::Given).collect());
        groups
            .extend(subnets.collect::<Option<_>>().or_else(by_id).map(|subnets| (group, subnets)));
    }
    let control_plane = of_control_plane(subject);
    let of_groups = || groups.iter().flat_map(|(_, subnets)| subnets);
    let ids = of_groups().filter_map(Link::given).chain(&control_plane);
    let ids: BTreeSet<String> = ids.filter(|id| can_look_up(id)).cloned().collect();

    let (mut free, mut best_in_zone) = (BTreeMap::new(), BTreeMap::new());
    for subnet in of_groups() {
        let Link::Own(id) = subnet else { continue };
        let cidr = template["Resources"][id]["Properties"]["CidrBlock"].as_str();
        if let Some(cidr) = cidr.and_then(|text| text.parse::<Ipv4Net>().ok()) {
            free.insert(
                subnet.clone(),
                (1_u64 << (32 - cidr.prefix_len())).saturating_sub(RESERVED),
            );
        }
    }
    if !ids.is_empty() {
        let request = aws.ec2().describe_subnets().filters(filter("subnet-id", ids)).send();
        for subnet in aws.call(Ec2, "DescribeSubnets", request).await?.subnets.unwrap_or_default() {
            let left = subnet.available_ip_address_count.and_then(|it| u64::try_from(it).ok());
            let Some((id, left)) = subnet.subnet_id.zip(left) else { continue };
            if control_plane.contains(&id) {
                let best =
                    best_in_zone.entry(subnet.availability_zone.unwrap_or_default()).or_default();
                *best = left.max(*best);
            }
            free.insert(Link::Given(id), left);
        }
    }
    for (zone, left) in best_in_zone.into_iter().filter(|(_, left)| *left < FOR_CONTROL_PLANE) {
        let reason = format!(
            "the control plane needs {FOR_CONTROL_PLANE} free addresses in a subnet in {zone}, where the most is {left}"
        );
        findings.refuse(&cx.address(), reason, HINT);
    }

    let family =
        cx.live.control_plane.as_ref().map(|it| it.ip_family).or(cx.cluster.config.ip_family());
    for (group, subnets) in &groups {
        let Some(left) = subnets.iter().map(|it| free.get(it)).sum::<Option<u64>>() else {
            continue;
        };
        // Groups that have no other subnets than these must fit into them too.
        let sharing = || groups.iter().filter(|(_, other)| other.is_subset(subnets)).map(|it| it.0);
        let surge = sharing().map(|it| u64::from(it.surge)).max().unwrap_or(0);
        let nodes = sharing().map(|it| u64::from(it.added)).sum::<u64>() + surge;
        let numbers = format!(
            "{} would start in {}, with {left} free addresses in all",
            count(nodes as usize, "node"),
            listed(subnets.iter().map(|it| links.shown(it)))
        );
        if left < nodes {
            findings.refuse(&group.address, numbers, HINT);
        } else if left < nodes * WITH_PODS && family != Some(IpFamily::V6) {
            findings.notice(&group.address, format!("{numbers}; few are left for their pods"));
        }
    }
    Ok(findings)
}
