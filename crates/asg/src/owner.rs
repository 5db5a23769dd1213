//! Whose a group is, and which of its settings the file set.
//!
//! Both are kept in the group's own tags. The record of what the file set is how a setting that was
//! dropped from the file, and so is removed, is told from one that someone else added, and so
//! stays.

use std::collections::BTreeMap;

use keelctl_plan::{Address, AppliedSet, Refusal};

use crate::{LiveGroup, Tag};

const PREFIX: &str = "keelctl/";
/// On every group that keelctl made or adopted: the version of this set of tags.
const FORMAT: &str = "keelctl/format";
const VERSION: &str = "1";
/// With a number after it: some of the [`Record`].
const RECORD: &str = "keelctl/applied-";
/// So many fit in a tag's value.
const HASHES_PER_TAG: usize = 31;

pub fn is_reserved(key: &str) -> bool {
    [PREFIX, "aws:"].iter().any(|prefix| key.to_lowercase().starts_with(prefix))
}

/// Something that the file set, and that so goes when the file drops it.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    Field(&'static str),
    Tag(&'a str),
    Balancer(&'a str),
    TargetGroup(&'a str),
    Hook(&'a str),
}

impl<'a> Claim<'a> {
    fn name(self) -> [&'a str; 2] {
        match self {
            Claim::Field(name) => ["field", name],
            Claim::Tag(key) => ["tag", key],
            Claim::Balancer(name) => ["loadBalancer", name],
            Claim::TargetGroup(arn) => ["targetGroup", arn],
            Claim::Hook(name) => ["hook", name],
        }
    }
}

/// The claims on one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(AppliedSet<8>);

impl Record {
    pub fn of(tags: &BTreeMap<String, Tag>) -> Self {
        let own = tags.iter().filter(|(key, _)| key.starts_with(RECORD));
        Self(AppliedSet::decode(own.map(|(_, tag)| &tag.value)))
    }

    pub fn has(&self, claim: Claim) -> bool {
        self.0.contains(&claim.name())
    }

    pub fn add(&mut self, claim: Claim) {
        self.0.insert(&claim.name());
    }

    pub fn union(&self, other: &Record) -> Record {
        Self(self.0.union(&other.0))
    }

    /// `tags`, marked as ours and holding this record in place of any other.
    pub fn onto(&self, mut tags: BTreeMap<String, Tag>) -> BTreeMap<String, Tag> {
        let own = |value| Tag { value, propagates: false };
        tags.retain(|key, _| !key.starts_with(RECORD));
        tags.insert(FORMAT.to_owned(), own(VERSION.to_owned()));
        for (value, number) in self.0.encode_in_chunks(HASHES_PER_TAG).into_iter().zip(1..) {
            tags.insert(format!("{RECORD}{number}"), own(value));
        }
        tags
    }
}

pub fn is_ours(live: &LiveGroup) -> bool {
    live.settings.tags.contains_key(FORMAT)
}

/// Why the group may not be changed or deleted, if it may not.
pub fn refusal(address: &Address, live: &LiveGroup, adopt: bool) -> Option<Refusal> {
    let tag = |key| live.settings.tags.get(key).map(|tag| &tag.value);
    let stack = live.aws_tags.get("aws:cloudformation:stack-name");
    let owners = [
        ("the EKS node group ", tag("eks:nodegroup-name")),
        ("the stack ", stack),
        ("", live.operator.as_ref()),
    ];
    if let Some(owner) =
        owners.into_iter().find_map(|(what, name)| Some(format!("{what}{}", name?)))
    {
        let reason = format!("it belongs to {owner}");
        return Some(Refusal::new(
            address,
            reason,
            "Change it there, or give this group another name.",
        ));
    }
    match tag(FORMAT).map(String::as_str) {
        Some(VERSION) => None,
        Some(other) => Some(Refusal::new(
            address,
            format!("its tag {FORMAT}={other} is of a format that this keelctl does not know"),
            "Use a newer keelctl.",
        )),
        None if adopt => None,
        None => Some(Refusal::new(
            address,
            "a group of this name exists, without keelctl's tags",
            "If it is yours, take it over with `keelctl apply --adopt`.",
        )),
    }
}
