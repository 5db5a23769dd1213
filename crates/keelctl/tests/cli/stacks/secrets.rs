//! Secrets that keelctl was not given, and so cannot search for.

use serde_json::json;

use super::{TOPIC, create_by_hand, described, manifest, nesting, put, stored, value};
use crate::support::Cloud;

const SECRET: &str = "correct-horse-battery";

fn template() -> String {
    format!(
        "Parameters:
  Password: {{Type: String, NoEcho: true, Default: changeme}}
Outputs:
  Leak: {{Value: !GetAtt Stored.Value}}
  Path: {{Value: !Ref Stored}}
Resources:\n{}",
        stored("Stored", "!Ref Password")
    )
}

fn give(cloud: &Cloud, password: &str) {
    let parameters = format!("  stackParameters: [{{key: Password, value: '{password}'}}]\n");
    cloud.write("it.yaml", manifest("shop", "t.yaml") + &parameters);
}

/// `shop`, made by hand with the secret, and a manifest that leaves that out.
fn made_by_hand() -> Cloud {
    let cloud = described(&template());
    let password = [
        ("Parameters.member.1.ParameterKey", "Password"),
        ("Parameters.member.1.ParameterValue", SECRET),
    ];
    create_by_hand(&cloud, "shop", &template(), &password);
    cloud.until_stack_is("shop", "CREATE_COMPLETE");
    cloud
}

#[test]
fn a_value_that_is_only_a_placeholder_is_an_error_unless_escaped() {
    let cloud = described(&template());
    give(&cloud, "${DB_PASSWORD}");
    cloud.without_writes(|| {
        for command in [
            "apply -f it.yaml --yes",
            "stack deploy shop --template-file t.yaml --parameter-overrides Password=${X} --yes",
        ] {
            cloud.run(command).exits(1).says("the value of Password is only a placeholder");
        }
    });
    give(&cloud, "$${DB_PASSWORD}");
    cloud.converges();
    assert_eq!(value(&cloud, "/Stored"), "${DB_PASSWORD}");
}

#[test]
fn a_secret_that_is_left_out_keeps_its_value_and_a_new_one_is_named() {
    let cloud = made_by_hand();
    cloud.run("apply -f it.yaml --yes --adopt").ok().says("Password is NoEcho and left out");
    cloud.edit("t.yaml", ", Default: changeme", "");
    cloud.append("t.yaml", TOPIC);
    cloud.converges();
    assert_eq!(value(&cloud, "/Stored"), SECRET);

    give(&cloud, "another-secret");
    assert_eq!(cloud.planned()[0], "update stack/shop: parameters.Password (hidden) -> (hidden)");
}

#[test]
fn an_output_that_is_built_from_a_secret_is_printed_only_by_its_key() {
    let cloud = made_by_hand();
    let outputs = cloud.run("stack outputs shop -o json").ok().json()["outputs"].clone();
    assert_eq!(outputs, json!({"Leak": "(hidden)", "Path": "/Stored"}));
    assert!(cloud.run("stack list -o json").ok().json()["stacks"][0].get("outputs").is_none());
    cloud.run("status -f it.yaml -o json").ok().says("/Stored").never_says(SECRET);
    assert_eq!(cloud.run("stack outputs shop Leak").ok().stdout.trim(), SECRET);

    let taken = "  stackParameters: [{key: In, valueFrom: {stackOutput: {stackName: shop, outputKey: Leak}}}]\n";
    cloud.write("taker.yaml", manifest("taker", "in.yaml") + taken);
    let copy = stored("Copy", "!Ref In");
    cloud.write("in.yaml", format!("Parameters:\n  In: {{Type: String}}\nResources:\n{copy}"));
    cloud
        .run("apply -f taker.yaml --yes -v")
        .ok()
        .says("parameters.In (hidden)")
        .never_says(SECRET);
    assert_eq!(value(&cloud, "/Copy"), SECRET);

    // It stays a secret in the stack that took it, whatever the files say later.
    cloud.append("in.yaml", "Outputs: {Echo: {Value: !Ref In}}\n");
    cloud.run("apply -f taker.yaml --yes").ok().never_says(SECRET);
    for command in ["stack outputs taker", "status -f taker.yaml -o json"] {
        cloud.run(command).ok().says("(hidden)").never_says(SECRET);
    }
    put(&cloud, "/Copy", "by-hand");
    cloud.run("stack drift taker").ok().says("Copy").never_says(SECRET);
    let plain = "  stackParameters: [{key: In, value: other}]\n";
    cloud.write("taker.yaml", manifest("taker", "in.yaml") + plain);
    cloud.run("plan -f taker.yaml --out saved").ok().says("parameters.In").never_says(SECRET);
    assert!(!cloud.read("saved").contains(SECRET));
    cloud.run("apply --plan saved --yes").ok().never_says(SECRET);
    assert_eq!(value(&cloud, "/Copy"), "other");
}

#[test]
fn the_reason_of_a_resource_that_is_given_a_secret_is_printed_only_when_asked_for() {
    let cloud = made_by_hand();
    cloud.append("it.yaml", "  stackTags: [{key: team, value: data}]\n");
    let reason = format!("not authorized to store {SECRET}");
    cloud.fault(json!({"kind": "resource", "logicalId": "Stored", "reason": reason, "times": 1}));
    let ran = cloud.run("apply -f it.yaml --yes --adopt -v").exits(1);
    ran.says("--show-secrets").says("Give the caller").never_says(SECRET);
    for (verb, code) in [("explain", 0), ("events", 0), ("watch", 1)] {
        for format in ["text", "json"] {
            let command = format!("stack {verb} shop -o {format}");
            cloud.run(&command).exits(code).says("(hidden)").never_says(SECRET);
        }
        cloud.run(&format!("stack {verb} shop --show-secrets")).exits(code).says(SECRET);
    }
}

#[test]
fn a_secret_is_not_overwritten_by_its_mask_or_by_a_renamed_parameters_default() {
    let cloud = described(&template());
    give(&cloud, SECRET);
    cloud.apply().ok();
    cloud.run("plan -f it.yaml --read-only").ok().says("Password is NoEcho, and may change");
    give(&cloud, "****");
    cloud.apply().exits(1).says("the mask that AWS prints");

    cloud.write("it.yaml", manifest("shop", "t.yaml"));
    cloud.write("t.yaml", template().replace("Password", "Renamed"));
    cloud.apply().exits(3).says("Renamed would take the template's default");
    assert_eq!(value(&cloud, "/Stored"), SECRET);
}

#[test]
fn a_secret_in_a_flag_is_sent_as_typed() {
    let cloud = described(&template());
    let deploy = "stack deploy shop --template-file t.yaml --yes --parameter-overrides";
    cloud.run(&format!("{deploy} Password=ab$${{cd")).ok();
    assert_eq!(value(&cloud, "/Stored"), "ab$${cd");
}

#[test]
fn a_nested_stacks_own_outputs_hide_what_its_parent_passed_as_a_secret() {
    let leaf = "Parameters: {In: {Type: String}}\nOutputs: {Echo: {Value: !Ref In}}\nResources:\n";
    let cloud = nesting(&format!("{leaf}{TOPIC}"));
    cloud.edit("t.yaml", "leaf'", "leaf', Parameters: {In: !Ref Password}");
    cloud.append("t.yaml", "Parameters: {Password: {Type: String, NoEcho: true}}\n");
    give(&cloud, SECRET);
    cloud.apply().ok();
    let stacks = cloud.all("CloudFormation::Stack");
    let names = stacks.iter().map(|it| it["StackName"].as_str().unwrap());
    let child = names.max_by_key(|name| name.len()).unwrap();
    cloud.run(&format!("stack outputs {child}")).ok().says("(hidden)").never_says(SECRET);
}

#[test]
fn a_secret_that_a_strangers_stack_took_is_not_exported_nor_shown_once_that_is_adopted() {
    let cloud = made_by_hand();
    let text =
        format!("Parameters:\n  In: {{Type: String}}\nResources:\n{}", stored("Copy", "!Ref In"));
    let given = [
        ("Parameters.member.1.ParameterKey", "In"),
        ("Parameters.member.1.ParameterValue", SECRET),
    ];
    create_by_hand(&cloud, "taker", &text, &given);
    cloud.until_stack_is("taker", "CREATE_COMPLETE");
    cloud.run("stack export taker --out-dir out").ok();
    assert!(!cloud.read("out/taker.yaml").contains(SECRET));
    cloud.run("apply -f out --yes --adopt").ok().never_says(SECRET);
    put(&cloud, "/Copy", "by-hand");
    cloud.run("plan -f out --drift").ok().says("Copy").never_says(SECRET);
}
