//! Whose a stack is, and which of its tags keelctl set.

use keelctl_plan::AppliedSet;

use crate::{LiveStack, Phase, Tags};

/// The Flux controller's, which keelctl sets too, so that either takes over from the other.
const OBJECT_NAME: &str = "cfn-flux-controller/name";
const OBJECT_NAMESPACE: &str = "cfn-flux-controller/namespace";
const CONTROLLER_VERSION: &str = "cfn-flux-controller/version";
/// On every stack that keelctl made or adopted: the version of this set of tags.
const FORMAT: &str = "keelctl/format";
/// The keys that came from the user, so that a dropped one can be told from one that somebody else
/// added. It changes only when those keys do.
const OWN_KEYS: &str = "keelctl/tags";
/// At five digits each, fifty keys fit in a tag's value.
type OwnKeys = AppliedSet<5>;
const EKSCTL_CLUSTER: [&str; 2] =
    ["alpha.eksctl.io/cluster-name", "eksctl.cluster.k8s.io/v1alpha1/cluster-name"];

/// The tags that a user may set, of CloudFormation's 50.
pub(crate) const MOST_TAGS: usize = 45;
/// The same under the controller, which can do with the Flux controller's three.
pub(crate) const MOST_CONTROLLED_TAGS: usize = 47;
const QUOTA: usize = 50;

/// Whether a tag is for AWS or keelctl alone to set.
pub fn is_reserved_tag(key: &str) -> bool {
    ["keelctl/", "cfn-flux-controller/", "aws:"]
        .iter()
        .any(|prefix| key.to_lowercase().starts_with(prefix))
}

/// A `CloudFormationStack` document's identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Its name.
    pub name: String,
    /// Often left to kustomize, and then it matches any.
    pub namespace: Option<String>,
}

impl Object {
    /// The object that a stack's tags name, or else the record of its adoption.
    pub fn of(stack: &LiveStack) -> Option<Self> {
        let Some(name) = stack.tag(OBJECT_NAME) else {
            let record = stack.adoption.as_ref()?;
            return Some(Self { name: record.name.clone()?, namespace: record.namespace.clone() });
        };
        Some(Self {
            name: name.to_owned(),
            namespace: stack.tag(OBJECT_NAMESPACE).map(str::to_owned),
        })
    }

    pub(crate) fn matches(&self, other: &Object) -> bool {
        self.name == other.name
            && self.namespace.as_ref().zip(other.namespace.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

pub(crate) fn cluster_of(stack: &LiveStack) -> Option<&str> {
    EKSCTL_CLUSTER
        .iter()
        .find_map(|key| stack.tag(key))
        .filter(|_| stack.name.starts_with("eksctl-"))
}

/// Whether keelctl made or adopted it.
pub(crate) fn has_format(stack: &LiveStack) -> bool {
    stack.tag(FORMAT).is_some()
}

/// Whether a record may say whose it is. An object's tags win over one, and change with its owner.
pub(crate) fn may_be_adopted(stack: &LiveStack) -> bool {
    let is_part = stack.is_nested || cluster_of(stack).is_some();
    !is_part && stack.tag(OBJECT_NAME).is_none() && stack.status.phase() != Phase::Empty
}

fn is_marked(stack: &LiveStack) -> bool {
    has_format(stack) || stack.adoption.is_some()
}

/// What manages a stack, if it is one that keelctl counts as its own.
pub fn manager(stack: &LiveStack) -> Option<String> {
    match (cluster_of(stack), Object::of(stack)) {
        (Some(cluster), _) => Some(format!("cluster/{cluster}")),
        (None, Some(object)) => Some(format!("CloudFormationStack {object}")),
        (None, None) => is_marked(stack).then(|| "keelctl stack deploy".to_owned()),
    }
}

/// How a live stack stands to a document, or to `stack deploy`, that names it.
pub(crate) enum Claim {
    Ours,
    /// Ours only with `--adopt`, for this reason.
    Adoptable(String),
    /// Never ours, for this reason.
    Foreign(String),
}

pub(crate) fn claim(stack: &LiveStack, object: Option<&Object>) -> Claim {
    if stack.is_nested {
        return Claim::Foreign("it is nested in another stack".to_owned());
    }
    if let Some(cluster) = cluster_of(stack) {
        return Claim::Foreign(format!("it is part of cluster {cluster}"));
    }
    match (Object::of(stack), object) {
        (Some(theirs), Some(ours)) if theirs.matches(ours) => Claim::Ours,
        (Some(theirs), _) => {
            Claim::Adoptable(format!("it belongs to the CloudFormationStack {theirs}"))
        }
        (None, Some(_)) if is_marked(stack) => {
            Claim::Adoptable("it was made by `keelctl stack deploy`".to_owned())
        }
        // An empty stack has no tags yet, and holds nothing.
        (None, _) if is_marked(stack) || stack.status.phase() == Phase::Empty => Claim::Ours,
        (None, _) => {
            Claim::Adoptable("it has neither keelctl's nor the Flux controller's tags".to_owned())
        }
    }
}

/// Marks `tags` as those of a stack that `object`, or `stack deploy`, manages.
pub(crate) fn take(tags: &mut Tags, object: Option<&Object>) {
    tags.retain(|key, _| ![OBJECT_NAME, OBJECT_NAMESPACE].contains(&key.as_str()));
    tags.insert(FORMAT.to_owned(), "1".to_owned());
    if let Some(Object { name, namespace }) = object {
        tags.insert(OBJECT_NAME.to_owned(), name.clone());
        tags.extend(
            namespace.iter().map(|namespace| (OBJECT_NAMESPACE.to_owned(), namespace.clone())),
        );
    }
}

/// The same, with all that a stack of the controller has, if it `is_controlled`.
pub(crate) fn mark(tags: &mut Tags, object: Option<&Object>, is_controlled: bool) {
    take(tags, object);
    if is_controlled {
        mark_controlled(tags);
        make_room(tags);
    }
}

/// The tags of `stack`, less those that the user gave it when it was adopted and no longer wants.
/// Once its tags have changed, one of them has that record.
pub(crate) fn without_dropped(stack: &LiveStack, wanted: &Tags) -> Tags {
    let mut tags = stack.tags.clone();
    if let Some(record) = stack.adoption.as_ref().filter(|_| !tags.contains_key(OWN_KEYS)) {
        tags.retain(|key, _| wanted.contains_key(key) || !record.tags.contains(key));
    }
    tags
}

/// The Flux controller's third tag. It is never updated, so that an upgrade touches no resource.
fn mark_controlled(tags: &mut Tags) {
    let version = concat!("keelctl-", env!("CARGO_PKG_VERSION"));
    tags.entry(CONTROLLER_VERSION.to_owned()).or_insert_with(|| version.to_owned());
}

/// Drops our own tags from a controller's stack that has no room for them. The Flux controller's
/// say whose it is, and the object's status says which tags were set.
pub(crate) fn make_room(tags: &mut Tags) {
    for key in [FORMAT, OWN_KEYS] {
        if tags.len() > QUOTA {
            tags.remove(key);
        }
    }
}

/// `live` with the user's tags made `wanted`. If that changes none, neither does our record.
pub(crate) fn retag(live: &Tags, wanted: &Tags) -> Tags {
    let ours = OwnKeys::decode(live.get(OWN_KEYS));
    let mut tags = live.clone();
    tags.retain(|key, _| is_reserved_tag(key) || !ours.contains(&[key]));
    tags.extend(wanted.clone());
    if tags != *live {
        tags.remove(OWN_KEYS);
        if !wanted.is_empty() {
            tags.insert(OWN_KEYS.to_owned(), OwnKeys::encode_in_order(wanted.keys()));
        }
    }
    tags
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tags() -> impl Strategy<Value = Tags> {
        prop::collection::btree_map("[a-e]", "[xy]", 0..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn edits_end_as_a_creation_would_and_keep_the_tags_of_others(first in tags(), second in tags()) {
            let theirs = Tags::from([("owner".to_owned(), "someone".to_owned())]);
            let edited = retag(&retag(&theirs, &first), &second);
            prop_assert_eq!(&edited, &retag(&theirs, &second));
            prop_assert_eq!(&edited, &retag(&edited, &second));
            prop_assert!(edited.contains_key("owner"));
        }
    }
}
