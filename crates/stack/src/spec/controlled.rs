//! What the controller knows of a stack beyond its object.

use std::collections::BTreeSet;

use crate::Tags;

/// What the controller adds to an object's spec.
#[derive(Clone, Debug)]
pub struct Controlled {
    /// The name of the change sets.
    pub change_set_name: String,
    /// How the S3 key of a large template starts.
    pub key_prefix: String,
    /// The operator's tags for all stacks. The object's own win.
    pub common_tags: Tags,
    /// The keys of the tags that were last applied. A stack that the Flux controller made has no
    /// record of them.
    pub former_tags: BTreeSet<String>,
}

impl Controlled {
    /// `tags` are those that the stack would have by its object alone, which asks for `wanted`.
    pub(crate) fn retag(&self, tags: &mut Tags, wanted: &Tags) {
        tags.retain(|key, _| wanted.contains_key(key) || !self.former_tags.contains(key));
        let common = self.common_tags.iter().filter(|(key, _)| !wanted.contains_key(*key));
        tags.extend(common.map(|(key, value)| (key.clone(), value.clone())));
    }
}
