//! `imports` and `moved`.

use serde_json::json;

use super::{TOPIC, described, live, manifest, status};
use crate::support::{Cloud, check_each, eventually};

const IMPORT: &str = "  imports: [{logicalId: Assets, identifier: {BucketName: assets}}]\n";

fn with_bucket(id: &str) -> String {
    format!(
        "Parameters:\n  Name: {{Type: String, Default: assets}}\nOutputs:\n  Arn: {{Value: !GetAtt {id}.Arn}}\nResources:\n  {id}: {{Type: AWS::S3::Bucket, Properties: {{BucketName: !Ref Name}}}}\n"
    )
}

/// Applies, and is killed once AWS has taken the `action` that follows `skip` others. Then it applies again.
fn converge(cloud: &Cloud, kill: Option<(&str, usize)>) {
    if let Some((action, skip)) = kill {
        cloud.forget_calls();
        cloud.fault(json!({"kind": "call", "action": action, "skip": skip, "effect": "cutOff"}));
        let mut run = cloud.start("apply -f it.yaml --yes");
        let is_sent = || cloud.calls().iter().filter(|it| it["action"] == action).count() > skip;
        eventually(action, || (is_sent() || run.has_ended()).then_some(()));
        assert!(is_sent(), "{}", run.finish());
        drop(run);
        cloud.heal();
    }
    cloud.converges();
    assert_eq!(cloud.s3("GET", "/assets/logo", ""), "data");
}

#[test]
fn a_bucket_keeps_its_object_through_an_import_a_rename_and_a_move_however_each_is_killed() {
    let (execute, refactor) = ("ExecuteChangeSet", "ExecuteStackRefactor");
    let kills = [
        [None, None, None],
        [Some((execute, 0)), Some(("CreateStackRefactor", 0)), Some((execute, 0))],
        [Some((execute, 1)), Some((refactor, 0)), Some((refactor, 0))],
        [Some((execute, 2)), None, Some((execute, 1))],
    ];
    check_each(
        4,
        &kills,
        |it| format!("{it:?}"),
        |[import, rename, transfer]| {
            let cloud = described(&with_bucket("Assets"));
            cloud.bucket("assets");
            cloud.s3("PUT", "/assets/logo", "data");
            cloud.append("it.yaml", &format!("  stackTags: [{{key: team, value: web}}]\n{IMPORT}"));
            converge(&cloud, *import);
            assert_eq!(cloud.stack("shop")["Resources"], json!({"Assets": "assets"}));
            assert_eq!(Cloud::tags(&cloud.the("S3::Bucket"))["team"], "web");

            cloud.write("t.yaml", with_bucket("Files"));
            cloud.append("it.yaml", "  moved: [{from: Assets, to: Files}]\n");
            converge(&cloud, *rename);
            assert_eq!(cloud.stack("shop")["Resources"], json!({"Files": "assets"}));

            cloud.write("t.yaml", format!("Resources:\n{TOPIC}"));
            cloud.write("data.yaml", with_bucket("Store"));
            let moved =
                "  dependsOn: [{name: shop}]\n  moved: [{from: stack/shop/Files, to: Store}]\n";
            cloud.append("it.yaml", &(manifest("data", "data.yaml") + moved));
            converge(&cloud, *transfer);
            assert_eq!(cloud.stack("data")["Resources"], json!({"Store": "assets"}));
            assert_eq!(cloud.stack("shop")["Resources"].as_object().unwrap().len(), 1);
        },
    );
}

#[test]
fn a_plan_prints_the_lines_for_a_taken_name_and_for_a_rename_and_they_work() {
    let cloud = live(&format!("Resources:\n{TOPIC}"));
    cloud.write("t.yaml", with_bucket("Assets") + TOPIC);
    let plain = cloud.read("it.yaml");
    cloud.append("it.yaml", IMPORT);
    cloud.run("plan -f it.yaml").exits(1).says("'assets' was not found");
    cloud.write("it.yaml", plain);
    cloud.bucket("assets");
    let line = r#"imports: [{logicalId: Assets, identifier: {BucketName: "assets"}}]"#;
    cloud.run("plan -f it.yaml").exits(1).says(line);
    cloud.append("it.yaml", &format!("  {line}\n"));
    assert_eq!(cloud.planned()[0], "import stack/shop/Assets: BucketName null -> assets");
    cloud.converges();

    cloud.write("t.yaml", with_bucket("Files") + TOPIC);
    let line = "moved: [{from: Assets, to: Files}]";
    cloud.without_writes(|| cloud.apply().exits(3).says(line));
    cloud.append("it.yaml", &format!("  {}\n", line.replace("Files", "File")));
    cloud.run("validate -f it.yaml").exits(1).says("Did you mean `Files`?");
    cloud.edit("it.yaml", "File}", "Files}");
    cloud.without_writes(|| cloud.run("plan -f it.yaml").ok().says("it is moved"));
    cloud.converges();
    assert_eq!(cloud.stack("shop")["Resources"]["Files"], "assets");
}

#[test]
fn a_move_is_refused_before_any_write_for_a_loss_a_stranger_and_a_stack_policy() {
    let cloud = live(&(with_bucket("Assets") + TOPIC));
    cloud.append("it.yaml", "  moved: [{from: Assets, to: Files}]\n");
    cloud
        .write("t.yaml", with_bucket("Files").replace("Default: assets", "Default: other") + TOPIC);
    cloud.without_writes(|| cloud.apply().exits(3).says("--allow-destroy stack/shop/Files"));

    super::create_by_hand(&cloud, "theirs", &format!("Resources:\n{TOPIC}"), &[]);
    cloud.until_stack_is("theirs", "CREATE_COMPLETE");
    cloud.write("topic.yaml", format!("Resources:\n{TOPIC}"));
    cloud.write(
        "thief.yaml",
        manifest("thief", "topic.yaml") + "  moved: [{from: stack/theirs/Topic, to: Topic}]\n",
    );
    cloud.without_writes(|| cloud.run("apply -f thief.yaml --yes").exits(3).says("it is not ours"));

    cloud.write("t.yaml", with_bucket("Files") + TOPIC);
    let policy = r#"{"Statement": [{"Effect": "Allow", "Action": "Update:*", "Principal": "*", "Resource": "*"}]}"#;
    cloud.query(
        "cloudformation",
        "SetStackPolicy",
        &[("StackName", "shop"), ("StackPolicyBody", policy)],
    );
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("has a stack policy").says("DeletionPolicy: Retain")
    });
    assert_eq!(status(&cloud), "CREATE_COMPLETE");
}

#[test]
fn a_retained_resource_is_not_dropped_by_a_run_that_leaves_its_new_stack_out() {
    let queue =
        "  Queue: {Type: AWS::SQS::Queue, DeletionPolicy: Retain, Properties: {DelaySeconds: 1}}\n";
    let cloud = live(&format!("Resources:\n{TOPIC}{queue}"));
    let id = cloud.stack("shop")["Resources"]["Queue"].clone();
    cloud.edit("t.yaml", queue, "");
    cloud.write("data.yaml", format!("Resources:\n{}", queue.replace("1}", "2}")));
    cloud.append(
        "it.yaml",
        &(manifest("data", "data.yaml") + "  moved: [{from: stack/shop/Queue, to: Queue}]\n"),
    );
    cloud.without_writes(|| {
        cloud
            .run("apply -f it.yaml --yes --target stack/shop")
            .exits(3)
            .says("has not taken it yet")
    });
    cloud.converges().says("DelaySeconds 1 → 2");
    assert_eq!(cloud.stack("data")["Resources"], json!({"Queue": id}));
}
