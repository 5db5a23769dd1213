//! Each region's handle on CloudFormation.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use keelctl_aws::{Aws, Connection};
use tokio::sync::Notify;

use crate::watch::Watcher;

/// The stacks of one region. Clones share one watcher.
#[derive(Clone)]
pub struct Stacks {
    pub(crate) aws: Aws,
    pub(crate) watcher: Watcher,
    pub(crate) has_previewed: Arc<AtomicBool>,
    pub(crate) following: Option<Arc<Following>>,
}

/// A caller's say in how an operation is followed.
#[derive(Debug)]
pub struct Following {
    /// The pause between polls, instead of the watcher's own pace. Its budget still holds.
    pub pause: Duration,
    /// Told when the request is sent, and all that is left is to wait.
    pub began: Notify,
}

impl Stacks {
    /// The same stacks, with operations followed in this way.
    pub fn following(&self, following: Arc<Following>) -> Self {
        Self { following: Some(following), ..self.clone() }
    }
    /// The region's clients.
    pub fn aws(&self) -> &Aws {
        &self.aws
    }
}

/// Hands out one [`Stacks`] for each region.
pub struct Regions {
    connection: Connection,
    regions: Mutex<HashMap<String, Stacks>>,
}

impl Regions {
    /// Regions reached through `connection`.
    pub fn new(connection: Connection) -> Self {
        Self { connection, regions: Mutex::default() }
    }

    /// The way to AWS.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Whether planning has asked for a change set, so that cutting it off could leave one behind.
    pub fn have_previewed(&self) -> bool {
        let regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
        regions.values().any(|stacks| stacks.has_previewed.load(Ordering::Relaxed))
    }

    /// The stacks of `region`.
    pub async fn get(&self, region: &str) -> Stacks {
        let aws = self.connection.region(region).await;
        let mut regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
        let stacks = regions.entry(region.to_owned());
        stacks
            .or_insert_with(|| Stacks {
                watcher: Watcher::spawn(aws.clone()),
                has_previewed: Arc::default(),
                following: None,
                aws,
            })
            .clone()
    }
}
