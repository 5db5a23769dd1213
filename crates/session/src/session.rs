//! The settings and clients that runs share.

use keelctl_aws::Connection;
use keelctl_kind::Settings;
use keelctl_stack::Regions;

use crate::accounts::Accounts;
use crate::engines::Goal;
use crate::{Error, Manifests};

/// Clients, call budgets and watchers, shared by all calls. It needs a Tokio runtime.
pub struct Session {
    #[doc(hidden)]
    pub settings: Settings,
    #[doc(hidden)]
    pub regions: Regions,
}

impl Session {
    /// A session. Nothing is read or called until it is used.
    pub fn new(settings: Settings) -> Self {
        let aws = keelctl_aws::Settings {
            profile: settings.profile.clone(),
            region: settings.region.clone(),
            endpoint: settings.endpoint_url.clone(),
        };
        Self { settings, regions: Regions::new(Connection::new(aws)) }
    }

    /// The region of what names none.
    #[doc(hidden)]
    pub async fn default_region(&self) -> Result<String, Error> {
        match &self.settings.region {
            Some(region) => Ok(region.clone()),
            None => Ok(self.regions.connection().default_region().await?),
        }
    }

    /// The accounts of one run.
    pub(crate) async fn accounts(
        &self,
        manifests: &Manifests,
        goal: Option<&Goal>,
    ) -> Result<Accounts, Error> {
        Accounts::open((&self.regions, &self.settings), manifests, goal).await
    }
}
