//! Which fields keelctl set on an object that no template holds.

use std::collections::BTreeMap;

use keelctl_plan::AppliedSet;
use keelctl_stack::Tags;

use crate::values::filled;

/// Holds the names of the fields that keelctl set.
const TAG: &str = "keelctl/applied";
/// The same, while an edit is under way, of the fields that it gives their first value. So a run
/// that is cut short leaves no value that a later one takes for someone else's.
const INTENT: &str = "keelctl/applying";

type FieldNames = AppliedSet<5>;

/// Merges what the files want with what is live. A field that they drop goes only if we set it.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    before: FieldNames,
    after: FieldNames,
    /// Those of `after` that have no live value.
    claimed: FieldNames,
    /// The fields that keep a value which someone else gave them.
    pub kept: Vec<&'static str>,
}

impl Marks {
    pub const INTENT: &str = INTENT;

    pub fn read(tags: &Tags) -> Self {
        Self {
            before: FieldNames::decode(tags.get(TAG).into_iter().chain(tags.get(INTENT))),
            ..Self::default()
        }
    }

    /// Whether an edit of the object began, and did not get as far as recording its end.
    pub fn are_unfinished(tags: &Tags) -> bool {
        tags.contains_key(INTENT)
    }

    /// The tag to write before an edit that changes which fields are ours.
    pub fn intent(&self, live: &Tags) -> Option<Tags> {
        let recorded = FieldNames::decode(live.get(TAG));
        let claimed = FieldNames::decode(live.get(INTENT)).union(&self.claimed).without(&recorded);
        (recorded != self.after).then(|| Tags::from([(INTENT.to_owned(), claimed.encode())]))
    }

    /// The marks that would be read after the choices made so far were applied.
    pub fn applied(self) -> Self {
        Self { before: self.after, ..Self::default() }
    }

    pub fn are_on(tags: &Tags) -> bool {
        tags.contains_key(TAG) || Self::are_unfinished(tags)
    }

    pub fn was_set(&self, field: &str) -> bool {
        self.before.contains(&[field])
    }

    fn set(&mut self, field: &str, is_new: bool) {
        self.after.insert(&[field]);
        if is_new {
            self.claimed.insert(&[field]);
        }
    }

    /// The value that a field is to have: the files', or else a live one that someone else set.
    pub fn choose<T>(
        &mut self,
        field: &'static str,
        wanted: Option<T>,
        live: Option<T>,
    ) -> Option<T> {
        if wanted.is_some() {
            self.set(field, live.is_none());
            return wanted;
        }
        let kept = live.filter(|_| !self.was_set(field));
        self.kept.extend(kept.is_some().then_some(field));
        kept
    }

    /// Records that the files set these entries of `field`, of which `live` have a value already.
    pub fn claim<K: AsRef<str>>(
        &mut self,
        field: &str,
        keys: impl IntoIterator<Item = K>,
        live: impl Fn(&str) -> bool,
    ) {
        for key in keys {
            self.set(&format!("{field}.{}", key.as_ref()), !live(key.as_ref()));
        }
    }

    /// Whether keelctl set this entry of `field`.
    pub fn had(&self, field: &str, key: &str) -> bool {
        self.was_set(&format!("{field}.{key}"))
    }

    /// Chooses each entry of a map by itself.
    pub fn choose_each<V: Clone>(
        &mut self,
        field: &str,
        wanted: &BTreeMap<String, V>,
        live: &BTreeMap<String, V>,
    ) -> BTreeMap<String, V> {
        self.claim(field, wanted.keys(), |key| live.contains_key(key));
        let kept = live.iter().filter(|(key, _)| !self.had(field, key));
        kept.chain(wanted).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// All the object's tags, with the one that records the choices. It comes after the others.
    pub fn tags(&mut self, wanted: Option<&Tags>, live: &Tags) -> Tags {
        let mut tags = self.choose_each("tags", wanted.unwrap_or(&Tags::new()), live);
        tags.retain(|key, _| !key.starts_with("aws:") && key != INTENT);
        tags.insert(TAG.to_owned(), self.after.encode());
        tags
    }
}

/// The tags that a plan shows, which are not AWS's or the tools' own.
pub fn users_tags(tags: &Tags) -> impl Iterator<Item = (&String, &String)> {
    tags.iter().filter(|(key, _)| !key.starts_with("aws:") && !crate::names::tag::is_reserved(key))
}

/// Those of a thing's tags that are not AWS's or a tool's.
pub fn users_own(tags: &Tags) -> Option<Tags> {
    filled(users_tags(tags).map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// The note on a change that has only a record to put right.
pub const UNFINISHED: &str = "an edit was cut short, and its record is put right";

/// The note on a change that takes a thing over.
pub const ADOPTED: &str = "it is adopted, and gets our tags";

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tags(keys: &'static str) -> impl Strategy<Value = Tags> {
        prop::collection::btree_map(keys, "[xy]", 0..4)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn ours_follow_the_file_and_others_stay(first in tags("[abc]"), second in tags("[abc]"), theirs in tags("[pq]")) {
            let apply = |wanted: &Tags, live: &Tags| Marks::read(live).tags(Some(wanted), live);
            let live = apply(&second, &apply(&first, &theirs));
            let shown: Tags = users_tags(&live).map(|(k, v)| (k.clone(), v.clone())).collect();
            prop_assert_eq!(shown, theirs.into_iter().chain(second.clone()).collect::<Tags>());
            prop_assert_eq!(apply(&second, &live), live);
        }
    }
}
