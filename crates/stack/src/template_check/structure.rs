//! A template's sections, and the keys of their entries.

use keelctl_manifest::FieldPath;
use serde_json::Value;

use super::report::{Report, suggestion};
use crate::evaluate::entries;

const SECTIONS: [&str; 11] = [
    "AWSTemplateFormatVersion",
    "Conditions",
    "Description",
    "Hooks",
    "Mappings",
    "Metadata",
    "Outputs",
    "Parameters",
    "Resources",
    "Rules",
    "Transform",
];
const RESOURCE_KEYS: [&str; 11] = [
    "Condition",
    "CreationPolicy",
    "DeletionPolicy",
    "DependsOn",
    "Description",
    "Metadata",
    "Properties",
    "Type",
    "UpdatePolicy",
    "UpdateReplacePolicy",
    "Version",
];
const POLICIES: [&str; 4] = ["Delete", "Retain", "RetainExceptOnCreate", "Snapshot"];
const PARAMETER_TYPES: [&str; 4] = ["String", "Number", "List<Number>", "CommaDelimitedList"];
const QUOTAS: [(&str, usize); 4] =
    [("Resources", 500), ("Parameters", 200), ("Outputs", 200), ("Mappings", 200)];

pub(super) fn check(report: &mut Report) {
    let (template, root) = (report.template.value(), FieldPath::root());
    for (key, _) in entries(template).filter(|(key, _)| !SECTIONS.contains(&key.as_str())) {
        let message = format!("a template has no section `{key}`");
        report.fault(true, &root.key(key), message, || suggestion(key, SECTIONS));
    }
    if entries(&template["Resources"]).next().is_none() {
        let message = "this template has no resources".to_owned();
        report.error(&root.key("Resources"), message, "CloudFormation wants at least one.");
    }
    for (section, most) in QUOTAS {
        let (path, count) = (root.key(section), entries(&template[section]).count());
        if count > most {
            let help = format!("CloudFormation takes {most}. Split it into nested stacks.");
            report.error(&path, format!("`{section}` has {count} entries"), help);
        }
        for (id, entry) in entries(&template[section]) {
            check_entry(section, (id, entry), &path.key(id), report);
        }
    }
}

fn check_entry(section: &str, (id, entry): (&str, &Value), path: &FieldPath, report: &mut Report) {
    if section != "Mappings" && !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        report.error(
            path,
            format!("`{id}` cannot be a logical ID"),
            "Use letters and digits only.",
        );
    }
    let layout = "Check its spelling and indentation.";
    match (section, entry["Type"].as_str()) {
        ("Outputs", _) if entry["Value"].is_null() => {
            report.error(path, format!("`{id}` has no `Value`"), layout);
        }
        ("Parameters" | "Resources", None) => {
            report.error(path, format!("`{id}` has no `Type`"), layout);
        }
        ("Parameters", Some(kind))
            if !PARAMETER_TYPES.contains(&kind)
                && !["AWS::", "List<"].iter().any(|start| kind.starts_with(start)) =>
        {
            let message = format!("`{kind}` is not a type of parameter");
            report.fault(true, &path.key("Type"), message, || suggestion(kind, PARAMETER_TYPES));
        }
        ("Resources", Some(_)) => check_resource(entry, path, report),
        _ => {}
    }
}

fn check_resource(resource: &Value, path: &FieldPath, report: &mut Report) {
    for (key, value) in entries(resource) {
        if !RESOURCE_KEYS.contains(&key.as_str()) {
            let message = format!("a resource has no attribute `{key}`");
            let help = || suggestion(key, RESOURCE_KEYS) + " A property goes under `Properties`.";
            report.fault(true, &path.key(key), message, help);
        } else if let ("DeletionPolicy" | "UpdateReplacePolicy", Some(policy)) =
            (key.as_str(), value.as_str())
            && !POLICIES.contains(&policy)
        {
            let message = format!("`{policy}` is not a {key}");
            report.fault(true, &path.key(key), message, || suggestion(policy, POLICIES));
        }
    }
}
