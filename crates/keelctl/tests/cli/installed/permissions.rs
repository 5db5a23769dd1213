//! The IAM policies in `deploy/`, against the calls that keelctl makes.

use std::collections::BTreeSet;
use std::fs;

use regex_lite::Regex;
use serde_json::Value;

use crate::crashes::jobs;
use crate::support::{Cloud, repository};

/// keelctl never calls these. AWS checks them in the course of another call.
const IMPLIED: [&str; 7] = [
    "BatchDescribeTypeConfigurations",
    "DetectStackResourceDrift",
    "GetObject",
    "PassRole",
    "RunInstances",
    "TagOpenIDConnectProvider",
    "TagRole",
];
/// No policy is needed for it.
const FREE: &str = "GetCallerIdentity";

/// The actions of a policy's statements, or of those named.
fn allowed(policy: &str, only: &[&str]) -> BTreeSet<String> {
    let text = fs::read_to_string(repository().join(format!("deploy/iam-{policy}.json"))).unwrap();
    let policy: Value = serde_json::from_str(&text).unwrap();
    let statements = policy["Statement"].as_array().unwrap().iter();
    statements
        .filter(|it| only.is_empty() || only.contains(&it["Sid"].as_str().unwrap()))
        .flat_map(|it| it["Action"].as_array().unwrap())
        .map(|action| action.as_str().unwrap().to_owned())
        .collect()
}

fn all_allowed() -> BTreeSet<String> {
    &allowed("plan", &[]) | &allowed("apply", &[])
}

#[track_caller]
fn needs_only(cloud: &Cloud, command: &str, allowed: &BTreeSet<String>) {
    cloud.forget_calls();
    cloud.run(command).ok();
    let mut calls = cloud.calls();
    calls.retain(|call| call["service"] != "kubernetes" && call["action"] != FREE);
    let name =
        |call: &Value| ["service", "action"].map(|key| call[key].as_str().unwrap()).join(":");
    let called: BTreeSet<String> = calls.iter().map(name).collect();
    assert!(!called.is_empty());
    assert_eq!(&called - allowed, BTreeSet::new(), "{command}");
}

#[test]
fn the_policies_allow_the_calls_that_the_sandbox_logs() {
    let reads = &allowed("plan", &["Read", "Checks", "PublicImages"]);
    std::thread::scope(|scope| {
        for job in jobs::ALL {
            scope.spawn(move || {
                let cloud = Cloud::new();
                (job.prepare)(&cloud);
                if job.command.starts_with("destroy") {
                    needs_only(&cloud, "destroy -f it.yaml --dry-run", reads);
                    needs_only(&cloud, "status -f it.yaml", reads);
                } else {
                    needs_only(&cloud, "plan -f it.yaml --read-only", reads);
                    needs_only(&cloud, "plan -f it.yaml --drift", &allowed("plan", &[]));
                }
                needs_only(&cloud, job.command, &all_allowed());
            });
        }
    });
}

#[test]
fn the_policies_have_each_call_in_the_source_and_no_other() {
    let services = "AutoScaling|CloudFormation|Ec2|Eks|Elb|Iam|Kms|Logs|S3|SecretsManager|ServiceQuotas|Ssm|Sts";
    let call = format!(r#"(?:call\((?:\w+::)*(?:{services}),|ACTION:&str=|send!\()"(\w+)""#);
    let (call, mut called) = (Regex::new(&call).unwrap(), BTreeSet::new());
    for name in ["asg", "aws", "eks", "keelctl", "stack"] {
        for file in walkdir::WalkDir::new(repository().join(format!("crates/{name}/src"))) {
            let source = fs::read_to_string(file.unwrap().path()).unwrap_or_default();
            let source: String = source.split_whitespace().collect();
            called.extend(call.captures_iter(&source).map(|found| found[1].to_owned()));
        }
    }
    called.extend(IMPLIED.map(str::to_owned));
    let action = |it: String| it.split_once(':').unwrap().1.to_owned();
    let granted: BTreeSet<_> = all_allowed().into_iter().map(action).chain([FREE.into()]).collect();
    assert_eq!(&called - &granted, BTreeSet::new(), "add these to deploy/iam-*.json");
    assert_eq!(&granted - &called, BTreeSet::new(), "nothing calls these");
}
