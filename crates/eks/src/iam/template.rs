//! What all IAM roles have.

use serde_json::{Value, json};

pub fn trust(service: &str, actions: &[&str]) -> Value {
    json!({
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": {"Service": [service]}, "Action": actions}],
    })
}

pub fn ec2_service(partition: &str) -> &'static str {
    match partition {
        "aws-cn" => "ec2.amazonaws.com.cn",
        "aws-iso" => "ec2.c2s.ic.gov",
        "aws-iso-b" => "ec2.sc2s.sgov.gov",
        _ => "ec2.amazonaws.com",
    }
}

pub fn policy_arn(arn: &str) -> Value {
    if arn.contains("${") { json!({"Fn::Sub": arn}) } else { arn.into() }
}
