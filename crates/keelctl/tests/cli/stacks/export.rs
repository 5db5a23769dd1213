//! `stack export`, and the adoption of what it describes.

use serde_json::json;

use super::{create_by_hand, stored, value};
use crate::support::{Cloud, Server, tool};

fn template() -> String {
    let parameters = "Parameters:\n  Text: {Type: String}\n  Password: {Type: String, NoEcho: true}\nResources:\n";
    let own = |id: &str| {
        stored(id, &format!("!Ref {id}"))
            .replace("Name: /", "Name: !Sub /${AWS::StackName}/")
            .replacen(id, &format!("Stored{id}"), 1)
    };
    [parameters, &own("Text"), &own("Password")].concat()
}

#[test]
#[ignore = "needs peers"]
fn ten_stacks_of_sceptre_are_adopted_untouched_and_stay_ours_when_it_deploys_again() {
    let cloud = Cloud::new();
    cloud.write("config/config.yaml", "project_code: Shop\nregion: us-west-2\n");
    cloud.write("templates/t.yaml", template());
    let texts = [
        "1.10", "yes", "null", "007", "a: b #c", "${HOME}", "${var.x}", "$${y}", " a,b ", "é\n<x>",
    ];
    for (index, text) in texts.iter().enumerate() {
        let config = json!({
            "template": {"path": "t.yaml"}, "stack_tags": {"team": "web", "cost": "1.10"},
            "parameters": {"Text": text, "Password": "hunter2"},
        });
        cloud.write(&format!("config/s{index}.yaml"), config.to_string().replace(" #", " \\u0023"));
    }
    let sceptre = |path: &str| {
        let mut command = cloud.command(tool("peers", "sceptre"));
        Server::start(command.args(["launch", "--yes", path])).finish().ok();
    };
    sceptre(".");
    cloud.without_writes(|| {
        cloud.run("stack export --all --out-dir out").ok().says("Wrote 10 stacks")
    });
    let manifest = cloud.read("out/Shop-s0.yaml");
    assert!(
        manifest.contains("usePreviousValue: true") && !manifest.contains("hunter2"),
        "{manifest}"
    );

    let events = || {
        let of = |at| {
            cloud.query(
                "cloudformation",
                "DescribeStackEvents",
                &[("StackName", &format!("Shop-s{at}"))],
            )
        };
        (0..10).map(|at| of(at).matches("<EventId>").count()).sum::<usize>()
    };
    let before = events();
    cloud.run("apply -f out --yes").exits(3).says("--adopt");
    cloud.run("apply -f out --yes --adopt").ok();
    cloud.run("plan -f out --detailed-exitcode").ok();
    assert_eq!(events(), before);

    cloud.edit("config/s0.yaml", "web", "data");
    sceptre("s0.yaml");
    let changes = cloud.run("plan -f out -o json").ok().changes();
    assert_eq!(changes, ["update stack/Shop-s0: tags.team data -> web"]);
}

#[test]
fn an_exported_stack_can_be_edited_and_destroyed_and_no_file_is_overwritten() {
    let cloud = Cloud::new();
    let given = [
        ("Parameters.member.1.ParameterKey", "Text"),
        ("Parameters.member.1.ParameterValue", "a"),
        ("Parameters.member.2.ParameterKey", "Password"),
        ("Parameters.member.2.ParameterValue", "hunter2"),
        ("Tags.member.1.Key", "team"),
        ("Tags.member.1.Value", "web"),
    ];
    create_by_hand(&cloud, "shop", &template(), &given);
    create_by_hand(&cloud, "cafe", &format!("Resources:\n{}", stored("Name", "café")), &[]);
    cloud.until_stack_is("shop", "CREATE_COMPLETE");
    cloud.until_stack_is("cafe", "CREATE_COMPLETE");
    cloud
        .run("stack export cafe --out-dir other")
        .exits(1)
        .says("Put your own copy at templates/cafe.yaml");
    assert!(!cloud.path("other/templates/cafe.yaml").exists());
    cloud.run("stack delete cafe --adopt --yes").ok();

    cloud.run("stack export shop --out-dir out").ok();
    cloud.run("apply -f out --yes --adopt").ok();
    cloud.run("stack list").ok().says("CloudFormationStack shop");
    let manifest = cloud.read("out/shop.yaml");
    cloud.write("out/shop.yaml", manifest.split("  stackTags").next().unwrap());
    cloud.run("stack export shop --out-dir out").exits(1).says("would overwrite out/shop.yaml");
    cloud.run("apply -f out --yes").ok();
    assert_eq!(Cloud::tags(&cloud.stack("shop")), json!({}));
    assert_eq!(value(&cloud, "/shop/Password"), "hunter2");
    cloud.run("destroy -f out --yes").ok();
    cloud.is_empty();
    cloud.run("plan -f out").exits(1).says("parameter Password has no deployed value to keep");
}

#[test]
fn a_template_whose_mapping_comes_back_mangled_is_not_written() {
    let cloud = Cloud::new();
    let name = stored("Name", "!FindInMap [Shops, Paris, Name]");
    let text = format!("Mappings: {{Shops: {{Paris: {{Name: café}}}}}}\nResources:\n{name}");
    create_by_hand(&cloud, "cafe", &text, &[]);
    cloud.until_stack_is("cafe", "CREATE_COMPLETE");
    cloud.run("stack export cafe --out-dir out").exits(1).says("Put your own copy");
}
