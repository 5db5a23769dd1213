//! After a question or a saved plan, what runs is what was reviewed, or nothing.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Cloud, Home, Server};

const STACK: &str = "\
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata: {name: shop}
spec: {templatePath: t.yaml}
";
const QUEUE: &str =
    "Resources:\n  Queue: {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 30}}\n";
const CLUSTER: &str = "\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: us-west-2}
managedNodeGroups: [{name: web, minSize: 1, desiredCapacity: 2, maxSize: 6}]
";

fn stack() -> Cloud {
    let cloud = Cloud::with(STACK);
    cloud.write("t.yaml", QUEUE);
    cloud
}

/// A live cluster whose file lowers `maxSize` from 6 to 3.
fn shrinking_cluster() -> Cloud {
    let cloud = Cloud::with(CLUSTER);
    cloud.apply().ok();
    cloud.edit("it.yaml", "maxSize: 6", "maxSize: 3");
    cloud
}

fn scale(cloud: &Cloud, size: u32) {
    let path = ("/node-groups/web/update-config", "?nodegroupName=web");
    cloud.eks_update("shop", path, json!({"scalingConfig": {"desiredSize": size}}));
}

fn sizes(cloud: &Cloud) -> Value {
    let config = &cloud.the("EKS::Nodegroup")["ScalingConfig"];
    json!([config["DesiredSize"], config["MaxSize"]])
}

#[test]
fn a_saved_plan_takes_no_nodes_that_the_autoscaler_has_added_since() {
    let cloud = shrinking_cluster();
    cloud.run("plan -f it.yaml --out saved").ok();
    scale(&cloud, 6);
    cloud.run("apply --plan saved --yes").exits(3).says("3 nodes would go, where the plan had 0");
    assert_eq!(sizes(&cloud), json!([6, 6]));

    scale(&cloud, 3);
    cloud.run("apply --plan saved --yes").ok();
    assert_eq!(sizes(&cloud), json!([3, 3]));
}

#[test]
#[ignore = "needs python"]
fn a_yes_takes_no_nodes_that_the_autoscaler_added_during_the_question() {
    let cloud = shrinking_cluster();
    let mut run = cloud.start_on_terminal("apply -f it.yaml");
    run.until_it_says("Apply this plan?");
    scale(&cloud, 6);
    run.answer("y");
    run.finish().exits(3).says("the cloud changed during the review").says("3 nodes would go");
    assert_eq!(sizes(&cloud), json!([6, 6]));
    assert_eq!(cloud.all("CloudFormation::ChangeSet").len(), 0);
}

#[test]
#[ignore = "needs python"]
fn a_yes_runs_the_plan_if_a_fresh_one_is_the_same() {
    let cloud = stack();
    cloud.apply().ok();
    cloud.edit("t.yaml", "30", "60");
    let mut run = cloud.start_on_terminal("apply -f it.yaml");
    run.until_it_says("Apply this plan?");
    run.answer("y");
    run.finish().ok().says("Applied and verified");
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
#[ignore = "needs python"]
fn a_yes_to_a_destroy_does_not_cover_what_was_added_during_the_question() {
    let cloud = stack();
    cloud.apply().ok();
    let mut run = cloud.start_on_terminal("destroy -f it.yaml");
    run.until_it_says("Type yes");
    cloud.append("t.yaml", "  Topic: {Type: AWS::SNS::Topic}\n");
    cloud.apply().ok();
    run.answer("yes");
    run.finish().exits(3).says("stack/shop/Topic (us-west-2): the plan had no delete of it");
    assert_eq!(cloud.all("SQS::Queue").len(), 1);
}

#[test]
fn a_saved_plan_keeps_its_flags_and_finds_its_files_from_another_folder() {
    let cloud = stack();
    cloud.run("plan -f it.yaml --region eu-west-1 --out saved").ok();
    cloud.write("elsewhere/empty", "");
    let mut command = cloud.keelctl("apply --plan ../saved --yes");
    Server::start(command.current_dir(cloud.path("elsewhere"))).finish().ok();
    assert_eq!(cloud.resources()[0]["region"], "eu-west-1");
}

#[test]
fn a_saved_plan_needs_its_files_wherever_they_are_now() {
    let cloud = stack();
    cloud.run("plan -f it.yaml --out saved").ok();
    std::fs::rename(cloud.path("it.yaml"), cloud.path("moved.yaml")).unwrap();
    cloud.run("apply --plan saved --yes").exits(1).says("made from it.yaml, which is not here");
    cloud.run("apply --plan saved -f moved.yaml --yes").ok();
}

#[test]
fn a_plan_from_stdin_needs_the_same_text_again() {
    let cloud = stack();
    let piped = |arguments: &str| {
        let text = File::open(cloud.path("it.yaml")).unwrap();
        Server::start(cloud.keelctl(arguments).stdin(text)).finish()
    };
    piped("plan -f - --out saved").ok();
    cloud.run("apply --plan saved --yes").exits(1).says("add `-f -`");
    cloud.edit("it.yaml", "t.yaml", "t.yaml, terminationProtection: true");
    piped("apply --plan saved -f - --yes").exits(3).says("the text on stdin has changed");
    cloud.write("it.yaml", STACK);
    piped("apply --plan saved -f - --yes").ok();
}

#[test]
fn a_huge_file_is_not_read_as_a_plan() {
    let home = Home::offline();
    File::create(home.path("huge")).unwrap().set_len(1 << 33).unwrap();
    home.run("apply --plan huge --yes").exits(1).says("over 64 MiB, the limit for a saved plan");
}

#[test]
fn a_loss_in_two_regions_is_asked_for_in_each() {
    let in_region = |region| STACK.replace("t.yaml", &format!("t.yaml, region: {region}"));
    let second = in_region("eu-west-1").replace("{name: shop}", "{name: shop, namespace: eu}");
    let cloud = Cloud::with(&format!("{}---\n{second}", in_region("us-west-2")));
    cloud.write("t.yaml", format!("{QUEUE}  Topic: {{Type: AWS::SNS::Topic}}\n"));
    cloud.apply().ok().says("stack/shop@eu-west-1: create: done");
    cloud.edit("t.yaml", QUEUE, "Resources:\n");

    let apply = |losses: &[&str]| {
        let flags: String = losses.iter().map(|it| format!(" --allow-destroy {it}")).collect();
        cloud.run(&format!("apply -f it.yaml --yes{flags}"))
    };
    let [west, europe] = ["stack/shop/Queue@us-west-2", "stack/shop/Queue@eu-west-1"];
    apply(&["stack/shop/Queue"]).exits(3).says(west).says(&format!("--allow-destroy {europe}"));
    apply(&[west]).exits(3).never_says(&format!("--allow-destroy {west}"));
    assert_eq!(cloud.all("SQS::Queue").len(), 2);

    // Alone, it goes by either address.
    cloud.write("west.yaml", in_region("us-west-2"));
    cloud.run(&format!("apply -f west.yaml --yes --allow-destroy {west}")).ok();
    apply(&["stack/shop/Queue"]).ok();
    assert_eq!(cloud.all("SQS::Queue").len(), 0);
}

#[test]
#[ignore = "needs python"]
fn one_yes_covers_every_step_of_an_upgrade() {
    let file = CLUSTER.replace("us-west-2", "us-west-2, version: '1.34'");
    let cloud = Cloud::with(&format!("{file}nodeGroups: [{{name: own, desiredCapacity: 1}}]\n"));
    cloud.apply().ok();
    cloud.edit("it.yaml", "1.34", "1.36");
    let mut run = cloud.start_on_terminal("apply -f it.yaml");
    run.until_it_says("Apply this plan?");
    run.answer("y");
    let ran = run.finish().ok().says("Applied and verified");
    assert_eq!(ran.stdout.matches("Apply this plan?").count(), 1, "{ran}");
}
