//! A cluster's VPC: its subnets, security groups, endpoints and routes.

pub mod apply;
pub mod check;
pub mod check_remote;
pub mod layout;
pub mod link;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
mod stand_in;
pub mod subnet_id;
pub mod template;
pub mod topology;

pub use self::apply::give_public_addresses;
pub use self::layout::{Export, Layout, Subnet};
pub use self::link::{Link, LinkExpr, Links};
pub use self::model::{DEFAULT_CIDR, Ipv6, OwnVpc, VpcExports, VpcModel};
pub use self::observe::LiveNetwork;
pub use self::plan::baseline::VpcBaseline;
pub use self::plan::layout::{edited_layout, new_layout};
pub use self::plan::new_vpc::default_vpc;
pub use self::plan::resolve::{NetworkNeeds, wanted_vpc};
pub use self::spec::{
    ClusterEndpoints, CredentialProvider, EgressMode, IpFamily, KubernetesNetwork, Nat, NatMode,
    PrivateCluster, RemoteNetwork, RemoteNetworkConfig, RemoteNodesIam, SubnetSpec, Subnets, Vpc,
    ipv4_net, nets, overlap,
};
pub use self::subnet_id::SubnetId;
pub use self::template::connections::{JOINING_RULES, SHARED_GROUP, SHARED_GROUP_RULE};
pub use self::topology::Topology;
