//! Values that CloudFormation reads for itself: Parameter Store, other stacks and S3.

use serde_json::json;

use super::{TEMPLATE, TOPIC, described, manifest, nesting, put, stored, value};
use crate::support::Cloud;

const FROM_SSM: &str =
    "Parameters:\n  In: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /Source}\n";

fn copying_from_ssm() -> String {
    format!("{FROM_SSM}Resources:\n{}", stored("Copy", "!Ref In"))
}

#[test]
fn a_plan_shows_what_parameter_store_holds_and_another_value_is_not_deployed() {
    let cloud = described(&copying_from_ssm());
    put(&cloud, "/Source", "one");
    cloud.run("plan -f it.yaml --out saved").ok().says("parameters.In.resolved one");
    put(&cloud, "/Source", "two");
    cloud.run("apply --plan saved --yes").exits(3);
    cloud.converges();

    put(&cloud, "/Source", "three");
    cloud.run("plan -f it.yaml --out saved").ok().says("~ Copy Value two → three");
    put(&cloud, "/Source", "four");
    cloud.run("apply --plan saved --yes").exits(3);
    assert_eq!(value(&cloud, "/Copy"), "two");
}

#[test]
fn a_value_that_changes_while_a_step_waits_its_turn_is_shown_before_it_is_deployed() {
    let later = manifest("shop", "t.yaml") + "  dependsOn: [{name: slow}]\n";
    let cloud = Cloud::with(&(manifest("slow", "slow.yaml") + &later));
    cloud.write("slow.yaml", TEMPLATE);
    cloud.write("t.yaml", copying_from_ssm());
    put(&cloud, "/Source", "one");
    cloud.fault(json!({"kind": "hold", "stack": "slow"}));
    let apply = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is("slow", "CREATE_IN_PROGRESS");
    put(&cloud, "/Source", "two");
    cloud.heal();
    apply.finish().ok().says("parameters.In.resolved two");
}

#[test]
fn a_reader_of_an_output_or_a_stored_parameter_follows_its_producer() {
    let files = ["by-output", "by-name", "base"].map(|it| manifest(it, &format!("{it}.yaml")));
    let cloud = Cloud::with(&files.concat());
    let base =
        format!("Outputs:\n  Word: {{Value: first}}\nResources:\n{}", stored("Source", "first"));
    let read = "{'Fn::GetStackOutput': {StackName: base, OutputName: Word}}";
    cloud.write("base.yaml", &base);
    cloud.write("by-output.yaml", format!("Resources:\n{}", stored("Taken", read)));
    cloud.write("by-name.yaml", copying_from_ssm());
    cloud.converges();

    cloud.write("base.yaml", base.replace("first", "second"));
    cloud.run("plan -f it.yaml").ok().says("stack.base.Word (as deployed) → (known after apply)");
    cloud.converges().says("stack.base.Word (as deployed) → second");
    assert_eq!([value(&cloud, "/Taken"), value(&cloud, "/Copy")], ["second", "second"]);

    cloud.run("stack delete base --yes").exits(3).says("stack/by-name").says("stack/by-output");
    cloud.forget_calls();
    cloud.is_destroyed_whole();
    assert_eq!(cloud.writes().last().unwrap(), "DeleteStack base");
}

#[test]
fn a_nested_template_is_shown_and_one_that_changed_since_is_not_deployed() {
    let cloud = nesting(TEMPLATE);
    cloud.run("plan -f it.yaml --out saved").ok().says("s3://templates/leaf");
    cloud.s3("PUT", "/templates/leaf", &format!("{TEMPLATE}{TOPIC}"));
    cloud.run("apply --plan saved --yes").exits(3);
    cloud.s3("PUT", "/templates/leaf", TEMPLATE);
    cloud.converges();

    cloud.s3("PUT", "/templates/leaf", &TEMPLATE.replace("30", "60"));
    cloud.run("plan -f it.yaml --out saved").ok().says("Inner/Queue VisibilityTimeout 30 → 60");
    cloud.s3("PUT", "/templates/leaf", &TEMPLATE.replace("30", "90"));
    cloud.run("apply --plan saved --yes").exits(3);
}

#[test]
fn what_a_nested_stack_reads_is_shown_and_followed_like_its_parents() {
    let cloud = nesting(&copying_from_ssm());
    cloud.append("it.yaml", &manifest("base", "base.yaml"));
    cloud.write("base.yaml", format!("Resources:\n{}", stored("Source", "first")));
    cloud.converges();
    cloud.edit("base.yaml", "first", "second");
    cloud.converges();
    assert_eq!(value(&cloud, "/Copy"), "second");

    put(&cloud, "/Source", "third");
    cloud.run("plan -f it.yaml --out saved").ok().says("ssm./Source (as deployed) → third");
    put(&cloud, "/Source", "fourth");
    cloud.run("apply --plan saved --yes").exits(3);
    assert_eq!(value(&cloud, "/Copy"), "second");
}

#[test]
fn a_nested_import_of_a_name_with_the_account_is_made_last_and_destroyed_first() {
    let name = "{'Fn::Sub': '${AWS::AccountId}-word'}";
    let import = format!("{{'Fn::ImportValue': {name}}}");
    let cloud = nesting(&format!("Resources:\n{}", stored("Copy", &import)));
    cloud.append("it.yaml", &manifest("base", "base.yaml"));
    let export = format!("Outputs:\n  Word: {{Value: first, Export: {{Name: {name}}}}}\n");
    cloud.write("base.yaml", format!("{export}Resources:\n{TOPIC}"));
    cloud.forget_calls();
    cloud.converges();
    let mut writes = cloud.writes();
    writes.retain(|it| !it.contains("keelctl-plan-"));
    assert_eq!(writes[..2], ["CreateChangeSet base", "ExecuteChangeSet base"]);
    cloud.run("destroy -f it.yaml --yes").ok();
    assert_eq!(cloud.writes().last().unwrap(), "DeleteStack base");
}

#[test]
fn a_plan_is_not_saved_over_a_manifest_or_a_template() {
    let cloud = described(TEMPLATE);
    for file in ["it.yaml", "t.yaml"] {
        cloud
            .run(&format!("plan -f it.yaml --out {file}"))
            .exits(1)
            .says("Give --out another file");
    }
    cloud.converges();
}

#[test]
fn a_dynamic_reference_is_read_again_only_with_another_change() {
    let cloud =
        described(&format!("Resources:\n{}", stored("Copy", "'a-{{resolve:ssm:/Source}}'")));
    put(&cloud, "/Source", "one");
    cloud.converges();
    put(&cloud, "/Source", "two");
    cloud.converges_by(&[]);
    assert_eq!(value(&cloud, "/Copy"), "a-one");
    cloud.append("t.yaml", TOPIC);
    cloud.converges().says("ssm./Source (as deployed) → two");
    assert_eq!(value(&cloud, "/Copy"), "a-two");
}

#[test]
fn a_secret_from_parameter_store_is_bound_to_the_plan_that_showed_its_change() {
    let cloud = described(&copying_from_ssm().replace("Default:", "NoEcho: true, Default:"));
    cloud.append("it.yaml", "  stackParameters: [{key: In, value: /Source}]\n");
    put(&cloud, "/Source", "hunter1");
    cloud.converges();
    put(&cloud, "/Source", "hunter2");
    cloud.run("plan -f it.yaml --out saved").ok().says("parameters.In").never_says("hunter");
    put(&cloud, "/Source", "hunter3");
    cloud.run("apply --plan saved --yes").exits(3);
}
