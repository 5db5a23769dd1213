//! Each state that a stack can be in, reached and left.

use serde_json::json;

use super::{TEMPLATE, TOPIC, change_sets, create_by_hand, described, live, status};
use crate::support::Cloud;

const OURS: [(&str, &str); 2] =
    [("Tags.member.1.Key", "cfn-flux-controller/name"), ("Tags.member.1.Value", "shop")];

fn fail(cloud: &Cloud, id: &str, operation: &str) {
    cloud.fault(json!({"kind": "resource", "logicalId": id, "operation": operation, "reason": format!("{id} will not {operation}")}));
}

fn update_without_rollback(cloud: &Cloud, template: &str) {
    cloud.query(
        "cloudformation",
        "UpdateStack",
        &[("StackName", "shop"), ("TemplateBody", template), ("DisableRollback", "true")],
    );
    cloud.until_stack_is("shop", "UPDATE_FAILED");
}

/// A stack in UPDATE_ROLLBACK_FAILED, stuck on `Queue`.
fn with_failed_rollback() -> Cloud {
    let cloud = live(TEMPLATE);
    cloud.edit("t.yaml", "Default: 30", "Default: 60");
    fail(&cloud, "Queue", "update");
    cloud
        .apply()
        .exits(1)
        .says("Queue will not update")
        .says("keelctl stack recover shop --skip Queue");
    assert_eq!(status(&cloud), "UPDATE_ROLLBACK_FAILED");
    cloud
}

#[test]
fn an_operation_in_progress_is_followed_and_then_the_edit_is_made() {
    for operation in ["create", "update", "delete"] {
        let cloud = if operation == "create" { described(TEMPLATE) } else { live(TEMPLATE) };
        cloud.edit("t.yaml", "Default: 30", "Default: 60");
        cloud.fault(json!({"kind": "hold", "operation": operation}));
        let first = cloud.start(if operation == "delete" {
            "destroy -f it.yaml --yes"
        } else {
            "apply -f it.yaml --yes"
        });
        cloud.until_stack_is("shop", &format!("{}_IN_PROGRESS", operation.to_uppercase()));
        first.interrupt().exits(130).says("The cloud carries on");

        cloud.append("t.yaml", TOPIC);
        cloud.run("plan -f it.yaml --out saved").exits(1).says("cannot be saved");
        let mut second = cloud.start("apply -f it.yaml --yes");
        second.until_it_says("wait for stack shop: started");
        cloud.heal();
        second.finish().ok();
        assert_eq!(
            (cloud.all("SQS::Queue").len(), cloud.all("SNS::Topic").len(), cloud.planned().len()),
            (1, 1, 0),
            "{operation}"
        );
    }
}

#[test]
fn rollbacks_and_cleanups_in_progress_are_waited_for() {
    let cloud =
        live(&format!("{TEMPLATE}  Handle: {{Type: AWS::CloudFormation::WaitConditionHandle}}\n"));
    cloud.write("t.yaml", TEMPLATE);
    cloud.fault(json!({"kind": "hold", "operation": "delete"}));
    cloud.times_out("apply -f it.yaml --yes", |_| status(&cloud) != "CREATE_COMPLETE");
    cloud.until_stack_is("shop", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS");
    let mut destroy = cloud.start("destroy -f it.yaml --yes");
    destroy.until_it_says("delete: started");
    cloud.heal();
    destroy.finish().ok();
    assert!(status(&cloud).is_null());
}

#[test]
fn a_review_shell_is_used_not_waited_for() {
    for command in ["apply", "destroy"] {
        let cloud = described(TEMPLATE);
        let fields = [
            ("StackName", "shop"),
            ("ChangeSetName", "left"),
            ("ChangeSetType", "CREATE"),
            ("TemplateBody", TEMPLATE),
        ];
        cloud.query("cloudformation", "CreateChangeSet", &fields);
        assert_eq!(status(&cloud), "REVIEW_IN_PROGRESS");
        cloud.run(&format!("{command} -f it.yaml --yes")).ok();
        assert_eq!(
            (status(&cloud), change_sets(&cloud)),
            (if command == "apply" { json!("CREATE_COMPLETE") } else { json!(null) }, 0)
        );
    }
}

#[test]
fn a_create_that_rolled_back_is_deleted_and_made_again() {
    let cloud = described(&format!("{TEMPLATE}{TOPIC}"));
    fail(&cloud, "Topic", "create");
    cloud
        .apply()
        .exits(1)
        .says("Topic (AWS::SNS::Topic, t.yaml:11) CREATE_FAILED")
        .says("Topic will not create")
        .never_says("cancelled");
    assert_eq!(status(&cloud), "ROLLBACK_COMPLETE");
    cloud.heal();
    cloud.converges().says("it is ROLLBACK_COMPLETE: it is deleted and made again");
}

#[test]
fn a_failed_create_that_still_holds_data_is_not_deleted_unasked() {
    let template = format!("{TEMPLATE}  Topic: {{Type: AWS::SNS::Topic, DependsOn: Queue}}\n");
    for state in ["CREATE_FAILED", "ROLLBACK_FAILED", "UPDATE_FAILED"] {
        let cloud = described(&template);
        fail(&cloud, "Topic", "create");
        fail(&cloud, "Queue", "delete");
        let no_rollback =
            ("DisableRollback", if state == "ROLLBACK_FAILED" { "false" } else { "true" });
        create_by_hand(&cloud, "shop", &template, &[OURS[0], OURS[1], no_rollback]);
        if state == "UPDATE_FAILED" {
            // It was never stable, so a rollback would delete it.
            cloud.until_stack_is("shop", "CREATE_FAILED");
            update_without_rollback(&cloud, &template);
        }
        cloud.until_stack_is("shop", state);
        cloud.heal();
        cloud.without_writes(|| {
            cloud.apply().exits(3).says("--allow-destroy stack/shop/Queue");
            cloud.run("stack recover shop --yes").exits(1).says("no good state to go back to");
        });
        cloud.run("apply -f it.yaml --yes --allow-destroy stack/shop/Queue").ok();
        assert_eq!(status(&cloud), "CREATE_COMPLETE", "{state}");
    }
}

#[test]
fn an_update_that_rolled_back_tells_this_operations_cause_and_takes_the_next() {
    let cloud = live(TEMPLATE);
    for (id, resource) in [("Topic", TOPIC), ("Logs", "  Logs: {Type: AWS::Logs::LogGroup}\n")] {
        cloud.write("t.yaml", format!("{TEMPLATE}{resource}"));
        fail(&cloud, id, "create");
        let failed = cloud.apply().exits(1).says(&format!("{id} will not create"));
        assert_eq!(
            (failed.stderr.matches("will not create").count(), status(&cloud)),
            (1, json!("UPDATE_ROLLBACK_COMPLETE"))
        );
    }
    cloud.heal();
    cloud.converges();
}

#[test]
fn a_failed_rollback_is_finished_by_the_next_apply_and_the_stack_is_never_deleted() {
    let cloud = with_failed_rollback();
    let id = cloud.stack("shop")["id"].clone();
    cloud.apply().exits(1).says("Queue will not update");
    cloud.heal();
    cloud.converges().says("finish the rollback").says("VisibilityTimeout 30 → 60");
    assert_eq!(cloud.stack("shop")["id"], id);
}

#[test]
fn recover_skips_a_resource_only_when_told() {
    let cloud = with_failed_rollback();
    cloud.run("stack explain shop").ok().says("Queue will not update").says("--skip Queue");
    cloud.run("stack recover shop --yes").exits(1);
    cloud.without_writes(|| {
        cloud.run("stack recover shop --yes --skip Queu").exits(1).says("It is stuck on Queue.")
    });
    cloud.run("stack recover shop --yes --skip Queue").ok().says("Queue is skipped");
    assert_eq!(status(&cloud), "UPDATE_ROLLBACK_COMPLETE");
    cloud.without_writes(|| cloud.run("stack recover shop --yes").ok().says("takes updates"));
}

#[test]
fn an_update_that_failed_with_rollback_off_is_rolled_back_before_a_replacement() {
    let launch = "  Launch: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateName: one, LaunchTemplateData: {}}}\n";
    let cloud = live(&format!("{TEMPLATE}{launch}"));
    fail(&cloud, "Topic", "create");
    update_without_rollback(&cloud, &format!("{TEMPLATE}{launch}{TOPIC}"));
    cloud.heal();

    cloud.edit("t.yaml", "LaunchTemplateName: one", "LaunchTemplateName: two");
    cloud.run("plan -f it.yaml").ok().says("first roll the failed update back then update it");
    cloud.forget_calls();
    cloud.converges().says("± Launch LaunchTemplateName one → two");
    assert_eq!(
        cloud.writes(),
        ["RollbackStack shop", "CreateChangeSet shop", "ExecuteChangeSet shop"]
    );
}

#[test]
fn a_rollback_that_would_delete_data_is_not_run_unasked() {
    let cloud = live(TEMPLATE);
    fail(&cloud, "Topic", "create");
    update_without_rollback(
        &cloud,
        &format!(
            "{TEMPLATE}  Data: {{Type: AWS::S3::Bucket}}\n  Topic: {{Type: AWS::SNS::Topic, DependsOn: Data}}\n"
        ),
    );
    cloud.without_writes(|| cloud.apply().exits(3).says("--allow-destroy stack/shop/Data"));
}

#[test]
fn a_failed_delete_names_its_blocker_and_retains_only_when_told() {
    let cloud = live(&format!(
        "{TEMPLATE}  Data: {{Type: AWS::S3::Bucket, Properties: {{BucketName: data}}}}\n"
    ));
    cloud.s3("PUT", "/data/precious", "x");
    cloud.without_writes(|| {
        cloud.run("stack delete shop --yes --retain Data").exits(1).says("--retain does not apply")
    });
    for _ in 0..2 {
        cloud
            .run("destroy -f it.yaml --yes")
            .exits(1)
            .says("Data (AWS::S3::Bucket) DELETE_FAILED")
            .says("keelctl stack delete shop --retain Data");
    }
    cloud.without_writes(|| cloud.apply().exits(3).says("--allow-destroy stack/shop/Data"));
    cloud.run("stack delete shop --yes --retain Data").ok().says("data is kept, as asked");
    assert_eq!(
        (status(&cloud), cloud.s3("GET", "/data/precious", "")),
        (json!(null), "x".to_owned())
    );
}
