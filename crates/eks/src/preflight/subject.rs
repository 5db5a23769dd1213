//! The plan under check, and what its steps send that AWS does not have yet.

use std::collections::BTreeSet;

use keelctl_aws::Aws;
use serde_json::{Value, json};

use super::growth::Growth;
use super::quota::Claims;
use crate::addon::apply::{AddonOp, PutAddon};
use crate::apply::item::ItemOp;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::observe::Observed;
use crate::role_drift::declared::of_type;
use crate::{Context, Draft, Op};

pub struct Subject<'a> {
    pub aws: &'a Aws,
    pub cx: Context<'a>,
    pub seen: &'a Observed,
    pub draft: &'a Draft,
    pub groups: &'a PlannedGroups,
    pub claims: &'a Claims,
    pub stacks: Vec<Deployed<'a>>,
    pub growth: Vec<Growth<'a>>,
    /// The text of each template or request, with that of the template which it replaces.
    texts: Vec<(String, String)>,
}

/// A stack that the plan creates or updates.
pub struct Deployed<'a> {
    pub name: &'a str,
    /// Null for a new one.
    pub before: &'a Value,
    pub after: &'a Value,
}

impl<'a> Subject<'a> {
    pub fn new(
        aws: &'a Aws,
        draft: &'a Draft,
        (cx, seen): (Context<'a>, &'a Observed),
        groups: &'a PlannedGroups,
        claims: &'a Claims,
    ) -> Self {
        let ops = || draft.steps().iter().map(|step| &step.op);
        let names: BTreeSet<&str> = ops().filter_map(|op| Some(&*op.deployment()?.name)).collect();
        let deployed = |name: &'a str| {
            let before = cx.templates.get(name).unwrap_or(&Value::Null);
            Some(Deployed { name, before, after: draft.templates.get(name)? })
        };
        let stacks: Vec<_> = names.into_iter().filter_map(deployed).collect();
        let requests = ops().filter(|op| op.deployment().is_none());
        let texts = (stacks.iter().map(|it| (it.after.to_string(), it.before.to_string())))
            .chain(requests.map(|op| (json!(op).to_string(), String::new())))
            .collect();
        let growth = Growth::of_all(cx, draft, groups);
        Self { aws, cx, seen, draft, groups, claims, stacks, growth, texts }
    }

    /// Whether a step sends this name to where it was not before.
    pub fn sends(&self, name: &str) -> bool {
        // A template may spell an ARN's partition as a variable.
        let end =
            name.strip_prefix("arn:").and_then(|it| it.split_once(':')).map_or(name, |it| it.1);
        let end = format!("{end}\"");
        self.texts.iter().any(|(after, before)| after.contains(&end) && !before.contains(&end))
    }

    /// The properties of the resources of one type that the plan adds, each with its template. What
    /// a failed stack still holds is deleted first, and so is not counted.
    pub fn added(&self, kind: &'static str) -> Vec<(&'a Value, &'a Value)> {
        let mut added = Vec::new();
        for Deployed { name, before, after } in &self.stacks {
            let remains = self.cx.remains.get(*name).map_or(&[][..], Vec::as_slice);
            let is_new = |id: &String| {
                before["Resources"][id].is_null()
                    && !remains.iter().any(|it| it.logical_id == *id && it.exists())
            };
            let new = of_type(after, kind).filter(|(id, _)| is_new(id));
            added.extend(new.map(|(_, resource)| (&resource["Properties"], *after)));
        }
        added
    }

    /// The add-ons that it creates or updates.
    pub fn addons(&self) -> Vec<&'a PutAddon> {
        let put = |op: &'a Op| match op {
            Op::Item { op, .. } => match &**op {
                ItemOp::Addon(AddonOp::Put(put)) => Some(&**put),
                _ => None,
            },
            _ => None,
        };
        self.draft.steps().iter().filter_map(|step| put(&step.op)).collect()
    }
}
