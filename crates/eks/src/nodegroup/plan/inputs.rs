//! What every part of the node groups' planner reads.

use keelctl_manifest::{FieldPath, Problem};
use keelctl_nodes::Limits;
use keelctl_plan::{Address, Amount, Input, StepId};

use crate::nodegroup::apply::GroupRef;
use crate::nodegroup::model::GroupModel;
use crate::nodegroup::observe::{LiveGroup, ObservedGroups};
use crate::nodegroup::spec::{GroupKind, NodeGroup, UpdateConfig};
use crate::nodegroup::template::record::ClusterInfo;
use crate::nodegroup::user_data::boot::Join;
use crate::{Context, Draft, PlannedCluster, names};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub cx: Context<'a>,
    /// The cluster as this plan leaves it.
    pub cluster: &'a PlannedCluster,
    pub seen: &'a ObservedGroups,
    /// The step that leaves the CNI add-on in place. Without it, no node turns Ready.
    pub cni_step: Option<&'a StepId>,
    /// Whether the CNI has a role of its own, so that the nodes' role needs no policy for it.
    pub cni_has_role: bool,
}

/// A group in the file, and its place there.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub path: &'a FieldPath,
    pub spec: &'a NodeGroup,
}

/// A setting, or the fields that ask for what the cloud does not have.
pub type Resolved<T> = Result<T, Vec<Problem>>;

impl<'a> Inputs<'a> {
    /// The address of the group of this name in the file.
    pub fn address(&self, group: &str) -> Address {
        names::group_address(self.cx.name(), group)
    }

    /// Names a group for an operation.
    pub fn target(&self, actual_name: &str, kind: GroupKind) -> GroupRef {
        GroupRef { cluster: self.cx.name().to_owned(), name: actual_name.to_owned(), kind }
    }

    pub fn live_target(&self, group: &LiveGroup) -> GroupRef {
        self.target(&group.actual_name, group.kind())
    }

    /// What templates need of the cluster. User data gets blanks for what is not known yet.
    pub fn cluster_info(&self) -> ClusterInfo<'a> {
        let PlannedCluster { layout, endpoint, authority, service_cidr, .. } = self.cluster;
        let [endpoint, authority, cidr] = [endpoint, authority, service_cidr].map(|it| match it {
            Input::Known(value) => Some(value.as_str()),
            _ => None,
        });
        ClusterInfo { layout, join: Join::new(&layout.cluster, endpoint, authority, cidr) }
    }

    /// The limits of a roll: the command line's, and where that has none a self-managed group's own.
    pub fn limits(&self, group: &GroupModel) -> Limits {
        let UpdateConfig { max_unavailable, max_unavailable_percentage, update_strategy: _ } =
            group.config.update;
        let nodes = max_unavailable.map(Amount::Nodes);
        let in_file = nodes.or(max_unavailable_percentage.map(Amount::Percent));
        self.cx.options.limits(in_file.filter(|_| !group.is_managed()))
    }

    /// Fails with one problem.
    pub fn invalid<T>(
        &self,
        path: &FieldPath,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Resolved<T> {
        Err(vec![self.cx.problem(path, message, help)])
    }
}

/// Puts the problems, if there are any, into the draft.
pub fn report<T>(draft: &mut Draft, resolved: Resolved<T>) -> Option<T> {
    resolved.map_err(|problems| problems.into_iter().for_each(|it| draft.problems.push(it))).ok()
}
