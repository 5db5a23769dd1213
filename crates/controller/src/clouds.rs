//! The ways to AWS, and the stacks that are being made through them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use keelctl_aws::Connection;
use keelctl_stack::{Regions, Stacks};

use crate::api::Key;
use crate::policy::Place;

pub(crate) struct Clouds {
    connection: Connection,
    /// By assumed role. All stacks of a role and region share clients, a budget and a watcher.
    regions: Mutex<HashMap<Option<String>, Arc<Regions>>>,
    creations: Mutex<HashMap<(Place, String), Weak<Key>>>,
}

/// The sole right to create one stack, for as long as this is kept.
pub(crate) type Creation = Arc<Key>;

impl Clouds {
    pub(crate) fn new(connection: Connection) -> Self {
        Self { connection, regions: Mutex::default(), creations: Mutex::default() }
    }

    pub(crate) fn regions(&self, place: &Place) -> Arc<Regions> {
        let mut regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
        let connect = |role: &Option<String>| {
            Arc::new(Regions::new(self.connection.assuming(role.as_deref())))
        };
        regions.entry(place.assumed_role.clone()).or_insert_with_key(connect).clone()
    }

    pub(crate) async fn stacks(&self, place: &Place) -> Stacks {
        self.regions(place).get(&place.region).await
    }

    /// A stack has no tags to name its owner until its creation is under way. CloudFormation lets only
    /// one creation through in any case; this keeps two objects from undoing each other's change sets.
    /// The error is the object that came first.
    pub(crate) fn reserve(&self, place: &Place, stack: &str, key: &Key) -> Result<Creation, Key> {
        let mut creations = self.creations.lock().unwrap_or_else(PoisonError::into_inner);
        creations.retain(|_, holder| holder.strong_count() > 0);
        let entry = creations.entry((place.clone(), stack.to_owned()));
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
