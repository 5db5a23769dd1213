//! Refusing edits to what is settled when a cluster is made.

use std::collections::BTreeSet;
use std::fmt::Display;

use keelctl_plan::{Address, listed, word};

use super::settings::Views;
use crate::live::eks::ControlPlane;
use crate::network::layout::Layout;
use crate::network::model::Ipv6;
use crate::network::spec::{given, nets};
use crate::plan::Planner;

impl Planner<'_> {
    fn keep(
        &mut self,
        address: &Address,
        field: &str,
        now: impl Display,
        in_file: Option<impl Display>,
    ) {
        if let Some(wanted) = in_file.map(|it| it.to_string()).filter(|it| *it != now.to_string()) {
            let reason =
                format!("changing {field} from {now} to {wanted} would replace the control plane");
            self.refuse(address, reason, "keelctl never replaces one. Put the value back, or make a cluster of another name.");
        }
    }

    pub fn check_fixed(&mut self, views: &Views, live: &ControlPlane, layout: &Layout) {
        let (config, applied) = (&self.cluster.config, &views.applied);
        let (address, iam) = (&self.address(), config.iam.clone().unwrap_or_default());
        self.keep(
            address,
            "iam.serviceRoleARN",
            listed(&live.role_arn),
            given(&iam.service_role_arn),
        );
        let creator = config
            .access_config
            .as_ref()
            .and_then(|it| it.bootstrap_cluster_creator_admin_permissions);
        self.keep(
            address,
            "bootstrapClusterCreatorAdminPermissions",
            applied.birth.creator_is_admin.unwrap_or(true),
            creator,
        );
        let addresses = config.kubernetes_network_config.clone().unwrap_or_default();
        self.keep(address, "ipFamily", word(live.ip_family), addresses.ip_family.map(word));
        for (field, text) in [
            ("serviceIPv4CIDR", &addresses.service_ipv4_cidr),
            ("serviceIPv6CIDR", &addresses.service_ipv6_cidr),
        ] {
            self.keep(address, field, listed(nets(&live.service_cidr)), nets(text).first());
        }

        let (address, vpc, network) =
            (&address.join("vpc"), config.vpc.clone().unwrap_or_default(), &self.seen.network);
        self.keep(
            address,
            "privateCluster.enabled",
            applied.is_fully_private,
            config.private_cluster.as_ref().and_then(|it| it.enabled),
        );
        self.keep(address, "vpc.id", views.links.shown(&applied.site.vpc), given(&vpc.id));
        self.keep(
            address,
            "vpc.cidr",
            &layout.cidr,
            vpc.cidr().filter(|it| !network.ranges.contains(&(*it).into())),
        );
        // Their order mattered only when the subnets were cut.
        let zones: BTreeSet<&String> =
            layout.public.iter().chain(&layout.private).map(|it| &it.zone).collect();
        self.keep(
            address,
            "availabilityZones",
            listed(zones),
            config.zones().map(|it| listed(it.iter().collect::<BTreeSet<_>>())),
        );
        let (cidr, pool) = match applied.network.as_ref().map(|it| &it.ipv6) {
            Some(Ipv6::Family(Some((cidr, pool)))) => (cidr.as_str(), pool.as_str()),
            _ => ("none", "none"),
        };
        self.keep(address, "vpc.ipv6Cidr", cidr, given(&vpc.ipv6_cidr));
        self.keep(address, "vpc.ipv6Pool", pool, given(&vpc.ipv6_pool));
        for (field, link, in_file) in [
            ("securityGroup", &applied.security.control_plane, &vpc.security_group),
            ("sharedNodeSecurityGroup", &applied.security.shared, &vpc.shared_node_security_group),
        ] {
            let now = views.links.shown(link);
            if let Some(id) = given(in_file).filter(|id| **id != now) {
                let reason = format!(
                    "vpc.{field} cannot change from {now} to {id}, since node groups are built on it"
                );
                self.refuse(address, reason, "Put the value back. `controlPlaneSecurityGroupIDs` and a group's `securityGroups` can change.");
            }
        }
    }
}
