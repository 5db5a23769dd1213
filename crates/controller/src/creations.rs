//! The stacks that are being created, so that two objects do not create the same one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::api::Key;
use crate::policy::Destination;

#[derive(Default)]
pub(crate) struct Creations(Mutex<HashMap<(Destination, String), Weak<Key>>>);

/// The sole right to create one stack, for as long as this is kept.
pub(crate) type Creation = Arc<Key>;

impl Creations {
    /// A stack has no tags to name its owner until its creation is under way. CloudFormation lets only
    /// one creation through in any case; this keeps two objects from undoing each other's change sets.
    /// The error is the object that came first.
    pub(crate) fn reserve(
        &self,
        destination: &Destination,
        stack: &str,
        key: &Key,
    ) -> Result<Creation, Key> {
        let mut creations = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        creations.retain(|_, holder| holder.strong_count() > 0);
        let entry = creations.entry((destination.clone(), stack.to_owned()));
        if let Entry::Occupied(taken) = &entry
            && let Some(other) = taken.get().upgrade()
        {
            return Err(Key::clone(&other));
        }
        let creation = Arc::new(key.clone());
        entry.insert_entry(Arc::downgrade(&creation));
        Ok(creation)
    }
}
