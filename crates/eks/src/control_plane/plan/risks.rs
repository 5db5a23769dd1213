//! What an edit of the control plane means beyond its fields, and what it does outside the stack.

use std::time::Duration;

use keelctl_plan::{Change, Fate, FieldChange, Loss, listed};

use super::inputs::{Baseline, Inputs};
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::control_plane::model::settings::{Endpoints, Settings};
use crate::control_plane::observe::logs::LogGroup;
use crate::control_plane::spec::AuthenticationMode;
use crate::marks::UNFINISHED;
use crate::names::tag;
use crate::network::EgressMode;
use crate::values::given;
use crate::{Context, ControlPlane, Draft, names};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Whether nodes have to reach the API from a listed public address.
fn shuts_out_nodes(endpoints: &Endpoints) -> bool {
    !endpoints.private && !endpoints.limit().is_empty()
}

/// Adds to `change` the consequences of going to the `wanted` settings.
pub fn show_risks(
    cx: Context,
    draft: &mut Draft,
    inputs: &Inputs,
    base: &Baseline,
    wanted: &Settings,
    change: &mut Change,
) {
    let (live, address) = (&base.live, cx.address());
    let is_narrowed = live.endpoints.is_narrowed_by(&wanted.endpoints);
    if is_narrowed && !base.is_new {
        let from = if wanted.endpoints.public { "the listed ranges" } else { "inside the VPC" };
        change.notes.push(format!(
            "endpoint access changes last; later runs reach the Kubernetes API only from {from}"
        ));
    }
    if shuts_out_nodes(&wanted.endpoints) && (is_narrowed || live.endpoints.private) {
        show_nodes_shut_out(cx, draft, base, wanted, change);
    }
    if wanted.egress != live.egress && live.egress == EgressMode::AwsManaged {
        change.notes.push("the control plane's subnets then need a route to its webhooks and identity providers; it cannot go back".to_owned());
    }
    if wanted.authentication == AuthenticationMode::Api
        && live.authentication != wanted.authentication
        && !base.is_new
    {
        change.notes.push(
            "aws-auth stops admitting anyone, as the last step; it cannot go back".to_owned(),
        );
        let (refusal, loss) = inputs.api_only.clone();
        draft.add_refusals(refusal);
        change.destroys.extend(loss);
    }
    match (&live.auto_mode, &wanted.auto_mode) {
        (Some(_), None) => {
            change.destroys.push(Loss::new(
                address.join("auto-mode"),
                "Auto Mode's nodes and load balancers",
                Fate::Removed,
            ));
        }
        (Some(now), Some(next)) if !now.pools.is_subset(&next.pools) => {
            let pools = listed(now.pools.difference(&next.pools).map(keelctl_plan::word));
            let what = format!("the nodes of {pools}, which EKS drains and deletes");
            change.destroys.push(Loss::new(address.join("auto-mode"), what, Fate::Removed));
        }
        _ => {}
    }
    let is_covered = |net: &ipnet::IpNet| wanted.remote.nodes.iter().any(|it| it.contains(net));
    let lost: Vec<_> = live.remote.nodes.iter().filter(|net| !is_covered(net)).collect();
    if !lost.is_empty() {
        let what = format!("the way to the control plane of remote nodes in {}", listed(lost));
        change.destroys.push(Loss::new(address.join("remote-nodes"), what, Fate::Removed));
    }
}

fn show_nodes_shut_out(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    wanted: &Settings,
    change: &mut Change,
) {
    let (config, live) = (&cx.cluster.config, cx.live);
    let has_nodes = cx.cluster.groups().next().is_some()
        || config.fargate_profiles.as_ref().is_some_and(|it| !it.is_empty())
        || wanted.auto_mode.is_some()
        || !(live.groups.is_empty() && live.stackless_groups.is_empty());
    if !has_nodes {
        return;
    }
    if base.is_new && !base.applied.vpc.exports.is_given() {
        let message = "nodes could not join, since their addresses cannot be among these ranges";
        draft.reject(
            cx,
            "vpc.publicAccessCIDRs",
            message,
            "Set clusterEndpoints.privateAccess: true.",
        );
        return;
    }
    change.notes.push(
        "with privateAccess off, publicAccessCIDRs must cover the nodes' public or NAT addresses"
            .to_owned(),
    );
    let loss = Loss::new(
        cx.address().join("endpoint"),
        "the way to the API of nodes outside these ranges",
        Fate::Removed,
    );
    change.destroys.extend((!base.is_new).then_some(loss));
}

/// Shows the key that a live cluster is to get. It goes through the EKS API, since a key in the
/// template would replace the control plane.
pub fn encryption(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    live: &ControlPlane,
    change: &mut Change,
) -> Option<ControlPlaneOp> {
    let wanted = given(&cx.cluster.config.secrets_encryption.as_ref()?.key_arn)?;
    match &live.key_arn {
        None => {
            change.fields.push(FieldChange::new(
                "secretsEncryption.keyARN",
                None::<String>,
                wanted.as_str(),
            ));
            change.notes.push(
                "encryption cannot be turned off again, and the cluster is lost with its key"
                    .to_owned(),
            );
            return Some(ControlPlaneOp::Encrypt { key_arn: wanted.clone() });
        }
        Some(key) if key == wanted || base.applied.create_only.key_arn.as_ref() == Some(wanted) => {
        }
        Some(key) if wanted.contains(":alias/") => {
            draft.notice(&cx.address(), format!("its secrets are encrypted with {key}; keelctl cannot tell whether the alias means that key"));
        }
        Some(key) => {
            let reason = format!("EKS cannot change the encryption key from {key} to {wanted}");
            draft.refuse(
                &cx.address(),
                reason,
                "Put the value back. KMS can rotate the key's material.",
            );
        }
    }
    None
}

/// Shows a change in how long logs are kept, and gives the operation that makes it.
pub fn log_retention(
    cx: Context,
    group: Option<&LogGroup>,
    change: &mut Change,
) -> Option<ControlPlaneOp> {
    let days = cx.cluster.config.cloud_watch.as_ref()?.retention();
    let was_set =
        cx.live.control_plane.as_ref().is_some_and(|it| it.tags.contains_key(tag::LOG_RETENTION));
    let now = group.and_then(|it| it.retention);
    match days {
        None if !was_set => return None,
        // The tag that says whose the retention is comes first and goes last.
        None if now.is_none() => change.notes.push(UNFINISHED.to_owned()),
        _ if days == now => return None,
        _ => change.fields.push(FieldChange::new("clusterLogging.logRetentionInDays", now, days)),
    }
    let expires = |days: &u16| {
        now.is_none_or(|now| *days < now) && group.is_some_and(|it| it.age > DAY * u32::from(*days))
    };
    if let Some(days) = days.filter(expires) {
        let what = format!("logs older than {days} days in {}", names::log_group(cx.name()));
        change.destroys.push(Loss::new(cx.address().join("logs"), what, Fate::Removed));
    }
    Some(ControlPlaneOp::RetainLogs { days })
}
