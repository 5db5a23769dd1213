//! The record of what keelctl set on a cloud object, kept in that object's tags.
//!
//! With no state file, this is how a field that the files dropped is told from one that someone
//! else set: only the first is removed. A tag's value is short, so the record holds a hash of each
//! name. It is stored in users' clouds, and so its form must never change.

use std::collections::BTreeSet;

use crate::words::digest;

const VERSION: &str = "v1:";

/// A set of names, each kept as `DIGITS` hex digits of its hash. A name has one or more words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppliedSet<const DIGITS: usize>(BTreeSet<String>);

impl<const DIGITS: usize> AppliedSet<DIGITS> {
    /// Reads the values of the tags that hold a set. One of another version names nothing, so
    /// nothing is removed on its word.
    pub fn decode<'a>(values: impl IntoIterator<Item = &'a String>) -> Self {
        let lists = values.into_iter().filter_map(|value| value.strip_prefix(VERSION));
        let hashes = lists.flat_map(|list| list.as_bytes().chunks(DIGITS));
        Self(hashes.map(|hash| String::from_utf8_lossy(hash).into_owned()).collect())
    }

    /// The set as one tag's value.
    pub fn encode(&self) -> String {
        tag_value(self.0.iter().cloned())
    }

    /// The set as the values of as many tags as it needs, with at most `per_tag` names in each.
    pub fn encode_in_chunks(&self, per_tag: usize) -> Vec<String> {
        let hashes: Vec<String> = self.0.iter().cloned().collect();
        hashes.chunks(per_tag).map(|chunk| tag_value(chunk.iter().cloned())).collect()
    }

    /// One-word names as one tag's value, in their own order. A stack's record is written this way.
    pub fn encode_in_order<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
        tag_value(names.into_iter().map(|name| digest([name], DIGITS)))
    }

    /// Whether it has this name.
    pub fn contains(&self, name: &[&str]) -> bool {
        self.0.contains(&digest(name, DIGITS))
    }

    /// Adds a name.
    pub fn insert(&mut self, name: &[&str]) {
        self.0.insert(digest(name, DIGITS));
    }

    /// The names that either has.
    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    /// The names that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }
}

fn tag_value(hashes: impl Iterator<Item = String>) -> String {
    std::iter::once(VERSION.to_owned()).chain(hashes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set<const DIGITS: usize>(names: &[&[&str]]) -> AppliedSet<DIGITS> {
        let mut set = AppliedSet::default();
        names.iter().for_each(|name| set.insert(name));
        set
    }

    #[test]
    fn an_eks_object_has_its_hashes_sorted_in_one_tag() {
        let fields = set::<5>(&[&["username"], &["tags.team"], &["groups"]]);
        assert_eq!(fields.encode(), "v1:3f773a3786fad7a");
        assert_eq!(AppliedSet::decode([&fields.encode()]), fields);
        assert_eq!(AppliedSet::<5>::default().encode(), "v1:");
    }

    #[test]
    fn a_stack_has_its_hashes_in_the_order_of_its_keys() {
        let keys = ["cost", "env", "team"].map(String::from);
        let value = AppliedSet::<5>::encode_in_order(&keys);
        assert_eq!(value, "v1:5cc99e06c1814f3");
        assert_eq!(AppliedSet::decode([&value]), set::<5>(&[&["cost"], &["env"], &["team"]]));
    }

    #[test]
    fn an_auto_scaling_group_has_its_hashes_in_several_tags() {
        let claims = set::<8>(&[&["field", "cooldown"], &["tag", "team"], &["hook", "drain"]]);
        let values = claims.encode_in_chunks(2);
        assert_eq!(values, ["v1:07ed8f1d4fe7b5a8", "v1:c8e05ab8"]);
        assert_eq!(AppliedSet::decode(&values), claims);
        assert!(AppliedSet::<8>::default().encode_in_chunks(2).is_empty());
    }

    #[test]
    fn another_version_names_nothing() {
        let value = set::<5>(&[&["groups"]]).encode().replace("v1:", "v2:");
        assert!(!AppliedSet::<5>::decode([&value]).contains(&["groups"]));
    }
}
