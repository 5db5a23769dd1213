//! The network of a cluster whose VPC another document of the same run has yet to make.
//!
//! It is taken to be as the file says, so that the rest of the cluster can be planned and shown. Such
//! a plan never runs: the cluster is planned again once the IDs are known.

use keelctl_manifest::{is_unknown, stand_in};

use super::observe::{LiveNetwork, LiveSubnet};
use crate::Cluster;
use crate::network::IpFamily;
use crate::values::given;

impl LiveNetwork {
    /// Adds the VPC, subnets and security groups whose IDs the file does not know yet.
    pub fn assume_unknown(&mut self, cluster: &Cluster) {
        let Some(vpc) = &cluster.config.vpc else { return };
        let groups = [&vpc.security_group, &vpc.shared_node_security_group].into_iter().flatten();
        let groups = groups.chain(vpc.control_plane_security_group_ids.iter().flatten());
        self.security_groups.extend(groups.filter(|id| is_unknown(id)).cloned());
        let is_new_vpc = self.id.is_none() && given(&vpc.id).is_some_and(|id| is_unknown(id));
        for (half, key, spec) in vpc.subnets() {
            let found_by_zone =
                (is_new_vpc && given(&spec.id).is_none()).then(|| stand_in((half.key(), key)));
            let Some(id) = given(&spec.id).filter(|id| is_unknown(id)).cloned().or(found_by_zone)
            else {
                continue;
            };
            let named = given(&spec.az).map(String::as_str);
            let zone = named.or(key.starts_with(cluster.region()).then_some(key));
            let subnet = LiveSubnet {
                zone: zone.map_or_else(|| stand_in(&id), str::to_owned),
                cidr: spec.cidr(),
                has_ipv6: cluster.config.ip_family() == Some(IpFamily::V6),
                gives_public_addresses: true,
                ..LiveSubnet::default()
            };
            self.subnets.insert(id, subnet);
        }
        if self.id.is_none() && !self.subnets.is_empty() {
            self.id = Some(given(&vpc.id).cloned().unwrap_or_else(|| stand_in("vpc")));
            self.cidr = vpc.cidr().map_or_else(|| stand_in("range"), |it| it.to_string());
            self.ranges.extend(vpc.cidr().map(ipnet::IpNet::from));
        }
    }

    /// The zones of subnets that are not there yet, as far as the file does not name them.
    pub fn unknown_zones(&self) -> impl Iterator<Item = &String> {
        self.subnets.values().map(|it| &it.zone).filter(|zone| is_unknown(zone))
    }
}
