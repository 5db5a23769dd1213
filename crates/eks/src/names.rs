//! The names that eksctl uses, which make a cluster the same to both tools, and our own.

use keelctl_plan::Address;
use keelctl_stack::{LiveStack, Tags};

/// Tag keys. eksctl uses the first two as node labels too.
pub mod tag {
    pub const CLUSTER: &str = "alpha.eksctl.io/cluster-name";
    pub const GROUP: &str = "alpha.eksctl.io/nodegroup-name";
    pub const GROUP_TYPE: &str = "alpha.eksctl.io/nodegroup-type";
    pub const OLD_CLUSTER: &str = "eksctl.cluster.k8s.io/v1alpha1/cluster-name";
    pub const OLD_GROUP: &str = "eksctl.io/v1alpha2/nodegroup-name";
    pub const EKSCTL_VERSION: &str = "alpha.eksctl.io/eksctl-version";
    pub const OIDC: &str = "alpha.eksctl.io/cluster-oidc-enabled";
    /// On a successor's stack, and on an imported key: the group's name in the file.
    pub const DECLARED_GROUP: &str = "keelctl/nodegroup";
    /// On our stacks: the version of this set of tags.
    pub const FORMAT: &str = "keelctl/format";
    /// On a cluster's stack and on Karpenter's, if made by a keelctl that installs Flux and the chart.
    pub const INSTALLS: &str = "keelctl/installs";
    /// On the EKS cluster, once its default add-ons are in place.
    pub const DEFAULT_ADDONS: &str = "keelctl/default-addons";

    /// On the EKS cluster, while its logs have a retention that keelctl set.
    pub const LOG_RETENTION: &str = "keelctl/log-retention";

    /// On a self-managed group's Auto Scaling group, while a roll or drain is unfinished.
    pub const ROLL: &str = "keelctl/roll";
    /// On a group whose new sizes its template does not have yet.
    pub const RESIZE: &str = "keelctl/resize";
    /// On a group whose machines may not have its edited tags yet.
    pub const RETAG: &str = "keelctl/retag";
    /// On a managed group, while some of its nodes may be cordoned.
    pub const DRAIN: &str = "keelctl/drain";
    /// On a role that was made again, until its access entry has been made again too.
    pub const STALE_ENTRY: &str = "keelctl/stale-entry";
    /// On a cluster or managed group that no stack of ours holds, once it has been taken over.
    pub const ADOPTED: &str = "keelctl/adopted";
    /// On a group from `keelctl drain` until its `--undo`.
    pub const DRAINED: &str = "keelctl/drained";
    /// CloudFormation puts this on most of what a stack makes.
    pub const STACK: &str = "aws:cloudformation:stack-name";
    /// The value of a mark that says nothing more.
    pub const MARK: &str = "v1";
    /// What Cluster Autoscaler's tags start with.
    pub const AUTOSCALER: &str = "k8s.io/cluster-autoscaler/";

    /// The key by which Kubernetes knows a cluster's resources.
    pub fn in_cluster(cluster: &str) -> String {
        format!("kubernetes.io/cluster/{cluster}")
    }

    /// The key that tells Cluster Autoscaler of a `label` or `taint` of nodes that do not exist yet.
    pub fn node_template(kind: &str, key: &str) -> String {
        format!("{AUTOSCALER}node-template/{kind}/{key}")
    }

    /// Whether the tools set this key, and so a file may not.
    pub fn is_reserved(key: &str) -> bool {
        ["alpha.eksctl.io/", "eksctl.cluster.k8s.io/", "eksctl.io/", "keelctl/"]
            .iter()
            .any(|prefix| key.starts_with(prefix))
    }
}

/// The eksctl whose stack layout ours follows. eksctl parses this tag, so it has to be a version.
const EKSCTL_VERSION: &str = "0.231.0";
const LONGEST_GROUP_NAME: usize = 63;
/// `-` and six hex digits.
pub const SUCCESSOR_SUFFIX_LENGTH: usize = 7;

pub fn cluster_address(cluster: &str) -> Address {
    Address::new("cluster", cluster)
}

pub fn group_address(cluster: &str, group: &str) -> Address {
    cluster_address(cluster).join("nodegroup").join(group)
}

pub fn addon_address(cluster: &str, addon: &str) -> Address {
    cluster_address(cluster).join("addon").join(addon)
}

pub fn log_group(cluster: &str) -> String {
    format!("/aws/eks/{cluster}/cluster")
}

/// EKS takes underscores in a name, and CloudFormation does not.
pub fn in_stack_name(name: &str) -> String {
    name.replace('_', "-")
}

/// What the names of all of a cluster's stacks start with.
pub fn stack_prefix(cluster: &str) -> String {
    format!("eksctl-{}-", in_stack_name(cluster))
}

pub fn cluster_stack(cluster: &str) -> String {
    format!("{}cluster", stack_prefix(cluster))
}

pub fn group_stack(cluster: &str, group: &str) -> String {
    format!("{}nodegroup-{}", stack_prefix(cluster), in_stack_name(group))
}

fn successor_stem(group: &str) -> &str {
    group.get(..LONGEST_GROUP_NAME - SUCCESSOR_SUFFIX_LENGTH).unwrap_or(group)
}

pub fn successor(group: &str, digest: &str) -> String {
    format!("{}-{digest}", successor_stem(group))
}

/// Whether `name` is `group` or could be one of its successors.
pub fn is_of_lineage(name: &str, group: &str) -> bool {
    let suffix = name.strip_prefix(successor_stem(group)).and_then(|rest| rest.strip_prefix('-'));
    name == group
        || suffix.is_some_and(|hex| hex.len() == 6 && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// Whether what looks like a group's name may be the rest of another cluster's stack name, as for a
/// cluster named `shop-nodegroup-x` beside `shop`.
pub fn may_be_of_other_cluster(name: &str) -> bool {
    let kinds = ["nodegroup-", "addon-", "podidentityrole-", "accessentry-", "capability-"];
    let name = format!("-{name}");
    ["-cluster", "-karpenter"].iter().any(|end| name.ends_with(end))
        || kinds.iter().any(|kind| name.contains(&format!("-{kind}")))
}

/// The cluster that a stack's tags give it to.
pub fn owner(stack: &LiveStack) -> Option<&str> {
    stack.tag(tag::CLUSTER).or(stack.tag(tag::OLD_CLUSTER))
}

pub fn ownership_tags<'a>(
    cluster: &'a str,
    more: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Tags {
    [
        (tag::CLUSTER, cluster),
        (tag::OLD_CLUSTER, cluster),
        (tag::EKSCTL_VERSION, EKSCTL_VERSION),
        (tag::FORMAT, "1"),
    ]
    .into_iter()
    .chain(more)
    .map(|(key, value)| (key.to_owned(), value.to_owned()))
    .collect()
}

/// The tags that make a cluster's stack ours.
pub fn cluster_stack_tags(cluster: &str) -> Tags {
    ownership_tags(cluster, [(tag::OIDC, "false")])
}

/// The usual `Name` tag of a group's instances.
pub fn instance(cluster: &str, group: &str) -> String {
    format!("{cluster}-{group}-Node")
}
