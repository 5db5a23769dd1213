//! The lifecycle against ministack, a CloudFormation that we did not write.

use serde_json::json;

use super::{TEMPLATE, TOPIC, create_by_hand, manifest};
use crate::support::{Cloud, ministack};

fn status(cloud: &Cloud) -> serde_json::Value {
    cloud.run("status -f it.yaml -o json").ok().json()["stacks"][0]["status"].clone()
}

#[test]
#[ignore = "needs ministack"]
fn create_edit_refuse_fail_recover_and_destroy() {
    let (cloud, _home) = ministack();
    cloud.write("it.yaml", manifest("shop", "t.yaml") + "  terminationProtection: true\n");
    let taken = "  Taken: {Type: AWS::SSM::Parameter, Properties: {Name: /taken, Type: String, Value: x}}\n";
    cloud.ssm("PutParameter", json!({"Name": "/taken", "Type": "String", "Value": "theirs"}));

    cloud.write("t.yaml", format!("{TEMPLATE}{taken}"));
    cloud.apply().exits(1).says("Taken (AWS::SSM::Parameter, t.yaml:11) CREATE_FAILED");
    assert_eq!(status(&cloud), "ROLLBACK_COMPLETE");
    cloud.write("t.yaml", TEMPLATE);
    cloud.converges().says("deleted and made again");
    cloud.run("stack outputs shop Url").ok().says("/jobs");

    cloud.append("it.yaml", "  stackParameters: [{key: Timeout, value: 60}]\n");
    cloud.append("t.yaml", TOPIC);
    cloud.converges().says("VisibilityTimeout 30 → 60").says("+ Topic");

    cloud.append("t.yaml", taken);
    cloud.apply().exits(1).says("Taken");
    assert_eq!(status(&cloud), "UPDATE_ROLLBACK_COMPLETE");
    cloud.run("stack explain shop").ok().says("Taken");

    cloud.write("t.yaml", format!("{}{TOPIC}", TEMPLATE.replace("jobs", "tasks")));
    cloud.apply().exits(3).says("--allow-destroy stack/shop/Queue");
    cloud.run("apply -f it.yaml --yes --allow-destroy stack/shop/Queue").ok();
    cloud.run("stack outputs shop Url").ok().says("/tasks");

    cloud.run("destroy -f it.yaml --yes").exits(3).says("termination protection");
    cloud.run("destroy -f it.yaml --yes --allow-destroy stack/shop").ok();
    assert_eq!(status(&cloud), "ABSENT");
    cloud.run("destroy -f it.yaml --yes").ok().says("Nothing to destroy.");
}

#[test]
#[ignore = "needs ministack"]
fn imports_large_templates_strangers_and_a_running_operation() {
    let (cloud, _home) = ministack();
    cloud.bucket("templates");
    cloud.write("it.yaml", manifest("user", "user.yaml") + &manifest("base", "base.yaml"));
    cloud.write(
        "base.yaml",
        format!(
            "{}# {}\n",
            TEMPLATE.replace("!Ref Queue}", "!Ref Queue, Export: {Name: url}}"),
            "padding ".repeat(7000)
        ),
    );
    cloud.write("user.yaml", "Resources:\n  Copy: {Type: AWS::SSM::Parameter, Properties: {Name: /copy, Type: String, Value: !ImportValue url}}\n");
    cloud.run("apply -f it.yaml --yes --template-bucket templates").ok();
    assert!(
        cloud.ssm("GetParameter", json!({"Name": "/copy"}))["Parameter"]["Value"]
            .as_str()
            .unwrap()
            .ends_with("/jobs")
    );
    cloud.run("plan -f it.yaml --detailed-exitcode").ok();
    cloud.run("destroy -f it.yaml --yes").ok();

    let held = "Resources:\n  Wait: {Type: AWS::CloudFormation::WaitCondition, CreationPolicy: {ResourceSignal: {Timeout: PT10M}}}\n";
    create_by_hand(&cloud, "held", held, &[]);
    cloud.write("held.yaml", format!("{held}{TOPIC}"));
    cloud.run("stack deploy held --template-file held.yaml --yes").exits(3).says("--adopt");
    let mut deploy = cloud.start("stack deploy held --template-file held.yaml --yes --adopt");
    deploy.until_it_says("wait for stack held: started");
    cloud.query(
        "cloudformation",
        "SignalResource",
        &[
            ("StackName", "held"),
            ("LogicalResourceId", "Wait"),
            ("UniqueId", "1"),
            ("Status", "SUCCESS"),
        ],
    );
    deploy.finish().ok().says("+ Topic");
}
