//! Parameter files, stack policies, topics, alarms and `stack cancel`.

use serde_json::json;

use super::{TEMPLATE, described, live, status, stored, value};

#[test]
fn parameters_are_read_in_every_form_that_people_keep_them_in() {
    let template =
        "Parameters:\n  Version: {Type: String}\n  Zones: {Type: CommaDelimitedList}\nResources:\n";
    let cloud = described(
        &(template.to_owned()
            + &stored("Both", "!Join [' ', [!Ref Version, !Join [+, !Ref Zones]]]")),
    );
    cloud.append("it.yaml", "  parameterFiles: [p]\n");
    for file in [
        r#"[{"ParameterKey": "Version", "ParameterValue": "1.10"}, {"ParameterKey": "Zones", "ParameterValue": "a,b"}]"#,
        r#"{"Parameters": {"Version": 1.10, "Zones": ["a", "b"]}}"#,
        "template-file-path: t.yaml\nparameters:\n  Version: 1.10\n  Zones: a,b\n",
        "Version: 1.10\nZones:\n  - a\n  - b\n",
        "\u{feff}# production\r\nVersion=1.10\r\n\r\nZones = \"a,b\"\r\n",
    ] {
        cloud.write("p", file);
        for command in [
            "plan -f it.yaml",
            "stack deploy other --template-file t.yaml --no-execute-changeset --parameter-overrides file://p",
        ] {
            cloud.run(command).ok().says("parameters.Version 1.10").says("parameters.Zones a,b");
        }
    }
    cloud.write("q", "Version=2\nPasword hunter2\n");
    cloud.edit("it.yaml", "[p]", "[p, q]\n  stackParameters: [{key: Zones, value: [1, c]}]");
    cloud
        .run("validate -f it.yaml")
        .exits(1)
        .says("line 2 of q is not Key=Value")
        .never_says("hunter2");
    cloud.write("q", r#"{"Parameters": {"Version": 2}, "Tags": {"team": "web"}}"#);
    cloud.converges().says("not its tags");
    assert_eq!(value(&cloud, "/Both"), "2 1+c");
}

#[test]
fn a_policy_is_set_after_the_creation_and_a_new_one_governs_its_own_update() {
    let cloud = described(TEMPLATE);
    cloud.append("it.yaml", "  stackPolicyPath: policy.yaml\n");
    cloud.write("policy.yaml", "Statement: [{Effect: Allow, Action: 'Update:*', Principal: '*'}]");
    cloud.run("validate -f it.yaml").exits(1).says("has no Resource in statement 1");
    cloud.edit("policy.yaml", "'*'}", "'*', NotResource: LogicalResourceId/Queue}");
    cloud.converges();
    cloud.append("it.yaml", "  stackParameters: [{key: Timeout, value: 60}]\n");
    cloud.apply().exits(1).says("denied by stack policy").says("stackPolicyPath");
    cloud.edit("policy.yaml", "/Queue", "/Other");
    cloud.converges();
    assert_eq!(status(&cloud), "UPDATE_COMPLETE");
}

#[test]
fn topics_and_alarms_are_set_kept_and_removed() {
    let alarm = "  Alarm: {Type: AWS::CloudWatch::Alarm, Properties: {AlarmName: errors}}\n";
    let cloud = live(&format!("{TEMPLATE}{alarm}"));
    let (plain, arn) =
        (cloud.read("it.yaml"), "arn:aws:cloudwatch:us-west-2:123456789012:alarm:errors");
    let topic = "arn:aws:sns:us-west-2:123456789012:deploys";
    cloud.append("it.yaml", &format!("  notificationARNs: [{topic}]\n  rollbackAlarms: [{arn}]\n  rollbackMonitoringMinutes: 5\n"));
    cloud.converges().says("rollbackAlarms");
    let described = || cloud.query("cloudformation", "DescribeStacks", &[("StackName", "shop")]);
    assert!([arn, topic, "<MonitoringTimeInMinutes>5<"].iter().all(|it| described().contains(it)));
    cloud.write("it.yaml", &plain);
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.append("it.yaml", "  notificationARNs: []\n  rollbackAlarms: []\n");
    cloud.converges();
    assert!(!described().contains(arn) && !described().contains(topic));
}

#[test]
fn cancel_rolls_a_running_update_back() {
    let cloud = live(TEMPLATE);
    cloud.without_writes(|| {
        cloud.run("stack cancel shop --yes").exits(1).says("no update to cancel")
    });
    cloud.fault(json!({"kind": "hold", "logicalId": "Topic", "operation": "create"}));
    cloud.append("t.yaml", super::TOPIC);
    let apply = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is("shop", "UPDATE_IN_PROGRESS");
    cloud.run("stack cancel shop --yes").ok();
    assert_eq!(status(&cloud), "UPDATE_ROLLBACK_COMPLETE");
    apply.finish().exits(1);
}

#[test]
fn a_parameter_beside_a_section_is_not_passed_over() {
    let cloud = described(TEMPLATE);
    cloud.append("it.yaml", "  parameterFiles: [p.yaml]\n");
    cloud.write("p.yaml", "Timeout: 60\nTags: []\n");
    cloud.run("validate -f it.yaml").exits(1).says("`Timeout` in p.yaml would not be read");
}
