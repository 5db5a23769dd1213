//! `stack deploy`, with the AWS CLI's flags.

use serde_json::json;

use super::{TEMPLATE, TOPIC, change_sets, status};
use crate::support::Cloud;

const DEPLOY: &str = "stack deploy shop --template-file t.yaml --yes";

fn with_template(template: &str) -> Cloud {
    let cloud = Cloud::new();
    cloud.write("t.yaml", template);
    cloud
}

fn timeout(cloud: &Cloud) -> String {
    cloud.the("SQS::Queue")["VisibilityTimeout"].to_string().replace('"', "")
}

#[test]
fn a_parameter_or_the_tags_left_out_keep_their_values() {
    let cloud = with_template(&TEMPLATE.replace(", Default: 30", ""));
    cloud.without_writes(|| cloud.run(DEPLOY).exits(1).says("needs a value for Timeout"));
    cloud.run(&format!("{DEPLOY} --parameter-overrides Timeout=45 --tags team=a cost=b=c")).ok();
    cloud.without_writes(|| cloud.run(DEPLOY).ok().says("No changes."));

    cloud.append("t.yaml", TOPIC);
    cloud.run("stack deploy --stack-name shop --template-file t.yaml --no-fail-on-empty-changeset --yes").ok();
    assert_eq!(
        (timeout(&cloud), Cloud::tags(&cloud.stack("shop"))["cost"].clone()),
        ("45".to_owned(), json!("b=c"))
    );
    cloud.run(&format!("{DEPLOY} --tags team=a")).ok().says("tags.cost b=c → (none)");
}

#[test]
fn overrides_come_in_each_of_the_aws_clis_file_formats() {
    let cloud = with_template(TEMPLATE);
    for (value, file) in [
        ("1", r#"["Timeout=1"]"#),
        ("2", r#"[{"ParameterKey": "Timeout", "ParameterValue": "2"}]"#),
        ("3", "\u{feff}{\"Parameters\": {\"Timeout\": 3}}\r\n"),
    ] {
        cloud.write("p.json", file);
        cloud.run(&format!("{DEPLOY} --parameter-overrides file://p.json")).ok();
        assert_eq!(timeout(&cloud), value);
    }
    cloud.write("p.json", r#"["Timeout=hunter2""#);
    cloud.without_writes(|| {
        cloud
            .run(&format!("{DEPLOY} --parameter-overrides file://p.json"))
            .exits(1)
            .says("p.json is not valid JSON")
            .never_says("hunter2");
        cloud
            .run(&format!("{DEPLOY} --parameter-overrides hunter2"))
            .exits(1)
            .says("is not Key=Value")
            .never_says("hunter2");
        cloud
            .run(&format!("{DEPLOY} --parameter-overrides timeout=1"))
            .exits(1)
            .says("Did you mean `Timeout`?");
    });
}

#[test]
fn a_change_set_can_be_left_for_review_and_is_then_the_one_that_runs() {
    let cloud = with_template(TEMPLATE);
    cloud.run(&format!("{DEPLOY} --no-execute-changeset")).ok().says("Left for review");
    assert_eq!((status(&cloud), change_sets(&cloud)), (json!("REVIEW_IN_PROGRESS"), 1));
    cloud.run(DEPLOY).ok();

    cloud.append("t.yaml", TOPIC);
    let staged = || {
        cloud.run(&format!("{DEPLOY} --no-execute-changeset -o json")).ok().json()["changeSet"]
            .clone()
    };
    assert_eq!(staged(), staged(), "the same request has the same name");
    assert_eq!((cloud.all("SNS::Topic").len(), change_sets(&cloud)), (0, 1));
    cloud.run(DEPLOY).ok();
    assert_eq!((cloud.all("SNS::Topic").len(), change_sets(&cloud)), (1, 0));
}

#[test]
fn an_edit_and_its_reverse_and_the_edit_again_all_run_under_the_longest_name() {
    let cloud = with_template(TEMPLATE);
    for value in ["1", "2", "1", "2"] {
        cloud.run(&format!("stack deploy {} --template-file t.yaml --yes --parameter-overrides Timeout={value}", "s".repeat(128))).ok();
        assert_eq!(timeout(&cloud), value);
    }
}

#[test]
fn a_large_template_goes_through_s3_under_a_name_made_from_its_content() {
    let cloud = with_template(&format!("{TEMPLATE}# {}\n", "padding ".repeat(7000)));

    cloud
        .run(&format!("{DEPLOY} --s3-bucket missing"))
        .exits(1)
        .says("cannot put the template of stack shop in bucket missing");

    cloud.bucket("templates");
    cloud.run(&format!("{DEPLOY} --s3-bucket templates --s3-prefix ci/")).ok();
    cloud
        .run(&format!(
            "{DEPLOY} --template-bucket templates --s3-prefix ci --parameter-overrides Timeout=5"
        ))
        .ok();
    assert_eq!(cloud.s3("GET", "/templates?list-type=2", "").matches("<Key>ci/").count(), 1);
    cloud.without_writes(|| cloud.run(DEPLOY).ok().says("No changes."));

    cloud.run(&format!("{DEPLOY} --parameter-overrides Timeout=6")).ok().says("+ bucket/keelctl-");
    assert!(
        cloud
            .s3("GET", "/keelctl-123456789012-us-west-2?list-type=2", "")
            .contains("<Key>keelctl/")
    );
}

#[test]
fn a_template_with_a_transform_is_settled_by_a_change_set() {
    let template = "Transform: AWS::LanguageExtensions\nResources:\n  'Fn::ForEach::Topics': [Name, [A, B], {'Topic${Name}': {Type: AWS::SNS::Topic}}]\n";
    let cloud = with_template(template);
    let deploy = format!("{DEPLOY} --capabilities CAPABILITY_AUTO_EXPAND");
    cloud.run(&deploy).ok().says("+ TopicB");
    cloud.run(&deploy).ok().says("No changes.");
    cloud.edit("t.yaml", "[A, B]", "[A]");
    cloud.run(&deploy).exits(3).says("--allow-destroy stack/shop/TopicB");
}

#[test]
fn a_manifest_takes_over_a_deployed_stack_only_when_told() {
    let cloud = with_template(TEMPLATE);
    cloud.run(DEPLOY).ok();
    cloud.write("it.yaml", super::manifest("shop", "t.yaml"));
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("made by `keelctl stack deploy`")
    });
    cloud.run("apply -f it.yaml --yes --adopt").ok();
    cloud.without_writes(|| {
        cloud.run(DEPLOY).exits(3).says("belongs to the CloudFormationStack shop")
    });
}
