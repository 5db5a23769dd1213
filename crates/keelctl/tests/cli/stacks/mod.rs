//! Users' own CloudFormation stacks.

mod controller_fields;
mod deploy;
mod deploy_flags;
mod drift;
mod endings;
mod export;
mod foresight;
mod lifecycle;
mod ministack;
mod moves;
mod new_stacks;
mod order;
mod outside;
mod packaging;
mod recordings;
mod removals;
mod safety;
mod secrets;
mod settings;
mod states;
mod templates;
mod verbs;
mod weather;

use crate::support::Cloud;

const TEMPLATE: &str = "\
Parameters:
  Timeout: {Type: Number, Default: 30}
Outputs:
  Url: {Value: !Ref Queue}
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: jobs
      VisibilityTimeout: !Ref Timeout
";

/// One more resource, to append to `TEMPLATE`.
const TOPIC: &str = "  Topic: {Type: AWS::SNS::Topic}\n";

/// A manifest that ends inside `spec`, so that a test can append fields to that.
fn manifest(name: &str, template: &str) -> String {
    format!(
        "---
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata: {{name: {name}}}
spec:
  templatePath: {template}
"
    )
}

/// The stack `shop` in `it.yaml`, with `template` as `t.yaml`.
fn described(template: &str) -> Cloud {
    let cloud = Cloud::with(&manifest("shop", "t.yaml"));
    cloud.write("t.yaml", template);
    cloud
}

fn live(template: &str) -> Cloud {
    let cloud = described(template);
    cloud.apply().ok();
    cloud
}

/// A resource that holds `value` in Parameter Store as `/id`, to append to a template.
fn stored(id: &str, value: &str) -> String {
    format!(
        "  {id}:\n    Type: AWS::SSM::Parameter\n    Properties:\n      Name: /{id}\n      Type: String\n      Value: {value}\n"
    )
}

fn put(cloud: &Cloud, name: &str, value: &str) {
    let body =
        serde_json::json!({"Name": name, "Type": "String", "Value": value, "Overwrite": true});
    cloud.ssm("PutParameter", body);
}

fn value(cloud: &Cloud, name: &str) -> serde_json::Value {
    cloud.ssm("GetParameter", serde_json::json!({"Name": name}))["Parameter"]["Value"].clone()
}

/// `shop`, described with `leaf` as its nested stack `Inner`.
fn nesting(leaf: &str) -> Cloud {
    let cloud = described(
        "Resources:\n  Inner: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: 'https://s3.amazonaws.com/templates/leaf'}}\n",
    );
    cloud.bucket("templates");
    cloud.s3("PUT", "/templates/leaf", leaf);
    cloud
}

/// A stack that somebody else made, with the AWS API.
fn create_by_hand(cloud: &Cloud, name: &str, template: &str, more: &[(&str, &str)]) {
    cloud.query(
        "cloudformation",
        "CreateStack",
        &[&[("StackName", name), ("TemplateBody", template)], more].concat(),
    );
}

fn change_sets(cloud: &Cloud) -> usize {
    cloud.all("CloudFormation::ChangeSet").len()
}

fn status(cloud: &Cloud) -> serde_json::Value {
    cloud.stack("shop")["StackStatus"].clone()
}
