//! The fields about a cluster's networks.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::{IpNet, Ipv4Net};
use keelctl_manifest::FieldPath;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::topology::Topology;
use crate::Edit;
use crate::values::given;

/// Like eksctl, this reads 10.1.2.3/16 as the network 10.1.0.0/16.
pub fn ipv4_net(text: &str) -> Option<Ipv4Net> {
    Some(text.parse::<Ipv4Net>().ok()?.trunc())
}

/// The networks in a list. What is none has been reported.
pub fn nets<'a>(texts: impl IntoIterator<Item = &'a String>) -> BTreeSet<IpNet> {
    texts.into_iter().filter_map(|text| Some(text.parse::<IpNet>().ok()?.trunc())).collect()
}

pub fn overlap(one: impl Into<IpNet>, other: impl Into<IpNet>) -> bool {
    let (one, other) = (one.into(), other.into());
    one.contains(&other) || other.contains(&one)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Vpc {
    /// A VPC of yours, which keelctl checks and never changes. It needs `subnets`.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub id: Option<String>,
    /// The IPv4 range of a new VPC, by default 192.168.0.0/16. For a VPC of yours, one that it has.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub cidr: Option<String>,
    /// An IPv6 range of yours for an IPv6 cluster's VPC, in place of one from Amazon.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub ipv6_cidr: Option<String>,
    /// The address pool that `ipv6Cidr` comes from.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub ipv6_pool: Option<String>,
    /// The subnets of your VPC. With no ID here or in `id`, the subnets to make in a new one.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub subnets: Option<Subnets>,
    /// Whether an IPv4 cluster's VPC and subnets get IPv6 ranges too.
    #[serde(rename = "autoAllocateIPv6")]
    pub auto_allocate_ipv6: Option<bool>,
    /// Whether new instances are named after their address or their ID.
    pub hostname_type: Option<HostnameType>,
    /// The private subnets' way out.
    pub nat: Option<Nat>,
    /// Where the Kubernetes API can be reached from.
    pub cluster_endpoints: Option<ClusterEndpoints>,
    /// The ranges that may use the public endpoint. Only `0.0.0.0/0` or `[]` lifts a limit.
    #[serde(rename = "publicAccessCIDRs")]
    pub public_access_cidrs: Option<Vec<String>>,
    /// A security group of yours for the control plane, in place of the one in the cluster's stack.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub security_group: Option<String>,
    /// A security group of yours that all self-managed nodes share.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub shared_node_security_group: Option<String>,
    /// Whether that group and EKS's own get rules that admit each other. On by default.
    pub manage_shared_node_security_group_rules: Option<bool>,
    /// Further IPv4 ranges that may use the private endpoint.
    #[serde(rename = "extraCIDRs")]
    pub extra_cidrs: Option<Vec<String>>,
    /// Further IPv6 ranges that may use an IPv6 cluster's private endpoint.
    #[serde(rename = "extraIPv6CIDRs")]
    pub extra_ipv6_cidrs: Option<Vec<String>>,
    /// The subnets of the control plane's network interfaces. Its zones cannot change.
    #[serde(rename = "controlPlaneSubnetIDs")]
    pub control_plane_subnet_ids: Option<Vec<String>>,
    /// Whether those interfaces keep to the private subnets.
    pub control_plane_on_private_subnets: Option<bool>,
    /// The security groups of those interfaces.
    #[serde(rename = "controlPlaneSecurityGroupIDs")]
    pub control_plane_security_group_ids: Option<Vec<String>>,
    /// Whether the control plane calls webhooks through your routes. That cannot be undone.
    pub control_plane_egress_mode: Option<EgressMode>,
}

impl Vpc {
    pub fn cidr(&self) -> Option<Ipv4Net> {
        ipv4_net(self.cidr.as_ref()?)
    }

    pub fn nat_mode(&self) -> Option<NatMode> {
        self.nat.as_ref()?.gateway
    }

    /// The entries of `subnets`, each with its key.
    pub fn subnets(&self) -> impl Iterator<Item = (Topology, &String, &SubnetSpec)> {
        let halves = self
            .subnets
            .iter()
            .flat_map(|it| Topology::BOTH.into_iter().zip([&it.public, &it.private]));
        halves
            .flat_map(|(half, map)| map.iter().flatten().map(move |(key, spec)| (half, key, spec)))
    }

    /// Whether it names a VPC that exists, rather than describing one to make.
    pub fn is_given(&self) -> bool {
        given(&self.id).is_some() || self.subnets().any(|(.., spec)| given(&spec.id).is_some())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Subnets {
    /// Subnets with a route to the internet, by zone or by a name that groups can use.
    pub public: Option<BTreeMap<String, SubnetSpec>>,
    /// The others, likewise.
    pub private: Option<BTreeMap<String, SubnetSpec>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SubnetSpec {
    /// Its ID.
    pub id: Option<String>,
    /// Its zone, if the key is not that.
    pub az: Option<String>,
    /// Its IPv4 range.
    pub cidr: Option<String>,
}

impl SubnetSpec {
    /// Its zone, as far as the file tells. An ID outweighs a key that looks like one.
    pub fn zone<'a>(&'a self, key: &'a str, region: &str) -> Option<&'a str> {
        let by_key = (key.starts_with(region) && given(&self.id).is_none()).then_some(key);
        given(&self.az).map(String::as_str).or(by_key)
    }

    pub fn cidr(&self) -> Option<Ipv4Net> {
        ipv4_net(self.cidr.as_ref()?)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostnameType {
    #[default]
    IpName,
    ResourceName,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Nat {
    /// One NAT gateway, one in each zone, or none.
    pub gateway: Option<NatMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NatMode {
    #[default]
    Single,
    HighlyAvailable,
    Disable,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterEndpoints {
    /// From the internet. On by default, except in a fully private cluster.
    pub public_access: Option<bool>,
    /// From inside the VPC.
    pub private_access: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EgressMode {
    #[default]
    AwsManaged,
    CustomerRouted,
    CustomerIsolated,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PrivateCluster {
    /// Whether the cluster is fully private.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub enabled: Option<bool>,
    /// Whether your VPC has the endpoints already.
    pub skip_endpoint_creation: Option<bool>,
    /// Services that get an endpoint besides EC2, ECR, S3 and STS, such as `logs`.
    pub additional_endpoint_services: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KubernetesNetwork {
    /// Which kind of address pods and Services get.
    pub ip_family: Option<IpFamily>,
    /// The range of an IPv4 cluster's Services.
    #[serde(rename = "serviceIPv4CIDR")]
    pub service_ipv4_cidr: Option<String>,
    /// The range of an IPv6 cluster's Services. EKS chooses it, so it is only compared.
    #[serde(rename = "serviceIPv6CIDR")]
    pub service_ipv6_cidr: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IpFamily {
    #[default]
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteNetworkConfig {
    /// How those nodes get AWS credentials.
    pub iam: Option<RemoteNodesIam>,
    /// A transit or virtual private gateway, to attach to the VPC and route those networks through.
    #[serde(rename = "vpcGatewayID")]
    pub vpc_gateway_id: Option<String>,
    /// Where the nodes are. With none, the cluster has no remote nodes.
    pub remote_node_networks: Option<Vec<RemoteNetwork>>,
    /// Where their pods are, which the control plane needs for webhooks.
    pub remote_pod_networks: Option<Vec<RemoteNetwork>>,
}

impl RemoteNetworkConfig {
    pub fn nodes(&self) -> BTreeSet<IpNet> {
        RemoteNetwork::all(&self.remote_node_networks)
    }

    pub fn pods(&self) -> BTreeSet<IpNet> {
        RemoteNetwork::all(&self.remote_pod_networks)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteNetwork {
    /// Its private IPv4 ranges.
    pub cidrs: Option<Vec<String>>,
}

impl RemoteNetwork {
    fn all(networks: &Option<Vec<Self>>) -> BTreeSet<IpNet> {
        nets(networks.iter().flatten().flat_map(|network| network.cidrs.iter().flatten()))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteNodesIam {
    /// Systems Manager, the default, or IAM Roles Anywhere.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub provider: Option<CredentialProvider>,
    /// A role of yours for the nodes, which then gets only an access entry.
    #[serde(rename = "roleARN")]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub role_arn: Option<String>,
    /// The PEM certificates that IAM Roles Anywhere is to trust.
    pub ca_bundle_cert: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum CredentialProvider {
    #[default]
    Ssm,
    Ira,
}

pub fn subnet_path(half: Topology, key: &str) -> FieldPath {
    FieldPath::dotted("vpc.subnets").key(half.key()).key(key)
}
