//! A cluster's first nodes turn Ready only if it has a network plugin that can assign addresses.

use k8s_openapi::api::apps::v1::DaemonSet;
use keelctl_nodes::{ApiError, ClusterApi, Connect, list_all};
use kube::api::{Api, ListParams};

use super::findings::{Checked, Findings};
use super::growth::Growth;
use super::subject::Subject;
use crate::addon::defaults::CNI;
use crate::network::IpFamily;
use crate::template::CONTROL_PLANE;
use crate::{Access, names};

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (cx, mut findings) = (subject.cx, Findings::default());
    let new: Vec<&Growth> = subject.growth.iter().filter(|it| it.added > 0).collect();
    // Nodes that run already show that whatever the cluster has does its work.
    let has_nodes = cx.live.groups.iter().any(|it| it.size() > 0)
        || cx.live.eks_groups().any(|it| it.size() > 0);
    if new.is_empty() || has_nodes {
        return Ok(findings);
    }
    let live = cx.live.control_plane.as_ref();
    if cx.live.addons.contains_key(CNI) || subject.addons().iter().any(|it| it.name == CNI) {
        let family = live.map(|it| it.ip_family).or(cx.cluster.config.ip_family());
        if family == Some(IpFamily::V6) && !subject.groups.cni_has_role {
            for group in new.into_iter().filter(|it| has_only_policies_of_aws(it)) {
                let reason = "its nodes could assign no address: the VPC CNI has no role, and AWS's policy for it does not cover IPv6";
                let hint = "Set iam.withOIDC: true, or give the vpc-cni add-on useDefaultPodIdentityAssociations: true. Either gets it a role for IPv6.";
                findings.refuse(&group.address, reason, hint);
            }
        }
        return Ok(findings);
    }
    if let Some(live) = live {
        let template = cx.templates.get(&names::cluster_stack(cx.name()));
        let properties = template.map(|it| &it["Resources"][CONTROL_PLANE]["Properties"]);
        let was_born_bare = properties.is_some_and(|it| it["BootstrapSelfManagedAddons"] == false);
        let Some(access) = Access::of(live).ok().filter(|_| was_born_bare) else {
            return Ok(findings);
        };
        match access.connect(subject.aws).with_brief_retries(has_other_plugin).await {
            Ok(false) => {}
            Ok(true) => return Ok(findings),
            Err(error) => {
                findings.pass_over(&cx.address(), "the network plugins of its nodes", error);
                return Ok(findings);
            }
        }
    }
    for group in new {
        let reason =
            "its nodes would never turn Ready, since the cluster has no network plugin for them";
        let hint = "List vpc-cni, kube-proxy and coredns under `addons`. For another plugin, apply without the groups, install it, and then add them.";
        findings.refuse(&group.address, reason, hint);
    }
    Ok(findings)
}

fn has_only_policies_of_aws(group: &Growth) -> bool {
    let role = &group.model.role;
    group.model.role_source.is_in_stack()
        && role.inline_policy.is_none()
        && role.policies.iter().all(|arn| arn.contains(":iam::aws:policy/"))
}

/// Every plugin has a DaemonSet that writes into the node's CNI folders.
async fn has_other_plugin(api: ClusterApi) -> Result<bool, ApiError> {
    let sets = list_all(Api::<DaemonSet>::all(api.client()), ListParams::default()).await?;
    let volumes = sets.into_iter().filter_map(|set| set.spec?.template.spec?.volumes).flatten();
    Ok(volumes.filter_map(|volume| volume.host_path).any(|it| it.path.contains("/cni")))
}
