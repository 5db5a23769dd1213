//! Changes that were made outside CloudFormation.

use serde_json::json;

use super::{live, nesting, put, stored};
use crate::support::Cloud;

fn two_parameters() -> String {
    format!("Resources:\n{}{}", stored("Changed", "ours"), stored("Gone", "ours"))
}

#[test]
fn drift_is_reported_and_not_planned_and_is_not_called_no_changes() {
    let cloud = live(&two_parameters());
    cloud.run("stack drift shop --detailed-exitcode").ok().says("No drift");
    put(&cloud, "/Changed", "theirs");
    cloud.ssm("DeleteParameter", json!({"Name": "/Gone"}));

    cloud
        .run("stack drift shop --detailed-exitcode")
        .exits(2)
        .says("Value is theirs, not ours")
        .says("stack/shop/Gone (AWS::SSM::Parameter) was deleted");
    cloud
        .run("plan -f it.yaml --drift --detailed-exitcode")
        .exits(2)
        .says("Changed drifted: Value is theirs, not ours")
        .never_says("No changes.");
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn nested_stacks_are_checked_and_a_failed_detection_keeps_its_results() {
    let cloud = nesting(&two_parameters());
    cloud.apply().ok();
    cloud.fault(json!({"kind": "drift", "logicalId": "Changed"}));
    for command in ["stack drift shop", "plan -f it.yaml --drift"] {
        let ran = cloud.run(&format!("{command} --detailed-exitcode"));
        ran.exits(1).says("stack shop/Inner failed").never_says("No drift");
    }

    cloud.ssm("DeleteParameter", json!({"Name": "/Gone"}));
    cloud
        .run("stack drift shop --detailed-exitcode")
        .exits(2)
        .says("stack/shop/Inner/Gone (AWS::SSM::Parameter) was deleted")
        .says("Failed to detect drift on resources [Changed]");
}

#[test]
fn what_keelctl_itself_did_to_a_cluster_is_no_drift() {
    let cloud = Cloud::with(
        "apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: us-west-2, version: '1.34'}
managedNodeGroups: [{name: web, desiredCapacity: 1, minSize: 1, maxSize: 2}]
",
    );
    cloud.apply().ok();
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.edit("it.yaml", "maxSize: 2", "maxSize: 3");
    cloud.apply().ok();
    cloud.run("plan -f it.yaml --drift --detailed-exitcode").ok().never_says("drifted");
}

#[test]
fn a_repair_shows_and_restores_what_drifted_in_nested_stacks_too_and_hides_secrets() {
    let cloud = nesting(&two_parameters());
    let secret =
        "Parameters:\n  Password: {Type: String, NoEcho: true, Default: hunter2}\nResources:";
    cloud.edit("t.yaml", "Resources:", secret);
    cloud.append(
        "t.yaml",
        &stored("Secret", "!Ref Password")
            .replace("Type: String", "Type: String\n      Description: ours"),
    );
    cloud.apply().ok();
    cloud.run("plan -f it.yaml --repair-drift --detailed-exitcode").ok();
    put(&cloud, "/Changed", "theirs");
    cloud.ssm("DeleteParameter", json!({"Name": "/Gone"}));
    let edit = json!({"Name": "/Secret", "Value": "hunter2", "Description": "leaked", "Overwrite": true, "Type": "String"});
    cloud.ssm("PutParameter", edit);
    cloud
        .run("plan -f it.yaml --repair-drift --out saved")
        .ok()
        .says("Value theirs → ours")
        .says("is made again, empty")
        .says("Description (hidden)")
        .never_says("leaked");
    cloud.run("apply --plan saved --yes").ok();
    assert_eq!(["/Changed", "/Gone"].map(|name| super::value(&cloud, name)), ["ours", "ours"]);
    cloud.run("stack drift shop --detailed-exitcode").ok();
}

#[test]
fn a_repair_hides_a_live_value_where_only_the_deployed_template_has_a_secret() {
    let secret = "Parameters:\n  Password: {Type: String, NoEcho: true, Default: hunter2}\n";
    let text = format!(
        "{secret}Resources:\n{}      Description: ours\n",
        stored("Secret", "!Ref Password")
    );
    let cloud = live(&text);
    let edit = json!({"Name": "/Secret", "Value": "hunter2", "Description": "leaked", "Overwrite": true, "Type": "String"});
    cloud.ssm("PutParameter", edit);
    cloud.edit("t.yaml", "!Ref Password", "plain");
    cloud.run("plan -f it.yaml --repair-drift").ok().says("it has drifted").never_says("leaked");
}
