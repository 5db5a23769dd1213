//! The cluster stack as a whole, and its control plane.

use std::collections::BTreeSet;

use keelctl_plan::word;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::control_plane::model::cluster::{Birth, Choice, ClusterModel, ClusterRoles};
use crate::control_plane::model::settings::Settings;
use crate::network::layout::Export;
use crate::network::model::{Hybrid, Network, Security, Site};
use crate::network::spec::IpFamily;
use crate::network::template::connections::read_endpoints;
use crate::network::topology::Topology;
use crate::template::{
    Builder, CONTROL_PLANE, Unreadable, attribute, items, properties, recall, reference, scalar,
    typed,
};
use crate::version::Version;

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
        if let Some(network) = &self.network {
            network.render(&mut template, was.and_then(|was| was.network.as_ref()));
        }
        self.site.render(&mut template);
        self.render_security_groups(&mut template);
        self.render_endpoints(&mut template);
        self.render_remote_routes(&mut template);
        self.render_control_plane(&mut template, was);
        template.output("ClusterStackName", reference("AWS::StackName"));
        template.finish("EKS cluster with its VPC and role [made by keelctl]")
    }

    fn render_control_plane(&self, template: &mut Builder, was: Option<&ClusterModel>) {
        let birth = &self.birth;
        let mut cluster = self.settings.render(was.map(|was| &was.settings));
        cluster["Name"] = json!(self.name);
        cluster["Version"] = json!(self.version);
        cluster["RoleArn"] = self.render_roles(template);
        cluster["BootstrapSelfManagedAddons"] = false.into();
        cluster["AccessConfig"]["BootstrapClusterCreatorAdminPermissions"] =
            json!(birth.creator_is_admin);
        cluster["KubernetesNetworkConfig"]["IpFamily"] =
            json!(birth.ip_family.map(|it| word(it).to_lowercase()));
        cluster["KubernetesNetworkConfig"]["ServiceIpv4Cidr"] = json!(birth.service_cidr);
        let encryption = |arn| json!([{"Resources": ["secrets"], "Provider": {"KeyArn": arn}}]);
        cluster["EncryptionConfig"] = birth.key_arn.as_ref().map(encryption).into();
        template.add_named(CONTROL_PLANE, "AWS::EKS::Cluster", cluster, &self.tags);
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
        if birth.ip_family == Some(IpFamily::V6) {
            template.output(
                IPV6_SERVICES_OUTPUT,
                of_cluster("KubernetesNetworkConfig.ServiceIpv6Cidr"),
            );
        }
    }

    /// What a deployed template says.
    pub fn read(template: &Value, name: &str, region: &str) -> Result<Self, Unreadable> {
        let cluster = properties(template, CONTROL_PLANE);
        if template["Resources"][CONTROL_PLANE]["Type"] != "AWS::EKS::Cluster"
            || cluster["Name"] != name
        {
            return Err(format!("has no {CONTROL_PLANE} named {name}"));
        }
        let Memo { default_addons, choices, mirrored } =
            recall(template, CONTROL_PLANE)?.unwrap_or_default();
        let (network, addresses) = (Network::read(template), &cluster["KubernetesNetworkConfig"]);
        let site = Site::read(template).ok_or("has no output that names its VPC")?;
        let tags = items(&cluster["Tags"]).iter();
        Ok(Self {
            name: name.to_owned(),
            partition: keelctl_aws::partition(region),
            version: typed(&cluster["Version"]).unwrap_or(Version::DEFAULT),
            // eksctl leaves the output out for IPv6.
            is_fully_private: scalar(&template["Outputs"]["ClusterFullyPrivate"]["Value"])
                == Some(true)
                || network.as_ref().is_some_and(|it| !it.has(Topology::Public)),
            site,
            network,
            security: Security::read(template),
            endpoints: read_endpoints(template, region),
            hybrid: Hybrid::read(template),
            roles: ClusterRoles::read(template)
                .ok_or("does not say which role the control plane has")?,
            birth: Birth {
                ip_family: addresses["IpFamily"]
                    .as_str()
                    .map(|it| if it == "ipv6" { IpFamily::V6 } else { IpFamily::V4 }),
                service_cidr: scalar(&addresses["ServiceIpv4Cidr"]),
                creator_is_admin: scalar(
                    &cluster["AccessConfig"]["BootstrapClusterCreatorAdminPermissions"],
                ),
                key_arn: typed(&cluster["EncryptionConfig"][0]["Provider"]["KeyArn"]),
            },
            settings: Settings::read(cluster),
            tags: tags.filter_map(|tag| typed(&tag["Key"]).zip(typed(&tag["Value"]))).collect(),
            default_addons,
            choices,
            mirrored,
        })
    }
}
