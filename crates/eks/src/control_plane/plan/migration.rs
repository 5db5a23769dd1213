//! Bringing an old cluster stack up to what the file needs. Nothing is ever taken away.

use keelctl_plan::{Action, Change, StepId, listed};
use serde_json::Value;

use super::settings::Views;
use crate::apply::Op;
use crate::control_plane::model::cluster::{ClusterModel, Link};
use crate::plan::Planner;

impl Planner<'_> {
    /// Adds to `template` what the declared groups need of it, and gives the changes that show it.
    pub fn migrate(
        &self,
        views: &Views,
        wanted: &ClusterModel,
        template: &mut Value,
    ) -> Vec<Change> {
        let (config, mut changes) = (&self.cluster.config, Vec::new());
        let mut show = |name: &str, note: String| {
            changes.push(
                Change::new(self.address().join("migration").join(name), Action::Update).note(note),
            );
        };
        let mut added = Vec::new();
        if self.cluster.groups().next().is_some() {
            added.extend(wanted.add_group_basics(template));
        }
        if config.managed_node_groups.as_ref().is_some_and(|groups| !groups.is_empty()) {
            let joins_groups =
                wanted.security.shared.given().is_none() || wanted.security.joins_groups;
            added.extend(wanted.add_managed_group_support(template, joins_groups));
        }
        if !added.is_empty() {
            show("node-groups", format!("the cluster's stack gets {}", listed(added)));
        }
        if self.has_public_groups() {
            let in_template = wanted
                .add_public_addresses(template)
                .into_iter()
                .map(|link| views.links.shown(link));
            let places = [
                ("the template", in_template.collect()),
                ("EC2", self.without_public_addresses(views)),
            ];
            let places =
                places.into_iter().filter(|(_, ids)| !ids.is_empty() && !wanted.site.is_given());
            let places: Vec<String> =
                places.map(|(place, ids)| format!("in {place} for {}", listed(ids))).collect();
            if !places.is_empty() {
                show(
                    "public-subnets",
                    format!("MapPublicIpOnLaunch is turned on {}", places.join(", and ")),
                );
            }
        }
        changes
    }

    fn has_public_groups(&self) -> bool {
        self.cluster.groups().any(|(_, group)| !group.is_private())
    }

    fn without_public_addresses(&self, views: &Views) -> Vec<String> {
        let ids = views.applied.site.public.iter().map(|link| views.links.real(link));
        let lacks = |id: &String| {
            self.seen.network.subnets.get(id).is_some_and(|it| !it.gives_public_addresses)
        };
        ids.filter_map(|link| Link::given(&link).cloned()).filter(lacks).collect()
    }

    /// The template may say so already, and then CloudFormation would send nothing.
    pub fn give_public_addresses(
        &mut self,
        views: &Views,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let subnets = self.without_public_addresses(views);
        if subnets.is_empty() || !self.has_public_groups() {
            return after;
        }
        if views.applied.site.is_given() {
            let message = format!(
                "MapPublicIpOnLaunch is off in {}, so new public nodes there get no address; the VPC is yours, and is left alone",
                listed(subnets)
            );
            self.notice(&self.address().join("vpc"), message);
            return after;
        }
        Some(self.step(
            "give public subnets public addresses",
            after,
            Op::GivePublicAddresses { subnets },
        ))
    }
}
