//! A step that names a thing waits for the step that makes it.

use std::collections::BTreeSet;

use keelctl_kind::{Mentions, NamedResource};
use keelctl_plan::{Action, Step};
use serde_json::Value;

use super::order::{Order, changes_of};
use crate::op::{Graph, Op};

/// What `step` makes under a name that is known beforehand.
fn made_by(plan: &Graph, step: &Step<Op>, request: &Value) -> Vec<NamedResource> {
    let Some(product) = step.op.work.product() else { return Vec::new() };
    let new: BTreeSet<_> = changes_of(plan, &step.target)
        .filter(|change| matches!(change.action, Action::Create | Action::Replace))
        .filter_map(|change| change.address.relative_to(&step.target.address))
        .collect();
    let mut named = NamedResource::all_in(request);
    named.retain(|it| product.is_new || new.contains(it.logical_id.as_str()));
    named
}

pub(super) fn order(plan: &Graph, order: &mut Order) {
    let steps = &plan.steps;
    if steps.iter().all(|step| step.target == steps[0].target) {
        return;
    }
    let (mut made, mut mentions) = (Vec::new(), Vec::new());
    for (at, step) in steps.iter().enumerate() {
        let request = step.op.work.request(&step.target.region);
        made.extend(made_by(plan, step, &request).into_iter().map(|it| (at, it)));
        mentions.push(Mentions::of(&request));
    }
    // Where two steps name each other's things, a principal decides: AWS always checks those.
    let is_of = |it: &NamedResource, service: &str| it.resource_type.starts_with(service);
    made.sort_by_key(|(_, it)| !is_of(it, "AWS::IAM::"));
    let makers: BTreeSet<_> = made.iter().map(|(at, it)| (&steps[*at].target, &it.name)).collect();
    for (maker, thing) in &made {
        let is_global = is_of(thing, "AWS::IAM::") || is_of(thing, "AWS::S3::");
        for (at, step) in steps.iter().enumerate() {
            if mentions[at].name(&thing.resource_type, &thing.name)
                && step.target != steps[*maker].target
                && (is_global || step.target.region == steps[*maker].target.region)
                && (is_global || !makers.contains(&(&step.target, &thing.name)))
            {
                order.order(*maker, at);
            }
        }
    }
}
