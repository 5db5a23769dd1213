//! Which entries of `moved` still have their work to do.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::holder::Holder;
use crate::op::Move;

/// The stacks of one region, by name. One that holds nothing to move is left out.
pub(crate) type Holders = BTreeMap<String, Holder>;

/// The moves into the stack `own`, whose evaluated template is to be `wanted`. An entry is done once
/// its `to` is deployed, and has nothing to do where its `from` is not.
pub(crate) fn arrivals(
    own: &str,
    entries: &[Move],
    wanted: &Value,
    holders: &Holders,
) -> Vec<Move> {
    let is_wanted = |id: &str| wanted["Resources"].get(id).is_some();
    let mut moves: Vec<Move> = Vec::new();
    // One move may free the name that another takes.
    loop {
        let has = |stack: &str, id: &str| {
            holders.get(stack).is_some_and(|it| it.resources.contains_key(id))
                && !moves.iter().any(|it| it.stack == stack && it.from == id)
        };
        let is_due = |it: &&Move| {
            is_wanted(&it.to) && !has(own, &it.to) && moves.iter().all(|made| made.to != it.to)
        };
        // A stack that missed some renames takes them all at once.
        let earlier = |later: &&Move| {
            let is_passed = later.stack == own && !is_wanted(&later.from);
            entries.iter().find(|it| is_passed && it.to == later.from)
        };
        let next = entries.iter().filter(is_due).find_map(|last| {
            let mut chain = std::iter::successors(Some(last), earlier).take(entries.len());
            let first = chain.find(|it| has(&it.stack, &it.from))?;
            Some(Move { to: last.to.clone(), ..first.clone() })
        });
        match next {
            Some(next) => moves.push(next),
            None => return moves,
        }
    }
}

/// Makes the evaluated template `before` of the stack `name` what it is after `moves` into the stack
/// `into`. So the plan takes a moved resource neither for a removal nor for a new one.
pub(crate) fn rehearse(
    (name, before): (&str, &mut Value),
    (into, moves): (&str, &[Move]),
    holders: &Holders,
) {
    let old = before["Resources"].as_object().cloned().unwrap_or_default();
    let mut resources = Map::new();
    for (path, resource) in old {
        // What is nested in a stack goes with it.
        let (id, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        match moves.iter().find(|it| it.stack == name && it.from == id) {
            Some(it) if name == into => resources.insert(format!("{}{rest}", it.to), resource),
            Some(_) => None,
            None => resources.insert(path.clone(), resource),
        };
    }
    for arrival in moves.iter().filter(|it| name == into && it.stack != into) {
        let source = holders.get(&arrival.stack);
        let old = source.map(|it| it.scope().value(&it.template["Resources"][&arrival.from]));
        resources.extend(old.map(|it| (arrival.to.clone(), it)));
    }
    before["Resources"] = resources.into();
}
