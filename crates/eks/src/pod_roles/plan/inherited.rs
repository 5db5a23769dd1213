//! A service account's role that goes on as its pod identity's. It stays in its stack, and so keeps
//! its ARN. Only whom it trusts changes: first both ways, and the new way alone once no pod needs the old.

use keelctl_plan::{Action, Change, FieldChange, StepId, count, listed};
use keelctl_stack::{DeployPath, LiveStack};
use serde_json::Value;

use super::service_accounts::AccountPlanner;
use crate::Draft;
use crate::item_stack::ItemStack;
use crate::pod_roles::model::ROLE_ANNOTATION;
use crate::pod_roles::spec::PodIdentity;
use crate::role_stack::model::Trust;
use crate::role_stack::template::ROLE_OUTPUT;

const PODS_SHOWN: usize = 20;

/// The stack of the role that `spec` takes over from its service account.
pub fn stack_of<'a>(accounts: AccountPlanner<'a>, spec: &PodIdentity) -> Option<&'a LiveStack> {
    let cx = accounts.cx;
    // While both are declared, a name would ask for two roles, and only an ARN shares one.
    let is_free =
        spec.role().own.is_some() || cx.cluster.config.has_only_pod_identity(&spec.account());
    let mut stacks = cx.live.other_stacks.iter();
    stacks.find(|it| {
        is_free && DeployPath::of(Some(it)) != DeployPath::Recreate && spec.inherits(it, cx.name())
    })
}

/// Plans the role's trust policy. Gives the step after which the pod identity can assume it.
pub fn plan(
    accounts: AccountPlanner,
    draft: &mut Draft,
    spec: &PodIdentity,
    stack: &LiveStack,
) -> Option<StepId> {
    let (cx, account) = (accounts.cx, spec.account());
    let item = ItemStack::PodIdentityRole(account.clone());
    let address = item.owner_address(cx.name()).join("trust");
    let has_moved = cx.cluster.config.has_only_pod_identity(&account);
    if DeployPath::of(Some(stack)) == DeployPath::Stabilize {
        // Whichever planner declares the stack waits for it.
        if has_moved && spec.role().own.is_some() {
            draft.stabilize(&address, stack);
        }
        return None;
    }
    let mut template = draft.template_of(stack);
    let pointer = format!("/Resources/{ROLE_OUTPUT}/Properties/AssumeRolePolicyDocument/Statement");
    let statements = template.pointer_mut(&pointer).and_then(Value::as_array_mut)?;

    let mut change = Change::new(address.clone(), Action::Update);
    if !statements.iter().any(|it| Trust::PODS.read_like(it).is_some()) {
        statements.push(Trust::PODS.statement());
        change.fields.push(FieldChange::new("pod identity", Value::Null, "trusted"));
        change.notes.push("the role keeps its ARN".to_owned());
    }
    if has_moved && statements.iter().any(Trust::is_by_oidc) {
        let pods = accounts.live.oidc_pods.iter().filter(|(it, _)| *it == account);
        let pods: Vec<_> = pods.map(|(it, pod)| format!("{}/{pod}", it.namespace)).collect();
        let is_seen = accounts.access.live.kubernetes_error.is_none();
        // Until the association is there, any new pod gets the old way too.
        let is_unused =
            is_seen && pods.is_empty() && accounts.live.associations.contains_key(&account);
        // A `subjectPattern` lets other service accounts assume it too.
        let arn = stack.outputs.get(ROLE_OUTPUT);
        let sharers = accounts.live.accounts.iter().filter(|(id, it)| {
            **id != account && arn.is_some() && it.meta.annotations.get(ROLE_ANNOTATION) == arn
        });
        let sharers = listed(sharers.map(|(id, _)| id.to_string()));
        if !sharers.is_empty() {
            let message =
                format!("the role trusts the OIDC provider too, for the sake of {sharers}");
            draft.notice(&address, message);
        } else if is_unused && cx.options.prune && !cx.options.verifies {
            statements.retain(|it| !Trust::is_by_oidc(it));
            change.fields.push(FieldChange::new("OIDC provider", "trusted", Value::Null));
        } else {
            draft.notice(&address, still_trusted(&pods, is_seen));
        }
    }
    // The tag tells later plans, and eksctl, that the stack is the pod identity's too.
    let mut tags = stack.tags.clone();
    if has_moved && !item.is_in(stack, cx.name()) {
        tags = item.stack_tags(cx.name()).into_iter().chain(tags).collect();
        change.notes.push(format!("stack {} is the pod identity's from now on", stack.name));
    }
    if change.fields.is_empty() && change.notes.is_empty() {
        return None;
    }
    let earlier = draft
        .steps()
        .iter()
        .filter(|it| it.op.deployment().is_some_and(|it| it.name == stack.name));
    let earlier: Vec<_> = earlier.map(|it| it.id.clone()).collect();
    draft.rely_on(&stack.name, Some(stack));
    let (shown, title) = (draft.show(change), draft.title("update", &address));
    let tags = (tags != stack.tags).then_some(tags);
    Some(draft.update_stack(shown, title, earlier, stack, template, tags))
}

fn still_trusted(pods: &[String], is_seen: bool) -> String {
    let why = match pods.len() {
        _ if !is_seen => "its pods could not be looked at".to_owned(),
        0 => "no pod needs that now, and the next --prune ends it".to_owned(),
        all => format!(
            "--prune ends that after a restart of {}: {}{}",
            count(all, "pod"),
            listed(pods.iter().take(PODS_SHOWN)),
            if all > PODS_SHOWN { ", …" } else { "" }
        ),
    };
    format!("the role trusts the OIDC provider too; {why}")
}
