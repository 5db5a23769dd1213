//! From documents to clusters: merging, normalising, and the checks that need no cloud.

use keelctl_manifest::{Document, Problems};

use super::{Cluster, normalise};
use crate::nodegroup::spec::check::check_groups;
use crate::{
    Checker, access, addon, capability, control_plane, fargate, item_stack, karpenter, network,
    pod_roles,
};

/// Part of each text that stands, in a template, for a value that an earlier step gives.
const STAND_IN_MARK: &str = "known-after-apply";

impl Cluster {
    /// Merges the documents that name the same cluster and region, and reports every fault.
    pub fn read_all(documents: Vec<Document>, problems: &mut Problems) -> Vec<Cluster> {
        let merged =
            Document::merge_alike(documents, &["metadata.name", "metadata.region"], problems);
        let read = |document: Document| {
            let mut config = document.read(problems)?;
            normalise::normalise(&mut config, &document, problems);
            // No text can hold its own hash.
            let text = serde_json::to_string(&config).ok().filter(|it| it.contains(STAND_IN_MARK));
            let stand_in_suffix = text.map(|it| keelctl_plan::digest([it], 8)).unwrap_or_default();
            let cluster = Cluster { config, document, stand_in_suffix };
            check(&cluster, problems);
            Some(cluster)
        };
        merged.into_iter().filter_map(read).collect()
    }
}

fn check(cluster: &Cluster, problems: &mut Problems) {
    let mut checker = Checker { cluster, problems };
    checker.metadata();
    network::check::network(&mut checker);
    control_plane::check::control_plane(&mut checker);
    pod_roles::check::service_accounts(&mut checker);
    pod_roles::check::pod_identities(&mut checker);
    addon::check::addons(&mut checker);
    access::check::access_entries(&mut checker);
    access::check::identity_mappings(&mut checker);
    access::check::identity_providers(&mut checker);
    fargate::check::fargate_profiles(&mut checker);
    capability::check::capabilities(&mut checker);
    karpenter::check::karpenter(&mut checker);
    crate::gitops::check::gitops(&mut checker);
    item_stack::check::stack_names(&mut checker);
    check_groups(&mut checker);
}
