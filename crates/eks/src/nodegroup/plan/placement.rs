//! Which instance types a group gets, in which subnets, and whether EC2 could launch that.

use std::collections::BTreeSet;

use keelctl_manifest::closest;
use keelctl_plan::listed;

use super::inputs::{Declared, Inputs, Resolved};
use crate::network::{Subnet, Topology};
use crate::nodegroup::model::GroupModel;
use crate::nodegroup::spec::InstanceSelector;

fn as_set(types: &[String]) -> BTreeSet<&String> {
    types.iter().collect()
}

/// A group's instance types and subnets. A live group keeps those that the file leaves open.
pub fn place(
    inputs: Inputs,
    group: Declared,
    applied: Option<&GroupModel>,
) -> Resolved<(Vec<String>, BTreeSet<Subnet>)> {
    let (spec, machines) = (group.spec, &inputs.seen.machines);
    let had = applied.map(GroupModel::instance_types).unwrap_or_default();
    let mut types = spec.instance_types();
    types.extend(machines.type_in_template(spec));
    // Order is a priority for on-demand groups only.
    if spec.spot == Some(true) && as_set(&had) == as_set(&types) {
        types.clone_from(&had);
    }
    if let Some(selector) = spec.selector() {
        let allowed = selector.pick(&machines.types, false);
        let is_unedited =
            applied.is_some_and(|applied| applied.selector.as_ref() == Some(selector));
        if let Some(name) = types.iter().find(|name| !allowed.contains(name)) {
            let (path, help) =
                (group.path.key("instanceSelector"), "Keep the selector or the list.");
            return inputs.invalid(&path, format!("the selector does not allow {name}"), help);
        } else if types.is_empty() && is_unedited && had.iter().all(|name| allowed.contains(name)) {
            types.clone_from(&had);
        }
    }

    let topology = if spec.is_private() { Topology::Private } else { Topology::Public };
    let can_launch = |subnet: &Subnet| {
        zone_of(inputs, subnet).is_some_and(|zone| inputs.cx.catalog.offers(&types, zone))
    };
    // Adapters need a placement group, which is in one zone.
    let most = if spec.efa_enabled == Some(true) { 1 } else { usize::MAX };
    let subnets = match (spec.places(), applied) {
        (Some((field, places)), _) => {
            chosen_subnets(inputs, group, (field, places), topology, applied)?
        }
        (None, Some(was))
            if !was.memo.chose_subnets
                && (was.is_private() == spec.is_private()
                    || (spec.is_private() && has_unlisted_private(inputs, was)))
                && (was.has_efa() || was.subnets.len() <= most)
                && (had == types || had.is_empty() || was.subnets.iter().all(can_launch)) =>
        {
            was.subnets.clone()
        }
        (None, _) => inputs.cluster.layout.usual(topology).filter(can_launch).take(most).collect(),
    };
    if let Some(selector) = spec.selector().filter(|_| types.is_empty()) {
        types = selected(inputs, group, selector, &subnets)?;
    }
    Ok((types, subnets))
}

/// Whether a group is in a private subnet that the cluster's stack does not list.
fn has_unlisted_private(inputs: Inputs, group: &GroupModel) -> bool {
    let is_private = |id: &String| {
        inputs.cx.network.subnets.get(id).is_some_and(|it| !it.gives_public_addresses)
            || inputs.cluster.layout.usual(Topology::Private).any(|it| it == Subnet::Id(id.clone()))
    };
    group.subnets.iter().any(|it| matches!(it, Subnet::Id(id) if is_private(id)))
}

fn selected(
    inputs: Inputs,
    group: Declared,
    selector: &InstanceSelector,
    subnets: &BTreeSet<Subnet>,
) -> Resolved<Vec<String>> {
    let mut types = selector.pick(&inputs.seen.machines.types, true);
    let zones: Vec<&str> = subnets.iter().filter_map(|subnet| zone_of(inputs, subnet)).collect();
    types.retain(|name| {
        zones.iter().all(|zone| inputs.cx.catalog.offers(std::slice::from_ref(name), zone))
    });
    let most = group.spec.kind.most_instance_types();
    let (message, help) = match types.len() {
        0 => (
            format!("the selector finds no instance type in {}", listed(zones)),
            "Ask for less.".to_owned(),
        ),
        found if found > most => (
            format!("the selector finds {found} instance types"),
            format!("AWS takes at most {most}. Narrow it with `allow` or `deny`."),
        ),
        _ => return Ok(types),
    };
    inputs.invalid(&group.path.key("instanceSelector"), message, help)
}

fn chosen_subnets(
    inputs: Inputs,
    group: Declared,
    (field, places): (&str, &[String]),
    topology: Topology,
    applied: Option<&GroupModel>,
) -> Resolved<BTreeSet<Subnet>> {
    let (layout, half) = (&inputs.cluster.layout, topology.word().to_lowercase());
    let (mut subnets, mut problems) = (BTreeSet::new(), Vec::new());
    for (index, place) in places.iter().enumerate() {
        let named = layout.named(topology, place);
        let is_in_other_half =
            Topology::BOTH.into_iter().any(|other| layout.named(other, place).len() == 1);
        let (message, help) = match inputs.cx.network.subnets.get(place) {
            _ if group.spec.is_managed()
                && named.iter().any(|it| matches!(it, Subnet::Local(..))) =>
            {
                (
                    format!("{place} is in a local zone"),
                    "Only self-managed groups can be.".to_owned(),
                )
            }
            _ if !named.is_empty() => {
                subnets.extend(named);
                continue;
            }
            // The console gives a group subnets of both halves, and it may keep those.
            _ if group.spec.is_private()
                && applied.is_some_and(|was| {
                    was.is_private() && was.subnets.contains(&layout.by_id(place))
                }) =>
            {
                subnets.insert(layout.by_id(place));
                continue;
            }
            _ if is_in_other_half => (
                format!("{place} is not a {half} subnet"),
                "Make privateNetworking agree with the subnets.".to_owned(),
            ),
            None => {
                let subnets = layout.exported(topology).chain(layout.local(topology));
                let zones = listed(subnets.map(|(_, subnet)| &subnet.zone));
                (
                    format!("the cluster has no {half} subnet `{place}`"),
                    format!("It has them in {zones}."),
                )
            }
            Some(live) if topology == Topology::Public && !live.gives_public_addresses => (
                format!("{place} gives no public addresses"),
                "Set privateNetworking: true, or turn on its MapPublicIpOnLaunch.".to_owned(),
            ),
            Some(_) => {
                subnets.insert(Subnet::Id(place.clone()));
                continue;
            }
        };
        problems.push(inputs.cx.problem(&group.path.key(field).index(index), message, help));
    }
    if problems.is_empty() { Ok(subnets) } else { Err(problems) }
}

/// Whether EC2 could launch such a group, and its nodes could join.
pub fn check_launchable(
    inputs: Inputs,
    group: Declared,
    types: &[String],
    subnets: &BTreeSet<Subnet>,
) -> Resolved<()> {
    let (catalog, region, spec) = (&inputs.cx.catalog, inputs.cx.cluster.region(), group.spec);
    let path = match spec.single_type() {
        Some(_) => group.path.key("instanceType"),
        None if spec.is_managed() => group.path.key("instanceTypes"),
        None => group.path.key("instancesDistribution").key("instanceTypes"),
    };
    let zones = subnets.iter().filter_map(|subnet| zone_of(inputs, subnet));
    let lacking: Vec<String> =
        zones.filter(|zone| !catalog.offers(types, zone)).map(str::to_owned).collect();
    let (all, private) = (listed(types), group.path.key("privateNetworking"));
    let is_private = subnets.iter().any(|it| it.topology() == Some(Topology::Private));
    let (path, message, help) =
        if let Some(at) = types.iter().position(|it| !catalog.offerings.contains_key(it)) {
            let message = format!("EC2 does not offer {} in {region}", types[at]);
            let known = aws_sdk_ec2::types::InstanceType::values().iter().copied();
            let help = match closest(&types[at], known).filter(|near| *near != types[at]) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => "Check the spelling, or choose another type.".to_owned(),
            };
            return inputs.invalid(&path.index(at), message, help);
        } else if subnets.is_empty() {
            let message = format!("no subnet of the cluster can launch all of {all}");
            (path, message, "Choose other types, or check privateNetworking.")
        } else if !lacking.is_empty() {
            let message = format!("EC2 does not offer all of {all} in {}", listed(lacking));
            (path, message, "Choose other types or zones.")
        } else if inputs.cluster.is_fully_private && !spec.is_private() {
            let message = "a fully private cluster has only private nodes".to_owned();
            (private, message, "Set privateNetworking: true.")
        } else if is_private && inputs.cluster.lacks_way_out {
            let message = "with NAT disabled, private nodes have no way out".to_owned();
            (private, message, "They could not join. Turn on vpc.nat, or make the group public.")
        } else {
            return Ok(());
        };
    inputs.invalid(&path, message, help)
}

fn zone_of<'a>(inputs: Inputs<'a>, subnet: &Subnet) -> Option<&'a str> {
    match subnet {
        Subnet::Id(id) => inputs.cx.network.subnets.get(id).map(|subnet| subnet.zone.as_str()),
        exported => inputs.cluster.layout.zone_of(exported),
    }
}
