//! Groups whose launch templates a stack edits.

use serde_json::json;

use super::{Account, base_template, column};

#[test]
fn an_edit_of_a_launch_template_shows_the_instances_that_it_replaces() {
    let account = Account::live(json!({"instanceRefresh": {}}));
    let head = "apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1\nkind: CloudFormationStack";
    account.append(
        "it.yaml",
        &format!("---\n{head}\nmetadata: {{name: base}}\nspec: {{templatePath: t.json}}\n"),
    );
    account.write("t.json", base_template(json!({})).to_string());
    account.run("apply -f it.yaml --yes --adopt").ok().says("1 to import.");
    account.edit("it.yaml", "t.json}", "t.json, stackTags: [{key: team, value: a}]}");
    account.run("apply -f it.yaml --yes").ok().says("1 to change.");

    let old = column(&account.web()["Instances"], "InstanceId");
    account.write("t.json", base_template(json!({"InstanceType": "m5.xlarge"})).to_string());
    for command in ["plan -f it.yaml", "plan -f it.yaml --read-only"] {
        account.run(command).ok().says("an instance refresh replaces 2 instances");
    }
    account.converges();
    assert!(column(&account.web()["Instances"], "InstanceId").iter().all(|it| !old.contains(it)));
}
