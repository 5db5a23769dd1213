//! Finding and checking the VPC, subnets and security groups that the file names.

use ipnet::IpNet;
use keelctl_manifest::FieldPath;
use keelctl_plan::listed;

use crate::control_plane::model::cluster::{ClusterModel, Link};
use crate::control_plane::plan::settings::Views;
use crate::network::check::subnet_path;
use crate::network::layout::{ExportedSubnet, Layout};
use crate::network::model::Site;
use crate::network::observe::LiveSubnet;
use crate::network::spec::{IpFamily, SubnetSpec, Vpc, given};
use crate::network::topology::Topology;
use crate::plan::Planner;

impl Planner<'_> {
    pub fn vpc_ranges(&self, model: &ClusterModel) -> Vec<IpNet> {
        self.seen
            .network
            .ranges
            .iter()
            .copied()
            .chain(model.network.as_ref().map(|it| it.cidr.into()))
            .collect()
    }

    pub fn how_to_name_parts(&self, views: &Views) -> &'static str {
        match views.is_new && !views.applied.site.is_given() {
            true => {
                "The VPC is yet to be made. Name yours in vpc.subnets, or add this field in a later apply."
            }
            false => "Check the ID and the region.",
        }
    }

    /// The live subnets that an entry of `vpc.subnets` could mean.
    fn candidates(&self, key: &str, spec: &SubnetSpec) -> Vec<String> {
        let zone = spec.zone(key, self.cluster.region());
        let fits = |(id, subnet): &(&String, &LiveSubnet)| {
            given(&spec.id).is_none_or(|it| it == *id)
                && zone.is_none_or(|it| it == subnet.zone)
                && spec.cidr().is_none_or(|it| Some(it) == subnet.cidr)
        };
        self.seen.network.subnets.iter().filter(fits).map(|(id, _)| id.clone()).collect()
    }

    /// The one live subnet that an entry means. If there is not just one, that is reported.
    fn find_subnet(&mut self, half: Topology, key: &str, spec: &SubnetSpec) -> Option<String> {
        let (network, mut found) = (&self.seen.network, self.candidates(key, spec));
        let named = given(&spec.id).and_then(|id| network.subnets.get_key_value(id));
        let (message, help) = match (found.len(), named) {
            (1, _) => return found.pop(),
            (0, Some((id, LiveSubnet { zone, cidr, .. }))) => (
                format!("{id} is {} in {zone}, which is not what this says", listed(cidr)),
                "Correct the entry, or give only the id.",
            ),
            (0, None) => (
                format!("{} has no such subnet", listed(&network.id)),
                "All of a cluster's subnets are in one VPC.",
            ),
            _ => (format!("this could be any of {}", listed(found)), "Give its id."),
        };
        self.fault(&subnet_path(half, key), message, help);
        None
    }

    /// The VPC and subnets of a new cluster, if they are as the file says and fit for it.
    pub fn given_site(&mut self, vpc: &Vpc) -> Option<Site> {
        let (network, config) = (&self.seen.network, &self.cluster.config);
        let list = FieldPath::dotted("vpc.subnets");
        let Some(id) = &network.id else {
            let (path, what) = given(&vpc.id)
                .map_or((list, "none of these subnets".to_owned()), |id| {
                    (FieldPath::dotted("vpc.id"), format!("no VPC {id}"))
                });
            self.fault(
                &path,
                format!("{} has {what}", self.cluster.region()),
                "Check the ID, the region and the account.",
            );
            return None;
        };
        if let Some(cidr) = vpc.cidr().filter(|it| !network.ranges.contains(&(*it).into())) {
            self.fault(
                &FieldPath::dotted("vpc.cidr"),
                format!("{id} has no range {cidr}"),
                format!("It has {}.", network.cidr),
            );
        }
        let mut site =
            Site { vpc: Link::Given(id.clone()), public: Vec::new(), private: Vec::new() };
        let mut is_whole = true;
        for (half, key, spec) in vpc.subnets() {
            let Some(id) = self.find_subnet(half, key, spec) else {
                is_whole = false;
                continue;
            };
            let (path, subnet, link) =
                (subnet_path(half, key), &network.subnets[&id], Link::Given(id.clone()));
            if site.public.contains(&link) || site.private.contains(&link) {
                self.fault(&path, format!("{id} is listed twice"), "Remove one.");
            } else if config.ip_family() == Some(IpFamily::V6) && !subnet.has_ipv6 {
                self.fault(
                    &path,
                    format!("{id} has no IPv6 range"),
                    "An IPv6 cluster needs one in every subnet.",
                );
            } else if subnet.is_dead_end && !config.is_fully_private() {
                self.notice(
                    &self.address().join("vpc"),
                    format!("{id} has no default route, so nodes there need VPC endpoints to join"),
                );
            }
            if half == Topology::Public { &mut site.public } else { &mut site.private }.push(link);
        }
        if is_whole && config.is_fully_private() && site.private.is_empty() {
            self.fault(
                &list,
                "a fully private cluster needs private subnets",
                "List them in vpc.subnets.private.",
            );
        }
        is_whole.then_some(site)
    }

    pub fn check_security_groups(&mut self, views: &Views, vpc: &Vpc) {
        let single = [
            ("securityGroup", &vpc.security_group),
            ("sharedNodeSecurityGroup", &vpc.shared_node_security_group),
        ];
        let path = FieldPath::dotted("vpc");
        let single = single
            .into_iter()
            .filter_map(|(field, id)| Some((path.key(field), given(id).filter(|_| views.is_new)?)));
        let listed = vpc.control_plane_security_group_ids.iter().flatten().enumerate();
        for (path, id) in single.chain(
            listed.map(|(index, id)| (path.key("controlPlaneSecurityGroupIDs").index(index), id)),
        ) {
            if !self.seen.network.security_groups.contains(id) {
                self.fault(
                    &path,
                    format!("{id} is not a security group of the cluster's VPC"),
                    self.how_to_name_parts(views),
                );
            }
        }
    }

    /// Gives the layout the file's names for its subnets. The stack's lists cannot change, as
    /// groups import them.
    pub fn name_subnets(&mut self, layout: &mut Layout) {
        let Some(vpc) = &self.cluster.config.vpc else { return };
        let address = self.address().join("vpc");
        let mut strays = Vec::new();
        for (half, key, spec) in vpc.subnets() {
            let (candidates, zone) =
                (self.candidates(key, spec), spec.zone(key, self.cluster.region()));
            let is_it = |it: &ExportedSubnet| {
                it.alias.is_none()
                    && it.id.as_ref().map_or(zone == Some(&it.zone), |id| candidates.contains(id))
            };
            if !layout.set_alias(half, key, is_it) {
                strays.push((half, key, spec));
            }
        }
        for half in Topology::BOTH.into_iter().filter(|half| vpc.subnets().any(|it| it.0 == *half))
        {
            let missing: Vec<_> = layout
                .exported(half)
                .filter(|(_, it)| it.alias.is_none())
                .filter_map(|(_, it)| it.id.as_ref())
                .collect();
            if !missing.is_empty() {
                let reason = format!(
                    "vpc.subnets.{} no longer has {}, but a cluster keeps its subnets",
                    half.key(),
                    listed(missing)
                );
                self.refuse(
                    &address,
                    reason,
                    "Put them back. `controlPlaneSubnetIDs` and a group's `subnets` choose others.",
                );
                return;
            }
        }
        for (half, key, spec) in strays {
            let Some(id) = self.find_subnet(half, key, spec) else { continue };
            self.notice(&address, format!("{id} is not among the {} subnets of the cluster's stack; only groups that name it use it", half.key()));
            layout.unlisted.push((
                half,
                ExportedSubnet { alias: Some(key.clone()), ..self.seen.network.exported(&id) },
            ));
        }
    }
}
