//! Keeping the permissions by which the VPC CNI gives pods their addresses.

use keelctl_plan::{Address, Fate, Loss, listed};
use serde_json::Value;

use super::addons::CNI;
use crate::attached::part::{Account, Part};
use crate::nodegroup::observe::group::LiveGroup;
use crate::plan::Planner;

const POLICY: &str = "AmazonEKS_CNI_Policy";

/// Whether a stack's role may assign addresses. What a policy of the user's own allows is not known.
fn may_assign(template: &Value) -> bool {
    let text = template.to_string();
    let has_own_policy = text.matches(":policy/").count() > text.matches(":aws:policy/").count();
    has_own_policy || [POLICY, "ec2:Assign", "ec2:*"].iter().any(|it| text.contains(it))
}

/// Each stack that may hold the CNI's role.
fn role_parts() -> [Part; 4] {
    let account = Account::of_cni();
    [
        Part::AddonRole(CNI.to_owned()),
        Part::AddonIdentityRole { addon: CNI.to_owned(), account: account.name.clone() },
        Part::PodIdentityRole(account.clone()),
        Part::ServiceAccountRole(account),
    ]
}

impl Planner<'_> {
    /// The addresses of the changes that leave the CNI with no role, or with one that lacks its policy.
    fn takers_of_cni_permissions(&self) -> Vec<Address> {
        let (seen, cluster) = (self.seen, self.cluster.name());
        if !self.ledger.cni_has_role {
            let addon = seen.live.addons.get(CNI).filter(|it| it.model.inputs().next().is_some());
            let identity = self.item_address("podidentity", &Account::of_cni().to_string());
            let identity = self.deletes(&identity).then_some(identity);
            return addon
                .map(|_| self.item_address("addon", CNI))
                .into_iter()
                .chain(identity)
                .collect();
        }
        let lacks_policy = |part: &Part| {
            let name = self.stack_of(part).map_or(part.stack_name(cluster), |it| it.name.clone());
            seen.templates.get(&name).is_none_or(may_assign)
                && self.draft.templates.get(&name).is_some_and(|it| !may_assign(it))
        };
        role_parts().into_iter().filter(lacks_policy).map(|part| part.address(cluster)).collect()
    }

    /// Groups that were made while the CNI had a role of its own lack its policy. While it has one,
    /// theirs does not count.
    pub fn guard_cni_permissions(&mut self) {
        let (live, takers) = (&self.seen.live, self.takers_of_cni_permissions());
        let may_lack_policy = |group: &&LiveGroup| {
            let template = self.seen.templates.get(&group.stack.name);
            self.ledger.cni_has_role || template.is_none_or(|it| !it.to_string().contains(POLICY))
        };
        let groups = live.groups.iter().filter(may_lack_policy).map(|it| &it.declared_name);
        let names = listed(groups.chain(live.stackless_groups.iter().map(|it| &it.name)));
        let note = match self.ledger.cni_has_role {
            true => format!("the CNI needs {POLICY}"),
            false => format!("the roles of {names} need {POLICY} first"),
        };
        let address = self.item_address("addon", CNI).join("role");
        let change =
            self.draft.first(|it| takers.contains(&it.address)).map(|it| &mut self.draft[it]);
        if let Some(change) = change.filter(|_| !names.is_empty()) {
            change.notes.push(note);
            let what = "the permissions by which pods get addresses";
            change.destroys.push(Loss::new(address, what, Fate::Removed));
        }
    }
}
