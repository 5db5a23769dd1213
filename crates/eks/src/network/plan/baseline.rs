//! The network that the files are held against.

use ipnet::IpNet;

use crate::Context;
use crate::network::link::{Link, Links};
use crate::network::model::VpcModel;

/// What the cluster's stack says of its network. For a new cluster, that is the defaults.
#[derive(Clone, Copy)]
pub struct VpcBaseline<'a> {
    pub applied: &'a VpcModel,
    pub links: &'a Links,
    pub is_new: bool,
}

impl VpcBaseline<'_> {
    /// All ranges of the VPC, whether it exists yet or not.
    pub fn ranges(&self, cx: Context) -> Vec<IpNet> {
        let planned = self.applied.own.as_ref().map(|it| it.cidr.into());
        cx.network.ranges.iter().copied().chain(planned).collect()
    }

    /// The zone of one of the VPC's subnets, whether it exists yet or not.
    pub fn zone_of(&self, cx: Context, subnet: &Link) -> Option<String> {
        let live = self.links.real(subnet).given().and_then(|id| cx.network.subnets.get(id));
        let planned = || {
            let own = self.applied.own.as_ref()?;
            own.subnets.keys().find(|(half, zone)| own.subnet(*half, zone) == *subnet)
        };
        live.map(|it| &it.zone).or_else(|| planned().map(|(_, zone)| zone)).cloned()
    }

    /// The help for a field that names a subnet or security group which the VPC does not have.
    pub fn how_to_name_parts(&self) -> &'static str {
        if self.is_new && !self.applied.exports.is_given() {
            "The VPC is yet to be made. Name yours in vpc.subnets, or add this field in a later apply."
        } else {
            "Check the ID and the region."
        }
    }
}
