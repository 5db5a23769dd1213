//! The rules that both kinds have for what the files leave out, and for a cluster that is out of reach.

use std::collections::BTreeMap;

use keelctl_nodes::ApiError;
use keelctl_plan::{Address, Draft, Failure, NoticeKind, Plan, Target};

use crate::cluster::{ClusterId, Origin, Placement};
use crate::hosts::Hosts;
use crate::losses::Extent;
use crate::op::Op;

/// A cluster on which to look for what is ours and in no file.
pub struct Sweep {
    pub cluster: ClusterId,
    /// Whether the files stand for all of the cluster's documents of the kind.
    has_list: bool,
    has_cluster: bool,
    prunes: bool,
}

impl Sweep {
    /// Those that `declared` names. Only `--prune` pays for a look at the other EKS clusters in the files.
    /// Signing in to another cloud's takes programs and rights that a user with no workloads need not have.
    pub fn all<'a>(
        hosts: &Hosts,
        declared: impl Iterator<Item = &'a Placement>,
        prunes: bool,
    ) -> Vec<Self> {
        let (files, selection) = (hosts.files(), hosts.settings.selection());
        let others =
            files.clusters.all().filter(|(id, _)| prunes && id.is_eks).map(|(id, _)| (id, false));
        let listed = declared.map(|it| (it.cluster.clone(), true));
        let sweep = |(cluster, has_list)| Self {
            has_cluster: hosts.is_declared(&cluster),
            cluster,
            has_list,
            prunes,
        };
        let mut all: BTreeMap<_, _> = others.chain(listed).collect();
        all.retain(|id, _| selection.may_select(&id.target()));
        all.into_iter().map(sweep).collect()
    }

    /// Whether the thing at `address` goes. If not, `draft` says so. Files that have no document of
    /// its kind for the cluster may be only a part of the user's, so they remove only what was
    /// declared in the cluster's own file.
    pub fn removes(&self, draft: &mut Draft<Op>, address: &Address, origin: Origin) -> bool {
        let may = self.has_list || (self.has_cluster && origin == Origin::Beside);
        if !(may && self.prunes) {
            let how =
                if may { "--prune removes it" } else { "destroying its own document removes it" };
            let message = format!("not in these files; left alone ({how})");
            draft.notice_of(NoticeKind::Undeclared, address, message);
        }
        may && self.prunes
    }

    /// What a look that failed comes to. A caller may be confined to some namespaces.
    pub fn unless_denied<T: Default>(&self, result: Result<T, ApiError>) -> Result<T, ApiError> {
        match result {
            Err(ApiError::Denied(_)) if !(self.prunes && self.has_list) => Ok(T::default()),
            other => other,
        }
    }
}

/// The plan of a document whose cluster cannot be asked. An apply then cannot claim success.
pub fn unchecked(target: Target, error: &ApiError) -> Plan<Op> {
    let (address, mut draft) = (target.address.clone(), Draft::new(target));
    draft.notice_of(NoticeKind::Unchecked, &address, format!("not checked: {error}"));
    draft.finish()
}

/// The same in a destroy, which it holds up only if the cluster stays.
pub fn unreached(target: Target, error: ApiError, extent: Extent) -> Result<Plan<Op>, Failure> {
    if extent == Extent::Objects {
        return Err(Failure::new(error.to_string()).about(target).hint(
            "Run this from where the cluster's endpoint can be reached, as a caller that administers it.",
        ));
    }
    let (address, mut draft) = (target.address.clone(), Draft::new(target));
    draft.notice(&address, format!("left to go with its cluster, since {error}"));
    Ok(draft.finish())
}
