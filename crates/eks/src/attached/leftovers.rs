//! The stacks beside the cluster's own that the files do not declare.

use keelctl_plan::{Action, Address, Change};
use keelctl_stack::LiveStack;

use super::part::{Account, Part};
use crate::access::plan::node_access::{Dismissal, Holders};
use crate::access::spec::EntryType;
use crate::addon::plan::addons::CNI;
use crate::plan::Planner;
use crate::pod_roles::template::ROLE_OUTPUT;

impl Planner<'_> {
    /// They go last, when whatever used their roles has gone or has another.
    pub fn leftover_stacks(&mut self) {
        let (seen, cluster) = (self.seen, self.cluster.name());
        let unclaimed =
            seen.live.other_stacks.iter().filter(|it| !self.ledger.claimed.contains(&it.name));
        let parts = unclaimed.filter_map(|stack| Some((Part::of(stack, cluster)?, stack)));
        let (roles, others): (Vec<_>, Vec<_>) = parts.partition(|(part, _)| part.is_role());
        for wave in [others, roles] {
            let after = self.draft.all_steps();
            for (part, stack) in wave {
                let Some(address) = self.leftover(&part, stack) else {
                    let deployed = seen.templates.get(&stack.name).cloned();
                    self.draft.templates.extend(deployed.map(|it| (stack.name.clone(), it)));
                    continue;
                };
                self.draft.rely_on(&stack.name, Some(stack));
                let title = format!("delete {}", self.label(&address));
                let mut principals = seen.attached.entries.keys();
                let principal = principals.find(|it| Part::access_entry(it) == part);
                if principal.is_some_and(|it| self.holders(it) == Holders::Leaving) {
                    self.ledger.dismissals.push(Dismissal::Stack(title, Box::new(stack.clone())));
                } else {
                    self.delete_stack(title, after.clone(), stack);
                }
            }
        }
    }

    /// A shell that no step makes a stack of is left from files that have changed since. It holds
    /// nothing, so it needs no `--prune`.
    pub fn delete_shells(&mut self) {
        if self.draft.is_partial() || self.draft.is_refused() {
            return;
        }
        for shell in &self.seen.shells {
            let mut ops = self.draft.steps().iter().map(|step| &step.op);
            if !ops.any(|op| {
                op.deployment().is_some_and(|it| it.name == shell.name)
                    || op.deletion().is_some_and(|it| it.stack.id == shell.id)
            }) {
                let change = Change::new(self.address().join(&shell.name), Action::Delete);
                self.change(change.note("an empty stack, left by a run that was cut short"));
                self.delete_stack(format!("delete {}", shell.name), Vec::new(), shell);
            }
        }
    }

    /// Shows what becomes of a stack, and gives its address if it is deleted.
    fn leftover(&mut self, part: &Part, stack: &LiveStack) -> Option<Address> {
        let (config, cluster) = (&self.cluster.config, self.cluster.name());
        let has_list = match part {
            Part::ServiceAccountRole(account) if self.has_moved(account) => true,
            // Older eksctl gave the CNI its role this way, unasked.
            Part::ServiceAccountRole(account) if *account == Account::of_cni() => return None,
            Part::ServiceAccountRole(account)
                if *account == Account::of_karpenter()
                    && self.stack_of(&Part::Karpenter).is_some() =>
            {
                return None;
            }
            Part::FargateRole | Part::AutoModeRole => return None,
            Part::ServiceAccountRole(_) => config.service_accounts().is_given(),
            Part::PodIdentityRole(_) => config.pod_identities().is_given(),
            Part::AddonRole(addon) if addon == CNI && self.drops_oidc() => true,
            Part::AddonRole(_) | Part::AddonIdentityRole { .. } => config.addons().is_given(),
            Part::AccessEntry(_) => config.access_entries().is_given(),
            Part::Capability(_) | Part::CapabilityRole(_) => config.capabilities().is_given(),
            Part::Karpenter => false,
        };
        let principal =
            self.seen.attached.entries.keys().find(|it| Part::access_entry(it) == *part);
        let address = principal.map_or_else(|| part.address(cluster), |it| self.entry_address(it));
        let owner = part.owner_address(cluster);
        let is_listed = self.ledger.left_alone.contains(&owner);
        let is_used = stack
            .outputs
            .get(ROLE_OUTPUT)
            .is_some_and(|arn| self.ledger.roles_in_use.contains(arn));
        if principal.is_some_and(|it| self.is_kept_for_nodes(&address, it)) {
            return None;
        }
        if is_used || (is_listed && part.is_role()) || !self.prunes(&address, has_list) {
            return None;
        }
        if let Some(principal) = principal {
            self.guard_entry(&address, principal, None);
            let entry = self.seen.attached.entries.get(principal);
            if entry.is_some_and(|it| it.model.entry_type != EntryType::Standard) {
                self.name_unknown_nodes(&address, principal);
            }
        }
        if matches!(part, Part::ServiceAccountRole(_)) && self.inside_error().is_some() {
            self.draft.needs_kubernetes(&address, "its service account would be deleted");
        }
        Some(address)
    }

    /// Whether this plan deletes the thing at `address`.
    pub fn deletes(&self, address: &Address) -> bool {
        self.draft
            .section()
            .changes
            .iter()
            .any(|it| it.address == *address && it.action == Action::Delete)
    }
}
