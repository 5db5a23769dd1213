//! Planning the role of an item. The result is the role's ARN, or the step that will give it.

use std::collections::BTreeSet;

use keelctl_plan::Input;
use keelctl_stack::{DeployPath, Tags};

use super::model::{RoleStack, Trust};
use super::template::ROLE_OUTPUT;
use crate::iam::RoleSpec;
use crate::item::plan::{edit_of, tag_changes};
use crate::item_stack::{ItemMemo, ItemStack, Pending, StackRequest, edited_tags};
use crate::{Draft, ItemContext};

/// Stands in a template for the issuer of a cluster that does not exist yet.
const PENDING_ISSUER: &str = "issuer.known-after-apply.invalid";

impl StackRequest<RoleStack> {
    /// A role that `trust` may assume.
    pub fn role(cx: ItemContext, item: ItemStack, spec: &RoleSpec, trust: Trust) -> Self {
        Self::new(
            cx,
            item,
            RoleStack::new(spec, trust, keelctl_aws::partition(cx.cluster.region())),
        )
    }

    /// A role that service accounts assume through the OIDC provider of `issuer`.
    pub fn oidc_role(
        cx: ItemContext,
        item: ItemStack,
        spec: &RoleSpec,
        issuer: &Input,
        subjects: BTreeSet<String>,
        is_pattern: bool,
    ) -> Self {
        let mut pending = Pending::default();
        let issuer = pending.text(issuer, cx.cluster.stand_in(PENDING_ISSUER));
        Self { pending, ..Self::role(cx, item, spec, Trust::Oidc { issuer, subjects, is_pattern }) }
    }

    /// Plans the stack, and gives the role's ARN.
    pub fn plan_role(self, cx: ItemContext, draft: &mut Draft) -> Option<Input> {
        let address = self.address.clone();
        let stack = self.plan(cx, draft)?;
        let Some(kept) = stack.kept else {
            return Some(Input::Output { step: stack.step?, name: ROLE_OUTPUT.to_owned() });
        };
        let arn = kept.outputs.get(ROLE_OUTPUT);
        if arn.is_none() {
            draft.unreadable(&address, kept, &format!("has no output {ROLE_OUTPUT}"));
        }
        arn.cloned().map(Input::Known)
    }
}

/// The user's own role, or else one in the stack of `item` that trusts the service which uses it.
pub fn service_role(
    cx: ItemContext,
    draft: &mut Draft,
    item: ItemStack,
    spec: &RoleSpec,
    tags: Option<&Tags>,
) -> Option<Input> {
    if let Some(arn) = spec.own {
        return Some(Input::Known(arn.to_owned()));
    }
    let is_of_capability = matches!(item, ItemStack::CapabilityRole(_));
    let trust = if is_of_capability { Trust::CAPABILITIES } else { Trust::PODS };
    let tags = tags.cloned().unwrap_or_default();
    StackRequest { tags, ..StackRequest::role(cx, item, spec, trust) }.plan_role(cx, draft)
}

/// Has a role that came with the cluster, and that no file describes, follow the cluster's tags.
pub fn retag_role(cx: ItemContext, draft: &mut Draft, item: &ItemStack) {
    let (Some(stack), address) = (cx.stack_of(item), item.address(cx.name())) else { return };
    if DeployPath::of(Some(stack)) == DeployPath::Stabilize {
        draft.stabilize(&address, stack);
        return;
    }
    let deployed = draft.template_of(stack);
    let memo = ItemMemo::recall(&deployed, ROLE_OUTPUT).ok();
    let Some(memo) = memo.filter(ItemMemo::has_usual_policies) else { return };
    let (tags, ours) = edited_tags(cx, &Tags::new(), stack, &memo);
    let fields = tag_changes(&stack.tags, &tags);
    if fields.is_empty() {
        return;
    }
    draft.rely_on(&stack.name, Some(stack));
    let (change, title) = (draft.show(edit_of(&address, fields)), draft.title("update", &address));
    let mut template = deployed.clone();
    ItemMemo::write(&mut template, &deployed, ROLE_OUTPUT, ours);
    draft.update_stack(change, title, [], stack, template, Some(tags));
}
