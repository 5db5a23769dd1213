//! A manifest from first apply to destroy.

use serde_json::json;

use super::{TEMPLATE, TOPIC, change_sets, create_by_hand, described, live, manifest};
use crate::support::Cloud;

#[test]
fn create_then_nothing_then_edit_then_destroy() {
    let cloud = described(TEMPLATE);
    assert_eq!(cloud.planned(), ["create stack/shop", "create stack/shop/Queue"]);
    assert!(cloud.writes().iter().all(|it| it.contains("keelctl-plan-")));
    cloud.is_empty();
    cloud.converges();
    assert_eq!(
        cloud
            .query("cloudformation", "GetTemplate", &[("StackName", "shop")])
            .matches("!Ref")
            .count(),
        2,
        "sent as written"
    );
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));

    cloud.append("it.yaml", "  stackParameters: [{key: Timeout, value: 60}]\n");
    cloud.append("t.yaml", TOPIC);
    let plan = [
        "update stack/shop: parameters.Timeout 30 -> 60",
        "update stack/shop/Queue: VisibilityTimeout 30 -> 60",
        "create stack/shop/Topic",
    ];
    assert_eq!(cloud.planned(), plan);
    assert_eq!(change_sets(&cloud), 0);
    cloud.forget_calls();
    cloud.converges();
    assert_eq!(
        cloud.writes(),
        ["CreateChangeSet shop", "ExecuteChangeSet shop"],
        "the change set of the plan is the one that runs"
    );

    cloud.write("it.yaml", manifest("shop", "t.yaml"));
    cloud.converges_by(&[
        "update stack/shop: parameters.Timeout 60 -> 30",
        "update stack/shop/Queue: VisibilityTimeout 60 -> 30",
    ]);
    cloud.is_destroyed_whole();
    cloud.without_writes(|| cloud.run("destroy -f it.yaml --yes").ok().says("Nothing to destroy."));
    cloud.converges();
}

#[test]
fn both_wordings_of_no_changes_execute_nothing_and_leave_nothing() {
    let secret = TEMPLATE.replace(
        "Parameters:\n",
        "Parameters:\n  Key: {Type: String, NoEcho: true, Default: ''}\n",
    );
    for (template, edit) in [
        (TEMPLATE, "Description: only words\n"),
        (&secret, ""),
        (&format!("Description: café\n{TEMPLATE}"), ""),
    ] {
        let cloud = live(template);
        cloud.append("t.yaml", edit);
        cloud.forget_calls();
        cloud.converges().says("No changes.");
        assert!(
            cloud.writes().iter().all(|write| !write.starts_with("Execute")),
            "{:?}",
            cloud.writes()
        );
        assert_eq!(change_sets(&cloud), 0);
    }
}

#[test]
fn an_edit_is_found_even_where_get_template_hides_it() {
    let cloud = live(
        "Resources:\n  Word: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: café}}\n",
    );
    cloud.edit("t.yaml", "café", "cafè");
    cloud.converges();
    assert_eq!(cloud.the("SSM::Parameter")["Value"], "cafè");
}

#[test]
fn reformatting_a_template_is_no_change_and_an_output_alone_is_one() {
    let cloud = live(TEMPLATE);
    cloud.edit("t.yaml", "!Ref Timeout", "{Ref: Timeout} # the same");
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    cloud.edit("t.yaml", "Outputs:\n", "Outputs:\n  Word: {Value: hello}\n");
    cloud.converges_by(&["update stack/shop: outputs.Word.Value null -> hello"]);
    assert_eq!(cloud.run("stack outputs shop Word").ok().stdout, "hello\n");
}

#[test]
fn an_ssm_parameter_that_moved_is_a_change() {
    let cloud = described(&TEMPLATE.replace(
        "{Type: Number, Default: 30}",
        "{Type: 'AWS::SSM::Parameter::Value<String>', Default: /timeout}",
    ));
    let set = |value: &str| {
        cloud.ssm(
            "PutParameter",
            json!({"Name": "/timeout", "Type": "String", "Value": value, "Overwrite": true}),
        )
    };
    set("30");
    cloud.converges();
    set("45");
    cloud.converges().says("~ Queue VisibilityTimeout");
    assert_eq!(cloud.the("SQS::Queue")["VisibilityTimeout"].to_string().replace('"', ""), "45");
}

#[test]
fn only_the_tags_that_we_set_are_removed() {
    let cloud = described(TEMPLATE);
    cloud.append("it.yaml", "  stackTags: [{key: team, value: a}, {key: old, value: x}]\n");
    cloud.converges();
    let mut tags = Cloud::tags(&cloud.stack("shop"));
    tags["theirs"] = json!("1");
    let pairs = tags.as_object().unwrap().iter().enumerate().flat_map(|(index, (key, value))| {
        [
            (format!("Tags.member.{}.Key", index + 1), key.as_str()),
            (format!("Tags.member.{}.Value", index + 1), value.as_str().unwrap()),
        ]
    });
    let pairs: Vec<_> = pairs.collect();
    let fields: Vec<_> = pairs
        .iter()
        .map(|(key, value)| (key.as_str(), *value))
        .chain([("StackName", "shop"), ("UsePreviousTemplate", "true")])
        .collect();
    cloud.query("cloudformation", "UpdateStack", &fields);
    cloud.until_stack_is("shop", "UPDATE_COMPLETE");
    cloud.without_writes(|| assert_eq!(cloud.planned(), [""; 0]));

    cloud.edit("it.yaml", "a}, {key: old, value: x}", "b}");
    cloud
        .converges_by(&["update stack/shop: tags.team a -> b; tags.old x -> null"])
        .says("the tags reach 1 resource");
    let tags = Cloud::tags(&cloud.stack("shop"));
    assert_eq!(json!([tags["team"], tags["old"], tags["theirs"]]), json!(["b", null, "1"]));
}

#[test]
fn a_stack_of_the_flux_controller_is_taken_over_with_no_write() {
    let cloud = described(TEMPLATE);
    cloud.edit("it.yaml", "{name: shop}", "{name: shop, namespace: flux-system}");
    let tags = [
        ("Tags.member.1.Key", "cfn-flux-controller/name"),
        ("Tags.member.1.Value", "shop"),
        ("Tags.member.2.Key", "cfn-flux-controller/namespace"),
        ("Tags.member.2.Value", "flux-system"),
        ("Tags.member.3.Key", "cfn-flux-controller/version"),
        ("Tags.member.3.Value", "0.2.23"),
    ];
    create_by_hand(&cloud, "shop", TEMPLATE, &tags);
    cloud.until_stack_is("shop", "CREATE_COMPLETE");
    let before = Cloud::tags(&cloud.stack("shop"));
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    cloud.append("t.yaml", TOPIC);
    cloud.converges();
    assert_eq!(Cloud::tags(&cloud.stack("shop")), before);

    cloud.edit("it.yaml", "flux-system", "another-team");
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("belongs to the CloudFormationStack flux-system/shop")
    });
}

#[test]
fn region_role_capabilities_protection_and_suspend_are_honoured() {
    let trust = r#"{"Statement": [{"Effect": "Allow", "Principal": {"Service": "cloudformation.amazonaws.com"}, "Action": "sts:AssumeRole"}]}"#;
    let cloud = described(&format!(
        "Resources:\n  Role: {{Type: AWS::IAM::Role, Properties: {{AssumeRolePolicyDocument: {trust}}}}}\n"
    ));
    cloud.query(
        "iam",
        "CreateRole",
        &[("RoleName", "deploy"), ("AssumeRolePolicyDocument", trust)],
    );
    cloud.append("it.yaml", "  region: eu-north-1\n  roleARN: arn:aws:iam::123456789012:role/deploy\n  terminationProtection: true\n  capabilities: []\n");
    cloud.apply().exits(1).says("CAPABILITY_IAM").says("Name it in `capabilities`");
    cloud.edit("it.yaml", "[]", "[CAPABILITY_IAM]");
    cloud.converges().never_says("new role");
    assert!(cloud.stack("shop")["id"].as_str().unwrap().contains(":eu-north-1:"));
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("termination protection")
    });

    cloud.edit(
        "it.yaml",
        "terminationProtection: true",
        "terminationProtection: false\n  suspend: true",
    );
    cloud.without_writes(|| {
        cloud.apply().ok().says("suspended; left alone");
        cloud.run("destroy -f it.yaml --yes").ok().says("suspended; left alone");
    });
    cloud.edit("it.yaml", "suspend: true", "suspend: false");
    cloud.converges_by(&["update stack/shop: terminationProtection true -> false"]);
    cloud.run("destroy -f it.yaml --yes").ok();
}

#[test]
fn a_delete_lists_what_it_kept() {
    let cloud = live(&format!(
        "{TEMPLATE}  Logs: {{Type: AWS::S3::Bucket, DeletionPolicy: Retain, Properties: {{BucketName: kept-logs}}}}\n"
    ));
    cloud
        .run("destroy -f it.yaml --dry-run")
        .ok()
        .says("- Queue")
        .says("kept-logs is kept, by its DeletionPolicy");
    cloud.run("destroy -f it.yaml --yes").ok().says("kept Logs (AWS::S3::Bucket kept-logs)");
    assert_eq!(
        (cloud.ids("S3::Bucket"), cloud.ids("SQS::Queue").len()),
        (vec!["kept-logs".to_owned()], 0)
    );
}

#[test]
fn fifty_unchanged_stacks_cost_one_listing_and_a_read_each() {
    let cloud = Cloud::with(
        &(0..50).map(|index| manifest(&format!("s{index}"), "t.yaml")).collect::<String>(),
    );
    cloud.write("t.yaml", format!("Resources:\n{TOPIC}"));
    cloud.apply().ok();
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    let count = |action: &str| cloud.calls().iter().filter(|call| call["action"] == action).count();
    assert_eq!(count("GetTemplate"), 50);
    assert_eq!(count("GetCallerIdentity"), 1);
    assert!(
        count("DescribeStacks") <= 2 && cloud.calls().len() == 51 + count("DescribeStacks"),
        "{:?}",
        cloud.calls()
    );
}
