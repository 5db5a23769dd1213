//! The cluster stack as a whole, and its control plane.

use std::collections::BTreeSet;

use keelctl_plan::word;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::properties::ClusterProperties;
use crate::Version;
use crate::control_plane::model::cluster::{
    Choice, ClusterModel, ClusterRoles, CreateOnly, HybridIdentity,
};
use crate::network::{Export, IpFamily, VpcModel};
use crate::template::read::{Expr, literal_tags};
use crate::template::{Builder, CONTROL_PLANE, Unreadable, attribute, read, recall, reference};

pub const ENDPOINT_OUTPUT: &str = "Endpoint";
pub const AUTHORITY_OUTPUT: &str = "CertificateAuthorityData";
pub const IPV6_SERVICES_OUTPUT: &str = "ServiceIpv6Cidr";

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memo {
    default_addons: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    choices: BTreeSet<Choice>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    mirrored: BTreeSet<String>,
}

impl ClusterModel {
    /// The template of a new stack.
    pub fn render(&self) -> Value {
        self.render_after(None)
    }

    /// The template as an edit of `was`, which decides what defaults have to be spelt out.
    pub fn render_after(&self, was: Option<&ClusterModel>) -> Value {
        let mut template = Builder::default();
        self.vpc.render(&mut template, was.map(|was| &was.vpc));
        self.render_control_plane(&mut template, was);
        template.output("ClusterStackName", reference("AWS::StackName"));
        template.finish("EKS cluster with its VPC and role [made by keelctl]")
    }

    fn render_control_plane(&self, template: &mut Builder, was: Option<&ClusterModel>) {
        let create_only = &self.create_only;
        let mut cluster = self.settings.render(was.map(|was| &was.settings));
        cluster["Name"] = json!(self.name);
        cluster["Version"] = json!(self.version);
        cluster["RoleArn"] = self.render_roles(template);
        cluster["BootstrapSelfManagedAddons"] = false.into();
        cluster["AccessConfig"]["BootstrapClusterCreatorAdminPermissions"] =
            json!(create_only.creator_is_admin);
        cluster["KubernetesNetworkConfig"]["IpFamily"] =
            json!(create_only.ip_family.map(|it| word(it).to_lowercase()));
        cluster["KubernetesNetworkConfig"]["ServiceIpv4Cidr"] = json!(create_only.service_cidr);
        let encryption = |arn| json!([{"Resources": ["secrets"], "Provider": {"KeyArn": arn}}]);
        cluster["EncryptionConfig"] = create_only.key_arn.as_ref().map(encryption).into();
        template.add_tagged(CONTROL_PLANE, "AWS::EKS::Cluster", cluster, &self.tags);
        template.remember(
            CONTROL_PLANE,
            &Memo {
                default_addons: self.default_addons.clone(),
                choices: self.choices.clone(),
                mirrored: self.mirrored.clone(),
            },
        );

        let of_cluster = |name| attribute(CONTROL_PLANE, name);
        template.export("ARN", of_cluster("Arn"));
        template.export(ENDPOINT_OUTPUT, of_cluster("Endpoint"));
        template
            .export(Export::ClusterSecurityGroup.output(), of_cluster("ClusterSecurityGroupId"));
        template.output(AUTHORITY_OUTPUT, of_cluster("CertificateAuthorityData"));
        if create_only.ip_family == Some(IpFamily::V6) {
            template.output(
                IPV6_SERVICES_OUTPUT,
                of_cluster("KubernetesNetworkConfig.ServiceIpv6Cidr"),
            );
        }
    }

    /// What a deployed template says.
    pub fn read(template: &Value, name: &str, region: &str) -> Result<Self, Unreadable> {
        let mut clusters = read::ids_of_type(template, "AWS::EKS::Cluster");
        let cluster =
            clusters.find(|id| *id == CONTROL_PLANE).map(|id| read::required(template, id));
        let is_named = |it: &ClusterProperties| it.name == Some(Expr::Literal(name.to_owned()));
        let Some(cluster) = cluster.transpose()?.filter(is_named) else {
            return Err(format!("has no {CONTROL_PLANE} named {name}"));
        };
        let Memo { default_addons, choices, mirrored } =
            recall(template, CONTROL_PLANE)?.unwrap_or_default();
        let (remote_identity, addresses) =
            (HybridIdentity::read(template)?, &cluster.kubernetes_network_config);
        Ok(Self {
            name: name.to_owned(),
            partition: keelctl_aws::partition(region),
            vpc: VpcModel::read(template, region, remote_identity.is_some())?,
            remote_identity,
            settings: cluster.settings(),
            create_only: CreateOnly {
                ip_family: (addresses.ip_family.as_ref())
                    .map(|it| if it == "ipv6" { IpFamily::V6 } else { IpFamily::V4 }),
                service_cidr: addresses.service_ipv4_cidr,
                creator_is_admin: cluster.access_config.bootstrap_cluster_creator_admin_permissions,
                key_arn: cluster
                    .encryption_config
                    .first()
                    .and_then(|it| it.provider.key_arn.clone()),
            },
            version: cluster.version.and_then(Expr::literal).unwrap_or(Version::DEFAULT),
            roles: ClusterRoles::read(template, cluster.role_arn.and_then(Expr::literal))?,
            tags: literal_tags(cluster.tags),
            default_addons,
            choices,
            mirrored,
        })
    }
}
