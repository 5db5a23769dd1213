//! What was reviewed of a plan, and how a later plan differs from it.

use std::collections::BTreeMap;

use keelctl_plan::{
    Action, Address, Change, Deferral, Fate, FieldChange, Loss, Section, Target, digest, word,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Plan;

/// The differences that one message lists.
const MOST_LISTED: usize = 20;
const LONGEST_VALUE: usize = 120;

/// The changes of a plan, with a salted hash in place of each value that it hides. Saved plans hold
/// this, so its shape is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reviewed {
    pub(crate) salt: String,
    pub(crate) changes: Vec<ReviewedChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReviewedChange {
    pub(crate) address: String,
    #[serde(default)]
    pub(crate) region: String,
    pub(crate) action: Action,
    pub(crate) fields: Vec<ReviewedField>,
    pub(crate) notes: Vec<String>,
    pub(crate) destroys: Vec<ReviewedLoss>,
    /// Unset in a plan of format 1.
    pub(crate) capacity_lost: Option<u32>,
    /// Set if a later plan of the run was to carry it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deferral: Option<Deferral>,
    /// The top-level thing that it belongs to, if that is not the start of its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part_of: Option<Address>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReviewedField {
    pub(crate) path: String,
    before: Value,
    after: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
    /// Whether `before` is a live count of nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    count: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReviewedLoss {
    address: String,
    fate: Fate,
    #[serde(default, rename = "type")]
    kind: String,
}

/// One way in which a plan is not the one that was reviewed.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    /// Whether the later plan only does less here.
    pub(crate) is_less: bool,
    text: String,
}

impl Difference {
    pub(crate) fn more(text: String) -> Self {
        Self { is_less: false, text }
    }

    fn less(text: String) -> Self {
        Self { is_less: true, text }
    }

    /// Each on a line of its own, after a line break.
    pub(crate) fn list(all: &[Self]) -> String {
        let lines: String =
            all.iter().take(MOST_LISTED).map(|it| format!("\n{}", it.text)).collect();
        match all.len().saturating_sub(MOST_LISTED) {
            0 => lines,
            rest => format!("{lines}\nand {rest} more"),
        }
    }
}

pub(crate) fn new_salt() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub(crate) fn salted(salt: &str, text: &str) -> String {
    digest([salt, text], 64)
}

fn brief(value: &Value) -> String {
    let text = match value {
        Value::Null => "(none)".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    console::truncate_str(&text, LONGEST_VALUE, "…").into_owned()
}

fn arrow(before: &Value, after: &Value) -> String {
    format!("{} → {}", brief(before), brief(after))
}

impl Reviewed {
    pub(crate) fn of(plan: &Plan) -> Self {
        let salt = new_salt();
        let of_section = |section: &Section| -> Vec<_> {
            section.changes.iter().map(|it| ReviewedChange::of(it, section, &salt)).collect()
        };
        Self { changes: plan.sections().iter().flat_map(of_section).collect(), salt }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.changes.iter().any(|change| change.action == Action::Wait)
    }

    /// The changes that were left to a later plan.
    pub(crate) fn deferred(&self) -> Self {
        let changes = self.changes.iter().filter(|it| it.deferral.is_some());
        Self { salt: self.salt.clone(), changes: changes.cloned().collect() }
    }

    /// Whether `plan` does nothing but what this showed.
    pub(crate) fn covers(&self, plan: &Plan) -> bool {
        self.differences(plan).iter().all(|it| it.is_less)
    }

    /// Whether this showed, without knowing all its values, the making of a thing that `change` makes
    /// a part of. A part's very name may have been among those values.
    fn foresaw(&self, change: &Change, region: &str) -> bool {
        let is_around = |it: &ReviewedChange| match it.address.split_once(FieldChange::UNKNOWN) {
            Some((start, _)) => change.address.as_str().starts_with(start),
            None => change.address.ancestors().any(|outer| outer.as_str() == it.address),
        };
        let mut made = self.changes.iter().filter(|it| it.is_open() && it.action == Action::Create);
        change.action == Action::Create
            && change.destroys.is_empty()
            && made.any(|it| it.region == region && is_around(it))
    }

    /// The sections as they were shown, without their notices.
    pub(crate) fn sections(&self) -> Vec<Section> {
        let mut sections: Vec<Section> = Vec::new();
        for then in &self.changes {
            let change = then.shown();
            let address = then.part_of.clone().or(change.address.ancestors().next());
            let target = Target {
                address: address.unwrap_or(change.address.clone()),
                region: then.region.clone(),
            };
            if sections.last().is_none_or(|it| it.target != target) {
                sections.push(Section::new(target));
            }
            sections.last_mut().into_iter().for_each(|it| it.changes.push(change.clone()));
        }
        sections
    }

    /// How `plan` differs. Notes and notices may, and so may a live count of nodes, unless more
    /// capacity is lost.
    pub(crate) fn differences(&self, plan: &Plan) -> Vec<Difference> {
        // One address may have several changes, which pair off in their order.
        let mut unpaired: BTreeMap<(&str, &str), Vec<&ReviewedChange>> = BTreeMap::new();
        for change in &self.changes {
            unpaired.entry((&change.region, &change.address)).or_default().push(change);
        }
        let mut found = Vec::new();
        for section in plan.sections() {
            let region = section.target.region.as_str();
            for now in &section.changes {
                let (address, action) = (now.address.as_str(), word(now.action));
                let earlier = unpaired.entry((region, address)).or_default();
                let at = earlier.iter().position(|it| it.action == now.action);
                let then = (!earlier.is_empty()).then(|| earlier.remove(at.unwrap_or_default()));
                let difference = |text| Difference {
                    is_less: now.action == Action::Wait,
                    text: format!("{address} ({region}): {text}"),
                };
                match then {
                    None if self.foresaw(now, region) => {}
                    None => found.push(difference(format!("the plan had no {action} of it"))),
                    Some(then) if then.action != now.action => found.push(difference(format!(
                        "the plan said {}, and now it is {action}",
                        word(then.action)
                    ))),
                    Some(then) => found.extend(
                        then.differences(now, section, &self.salt).into_iter().map(|it| {
                            Difference { text: format!("{address} ({region}): {}", it.text), ..it }
                        }),
                    ),
                }
            }
            for refusal in &section.refusals {
                let text = format!("{} ({region}) is refused: {}", refusal.address, refusal.reason);
                found.push(Difference::more(text));
            }
        }
        found.extend(unpaired.into_values().flatten().map(|it| {
            let action = word(it.action);
            Difference::less(format!(
                "{} ({}): its {action} is no longer due",
                it.address, it.region
            ))
        }));
        found
    }
}

impl ReviewedChange {
    fn of(change: &Change, section: &Section, salt: &str) -> Self {
        let Target { address: whole, region } = &section.target;
        // A loss's address has its place only while another place has the same loss.
        let losses = change.destroys.iter().map(|it| ReviewedLoss {
            address: it
                .address
                .without_place(Some(region), section.environment.as_deref())
                .to_string(),
            fate: it.fate,
            kind: it.kind.clone(),
        });
        Self {
            address: change.address.to_string(),
            region: region.to_owned(),
            action: change.action,
            fields: change.fields.iter().map(|it| ReviewedField::of(it, salt)).collect(),
            notes: change.notes.clone(),
            destroys: losses.collect(),
            capacity_lost: Some(change.capacity_lost),
            deferral: section.deferral,
            part_of: (change.address.ancestors().next().as_ref() != Some(whole))
                .then(|| whole.clone()),
        }
    }

    /// Whether it was planned with a stand-in for a value.
    fn is_open(&self) -> bool {
        self.deferral == Some(Deferral::Unknown)
    }

    fn shown(&self) -> Change {
        let address = |text: &str| Address::from(text);
        let field =
            |it: &ReviewedField| FieldChange::new(&it.path, it.before.clone(), it.after.clone());
        Change {
            address: address(&self.address),
            action: self.action,
            fields: self.fields.iter().map(field).collect(),
            notes: self.notes.clone(),
            destroys: self
                .destroys
                .iter()
                .map(|it| Loss::new(address(&it.address), &it.kind, it.fate))
                .collect(),
            capacity_lost: self.capacity_lost.unwrap_or_default(),
        }
    }

    fn differences(&self, now: &Change, section: &Section, salt: &str) -> Vec<Difference> {
        let mut found = Vec::new();
        let mut unpaired: BTreeMap<&str, Vec<&ReviewedField>> = BTreeMap::new();
        for field in self.fields.iter().rev() {
            unpaired.entry(&field.path).or_default().push(field);
        }
        for field in &now.fields {
            let (path, change) = (&field.path, arrow(&field.before, &field.after));
            let text = match unpaired.get_mut(path.as_str()).and_then(Vec::pop) {
                // Whether that takes more nodes away is for the count of lost capacity to say.
                None if field.is_live_count() && self.capacity_lost.is_some() => continue,
                None if self.is_open() && self.action == Action::Create => continue,
                None => format!("{path} {change} was not in the plan"),
                Some(then) if self.is_open() && then.may_be(field) => continue,
                Some(then) if then.is_same(field, salt) => continue,
                Some(then) if then.before == field.before && then.after == field.after => {
                    format!("the hidden value of {path} has changed")
                }
                Some(then) => {
                    format!("{path} was {}, and is now {change}", arrow(&then.before, &then.after))
                }
            };
            found.push(Difference::more(text));
        }
        for field in unpaired.into_values().flatten().filter(|it| !it.count) {
            found.push(Difference::less(format!("{} no longer changes", field.path)));
        }

        let losses = Self::of(now, section, salt).destroys;
        let lacks = |all: &[ReviewedLoss], one: &ReviewedLoss| {
            !all.iter().any(|it| it.address == one.address && it.fate == one.fate)
        };
        for loss in losses.iter().filter(|it| lacks(&self.destroys, it)) {
            let text = format!("the plan did not say that {} {}", loss.address, loss.fate.phrase());
            found.push(Difference::more(text));
        }
        for loss in self.destroys.iter().filter(|it| lacks(&losses, it)) {
            found.push(Difference::less(format!("{} is no longer lost", loss.address)));
        }
        if let Some(then) = self.capacity_lost.filter(|then| now.capacity_lost > *then) {
            let nodes = keelctl_plan::count(now.capacity_lost as usize, "node");
            found.push(Difference::more(format!("{nodes} would go, where the plan had {then}")));
        }
        found
    }
}

impl ReviewedField {
    pub(crate) fn of(field: &FieldChange, salt: &str) -> Self {
        Self {
            path: field.path.clone(),
            before: field.before.clone(),
            after: field.after.clone(),
            hash: field.hidden_hash().map(|hash| salted(salt, hash.expose())),
            count: field.is_live_count(),
        }
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.before == FieldChange::HIDDEN || self.after == FieldChange::HIDDEN
    }

    /// Whether `now` can be this with its unknown values filled in. A hidden one may have held any.
    fn may_be(&self, now: &FieldChange) -> bool {
        self.before == now.before
            && (self.after == now.after || self.after.to_string().contains(FieldChange::UNKNOWN))
    }

    fn is_same(&self, now: &FieldChange, salt: &str) -> bool {
        let now = Self::of(now, salt);
        (self.before == now.before || now.count)
            && self.after == now.after
            && (self.hash.is_none() || self.hash == now.hash)
    }
}

#[cfg(test)]
mod tests {
    use keelctl_plan::{Address, Loss, Secret, Target};

    use super::*;

    fn address() -> Address {
        Address::new("cluster", "shop").join("nodegroup/web")
    }

    fn plan(change: Change) -> Plan {
        let target =
            Target { address: Address::new("cluster", "shop"), region: "eu-west-1".into() };
        let mut plan = Plan::default();
        plan.0.sections.push(Section::new(target));
        plan.0.sections[0].changes.push(change);
        plan
    }

    fn update(field: FieldChange) -> Change {
        Change::new(address(), Action::Update).with_fields(vec![field])
    }

    fn between(then: Change, now: Change) -> String {
        Difference::list(&Reviewed::of(&plan(then)).differences(&plan(now)))
    }

    #[test]
    fn notes_may_differ_and_values_may_not() {
        let then = update(FieldChange::new("maxSize", 6, 3));
        assert_eq!(between(then.clone(), then.clone().note("drains 2 nodes")), "");
        assert_eq!(
            between(then, update(FieldChange::new("maxSize", 8, 3))),
            "\ncluster/shop/nodegroup/web (eu-west-1): maxSize was 6 → 3, and is now 8 → 3"
        );
    }

    #[test]
    fn a_live_count_may_move_unless_more_capacity_is_lost() {
        let shrink = |from: u32| Change {
            capacity_lost: from - 1,
            ..update(FieldChange::new("desiredCapacity", from, 1).from_live_count())
        };
        assert_eq!(between(shrink(3), shrink(2)), "");
        assert!(between(shrink(3), shrink(5)).ends_with("4 nodes would go, where the plan had 2"));
    }

    #[test]
    fn a_hidden_value_is_compared_and_not_kept() {
        let to = |text: &str| update(FieldChange::hidden("values", None, Some(&Secret::new(text))));
        assert_eq!(between(to("hunter2"), to("hunter2")), "");
        assert!(between(to("hunter2"), to("other")).ends_with("value of values has changed"));
        let [first, second] = [(); 2].map(|()| Reviewed::of(&plan(to("hunter2"))));
        assert!(!serde_json::to_string(&first).unwrap().contains("hunter2"));
        assert_ne!(first.changes[0].fields[0].hash, second.changes[0].fields[0].hash);
    }

    #[test]
    fn a_new_loss_is_more_and_a_finished_change_is_less() {
        let then = Change::new(address(), Action::Replace);
        let loss = Loss::new(address().join("role"), "role", Fate::Removed);
        let reviewed = Reviewed::of(&plan(then.clone()));
        let is_less =
            |plan| -> Vec<_> { reviewed.differences(&plan).iter().map(|it| it.is_less).collect() };
        assert_eq!(is_less(plan(Change { destroys: vec![loss], ..then })), [false]);
        assert_eq!(is_less(Plan::default()), [true]);
    }
}
