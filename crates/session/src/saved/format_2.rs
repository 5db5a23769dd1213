//! The formats that are written. Files in them must open in every later release.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use keelctl_kind::{PlanOptions, Settings};
use keelctl_plan::{Address, Amount, Target};
use serde::{Deserialize, Serialize};

use crate::review::Reviewed;

pub(super) const KIND: &str = "keelctl saved plan";

/// Enough of any format to tell which it is.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    pub(super) kind: String,
    pub(super) format_version: u32,
}

impl Header {
    pub(super) fn of_format(format_version: u32) -> Self {
        Self { kind: KIND.to_owned(), format_version }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    #[serde(flatten)]
    pub(super) header: Header,
    /// The AWS account that it was made for, if it is about AWS.
    pub(super) account: Option<String>,
    /// As they were given to `-f`.
    pub(super) files: Vec<PathBuf>,
    /// Where those start.
    pub(super) folder: Option<PathBuf>,
    /// A salted hash of each manifest and template, by its name.
    pub(super) hashes: BTreeMap<String, String>,
    pub(super) flags: Flags,
    #[serde(flatten)]
    pub(super) composition: Composition,
    pub(super) revisions: Vec<Revision>,
    pub(super) reviewed: Reviewed,
    /// The notices that were shown. They are never compared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) remarks: Vec<Remark>,
}

/// The saved plan of a project has a whole plan for each environment, in place of the other fields.
#[derive(Serialize, Deserialize)]
pub(super) struct Bundle {
    #[serde(flatten)]
    pub(super) header: Header,
    pub(super) plans: Option<Vec<File>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Remark {
    pub(super) target: Target,
    pub(super) address: Address,
    pub(super) message: String,
}

/// What the documents were put together from, beside the files.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Composition {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) project: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) environment: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) overlays: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) var_files: Vec<PathBuf>,
    /// Each `--var`. One that may be a secret has no value here, and must be given again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) vars: BTreeMap<String, Option<String>>,
}

/// A stack, or an Auto Scaling group, as it was when the plan was made.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Revision {
    pub(super) name: String,
    pub(super) region: String,
    pub(super) is_group: bool,
    /// Unset if it did not exist.
    pub(super) revision: Option<String>,
    /// The role that leads to it, if it is in another account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) role: Option<String>,
}

/// The flags that have a bearing on a plan.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Flags {
    pub(super) prune: bool,
    pub(super) adopt: bool,
    pub(super) read_only: bool,
    pub(super) update_ami: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) repair_drift: bool,
    pub(super) max_surge: Option<Amount>,
    pub(super) max_unavailable: Option<Amount>,
    pub(super) drain_timeout: Option<Duration>,
    pub(super) node_timeout: Option<Duration>,
    pub(super) region: Option<String>,
    pub(super) cfn_role_arn: Option<String>,
    pub(super) template_bucket: Option<String>,
    pub(super) source_root: Option<PathBuf>,
    pub(super) state_dir: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_parallel_groups: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) targets: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) excludes: Vec<String>,
}

impl Flags {
    pub(super) fn of(settings: &Settings, options: &PlanOptions) -> Self {
        Self {
            prune: options.prune,
            adopt: options.adopt,
            read_only: options.read_only,
            update_ami: options.update_ami,
            repair_drift: options.repair_drift,
            max_surge: options.max_surge,
            max_unavailable: options.max_unavailable,
            drain_timeout: options.drain_timeout,
            node_timeout: options.node_timeout,
            max_parallel_groups: options.max_parallel_groups,
            targets: settings.targets.clone(),
            excludes: settings.excludes.clone(),
            region: settings.region.clone(),
            cfn_role_arn: settings.cloudformation_role.clone(),
            template_bucket: settings.template_bucket.clone(),
            source_root: settings.source_root.clone(),
            state_dir: settings.state_dir.as_ref().and_then(|it| std::path::absolute(it).ok()),
        }
    }

    pub(super) fn options(&self) -> PlanOptions {
        PlanOptions {
            prune: self.prune,
            adopt: self.adopt,
            read_only: self.read_only,
            update_ami: self.update_ami,
            repair_drift: self.repair_drift,
            max_surge: self.max_surge,
            max_unavailable: self.max_unavailable,
            drain_timeout: self.drain_timeout,
            node_timeout: self.node_timeout,
            max_parallel_groups: self.max_parallel_groups,
            ..PlanOptions::default()
        }
    }

    /// The plan's region decides what it is about. The rest say where things are, and may be `given`
    /// anew; if that changes the plan, the comparison tells.
    pub(super) fn settings(&self, given: &Settings) -> Settings {
        let given = given.clone();
        Settings {
            region: self.region.clone().or(given.region),
            cloudformation_role: given.cloudformation_role.or(self.cfn_role_arn.clone()),
            template_bucket: given.template_bucket.or(self.template_bucket.clone()),
            source_root: given.source_root.or(self.source_root.clone()),
            state_dir: given.state_dir.or(self.state_dir.clone()),
            targets: self.targets.clone(),
            excludes: self.excludes.clone(),
            ..given
        }
    }
}
