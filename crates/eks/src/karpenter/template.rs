//! Karpenter's stack, in eksctl's layout.

use keelctl_plan::Fields;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::iam::template::trust;
use crate::iam::{ec2_service, policies};
use crate::item::object::unless_blank;
use crate::item_stack::StackModel;
use crate::template::read::Unreadable;
use crate::template::{Builder, attribute, read};

const PROFILE: &str = "KarpenterNodeInstanceProfile";
const POLICY: &str = "KarpenterControllerPolicy";
const QUEUE: &str = "KarpenterInterruptionQueue";
const NODE_POLICIES: [&str; 4] = [
    "AmazonEC2ContainerRegistryPullOnly",
    "AmazonEKSWorkerNodePolicy",
    "AmazonEKS_CNI_Policy",
    "AmazonSSMManagedInstanceCore",
];
/// Each rule's logical ID, and the source and type of the events that it sends to the queue.
const RULES: [(&str, &str, &str); 4] = [
    ("ScheduledChangeRule", "aws.health", "AWS Health Event"),
    ("SpotInterruptionRule", "aws.ec2", "EC2 Spot Instance Interruption Warning"),
    ("RebalanceRule", "aws.ec2", "EC2 Instance Rebalance Recommendation"),
    ("InstanceStateChangeRule", "aws.ec2", "EC2 Instance State-change Notification"),
];

fn reads_queue(statement: &Value) -> bool {
    statement["Resource"].to_string().contains(QUEUE)
}

/// The role of Karpenter's nodes, the policy of its controller, and its queue.
#[derive(Clone, Debug)]
pub struct KarpenterStack {
    pub cluster: String,
    pub partition: &'static str,
    pub profile: String,
    pub boundary: Option<String>,
    pub has_queue: bool,
    /// The controller's statements as they are deployed, which a newer keelctl leaves as they are.
    pub statements: Option<Vec<Value>>,
}

/// What is read of the stack's role, profile and policy. Each has one of these properties.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Properties {
    permissions_boundary: Option<String>,
    instance_profile_name: String,
    policy_document: Value,
}

impl KarpenterStack {
    pub fn node_role(cluster: &str) -> String {
        format!("eksctl-KarpenterNodeRole-{cluster}")
    }

    pub fn usual_profile(cluster: &str) -> String {
        format!("eksctl-KarpenterNodeInstanceProfile-{cluster}")
    }

    pub fn controller_role(cluster: &str) -> String {
        format!("eksctl-{cluster}-iamservice-role")
    }

    pub fn controller_policy(cluster: &str) -> String {
        format!("eksctl-KarpenterControllerPolicy-{cluster}")
    }

    fn statements(&self) -> Vec<Value> {
        let mut statements = self
            .statements
            .clone()
            .unwrap_or_else(|| policies::karpenter(&self.cluster, attribute(Self::MAIN, "Arn")));
        statements.retain(|statement| self.has_queue || !reads_queue(statement));
        if self.has_queue && !statements.iter().any(reads_queue) {
            let actions = [
                "sqs:DeleteMessage",
                "sqs:GetQueueAttributes",
                "sqs:GetQueueUrl",
                "sqs:ReceiveMessage",
            ];
            statements.push(
                json!({"Effect": "Allow", "Action": actions, "Resource": attribute(QUEUE, "Arn")}),
            );
        }
        statements
    }

    fn add_queue(&self, template: &mut Builder) {
        let queue = json!({"QueueName": self.cluster, "MessageRetentionPeriod": 300});
        let url = template.add_named(QUEUE, "AWS::SQS::Queue", queue);
        let arn = attribute(QUEUE, "Arn");
        let document = policies::document(json!([{
            "Effect": "Allow",
            "Principal": {"Service": ["events.amazonaws.com", "sqs.amazonaws.com"]},
            "Action": ["sqs:SendMessage"],
            "Resource": arn,
        }]));
        let policy = json!({"Queues": [url], "PolicyDocument": document});
        template.add("KarpenterInterruptionQueuePolicy", "AWS::SQS::QueuePolicy", policy);
        for (id, source, kind) in RULES {
            let rule = json!({
                "EventPattern": {"source": [source], "detail-type": [kind]},
                "Targets": [{"Id": "KarpenterInterruptionQueueTarget", "Arn": arn}],
            });
            template.add(id, "AWS::Events::Rule", rule);
        }
    }
}

impl StackModel for KarpenterStack {
    const MAIN: &str = "KarpenterNodeRole";
    const NOUN: &str = "Karpenter's node role";
    const REPLACED_BY: &[(&str, &str)] = &[("defaultInstanceProfile", PROFILE)];

    fn render(&self) -> Value {
        let mut template = Builder::default();
        let role = json!({
            "RoleName": Self::node_role(&self.cluster),
            "Path": "/",
            "AssumeRolePolicyDocument": trust(ec2_service(self.partition), &["sts:AssumeRole"]),
            "ManagedPolicyArns": NODE_POLICIES.map(|name| json!({"Fn::Sub": policies::managed_arn(name)})),
            "PermissionsBoundary": self.boundary,
        });
        let role = template.add_named(Self::MAIN, "AWS::IAM::Role", role);
        let profile = json!({"InstanceProfileName": self.profile, "Path": "/", "Roles": [role]});
        template.add(PROFILE, "AWS::IAM::InstanceProfile", profile);
        let policy = json!({
            "ManagedPolicyName": Self::controller_policy(&self.cluster),
            "PolicyDocument": policies::document(self.statements().into()),
        });
        template.add(POLICY, "AWS::IAM::ManagedPolicy", policy);
        if self.has_queue {
            self.add_queue(&mut template);
        }
        template.finish("What Karpenter needs in AWS")
    }

    fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("defaultInstanceProfile", self.profile.as_str());
        fields.set("withSpotInterruptionQueue", self.has_queue);
        fields.set("iam.serviceRolePermissionsBoundary", self.boundary.clone());
        fields
    }

    fn align_with(&mut self, template: &Value) -> Result<Self, Unreadable> {
        let of = |id| read::required::<Properties>(template, id);
        self.statements = Some(policies::statements_of(&of(POLICY)?.policy_document).to_vec());
        let boundary = unless_blank(of(Self::MAIN)?.permissions_boundary);
        // A file without `iam` says nothing of it, and dropping a boundary widens what nodes may do.
        self.boundary = self.boundary.take().or_else(|| boundary.clone());
        let (profile, has_queue) = (of(PROFILE)?.instance_profile_name, read::has(template, QUEUE));
        Ok(Self { profile, boundary, has_queue, ..self.clone() })
    }
}
