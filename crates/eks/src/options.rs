//! The flags that bear on a plan.

use std::time::Duration;

use keelctl_nodes::Limits;
use keelctl_plan::Amount;
use keelctl_stack::Bucket;

/// What the command line adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Remove the groups that a list in the files leaves out.
    pub prune: bool,
    /// Take over same-named stacks that carry no tool's tags.
    pub adopt: bool,
    /// Whether the plan only verifies a run. What has become possible meanwhile is then not owed.
    pub verifies: bool,
    /// The role that CloudFormation uses.
    pub role: Option<String>,
    /// Where templates go that are too large to be sent inline.
    pub bucket: Option<Bucket>,
    /// Move nodes to the newest image of their family.
    pub update_ami: bool,
    /// How far a self-managed group may grow while its nodes are replaced.
    pub max_surge: Option<Amount>,
    /// How many of its nodes may be unavailable then, whatever its file says.
    pub max_unavailable: Option<Amount>,
    /// How long one node's drain may take.
    pub drain_timeout: Option<Duration>,
    /// How long a new node may take to become Ready.
    pub node_timeout: Option<Duration>,
    /// How many groups may have their nodes replaced at once.
    pub max_parallel_groups: Option<std::num::NonZeroUsize>,
}

impl Options {
    pub fn limits(&self, in_file: Option<Amount>) -> Limits {
        let usual = Limits::default();
        Limits {
            surge: self.max_surge.unwrap_or(usual.surge),
            unavailable: self.max_unavailable.or(in_file).unwrap_or(usual.unavailable),
            drain_timeout: self.drain_timeout.unwrap_or(usual.drain_timeout),
            join_timeout: self.node_timeout.unwrap_or(usual.join_timeout),
        }
    }
}
