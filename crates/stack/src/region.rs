//! Each region's handle on CloudFormation.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use keelctl_aws::{Aws, Connection};

use crate::watch::Watcher;

/// The stacks of one region. Clones share one watcher.
#[derive(Clone)]
pub struct Stacks {
    pub(crate) aws: Aws,
    pub(crate) watcher: Watcher,
    pub(crate) has_previewed: Arc<AtomicBool>,
}

impl Stacks {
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
                aws,
            })
            .clone()
    }
}
