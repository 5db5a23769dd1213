//! Several stacks in one run.

use serde_json::json;

use super::{manifest, value};
use crate::support::{Cloud, Home};

const PRODUCER: &str = "\
Outputs:
  Word: {Value: !GetAtt Word.Value, Export: {Name: !Sub '${AWS::StackName}-word'}}
  Plain: {Value: first}
Resources:
  Word: {Type: AWS::SSM::Parameter, Properties: {Name: /base, Type: String, Value: hello}}
";
const TAKER: &str = "\
Parameters:
  In: {Type: String}
Resources:
  Copy: {Type: AWS::SSM::Parameter, Properties: {Name: !Sub '/${AWS::StackName}', Type: String, Value: !Ref In}}
";
const IMPORTER: &str = "Resources:\n  Copy: {Type: AWS::SSM::Parameter, Properties: {Name: /importer, Type: String, Value: !ImportValue base-word}}\n";
const ALONE: &str = "Resources:\n  Topic: {Type: AWS::SNS::Topic}\n";
const FROM_BASE: &str = "  stackParameters: [{key: In, valueFrom: {stackOutput: {stackName: base, outputKey: Plain}}}]\n";

fn write_family(home: &Home) {
    let family = [
        manifest("taker", "taker.yaml") + FROM_BASE,
        manifest("importer", "importer.yaml"),
        manifest("later", "alone.yaml") + "  dependsOn: [{name: base}]\n",
        manifest("free", "alone.yaml"),
        manifest("base", "base.yaml"),
    ];
    home.write("it.yaml", family.concat());
    for (name, template) in
        [("base", PRODUCER), ("taker", TAKER), ("importer", IMPORTER), ("alone", ALONE)]
    {
        home.write(&format!("{name}.yaml"), template);
    }
}

#[test]
fn each_stack_starts_when_its_own_inputs_are_ready_and_goes_before_them() {
    let cloud = Cloud::new();
    write_family(&cloud);
    cloud.fault(json!({"kind": "hold", "stack": "base"}));
    let mut apply = cloud.start("apply -f it.yaml --yes");
    apply.until_it_says("stack/free: create: done").says("parameters.In (known after apply)");
    cloud.until_stack_is("base", "CREATE_IN_PROGRESS");
    assert_eq!(cloud.all("CloudFormation::Stack").len(), 2);
    cloud.heal();
    apply.finish().ok();
    assert_eq!(
        (value(&cloud, "/taker"), value(&cloud, "/importer")),
        (json!("first"), json!("hello"))
    );
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));

    cloud.edit("base.yaml", "first", "second");
    cloud.converges();
    assert_eq!(value(&cloud, "/taker"), "second");

    cloud.write("base-only.yaml", manifest("base", "base.yaml"));
    cloud.without_writes(|| {
        cloud
            .run("destroy -f base-only.yaml --yes")
            .exits(3)
            .says("its exports are imported by importer")
    });
    cloud.is_destroyed_whole();
    let deletes: Vec<_> =
        cloud.writes().into_iter().filter(|write| write.starts_with("DeleteStack")).collect();
    assert_eq!(deletes.last().unwrap(), "DeleteStack base");
}

#[test]
fn a_failure_holds_back_only_what_needs_it() {
    let cloud = Cloud::new();
    write_family(&cloud);
    cloud.fault(json!({"kind": "resource", "stack": "base", "reason": "no", "times": 1}));
    cloud.apply().exits(1).says("1 step failed, as shown above, and 3 did not start");
    assert_eq!(cloud.stack("free")["StackStatus"], "CREATE_COMPLETE");
    cloud.converges();
}

#[test]
fn what_is_outside_the_files_has_to_be_there_before_any_write() {
    let cloud = Cloud::new();
    write_family(&cloud);
    cloud.write(
        "some.yaml",
        manifest("taker", "taker.yaml") + FROM_BASE + "  dependsOn: [{name: base}]\n",
    );
    cloud.without_writes(|| {
        cloud
            .run("apply -f some.yaml --yes")
            .exits(1)
            .says("there is no stack base in us-west-2")
            .says("base is neither in these files nor deployed")
    });
    cloud.write("base-only.yaml", manifest("base", "base.yaml"));
    cloud.run("apply -f base-only.yaml --yes").ok();
    cloud.run("apply -f some.yaml --yes").ok().says("parameters.In first");
    cloud.edit("some.yaml", "Plain", "Plian");
    cloud
        .run("plan -f some.yaml")
        .exits(1)
        .says("stack base has no output Plian")
        .says("Did you mean `Plain`?");
}

#[test]
fn a_cycle_is_named_offline() {
    let home = Home::offline();
    write_family(&home);
    home.append("it.yaml", "  dependsOn: [{name: importer}]\n");
    home.run("validate -f it.yaml")
        .exits(1)
        .says("these stacks wait for each other: base → importer → base");
}

#[test]
fn a_stack_that_reads_a_clusters_export_is_made_after_it_and_deleted_before_it() {
    let cluster = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop, region: us-west-2}\n";
    let cloud = Cloud::with(&(manifest("extra", "t.yaml") + "---\n" + cluster));
    cloud.write("t.yaml", "Resources:\n  Group: {Type: AWS::EC2::SecurityGroup, Properties: {GroupDescription: x, VpcId: !ImportValue 'eksctl-shop-cluster::VPC'}}\n");
    cloud.converges();
    cloud.is_destroyed_whole();
}

#[test]
fn an_export_in_use_is_not_dropped() {
    let cloud = Cloud::new();
    write_family(&cloud);
    cloud.apply().ok();
    cloud.edit("base.yaml", ", Export: {Name: !Sub '${AWS::StackName}-word'}", "");
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("drops an export that is imported by importer")
    });
}

#[test]
fn a_replacement_that_an_output_causes_is_shown_and_can_be_allowed() {
    let cloud = Cloud::new();
    write_family(&cloud);
    cloud.edit("taker.yaml", "'/${AWS::StackName}'", "'/${In}'");
    cloud.apply().ok();
    cloud.write("taker-only.yaml", manifest("taker", "taker.yaml") + FROM_BASE);
    cloud.run("plan -f taker-only.yaml --out saved").ok();

    cloud.edit("base.yaml", "first", "second");
    cloud.run("plan -f it.yaml").ok().says("± Copy Name /first → /second");
    cloud
        .run("apply -f it.yaml --yes --allow-destroy stack/taker/Copy")
        .ok()
        .says("± Copy Name /first → /second");
    cloud.run("apply --plan saved --yes").exits(3).says("stale");
}
