//! The clients, call budget and watcher of each account and region.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use keelctl_aws::{Aws, Connection};
use tokio::sync::Notify;

use crate::change_set_pace::ChangeSetPace;
use crate::watch::Watcher;

/// The stacks of one region. Clones share one watcher.
#[derive(Clone)]
pub struct Stacks {
    pub(crate) aws: Aws,
    pub(crate) watcher: Watcher,
    pub(crate) change_set_pace: ChangeSetPace,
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
    /// The region's clients.
    pub fn aws(&self) -> &Aws {
        &self.aws
    }
}

/// What is reached through one set of credentials.
struct Account {
    connection: Arc<Connection>,
    regions: Mutex<HashMap<String, Stacks>>,
    /// What is reached from here, by a role's ARN or a profile's name.
    others: Mutex<HashMap<String, Arc<Account>>>,
}

impl Account {
    fn new(connection: Connection) -> Arc<Self> {
        let (regions, others) = Default::default();
        Arc::new(Self { connection: Arc::new(connection), regions, others })
    }
}

/// Hands out one [`Stacks`] for each region of an account. Clones share them.
#[derive(Clone)]
pub struct Regions {
    account: Arc<Account>,
    following: Option<Arc<Following>>,
}

impl Regions {
    /// The regions of the account that `connection` reaches.
    pub fn new(connection: Connection) -> Self {
        Self { account: Account::new(connection), following: None }
    }

    /// The regions that `role` reaches. All who assume it share their clients, budgets and watchers.
    pub fn assuming(&self, role: &str) -> Self {
        self.other(role, || self.connection().assuming(Some(role)))
    }

    /// The regions that a profile of the shared AWS configuration reaches, shared in the same way.
    pub fn with_profile(&self, profile: &str) -> Self {
        self.other(profile, || self.connection().with_profile(profile))
    }

    fn other(&self, name: &str, connect: impl FnOnce() -> Connection) -> Self {
        let mut others = self.account.others.lock().unwrap_or_else(PoisonError::into_inner);
        let account = others.entry(name.to_owned()).or_insert_with(|| Account::new(connect()));
        Self { account: account.clone(), ..self.clone() }
    }

    /// The same regions, with operations followed in this way.
    pub fn following(self, following: Arc<Following>) -> Self {
        Self { following: Some(following), ..self }
    }

    /// The way to AWS.
    pub fn connection(&self) -> &Arc<Connection> {
        &self.account.connection
    }

    /// Whether planning has asked for a change set, so that cutting it off could leave one behind.
    pub fn have_previewed(&self) -> bool {
        let regions = self.account.regions.lock().unwrap_or_else(PoisonError::into_inner);
        regions.values().any(|stacks| stacks.has_previewed.load(Ordering::Relaxed))
    }

    /// The stacks of `region`.
    pub async fn get(&self, region: &str) -> Stacks {
        let aws = self.connection().region(region).await;
        let mut regions = self.account.regions.lock().unwrap_or_else(PoisonError::into_inner);
        let stacks = regions.entry(region.to_owned()).or_insert_with(|| Stacks {
            watcher: Watcher::spawn(aws.clone()),
            change_set_pace: ChangeSetPace::default(),
            has_previewed: Arc::default(),
            following: None,
            aws,
        });
        Stacks { following: self.following.clone(), ..stacks.clone() }
    }
}
