//! The VPC CNI gives pods their addresses, and no node is Ready without it. So it keeps its
//! permissions, and it comes first.

use keelctl_plan::{Action, Address, Fate, Loss, StepId, listed};
use serde_json::Value;

use super::addons::PlannedAddons;
use crate::addon::defaults::CNI;
use crate::item::plan::{distinct, is_deleted};
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;
use crate::nodegroup::observe::group::LiveGroup;
use crate::{Context, Draft};

const POLICY: &str = "AmazonEKS_CNI_Policy";
/// As many as a region takes calls at once. Fewer stacks than this queue behind nothing.
const CROWD: usize = 12;

/// Whether a stack's role may assign addresses. What a policy of the user's own allows is not known.
fn may_assign(template: &Value) -> bool {
    let text = template.to_string();
    let has_own_policy = text.matches(":policy/").count() > text.matches(":aws:policy/").count();
    has_own_policy || [POLICY, "ec2:Assign", "ec2:*"].iter().any(|it| text.contains(it))
}

/// Each stack that may hold the CNI's role.
fn role_stacks() -> [ItemStack; 4] {
    let account = ServiceAccountId::of_cni();
    [
        ItemStack::AddonRole(CNI.to_owned()),
        ItemStack::AddonIdentityRole { addon: CNI.to_owned(), account: account.name.clone() },
        ItemStack::PodIdentityRole(account.clone()),
        ItemStack::ServiceAccountRole(account),
    ]
}

/// Whether the CNI, or one of its roles, is planned only after a wait. Node groups then wait too,
/// since their role depends on whether the CNI has one of its own.
pub fn is_pending(cx: Context, draft: &Draft) -> bool {
    let (addon, roles) =
        (cx.item_address("addon", CNI), role_stacks().map(|it| it.address(cx.name())));
    let is_of_cni = |at: &Address| at.relative_to(&addon).is_some() || roles.contains(at);
    draft.first(|it| it.action == Action::Wait && is_of_cni(&it.address)).is_some()
}

/// The addresses of the changes that leave the CNI with no role, or with one that lacks its policy.
fn causes_of_loss(cx: Context, draft: &Draft, has_role: bool) -> Vec<Address> {
    if !has_role {
        let had_role = cx.live.addons.get(CNI).is_some_and(|it| it.model.inputs().next().is_some());
        let identity = cx.item_address("podidentity", &ServiceAccountId::of_cni().to_string());
        let identity = is_deleted(draft, &identity).then_some(identity);
        return had_role
            .then(|| cx.item_address("addon", CNI))
            .into_iter()
            .chain(identity)
            .collect();
    }
    let lacks_policy = |item: &ItemStack| {
        let name = cx.stack_of(item).map_or(item.stack_name(cx.name()), |it| it.name.clone());
        cx.templates.get(&name).is_none_or(may_assign)
            && draft.templates.get(&name).is_some_and(|it| !may_assign(it))
    };
    role_stacks().into_iter().filter(lacks_policy).map(|it| it.address(cx.name())).collect()
}

/// Makes a loss of a change that takes the CNI's permissions away. Groups that were made while the
/// CNI had a role of its own lack its policy, and while it `has_role` theirs does not count.
pub fn guard_permissions(cx: Context, draft: &mut Draft, has_role: bool) {
    let may_lack_policy = |group: &&LiveGroup| {
        let template = group.template(cx.templates);
        has_role || template.is_none_or(|it| !it.to_string().contains(POLICY))
    };
    let groups = cx.live.groups.iter().filter(may_lack_policy).map(|it| &it.declared_name);
    let names = listed(groups.chain(cx.live.stackless_groups.iter().map(|it| &it.name)));
    let causes = causes_of_loss(cx, draft, has_role);
    let cause = draft.first(|it| causes.contains(&it.address));
    let Some(cause) = cause.filter(|_| !names.is_empty()) else { return };
    draft[cause].notes.push(match has_role {
        true => format!("the CNI needs {POLICY}"),
        false => format!("the roles of {names} need {POLICY} first"),
    });
    let address = cx.item_address("addon", CNI).join("role");
    let what = "the permissions by which pods get addresses";
    draft[cause].destroys.push(Loss::new(address, what, Fate::Removed));
}

/// All steps share one queue of calls, and EKS gives up on a group whose nodes have no CNI for long.
/// So a crowd of stacks that would start beside a new CNI starts after it, its role and `others`.
pub fn put_first<'a>(
    cx: Context,
    draft: &mut Draft,
    addons: &PlannedAddons,
    others: impl Iterator<Item = &'a StepId>,
) {
    let is_new = !cx.live.addons.contains_key(CNI);
    let Some(cni) = addons.steps.get(CNI).filter(|_| is_new) else { return };
    let role = ItemStack::ServiceAccountRole(ServiceAccountId::of_cni()).stack_name(cx.name());
    let steps = draft.steps_mut();
    let of_role = steps.iter().filter(|it| it.op.deployment().is_some_and(|it| it.name == role));
    let heads = distinct(of_role.map(|it| &it.id).chain([cni]).cloned().chain(others.cloned()));
    let mut urgent = heads.clone();
    for step in steps.iter().rev() {
        if urgent.contains(&step.id) {
            urgent.extend(step.after.iter().cloned());
        }
    }
    // A stack that waits for nothing is made long before the control plane is.
    let mut crowd: Vec<_> = steps.iter_mut().filter(|it| !urgent.contains(&it.id)).collect();
    crowd.retain(|it| it.op.deployment().is_some() && !it.after.is_empty());
    if crowd.len() <= CROWD {
        return;
    }
    for step in crowd {
        step.after = distinct(step.after.iter().chain(&heads).cloned()).into_iter().collect();
    }
    steps.sort_by_key(|it| !urgent.contains(&it.id));
}
