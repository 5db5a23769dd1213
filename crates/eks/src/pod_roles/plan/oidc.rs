//! `iam.withOIDC`.

use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, listed};
use keelctl_stack::LiveStack;

use crate::attached::apply::AttachOp;
use crate::attached::part::Part;
use crate::control_plane::planned::PlannedCluster;
use crate::names;
use crate::plan::Planner;
use crate::pod_roles::apply::ISSUER_OUTPUT;

impl Planner<'_> {
    fn oidc_address(&self) -> Address {
        self.address().join("oidc")
    }

    /// Whether this plan is asked to remove the provider.
    pub fn drops_oidc(&self) -> bool {
        self.cluster.config.with_oidc() == Some(false) && self.options.prune
    }

    pub fn oidc(&mut self, ground: &PlannedCluster) {
        let wanted = self.cluster.config.with_oidc();
        self.ledger.issuer = match &self.seen.attached.oidc {
            Some(_) if self.drops_oidc() => None,
            Some(live) => Some(Input::Known(live.issuer.clone())),
            None if wanted == Some(true) => {
                self.change(
                    Change::new(self.oidc_address(), Action::Create)
                        .note("IAM trusts the cluster's tokens"),
                );
                let tags = names::ownership_tags(self.cluster.name(), []);
                let step = self.attach(
                    "create OIDC provider".to_owned(),
                    ground.ready.clone(),
                    AttachOp::CreateOidc { tags },
                );
                Some(Input::Output { step, name: ISSUER_OUTPUT.to_owned() })
            }
            None => None,
        };
    }

    /// The issuer, for the item at `address`. Without a provider the plan is refused.
    pub fn need_issuer(&mut self, address: &Address) -> Option<Input> {
        if self.ledger.issuer.is_none() {
            let reason = "it assumes its role through the IAM OIDC provider, and the cluster would have none";
            self.refuse(address, reason, "Set iam.withOIDC: true.");
        }
        self.ledger.issuer.clone()
    }

    /// Roles that keelctl cannot see may trust the provider, so `withOIDC: false` alone removes nothing.
    pub fn drop_oidc(&mut self) {
        let (seen, cluster, address) = (self.seen, self.cluster.name(), self.oidc_address());
        let Some(live) =
            seen.attached.oidc.as_ref().filter(|_| self.cluster.config.with_oidc() == Some(false))
        else {
            return;
        };
        if !self.options.prune {
            return self.notice(
                &address,
                "exists although iam.withOIDC is false; left alone (--prune removes it)",
            );
        }
        // A role that eksctl moved to pod identity keeps its stack, and is assumed the new way.
        let was_moved = |stack: &LiveStack, part: &Part| {
            matches!(part, Part::ServiceAccountRole(account)
                if self.has_moved(account) && Part::PodIdentityRole(account.clone()).is_in(stack, cluster))
        };
        let stacks = seen.live.other_stacks.iter();
        let parts =
            stacks.filter_map(|it| Part::of(it, cluster).filter(|part| !was_moved(it, part)));
        let trusting =
            parts.filter(|part| matches!(part, Part::ServiceAccountRole(_) | Part::AddonRole(_)));
        let staying: Vec<_> =
            trusting.map(|part| part.address(cluster)).filter(|it| !self.deletes(it)).collect();
        if !staying.is_empty() {
            let reason = format!("it is still needed by {}", listed(staying));
            return self.refuse(&address, reason, "Remove those first, or leave iam.withOIDC on.");
        }
        let mut change = Change::new(address.clone(), Action::Delete)
            .note("no role that trusts it can be assumed any more");
        change.destroys.push(Loss::new(address, "IAM OIDC provider", Fate::Removed));
        self.change(change);
        let after = self.draft.all_steps();
        self.attach(
            "delete OIDC provider".to_owned(),
            after,
            AttachOp::DeleteOidc { arn: live.arn.clone() },
        );
    }
}
