//! A cloud as a list of plain statements, by which two tools' clusters can be compared.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::crashes::state::{is_passing, kubernetes_objects, without_chance};
use crate::support::Cloud;

/// The fields that tell the items of a list apart.
const LABELS: [&str; 4] = ["Key", "key", "DeviceName", "ResourceType"];

/// Each is `Type name path = value`. What a stack made is named `stack/LogicalId`, wherever it is mentioned.
pub fn of(cloud: &Cloud) -> BTreeSet<String> {
    let mut things = cloud.resources();
    let names = names(cloud);
    for cluster in cloud.ids("EKS::Cluster") {
        let objects = kubernetes_objects(cloud, &cluster).into_iter();
        things.extend(objects.map(|it| {
            let group = &it["metadata"]["labels"]["alpha.eksctl.io/nodegroup-name"];
            let id = if it["type"] == "nodes" { group } else { &it["metadata"]["name"] };
            json!({"type": it["type"], "id": id, "properties": it})
        }));
    }
    let mut facts = Vec::new();
    for thing in &things {
        let kind = text(&thing["type"]).replace("AWS::", "");
        let head = format!("{kind} {} ", text(&thing["id"]));
        facts.push(format!("{head}exists"));
        state(&head, &thing["properties"], &mut facts);
    }
    let named = |fact: String| names.iter().fold(fact, |fact, (id, name)| fact.replace(id, name));
    facts.into_iter().map(|fact| without_chance(&named(fact))).collect()
}

/// Physical IDs that were drawn at random, longest first, with their names.
fn names(cloud: &Cloud) -> Vec<(String, String)> {
    let mut names = Vec::new();
    for stack in cloud.all("CloudFormation::Stack") {
        let stack_name = text(&stack["StackName"]);
        names.push((text(&stack["id"]), stack_name.clone()));
        for (logical, physical) in stack["Resources"].as_object().unwrap() {
            let id = text(physical);
            if without_chance(&id) != id || id.parse::<std::net::Ipv4Addr>().is_ok() {
                names.push((id, format!("{stack_name}/{logical}")));
            }
        }
    }
    names.sort_by_key(|(id, _)| std::cmp::Reverse(id.len()));
    names
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn state(path: &str, value: &Value, facts: &mut Vec<String>) {
    let below = |key: &str| format!("{path}{}{key}", if path.ends_with(' ') { "" } else { "." });
    match value {
        Value::Null => {}
        Value::Object(policy) if policy.contains_key("Statement") => {
            one_or_many(&policy["Statement"]).iter().for_each(|it| grant(path, it, facts));
        }
        Value::Object(fields) => {
            let lasting = fields.iter().filter(|(key, _)| !is_passing(key) && *key != "Resources");
            lasting.for_each(|(key, inner)| state(&below(key), inner, facts));
        }
        Value::Array(items) => {
            for item in items {
                match LABELS.into_iter().find(|label| item.get(label).is_some()) {
                    Some(label) => {
                        let mut rest = item.clone();
                        let name = text(&rest[label].take());
                        state(&below(&name), &rest, facts);
                    }
                    None => state(path, item, facts),
                }
            }
        }
        Value::String(json) if json.starts_with('{') => match serde_json::from_str(json) {
            Ok(parsed) => state(path, &parsed, facts),
            Err(_) => facts.push(format!("{path} = {json}")),
        },
        plain => facts.push(format!("{path} = {}", text(plain).replace('\n', " "))),
    }
}

/// A policy means its grants, however they are grouped into statements.
fn grant(path: &str, statement: &Value, facts: &mut Vec<String>) {
    let mut terms = Vec::new();
    ["Principal", "Condition"].iter().for_each(|key| state(key, &statement[key], &mut terms));
    terms.sort();
    for action in one_or_many(&statement["Action"]) {
        for resource in one_or_many(&statement["Resource"]) {
            let [effect, action, resource] = [&statement["Effect"], action, resource].map(text);
            facts.push(format!("{path} {effect} {action} on {resource} {}", terms.join(", ")));
        }
    }
}
