//! Starting, stopping, and state between runs. The APIs are tested by boto3, in `boto3/`.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use keelctl_sandbox::{Options, Sandbox, StartError};
use serde_json::{Value, json};

fn options(state_dir: Option<&Path>, time_scale: f64) -> Options {
    Options {
        kubernetes: false,
        listen: "127.0.0.1:0".parse().unwrap(),
        time_scale,
        state_dir: state_dir.map(Path::to_owned),
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

fn resources(sandbox: &Sandbox) -> Vec<Value> {
    let reply = agent().get(format!("{}/_sandbox/resources", sandbox.endpoint())).call();
    serde_json::from_str(&reply.unwrap().body_mut().read_to_string().unwrap()).unwrap()
}

fn create_cluster_stack(sandbox: &Sandbox) {
    let subnet = |n: u8, zone: &str| {
        let properties = json!({"VpcId": {"Ref": "V"}, "CidrBlock": format!("10.0.{n}.0/24"), "AvailabilityZone": zone});
        json!({"Type": "AWS::EC2::Subnet", "Properties": properties})
    };
    let trust = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "eks.amazonaws.com"}});
    let template = json!({"Resources": {
        "V": {"Type": "AWS::EC2::VPC", "Properties": {"CidrBlock": "10.0.0.0/16"}},
        "A": subnet(0, "us-west-2a"),
        "B": subnet(1, "us-west-2b"),
        "G": {"Type": "AWS::EC2::SecurityGroup", "Properties": {
            "VpcId": {"Ref": "V"}, "GroupDescription": "g",
            "SecurityGroupIngress": [{"IpProtocol": "tcp", "FromPort": 1, "ToPort": 2, "CidrIp": "10.0.0.0/8"}],
        }},
        "R": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": {"Statement": [trust]}}},
        "C": {"Type": "AWS::EKS::Cluster", "Properties": {
            "RoleArn": {"Fn::GetAtt": "R.Arn"}, "ResourcesVpcConfig": {"SubnetIds": [{"Ref": "A"}, {"Ref": "B"}]},
        }},
    }});
    let form = [
        ("Action", "CreateStack"),
        ("StackName", "s"),
        ("Capabilities.member.1", "CAPABILITY_IAM"),
        ("TemplateBody", &template.to_string()),
    ];
    let scope = "AWS4-HMAC-SHA256 Credential=test/20260101/us-west-2/cloudformation/aws4_request";
    agent().post(sandbox.endpoint()).header("authorization", scope).send_form(form).unwrap();
}

fn wait_until_created(sandbox: &Sandbox) -> Vec<Value> {
    for _ in 0..6000 {
        let all = resources(sandbox);
        if all.iter().any(|item| item["properties"]["StackStatus"] == "CREATE_COMPLETE") {
            return all;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    unreachable!("the stack was never created: {:?}", resources(sandbox))
}

#[tokio::test]
async fn refuses_bad_options() {
    let exposed = Options { listen: "192.0.2.1:0".parse().unwrap(), ..options(None, 1.0) };
    assert!(matches!(Sandbox::start(exposed).await, Err(StartError::NotLoopback(_))));
    for scale in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(matches!(
            Sandbox::start(options(None, scale)).await,
            Err(StartError::TimeScale(_))
        ));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn work_in_flight_survives_without_a_shutdown() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let first = Sandbox::start(options(Some(dir.path()), 0.002)).await.unwrap();
    create_cluster_stack(&first);
    // What a killed process would leave.
    std::fs::copy(dir.path().join("world.json"), copy.path().join("world.json")).unwrap();
    let second = Sandbox::start(options(Some(copy.path()), 0.0001)).await.unwrap();
    let ids = |all: Vec<Value>| all.into_iter().map(|item| item["id"].clone()).collect::<Vec<_>>();
    assert_eq!(ids(wait_until_created(&second)), ids(wait_until_created(&first)));
}

#[tokio::test(flavor = "multi_thread")]
async fn state_is_locked_while_in_use_and_kept_after() {
    let dir = tempfile::tempdir().unwrap();
    let start = || Sandbox::start(options(Some(dir.path()), 0.0001));
    let sandbox = start().await.unwrap();
    assert!(matches!(start().await, Err(StartError::Locked { .. })));
    create_cluster_stack(&sandbox);
    // Another process may take the Kubernetes port in between.
    let portless = |mut all: Vec<Value>| {
        all.iter_mut().for_each(|item| item["properties"]["Endpoint"] = Value::Null);
        all
    };
    let before = portless(wait_until_created(&sandbox));
    sandbox.shutdown().await.unwrap();
    assert_eq!(portless(resources(&start().await.unwrap())), before);
}

#[tokio::test]
async fn state_that_cannot_be_read_is_left_alone() {
    for text in ["not json", r#"{"version": 999, "world": {}}"#] {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("world.json");
        std::fs::write(&file, text).unwrap();
        let message = Sandbox::start(options(Some(dir.path()), 1.0)).await.unwrap_err().to_string();
        assert!(message.contains(&format!("delete {}", dir.path().display())), "{message}");
        assert_eq!(std::fs::read_to_string(file).unwrap(), text);
    }
}
