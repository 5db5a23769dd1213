//! The cluster stack: VPC, security groups, service role and control plane.

use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::role::{policy_arn, trust};
use super::{
    Builder, CONTROL_PLANE, Unreadable, attribute, items, properties, recall, reference, scalar,
    typed,
};
use crate::model::{ClusterModel, Endpoints, LogType, Network, Role, Settings, Topology};
use crate::version::Version;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memo {
    default_addons: Vec<String>,
}

impl ClusterModel {
    /// The template of a new stack.
    pub fn render(&self) -> Value {
        self.render_after(None)
    }

    /// The template as an edit of `was`, which decides what defaults have to be spelt out.
    pub fn render_after(&self, was: Option<&ClusterModel>) -> Value {
        let mut template = Builder::default();
        if let Some(network) = &self.network {
            network.render(&mut template, was.and_then(|was| was.network.as_ref()));
        }
        render_security_groups(&mut template);
        self.render_control_plane(&mut template, was);
        template.output("ClusterStackName", reference("AWS::StackName"));
        template.finish("EKS cluster with its VPC and role [made by keelctl]")
    }

    fn render_control_plane(&self, template: &mut Builder, was: Option<&ClusterModel>) {
        let policies = ["AmazonEKSClusterPolicy", "AmazonEKSVPCResourceController"];
        let role = json!({
            "AssumeRolePolicyDocument": trust("eks.amazonaws.com", &["sts:AssumeRole", "sts:TagSession"]),
            "ManagedPolicyArns": policies.map(|name| policy_arn(&format!("{}{name}", Role::AWS_POLICY))),
        });
        template.add_named("ServiceRole", "AWS::IAM::Role", role, &Tags::new());

        let Settings { endpoints, logging, support } = &self.settings;
        let spells_logging =
            !logging.is_empty() || was.is_some_and(|was| !was.settings.logging.is_empty());
        let log_types: Value = logging.iter().map(|kind| json!({"Type": kind})).collect();
        let subnets = self
            .network
            .iter()
            .flat_map(|network| [Topology::Public, Topology::Private].map(|t| network.subnets(t)));
        let control_plane = json!({
            "Name": self.name,
            "Version": self.version,
            "RoleArn": attribute("ServiceRole", "Arn"),
            "ResourcesVpcConfig": {
                "SubnetIds": subnets.flatten().collect::<Value>(),
                "SecurityGroupIds": [reference("ControlPlaneSecurityGroup")],
                "EndpointPublicAccess": endpoints.public,
                "EndpointPrivateAccess": endpoints.private,
            },
            "KubernetesNetworkConfig": {"IpFamily": "ipv4"},
            "AccessConfig": {"AuthenticationMode": "API_AND_CONFIG_MAP", "BootstrapClusterCreatorAdminPermissions": true},
            "BootstrapSelfManagedAddons": false,
            "Logging": spells_logging.then(|| json!({"ClusterLogging": {"EnabledTypes": log_types}})),
            "UpgradePolicy": {"SupportType": support},
        });
        template.add_named(CONTROL_PLANE, "AWS::EKS::Cluster", control_plane, &self.tags);
        template.remember(CONTROL_PLANE, &Memo { default_addons: self.default_addons.clone() });

        template.export("ARN", attribute(CONTROL_PLANE, "Arn"));
        template.export("Endpoint", attribute(CONTROL_PLANE, "Endpoint"));
        template
            .export("ClusterSecurityGroupId", attribute(CONTROL_PLANE, "ClusterSecurityGroupId"));
        template.export("ServiceRoleARN", attribute("ServiceRole", "Arn"));
        template.output(
            "CertificateAuthorityData",
            attribute(CONTROL_PLANE, "CertificateAuthorityData"),
        );
    }

    /// What a deployed template says.
    pub fn read(template: &Value, name: &str) -> Result<Self, Unreadable> {
        let control_plane = properties(template, CONTROL_PLANE);
        if template["Resources"][CONTROL_PLANE]["Type"] != "AWS::EKS::Cluster"
            || control_plane["Name"] != name
        {
            return Err(format!("has no {CONTROL_PLANE} named {name}"));
        }
        let vpc = &control_plane["ResourcesVpcConfig"];
        let log_types = items(&control_plane["Logging"]["ClusterLogging"]["EnabledTypes"]);
        let tags = items(&control_plane["Tags"]).iter();
        Ok(Self {
            name: name.to_owned(),
            version: typed(&control_plane["Version"]).unwrap_or(Version::DEFAULT),
            network: Network::read(template),
            settings: Settings {
                endpoints: Endpoints {
                    public: scalar(&vpc["EndpointPublicAccess"]).unwrap_or(true),
                    private: scalar(&vpc["EndpointPrivateAccess"]).unwrap_or(false),
                },
                logging: log_types
                    .iter()
                    .filter_map(|entry| LogType::parse(entry["Type"].as_str()?))
                    .collect(),
                support: typed(&control_plane["UpgradePolicy"]["SupportType"]).unwrap_or_default(),
            },
            tags: tags.filter_map(|tag| typed(&tag["Key"]).zip(typed(&tag["Value"]))).collect(),
            default_addons: recall::<Memo>(template, CONTROL_PLANE)?
                .unwrap_or_default()
                .default_addons,
        })
    }
}

fn render_security_groups(template: &mut Builder) {
    let mut group = |id, description| {
        let group = json!({"GroupDescription": description, "VpcId": reference("VPC")});
        template.add_named(id, "AWS::EC2::SecurityGroup", group, &Tags::new())
    };
    let control_plane =
        group("ControlPlaneSecurityGroup", "Traffic between the control plane and nodes");
    let shared = group("ClusterSharedNodeSecurityGroup", "Traffic among all nodes");
    let made_by_eks = attribute(CONTROL_PLANE, "ClusterSecurityGroupId");
    for (id, to, from, description) in [
        ("IngressInterNodeGroupSG", &shared, &shared, "From self-managed nodes to each other"),
        (
            "IngressDefaultClusterToNodeSG",
            &shared,
            &made_by_eks,
            "From managed to self-managed nodes",
        ),
        (
            "IngressNodeToDefaultClusterSG",
            &made_by_eks,
            &shared,
            "From self-managed nodes to the cluster",
        ),
    ] {
        let rule = json!({"GroupId": to, "SourceSecurityGroupId": from, "Description": description, "IpProtocol": "-1"});
        template.add(id, "AWS::EC2::SecurityGroupIngress", rule);
    }
    template.export("SecurityGroup", control_plane);
    template.export("SharedNodeSecurityGroup", shared);
}
