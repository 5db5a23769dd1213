//! An edit of a group's tags. It replaces no node: the machines are tagged directly, and the launch
//! template keeps the tags that it has until the nodes are replaced for another reason.

use super::running::RunningGroup;
use crate::nodegroup::apply::retag::{EditedKeys, Retag};
use crate::nodegroup::model::{GroupModel, LaggingTags};

/// Has `next` leave the launch template's tags as they are deployed.
pub fn hold_back(next: &mut GroupModel, applied: &GroupModel) {
    let (in_launch, of_group) = (applied.launch_tags().clone(), next.tags.clone());
    next.memo.lagging_tags = (in_launch != of_group && next.launch().is_some())
        .then_some(LaggingTags { in_launch, of_group });
}

/// The direct tagging that the group is due, with what a killed run left of its own.
pub fn retag(RunningGroup { live, applied, wanted, .. }: &RunningGroup) -> Option<Retag> {
    let mut edited = EditedKeys::decode(live.retag_mark());
    let keys = applied.tags.keys().chain(wanted.tags.keys());
    for key in keys.filter(|key| applied.tags.get(*key) != wanted.tags.get(*key)) {
        edited.insert(&[key]);
    }
    let launch = wanted.launch().filter(|_| edited != EditedKeys::default())?;
    // Machines always have a name, which a tag of the user's only overrides.
    let mut tags = wanted.tags.clone();
    tags.entry("Name".to_owned()).or_insert_with(|| launch.instance_name.clone());
    Some(Retag { tags, edited: edited.encode() })
}
