//! What a plan finds out about a stack that does not exist yet.

use serde_json::json;

use super::{TEMPLATE, TOPIC, described, manifest, nesting, stored};
use crate::support::{Cloud, eventually};

fn stack_names(cloud: &Cloud) -> Vec<String> {
    let stacks = cloud.all("CloudFormation::Stack");
    stacks.iter().map(|it| it["StackName"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn validate_finds_bad_references_and_values_with_no_cloud() {
    let cloud = described(
        &TEMPLATE.replace("Default: 30", "MaxValue: 100").replace("!Ref Queue", "!GetAtt Queu.Arn"),
    );
    cloud.append("it.yaml", "  stackParameters: [{key: Timeout, value: 500}]\n");
    let ran = cloud.run("validate -f it.yaml").exits(1);
    ran.says("t.yaml:4").says("Did you mean `Queue`?").says("Its MaxValue is 100");
    assert_eq!(cloud.calls().len(), 0);
}

#[test]
fn a_type_that_does_not_exist_stops_a_plan_and_an_apply_before_any_stack_is_made() {
    let cloud = described(TEMPLATE);
    let from = "  stackParameters: [{key: In, valueFrom: {stackOutput: {stackName: shop, outputKey: Url}}}]\n";
    cloud.append("it.yaml", &(manifest("later", "later.yaml") + from));
    cloud.write(
        "later.yaml",
        "Parameters: {In: {Type: String}}\nResources:\n  Jobs: {Type: AWS::SQS::Queu}\n",
    );
    for command in ["plan -f it.yaml", "apply -f it.yaml --yes"] {
        cloud
            .run(command)
            .exits(1)
            .says("Jobs (later.yaml:3)")
            .says("Did you mean `AWS::SQS::Queue`?");
        cloud.is_empty();
    }
    assert!(cloud.writes().iter().all(|it| it.contains("keelctl-plan-")), "{:?}", cloud.writes());
    cloud.without_writes(|| cloud.run("plan -f it.yaml --read-only").ok());
}

#[test]
fn a_plan_shows_what_a_transform_makes_of_the_stacks_own_name() {
    let cloud = described(
        "Transform: AWS::LanguageExtensions
Mappings: {Topics: {shop: {All: [Red, Blue]}}}
Resources:
  Fn::ForEach::Topics: [Id, !FindInMap [Topics, !Ref AWS::StackName, All], {'${Id}': {Type: AWS::SNS::Topic}}]
",
    );
    assert_eq!(
        cloud.planned(),
        ["create stack/shop", "create stack/shop/Blue", "create stack/shop/Red"]
    );
    cloud.is_empty();
    cloud.run("plan -f it.yaml --read-only").ok().says("its transforms may add resources");
    cloud.run("plan -f it.yaml --out saved").ok();
    cloud.run("apply --plan saved --yes").ok();
    assert_eq!(stack_names(&cloud), ["shop"]);
}

#[test]
fn a_denial_is_a_notice_and_no_stack_is_made_that_could_not_be_deleted() {
    let cloud = described(TEMPLATE);
    for action in ["DeleteStack", "CreateChangeSet"] {
        cloud.heal();
        cloud.fault(json!({"kind": "call", "action": action, "effect": "accessDenied"}));
        cloud.run("plan -f it.yaml").ok().says("CloudFormation has not checked it").says(action);
        cloud.is_empty();
    }
}

#[test]
fn an_interrupted_plan_removes_its_throwaway_and_the_next_run_removes_a_killed_ones() {
    let cloud = described(TEMPLATE);
    let until_it_exists = || {
        cloud.fault(json!({"kind": "call", "action": "DescribeChangeSet", "effect": "throttle"}));
        let plan = cloud.start("plan -f it.yaml");
        eventually("the throwaway", || stack_names(&cloud).pop());
        plan
    };
    let is_gone = || eventually("its deletion", || stack_names(&cloud).is_empty().then_some(()));
    assert_ne!(until_it_exists().interrupt().code, 0);
    is_gone();
    drop(until_it_exists());
    cloud.heal();
    assert_eq!(stack_names(&cloud).len(), 1);
    cloud.converges();
    assert_eq!(stack_names(&cloud), ["shop"]);
}

#[test]
fn an_import_needs_an_export_and_an_export_a_free_name() {
    let exporting =
        format!("Outputs:\n  It: {{Value: a, Export: {{Name: word}}}}\nResources:\n{TOPIC}");
    let cloud = super::live(&exporting);
    cloud.write("it.yaml", manifest("app", "app.yaml"));
    let refused = |template: String| {
        cloud.write("app.yaml", template);
        cloud.without_writes(|| cloud.run("plan -f it.yaml").exits(1))
    };
    let importing = |value| format!("Resources:\n{}", stored("Copy", value));
    refused(importing("!ImportValue wrod")).says("app.yaml:2").says("Did you mean `word`?");
    refused(exporting).says("stack shop exports `word` too");
    let unused = importing("!If [Never, !ImportValue none, !ImportValue word]");
    cloud.write("app.yaml", format!("Conditions: {{Never: !Equals [a, b]}}\n{unused}"));
    cloud.converges();
}

#[test]
fn a_nested_template_is_checked_too() {
    let cloud = nesting(&TEMPLATE.replace("!Ref Timeout", "!Ref Timeuot"));
    cloud.run("plan -f it.yaml").exits(1).says("s3://templates/leaf:10").says("`Timeout`");
}
