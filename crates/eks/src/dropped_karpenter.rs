//! Whether `--prune` may remove a Karpenter whose section is not in the files.

use keelctl_stack::LiveStack;

use crate::Cluster;
use crate::names::tag;
use crate::pod_roles::model::IDENTITY_AGENT;

/// Why it stays even so. A section has no empty form, as a list has, to tell that it was dropped from
/// the files. So they must have all that would have stood beside it.
pub fn why_kept(cluster: &Cluster, stack: &LiveStack, adopt: bool) -> Option<&'static str> {
    let config = &cluster.config;
    let has_nodes = config.managed_node_groups.is_some()
        || config.node_groups.is_some()
        || config.fargate_profiles().is_given();
    let gives_roles = config.with_oidc().is_some()
        || config.addons().iter().any(|it| it.name() == IDENTITY_AGENT);
    if !(config.is_auto_mode() || (has_nodes && gives_roles)) {
        Some(
            "--prune removes it if they have the node groups, and `iam.withOIDC` or the pod identity agent",
        )
    } else if stack.tag(tag::INSTALLS).is_none() && !adopt {
        Some("--prune with --adopt removes it")
    } else {
        None
    }
}
