//! `iam.serviceAccounts`: each one's role, and its object in the cluster.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Address, Change, Input, StepId};

use crate::attached::apply_inside::InsideOp;
use crate::attached::model::{Meta, ROLE_ANNOTATION, shown};
use crate::attached::observe_inside::LiveAccount;
use crate::attached::part::{Account, Part};
use crate::attached::plan::sources;
use crate::attached::side_stack::Job;
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::plan::Planner;
use crate::pod_roles::spec::ServiceAccount;

impl Planner<'_> {
    fn account_address(&self, account: &Account) -> Address {
        self.item_address("serviceaccount", &account.to_string())
    }

    pub fn service_accounts(&mut self, ground: &PlannedCluster) {
        let config = &self.cluster.config;
        for spec in config.service_accounts().iter() {
            self.service_account(ground, spec, Vec::new());
        }
    }

    /// Whether the files give an account a pod identity, and no longer a role for the OIDC provider.
    pub fn has_moved(&self, account: &Account) -> bool {
        let config = &self.cluster.config;
        config.pod_identities().iter().any(|it| it.account() == *account)
            && config.service_accounts().iter().all(|it| it.account() != *account)
    }

    /// The objects that name a role, and that the files do not describe.
    pub fn undeclared_accounts(&mut self, ground: &PlannedCluster) {
        let config = &self.cluster.config;
        let mut declared: BTreeSet<_> =
            config.service_accounts().iter().map(ServiceAccount::account).collect();
        declared.insert(Account::of_cni());
        if config.karpenter.is_some() || self.stack_of(&Part::Karpenter).is_some() {
            declared.insert(Account::of_karpenter());
        }
        for (account, live) in self.inside().into_iter().flat_map(|inside| &inside.accounts) {
            let Some(role) = live.meta.annotations.get(ROLE_ANNOTATION) else { continue };
            let mut specs = config.service_accounts().iter();
            if specs.any(|it| it.account() == *account && it.role_only != Some(true)) {
                continue;
            }
            let is_karpenters = config.karpenter.is_some() && *account == Account::of_karpenter();
            let has_moved = self.has_moved(account) && !is_karpenters;
            let is_declared = declared.contains(account) && !has_moved;
            let is_ours = live.is_made_by_tool() || !live.ours.is_empty();
            let address = self.account_address(account);
            let has_list = has_moved || config.service_accounts().is_given();
            if is_ours && !is_declared && self.prunes(&address, has_list) {
                self.prune_account(ground, (account, live), has_moved);
                continue;
            }
            let has_own_role = self.stack_of(&Part::ServiceAccountRole(account.clone())).is_some();
            if has_own_role && !is_ours && !is_declared {
                self.notice(
                    &address,
                    "not in these files; left alone with its role, since something else made the object",
                );
            }
            self.ledger.roles_in_use.insert(role.clone());
        }
    }

    fn prune_account(
        &mut self,
        ground: &PlannedCluster,
        (account, live): (&Account, &LiveAccount),
        has_moved: bool,
    ) {
        let address = self.account_address(account);
        let (note, op) = match (has_moved, live.is_made_by_tool()) {
            (true, _) => (
                Some(
                    "the object stays for its pod identity, which pods get when they are made again",
                ),
                InsideOp::ReleaseAccount(account.clone()),
            ),
            (false, false) => (
                Some("the object stays, without what keelctl set"),
                InsideOp::ReleaseAccount(account.clone()),
            ),
            (false, true) => (None, InsideOp::DeleteAccount(account.clone())),
        };
        note.into_iter().for_each(|note| self.draft.note(&address, note.to_owned()));
        let identity = self.ledger.identities.get(account).cloned();
        self.inside_step(ground, (&address, "delete"), identity, op);
    }

    /// `after` is what its role waits for.
    pub fn service_account(
        &mut self,
        ground: &PlannedCluster,
        spec: &ServiceAccount,
        after: Vec<StepId>,
    ) -> Option<()> {
        let (account, role) = (spec.account(), spec.role());
        let (address, part) =
            (self.account_address(&account), Part::ServiceAccountRole(account.clone()));
        let had_role = self.stack_of(&part).is_some();
        let role = match role.own {
            Some(arn) => self.need_issuer(&address).map(|_| Input::Known(arn.to_owned()))?,
            None => {
                let pattern = filled(&spec.subject_pattern);
                let subject = format!("{}:{}", account.namespace, pattern.unwrap_or(&account.name));
                let job = self.oidc_role_job(part, &role, [subject].into(), pattern.is_some())?;
                self.role_stack(
                    ground,
                    Job { tags: spec.tags.clone().unwrap_or_default(), after, ..job },
                )?
            }
        };
        self.ledger.uses([&role]);
        let meta = Meta {
            labels: spec.metadata.labels.clone().unwrap_or_default(),
            annotations: spec.metadata.annotations.clone().unwrap_or_default(),
        };
        if spec.role_only != Some(true) {
            self.account_object(ground, (&address, account), meta, Some(role), had_role);
        } else if meta != Meta::default() {
            self.notice(&address, "has roleOnly, so its labels and annotations are not applied");
        }
        if spec.role().own.is_some() && spec.tags.as_ref().is_some_and(|tags| !tags.is_empty()) {
            self.notice(&address, "uses a role of yours, so its tags are not applied");
        }
        Some(())
    }

    /// Makes or edits the object. With `is_claimed`, one that someone else made needs no `--adopt`.
    pub fn account_object(
        &mut self,
        ground: &PlannedCluster,
        (address, account): (&Address, Account),
        meta: Meta,
        role: Option<Input>,
        is_claimed: bool,
    ) {
        let mut wanted = meta.clone();
        wanted
            .annotations
            .extend(role.iter().map(|role| (ROLE_ANNOTATION.to_owned(), shown(role).to_owned())));
        let after: Vec<_> = sources(&role).collect();
        if self.inside_error().is_some() && after.is_empty() && !self.is_changed(address) {
            return self.not_checked(address);
        }
        let live = self.inside().and_then(|inside| inside.accounts.get(&account));
        let change = match live {
            None => {
                Change::new(address.clone(), Action::Create).with_fields(wanted.fields().added())
            }
            Some(LiveAccount { meta: now, ours }) => {
                let mut fields = now.fields().diff(&wanted.fields());
                fields.retain(|field| {
                    !field.after.is_null() || (role.is_some() && ours.contains(&field.path))
                });
                if fields.is_empty() {
                    return;
                }
                let note = "pods get a new role only when they are made again";
                let is_new_role = fields.iter().any(|field| field.path.ends_with(ROLE_ANNOTATION));
                let change = Change::new(address.clone(), Action::Update).with_fields(fields);
                if is_new_role { change.note(note) } else { change }
            }
        };
        let is_foreign = live.is_some_and(|live| !live.is_made_by_tool() && live.ours.is_empty());
        if is_foreign && !is_claimed && !self.options.adopt {
            let reason = "the service account exists, and neither keelctl nor eksctl made it";
            return self.refuse(address, reason, "Set roleOnly: true to leave the object alone, or let keelctl annotate it with --adopt.");
        }
        self.change(change);
        self.inside_step(
            ground,
            (address, "write"),
            after,
            InsideOp::PutAccount { account, meta, role },
        );
    }

    /// Whether the plan so far creates or replaces anything under `address`.
    fn is_changed(&self, address: &Address) -> bool {
        let mut changes = self.draft.section().changes.iter();
        changes.any(|it| it.action != Action::Update && it.address.relative_to(address).is_some())
    }
}
