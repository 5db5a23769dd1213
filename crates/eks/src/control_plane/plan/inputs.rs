//! What the control plane's planner starts from.

use keelctl_manifest::FieldPath;
use keelctl_plan::{Loss, Refusal};

use crate::control_plane::model::cluster::ClusterModel;
use crate::control_plane::model::settings::Settings;
use crate::control_plane::observe::logs::LogGroup;
use crate::network::{Links, VpcBaseline};

/// What the control plane's planner needs beside the [`Context`](crate::context::Context).
pub struct Inputs<'a> {
    pub log_group: Option<&'a LogGroup>,
    /// The roles that the file names for the cluster's stack and that IAM lacks, with their fields.
    pub missing_roles: Vec<(FieldPath, String)>,
    /// The names of the live Fargate profiles.
    pub fargate_profiles: Vec<&'a String>,
    /// The add-ons that a new cluster gets.
    pub default_addons: Vec<String>,
    /// What forbids the authentication mode `API`, and what going to it loses.
    pub api_only: (Option<Refusal>, Option<Loss>),
}

/// The cluster that the file is held against. For a new one, both base are the defaults.
pub struct Baseline {
    /// What its template says.
    pub applied: ClusterModel,
    /// What EKS says, with the stack's own resources by logical ID.
    pub live: Settings,
    pub links: Links,
    pub is_new: bool,
}

impl Baseline {
    pub fn vpc(&self) -> VpcBaseline<'_> {
        VpcBaseline { applied: &self.applied.vpc, links: &self.links, is_new: self.is_new }
    }

    /// What the field at `path` should be. Omitted from a declared section, it returns to its
    /// default if a file set it, and is otherwise someone else's to set.
    pub fn wanted<T: PartialEq>(
        &self,
        path: &str,
        in_file: Option<Option<T>>,
        [applied, live, default]: [T; 3],
    ) -> T {
        match in_file {
            Some(Some(value)) => value,
            Some(None) if applied != default && !self.applied.mirrored.contains(path) => default,
            _ => live,
        }
    }
}
