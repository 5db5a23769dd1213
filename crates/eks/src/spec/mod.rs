//! What the files say: eksctl's `ClusterConfig`, read, merged and checked.

pub mod check;
pub mod cluster;
pub mod edit;
pub mod lists;
pub mod load;
pub mod normalise;
pub mod normalise_pass;

use keelctl_manifest::{Document, DocumentType, FieldPath, Problem};
use keelctl_plan::Target;

use self::cluster::ClusterConfig;
use crate::names;
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;

/// The documents that this engine reads.
pub const KIND: DocumentType =
    DocumentType { api_version: "eksctl.io/v1alpha5", kind: "ClusterConfig" };

/// One cluster, as all the files that name it describe it.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(crate) config: ClusterConfig,
    pub(crate) document: Document,
    stand_in_suffix: String,
}

impl Cluster {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.config.metadata.name
    }

    /// Its region.
    pub fn region(&self) -> &str {
        &self.config.metadata.region
    }

    /// Its address and region.
    pub fn target(&self) -> Target {
        Target { address: names::cluster_address(self.name()), region: self.region().to_owned() }
    }

    /// Every value in its files.
    pub fn texts(&self) -> Vec<&str> {
        self.document.texts()
    }

    /// What the names of all its stacks start with.
    pub fn stack_prefix(&self) -> String {
        names::stack_prefix(self.name())
    }

    /// The declared groups of both kinds, each with its place in the file.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (FieldPath, &NodeGroup)> {
        GroupKind::BOTH.into_iter().flat_map(|kind| {
            let list = FieldPath::dotted(kind.list());
            let groups = self.group_list(kind).unwrap_or_default().iter().enumerate();
            groups.map(move |(index, group)| (list.index(index), group))
        })
    }

    /// The names under which the declared groups may be live.
    pub(crate) fn group_names(&self) -> Vec<&str> {
        let names = self.groups().flat_map(|(_, it)| [Some(&it.name), it.previous_name.as_ref()]);
        names.flatten().map(String::as_str).collect()
    }

    /// `None` if the files do not have that list.
    pub(crate) fn group_list(&self, kind: GroupKind) -> Option<&[NodeGroup]> {
        match kind {
            GroupKind::Managed => self.config.managed_node_groups.as_deref(),
            GroupKind::SelfManaged => self.config.node_groups.as_deref(),
        }
    }

    /// Whether the control plane's security group is the user's.
    pub(crate) fn names_control_plane_security_group(&self) -> bool {
        self.document.text_at(&FieldPath::dotted("vpc.securityGroup")).is_some()
    }

    /// `usual`, which has `known-after-apply`, made longer if the files have that too. It is then safe
    /// to search a template for.
    pub(crate) fn stand_in(&self, usual: &str) -> String {
        format!("{usual}{}", self.stand_in_suffix)
    }

    /// A problem that points at a field.
    pub fn problem(&self, path: &FieldPath, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.document.locate(path))
    }
}
