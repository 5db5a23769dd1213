//! The subnets that a plan leaves for node groups and Fargate profiles, under the file's names.

use keelctl_plan::listed;

use super::baseline::VpcBaseline;
use super::given_vpc::{candidates, find_subnet};
use crate::network::layout::{ExportedSubnet, Layout};
use crate::network::link::Link;
use crate::network::model::VpcModel;
use crate::network::topology::Topology;
use crate::{Context, Draft};

/// The layout of a cluster whose stack is yet to be made.
pub fn new_layout(cx: Context, draft: &mut Draft, vpc: &VpcModel) -> Layout {
    let mut layout = match &vpc.own {
        Some(own) => Layout::planned(cx.name(), keelctl_aws::partition(cx.cluster.region()), own),
        None => {
            let outputs = Topology::BOTH.map(|half| {
                let ids: Vec<_> =
                    vpc.exports.half(half).iter().filter_map(Link::given).cloned().collect();
                (half.output(), ids.join(","))
            });
            let outputs = outputs.into_iter().filter(|(_, ids)| !ids.is_empty()).collect();
            cx.network.layout(cx.cluster, &outputs)
        }
    };
    layout.ip_family = cx.cluster.config.ip_family().unwrap_or_default();
    name_subnets(cx, draft, &mut layout);
    layout
}

/// A deployed stack's `layout`, with the `wanted` local zones.
pub fn edited_layout(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    wanted: &VpcModel,
    mut layout: Layout,
) -> Layout {
    let was = base.applied.own.as_ref().map(|it| &it.local_zones);
    if let Some(own) = wanted.own.as_ref().filter(|it| Some(&it.local_zones) != was) {
        [layout.local_public, layout.local_private] = Topology::BOTH.map(|half| {
            let subnet = |zone: &String| {
                let id = base.links.real(&own.subnet(half, zone)).given().cloned();
                ExportedSubnet { id, zone: zone.clone(), alias: None }
            };
            own.local_zones.iter().map(subnet).collect()
        });
    }
    name_subnets(cx, draft, &mut layout);
    layout
}

/// Gives the layout the file's names for its subnets. The stack's lists cannot change, as
/// groups import them.
fn name_subnets(cx: Context, draft: &mut Draft, layout: &mut Layout) {
    let Some(vpc) = &cx.cluster.config.vpc else { return };
    let address = cx.address().join("vpc");
    let mut strays = Vec::new();
    for (half, key, spec) in vpc.subnets() {
        let (candidates, zone) = (candidates(cx, key, spec), spec.zone(key, cx.cluster.region()));
        let is_it = |it: &ExportedSubnet| {
            it.alias.is_none()
                && it.id.as_ref().map_or(zone == Some(&it.zone), |id| candidates.contains(id))
        };
        if !layout.set_alias(half, key, is_it) {
            strays.push((half, key, spec));
        }
    }
    for half in Topology::BOTH.into_iter().filter(|half| vpc.subnets().any(|it| it.0 == *half)) {
        let missing: Vec<_> = layout
            .exported(half)
            .filter(|(_, it)| it.alias.is_none())
            .filter_map(|(_, it)| it.id.as_ref())
            .collect();
        if !missing.is_empty() {
            let reason = format!(
                "vpc.subnets.{} no longer has {}, but a cluster keeps its subnets",
                half.key(),
                listed(missing)
            );
            draft.refuse(
                &address,
                reason,
                "Put them back. `controlPlaneSubnetIDs` and a group's `subnets` choose others.",
            );
            return;
        }
    }
    for (half, key, spec) in strays {
        let Some(id) = find_subnet(cx, draft, half, key, spec) else { continue };
        draft.notice(&address, format!("{id} was added to the {} subnets; new groups use it, and live ones only if they name it", half.key()));
        layout
            .unlisted
            .push((half, ExportedSubnet { alias: Some(key.clone()), ..cx.network.exported(&id) }));
    }
}
