//! What an edit of the control plane means beyond its fields, and what it does outside the stack.

use std::time::Duration;

use keelctl_manifest::FieldPath;
use keelctl_plan::{Change, Fate, FieldChange, Loss, StepId, listed};

use super::settings::Views;
use crate::access::spec::AuthenticationMode;
use crate::apply::Op;
use crate::attached::plan::UNFINISHED;
use crate::control_plane::model::settings::{Endpoints, Settings};
use crate::live::eks::ControlPlane;
use crate::names;
use crate::names::tag;
use crate::network::spec::{EgressMode, given};
use crate::plan::Planner;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Whether nodes have to reach the API from a listed public address.
fn shuts_out_nodes(endpoints: &Endpoints) -> bool {
    !endpoints.private && !endpoints.limit().is_empty()
}

impl Planner<'_> {
    /// Adds to `change` the consequences of going to the `wanted` settings.
    pub fn show_risks(&mut self, views: &Views, wanted: &Settings, change: &mut Change) {
        let (live, address) = (&views.live, self.address());
        let is_narrowed = live.endpoints.is_narrowed_by(&wanted.endpoints);
        if is_narrowed && !views.is_new {
            let from = if wanted.endpoints.public { "the listed ranges" } else { "inside the VPC" };
            change.notes.push(format!(
                "endpoint access changes last; later runs reach the Kubernetes API only from {from}"
            ));
        }
        if shuts_out_nodes(&wanted.endpoints) && (is_narrowed || live.endpoints.private) {
            self.show_nodes_shut_out(views, wanted, change);
        }
        if wanted.egress != live.egress && live.egress == EgressMode::AwsManaged {
            change.notes.push("the control plane's subnets then need a route to its webhooks and identity providers; it cannot go back".to_owned());
        }
        if wanted.authentication == AuthenticationMode::Api
            && live.authentication != wanted.authentication
            && !views.is_new
        {
            change.notes.push(
                "aws-auth stops admitting anyone, as the last step; it cannot go back".to_owned(),
            );
            let (refusal, loss) = self.cost_of_api_only();
            self.draft.add_refusals(refusal);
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

    fn show_nodes_shut_out(&mut self, views: &Views, wanted: &Settings, change: &mut Change) {
        let (config, live) = (&self.cluster.config, &self.seen.live);
        let has_nodes = self.cluster.groups().next().is_some()
            || config.fargate_profiles.as_ref().is_some_and(|it| !it.is_empty())
            || wanted.auto_mode.is_some()
            || !(live.groups.is_empty() && live.stackless_groups.is_empty());
        if !has_nodes {
            return;
        }
        if views.is_new && !views.applied.site.is_given() {
            let message =
                "nodes could not join, since their addresses cannot be among these ranges";
            self.fault(
                &FieldPath::dotted("vpc.publicAccessCIDRs"),
                message,
                "Set clusterEndpoints.privateAccess: true.",
            );
            return;
        }
        change.notes.push("with privateAccess off, publicAccessCIDRs must cover the nodes' public or NAT addresses".to_owned());
        let loss = Loss::new(
            self.address().join("endpoint"),
            "the way to the API of nodes outside these ranges",
            Fate::Removed,
        );
        change.destroys.extend((!views.is_new).then_some(loss));
    }

    /// Shows the key that a live cluster is to get. It goes through the EKS API, since a key in the
    /// template would replace the control plane.
    pub fn encryption(
        &mut self,
        views: &Views,
        live: &ControlPlane,
        change: &mut Change,
    ) -> Option<Op> {
        let wanted = given(&self.cluster.config.secrets_encryption.as_ref()?.key_arn)?;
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
                return Some(Op::Encrypt { cluster: live.name.clone(), key_arn: wanted.clone() });
            }
            Some(key) if key == wanted || views.applied.birth.key_arn.as_ref() == Some(wanted) => {}
            Some(key) if wanted.contains(":alias/") => {
                self.notice(&self.address(), format!("its secrets are encrypted with {key}; keelctl cannot tell whether the alias means that key"));
            }
            Some(key) => {
                let reason = format!("EKS cannot change the encryption key from {key} to {wanted}");
                self.refuse(
                    &self.address(),
                    reason,
                    "Put the value back. KMS can rotate the key's material.",
                );
            }
        }
        None
    }

    /// Shows a change in how long logs are kept, and gives the operation that makes it.
    pub fn log_retention(&self, change: &mut Change) -> Option<Op> {
        let (days, group) =
            (self.cluster.config.cloud_watch.as_ref()?.retention(), self.seen.log_group.as_ref());
        let was_set = self
            .seen
            .live
            .control_plane
            .as_ref()
            .is_some_and(|it| it.tags.contains_key(tag::LOG_RETENTION));
        let now = group.and_then(|it| it.retention);
        match days {
            None if !was_set => return None,
            // The tag that says whose the retention is comes first and goes last.
            None if now.is_none() => change.notes.push(UNFINISHED.to_owned()),
            _ if days == now => return None,
            _ => {
                change.fields.push(FieldChange::new("clusterLogging.logRetentionInDays", now, days))
            }
        }
        let expires = |days: &u16| {
            now.is_none_or(|now| *days < now)
                && group.is_some_and(|it| it.age > DAY * u32::from(*days))
        };
        if let Some(days) = days.filter(expires) {
            let what =
                format!("logs older than {days} days in {}", names::log_group(self.cluster.name()));
            change.destroys.push(Loss::new(self.address().join("logs"), what, Fate::Removed));
        }
        Some(Op::RetainLogs { cluster: self.cluster.name().to_owned(), days })
    }

    pub fn retain_logs(&mut self, op: Option<Op>, after: Option<StepId>) {
        op.into_iter().for_each(|op| drop(self.step("set log retention", after.clone(), op)));
    }
}
