//! The roles in the cluster stack: the control plane's, Auto Mode's, Fargate's and remote nodes'.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::control_plane::model::cluster::{
    ClusterModel, ClusterRoles, HybridIdentity, RoleSource,
};
use crate::iam::ec2_service;
use crate::network::{Link, LinkExpr};
use crate::template::read::{Expr, Unreadable};
use crate::template::{Builder, CONTROL_PLANE, attribute, in_stack_name, read};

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
                template.add_named(id, "AWS::IAM::Role", role);
                attribute(id, "Arn")
            }
        }
    }

    /// The role `id`, if the template has it.
    fn read(template: &Value, id: &str) -> Result<Option<Self>, Unreadable> {
        let role = read::resource::<RoleProperties>(template, id)?;
        Ok(role.map(|role| RoleSource::Own { boundary: role.permissions_boundary }))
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
                ec2_service(self.partition).into(),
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
        if let Some(identity) = &self.remote_identity {
            let arn = identity.render(template);
            template.export(REMOTE_OUTPUT, arn.clone());
            let entry =
                json!({"ClusterName": self.name, "PrincipalArn": arn, "Type": "HYBRID_LINUX"});
            template.add_named("RemoteNodesAccessEntry", "AWS::EKS::AccessEntry", entry);
            template.set("RemoteNodesAccessEntry", "DependsOn", json!([CONTROL_PLANE]));
        }
        service
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct RoleProperties {
    permissions_boundary: Option<String>,
    managed_policy_arns: Vec<Expr>,
    assume_role_policy_document: Value,
}

impl ClusterRoles {
    /// `named` is the ARN that the control plane spells out, if it does.
    pub fn read(template: &Value, named: Option<String>) -> Result<Self, Unreadable> {
        let service: RoleProperties = read::resource(template, SERVICE_ROLE)?.unwrap_or_default();
        // A policy that is written in any other way was added by hand, and is left as it is.
        let policies = service.managed_policy_arns.into_iter().filter_map(|arn| match arn {
            Expr::Literal(arn) => Some(arn),
            Expr::Intrinsic(call) => call["Fn::Sub"].as_str().map(str::to_owned),
        });
        Ok(Self {
            service: (RoleSource::read(template, SERVICE_ROLE)?.or(named.map(RoleSource::Given)))
                .ok_or("does not say which role the control plane has")?,
            service_policies: policies.collect(),
            tags_sessions: service.assume_role_policy_document.to_string().contains(TAG_SESSION),
            auto_mode_nodes: RoleSource::read(template, AUTO_MODE_ROLE)?,
            fargate: match RoleSource::read(template, FARGATE_ROLE)? {
                None => read::output(template, FARGATE_OUTPUT)?.map(RoleSource::Given),
                own => own,
            },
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
                template.add_named(ANCHOR, "AWS::RolesAnywhere::TrustAnchor", anchor);
                let profile = json!({
                    "Name": in_stack_name("-remote-nodes"), "Enabled": true, "AcceptRoleSessionName": true,
                    "RoleArns": [attribute(ANYWHERE_ROLE, "Arn")],
                });
                template.add_named("AnywhereProfile", "AWS::RolesAnywhere::Profile", profile);
                let anchor = attribute(ANCHOR, "TrustAnchorArn");
                template.export("RemoteNodesTrustAnchorARN", anchor.clone());
                template.export(
                    "RemoteNodesAnywhereProfileARN",
                    attribute("AnywhereProfile", "ProfileArn"),
                );
                let actions = [ASSUME, TAG_SESSION, "sts:SetSourceIdentity"];
                let condition = json!({"ArnEquals": {"aws:SourceArn": anchor}});
                (
                    ANYWHERE_ROLE,
                    role("rolesanywhere.amazonaws.com".into(), &actions, condition, policies),
                )
            }
        };
        nodes["Policies"] = inline_policies.into();
        RoleSource::Own { boundary: None }.render(template, id, nodes)
    }

    pub fn read(template: &Value) -> Result<Option<Self>, Unreadable> {
        let Some(LinkExpr(role)) = read::output(template, REMOTE_OUTPUT)? else { return Ok(None) };
        Ok(Some(match role {
            Link::Given(arn) => HybridIdentity::Given(arn),
            Link::Own(id) if id == SSM_ROLE => HybridIdentity::SystemsManager,
            Link::Own(_) => {
                let data = &template["Resources"][ANCHOR]["Properties"]["Source"]["SourceData"];
                let certificate = read::value(&data["X509CertificateData"], ANCHOR)?;
                HybridIdentity::RolesAnywhere { certificate }
            }
        }))
    }
}
