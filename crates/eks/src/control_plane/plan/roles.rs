//! From the file to the roles in the cluster's stack.

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, Fields, Input, StepId, listed};

use super::inputs::{Baseline, Inputs};
use super::stack_editor::StackEditor;
use crate::control_plane::model::cluster::{Choice, ClusterRoles, HybridIdentity, RoleSource};
use crate::control_plane::model::settings::Settings;
use crate::control_plane::planned::StackOutputs;
use crate::control_plane::template::roles::{AUTO_MODE_ROLE, FARGATE_OUTPUT};
use crate::network::{CredentialProvider, Link};
use crate::values::given;
use crate::{Context, Draft, PlannedCluster};

/// A role with the boundary that the file gives it, if it is ours and its section is declared.
fn bounded(role: RoleSource, in_file: Option<&Option<String>>) -> RoleSource {
    match (role, in_file) {
        (RoleSource::Own { .. }, Some(boundary)) => {
            RoleSource::Own { boundary: given(boundary).cloned() }
        }
        (role, _) => role,
    }
}

/// How nodes outside AWS get their role, if the cluster is to have any.
pub fn wanted_remote_identity(cx: Context, base: &Baseline) -> Option<HybridIdentity> {
    let Some(config) = &cx.cluster.config.remote_network_config else {
        return base.applied.remote_identity.clone();
    };
    let iam = config.iam.clone().unwrap_or_default();
    (!config.nodes().is_empty()).then(|| {
        match (given(&iam.role_arn), iam.provider.unwrap_or_default()) {
            (Some(arn), _) => HybridIdentity::Given(arn.clone()),
            (None, CredentialProvider::Ssm) => HybridIdentity::SystemsManager,
            (None, CredentialProvider::Ira) => HybridIdentity::RolesAnywhere {
                certificate: iam.ca_bundle_cert.clone().unwrap_or_default(),
            },
        }
    })
}

/// `settings` are the wanted ones.
pub fn wanted_roles(
    cx: Context,
    draft: &mut Draft,
    inputs: &Inputs,
    base: &Baseline,
    settings: &Settings,
) -> ClusterRoles {
    let (applied, iam) = (&base.applied, cx.cluster.config.iam.as_ref());
    let mut roles = applied.roles.clone();
    roles.service = bounded(roles.service, iam.map(|it| &it.service_role_permissions_boundary));
    let was_off = applied.choices.contains(&Choice::NoVpcResourceController);
    if let Some(is_on) =
        iam.and_then(|it| it.vpc_resource_controller_policy.or(was_off.then_some(true)))
    {
        roles.set_policy(ClusterRoles::VPC_CONTROLLER_POLICY, is_on);
    }
    // A role that cannot change is refused for that, whether or not the new one exists.
    let is_fixed = |path: &FieldPath| match path.to_string().split('.').next() {
        Some("iam") => !base.is_new,
        Some("autoModeConfig") => base.live.auto_mode.as_ref().is_some_and(|it| it.role.is_some()),
        _ => false,
    };
    for (path, arn) in inputs.missing_roles.iter().filter(|(path, _)| !is_fixed(path)) {
        let help = "Make it first, or leave the field out.";
        draft.problems.push(cx.problem(path, format!("there is no role {arn}"), help).missing(arn));
    }
    roles.fargate = wanted_fargate_role(cx, draft, roles.fargate);
    add_auto_mode_roles(cx, draft, base, settings, &mut roles);
    roles
}

fn add_auto_mode_roles(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    settings: &Settings,
    roles: &mut ClusterRoles,
) {
    let Some(config) = &cx.cluster.config.auto_mode_config else { return };
    let Some(auto_mode) = &settings.auto_mode else {
        ClusterRoles::AUTO_MODE_POLICIES.iter().for_each(|name| roles.set_policy(name, false));
        roles.auto_mode_nodes = None;
        return;
    };
    // Whoever turned it on outside the stack has seen to the policies there too.
    if base.live.auto_mode.is_none() {
        ClusterRoles::AUTO_MODE_POLICIES.iter().for_each(|name| roles.set_policy(name, true));
        roles.tags_sessions = true;
        if let RoleSource::Given(arn) = &roles.service {
            let policies = listed(ClusterRoles::AUTO_MODE_POLICIES);
            draft.notice(
                &cx.address(),
                format!(
                    "for Auto Mode, {arn} needs {policies}, and sts:TagSession in its trust policy"
                ),
            );
        }
    }
    // With no pool the role stays, since the user's own NodeClasses may name it.
    let needed = (auto_mode.role == Some(Link::own(AUTO_MODE_ROLE)))
        .then_some(RoleSource::Own { boundary: None });
    roles.auto_mode_nodes = roles
        .auto_mode_nodes
        .take()
        .or(needed)
        .map(|it| bounded(it, Some(&config.permissions_boundary_arn)));
    if roles.auto_mode_nodes.is_none() && given(&config.permissions_boundary_arn).is_some() {
        draft.notice(
            &cx.address(),
            "Auto Mode's node role is not in the cluster's stack, so its boundary is not managed",
        );
    }
}

/// eksctl keeps the role in a stack of its own when it does not hold the cluster's.
fn separate_fargate_role(cx: Context<'_>) -> Option<&String> {
    let name = format!("{}fargate", cx.cluster.stack_prefix());
    cx.live.other_stacks.iter().find(|stack| stack.name == name)?.outputs.get(FARGATE_OUTPUT)
}

/// A role of ours stays until it is pruned: profiles outside the files may run on it.
fn wanted_fargate_role(
    cx: Context,
    draft: &mut Draft,
    applied: Option<RoleSource>,
) -> Option<RoleSource> {
    let iam = cx.cluster.config.iam.as_ref();
    let named = iam
        .and_then(|it| given(&it.fargate_pod_execution_role_arn))
        .cloned()
        .map(RoleSource::Given);
    let mut profiles = cx.cluster.config.fargate_profiles.iter().flatten();
    let is_needed = profiles.any(|it| given(&it.pod_execution_role_arn).is_none());
    let boundary = iam.map(|it| &it.fargate_pod_execution_role_permissions_boundary);
    let own = RoleSource::Own { boundary: None };
    let role = match applied {
        Some(RoleSource::Given(_)) if named.is_some() => named.clone(),
        Some(RoleSource::Given(_)) if is_needed && iam.is_some() => Some(own),
        None if is_needed && separate_fargate_role(cx).is_none() => named.clone().or(Some(own)),
        applied => applied,
    };
    if role.is_none() && (named.is_some() || boundary.and_then(given).is_some()) && !is_needed {
        draft.notice(
            &cx.address(),
            "the Fargate role in `iam` comes into use with the first profile that names none",
        );
    }
    role.map(|role| bounded(role, boundary))
}

/// The role that profiles get if they name none.
pub fn fargate_role(cx: Context, roles: &ClusterRoles, outputs: &StackOutputs) -> Option<Input> {
    let named =
        cx.cluster.config.iam.as_ref().and_then(|it| given(&it.fargate_pod_execution_role_arn));
    match (named, &roles.fargate) {
        (Some(arn), _) | (None, Some(RoleSource::Given(arn))) => Some(Input::Known(arn.clone())),
        (None, Some(RoleSource::Own { .. })) => outputs.get(FARGATE_OUTPUT),
        (None, None) => separate_fargate_role(cx).cloned().map(Input::Known),
    }
}

/// The change to the Fargate role in the stack, if there is one. A new stack has nothing `applied`.
pub fn fargate_role_change(
    cx: Context,
    applied: Option<&ClusterRoles>,
    wanted: &ClusterRoles,
) -> Option<Change> {
    let (was, role) = (applied.and_then(|it| it.fargate.as_ref()), wanted.fargate.as_ref()?);
    let [before, after] = [was, Some(role)].map(|role| {
        let mut fields = Fields::default();
        let names = ["fargatePodExecutionRoleARN", "fargatePodExecutionRolePermissionsBoundary"];
        role.into_iter().for_each(|role| role.add_fields(&mut fields, names));
        fields
    });
    let action = if was.is_some() { Action::Update } else { Action::Create };
    let mut change =
        Change::new(cx.address().join("fargate-role"), action).with_fields(before.diff(&after));
    if was.is_none() && applied.is_some() {
        change = change.note("added to the cluster's stack");
    }
    (was != Some(role)).then_some(change)
}

/// Takes out the role that came with the first Fargate profile, once `after` has deleted the last.
pub fn prune_fargate_role(
    cx: Context,
    draft: &mut Draft,
    cluster: &PlannedCluster,
    after: Vec<StepId>,
) -> Option<StepId> {
    let editor = StackEditor::new(cx, cluster.updates.clone())?;
    let applied = editor.applied(draft)?;
    let mut next = applied.clone();
    next.roles.fargate.take().filter(|_| next.choices.remove(&Choice::FargateRole))?;
    let change = Change::new(cx.address().join("fargate-role"), Action::Delete);
    let shown = draft.show(change.note("no profile is left"));
    let template = editor.patched(draft, shown, &applied, &next);
    editor.update(draft, shown, "remove the Fargate role", after, &template, None)
}
