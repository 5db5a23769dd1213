//! From the files to the model of the cluster's stack.

use super::inputs::{Baseline, Inputs};
use super::roles::{wanted_remote_identity, wanted_roles};
use super::settings::{choices, wanted_settings};
use crate::control_plane::model::cluster::{Choice, ClusterModel};
use crate::network::{NetworkNeeds, wanted_vpc};
use crate::{Context, Draft};

/// What the files ask of the cluster's stack, bar the version.
pub fn wanted_model(
    cx: Context,
    draft: &mut Draft,
    inputs: &Inputs,
    base: &Baseline,
) -> ClusterModel {
    let (applied, metadata, address) = (&base.applied, &cx.cluster.config.metadata, &cx.address());
    if metadata.tags.is_none() && !applied.tags.is_empty() {
        draft.notice(
            address,
            "its tags are not in these files; left alone (`tags: {}` removes them)",
        );
    }
    if metadata.annotations.as_ref().is_some_and(|it| !it.is_empty()) {
        draft.notice(address, "its annotations are not managed: AWS has no place for them");
    }
    let settings = wanted_settings(cx, draft, base);
    let profiles = inputs.fargate_profiles.iter().map(|name| format!("Fargate profile {name}"));
    let auto_mode = base.live.auto_mode.as_ref().map(|_| "Auto Mode".to_owned());
    let needs = NetworkNeeds {
        private_workloads: profiles.chain(auto_mode).collect(),
        has_logging: !settings.logging.is_empty(),
        has_pod_identity: cx.cluster.config.uses_pod_identity(),
    };
    let mut wanted = ClusterModel {
        vpc: wanted_vpc(cx, draft, base.vpc(), &needs),
        roles: wanted_roles(cx, draft, inputs, base, &settings),
        remote_identity: wanted_remote_identity(cx, base),
        tags: metadata.tags.as_ref().unwrap_or(&applied.tags).clone(),
        choices: choices(cx, applied),
        settings,
        ..applied.clone()
    };
    if applied.roles.fargate.is_none() && wanted.roles.fargate.is_some() {
        wanted.choices.insert(Choice::FargateRole);
    }
    wanted
}
