//! The lifecycle against moto, an Auto Scaling that we did not write.
//!
//! Left out is what moto lacks or gets wrong: the maximum lifetime, an edit of capacity
//! rebalancing, turning metrics off, instance refresh, and going between plain and mixed.

use std::net::{TcpListener, TcpStream};

use base64::prelude::*;
use serde_json::{Value, json};

use super::{document, with};
use crate::support::{Cloud, Home, Server, eventually, tool};

struct Moto {
    cloud: Cloud,
    vpc: String,
    subnets: Vec<String>,
    image: String,
    _home: Home,
}

/// The text of each element of this name.
fn texts(xml: &str, name: &str) -> Vec<String> {
    xml.split(&format!("<{name}>"))
        .skip(1)
        .map(|rest| rest.split('<').next().unwrap().to_owned())
        .collect()
}

impl Moto {
    fn start() -> Self {
        let (program, home) = (tool("moto", "moto_server"), Home::offline());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = home.command(program);
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]).env_remove("AWS_ENDPOINT_URL");
        let server = Server::start(command.env("DOCKER_HOST", "unix:///nonexistent.sock"));
        eventually("moto's start", || TcpStream::connect(("127.0.0.1", port)).ok());
        let cloud = Cloud::served_by(server, format!("http://127.0.0.1:{port}"));
        let first = |action, name| texts(&cloud.query("ec2", action, &[]), name);
        let (vpc, image) = (
            first("DescribeVpcs", "vpcId").remove(0),
            first("DescribeImages", "imageId").remove(0),
        );
        let moto =
            Self { subnets: first("DescribeSubnets", "subnetId"), vpc, image, cloud, _home: home };
        moto.launch_template("CreateLaunchTemplate", "m5.large");
        moto
    }

    fn launch_template(&self, action: &str, instance_type: &str) {
        let data = [
            ("LaunchTemplateData.ImageId", &*self.image),
            ("LaunchTemplateData.InstanceType", instance_type),
        ];
        self.cloud.query("ec2", action, &[("LaunchTemplateName", "workers"), data[0], data[1]]);
    }

    fn target_groups(&self, count: usize) -> Vec<String> {
        let create = |index| {
            let name = format!("tg{index}");
            let fields = [
                ("Version", "2015-12-01"),
                ("Name", &name),
                ("Protocol", "TCP"),
                ("Port", "80"),
                ("VpcId", &self.vpc),
            ];
            texts(
                &self.cloud.query("elasticloadbalancing", "CreateTargetGroup", &fields),
                "TargetGroupArn",
            )
            .remove(0)
        };
        (0..count).map(create).collect()
    }

    fn balancer(&self, name: &str, tag: &str) {
        self.cloud.query(
            "elasticloadbalancing",
            "CreateLoadBalancer",
            &[
                ("Version", "2012-06-01"),
                ("LoadBalancerName", name),
                ("Subnets.member.1", &self.subnets[0]),
                ("Listeners.member.1.Protocol", "TCP"),
                ("Listeners.member.1.LoadBalancerPort", "80"),
                ("Listeners.member.1.InstancePort", "80"),
                ("Tags.member.1.Key", "Name"),
                ("Tags.member.1.Value", tag),
            ],
        );
    }

    fn least(&self) -> Value {
        json!({"minSize": 1, "maxSize": 3, "subnets": self.subnets[..1], "launchTemplate": {"name": "workers", "version": 1}})
    }

    /// Makes each edit in turn, and checks that moto then holds its text, or with `!` lacks it.
    fn walk(&self, mut spec: Value, edits: Vec<(Value, &str)>) {
        for (edit, expected) in edits {
            spec = with(&spec, edit.clone());
            self.cloud.write("it.yaml", document("web", &spec));
            self.cloud.converges().never_says("No changes");
            let read = |action| {
                self.cloud.query("autoscaling", action, &[("AutoScalingGroupName", "web")])
            };
            let held = read("DescribeAutoScalingGroups") + &read("DescribeLifecycleHooks");
            let text = expected.trim_start_matches('!');
            assert_eq!(held.contains(text), text == expected, "after {edit}: {expected}\n{held}");
        }
        self.cloud.run("destroy -f it.yaml --yes").ok();
        assert!(!self.cloud.query("autoscaling", "DescribeAutoScalingGroups", &[]).contains("web"));
    }
}

#[test]
#[ignore = "needs moto"]
fn each_field_of_a_plain_group() {
    let moto = Moto::start();
    moto.launch_template("CreateLaunchTemplateVersion", "m6i.large");
    moto.balancer("one", "one.example.com");
    moto.balancer("two", "two.example.com");
    let arns = moto.target_groups(2);
    // moto describes every hook with this target and role, whatever it was given.
    let hook = |seconds| {
        json!([{
            "name": "bye", "transition": "Terminating", "heartbeatTimeout": seconds,
            "notificationTargetARN": "arn:aws:sqs:us-east-1:123456789012:my-queue",
            "roleARN": "arn:aws:iam::1234567890:role/my-auto-scaling-role",
        }])
    };
    moto.walk(
        moto.least(),
        vec![
            (json!({"capacityRebalance": true}), "<CapacityRebalance>true"),
            (json!({"minSize": 2}), "<MinSize>2"),
            (json!({"maxSize": 5}), "<MaxSize>5"),
            (json!({"subnets": moto.subnets[..2]}), &moto.subnets[1]),
            (json!({"launchTemplate": {"name": "workers"}}), "<Version>2"),
            (json!({"tags": {"team": "data"}}), "<Value>data"),
            (json!({"tags": null}), "!<Key>team"),
            (json!({"metrics": ["GroupMinSize"]}), "GroupMinSize"),
            (json!({"suspendProcesses": ["AZRebalance"]}), "AZRebalance"),
            (json!({"suspendProcesses": []}), "!AZRebalance"),
            (json!({"instanceProtection": true}), "!ProtectedFromScaleIn>false"),
            (json!({"instanceProtection": null}), "!ProtectedFromScaleIn>true"),
            (json!({"loadBalancers": [{"name": "one"}, {"nameTag": "two.example.com"}]}), ">two<"),
            (json!({"loadBalancers": [{"name": "one"}]}), "!>two<"),
            (json!({"healthCheckType": "ELB"}), "<HealthCheckType>ELB"),
            (json!({"healthCheckGracePeriod": 90}), "<HealthCheckGracePeriod>90"),
            (json!({"targetGroupARNs": arns}), &arns[1]),
            (json!({"targetGroupARNs": arns[..1]}), "!/tg1/"),
            (json!({"lifecycleHooks": hook(60)}), "<HeartbeatTimeout>60"),
            (json!({"lifecycleHooks": hook(90)}), "<HeartbeatTimeout>90"),
            (json!({"lifecycleHooks": null}), "!bye"),
            (json!({"warmPool": {"maxSize": 4}}), "<MaxGroupPreparedCapacity>4"),
            (
                json!({"warmPool": {"state": "Running", "reuseOnScaleIn": true}}),
                "<PoolState>Running",
            ),
            (json!({"warmPool": null}), "!PoolState"),
        ],
    );
}

#[test]
#[ignore = "needs moto"]
fn each_field_of_a_mixed_policy() {
    let moto = Moto::start();
    let mix =
        |more| json!({"mixedInstancesPolicy": with(&json!({"instanceTypes": ["m5.large"]}), more)});
    let needs = json!({"cpu": {"min": 2, "max": 4}, "memoryMiB": {"min": 4096}, "excludedInstanceTypes": ["t2.*"]});
    moto.walk(
        moto.least(),
        vec![
            (mix(json!({})), "<MixedInstancesPolicy>"),
            (mix(json!({"instanceTypes": ["m5.large", "m6i.large"]})), "m6i.large"),
            (mix(json!({"onDemandBaseCapacity": 1})), "<OnDemandBaseCapacity>1"),
            (mix(json!({"onDemandPercentageAboveBaseCapacity": 25})), "AboveBaseCapacity>25"),
            (mix(json!({"onDemandAllocationStrategy": "lowest-price"})), "!prioritized"),
            (mix(json!({"spotAllocationStrategy": "capacity-optimized"})), "capacity-optimized"),
            (mix(json!({"spotInstancePools": 5})), "<SpotInstancePools>5"),
            (mix(json!({"spotMaxPrice": "0.05"})), "<SpotMaxPrice>0.05"),
            (mix(json!({})), "!<SpotMaxPrice>0.05"),
            (mix(json!({"instanceTypes": null, "instanceRequirements": needs})), "t2.*"),
        ],
    );
}

#[test]
#[ignore = "needs moto"]
fn twenty_five_target_groups_attach_in_batches_of_ten() {
    let moto = Moto::start();
    let cloud = &moto.cloud;
    cloud.write(
        "it.yaml",
        document("web", &with(&moto.least(), json!({"targetGroupARNs": moto.target_groups(25)}))),
    );
    let recorder = |method, verb| {
        cloud.request("", method, &format!("/moto-api/recorder/{verb}"), ("text/plain", "")).1
    };
    recorder("POST", "start-recording");
    cloud.converges();
    let sizes = recorder("GET", "download-recording");
    let sizes = sizes.lines().filter_map(|line| {
        let request: Value = serde_json::from_str(line).unwrap();
        let body = request["body"].as_str()?;
        let body = BASE64_STANDARD
            .decode(body)
            .map_or(body.to_owned(), |it| String::from_utf8(it).unwrap());
        body.contains("Action=AttachLoadBalancerTargetGroups")
            .then(|| body.matches("TargetGroupARNs.member").count())
    });
    assert_eq!(sizes.collect::<Vec<_>>(), [10, 10, 5]);
}
