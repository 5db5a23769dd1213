//! Watches: the changes since a revision, as lines of JSON.

use serde_json::{Value, json};

use super::Store;
use super::selector::Selector;
use super::status::status;

pub struct Watch {
    pub(super) resource: &'static str,
    pub(super) selector: Selector,
    /// The last revision that the client knows. Without one it first gets all that exists.
    pub(super) seen: Option<u64>,
    pub timeout_seconds: Option<u64>,
    pub is_over: bool,
}

impl Watch {
    /// The events that the client has yet to get.
    pub fn news(&mut self, store: &Store) -> String {
        let line = |kind, object: &Value| format!("{}\n", json!({"type": kind, "object": object}));
        let Some(seen) = self.seen.replace(store.revision) else {
            let all = store.all(self.resource).filter(|object| self.selector.selects(object));
            return all.map(|object| line("ADDED", object)).collect();
        };
        if seen < store.revision - store.events.len() as u64 {
            self.is_over = true;
            let message = format!("too old resource version: {seen} ({})", store.revision);
            return line("ERROR", &status(410, "Expired", &message));
        }
        let since = store.events.partition_point(|event| event.revision <= seen);
        let events = store.events.range(since..).filter(|event| event.resource == self.resource);
        let lines = events.filter_map(|event| {
            let was = event.before.as_ref().is_some_and(|object| self.selector.selects(object));
            let kind = match (was, !event.is_deletion && self.selector.selects(&event.after)) {
                (false, false) => return None,
                (false, true) => "ADDED",
                (true, true) => "MODIFIED",
                (true, false) => "DELETED",
            };
            Some(line(kind, &event.after))
        });
        lines.collect()
    }
}
