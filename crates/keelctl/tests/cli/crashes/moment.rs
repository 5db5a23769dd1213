//! Naming one call of a run, so that it can be found in another run of the same job.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Value, json};

use super::state::without_chance;

/// A call's action and target, with `*` for what differs from run to run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub action: String,
    target: String,
}

impl Call {
    pub fn of(logged: &Value) -> Self {
        let part = |key: &str| without_chance(logged[key].as_str().unwrap());
        Self { action: part("action"), target: part("target") }
    }

    pub fn is_of_lease(&self) -> bool {
        self.action.contains("/leases")
    }
}

#[derive(Clone)]
pub struct Moment {
    call: Call,
    /// How many such calls came before it.
    skip: usize,
}

impl Moment {
    pub fn fault(&self, effect: &str) -> Value {
        let Call { action, target } = &self.call;
        json!({"kind": "call", "action": action, "target": target, "skip": self.skip, "times": 1, "effect": effect})
    }

    /// Whether a run with this log has got so far.
    pub fn has_passed(&self, log: &[Value]) -> bool {
        log.iter().filter(|it| Call::of(it) == self.call).count() > self.skip
    }

    /// A run's writes and reads. What is only repeated while waiting counts once: a read until the
    /// next write, and the Lease's renewal.
    pub fn all_in(log: &[Value]) -> (Vec<Self>, Vec<Self>) {
        let (mut writes, mut reads) = (Vec::new(), Vec::new());
        let (mut counts, mut read_since_write) = (BTreeMap::new(), BTreeSet::new());
        for logged in log {
            let call = Call::of(logged);
            let count = counts.entry(call.clone()).or_insert(0);
            let moment = Self { call: call.clone(), skip: std::mem::replace(count, *count + 1) };
            if call.is_of_lease() && moment.skip > 0 {
                continue;
            }
            if logged["write"] == true {
                read_since_write.retain(Call::is_poll);
                writes.push(moment);
            } else if read_since_write.insert(call) {
                reads.push(moment);
            }
        }
        (writes, reads)
    }
}

impl Call {
    /// The watcher's calls go on whatever else is written.
    fn is_poll(&self) -> bool {
        ["ListStacks", "DescribeChangeSet"].contains(&self.action.as_str())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} #{}", self.call.action, self.call.target, self.skip + 1)
    }
}
