//! The settings and clients that runs share.

use keelctl_aws::Connection;
use keelctl_kind::Settings;
use keelctl_stack::{NamedStack, Regions};

use crate::engines::{Engines, Scope};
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

    /// The engines for one run. It asks for the default region only if something needs it.
    pub(crate) async fn engines<'a>(
        &self,
        manifests: &'a Manifests,
        named: Option<NamedStack>,
    ) -> Result<Engines<'a>, Error> {
        let mut scope =
            Scope { regions: self.regions.clone(), settings: self.settings.clone(), named };
        if scope.named.is_some() || manifests.needs_default_region() {
            scope.settings.region = Some(self.default_region().await?);
        }
        let all = manifests.kinds.iter().map(|kind| kind.engine(scope.clone())).collect();
        Ok(Engines { scope, all })
    }
}
