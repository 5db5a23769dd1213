//! What a user has in the account before the cluster, and how a file refers to it.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::{Value, json};

use super::HEAD;
use crate::support::Cloud;

/// A cloud with a stack of the user's, `theirs`.
pub struct Theirs {
    cloud: Cloud,
    region: String,
    outputs: BTreeMap<String, String>,
}

impl Deref for Theirs {
    type Target = Cloud;

    fn deref(&self) -> &Cloud {
        &self.cloud
    }
}

pub fn create_stack(cloud: &Cloud, name: &str, template: &str, more: &[(&str, &str)]) {
    let fields = [
        ("StackName", name),
        ("TemplateBody", template),
        ("Capabilities.member.1", "CAPABILITY_IAM"),
    ];
    cloud.query("cloudformation", "CreateStack", &[&fields[..], more].concat());
    cloud.until_stack_is(name, "CREATE_COMPLETE");
}

/// Makes the stack `eksctl-shop-{name}`. The keys of `tags` lack eksctl's prefix.
pub fn eksctl_stack(cloud: &Cloud, name: &str, tags: &[(&str, &str)], template: Value) {
    let name = format!("eksctl-shop-{name}");
    let mut fields = vec![
        ("StackName".to_owned(), name.clone()),
        ("TemplateBody".to_owned(), template.to_string()),
        ("Capabilities.member.1".to_owned(), "CAPABILITY_NAMED_IAM".to_owned()),
        ("EnableTerminationProtection".to_owned(), "true".to_owned()),
    ];
    let shared = [("cluster-name", "shop"), ("eksctl-version", "0.190.0")];
    for (index, (key, value)) in (1..).zip(shared.iter().chain(tags)) {
        fields.push((format!("Tags.member.{index}.Key"), format!("alpha.eksctl.io/{key}")));
        fields.push((format!("Tags.member.{index}.Value"), (*value).to_owned()));
    }
    let fields: Vec<_> = fields.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    cloud.query("cloudformation", "CreateStack", &fields);
    cloud.until_stack_is(&name, "CREATE_COMPLETE");
}

pub fn control_plane(cloud: &Cloud) -> Value {
    cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"].take()
}

/// The template that the cluster's stack has after an apply of `it.yaml`.
pub fn cluster_template(cloud: &Cloud) -> Value {
    cloud.run("render -f it.yaml --out-dir rendered").ok();
    let mut folders = vec![cloud.path("rendered")];
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.ends_with("eksctl-shop-cluster.json") {
                return serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
            }
            folders.extend(path.is_dir().then_some(path));
        }
    }
    panic!("the cluster's template was not rendered")
}

/// The template that a stack was deployed with, which must be JSON.
pub fn stack_template(cloud: &Cloud, name: &str) -> Value {
    let reply = cloud.query("cloudformation", "GetTemplate", &[("StackName", name)]);
    let body = reply.split("TemplateBody>").nth(1).unwrap().trim_end_matches("</");
    let entities =
        [("&quot;", "\""), ("&apos;", "'"), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];
    let text =
        entities.iter().fold(body.to_owned(), |text, (entity, plain)| text.replace(entity, plain));
    serde_json::from_str(&text).unwrap()
}

/// Updates a stack's template by hand.
pub fn edit_template(cloud: &Cloud, stack: &str, edit: impl FnOnce(&mut Value)) {
    let mut template = stack_template(cloud, stack);
    edit(&mut template);
    let fields = [
        ("StackName", stack),
        ("TemplateBody", &template.to_string()),
        ("Capabilities.member.1", "CAPABILITY_IAM"),
    ];
    cloud.query("cloudformation", "UpdateStack", &fields);
    cloud.until_stack_is(stack, "UPDATE_COMPLETE");
}

/// Adds a topic to a stack, as a person would in the console.
pub fn add_by_hand(cloud: &Cloud, name: &str) {
    edit_template(cloud, name, |template| {
        template["Resources"]["AddedByHand"] = json!({"Type": "AWS::SNS::Topic"});
    });
}

/// One property of all that exists of a type, sorted.
pub fn each(cloud: &Cloud, kind: &str, property: &str) -> Vec<String> {
    let mut all: Vec<String> =
        cloud.all(kind).iter().filter_map(|it| it[property].as_str().map(str::to_owned)).collect();
    all.sort();
    all
}

impl Theirs {
    pub fn new() -> Self {
        Self::of("us-west-2", include_str!("../../../../eks/tests/plans/stacks/their-vpc.yaml"))
    }

    pub fn things(region: &str) -> Self {
        Self::of(region, include_str!("../../../../eks/tests/plans/stacks/their-things.yaml"))
    }

    pub fn nothing() -> Self {
        Self { cloud: Cloud::new(), region: String::new(), outputs: BTreeMap::new() }
    }

    pub fn of(region: &str, template: &str) -> Self {
        let mut theirs = Self { region: region.to_owned(), ..Self::nothing() };
        theirs.write("theirs.yaml", template);
        theirs.deploy();
        let outputs = theirs.run(&format!("stack outputs theirs -r {region} -o json")).ok().json();
        let outputs = outputs.get("outputs").unwrap_or(&outputs).clone();
        theirs.outputs = serde_json::from_value(outputs).unwrap();
        theirs
    }

    /// Deploys `theirs.yaml`.
    pub fn deploy(&self) {
        let flags = "--template-file theirs.yaml --capabilities CAPABILITY_IAM --yes";
        self.run(&format!("stack deploy --stack-name theirs {flags} -r {}", self.region)).ok();
    }

    /// Destroys the cluster, then their stack, and checks that nothing is left.
    #[track_caller]
    pub fn is_destroyed_with_theirs(&self) {
        if !self.outputs.is_empty() {
            self.run("destroy -f it.yaml --yes").ok();
            self.run(&format!("stack delete theirs --yes -r {}", self.region)).ok();
        }
        self.is_destroyed_whole();
    }

    /// `text`, with each `((Output))` filled in.
    pub fn fill(&self, text: &str) -> String {
        self.outputs.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("(({name}))"), value)
        })
    }

    pub fn declare(&self, body: &str) {
        self.write("it.yaml", self.fill(&format!("{HEAD}{body}")));
    }

    /// All in EC2 that makes up their network.
    pub fn network(&self) -> Value {
        let kinds =
            ["VPC", "Subnet", "RouteTable", "Route", "SubnetRouteTableAssociation", "NatGateway"];
        json!(kinds.map(|kind| self.all(&format!("EC2::{kind}"))))
    }

    /// Destroys the cluster, and checks that only their stack is left.
    pub fn is_left_alone(&self) {
        self.run("destroy -f it.yaml --yes").ok();
        assert_eq!(each(self, "CloudFormation::Stack", "StackName"), ["theirs"]);
        assert_eq!(each(self, "EC2::SecurityGroup", "GroupDescription"), ["one", "two"]);
    }
}
