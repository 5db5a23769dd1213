//! The fields of node groups. Each is set and unset on a live group, as its mark in the schema says.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{fields_in, our_fields, set};
use crate::clusters::surroundings::Theirs;
use crate::clusters::{HEAD, KEY};

const LISTS: [&str; 2] = ["managedNodeGroups", "nodeGroups"];
const SHARDS: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    only: Option<String>,
    #[serde(default)]
    base: Map<String, Value>,
    fields: Map<String, Value>,
}

struct Edit {
    field: String,
    mark: String,
    before: Value,
    after: Value,
}

fn edits(list: &str) -> Vec<Edit> {
    let entries: Vec<Entry> = serde_saphyr::from_str(include_str!("groups.yaml")).unwrap();
    let (known, mut edits) = (our_fields(), Vec::new());
    for entry in entries.iter().filter(|it| it.only.as_ref().is_none_or(|only| only == list)) {
        for (path, value) in &entry.fields {
            let field = fields_in(&format!("{list}.{path}"), &Value::Null).remove(0);
            let Some(known) = known.iter().find(|it| it.path == field) else { continue };
            let mut before = json!({"name": format!("g{}", edits.len()), "minSize": 1, "desiredCapacity": 1, "maxSize": 2});
            entry.base.iter().for_each(|(key, value)| before[key] = value.clone());
            let mut after = before.clone();
            set(&mut after, path, value);
            edits.push(Edit { field, mark: known.edit.clone().unwrap(), before, after });
        }
    }
    edits
}

pub fn covered() -> Vec<String> {
    LISTS.into_iter().flat_map(edits).map(|edit| edit.field).collect()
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
