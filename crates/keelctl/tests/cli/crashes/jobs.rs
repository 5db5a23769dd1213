//! The commands that are disturbed, and the clouds that they start from.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Cloud, Home};

pub struct Job {
    pub name: &'static str,
    pub command: &'static str,
    /// Brings a new cloud to where the job starts, and leaves the job's files in its home.
    pub prepare: fn(&Cloud),
}

const APPLY: &str = "apply -f it.yaml --yes";
const FILES: [&str; 3] = ["it.yaml", "queue.yaml", "setting.yaml"];

pub const CREATE: Job = Job { name: "create", command: APPLY, prepare: describe_cluster };
pub const EDIT: Job = Job { name: "edit", command: APPLY, prepare: edit };
pub const REPLACE: Job = Job { name: "replace", command: APPLY, prepare: replace };
pub const UPGRADE: Job = Job { name: "upgrade", command: APPLY, prepare: upgrade };
pub const DESTROY: Job =
    Job { name: "destroy", command: "destroy -f it.yaml --yes", prepare: destroy };
pub const STACKS: Job = Job { name: "stacks", command: APPLY, prepare: stacks };
pub const SCALING: Job = Job { name: "scaling", command: APPLY, prepare: scaling };
pub const ALL: [Job; 7] = [CREATE, EDIT, REPLACE, UPGRADE, DESTROY, STACKS, SCALING];

/// A home folder with nothing in it but the job's files, as on another machine.
pub fn another_machine(cloud: &Cloud) -> Home {
    let home = Home::at(&cloud.endpoint);
    for name in FILES.into_iter().filter(|name| cloud.path(name).exists()) {
        home.write(name, cloud.read(name));
    }
    home
}

const CLUSTER: &str = "\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: us-west-2, version: '1.34'}
availabilityZones: [us-west-2a, us-west-2b]
managedNodeGroups:
  - {name: web, instanceType: m5.large, minSize: 1, desiredCapacity: 2, maxSize: 4, volumeSize: 80}
nodeGroups:
  - {name: own, instanceType: c5.large, minSize: 1, desiredCapacity: 1, maxSize: 2}
";

const ATTACHED: &str = "\
cloudWatch: {clusterLogging: {enableTypes: [audit], logRetentionInDays: 7}}
addons: [{name: eks-pod-identity-agent}]
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: reader, namespace: default}
      attachPolicyARNs: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess']
  podIdentityAssociations:
    - {namespace: default, serviceAccountName: jobs, wellKnownPolicies: {externalDNS: true}}
";

fn describe_cluster(cloud: &Cloud) {
    cloud.write("it.yaml", format!("{CLUSTER}{ATTACHED}"));
}

/// The cluster, with a pod on each node.
fn make_cluster(cloud: &Cloud, more: &str) {
    cloud.write("it.yaml", format!("{CLUSTER}{more}"));
    cloud.apply().ok();
    let api = cloud.kubernetes("shop");
    let mut counts = BTreeMap::new();
    for node in api.list("/api/v1/nodes") {
        // Nodes are listed in no set order, and only some groups' pods are keelctl's to evict.
        let group = node["metadata"]["labels"]["alpha.eksctl.io/nodegroup-name"].as_str().unwrap();
        let index = counts.entry(group.to_owned()).and_modify(|count| *count += 1).or_insert(0);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "1", "controller": true});
        let pod = json!({
            "metadata": {"name": format!("{group}-{index}"), "ownerReferences": [owner]},
            "spec": {"nodeName": node["metadata"]["name"], "containers": [{"name": "app", "image": "app"}]},
        });
        api.create("/api/v1/namespaces/default/pods", pod);
    }
}

fn edit_all(cloud: &Cloud, edits: &[(&str, &str)]) {
    edits.iter().for_each(|(old, new)| cloud.edit("it.yaml", old, new));
}

fn edit(cloud: &Cloud) {
    make_cluster(cloud, ATTACHED);
    edit_all(
        cloud,
        &[
            ("desiredCapacity: 2, maxSize: 4", "desiredCapacity: 3, maxSize: 6, labels: {a: b}"),
            ("volumeSize: 80", "volumeSize: 100"),
            ("maxSize: 2", "maxSize: 3"),
            ("[audit], logRetentionInDays: 7", "[api, audit], logRetentionInDays: 30"),
            ("AmazonS3ReadOnlyAccess", "AmazonSQSReadOnlyAccess"),
            ("addons: [", "addons: [{name: aws-ebs-csi-driver}, "),
        ],
    );
}

/// The managed group gets a successor, and the self-managed one rolls.
fn replace(cloud: &Cloud) {
    make_cluster(cloud, "");
    edit_all(cloud, &[("m5.large", "m6i.large"), ("c5.large", "c5.xlarge")]);
}

fn upgrade(cloud: &Cloud) {
    make_cluster(cloud, "");
    edit_all(cloud, &[("1.34", "1.36")]);
}

fn destroy(cloud: &Cloud) {
    make_cluster(cloud, ATTACHED);
    let service = json!({"metadata": {"name": "front"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    cloud.kubernetes("shop").create("/api/v1/namespaces/default/services", service);
}

fn document(api_version: &str, kind: &str, name: &str, spec: Value) -> String {
    let metadata = json!({"name": name});
    let whole =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    format!("---\n{whole}\n")
}

fn stack(name: &str, spec: Value) -> String {
    document("cloudformation.contrib.fluxcd.io/v1alpha1", "CloudFormationStack", name, spec)
}

/// One stack gains a resource and protection, and another takes its changed output.
fn stacks(cloud: &Cloud) {
    let queue = "\
Outputs: {Timeout: {Value: '30'}}
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs, VisibilityTimeout: 30}}
";
    let setting = "\
Parameters: {Value: {Type: String}}
Resources:
  Setting: {Type: AWS::SSM::Parameter, Properties: {Name: /timeout, Type: String, Value: !Ref Value}}
";
    let from = json!({"stackOutput": {"stackName": "queue", "outputKey": "Timeout"}});
    let parameters = json!([{"key": "Value", "valueFrom": from}]);
    let files =
        stack("queue", json!({"templatePath": "queue.yaml", "terminationProtection": false}))
            + &stack(
                "setting",
                json!({"templatePath": "setting.yaml", "stackParameters": parameters}),
            );
    cloud.write("it.yaml", files);
    cloud.write("queue.yaml", queue);
    cloud.write("setting.yaml", setting);
    cloud.apply().ok();
    cloud.write("queue.yaml", queue.replace("30", "60") + "  Topic: {Type: AWS::SNS::Topic}\n");
    edit_all(cloud, &[("false", "true")]);
}

fn scaling(cloud: &Cloud) {
    let base = "\
Parameters:
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.0.0.0/16}}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.0.0.0/20, AvailabilityZone: us-west-2a}
  Workers:
    Type: AWS::EC2::LaunchTemplate
    Properties: {LaunchTemplateName: workers, LaunchTemplateData: {ImageId: !Ref Image, InstanceType: m5.large}}
  Blue: {Type: AWS::ElasticLoadBalancingV2::TargetGroup, Properties: {Name: blue, VpcId: !Ref Vpc, Port: 80, Protocol: TCP}}
  Green: {Type: AWS::ElasticLoadBalancingV2::TargetGroup, Properties: {Name: green, VpcId: !Ref Vpc, Port: 80, Protocol: TCP}}
";
    let deploy = |action, template: &str, status| {
        cloud.query("cloudformation", action, &[("StackName", "base"), ("TemplateBody", template)]);
        cloud.until_stack_is("base", status);
    };
    deploy("CreateStack", base, "CREATE_COMPLETE");
    let mut targets = cloud.ids("ElasticLoadBalancingV2::TargetGroup");
    targets.sort();
    let describe = |mut spec: Value| {
        spec["subnets"] = json!(cloud.ids("EC2::Subnet"));
        spec["launchTemplate"] = json!({"name": "workers"});
        cloud.write("it.yaml", document("keelctl/v1alpha1", "AutoScalingGroup", "workers", spec));
    };
    describe(json!({
        "minSize": 1, "maxSize": 4, "targetGroupARNs": [targets[0]], "tags": {"old": "1", "team": "a"},
        "metrics": ["GroupMinSize"], "suspendProcesses": ["AZRebalance"],
    }));
    cloud.apply().ok();
    deploy("UpdateStack", &base.replace("m5.large", "m6i.large"), "UPDATE_COMPLETE");
    describe(json!({
        "minSize": 2, "maxSize": 6, "targetGroupARNs": [targets[1]], "tags": {"new": "1", "team": "b"},
        "metrics": ["GroupMaxSize"], "suspendProcesses": ["ScheduledActions"], "instanceRefresh": {},
    }));
}
