//! The fields of node groups. Each is set and unset on a live group, as its mark in the schema says.

use serde_json::{Value, json};

use super::group_cases::GroupCase;
use super::paths::set;
use super::schema::our_fields;
use crate::clusters::surroundings::Theirs;
use crate::clusters::{HEAD, KEY};

const SHARDS: usize = 2;

struct Edit {
    field: String,
    mark: String,
    before: Value,
    after: Value,
}

fn edits(list: &str) -> Vec<Edit> {
    let edit = |(number, case): (usize, GroupCase)| {
        let mut before =
            json!({"name": format!("g{number}"), "minSize": 1, "desiredCapacity": 1, "maxSize": 2});
        case.base.into_iter().for_each(|(key, value)| before[key] = value);
        let mut after = before.clone();
        set(&mut after, &case.path, &case.value);
        Edit { field: case.field, mark: case.mark, before, after }
    };
    GroupCase::all(list, &our_fields()).into_iter().enumerate().map(edit).collect()
}

/// What a plan does to a group, in the words of the marks.
fn effect(plan: &Value, group: &Value) -> &'static str {
    let address = format!("cluster/shop/nodegroup/{}", group["name"].as_str().unwrap());
    match plan["changes"].as_array().unwrap().iter().find(|it| it["address"] == *address) {
        None => "nothing",
        Some(change) if change["fields"] == json!([]) => "no field",
        Some(change) if change["action"] == "replace" => "replaces-group",
        Some(change) if change["notes"].to_string().contains(" and replace") => "rolls-nodes",
        Some(_) => "in-place",
    }
}

fn walk(list: &str, shard: usize) {
    let edits: Vec<Edit> = edits(list).into_iter().skip(shard).step_by(SHARDS).collect();
    let cloud = Theirs::things("us-west-2");
    cloud.edit("theirs.yaml", "{InstanceType: m5.large}", "{InstanceType: m5.xlarge}");
    cloud.deploy();
    // Each field has a managed group of its own, which is more than a cluster may usually have.
    cloud.fault(json!({"kind": "quota", "code": "L-6D54EA21", "value": 100}));
    cloud.write(".ssh/id_rsa.pub", KEY);
    let declare = |group: fn(&Edit) -> &Value| {
        let groups: Value = edits.iter().map(group).cloned().collect();
        let file = format!("{HEAD}vpc: {{subnets: ((Subnets))}}\n{list}: {groups:#}\n");
        cloud.write("it.yaml", cloud.fill(&file.replace("((PublicKey))", KEY)));
    };
    let converge = || {
        cloud.run("apply -f it.yaml --yes --allow-destroy *").ok();
        assert_eq!(cloud.planned(), [""; 0]);
    };
    declare(|edit| &edit.before);
    converge();

    declare(|edit| &edit.after);
    let plan = cloud.run("plan -f it.yaml -o json").ok().json();
    let wrong = edits.iter().filter(|edit| effect(&plan, &edit.after) != edit.mark);
    let wrong =
        wrong.map(|it| format!("{}: {}, not {}", it.field, effect(&plan, &it.after), it.mark));
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    converge();

    declare(|edit| &edit.before);
    let plan = cloud.run("plan -f it.yaml -o json").ok().json();
    let kept = edits.iter().filter(|edit| effect(&plan, &edit.before) == "nothing");
    // With no release named, a live group keeps the one that it runs.
    let kept = kept.map(|edit| &edit.field).filter(|field| !field.ends_with("releaseVersion"));
    assert_eq!(kept.collect::<Vec<_>>(), [""; 0]);
    converge();
    cloud.is_destroyed_with_theirs();
}

#[test]
fn half_of_a_managed_groups() {
    walk("managedNodeGroups", 0);
}

#[test]
fn the_rest_of_a_managed_groups() {
    walk("managedNodeGroups", 1);
}

#[test]
fn half_of_a_self_managed_groups() {
    walk("nodeGroups", 0);
}

#[test]
fn the_rest_of_a_self_managed_groups() {
    walk("nodeGroups", 1);
}
