//! Auto Scaling groups.

mod edits;
mod files;
mod health;
mod instances;
mod moto;
mod property;
mod safety;
mod stacks;
mod users;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Cloud, eventually};

const IMAGE: &str = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64";

fn document(name: &str, spec: &Value) -> String {
    let head = "apiVersion: keelctl/v1alpha1\nkind: AutoScalingGroup";
    format!("---\n{head}\nmetadata: {}\nspec: {spec}\n", json!({"name": name}))
}

/// `base` with the keys of `more`. A null drops its key.
fn with(base: &Value, more: Value) -> Value {
    let mut all = base.as_object().unwrap().clone();
    all.extend(more.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    all.into()
}

/// A sandbox with what a group needs: subnets, the launch template `workers`, load balancers
/// `lb0` to `lb11` and twelve target groups.
struct Account {
    cloud: Cloud,
    subnets: Vec<String>,
    /// A subnet of another VPC.
    far_subnet: String,
    target_groups: Vec<String>,
}

impl Deref for Account {
    type Target = Cloud;

    fn deref(&self) -> &Cloud {
        &self.cloud
    }
}

/// The stack under an [`Account`]. `data` is added to the launch template's.
fn base_template(data: Value) -> Value {
    let resource = |kind: &str, properties: Value| json!({"Type": format!("AWS::{kind}"), "Properties": properties});
    let subnet = |vpc: &str, index: usize, zone: &str| {
        let range = format!("10.0.{index}.0/24");
        resource(
            "EC2::Subnet",
            json!({"VpcId": {"Ref": vpc}, "CidrBlock": range, "AvailabilityZone": zone}),
        )
    };
    let data = with(&json!({"ImageId": {"Ref": "Image"}, "InstanceType": "m5.large"}), data);
    let mut resources = json!({
        "Vpc": resource("EC2::VPC", json!({"CidrBlock": "10.0.0.0/16"})),
        "FarVpc": resource("EC2::VPC", json!({"CidrBlock": "10.0.0.0/16"})),
        "A": subnet("Vpc", 0, "us-west-2a"), "B": subnet("Vpc", 1, "us-west-2b"), "Far": subnet("FarVpc", 2, "us-west-2a"),
        "Workers": resource("EC2::LaunchTemplate", json!({"LaunchTemplateName": "workers", "LaunchTemplateData": data})),
    });
    for index in 0..12 {
        let tag = if index < 2 { "twin".to_owned() } else { format!("lb{index}.example.com") };
        resources[format!("Lb{index}")] = resource(
            "ElasticLoadBalancing::LoadBalancer",
            json!({
                "LoadBalancerName": format!("lb{index}"), "Subnets": [{"Ref": "A"}], "Tags": [{"Key": "Name", "Value": tag}],
                "Listeners": [{"LoadBalancerPort": "80", "InstancePort": "80", "Protocol": "TCP"}],
            }),
        );
        let properties = json!({"VpcId": {"Ref": "Vpc"}, "Port": 80, "Protocol": "TCP"});
        resources[format!("Tg{index}")] =
            resource("ElasticLoadBalancingV2::TargetGroup", properties);
    }
    let image =
        json!({"Type": "AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>", "Default": IMAGE});
    json!({"Parameters": {"Image": image}, "Resources": resources})
}

impl Account {
    fn new() -> Self {
        let cloud = Cloud::new();
        cloud.query(
            "cloudformation",
            "CreateStack",
            &[("StackName", "base"), ("TemplateBody", &base_template(json!({})).to_string())],
        );
        cloud.until_stack_is("base", "CREATE_COMPLETE");
        let mut all = cloud.all("EC2::Subnet");
        all.sort_by_key(|subnet| subnet["CidrBlock"].to_string());
        let mut subnets: Vec<String> =
            all.iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect();
        let (far_subnet, target_groups) =
            (subnets.pop().unwrap(), cloud.ids("ElasticLoadBalancingV2::TargetGroup"));
        Self { cloud, subnets, far_subnet, target_groups }
    }

    /// An account in which the group `web` has been made.
    fn live(more: Value) -> Self {
        let account = Self::new();
        account.set(more);
        account.converges();
        account
    }

    /// Gives the launch template a new version.
    fn new_version(&self, data: Value) {
        let template = base_template(data).to_string();
        self.query(
            "cloudformation",
            "UpdateStack",
            &[("StackName", "base"), ("TemplateBody", &template)],
        );
        self.until_stack_is("base", "UPDATE_COMPLETE");
    }

    fn spec(&self, more: Value) -> Value {
        with(
            &json!({"minSize": 2, "maxSize": 4, "subnets": self.subnets, "launchTemplate": {"name": "workers"}}),
            more,
        )
    }

    /// Makes `it.yaml` the group `web`, with `more` beside the least that a group needs.
    fn set(&self, more: Value) {
        self.write("it.yaml", document("web", &self.spec(more)));
    }

    fn web(&self) -> Value {
        self.the("AutoScaling::AutoScalingGroup")
    }

    /// Changes the group `web` as someone else would.
    #[track_caller]
    fn change_by_hand(&self, action: &str, fields: &[(&str, &str)]) {
        self.query("autoscaling", action, &[&[("AutoScalingGroupName", "web")], fields].concat());
    }

    fn create_by_hand(&self, fields: &[(&str, &str)]) {
        let subnets = self.subnets.join(",");
        let least = [("MinSize", "2"), ("MaxSize", "4"), ("VPCZoneIdentifier", &subnets)];
        self.change_by_hand("CreateAutoScalingGroup", &[&least, fields].concat());
        self.until_in_service(2);
    }

    fn until_in_service(&self, count: usize) {
        eventually("instances in service", || {
            (column(&self.web()["Instances"], "LifecycleState") == vec!["InService"; count])
                .then_some(())
        });
    }

    /// Applies the file, and gives the writes that it took.
    #[track_caller]
    fn converges_with_writes(&self) -> Vec<String> {
        self.forget_calls();
        self.converges();
        self.writes().iter().map(|write| write.trim_end_matches(" web").to_owned()).collect()
    }
}

/// One member of each item of a list.
fn column(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
