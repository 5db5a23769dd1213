//! `identityProviders`. EKS gives a cluster one, and changes nothing of it but its tags.

use keelctl_plan::{Action, Change, Fate, Loss, StepId};

use crate::access::apply::op::AccessOp;
use crate::access::model::Provider;
use crate::access::spec::{IdentityProvider, Protocol};
use crate::item::list::filled;
use crate::item::object::{EksObject, EksObjects};
use crate::item::plan::{ObjectEdit, prune, show_new_object};
use crate::marks::Marks;
use crate::{Draft, ItemContext};

const KIND: &str = "identityprovider";

pub fn plan(cx: ItemContext, draft: &mut Draft, live: &EksObjects<Provider>) {
    let list = cx.cluster.config.identity_providers();
    let mut after: Vec<_> = cx.planned.ready.iter().cloned().collect();
    for (name, live) in live.iter().filter(|(name, _)| list.iter().all(|it| it.name != **name)) {
        let address = cx.item_address(KIND, name);
        if live.status == "DELETING" {
            after.push(draft.item_wait(&address, AccessOp::AwaitProvider(name.clone())));
        } else if let Some(change) = prune(cx, draft, &address, list.is_given()) {
            let (change, op) = (draft.show(change), AccessOp::DisassociateProvider(name.clone()));
            after = vec![draft.item_step(change, "delete", after, op)];
        } else if list.iter().next().is_some() {
            let reason =
                "it stands in the way of the one in the files, since EKS gives a cluster only one";
            draft.refuse(&address, reason, "Remove it with --prune.");
        }
    }
    if let Some(spec) = list.iter().next() {
        declared(cx, draft, spec, live.get(&spec.name).filter(|it| it.status != "DELETING"), after);
    }
}

fn declared(
    cx: ItemContext,
    draft: &mut Draft,
    spec: &IdentityProvider,
    live: Option<&EksObject<Provider>>,
    mut after: Vec<StepId>,
) {
    let Protocol::Oidc = spec.protocol;
    let (name, address) = (spec.name.clone(), cx.item_address(KIND, &spec.name));
    let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
    let now = live.map(|live| live.model.clone()).unwrap_or_default();
    let claims = spec.required_claims.clone().unwrap_or_default();
    let required_claims = marks.choose_each("requiredClaims", &claims, &now.required_claims);
    let mut choose = |field, wanted, live: &Option<String>| {
        marks.choose(field, filled(wanted).map(str::to_owned), live.clone())
    };
    let provider = Provider {
        issuer_url: spec.issuer_url.clone(),
        client_id: spec.client_id.clone(),
        username_claim: choose("usernameClaim", &spec.username_claim, &now.username_claim),
        username_prefix: choose("usernamePrefix", &spec.username_prefix, &now.username_prefix),
        groups_claim: choose("groupsClaim", &spec.groups_claim, &now.groups_claim),
        groups_prefix: choose("groupsPrefix", &spec.groups_prefix, &now.groups_prefix),
        required_claims,
    };
    let change = match live {
        None => Change::new(address, Action::Create).with_fields(provider.fields().added()),
        Some(live) if now == provider => {
            ObjectEdit { address: &address, live, marks, tags: spec.tags.as_ref() }.retag(draft);
            if live.status == "CREATING" {
                draft.item_wait(&address, AccessOp::AwaitProvider(name));
            }
            return;
        }
        Some(_) => {
            let fields = now.fields().diff(&provider.fields());
            let mut change = Change::new(address.clone(), Action::Replace).with_fields(fields);
            change.destroys.push(Loss::new(address, "identity provider", Fate::Replaced));
            change.note("its users are shut out until EKS has removed it and added it again")
        }
    };
    let (change, tags) = show_new_object(draft, change, &mut marks, spec.tags.as_ref());
    if live.is_some() {
        let op = AccessOp::DisassociateProvider(name.clone());
        after = vec![draft.item_step(change, "delete", after, op)];
    }
    draft.item_step(change, "create", after, AccessOp::AssociateProvider { name, provider, tags });
}
