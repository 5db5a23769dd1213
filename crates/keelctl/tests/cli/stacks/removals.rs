//! Removals that look harmless, or like a move, and are not.

use super::{TEMPLATE, TOPIC, create_by_hand, live, manifest, nesting, stored};
use crate::support::Cloud;

fn table(id: &str, more: &str) -> String {
    format!(
        "  {id}:\n    Type: AWS::DynamoDB::Table\n    Properties:\n      KeySchema: [{{AttributeName: id, KeyType: HASH}}]\n{more}"
    )
}

const NAMED: &str = "      TableName: orders\n";
const ANYTHING: &str = "apply -f it.yaml --yes --allow-destroy *";

#[test]
fn a_named_table_is_not_moved_between_stacks_by_deleting_it() {
    let cloud = Cloud::with(&(manifest("old", "old.yaml") + &manifest("new", "new.yaml")));
    let without = format!("Resources:\n{TOPIC}");
    let with = without.clone() + &table("Table", NAMED);
    cloud.write("old.yaml", &with);
    cloud.write("new.yaml", &without);
    cloud.apply().ok();
    cloud.write("old.yaml", &without);
    cloud.write("new.yaml", &with);
    cloud.without_writes(|| {
        cloud
            .run(ANYTHING)
            .exits(3)
            .says("its name is taken: it and stack/old/Table")
            .says("moved: [{from: stack/old/Table, to: Table}]")
    });
}

#[test]
fn dropping_a_retained_table_for_its_twin_is_a_named_loss() {
    let cloud = live(&format!("Resources:\n{}", table("Table", "    DeletionPolicy: Retain\n")));
    cloud.edit("t.yaml", "  Table:", "  Orders:");
    cloud.apply().exits(3).says("look like one resource").says(
        "moved: [{from: Table, to: Orders}] If the loss is what you want, add: --allow-destroy stack/shop/Table",
    );
    cloud.run("apply -f it.yaml --yes --allow-destroy stack/shop/Table").ok();
    assert_eq!(cloud.all("DynamoDB::Table").len(), 2);
}

#[test]
fn a_policy_with_a_deny_is_a_named_loss_and_one_without_is_not() {
    let policy = |effect: &str| {
        format!(
            "  {effect}: {{Type: AWS::IAM::ManagedPolicy, Properties: {{PolicyDocument: {{Statement: [{{Effect: {effect}, Action: 's3:*', Resource: '*'}}]}}}}}}\n"
        )
    };
    let cloud = live(&format!("{TEMPLATE}{}{}", policy("Allow"), policy("Deny")));
    cloud.write("t.yaml", TEMPLATE);
    cloud.apply().exits(3).says("which has a Deny").never_says("--allow-destroy stack/shop/Allow");
    cloud.run("apply -f it.yaml --yes --allow-destroy stack/shop/Deny").ok();
}

#[test]
fn what_another_stack_was_given_is_not_deleted_under_it_unasked() {
    let launch =
        "  Launch: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateData: {}}}\n";
    let cloud = live(&format!("{TEMPLATE}{launch}"));
    let given = format!("{},{}", cloud.ids("SQS::Queue")[0], cloud.ids("EC2::LaunchTemplate")[0]);
    create_by_hand(
        &cloud,
        "worker",
        &format!("Parameters:\n  In: {{Type: CommaDelimitedList}}\nResources:\n{TOPIC}"),
        &[
            ("Parameters.member.1.ParameterKey", "In"),
            ("Parameters.member.1.ParameterValue", &given),
        ],
    );
    cloud.until_stack_is("worker", "CREATE_COMPLETE");

    cloud.write("t.yaml", TEMPLATE);
    cloud.apply().exits(3).says("Launch (AWS::EC2::LaunchTemplate, in use by stack/worker)");
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("--allow-destroy stack/shop/Queue")
    });
    cloud.run("stack delete worker --adopt --yes").ok();
    cloud.is_destroyed_whole();
}

const LAUNCH: &str =
    "  Launch: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateData: {}}}\n";

#[test]
fn a_stack_that_changes_in_the_same_run_is_a_user_until_its_files_let_go() {
    let cloud = live(&format!("{TEMPLATE}{LAUNCH}"));
    let id = cloud.ids("EC2::LaunchTemplate").remove(0);
    cloud.append("it.yaml", &manifest("worker", "worker.yaml"));
    cloud.write("worker.yaml", format!("Resources:\n{}", stored("Id", &id)));
    cloud.converges();
    cloud.write("t.yaml", TEMPLATE);
    cloud.append("it.yaml", "  stackTags: [{key: team, value: web}]\n");
    cloud.apply().exits(3).says("in use by stack/worker");

    cloud.edit("worker.yaml", &id, "none");
    cloud.forget_calls();
    cloud.converges();
    let mut executed = cloud.writes();
    executed.retain(|it| it.starts_with("ExecuteChangeSet"));
    assert_eq!(executed, ["ExecuteChangeSet worker", "ExecuteChangeSet shop"]);
}

#[test]
fn an_arn_in_another_template_is_a_use_even_of_a_stack_with_no_outputs() {
    let cloud =
        live("Resources:\n  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs}}\n");
    let arn = "!Sub 'arn:aws:sqs:${AWS::Region}:${AWS::AccountId}:jobs'";
    create_by_hand(&cloud, "worker", &format!("Resources:\n{}", stored("Arn", arn)), &[]);
    cloud.until_stack_is("worker", "CREATE_COMPLETE");
    cloud.run("destroy -f it.yaml --yes").exits(3).says("in use by stack/worker");
}

#[test]
fn a_name_is_taken_however_its_account_is_spelt() {
    let queue =
        |name| format!("  Queue: {{Type: AWS::SQS::Queue, Properties: {{QueueName: {name}}}}}\n");
    let cloud = live(&format!("Resources:\n{TOPIC}{}", queue("!Sub 'jobs-${AWS::AccountId}'")));
    cloud.write("t.yaml", format!("Resources:\n{TOPIC}"));
    cloud.append("it.yaml", &manifest("new", "new.yaml"));
    cloud.write("new.yaml", format!("Resources:\n{}", queue("jobs-123456789012")));
    cloud.run(ANYTHING).exits(3).says("its name is taken");
}

#[test]
fn what_a_dropped_nested_stack_holds_is_listed_and_goes_with_its_name() {
    let cloud = nesting(TEMPLATE);
    cloud.converges();
    cloud.write("t.yaml", format!("Resources:\n{TOPIC}"));
    cloud.apply().exits(3).says("stack/shop/Inner/Queue");
    cloud.run("apply -f it.yaml --yes --allow-destroy stack/shop/Inner").ok();
}

#[test]
fn a_stack_that_can_let_go_only_afterwards_is_still_a_user() {
    let policy = "  Policy: {Type: AWS::IAM::ManagedPolicy, Properties: {PolicyDocument: {Statement: [{Effect: Allow, Action: 's3:*', Resource: '*'}]}}}\n";
    let output = "  Policy: {Value: !Ref Policy}\n";
    let cloud = live(&format!(
        "{}{policy}",
        TEMPLATE.replace("Outputs:\n", &format!("Outputs:\n{output}"))
    ));
    let take = |key| {
        format!(
            "    - {{key: {key}, valueFrom: {{stackOutput: {{stackName: shop, outputKey: {key}}}}}}}\n"
        )
    };
    let (kept, dropped) = (take("Url"), take("Policy"));
    cloud.append(
        "it.yaml",
        &format!("{}  stackParameters:\n{kept}{dropped}", manifest("app", "app.yaml")),
    );
    let parameters = "Parameters: {Url: {Type: String}, Policy: {Type: String, Default: none}}";
    cloud.write("app.yaml", format!("{parameters}\nResources:\n{}", stored("Held", "!Ref Policy")));
    cloud.converges();

    cloud.edit("it.yaml", &dropped, "");
    cloud.write("t.yaml", TEMPLATE);
    cloud.apply().exits(3).says("stack/app would let go of it only afterwards");
}

#[test]
fn names_that_only_end_alike_are_not_one_resource() {
    let template = |stage: &str| {
        let arn = format!("arn:aws:ssm:us-west-2:123456789012:parameter/{stage}/url");
        let own = format!(
            "{{Type: AWS::SSM::Parameter, Properties: {{Name: /{stage}/url, Type: String, Value: '{arn}'}}}}"
        );
        format!("Resources:\n  Url: {own}\n")
    };
    let cloud = live(&template("staging"));
    create_by_hand(&cloud, "prod", &template("prod"), &[]);
    cloud.until_stack_is("prod", "CREATE_COMPLETE");
    cloud.run("destroy -f it.yaml --yes").ok();
}
