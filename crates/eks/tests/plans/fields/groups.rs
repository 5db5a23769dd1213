//! The fields of node groups, each set on a live group of each kind that has it.

use serde_json::json;

use super::group_cases::GroupCase;
use super::schema::our_fields;
use crate::clouds::BOTH_KINDS;
use crate::support::{KEY, Snapshot};

fn walk(list: &str) {
    let mut snapshot = Snapshot::against(&BOTH_KINDS.unchanged());
    for GroupCase { mut base, path, value, field, mark } in GroupCase::all(list, &our_fields()) {
        base.insert(path, value);
        let pairs = base.iter().map(|(path, value)| format!("{list}[].{path}: {}", json!(value)));
        let edit = pairs.collect::<Vec<_>>().join(", ");
        let outcome = BOTH_KINDS.edit(&edit.replace("((PublicKey))", KEY));
        assert_ne!(outcome.to_string(), BOTH_KINDS.unchanged().to_string(), "{field}");
        snapshot.add(&format!("{} ({mark})", edit.replace(&format!("{list}[]."), "")), &outcome);
    }
    assert_plans!(list, snapshot);
}

#[test]
fn of_a_managed_group() {
    walk("managedNodeGroups");
}

#[test]
fn of_a_self_managed_group() {
    walk("nodeGroups");
}
