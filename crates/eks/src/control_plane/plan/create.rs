//! Planning a new cluster.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, Input};
use keelctl_stack::{Course, Tags};

use crate::control_plane::model::settings::{Endpoints, Setting};
use crate::control_plane::planned::{PlannedCluster, StackOutputs};
use crate::control_plane::template::cluster::{
    AUTHORITY_OUTPUT, ENDPOINT_OUTPUT, IPV6_SERVICES_OUTPUT,
};
use crate::live::catalog::Support;
use crate::names;
use crate::network::spec::NatMode;
use crate::plan::Planner;
use crate::stacks::retagged;
use crate::template::CONTROL_PLANE;

impl Planner<'_> {
    pub fn create_cluster(&mut self) -> Option<PlannedCluster> {
        let (name, address) = (self.cluster.name(), self.address());
        let dead = self
            .seen
            .live
            .stack
            .as_ref()
            .filter(|stack| Course::of(Some(stack)) == Course::Recreate);
        let remains = dead
            .and_then(|stack| self.seen.remains.get(&stack.name))
            .map_or(&[][..], Vec::as_slice);
        if self.seen.live.control_plane.is_some() {
            match dead.filter(|_| remains.iter().any(|resource| resource.logical_id == CONTROL_PLANE && resource.exists())) {
                Some(stack) => self.refuse(
                    &address,
                    format!("stack {} is {}, and making it again would replace the control plane", stack.name, stack.status),
                    "If the cluster is meant to go, run `keelctl destroy` first.",
                ),
                None => self.refuse(
                    &address,
                    format!("an EKS cluster named {name} exists, but no stack of eksctl or keelctl holds it"),
                    "keelctl leaves it alone. Choose another name.",
                ),
            }
            return None;
        }

        let views = self.default_cluster()?;
        let mut model = self.wanted_model(&views);
        model.version = self.new_version(model.settings.support)?;
        model.birth.service_cidr = self.new_service_cidr(&model);
        let layout = self.new_layout(&model);

        let mut control_plane =
            Change::new(address.clone(), Action::Create).with_fields(model.new_fields(&views.live));
        self.show_risks(&views, &model.settings, &mut control_plane);
        let retention = self.log_retention(&mut control_plane);
        // Like eksctl, so that a caller outside the new VPC can set the cluster up.
        let mut closing = Vec::new();
        let asks_closed = self
            .cluster
            .config
            .vpc
            .as_ref()
            .is_some_and(|it| it.cluster_endpoints.unwrap_or_default().public_access.is_some());
        if model.is_fully_private && !asks_closed {
            let open = Endpoints::new(true, true, BTreeSet::new());
            closing
                .push(Setting::Endpoints(std::mem::replace(&mut model.settings.endpoints, open)));
            control_plane.notes.push("its public endpoint is on until all else is made".to_owned());
        }
        if self.seen.catalog.versions.get(&model.version) == Some(&Support::Extended) {
            control_plane
                .notes
                .push(format!("{} is in extended support, which costs more", model.version));
        }
        let mut after = Vec::new();
        if let Some(stack) = dead {
            control_plane.notes.push(format!(
                "stack {} is {}: it is deleted and made again",
                stack.name, stack.status
            ));
            control_plane
                .destroys
                .extend(remains.iter().filter_map(|resource| resource.loss(&stack.name)));
            after.push(self.delete_stack("delete the failed stack".to_owned(), Vec::new(), stack));
        }
        let mut vpc = Change::new(address.join("vpc"), Action::Create)
            .with_fields(model.vpc_fields().added());
        if model.site.is_given() {
            vpc.notes.push(
                "the VPC is yours: only security groups and any endpoints are put in it".to_owned(),
            );
        }
        let changes =
            [vpc, control_plane].into_iter().chain(self.fargate_role_change(None, &model.roles));
        changes.for_each(|change| self.change(change));
        self.give_public_addresses(&views, None);
        let mut tags = retagged(names::cluster_stack_tags(name), &Tags::new(), &model.tags);
        let has_oidc = self.cluster.config.with_oidc() == Some(true);
        tags.insert(names::tag::OIDC.to_owned(), has_oidc.to_string());
        let title = if model.site.is_given() {
            "create control plane"
        } else {
            "create VPC and control plane"
        };
        let ready = self.create_stack(
            title.to_owned(),
            after,
            &names::cluster_stack(name),
            model.render(),
            tags,
        );
        self.retain_logs(retention, Some(ready.clone()));

        let outputs = StackOutputs { step: Some(ready.clone()), ..StackOutputs::default() };
        let services = model.birth.service_cidr.map(|cidr| Input::Known(cidr.to_string()));
        Some(PlannedCluster {
            layout,
            version: model.version,
            goal: model.version,
            is_version_named: false,
            endpoint: outputs.get(ENDPOINT_OUTPUT)?,
            authority: outputs.get(AUTHORITY_OUTPUT)?,
            service_cidr: services.or(outputs.get(IPV6_SERVICES_OUTPUT))?,
            authentication: model.settings.authentication,
            is_fully_private: model.is_fully_private,
            is_auto_mode: model.settings.auto_mode.is_some(),
            fargate_role: self.fargate_role(&model.roles, &outputs),
            lacks_way_out: !model.is_fully_private
                && model.network.is_some_and(|it| it.nat == NatMode::Disable),
            tags: model.tags,
            owed_addons: model.default_addons,
            outputs,
            ready: Some(ready),
            closing,
        })
    }
}
