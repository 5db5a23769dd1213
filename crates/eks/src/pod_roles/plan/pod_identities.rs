//! `iam.podIdentityAssociations`.

use keelctl_plan::{Action, Address, Change, StepId};

use crate::addon::plan::addons::IDENTITY_AGENT;
use crate::attached::apply::AttachOp;
use crate::attached::model::{Association, Meta};
use crate::attached::part::{Account, Part};
use crate::attached::plan::sources;
use crate::attached::side_stacks::Trust;
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::marks::Marks;
use crate::plan::Planner;
use crate::pod_roles::spec::PodIdentity;

impl Planner<'_> {
    fn identity_address(&self, account: &Account) -> Address {
        self.item_address("podidentity", &account.to_string())
    }

    pub fn pod_identities(&mut self, ground: &PlannedCluster) {
        let list = self.cluster.config.pod_identities();
        for spec in list.iter() {
            self.ledger.has_identities = true;
            self.pod_identity(ground, spec);
        }
        for (account, live) in &self.seen.attached.associations {
            if live.model.is_of_addon || list.iter().any(|spec| spec.account() == *account) {
                continue;
            }
            if self.prunes(&self.identity_address(account), list.is_given()) {
                let op = AttachOp::DeleteAssociation { id: live.model.id.clone() };
                self.attach(format!("delete podidentity/{account}"), [], op);
            } else {
                self.ledger.uses([&live.model.settings.role]);
                self.ledger.has_identities = true;
            }
        }
    }

    /// The step that installs the agent, if this plan has one. Without an agent the plan is refused.
    pub fn need_agent(&mut self, ground: &PlannedCluster, address: &Address) -> Option<StepId> {
        let is_declared = self.cluster.config.addons().iter().any(|it| it.name() == IDENTITY_AGENT);
        if !(is_declared
            || ground.is_auto_mode
            || self.seen.live.addons.contains_key(IDENTITY_AGENT))
        {
            let reason = "pod identity needs its agent, and the cluster has none";
            self.refuse(address, reason, format!("Add {IDENTITY_AGENT} to `addons`."));
        }
        self.ledger.addons.get(IDENTITY_AGENT).cloned()
    }

    fn pod_identity(&mut self, ground: &PlannedCluster, spec: &PodIdentity) -> Option<()> {
        let account = spec.account();
        let address = self.identity_address(&account);
        let live = self.seen.attached.associations.get(&account);
        if live.is_some_and(|live| live.model.is_of_addon) {
            let hint = "Move it to that add-on's podIdentityAssociations.";
            self.refuse(&address, "an add-on holds this service account's pod identity", hint);
            return None;
        }
        let holder = (Part::PodIdentityRole(account.clone()), Trust::PODS);
        let role = self.service_role(ground, holder, &spec.role(), spec.tags.as_ref())?;
        self.ledger.uses([&role]);
        let has_object = self
            .cluster
            .config
            .service_accounts()
            .iter()
            .any(|it| it.account() == account && it.role_only != Some(true));
        if spec.create_service_account == Some(true) && !has_object {
            self.account_object(
                ground,
                (&address.join("serviceaccount"), account.clone()),
                Meta::default(),
                None,
                true,
            );
        }

        let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
        let now = live.map(|live| &live.model.settings);
        let owned = |text| filled(text).map(str::to_owned);
        let omits_now = now.and_then(|now| now.omits_session_tags.then_some(true));
        let settings = Association {
            target_role: marks.choose(
                "targetRoleARN",
                owned(&spec.target_role_arn),
                now.and_then(|it| it.target_role.clone()),
            ),
            omits_session_tags: marks.choose(
                "disableSessionTags",
                spec.disable_session_tags,
                omits_now,
            ) == Some(true),
            policy: marks.choose(
                "policy",
                owned(&spec.policy),
                now.and_then(|it| it.policy.clone()),
            ),
            role,
        };
        let after: Vec<_> = ground.ready.iter().cloned().chain(sources([&settings.role])).collect();
        match live {
            None => {
                self.need_agent(ground, &address);
                let change =
                    Change::new(address, Action::Create).with_fields(settings.fields().added());
                let tags = self.new_object(change, &mut marks, spec.tags.as_ref());
                let op = AttachOp::CreateAssociation { account: account.clone(), settings, tags };
                let step = self.attach(format!("create podidentity/{account}"), after, op);
                self.ledger.identities.insert(account, step);
            }
            Some(live) => {
                let fields = live.model.settings.fields().diff(&settings.fields());
                let (id, was) = (live.model.id.clone(), live.model.settings.clone());
                let op = AttachOp::UpdateAssociation { id, was, settings };
                self.edit_object(
                    (&address, live),
                    (&mut marks, spec.tags.as_ref()),
                    fields,
                    |planner, begun| {
                        let after = after.into_iter().chain(begun);
                        Some(planner.attach(format!("update podidentity/{account}"), after, op))
                    },
                );
            }
        }
        Some(())
    }
}
