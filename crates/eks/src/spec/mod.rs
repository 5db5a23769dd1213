//! What the files say: eksctl's `ClusterConfig`, read, merged and checked.

mod access;
mod addon;
mod attached;
mod capability;
mod check;
mod check_attached;
mod check_control_plane;
mod check_group;
mod check_network;
mod cluster;
mod control_plane;
mod edit;
mod fargate;
mod group;
mod iam;
mod software;
mod ssh_key;
mod vpc;

use keelctl_manifest::{Document, FieldPath, Kind, Problem, Problems};
use keelctl_plan::Target;

pub use self::access::*;
pub use self::addon::*;
pub use self::attached::{RoleKeys, RoleSpec, filled};
pub use self::capability::*;
pub use self::check_network::subnet_path;
pub use self::cluster::*;
pub use self::control_plane::*;
pub use self::edit::Edit;
pub use self::fargate::*;
pub use self::group::*;
pub use self::iam::*;
pub use self::software::*;
pub use self::ssh_key::PublicKey;
pub use self::vpc::*;
use crate::names;

/// The documents that this engine reads.
pub const KIND: Kind = Kind { api_version: "eksctl.io/v1alpha5", kind: "ClusterConfig" };

/// One cluster, as all the files that name it describe it.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(crate) config: ClusterConfig,
    document: Document,
}

impl Cluster {
    /// Merges the documents that name the same cluster and region, and reports every fault.
    pub fn read_all(documents: Vec<Document>, problems: &mut Problems) -> Vec<Cluster> {
        let merged =
            Document::merge_alike(documents, &["metadata.name", "metadata.region"], problems);
        let read = |document: Document| {
            let cluster = Cluster { config: document.read(problems)?, document };
            check::check(&cluster, problems);
            Some(cluster)
        };
        merged.into_iter().filter_map(read).collect()
    }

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

    /// What the names of all its stacks start with.
    pub fn stack_prefix(&self) -> String {
        format!("eksctl-{}-", self.name())
    }

    /// The declared groups, each with its place in the file.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (FieldPath, &ManagedNodeGroup)> {
        let list = FieldPath::dotted("managedNodeGroups");
        self.config
            .managed_node_groups
            .iter()
            .flatten()
            .enumerate()
            .map(move |(index, group)| (list.index(index), group))
    }

    /// A problem that points at a field.
    pub fn problem(&self, path: &FieldPath, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.document.locate(path))
    }
}
