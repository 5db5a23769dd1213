//! The template of an import, and the lines that ask for one.

use serde_json::{Value, json};

use super::references::{Rewritten, rewrite, rewrite_needs};
use crate::Import;
use crate::evaluate::entries;
use crate::names::KEYS;

/// The types that an import does not know by their names, with what it knows them by.
const IDENTIFIERS: [(&str, &str); 7] = [
    ("AWS::EC2::LaunchTemplate", "LaunchTemplateId"),
    ("AWS::ElasticLoadBalancingV2::LoadBalancer", "LoadBalancerArn"),
    ("AWS::ElasticLoadBalancingV2::TargetGroup", "TargetGroupArn"),
    ("AWS::IAM::ManagedPolicy", "PolicyArn"),
    ("AWS::SNS::Topic", "TopicArn"),
    ("AWS::SQS::Queue", "QueueUrl"),
    ("AWS::SecretsManager::Secret", "Id"),
];

/// `deployed` with the resources to import as `wanted` has them, and what those may refer to. An
/// import makes nothing, so a property that reads a resource which is yet to be made is left to the
/// update that follows. `exists` tells the resources that the stack has.
pub(crate) fn import_template(
    mut deployed: Value,
    wanted: &Value,
    imports: &[Import],
    exists: impl Fn(&str) -> bool,
) -> Value {
    for section in ["Parameters", "Mappings", "Conditions"] {
        for (name, entry) in entries(&wanted[section]) {
            if deployed[section].get(name).is_none() {
                deployed[section][name] = entry.clone();
            }
        }
    }
    let is_there = |id: &str| exists(id) || imports.iter().any(|it| it.logical_id == id);
    let rule = |id: &str, _: Option<&str>| match wanted["Resources"].get(id) {
        Some(_) if !is_there(id) => Err(String::new()),
        _ => Ok(Rewritten::Same),
    };
    for Import { logical_id, .. } in imports {
        let mut resource = wanted["Resources"][logical_id].clone();
        rewrite_needs(&mut resource, |id| is_there(id).then(|| id.to_owned()));
        if let Some(properties) = resource.get_mut("Properties").and_then(Value::as_object_mut) {
            properties.retain(|_, value| rewrite(value, &rule).is_ok());
        }
        if let Some(attributes) = resource.as_object_mut() {
            attributes.retain(|key, value| key != "Condition" && rewrite(value, &rule).is_ok());
            // CloudFormation wants one, and this one loses nothing if the update is never made.
            attributes.entry("DeletionPolicy").or_insert(json!("Retain"));
        }
        deployed["Resources"][logical_id] = resource;
    }
    deployed
}

/// What to do about `reason`, which says that a name is taken, if that is the name of a resource in
/// the `evaluated` template.
pub(crate) fn import_hint(evaluated: &Value, reason: &str) -> Option<String> {
    let words: Vec<_> =
        reason.split(|c: char| c.is_whitespace() || "'\"[]()".contains(c)).collect();
    let entry = |(id, resource): (&String, &Value)| {
        let (kind, [key]) = KEYS.iter().find(|(kind, _)| resource["Type"] == *kind)? else {
            return None;
        };
        let name = resource["Properties"][key].as_str()?;
        let ends_in_name = |word: &str| {
            word.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with(['/', ':']))
        };
        let whole = words.iter().find(|word| ends_in_name(word))?;
        let (key, value) = match IDENTIFIERS.iter().find(|(it, _)| it == kind) {
            Some((_, key)) => (*key, if *whole == name { "…" } else { *whole }),
            None => (*key, name),
        };
        Some(format!("{{logicalId: {id}, identifier: {{{key}: {}}}}}", json!(value)))
    };
    let found: Vec<_> = entries(&evaluated["Resources"]).filter_map(entry).collect();
    (!found.is_empty()).then(|| {
        let line = format!("imports: [{}]", found.join(", "));
        format!("Choose another name. Or if what has the name is meant, and is in no stack, add to the manifest's spec: {line}")
    })
}
