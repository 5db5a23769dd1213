//! `capabilities`: each one's role, its stack, and more policies for the entry that EKS makes.

use std::collections::BTreeMap;

use keelctl_plan::{Action, Address, Change, Input, StepId, listed};

use super::spec::Capability;
use crate::access::apply::PutEntry;
use crate::access::model::{Entry, scopes};
use crate::access::plan::entries::put_over;
use crate::attached::apply::AttachOp;
use crate::attached::observe::Object;
use crate::attached::part::Part;
use crate::attached::plan::{edit_of, sources};
use crate::attached::side_stack::{Job, PENDING_ROLE};
use crate::attached::side_stacks::{Argo, CapabilitySettings, CapabilityStack, Trust};
use crate::control_plane::planned::PlannedCluster;
use crate::marks::Marks;
use crate::plan::Planner;

impl Planner<'_> {
    pub fn capabilities(&mut self, ground: &PlannedCluster) {
        let list = self.cluster.config.capabilities();
        for spec in list.iter() {
            self.capability(ground, spec);
        }
        for (name, live) in self
            .seen
            .attached
            .capabilities
            .iter()
            .filter(|(name, _)| list.iter().all(|it| it.name != **name))
        {
            let has_stack = self.stack_of(&Part::Capability(name.clone())).is_some();
            if !has_stack {
                self.notice(
                    &self.item_address("capability", name),
                    "made by neither eksctl nor keelctl; left alone",
                );
            }
            if !(has_stack && list.is_given() && self.options.prune) {
                self.ledger.roles_in_use.extend(live.model.role.clone());
            }
        }
    }

    fn capability(&mut self, ground: &PlannedCluster, spec: &Capability) -> Option<()> {
        let (part, address) =
            (Part::Capability(spec.name.clone()), self.item_address("capability", &spec.name));
        let live = self.seen.attached.capabilities.get(&spec.name);
        if !ground.authentication.has_access_entries() {
            let hint = "Set accessConfig.authenticationMode to API_AND_CONFIG_MAP.";
            self.refuse(
                &address,
                "a capability needs an access entry, and the mode CONFIG_MAP has none",
                hint,
            );
        }
        if live.is_some() && self.stack_of(&part).is_none() {
            let reason =
                "a capability of this name exists, but no stack of eksctl or keelctl holds it";
            self.refuse(
                &address,
                reason,
                "keelctl leaves it alone. Delete it, or take it out of the files.",
            );
        }
        if let Some(live) = live.filter(|live| !live.issues.is_empty()) {
            self.notice(&address, format!("is {}: {}", live.status, listed(&live.issues)));
        }
        let holder = (Part::CapabilityRole(spec.name.clone()), Trust::CAPABILITIES);
        let role = self.service_role(ground, holder, &spec.role(), spec.tags.as_ref())?;
        self.ledger.uses([&role]);
        let mut pending = BTreeMap::new();
        let stack = CapabilityStack {
            cluster: self.cluster.name().to_owned(),
            name: spec.name.clone(),
            kind: spec.kind,
            role: Job::<CapabilityStack>::text(
                &mut pending,
                &role,
                &self.cluster.stand_in(PENDING_ROLE),
            ),
            propagation: spec.delete_propagation_policy.unwrap_or_default(),
            argo: spec.argo().map(Argo::of),
        };
        let wanted = stack.settings();
        let job = Job {
            tags: spec.tags.clone().unwrap_or_default(),
            after: ground.ready.iter().cloned().collect(),
            pending,
            is_hollow: live.is_none(),
            ..self.job(part, stack)
        };
        let planned = self.side_stack(ground, job)?;
        let restored = planned.applied.as_ref().zip(live).and_then(|(applied, live)| {
            // The stack's own update sends what is new in the files.
            let lost = wanted.without(&live.model).without(&wanted.without(&applied.settings()));
            self.restore_capability(&spec.name, &live.model, lost, planned.step.clone())
        });
        self.capability_policies(
            &address.join("access"),
            spec,
            role,
            (restored.or(planned.step), planned.applied.is_some()),
        );
        Some(())
    }

    fn restore_capability(
        &mut self,
        name: &str,
        live: &CapabilitySettings,
        lost: CapabilitySettings,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let fields = live.fields().diff(&live.with(&lost).fields());
        if fields.is_empty() {
            return None;
        }
        let address = self.item_address("capability", name);
        self.draft.amend(edit_of(&address, fields).note("changed in EKS; it is put back"));
        let op = AttachOp::RestoreCapability { name: name.to_owned(), lost };
        Some(self.attach(format!("restore {}", self.label(&address)), after, op))
    }

    fn capability_policies(
        &mut self,
        address: &Address,
        spec: &Capability,
        role: Input,
        (after, stays): (Option<StepId>, bool),
    ) {
        let live = match &role {
            Input::Known(arn) if stays => self.seen.attached.entries.get(arn),
            _ => None,
        };
        let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
        let now = Entry {
            policies: live.map(|it| it.model.policies.clone()).unwrap_or_default(),
            ..Entry::default()
        };
        let target = Entry { policies: scopes(spec.access_policies.as_ref()), ..Entry::default() }
            .over(&now, &mut marks);
        let fields = now.fields().diff(&target.fields());
        if fields.is_empty() && !live.is_some_and(|it| Marks::are_unfinished(&it.tags)) {
            return;
        }
        let action = if live.is_some() { Action::Update } else { Action::Create };
        self.change(Change { action, ..edit_of(address, fields) });
        let after: Vec<_> = after.into_iter().chain(sources([&role])).collect();
        let now = live.map(|it| Object { model: now, ..it.clone() });
        let put =
            PutEntry { is_made_by_eks: true, ..put_over(role, now.as_ref(), &target, &mut marks) };
        self.attach(format!("grant {}", self.label(address)), after, AttachOp::PutEntry(put));
    }
}
