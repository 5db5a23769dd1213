//! One spelling for what eksctl's files can say in several, so that checks and plans know only one.
//!
//! What only repeats eksctl's own defaults, as its `--dry-run` does, goes without a word. A setting
//! that eksctl takes and then passes over goes with a warning.

use keelctl_manifest::{Document, Problems};

use super::check::at;
use super::normalise_pass::{Pass, drop_cluster_tags, drop_repeats};
use crate::ClusterConfig;
use crate::network::{CredentialProvider, NatMode};
use crate::nodegroup::spec::normalise::normalise_groups;
use crate::values::{given, given_list};

/// How eksctl prints an ARN that is not set.
const NO_ARN: &str = "arn:::::";

pub fn normalise(config: &mut ClusterConfig, document: &Document, problems: &mut Problems) {
    let mut pass = Pass { document, problems };
    pass.control_plane(config);
    pass.network(config);
    pass.addons(config);
    let lists = [&mut config.managed_node_groups, &mut config.node_groups];
    normalise_groups(&mut pass, &config.metadata.name, lists);
}

impl Pass<'_> {
    fn control_plane(&mut self, config: &mut ClusterConfig) {
        drop_cluster_tags(&mut config.metadata.tags, &config.metadata.name);
        if let Some(auto) = &mut config.auto_mode_config {
            for arn in [&mut auto.node_role_arn, &mut auto.permissions_boundary_arn] {
                arn.take_if(|arn| arn == NO_ARN);
            }
        }
        if let Some(remote) =
            config.remote_network_config.as_mut().filter(|it| it.nodes().is_empty())
        {
            remote.iam.take_if(|iam| {
                iam.provider.unwrap_or_default() == CredentialProvider::Ssm
                    && given(&iam.role_arn).or(given(&iam.ca_bundle_cert)).is_none()
            });
        }
    }

    fn network(&mut self, config: &mut ClusterConfig) {
        drop_repeats(&mut config.availability_zones);
        let is_private = config.is_fully_private();
        let Some(vpc) = &mut config.vpc else { return };
        // eksctl's default, which it prints for a cluster with no NAT gateway too.
        vpc.nat.take_if(|nat| is_private && nat.gateway == Some(NatMode::Single));
        let brings_group = given(&vpc.security_group).is_some()
            || given_list(&vpc.control_plane_security_group_ids).is_some();
        for (path, ranges) in [
            ("vpc.extraCIDRs", &mut vpc.extra_cidrs),
            ("vpc.extraIPv6CIDRs", &mut vpc.extra_ipv6_cidrs),
        ] {
            if ranges.take_if(|ranges| brings_group && !ranges.is_empty()).is_some() {
                let help = "keelctl adds no rule to that group. Admit the ranges there.";
                self.idle(&at(path), "beside a control plane security group of yours", help);
            }
        }
    }

    fn addons(&mut self, config: &mut ClusterConfig) {
        for (index, addon) in config.addons.iter_mut().flatten().enumerate() {
            let has_role = addon.role().own.is_some() || addon.role().has_policies();
            if addon
                .use_default_pod_identity_associations
                .take_if(|is_on| *is_on && has_role)
                .is_some()
            {
                let path = at("addons").index(index).key("useDefaultPodIdentityAssociations");
                self.idle(&path, "beside a role or policies", "Keep one of the two.");
            }
        }
    }
}
