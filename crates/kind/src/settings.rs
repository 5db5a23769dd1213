//! The flags that reach every kind.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use etcetera::BaseStrategy;
use keelctl_plan::{Amount, Failure, Selection};

/// What the command line's global flags set. Whatever is unset comes from AWS's own settings.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The AWS region, where the files name none.
    pub region: Option<String>,
    /// A profile of the shared AWS configuration.
    pub profile: Option<String>,
    /// The one URL of all AWS services, as `AWS_ENDPOINT_URL` gives it.
    pub endpoint_url: Option<String>,
    /// The IAM role that CloudFormation uses, where the files name none.
    pub cloudformation_role: Option<String>,
    /// The S3 bucket for local code and templates, and for large templates. By default, keelctl's own.
    pub template_bucket: Option<String>,
    /// The folder in that bucket.
    pub template_prefix: Option<String>,
    /// Where the `templatePath` of a document with a `sourceRef` starts. By default, its git root.
    pub source_root: Option<PathBuf>,
    /// Where each `Cluster` has its OpenTofu folder. By default, in the user's state folder.
    pub state_dir: Option<PathBuf>,
    /// The AWS account that the credentials must be of. Any other is refused before anything is read.
    pub account: Option<String>,
    /// Globs of the addresses that a run is limited to, with what those need.
    pub targets: Vec<String>,
    /// Globs of the addresses that a run leaves alone, with what needs those.
    pub excludes: Vec<String>,
    /// The environment of a project that the run is for.
    #[doc(hidden)]
    pub environment: Option<EnvironmentId>,
    /// Whether the sandbox stands in for AWS, so that nothing real may be touched.
    #[doc(hidden)]
    pub is_sandbox: bool,
}

/// One environment of one project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnvironmentId {
    /// The project's name.
    pub project: String,
    /// The environment's name.
    pub name: String,
}

impl Settings {
    /// What `--target` and `--exclude` select.
    #[doc(hidden)]
    pub fn selection(&self) -> Selection {
        Selection {
            targets: self.targets.clone(),
            excludes: self.excludes.clone(),
            environment: self.environment.as_ref().map(|it| it.name.clone()),
            takes_whole_clusters: false,
        }
    }

    /// A document's `own` region, or else the default. A session fills that in if a document needs it.
    #[doc(hidden)]
    pub fn region_or<'a>(&'a self, own: Option<&'a str>) -> &'a str {
        own.or(self.region.as_deref()).unwrap_or_default()
    }
}

/// What a plan may take in beyond the files, and what it may do to find out.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanOptions {
    /// Remove what is missing from the lists that the files have.
    pub prune: bool,
    /// Take over same-named things that are not ours.
    pub adopt: bool,
    /// Make no change set; the plan marks what it then cannot know. `apply` always makes them.
    pub read_only: bool,
    /// Also report, as notices, resources that were changed outside CloudFormation.
    pub drift: bool,
    /// Put back the resources of users' stacks that were changed outside CloudFormation.
    pub repair_drift: bool,
    /// Move nodes to the newest image of their family.
    pub update_ami: bool,
    /// How far a self-managed group may grow while its nodes are replaced. By default, one node.
    pub max_surge: Option<Amount>,
    /// How many of its nodes may be unavailable then. By default its `updateConfig`, or none.
    pub max_unavailable: Option<Amount>,
    /// How long one node's drain may take. By default, 15 minutes.
    pub drain_timeout: Option<Duration>,
    /// How long a new node may take to become Ready. By default, 15 minutes.
    pub node_timeout: Option<Duration>,
    /// How many groups of one cluster may have their nodes replaced at once. By default, one.
    pub max_parallel_groups: Option<NonZeroUsize>,
    /// Makes programs start from `default()`, so that a new field breaks none.
    #[doc(hidden)]
    pub _non_exhaustive: (),
}

/// keelctl's own folder in the user's state folder.
pub fn state_folder() -> Result<PathBuf, Failure> {
    let folders = etcetera::base_strategy::Xdg::new()
        .map_err(|_| Failure::new("there is no home folder to keep state in"))?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("keelctl"))
}
