//! References, projects, accounts and rollouts.

mod limits;
mod projects;
mod references;

use crate::support::{Cloud, Home};

const TEMPLATE: &str = "
Parameters:
  Name: {Type: String, Default: plain}
  Password: {Type: String, NoEcho: true, Default: ''}
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {Tags: [{Key: name, Value: !Ref Name}]}}
Outputs:
  Name: {Value: !Ref Name}
";

/// A stack of [`TEMPLATE`], with `spec` added to its own.
fn stack(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: cloudformation.contrib.fluxcd.io/v1alpha1\nkind: CloudFormationStack\n\
         metadata: {{name: \"{name}\"}}\nspec:\n  templatePath: t.yaml\n  {spec}\n"
    )
}

fn parameter(key: &str, value: &str) -> String {
    format!("stackParameters: [{{key: {key}, value: \"{value}\"}}]")
}

/// Writes `it.yaml`, and a project of it with these environments.
fn write_project(home: &Home, documents: &str, environments: &[&str]) {
    home.write("t.yaml", TEMPLATE);
    home.write("it.yaml", documents);
    let environments: String = environments.iter().map(|it| format!("    - {{{it}}}\n")).collect();
    let head = "apiVersion: keelctl/v1alpha1\nkind: Project\nmetadata: {name: shop}\nspec:\n  files: [it.yaml]\n";
    home.write("keelctl.yaml", format!("{head}  environments:\n{environments}"));
}

fn in_account(account: &str) -> String {
    format!("assumeRoleARN: \"arn:aws:iam::{account}:role/OrganizationAccountAccessRole\"")
}

/// Each stack as `name@account`.
fn stacks(cloud: &Cloud) -> Vec<String> {
    let mut all = cloud.resources();
    all.retain(|it| it["type"] == "AWS::CloudFormation::Stack");
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let mut names: Vec<_> = all
        .iter()
        .map(|it| text(&it["properties"]["StackName"]) + "@" + &text(&it["account"]))
        .collect();
    names.sort();
    names
}
