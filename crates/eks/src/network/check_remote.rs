//! The checks of `remoteNetworkConfig` that need no cloud.

use std::collections::BTreeSet;

use ipnet::IpNet;
use keelctl_manifest::FieldPath;

use super::spec::{CredentialProvider, IpFamily, RemoteNetwork, Vpc, ipv4_net, overlap};
use crate::Checker;
use crate::spec::check::at;
use crate::values::given;

pub fn remote_networks(check: &mut Checker, vpc: &Vpc) {
    let config = &check.cluster.config;
    let Some(remote) = &config.remote_network_config else { return };
    let services = config
        .kubernetes_network_config
        .as_ref()
        .and_then(|it| ipv4_net(it.service_ipv4_cidr.as_ref()?));
    let mut taken: BTreeSet<IpNet> =
        vpc.cidr().into_iter().chain(services).map(Into::into).collect();
    for (field, networks) in [
        ("remoteNodeNetworks", &remote.remote_node_networks),
        ("remotePodNetworks", &remote.remote_pod_networks),
    ] {
        remote_list(
            check,
            &at("remoteNetworkConfig").key(field),
            networks.as_deref().unwrap_or_default(),
            &mut taken,
        );
    }
    let iam = remote.iam.clone().unwrap_or_default();
    let gateway = given(&remote.vpc_gateway_id);
    if remote.nodes().is_empty() {
        if !remote.pods().is_empty() || gateway.is_some() || remote.iam.is_some() {
            check.fault(
                "remoteNetworkConfig",
                "`remoteNodeNetworks` is missing",
                "Say where the nodes are.",
            );
        }
        return;
    }
    check.clash(config.ip_family() == Some(IpFamily::V6), "remoteNetworkConfig", "an IPv6 cluster");
    check.clash(
        gateway.is_some() && vpc.is_given(),
        "remoteNetworkConfig.vpcGatewayID",
        "a VPC of yours",
    );
    check.id(
        &at("remoteNetworkConfig.vpcGatewayID"),
        gateway.map_or("", String::as_str),
        &["tgw", "vgw"],
    );
    let path = "remoteNetworkConfig.iam.caBundleCert";
    match (iam.provider.unwrap_or_default(), given(&iam.ca_bundle_cert)) {
        (_, Some(_)) if given(&iam.role_arn).is_some() => {
            check.warn(
                path,
                "with a role of yours, no trust anchor is made",
                "Remove the certificate.",
            );
        }
        (CredentialProvider::Ssm, certificate) => {
            check.clash(certificate.is_some(), path, "the SSM provider")
        }
        (CredentialProvider::Ira, _) if given(&iam.role_arn).is_some() => {}
        (CredentialProvider::Ira, certificate) => {
            if !certificate.is_some_and(|text| {
                text.contains("-----BEGIN CERTIFICATE-----") && !text.contains("PRIVATE KEY")
            }) {
                let help = "Give it in PEM form, without its key.";
                check.fault(path, "IAM Roles Anywhere needs a CA certificate", help);
            }
        }
    }
}

fn remote_list(
    check: &mut Checker,
    path: &FieldPath,
    networks: &[RemoteNetwork],
    taken: &mut BTreeSet<IpNet>,
) {
    if networks.len() > 1 {
        check.fault(
            &path.index(1),
            "EKS takes one network here",
            "List all its ranges in the first one's cidrs.",
        );
    }
    let cidrs = networks.first().and_then(|it| it.cidrs.as_deref()).unwrap_or_default();
    for (index, text) in cidrs.iter().enumerate() {
        let path = path.index(0).key("cidrs").index(index);
        let Some(net) = check.cidr(&path, text, Some(IpFamily::V4)) else { continue };
        // Those taken do not overlap, so only the nearest on each side can.
        let nearest = [taken.range(..net).next_back(), taken.range(net..).next()];
        if let Some(other) = nearest.into_iter().flatten().find(|it| overlap(**it, net)) {
            check.fault(
                &path,
                format!("{net} overlaps {other}"),
                "The VPC, Services, remote nodes and remote pods each need their own range.",
            );
        } else {
            taken.insert(net);
        }
    }
}
