//! `keelctl.yaml`: accounts, the order of environments, and what left the files.

use serde_json::json;

use super::{TEMPLATE, in_account, parameter, stack, stacks, write_project};
use crate::support::{Cloud, Home, repository};

const DEV: &str = "111111111111";
const PROD: &str = "222222222222";

#[test]
fn the_example_project_is_one_plan_and_one_apply_and_leaves_nothing() {
    let cloud = Cloud::new();
    let project = format!("--project {}", repository().join("examples/project").display());
    let run = |command: &str| cloud.run(&format!("{command} {project}"));
    let plan = run("plan --all-envs --out plan.json").ok();
    let plan = plan
        .says("Environment prod, account 222222222222")
        .says("(known after apply)")
        .never_says("keelctl-unknown");
    assert_eq!(plan.stdout.matches("+ nodegroup/web").count(), 3, "{plan}");
    assert_eq!(cloud.run("show plan.json").ok().stdout, plan.stdout);
    run("plan --env dev -o markdown").ok().says("```mermaid").says("n1 -->");
    run("status --all-envs --detailed-exitcode").exits(2).says("does not exist");
    cloud.is_empty();

    let applied = cloud.run("apply --plan plan.json --yes").ok().says("prod: applied");
    assert_eq!(applied.stdout.matches(" to add").count(), 1, "{applied}");
    assert!(stacks(&cloud).contains(&format!("shop-prod-roles@{PROD}")));
    assert!(stacks(&cloud).contains(&format!("eksctl-shop-staging-cluster@{DEV}")));
    cloud.without_writes(|| run("apply --all-envs --yes").ok().says("No changes."));
    let fleet = run("status --all-envs --detailed-exitcode -o json").ok().json();
    let prod = fleet["fleet"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["address"] == "cluster/shop-prod")
        .unwrap();
    assert_eq!(
        [&prod["version"], &prod["account"], &prod["pendingChanges"]],
        [&json!("1.35"), &json!(PROD), &json!(0)]
    );
    assert!(prod["supportDaysLeft"].is_u64());
    run("status --env dev --var nodes=2 --detailed-exitcode").exits(2).says("healthy 1 change");

    run("render --env prod --out-dir out")
        .ok()
        .says("out/prod/eu-west-1/eksctl-shop-prod-cluster.json");
    let documents = cloud.read("out/prod/documents.yaml");
    for text in ["m5.xlarge", "desiredCapacity: 3", "region: eu-west-1", "${stack.network.VpcId}"] {
        assert!(documents.contains(text), "{text}: {documents}");
    }
    run("destroy --all-envs --yes").ok();
    cloud.is_empty();
}

#[test]
fn the_wrong_account_is_refused_before_any_environment_is_written_to() {
    let cloud = Cloud::new();
    let environments =
        [&*format!("name: dev, {}", in_account(DEV)), &format!("name: prod, account: \"{PROD}\"")];
    write_project(&cloud, &stack("app", ""), &environments);
    cloud.run("apply --all-envs --yes").exits(3).says("environment prod is for account 222222222222, but these credentials are of account 123456789012");
    cloud.run(&format!("apply -f it.yaml --account {PROD} --yes")).exits(3);
    cloud.is_empty();

    // A profile wins over the keys in the process's environment.
    cloud.write(
        ".aws/credentials",
        format!("[prod]\naws_access_key_id={PROD}\naws_secret_access_key=test\n"),
    );
    cloud.edit("keelctl.yaml", "name: prod,", "name: prod, profile: prod,");
    cloud.run("apply --all-envs --yes").ok();
    assert_eq!(stacks(&cloud), [format!("app@{DEV}"), format!("app@{PROD}")]);

    cloud.write("t.yaml", TEMPLATE.replace("Queue:", "Other:"));
    let refused = cloud.run("apply --all-envs --yes --allow-destroy stack/app/Queue").exits(3);
    refused
        .says("--allow-destroy stack/app/Queue@dev")
        .says("--allow-destroy stack/app/Queue@prod");
    cloud
        .run("apply --all-envs --yes --allow-destroy stack/app/Queue@dev stack/app/Queue@prod")
        .exits(1);
    cloud.run("apply --all-envs --yes --allow-destroy stack/app/Queue@*").ok();
}

#[test]
fn a_failure_stops_the_environments_after_it_and_no_others() {
    let cloud = Cloud::new();
    let environments =
        ["name: dev", "name: staging, after: [dev]", "name: prod, after: [staging]", "name: tools"];
    write_project(&cloud, &stack("app-${var.environment}", ""), &environments);
    cloud.fault(json!({"kind": "call", "action": "ExecuteChangeSet", "target": "app-dev", "effect": "accessDenied"}));
    let ran = cloud.run("apply --env dev prod tools --yes -o json").exits(1);
    let results = [("dev", "failed"), ("prod", "skipped"), ("tools", "applied")];
    assert_eq!(
        ran.json()["environments"],
        json!(results.map(|(name, result)| json!({"name": name, "result": result})))
    );
    assert_eq!(ran.json()["errors"][0]["environment"], "dev");
    assert!(cloud.stack("app-prod").is_null());

    cloud.heal();
    cloud.run("apply --all-envs --yes").ok();
    cloud.forget_calls();
    cloud.run("destroy --env dev staging prod --yes").ok();
    let mut deletes = cloud.writes();
    deletes.retain(|it| it.starts_with("DeleteStack"));
    assert_eq!(deletes, ["DeleteStack app-prod", "DeleteStack app-staging", "DeleteStack app-dev"]);
}

#[test]
fn a_stack_that_left_the_files_is_listed_by_its_own_environment_and_pruned_when_asked() {
    let cloud = Cloud::new();
    let (kept, left) = (
        stack("kept-${var.environment}", ""),
        stack("left-${var.environment}", "region: eu-west-1"),
    );
    write_project(&cloud, &(kept.clone() + &left), &["name: dev", "name: prod"]);
    cloud.run("apply --all-envs --yes").ok();
    cloud.write("it.yaml", &kept);
    let plan = cloud.run("plan --env dev --detailed-exitcode").ok();
    plan.says("stack/left-dev (eu-west-1)").says("no file has it any more").never_says("prod");
    let pruning = "plan --env dev --prune --detailed-exitcode";
    cloud.run(&format!("{pruning} --exclude stack/left-dve")).exits(3).says("names nothing");
    cloud.run(&format!("{pruning} --exclude stack/left-dev")).ok().says("left out");
    cloud.run(&format!("{pruning} --exclude stack/kept-dev")).ok().says("every document");
    cloud
        .run("apply --env dev --prune --yes")
        .exits(3)
        .says("--allow-destroy stack/left-dev/Queue");
    cloud.run("apply --env dev --prune --yes --allow-destroy stack/left-dev").ok();
    assert!(cloud.stack("left-dev").is_null() && !cloud.stack("left-prod").is_null());

    // Once another environment has taken a stack over, the first one no longer lists it.
    cloud.write("more.yaml", stack("left-prod", "region: eu-west-1"));
    cloud.edit("keelctl.yaml", "name: dev", "name: dev, files: [more.yaml]");
    cloud.run("apply --env dev --yes").exits(3).says("it belongs to environment shop/prod");
    cloud.run("destroy --env dev --yes").exits(3);
    cloud.run("apply --env dev --adopt --yes").ok().says("environment shop/prod → shop/dev");
    cloud.run("apply --env prod --prune --yes").ok().never_says("left-prod");
    cloud.run("destroy --all-envs --yes").ok();
    cloud.is_empty();
}

#[test]
fn two_environments_cannot_share_a_stack_and_one_of_the_same_name_is_not_pruned() {
    let cloud = Cloud::new();
    write_project(&cloud, &(stack("app", "") + &stack("other", "")), &["name: dev", "name: prod"]);
    cloud
        .run("apply --all-envs --yes")
        .exits(3)
        .says("is in the same account for two environments");
    cloud.run("apply --env dev --yes").ok();
    cloud.run("stack delete other --yes").ok();
    cloud.run("stack deploy other --template-file t.yaml --yes").ok();
    cloud.write("it.yaml", stack("app", ""));
    cloud.run("apply --env dev --prune --yes --allow-destroy *").ok();
    assert!(!cloud.stack("other").is_null());
}

#[test]
fn a_prune_waits_for_a_document_that_waits_and_is_refused_while_one_refers_to_the_stack() {
    let cloud = Cloud::new();
    let up = |name: &str| stack("up", &parameter("Name", name));
    let down =
        |start: &str| stack("down", &parameter("Name", &format!("{start}${{stack.up.Name}}")));
    write_project(&cloud, &(up("one") + &down("a") + &stack("old", "")), &["name: dev"]);
    cloud.run("apply --env dev --yes").ok();
    cloud.write("it.yaml", down("a") + &stack("old", ""));
    cloud.run("plan --env dev --prune").exits(3).says("stack/down still refers to it");
    cloud.write("it.yaml", up("two") + &down("b"));
    cloud.run("apply --env dev --prune --yes --allow-destroy stack/old").ok();
    assert_eq!(stacks(&cloud), ["down@123456789012", "up@123456789012"]);
    cloud.run("stack outputs down Name").ok().says("btwo");
}

#[test]
fn a_stack_is_reached_through_its_own_role() {
    let cloud = Cloud::new();
    cloud.write("t.yaml", TEMPLATE);
    let there = format!("{}\n  {}", in_account(PROD), parameter("Name", "${stack.here.Name}"));
    cloud.write("it.yaml", stack("here", &parameter("Name", "shared")) + &stack("there", &there));
    cloud.converges().says("Account 123456789012").says("Account 222222222222");
    assert_eq!(stacks(&cloud), ["here@123456789012", "there@222222222222"]);
    cloud.run("status -f it.yaml --detailed-exitcode").ok().says("Name shared");
    cloud.is_destroyed_whole();
}

#[test]
fn a_fault_in_a_project_or_an_overlay_has_its_line() {
    let home = Home::offline();
    let refuses = |environments: &[&str], message: &str| {
        write_project(&home, &stack("app", &parameter("Name", "${var.name}")), environments);
        home.run("validate").exits(1).says(message)
    };
    refuses(&["name: a, after: [b]", "name: b, after: [a]"], "each come after the other")
        .says("keelctl.yaml:7");
    refuses(&["name: dev, after: [staging]"], "there is no environment `staging`");
    refuses(&["name: dev, account: 1234"], "is not an account's number");
    refuses(&["name: dev, vars: {nme: x}"], "there is no variable `name`")
        .says("it.yaml:7")
        .says("did you mean `nme`?");
    refuses(&["name: dev, vars: {name: \"${var.b}\", b: \"${var.name}\"}"], "name → b → name");
    refuses(&["name: dev, overlays: [absent.yaml]"], "there is no absent.yaml")
        .says("keelctl.yaml:7");
    refuses(&["name: dev, files: [./it.yaml]"], "which every environment gets");
    home.write("over.yaml", stack("apq", ""));
    refuses(&["name: dev, vars: {name: x}, overlays: [over.yaml]"], "this overlay matches nothing")
        .says("over.yaml:4");
    home.run("plan").exits(1).says("Pass --env NAME or --all-envs");
    home.run("plan --env dve").exits(1).says("Did you mean dev?");
    home.run("validate -f keelctl.yaml").exits(1).says("this is a project");
    assert!(home.run("schema").ok().json()["definitions"]["Project"].is_object());
}
