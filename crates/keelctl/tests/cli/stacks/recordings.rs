//! Edits whose change sets were recorded on AWS.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{create_by_hand, manifest, put};
use crate::support::{Cloud, check_each, data};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn store(cloud: &Cloud, side: &Value) {
    items(&side["ssm"]).for_each(|it| put(cloud, text(&it["Name"]), text(&it["Value"])));
}

/// Each resource that AWS listed: its action, its ID, and the properties that change.
fn reported(edit: &Value) -> BTreeSet<(&str, &str, BTreeSet<&str>)> {
    let changes = items(&edit["changes"]).map(|it| &it["ResourceChange"]);
    let described = changes.map(|change| {
        let action = match (text(&change["Action"]), change["Replacement"].as_str()) {
            ("Add", _) => "create",
            ("Remove", _) => "delete",
            ("Modify", Some("False")) => "update",
            ("Modify", Some("True")) => "replace",
            other => panic!("{other:?}"),
        };
        let properties = items(&change["Details"]).map(|it| text(&it["Target"]["Name"]));
        (action, text(&change["LogicalResourceId"]), properties.collect())
    });
    described.collect()
}

fn check(edit: &Value) {
    let (cloud, before, after) = (Cloud::new(), &edit["before"], &edit["after"]);
    // They were recorded in us-east-1, and one looks its region up in a mapping.
    let template = |side: &Value| text(&side["template"]).replace("us-east-1", "us-west-2");
    let parameters = |side: &Value| side["parameters"].as_object().unwrap().clone();
    let mut form = vec![
        ("Tags.member.1.Key".to_owned(), "cfn-flux-controller/name".to_owned()),
        ("Tags.member.1.Value".to_owned(), "shop".to_owned()),
        ("Capabilities.member.1".to_owned(), "CAPABILITY_NAMED_IAM".to_owned()),
    ];
    for (number, (key, value)) in (1..).zip(parameters(before)) {
        form.push((format!("Parameters.member.{number}.ParameterKey"), key));
        form.push((format!("Parameters.member.{number}.ParameterValue"), text(&value).to_owned()));
    }
    store(&cloud, before);
    let form: Vec<_> = form.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    create_by_hand(&cloud, "shop", &template(before), &form);
    cloud.until_stack_is("shop", "CREATE_COMPLETE");

    store(&cloud, after);
    let given: Value =
        parameters(after).iter().map(|(key, it)| json!({"key": key, "value": it})).collect();
    cloud.write("it.yaml", manifest("shop", "t.json") + &format!("  stackParameters: {given}\n"));
    cloud.write("t.json", template(after));
    let plan = cloud.run("plan -f it.yaml -o json").ok().json();
    let planned = items(&plan["changes"]).filter_map(|change| {
        let id = text(&change["address"]).strip_prefix("stack/shop/")?;
        let fields =
            items(&change["fields"]).filter_map(|it| text(&it["path"]).split(['.', '[']).next());
        Some((text(&change["action"]), id, fields.collect()))
    });
    assert_eq!(planned.collect::<BTreeSet<_>>(), reported(edit));
}

#[test]
#[ignore = "needs data"]
fn each_edit_with_no_transform_is_planned_as_aws_reported_it() {
    let lines = fs::read_to_string(data("aws-recordings").join("pairs.jsonl")).unwrap();
    let edits = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let edits: Vec<_> = edits.filter(|it| it["needsTransform"] == false).collect();
    assert_eq!(edits.len(), 81);
    check_each(4, &edits, |it| text(&it["test"]).to_owned(), check);
}
