//! The command lines and parameter files that people have written for `aws cloudformation deploy`.

use serde_json::{Value, json};

use super::{TEMPLATE, status};
use crate::support::{Cloud, Home};

const DEPLOY: &str = "stack deploy shop --template-file t.yaml --yes";
const TOPIC_ARN: &str = "arn:aws:sns:us-west-2:123456789012:deploys";

fn with_secret() -> Cloud {
    let cloud = Cloud::new();
    let secret = "Parameters:\n  Password: {Type: String, NoEcho: true, Default: ''}\n";
    cloud.write("t.yaml", TEMPLATE.replace("Parameters:\n", secret));
    cloud
}

fn users_tags(cloud: &Cloud) -> Value {
    let mut tags = Cloud::tags(&cloud.stack("shop"));
    tags.as_object_mut().unwrap().retain(|key, _| !keelctl_stack::is_reserved_tag(key));
    tags
}

#[test]
fn each_flag_takes_its_own_part_of_a_codepipeline_file_and_the_rest_is_named() {
    let cloud = with_secret();
    let file = json!({
        "Parameters": {"Password": "hunter2", "Timeout": "45"},
        "Tags": {"team": "data"},
        "StackPolicy": {"Statement": [{"Effect": "Deny"}]},
    });
    cloud.write("p.json", file.to_string());
    cloud
        .run(&format!("{DEPLOY} --parameter-overrides file://p.json --tags file://./p.json"))
        .ok()
        .says("`StackPolicy` in ./p.json is not applied")
        .never_says("`Tags` in")
        .never_says("hunter2");
    assert_eq!(users_tags(&cloud), json!({"team": "data"}));
    assert_eq!(cloud.the("SQS::Queue")["VisibilityTimeout"].to_string().replace('"', ""), "45");
    cloud
        .run(&format!("{DEPLOY} --parameter-overrides file://~/p.json"))
        .ok()
        .says("`Tags` in ~/p.json is not applied");

    cloud.write("p.json", r#"{"Parameters": {"Password": "hunter2"}}"#);
    cloud.run(&format!("{DEPLOY} --tags file://p.json")).ok().says("No changes.");
    assert_eq!(users_tags(&cloud), json!({"team": "data"}));
}

#[test]
fn parameters_in_any_form_never_become_tags() {
    let cloud = with_secret();
    for file in [
        r#"["Password=hunter2"]"#,
        r#"{"Password": "hunter2"}"#,
        r#"[{"ParameterKey": "Other", "ParameterValue": "hunter2"}]"#,
    ] {
        cloud.write("p.json", file);
        let run = || cloud.run(&format!("{DEPLOY} --tags file://p.json"));
        cloud.without_writes(|| run().exits(1).never_says("hunter2"));
    }
}

#[test]
fn a_value_that_would_arrive_changed_or_stands_in_the_wrong_place_is_refused_unshown() {
    let home = Home::offline();
    home.write("t.yaml", with_secret().read("t.yaml"));
    for (arguments, fault) in [
        (
            r#"shop --parameter-overrides {"Timeout":null}"#,
            "`Timeout` in --parameter-overrides is not text",
        ),
        ("shop --parameter-overrides Password=****", "the mask that AWS prints"),
        ("shop --capabilities CAPABILITY_IAM Password=hunter2", "not a capability"),
        ("shop --notification-arns Password=hunter2", "SNS topics"),
        ("Password=hunter2", "where the stack's name belongs"),
    ] {
        let ran = home.run(&format!("stack deploy --template-file t.yaml --yes {arguments}"));
        ran.exits(1).says(fault).never_says("hunter2");
    }
}

#[test]
fn an_override_for_another_template_is_a_warning_and_the_clis_other_spellings_work() {
    let cloud = with_secret();
    cloud.write("p.json", r#"{"Parameters": [{"ParameterKey": "Bucket", "ParameterValue": "b"}]}"#);
    let line = format!(
        r#"stack deploy --stack-name x --stack-name shop --template t.yaml --yes --no-cli-pager --endpoint-url {}
           --capabilities ["CAPABILITY_IAM"] --parameter-override file://p.json Password=a hunter=2 --tags"#,
        cloud.endpoint
    );
    crate::support::Server::start(
        cloud.keelctl(&line).env("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
    )
    .finish()
    .ok()
    .says("`Bucket` is not used")
    .says("argument 3 of --parameter-overrides is not used")
    .never_says("hunter");
    assert_eq!(status(&cloud), "CREATE_COMPLETE");
    cloud.run(&format!("{DEPLOY} --parameter-overrides --capabilities")).ok().says("No changes.");
}

#[test]
fn topics_are_set_kept_when_left_out_and_cleared() {
    let cloud = with_secret();
    let has_topic = || cloud.query("cloudformation", "DescribeStacks", &[]).contains(TOPIC_ARN);
    cloud.run(DEPLOY).ok();
    let with_topic = format!("{DEPLOY} --notification-arns {TOPIC_ARN}");
    cloud.run(&with_topic).ok().says("notificationARNs");
    cloud.run(&with_topic).ok().says("No changes.");
    cloud.run(&format!("{DEPLOY} --parameter-overrides Timeout=5")).ok();
    assert!(has_topic());
    cloud.run(&format!("{DEPLOY} --notification-arns")).ok();
    assert!(!has_topic());
}

#[test]
fn with_rollback_disabled_a_failure_keeps_what_it_made_and_the_next_run_carries_on() {
    let cloud = Cloud::new();
    let deploy = format!("{DEPLOY} --no-disable-rollback --disable-rollback");
    cloud.write("t.yaml", TEMPLATE);
    for (topic, failed) in [("First", "CREATE_FAILED"), ("Second", "UPDATE_FAILED")] {
        cloud
            .append("t.yaml", &format!("  {topic}: {{Type: AWS::SNS::Topic, DependsOn: Queue}}\n"));
        cloud.fault(json!({"kind": "resource", "logicalId": topic, "reason": "No room"}));
        cloud.run(&deploy).exits(1).says("No room");
        assert_eq!((status(&cloud), cloud.all("SQS::Queue").len()), (json!(failed), 1));
        cloud.heal();
        cloud.forget_calls();
        cloud.run(&deploy).ok().says("carries on from there");
        let undoes = |it: &String| it.starts_with("DeleteStack") || it.starts_with("RollbackStack");
        assert!(!cloud.writes().iter().any(undoes));
    }
    assert_eq!(cloud.all("SNS::Topic").len(), 2);
    cloud.run(&deploy).ok().says("No changes.");

    cloud.edit("t.yaml", "QueueName: jobs", "QueueName: work");
    let replace = format!("{deploy} --allow-destroy stack/shop/Queue");
    cloud.run(&replace).exits(3).says("cannot replace Queue with rollback disabled");
    cloud.run(&format!("{replace} --no-disable-rollback")).ok();
}

#[test]
fn an_empty_change_set_fails_only_when_asked_to() {
    let cloud = with_secret();
    let strict = format!("{DEPLOY} --fail-on-empty-changeset");
    cloud.run(&strict).ok();
    cloud.run(&strict).exits(1).says("nothing to change");
    cloud.run(&format!("{strict} --no-execute-changeset")).exits(1).says("nothing to change");
    cloud.run(&format!("{strict} --no-fail-on-empty-changeset")).ok();
}

#[test]
fn a_small_template_is_uploaded_when_forced_and_encrypted_with_the_key() {
    let cloud = with_secret();
    cloud.bucket("templates");
    cloud.run(&format!("{DEPLOY} --s3-bucket templates --force-upload")).ok();
    let listing = cloud.s3("GET", "/templates?list-type=2", "");
    let key = listing.split_once("<Key>").unwrap().1.split_once("</Key>").unwrap().0;

    let encrypted = format!("{DEPLOY} --parameter-overrides Timeout=5 --kms-key-id alias/ci");
    cloud.run(&format!("{encrypted} --s3-bucket templates")).ok();
    let reply = cloud.reply("s3", "HEAD", &format!("/templates/{key}"), ("text/plain", ""));
    assert_eq!(reply.headers()["x-amz-server-side-encryption-aws-kms-key-id"], "alias/ci");
    cloud.run(&encrypted).ok().says("nothing is uploaded");
}
