//! `identityProviders`. EKS gives a cluster one, and changes nothing of it but its tags.

use keelctl_plan::{Action, Change, Fate, Loss, StepId};

use crate::access::spec::{IdentityProvider, Protocol};
use crate::attached::apply::AttachOp;
use crate::attached::model::Provider;
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::marks::Marks;
use crate::plan::Planner;

const KIND: &str = "identityprovider";

impl Planner<'_> {
    pub fn identity_providers(&mut self, ground: &PlannedCluster) {
        let list = self.cluster.config.identity_providers();
        let mut after: Vec<_> = ground.ready.iter().cloned().collect();
        for (name, live) in &self.seen.attached.providers {
            let address = self.item_address(KIND, name);
            if list.iter().any(|spec| spec.name == *name) {
                continue;
            } else if live.status == "DELETING" {
                after.push(self.attach(
                    format!("wait for {KIND}/{name}"),
                    [],
                    AttachOp::AwaitProvider { name: name.clone() },
                ));
            } else if self.prunes(&address, list.is_given()) {
                after = vec![self.disassociate(name, after)];
            } else if list.iter().next().is_some() {
                let reason = "it stands in the way of the one in the files, since EKS gives a cluster only one";
                self.refuse(&address, reason, "Remove it with --prune.");
            }
        }
        if let Some(spec) = list.iter().next() {
            self.identity_provider(spec, after);
        }
    }

    fn disassociate(&mut self, name: &str, after: Vec<StepId>) -> StepId {
        self.attach(
            format!("delete {KIND}/{name}"),
            after,
            AttachOp::DisassociateProvider { name: name.to_owned() },
        )
    }

    fn identity_provider(&mut self, spec: &IdentityProvider, mut after: Vec<StepId>) {
        let Protocol::Oidc = spec.protocol;
        let (name, address) = (&spec.name, self.item_address(KIND, &spec.name));
        let live = self.seen.attached.providers.get(name).filter(|live| live.status != "DELETING");
        let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
        let now = live.map(|live| live.model.clone()).unwrap_or_default();
        let mut choose =
            |field, wanted, live| marks.choose(field, filled(wanted).map(str::to_owned), live);
        let provider = Provider {
            issuer_url: spec.issuer_url.clone(),
            client_id: spec.client_id.clone(),
            username_claim: choose(
                "usernameClaim",
                &spec.username_claim,
                now.username_claim.clone(),
            ),
            username_prefix: choose(
                "usernamePrefix",
                &spec.username_prefix,
                now.username_prefix.clone(),
            ),
            groups_claim: choose("groupsClaim", &spec.groups_claim, now.groups_claim.clone()),
            groups_prefix: choose("groupsPrefix", &spec.groups_prefix, now.groups_prefix.clone()),
            required_claims: marks.choose_each(
                "requiredClaims",
                &spec.required_claims.clone().unwrap_or_default(),
                &now.required_claims,
            ),
        };
        let change = match live {
            None => Change::new(address, Action::Create).with_fields(provider.fields().added()),
            Some(live) if now == provider => {
                self.retag_object((&address, live), (&mut marks, spec.tags.as_ref()));
                if live.status == "CREATING" {
                    self.attach(
                        format!("wait for {KIND}/{name}"),
                        [],
                        AttachOp::AwaitProvider { name: name.clone() },
                    );
                }
                return;
            }
            Some(_) => {
                after = vec![self.disassociate(name, after)];
                let mut change = Change::new(address.clone(), Action::Replace)
                    .with_fields(now.fields().diff(&provider.fields()));
                change.destroys.push(Loss::new(address, "identity provider", Fate::Replaced));
                change.note("its users are shut out until EKS has removed it and added it again")
            }
        };
        let tags = self.new_object(change, &mut marks, spec.tags.as_ref());
        self.attach(
            format!("create {KIND}/{name}"),
            after,
            AttachOp::AssociateProvider { name: name.clone(), provider, tags },
        );
    }
}
