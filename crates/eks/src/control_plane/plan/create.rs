//! Planning a new cluster.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Change, Input};
use keelctl_stack::{DeployPath, LiveResource, LiveStack, Tags};

use super::defaults::{default_cluster, new_service_cidr, new_version};
use super::inputs::Inputs;
use super::migration::note_missing_public_addresses;
use super::resolve::wanted_model;
use super::risks::{log_retention, show_risks};
use super::roles::{fargate_role, fargate_role_change};
use crate::control_plane::model::settings::{Endpoints, Setting};
use crate::control_plane::planned::{ControlPlaneUpdates, StackOutputs};
use crate::control_plane::template::cluster::{
    AUTHORITY_OUTPUT, ENDPOINT_OUTPUT, IPV6_SERVICES_OUTPUT,
};
use crate::live::catalog::Support;
use crate::network::new_layout;
use crate::stacks::retagged;
use crate::template::CONTROL_PLANE;
use crate::{Context, Draft, PlannedCluster, names};

/// Plans the cluster's stack where there is none, or only one that failed.
pub fn create_cluster(cx: Context, draft: &mut Draft, inputs: &Inputs) -> Option<PlannedCluster> {
    let (name, address) = (cx.name(), cx.address());
    let failed =
        cx.live.stack.as_ref().filter(|stack| DeployPath::of(Some(stack)) == DeployPath::Recreate);
    if cx.live.control_plane.is_some() {
        refuse_to_replace(cx, draft, failed);
        return None;
    }
    let base = default_cluster(cx, draft, inputs)?;
    let mut model = wanted_model(cx, draft, inputs, &base);
    model.version = new_version(cx, draft, model.settings.support)?;
    model.create_only.service_cidr = new_service_cidr(cx, draft, &base, &model.settings.remote);
    let layout = new_layout(cx, draft, &model.vpc);

    let mut change =
        Change::new(address.clone(), Action::Create).with_fields(model.new_fields(&base.live));
    show_risks(cx, draft, inputs, &base, &model.settings, &mut change);
    let retention = log_retention(cx, inputs.log_group, &mut change);
    // Like eksctl, so that a caller outside the new VPC can set the cluster up.
    let mut closing = Vec::new();
    let in_file = cx.cluster.config.vpc.as_ref().and_then(|it| it.cluster_endpoints?.public_access);
    if model.vpc.is_fully_private && in_file.is_none() {
        let open = Endpoints::new(true, true, BTreeSet::new());
        closing.push(Setting::Endpoints(std::mem::replace(&mut model.settings.endpoints, open)));
        change = change.note("its public endpoint is on until all else is made");
    }
    // CloudFormation could not roll back a failed creation of a protected cluster.
    if std::mem::take(&mut model.settings.is_protected) {
        closing.push(Setting::Protection(true));
    }
    if cx.catalog.versions.get(&model.version) == Some(&Support::Extended) {
        change = change.note(format!("{} is in extended support, which costs more", model.version));
    }
    if let Some(stack) = failed {
        change.notes.push(format!(
            "stack {} is {}: it is deleted and made again",
            stack.name, stack.status
        ));
        change.destroys.extend(cx.remains_of(stack).iter().filter_map(|it| it.loss(&stack.name)));
    }
    let is_given = model.vpc.exports.is_given();
    let mut vpc =
        Change::new(address.join("vpc"), Action::Create).with_fields(model.vpc.fields().added());
    if is_given {
        vpc = vpc.note("the VPC is yours: only security groups and any endpoints are put in it");
    }
    let (vpc, shown) = (draft.show(vpc), draft.show(change));
    let fargate = fargate_role_change(cx, None, &model.roles).map(|it| draft.show(it));
    note_missing_public_addresses(cx, draft, &base);

    let after = failed.map(|stack| {
        draft.delete_failed_stack(shown, "delete the failed stack", [], stack, cx.remains_of(stack))
    });
    let mut tags = retagged(names::cluster_stack_tags(name), &Tags::new(), &model.tags);
    let has_oidc = cx.cluster.config.with_oidc() == Some(true);
    tags.insert(names::tag::OIDC.to_owned(), has_oidc.to_string());
    tags.insert(names::tag::INSTALLS.to_owned(), names::tag::MARK.to_owned());
    let title = if is_given { "create control plane" } else { "create VPC and control plane" };
    let ready =
        draft.create_stack(shown, title, after, &names::cluster_stack(name), model.render(), tags);
    fargate.into_iter().chain([vpc]).for_each(|it| draft.also_serves(&ready, it));
    if let Some(op) = retention {
        draft.step(shown, "set log retention", [ready.clone()], op.on(name));
    }

    let outputs = StackOutputs { step: Some(ready.clone()), ..StackOutputs::default() };
    let services = model.create_only.service_cidr.map(|cidr| Input::Known(cidr.to_string()));
    Some(PlannedCluster {
        layout,
        version: model.version,
        goal: model.version,
        is_version_named: false,
        endpoint: outputs.get(ENDPOINT_OUTPUT)?,
        authority: outputs.get(AUTHORITY_OUTPUT)?,
        service_cidr: services.or(outputs.get(IPV6_SERVICES_OUTPUT))?,
        authentication: model.settings.authentication,
        is_fully_private: model.vpc.is_fully_private,
        is_auto_mode: model.settings.auto_mode.is_some(),
        fargate_role: fargate_role(cx, &model.roles, &outputs),
        lacks_way_out: !model.vpc.is_fully_private && model.vpc.has_nat_disabled(),
        tags: model.tags,
        owed_addons: model.default_addons,
        addons_ahead: BTreeMap::new(),
        outputs,
        ready: Some(ready),
        closing,
        updates: ControlPlaneUpdates { change: Some(shown), ..ControlPlaneUpdates::default() },
    })
}

fn refuse_to_replace(cx: Context, draft: &mut Draft, failed: Option<&LiveStack>) {
    let is_control_plane = |it: &LiveResource| it.logical_id == CONTROL_PLANE && it.exists();
    let (reason, hint) = match failed.filter(|it| cx.remains_of(it).iter().any(is_control_plane)) {
        Some(LiveStack { name, status, .. }) => (
            format!(
                "stack {name} is {status}, and making it again would replace the control plane"
            ),
            "If the cluster is meant to go, run `keelctl destroy` first.",
        ),
        None => (
            format!(
                "an EKS cluster named {} exists, but no stack of eksctl or keelctl holds it",
                cx.name()
            ),
            "Delete the stack of that name, which holds nothing of it. Then `keelctl export` and `apply --adopt` take it over.",
        ),
    };
    draft.refuse(&cx.address(), reason, hint);
}
