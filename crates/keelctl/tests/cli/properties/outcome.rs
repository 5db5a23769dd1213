//! All that a cloud holds, less what only tells how it got there.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};

use crate::crashes::state::{everything, lines};
use crate::support::Cloud;

/// A group that was replaced has its successor's name.
static SUCCESSOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(web|own)-[0-9a-f]{6}\b").unwrap());

/// A create that is made again gets the next public address.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"198\.18\.\d+\.\d+").unwrap());

/// The keys and tags that say where an instance happened to land, or count a template's versions.
/// An add-on that names no version keeps the one that it was made with, through an upgrade too.
const HISTORY: [&str; 7] = [
    "AddonVersion",
    "providerID",
    "topology.kubernetes.io/zone",
    "LatestVersionNumber",
    "aws:ec2launchtemplate:version",
    "eks.amazonaws.com/sourceLaunchTemplateVersion",
    "keelctl/nodegroup",
];

/// The keys of the tags that the files edit.
const EDITED_TAGS: [&str; 2] = ["team", "cost"];

/// After an edit of tags alone, a launch template lags until the next roll, and a managed group's
/// Auto Scaling group makes up for it. What counts is the tags of the instances themselves.
fn forget_edited_tags(holder: &mut Value) {
    if let Some(tags) = holder.get_mut("Tags").and_then(Value::as_array_mut) {
        tags.retain(|it| !EDITED_TAGS.iter().any(|key| it["Key"] == *key));
    }
}

/// Each launch template's versions, by its ID.
type Templates = BTreeMap<String, Value>;

/// What counts of a launch template's version is what it holds.
fn version(templates: &Templates, id: &Value, number: &Value) -> Value {
    let at = number.as_str().and_then(|it| it.parse::<usize>().ok());
    let versions = templates.get(id.as_str().unwrap_or_default());
    versions.zip(at).map_or(number.clone(), |(versions, at)| versions[at - 1].clone())
}

fn forget_history(value: &mut Value, templates: &Templates) {
    match value {
        Value::Array(items) => {
            items.retain(|it| !HISTORY.iter().any(|key| it["Key"] == *key));
            items.iter_mut().for_each(|it| forget_history(it, templates));
        }
        Value::Object(fields) => {
            fields.retain(|key, _| !HISTORY.contains(&key.as_str()));
            if fields.contains_key("InstanceId") || fields.contains_key("PrivateDnsName") {
                fields.remove("AvailabilityZone");
            }
            let id =
                fields.get("LaunchTemplateId").or(fields.get("Id")).cloned().unwrap_or_default();
            for (key, field) in fields.iter_mut() {
                match (key.as_str(), &*field) {
                    ("Version" | "LaunchTemplateVersion", _) => {
                        *field = version(templates, &id, field)
                    }
                    ("Versions", Value::Array(all)) => *field = json!(all.last()),
                    ("TagSpecifications", Value::Array(_)) => {
                        field.as_array_mut().into_iter().flatten().for_each(forget_edited_tags)
                    }
                    ("StackStatus", Value::String(it)) if !it.starts_with("ROLLBACK") => {
                        *field = it.ends_with("_COMPLETE").into();
                    }
                    // EKS has no way to take values away but to send none.
                    ("ConfigurationValues", Value::String(it)) if it == "{}" => {
                        *field = Value::Null
                    }
                    ("mapRoles", Value::String(rows)) => {
                        *field = serde_saphyr::from_str(rows).unwrap();
                    }
                    _ => {}
                }
                forget_history(field, templates);
            }
            fields.retain(|_, field| ![Value::Null, json!({}), json!([])].contains(field));
        }
        _ => {}
    }
}

pub fn outcome(cloud: &Cloud) -> Vec<String> {
    let text = json!(everything(cloud)).to_string();
    let text = ADDRESS.replace_all(&text, "address");
    let mut things: Vec<Value> = serde_json::from_str(&SUCCESSOR.replace_all(&text, "$1")).unwrap();
    // A control plane's logs outlive the setting that made them.
    things.retain(|it| {
        it["type"] != "AWS::Logs::LogGroup" || !it["properties"]["RetentionInDays"].is_null()
    });
    // A change set that a run did not get to does nothing, and goes with its stack's next update.
    things.retain(|it| it["type"] != "AWS::CloudFormation::ChangeSet");
    let templates = things.iter().filter(|it| it["type"] == "AWS::EC2::LaunchTemplate");
    let templates = templates
        .map(|it| (it["id"].as_str().unwrap().to_owned(), it["properties"]["Versions"].clone()))
        .collect();
    for thing in &mut things {
        let is_managed = thing["id"].as_str().is_some_and(|it| it.starts_with("eks-"));
        if thing["type"] == "AWS::AutoScaling::AutoScalingGroup" && is_managed {
            forget_edited_tags(&mut thing["properties"]);
        }
    }
    things.iter_mut().for_each(|it| forget_history(it, &templates));
    lines(&things)
}
