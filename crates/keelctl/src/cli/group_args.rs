//! The flags of `scale` and `drain`.

use std::time::Duration;

use clap::Args;
use keelctl_eks::{GroupVerb, NamedGroup};
use keelctl_session::Goal;

use super::permissions::Permissions;

/// One live group, and how it may be treated.
#[derive(Debug, Args)]
pub struct GroupArgs {
    /// The cluster, and the group's name in its file
    #[arg(value_name = "CLUSTER/GROUP", value_parser = cluster_and_group)]
    pub group: (String, String),
    /// How long one node's drain may take [default: 15m]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    pub drain_timeout: Option<Duration>,
    #[command(flatten)]
    pub permissions: Permissions,
}

#[derive(Debug, Args)]
pub struct ScaleArgs {
    #[command(flatten)]
    pub group: GroupArgs,
    /// How many nodes it is to have, within its bounds
    #[arg(long, value_name = "N")]
    pub nodes: u32,
}

#[derive(Debug, Args)]
pub struct DrainArgs {
    #[command(flatten)]
    pub group: GroupArgs,
    /// Uncordon the nodes again
    #[arg(long)]
    pub undo: bool,
}

impl GroupArgs {
    pub fn goal(&self, verb: GroupVerb) -> Goal {
        let (cluster, group) = self.group.clone();
        Goal::Group(NamedGroup { cluster, group, verb, drain_timeout: self.drain_timeout })
    }
}

fn cluster_and_group(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |it: &str| {
        !it.is_empty() && it.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let names = text.split_once('/').filter(|(cluster, group)| is_name(cluster) && is_name(group));
    names
        .map(|(cluster, group)| (cluster.to_owned(), group.to_owned()))
        .ok_or("write it like shop/web")
}
