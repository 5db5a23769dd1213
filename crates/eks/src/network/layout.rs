//! What a cluster's stack offers the things that stand on it: subnets, security groups and the VPC.

use super::model::{OwnVpc, is_local_zone};
use super::spec::IpFamily;
use super::topology::Topology;

/// A single value that the cluster's stack exports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Vpc,
    /// On the control plane's network interfaces.
    ControlPlaneSecurityGroup,
    /// The one that EKS makes, and gives to managed nodes.
    ClusterSecurityGroup,
    /// On all self-managed nodes.
    SharedNodeSecurityGroup,
}

impl Export {
    pub fn output(self) -> &'static str {
        match self {
            Export::Vpc => "VPC",
            Export::ControlPlaneSecurityGroup => "SecurityGroup",
            Export::ClusterSecurityGroup => "ClusterSecurityGroupId",
            Export::SharedNodeSecurityGroup => "SharedNodeSecurityGroup",
        }
    }
}

/// A subnet that a node group or Fargate profile can use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subnet {
    /// A place in the cluster stack's export, which is known before the subnet exists.
    Exported(Topology, usize),
    /// A place in its export of subnets in local zones.
    Local(Topology, usize),
    /// Any other subnet.
    Id(String),
}

impl Subnet {
    /// Unset for a subnet that the cluster's stack does not list.
    pub fn topology(&self) -> Option<Topology> {
        match self {
            Subnet::Exported(topology, _) | Subnet::Local(topology, _) => Some(*topology),
            Subnet::Id(_) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExportedSubnet {
    /// Unset until the cluster's stack is made, unless the VPC is the user's.
    pub id: Option<String>,
    pub zone: String,
    /// Its key in the file's `vpc.subnets`.
    pub alias: Option<String>,
}

/// What a cluster's stack offers its node groups.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub cluster: String,
    pub partition: &'static str,
    pub cidr: String,
    pub ip_family: IpFamily,
    pub public: Vec<ExportedSubnet>,
    pub private: Vec<ExportedSubnet>,
    pub local_public: Vec<ExportedSubnet>,
    pub local_private: Vec<ExportedSubnet>,
    /// Those that the file lists, but the stack does not.
    pub unlisted: Vec<(Topology, ExportedSubnet)>,
    /// Set for a cluster that has no stack to export them. Templates then spell all IDs out.
    pub given: Option<GivenIds>,
}

/// The real IDs that stand for each [`Export`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GivenIds {
    pub vpc: String,
    pub control_plane_group: String,
    pub cluster_group: String,
    pub shared_group: String,
}

impl GivenIds {
    pub fn get(&self, export: Export) -> &String {
        match export {
            Export::Vpc => &self.vpc,
            Export::ControlPlaneSecurityGroup => &self.control_plane_group,
            Export::ClusterSecurityGroup => &self.cluster_group,
            Export::SharedNodeSecurityGroup => &self.shared_group,
        }
    }
}

impl Layout {
    /// The layout that `network` will have.
    pub fn planned(cluster: &str, partition: &'static str, network: &OwnVpc) -> Self {
        let subnets = |half, zones: &[String]| {
            let zones = zones.iter().filter(|_| network.has(half));
            zones
                .map(|zone| ExportedSubnet { zone: zone.clone(), ..ExportedSubnet::default() })
                .collect()
        };
        Self {
            cluster: cluster.to_owned(),
            partition,
            cidr: network.cidr.to_string(),
            public: subnets(Topology::Public, &network.zones),
            private: subnets(Topology::Private, &network.zones),
            local_public: subnets(Topology::Public, &network.local_zones),
            local_private: subnets(Topology::Private, &network.local_zones),
            ..Self::default()
        }
    }

    /// Gives the subnet that `is_it` picks out the name that the file has for it. False if there is none.
    pub fn set_alias(
        &mut self,
        half: Topology,
        alias: &str,
        is_it: impl Fn(&ExportedSubnet) -> bool,
    ) -> bool {
        let (regular, local) = match half {
            Topology::Public => (&mut self.public, &mut self.local_public),
            Topology::Private => (&mut self.private, &mut self.local_private),
        };
        let subnet = regular.iter_mut().chain(local).find(|subnet| is_it(subnet));
        subnet.map(|subnet| subnet.alias = Some(alias.to_owned())).is_some()
    }

    /// The subnets of one export, in its order. None is in a local zone of our own VPC.
    pub fn exported(&self, topology: Topology) -> impl Iterator<Item = (Subnet, &ExportedSubnet)> {
        let subnets = if topology == Topology::Public { &self.public } else { &self.private };
        subnets.iter().enumerate().map(move |(index, it)| (Subnet::Exported(topology, index), it))
    }

    /// The subnets of one half that a new group gets if it names none.
    pub fn usual(&self, topology: Topology) -> impl Iterator<Item = Subnet> {
        let added = self
            .unlisted
            .iter()
            .filter(move |(half, it)| *half == topology && !is_local_zone(&it.zone));
        let added = added.filter_map(|(_, it)| it.id.clone().map(Subnet::Id));
        self.exported(topology).map(|(subnet, _)| subnet).chain(added)
    }

    /// The security group that nodes of this kind get unasked, if templates have it by its ID.
    pub fn implied_group(&self, is_managed: bool) -> Option<&String> {
        self.given.as_ref().map(|it| if is_managed { &it.cluster_group } else { &it.shared_group })
    }

    /// The subnets in local zones, which only self-managed groups can use.
    pub fn local(&self, topology: Topology) -> impl Iterator<Item = (Subnet, &ExportedSubnet)> {
        let subnets =
            if topology == Topology::Public { &self.local_public } else { &self.local_private };
        subnets.iter().enumerate().map(move |(index, it)| (Subnet::Local(topology, index), it))
    }

    pub fn all(&self) -> impl Iterator<Item = (Subnet, &ExportedSubnet)> {
        Topology::BOTH.into_iter().flat_map(|half| self.exported(half).chain(self.local(half)))
    }

    /// The subnets of one half that a file means by `place`: an alias, an ID or a zone of either
    /// kind. Empty if the stack lists none such.
    pub fn named(&self, topology: Topology, place: &str) -> Vec<Subnet> {
        let matching = |matches: &dyn Fn(&ExportedSubnet) -> bool| -> Vec<Subnet> {
            let half = self.exported(topology).chain(self.local(topology));
            half.filter(|(_, it)| matches(it)).map(|(subnet, _)| subnet).collect()
        };
        let is_named = |it: &ExportedSubnet| {
            [&it.alias, &it.id].iter().any(|name| name.as_deref() == Some(place))
        };
        let unlisted = self
            .unlisted
            .iter()
            .filter(|(half, it)| *half == topology && (is_named(it) || it.zone == place));
        let unlisted = unlisted.filter_map(|(_, it)| it.id.clone().map(Subnet::Id)).collect();
        let tries = [matching(&|it| it.zone == place), matching(&is_named), unlisted];
        tries.into_iter().find(|subnets| !subnets.is_empty()).unwrap_or_default()
    }

    pub fn by_id(&self, id: &str) -> Subnet {
        let exported = self.all().find(|(_, subnet)| subnet.id.as_deref() == Some(id));
        exported.map_or_else(|| Subnet::Id(id.to_owned()), |(subnet, _)| subnet)
    }

    /// What is known of an exported subnet.
    pub fn get(&self, subnet: &Subnet) -> Option<&ExportedSubnet> {
        self.all().find(|(candidate, _)| candidate == subnet).map(|(_, exported)| exported)
    }

    /// A subnet's ID, if it has one yet.
    pub fn id_of<'a>(&'a self, subnet: &'a Subnet) -> Option<&'a String> {
        match subnet {
            Subnet::Id(id) => Some(id),
            listed => self.get(listed)?.id.as_ref(),
        }
    }

    /// The zone of an exported subnet.
    pub fn zone_of(&self, subnet: &Subnet) -> Option<&str> {
        self.get(subnet).map(|exported| exported.zone.as_str())
    }
}
