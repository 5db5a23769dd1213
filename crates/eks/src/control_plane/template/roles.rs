//! The roles in the cluster stack: the control plane's, Auto Mode's, Fargate's and remote nodes'.

use keelctl_stack::Tags;
use serde_json::{Value, json};

use crate::control_plane::model::cluster::{ClusterModel, ClusterRoles, Link, RoleSource};
use crate::network::model::HybridIdentity;
use crate::template::{Builder, CONTROL_PLANE, attribute, in_stack_name, items, properties, typed};

const SERVICE_ROLE: &str = "ServiceRole";
pub const AUTO_MODE_ROLE: &str = "AutoModeNodeRole";
pub const FARGATE_ROLE: &str = "FargatePodExecutionRole";
pub const FARGATE_OUTPUT: &str = "FargatePodExecutionRoleARN";
const SSM_ROLE: &str = "HybridNodesSSMRole";
const ANYWHERE_ROLE: &str = "HybridNodesIRARole";
const ANCHOR: &str = "TrustAnchor";
const REMOTE_OUTPUT: &str = "RemoteNodesRoleARN";
const ASSUME: &str = "sts:AssumeRole";
const TAG_SESSION: &str = "sts:TagSession";

fn document(statement: Value) -> Value {
    json!({"Version": "2012-10-17", "Statement": [statement]})
}

fn aws_policies(names: &[&str]) -> Value {
    names
        .iter()
        .map(|name| json!({"Fn::Sub": format!("arn:${{AWS::Partition}}:iam::aws:policy/{name}")}))
        .collect()
}

/// A role's properties. `condition` may be null.
fn role(service: Value, actions: &[&str], condition: Value, policies: Value) -> Value {
    let trust = json!({"Effect": "Allow", "Principal": {"Service": [service]}, "Action": actions, "Condition": condition});
    json!({"AssumeRolePolicyDocument": document(trust), "ManagedPolicyArns": policies})
}

impl RoleSource {
    /// Adds the role if it is ours, and gives its ARN.
    fn render(&self, template: &mut Builder, id: &str, mut role: Value) -> Value {
        match self {
            RoleSource::Given(arn) => arn.as_str().into(),
            RoleSource::Own { boundary } => {
                role["PermissionsBoundary"] = json!(boundary);
                template.add_named(id, "AWS::IAM::Role", role, &Tags::new());
                attribute(id, "Arn")
            }
        }
    }

    fn read(template: &Value, id: &str, arn: &Value) -> Option<Self> {
        match template["Resources"].get(id) {
            Some(role) => Some(RoleSource::Own {
                boundary: typed(&role["Properties"]["PermissionsBoundary"]),
            }),
            None => typed(arn).map(RoleSource::Given),
        }
    }
}

impl ClusterModel {
    /// Gives the ARN of the control plane's role.
    pub fn render_roles(&self, template: &mut Builder) -> Value {
        let roles = &self.roles;
        let policies = roles
            .service_policies
            .iter()
            .map(|arn| if arn.contains("${") { json!({"Fn::Sub": arn}) } else { json!(arn) });
        let actions = &[ASSUME, TAG_SESSION][..if roles.tags_sessions { 2 } else { 1 }];
        let service = role("eks.amazonaws.com".into(), actions, Value::Null, policies.collect());
        let service = roles.service.render(template, SERVICE_ROLE, service);
        template.export("ServiceRoleARN", service.clone());

        if let Some(source) = &roles.auto_mode_nodes {
            let mut names =
                vec!["AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodeMinimalPolicy"];
            names.extend(
                (self.partition == "aws").then_some("AmazonElasticContainerRegistryPublicReadOnly"),
            );
            let nodes = role(
                json!({"Fn::Sub": "ec2.${AWS::URLSuffix}"}),
                &[ASSUME],
                Value::Null,
                aws_policies(&names),
            );
            let arn = source.render(template, AUTO_MODE_ROLE, nodes);
            let output = json!({"Value": arn, "Export": {"Name": in_stack_name("-NodeRoleArn")}});
            template.outputs.insert("AutoModeNodeRoleARN".to_owned(), output);
        }
        if let Some(source) = &roles.fargate {
            // A cluster's name has only letters, digits and hyphens.
            let profiles = format!(
                "arn:${{AWS::Partition}}:eks:${{AWS::Region}}:${{AWS::AccountId}}:fargateprofile/{}/*",
                self.name
            );
            let condition = json!({"ArnLike": {"aws:SourceArn": {"Fn::Sub": profiles}}});
            let policies = aws_policies(&["AmazonEKSFargatePodExecutionRolePolicy"]);
            let arn = source.render(
                template,
                FARGATE_ROLE,
                role("eks-fargate-pods.amazonaws.com".into(), &[ASSUME], condition, policies),
            );
            template.export(FARGATE_OUTPUT, arn);
        }
        if let Some(hybrid) = &self.hybrid {
            let arn = hybrid.identity.render(template);
            template.export(REMOTE_OUTPUT, arn.clone());
            let entry =
                json!({"ClusterName": self.name, "PrincipalArn": arn, "Type": "HYBRID_LINUX"});
            template.add_named(
                "RemoteNodesAccessEntry",
                "AWS::EKS::AccessEntry",
                entry,
                &Tags::new(),
            );
            template.set("RemoteNodesAccessEntry", "DependsOn", json!([CONTROL_PLANE]));
        }
        service
    }
}

impl ClusterRoles {
    pub fn read(template: &Value) -> Option<Self> {
        let service = properties(template, SERVICE_ROLE);
        let policies = items(&service["ManagedPolicyArns"]).iter();
        let role_arn = &properties(template, CONTROL_PLANE)["RoleArn"];
        Some(Self {
            service: RoleSource::read(template, SERVICE_ROLE, role_arn)?,
            service_policies: policies
                .filter_map(|arn| typed(arn).or(typed(&arn["Fn::Sub"])))
                .collect(),
            tags_sessions: service["AssumeRolePolicyDocument"].to_string().contains(TAG_SESSION),
            auto_mode_nodes: RoleSource::read(template, AUTO_MODE_ROLE, &Value::Null),
            fargate: RoleSource::read(
                template,
                FARGATE_ROLE,
                &template["Outputs"][FARGATE_OUTPUT]["Value"],
            ),
        })
    }
}

impl HybridIdentity {
    /// Gives the ARN of the nodes' role.
    fn render(&self, template: &mut Builder) -> Value {
        let inline = |name: &str, actions: &[&str]| json!({"PolicyName": name, "PolicyDocument": document(json!({"Effect": "Allow", "Action": actions, "Resource": "*"}))});
        let mut inline_policies = vec![inline("EKSDescribeCluster", &["eks:DescribeCluster"])];
        let policies =
            aws_policies(&["AmazonEC2ContainerRegistryPullOnly", "AmazonSSMManagedInstanceCore"]);
        let (id, mut nodes) = match self {
            HybridIdentity::Given(arn) => return arn.as_str().into(),
            HybridIdentity::SystemsManager => {
                let actions = ["ssm:DeregisterManagedInstance", "ssm:DescribeInstanceInformation"];
                inline_policies.push(inline("SSMRolePolicy", &actions));
                (SSM_ROLE, role("ssm.amazonaws.com".into(), &[ASSUME], Value::Null, policies))
            }
            HybridIdentity::RolesAnywhere { certificate } => {
                let source = json!({"SourceType": "CERTIFICATE_BUNDLE", "SourceData": {"X509CertificateData": certificate}});
                let anchor =
                    json!({"Name": in_stack_name("-CA"), "Enabled": true, "Source": source});
                template.add_named(ANCHOR, "AWS::RolesAnywhere::TrustAnchor", anchor, &Tags::new());
                let profile = json!({
                    "Name": in_stack_name("-remote-nodes"), "Enabled": true, "AcceptRoleSessionName": true,
                    "RoleArns": [attribute(ANYWHERE_ROLE, "Arn")],
                });
                template.add_named(
                    "AnywhereProfile",
                    "AWS::RolesAnywhere::Profile",
                    profile,
                    &Tags::new(),
                );
                let anchor = attribute(ANCHOR, "TrustAnchorArn");
                template.export("RemoteNodesTrustAnchorARN", anchor.clone());
                template.export(
                    "RemoteNodesAnywhereProfileARN",
                    attribute("AnywhereProfile", "ProfileArn"),
                );
                let (actions, condition) = (
                    [ASSUME, TAG_SESSION, "sts:SetSourceIdentity"],
                    json!({"ArnEquals": {"aws:SourceArn": anchor}}),
                );
                (
                    ANYWHERE_ROLE,
                    role("rolesanywhere.amazonaws.com".into(), &actions, condition, policies),
                )
            }
        };
        nodes["Policies"] = inline_policies.into();
        RoleSource::Own { boundary: None }.render(template, id, nodes)
    }

    pub fn read(template: &Value) -> Option<Self> {
        Some(match Link::read(&template["Outputs"][REMOTE_OUTPUT]["Value"])? {
            Link::Given(arn) => HybridIdentity::Given(arn),
            Link::Own(id) if id == SSM_ROLE => HybridIdentity::SystemsManager,
            Link::Own(_) => {
                let certificate = typed(
                    &properties(template, ANCHOR)["Source"]["SourceData"]["X509CertificateData"],
                )?;
                HybridIdentity::RolesAnywhere { certificate }
            }
        })
    }
}
