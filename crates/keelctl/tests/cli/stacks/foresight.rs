//! What a plan knows of an update's consequences, for its own stack and for others.

use serde_json::json;

use super::{TOPIC, described, live, manifest, stored, value};
use crate::support::Cloud;

const ANYTHING: &str = "apply -f it.yaml --yes --allow-destroy *";
const UP: &str = "\
Outputs:
  Url: {Value: !Ref Queue, Export: {Name: url}}
  Arn: {Value: !GetAtt Queue.Arn, Export: {Name: arn}}
  Word: {Value: !GetAtt Word.Value, Export: {Name: word}}
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs, DelaySeconds: 1}}
  Word: {Type: AWS::SSM::Parameter, Properties: {Name: /up, Type: String, Value: first}}
";
const DOWN: &str = "\
Parameters:
  In: {Type: String}
  Password: {Type: String, NoEcho: true, Default: none}
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties: {TableName: orders, KeySchema: [{AttributeName: id, KeyType: HASH}]}
";
const TAGGED: &str = "  stackTags: [{key: team, value: data}]\n";

/// `down`, which takes an output of `up`, and then `up`, so that a test can append to its `spec`.
fn family(output: &str, down: &str) -> Cloud {
    let from = format!(
        "  stackParameters: [{{key: In, valueFrom: {{stackOutput: {{stackName: up, outputKey: {output}}}}}}}]\n"
    );
    let from = if output.is_empty() { "" } else { &from };
    let cloud = Cloud::with(&(manifest("down", "down.yaml") + from + &manifest("up", "up.yaml")));
    cloud.write("up.yaml", UP);
    cloud.write("down.yaml", down);
    cloud.apply().ok();
    cloud
}

fn executed(cloud: &Cloud) -> Vec<String> {
    cloud
        .writes()
        .iter()
        .filter_map(|it| Some(it.strip_prefix("ExecuteChangeSet ")?.to_owned()))
        .collect()
}

#[test]
fn an_output_that_the_edit_cannot_change_leaves_its_consumers_alone() {
    let cloud = family("Arn", &(DOWN.to_owned() + &stored("Copy", "!Ref In")));
    cloud.append("it.yaml", TAGGED);
    cloud.edit("up.yaml", "DelaySeconds: 1", "DelaySeconds: 2");
    cloud.forget_calls();
    cloud.converges_by(&[
        "update stack/up: tags.team null -> data",
        "update stack/up/Queue: DelaySeconds 1 -> 2",
    ]);
    assert_eq!(executed(&cloud), ["up"]);
}

#[test]
fn a_consumers_own_replacement_is_refused_before_its_producer_changes() {
    let cloud = family("Word", &(DOWN.to_owned() + &stored("Copy", "!Ref In")));
    let is_refused = || {
        cloud.forget_calls();
        cloud.run("plan -f it.yaml").ok().says("± Table");
        cloud.apply().exits(3).says("--allow-destroy stack/down/Table");
        assert_eq!(executed(&cloud), [""; 0]);
    };
    cloud.append("it.yaml", TAGGED);
    cloud.edit("down.yaml", "orders", "sales");
    is_refused();
    // Now the output is not known, and only a change set tells that the edit replaces.
    cloud.edit("up.yaml", "first", "second");
    cloud.edit(
        "down.yaml",
        "sales, KeySchema: [{AttributeName: id",
        "orders, KeySchema: [{AttributeName: key",
    );
    is_refused();
    cloud.edit("down.yaml", "orders", "sales");
    cloud.run("apply -f it.yaml --yes --allow-destroy stack/down/Table").ok();
    assert_eq!(value(&cloud, "/Copy"), "second");
}

fn importing() -> String {
    let imports =
        [("A", "url"), ("B", "word")].map(|(id, name)| stored(id, &format!("!ImportValue {name}")));
    format!("Resources:\n{}", imports.concat())
}

#[test]
fn an_export_in_use_does_not_change() {
    let cloud = family("", &importing());
    cloud.forget_calls();
    for (old, new, export) in [("jobs", "work", "url"), ("first", "second", "word")] {
        cloud.write("up.yaml", UP.replace(old, new));
        let ran = cloud.run(ANYTHING).exits(3).never_says("export arn");
        ran.says(&format!("changes the export {export}, which is imported by down"));
    }
    assert_eq!(executed(&cloud), [""; 0]);
}

#[test]
fn an_importer_that_lets_go_is_updated_before_the_export_goes_or_changes() {
    let cloud = family("", &importing());
    for (import, old, new) in [("url", ", Export: {Name: url}", ""), ("word", "first", "second")] {
        cloud.edit("down.yaml", &format!("!ImportValue {import}"), "none");
        cloud.edit("up.yaml", old, new);
        cloud.forget_calls();
        cloud.converges();
        assert_eq!(executed(&cloud), ["down", "up"]);
    }
}

#[test]
fn a_siblings_output_replaces_nothing_until_it_changes() {
    let nested = |id: &str, more: &str| {
        format!(
            "  {id}: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: 'https://s3.amazonaws.com/templates/{id}'{more}}}}}\n"
        )
    };
    let passed = ", Parameters: {In: !GetAtt Up.Outputs.Name}";
    let cloud = described(&format!("Resources:\n{}{}", nested("Up", ""), nested("Down", passed)));
    let up = UP.replace("Outputs:\n", "Outputs:\n  Name: {Value: !GetAtt Queue.QueueName}\n");
    cloud.bucket("templates");
    cloud.s3("PUT", "/templates/Up", &up);
    cloud.s3("PUT", "/templates/Down", &DOWN.replace("orders", "!Ref In"));
    cloud.converges();

    cloud.append("t.yaml", TOPIC);
    cloud.converges_by(&["update stack/shop", "create stack/shop/Topic"]);
    cloud.append("it.yaml", TAGGED);
    cloud.s3("PUT", "/templates/Up", &up.replace("DelaySeconds: 1", "DelaySeconds: 2"));
    cloud.converges().says("Up/Queue DelaySeconds 1 → 2").never_says("known after apply");
    assert_eq!(cloud.ids("DynamoDB::Table"), ["jobs"]);

    cloud.s3("PUT", "/templates/Up", &up.replace("jobs", "work"));
    cloud.apply().exits(3).says("--allow-destroy stack/shop/Down/Table");
}

#[test]
fn a_stack_that_fails_by_itself_gives_its_own_reason() {
    let cloud =
        described(&format!("Outputs: {{It: {{Value: !GetAtt Topic.Nope}}}}\nResources:\n{TOPIC}"));
    cloud.apply().exits(1).says("attribute Nope").never_says("Eventual consistency");
    cloud.run("stack explain shop").ok().says("attribute Nope");
    cloud.run("stack watch shop").exits(1).says("is ROLLBACK_COMPLETE: shop");
}

#[test]
fn a_deletion_policy_that_is_a_function_is_evaluated() {
    let queue = |id: &str, choice: &str| {
        format!("  {id}: {{Type: AWS::SQS::Queue, DeletionPolicy: !If [Prod, {choice}]}}\n")
    };
    let head = "Parameters: {Stage: {Type: String, Default: prod}}\nConditions: {Prod: !Equals [!Ref Stage, prod]}\nResources:\n";
    let cloud = live(
        &(head.to_owned() + &queue("Kept", "Retain, Delete") + &queue("Gone", "Delete, Retain")),
    );
    let plan = cloud.run("destroy -f it.yaml --dry-run -o json").ok();
    assert_eq!(plan.changes(), ["delete stack/shop", "delete stack/shop/Gone"]);
    cloud.run("destroy -f it.yaml --yes").ok().says("is kept, by its DeletionPolicy");
    assert!(cloud.the("SQS::Queue")["id"].as_str().unwrap().contains("Kept"));
}

#[test]
fn only_what_failed_in_the_rollback_can_be_skipped() {
    let template = |value| format!("Resources:\n{}{}", stored("Stuck", value), TOPIC);
    let cloud = live(&template("one"));
    cloud.fault(json!({"kind": "resource", "logicalId": "Added", "reason": "no"}));
    cloud.fault(json!({"kind": "resource", "logicalId": "Stuck", "operation": "update", "reason": "no", "skip": 1}));
    cloud.write("t.yaml", template("two") + "  Added: {Type: AWS::SNS::Topic, DependsOn: Stuck}\n");
    cloud.apply().exits(1);
    for name in ["Nope", "Topic", "Added"] {
        let recover = format!("stack recover shop --yes --skip {name}");
        cloud.without_writes(|| cloud.run(&recover).exits(1).says("It is stuck on Stuck."));
    }
}
