//! No field is without a case.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::cases::Case;
use super::group_cases::{GroupCase, LISTS};
use super::paths::fields_in;
use super::schema::{Field, fields, our_fields};

fn assert_covered(wanted: &[Field]) {
    let (cases, ours) = (Case::all(), our_fields());
    let of_groups = LISTS.into_iter().flat_map(|list| GroupCase::all(list, &ours));
    let changed = cases.iter().flat_map(|case| case.fields.iter().chain(&case.installs));
    let changed = changed.flat_map(|(path, value)| fields_in(path, value));
    // It counts only together with another `name`, and so has a test of its own in `cli`.
    let renames = LISTS.map(|list| format!("{list}.previousName"));
    let changed: BTreeSet<String> =
        changed.chain(of_groups.map(|case| case.field)).chain(renames).collect();
    let rejected = cases.iter().flat_map(|case| case.rejects.keys().chain(case.warns.keys()));
    let rejected: Vec<String> = rejected.flat_map(|path| fields_in(path, &Value::Null)).collect();
    let is_covered = |field: &Field| {
        let is_below = |path: &String| format!("{}.", field.path).starts_with(&format!("{path}."));
        // The cases call their subnets `a`.
        changed.contains(&field.path.replace('*', "a")) || rejected.iter().any(is_below)
    };
    assert!(wanted.len() > 400);
    let missing = wanted.iter().filter(|field| field.is_leaf && !is_covered(field));
    assert_eq!(missing.map(|field| field.path.as_str()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_field_of_our_schema_is_left_out() {
    assert_covered(&our_fields());
}

#[test]
#[ignore = "needs data"]
fn no_field_of_eksctls_schema_is_left_out() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/eksctl/schema.json");
    let schema: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert_covered(&fields(&schema, &schema));
}
