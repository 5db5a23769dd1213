//! Bringing an old cluster stack up to what the file needs. Nothing is ever taken away.

use keelctl_plan::{Action, Change, listed};
use serde_json::Value;

use super::inputs::Baseline;
use crate::control_plane::model::cluster::ClusterModel;
use crate::{Context, Draft};

/// Adds to `template` what the declared groups need of it, and gives the changes that show it.
pub fn migrate(
    cx: Context,
    base: &Baseline,
    wanted: &ClusterModel,
    template: &mut Value,
) -> Migrations {
    let config = &cx.cluster.config;
    let change = |name: &str, note: String| {
        Change::new(cx.address().join("migration").join(name), Action::Update).note(note)
    };
    let mut added = Vec::new();
    if cx.cluster.groups().next().is_some() {
        added.extend(wanted.add_group_basics(template));
    }
    if config.managed_node_groups.as_ref().is_some_and(|groups| !groups.is_empty()) {
        let joins_groups =
            wanted.vpc.security.shared.given().is_none() || wanted.vpc.security.joins_groups;
        added.extend(wanted.add_managed_group_support(template, joins_groups));
    }
    let mut places = Vec::new();
    if has_public_groups(cx) {
        let in_template = wanted.add_public_addresses(template);
        let in_template = in_template.into_iter().map(|link| base.links.shown(link)).collect();
        for (place, ids) in
            [("the template", in_template), ("EC2", without_public_addresses(cx, base))]
        {
            if !ids.is_empty() && !wanted.vpc.exports.is_given() {
                places.push(format!("in {place} for {}", listed(ids)));
            }
        }
    }
    Migrations {
        node_groups: (!added.is_empty())
            .then(|| change("node-groups", format!("the cluster's stack gets {}", listed(added)))),
        public_subnets: (!places.is_empty()).then(|| {
            change(
                "public-subnets",
                format!("MapPublicIpOnLaunch is turned on {}", places.join(", and ")),
            )
        }),
    }
}

/// The changes that show what [`migrate`] did.
pub struct Migrations {
    pub node_groups: Option<Change>,
    pub public_subnets: Option<Change>,
}

fn has_public_groups(cx: Context) -> bool {
    cx.cluster.groups().any(|(_, group)| !group.is_private())
}

/// The public subnets that give a declared group's new nodes no public address.
pub fn without_public_addresses(cx: Context, base: &Baseline) -> Vec<String> {
    let ids = base.applied.vpc.exports.public.iter().map(|link| base.links.shown(link));
    let lacks =
        |id: &String| cx.network.subnets.get(id).is_some_and(|it| !it.gives_public_addresses);
    ids.filter(|id| has_public_groups(cx) && lacks(id)).collect()
}

/// Says which subnets of the user's VPC are such. Those in the stack are mended instead.
pub fn note_missing_public_addresses(cx: Context, draft: &mut Draft, base: &Baseline) {
    let subnets = without_public_addresses(cx, base);
    if !subnets.is_empty() && base.applied.vpc.exports.is_given() {
        let message = format!(
            "MapPublicIpOnLaunch is off in {}, so new public nodes there get no address; the VPC is yours, and is left alone",
            listed(subnets)
        );
        draft.notice(&cx.address().join("vpc"), message);
    }
}
