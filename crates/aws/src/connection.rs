//! Credentials and endpoints, shared by all regions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_async::time::SharedTimeSource;
use keelctl_plan::Failure;
use tokio::sync::OnceCell;

use crate::Aws;
use crate::budget::{ATTEMPTS, LONGEST_BACKOFF};

/// How to reach AWS. Whatever is not set here comes from the SDK's own settings.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// A profile of the shared AWS configuration.
    pub profile: Option<String>,
    /// The region for things that name none.
    pub region: Option<String>,
    /// The one URL of all services.
    pub endpoint: Option<String>,
}

/// A way to AWS. Nothing is loaded until a region is asked for.
pub struct Connection {
    settings: Settings,
    /// Set when the environment must play no part.
    isolated: Option<SdkConfig>,
    /// Whether the profile's credentials win over keys in the environment.
    is_profile_first: bool,
    /// The roles that the credentials are traded for, one after the other.
    roles: Vec<String>,
    regions: Mutex<HashMap<String, Arc<OnceCell<Aws>>>>,
}

impl Connection {
    /// Uses the SDK's settings: profiles, SSO, `AWS_REGION`, `AWS_ENDPOINT_URL` and the rest.
    pub fn new(settings: Settings) -> Self {
        let (roles, regions) = Default::default();
        Self { settings, isolated: None, is_profile_first: false, roles, regions }
    }

    /// Uses one plain-HTTP endpoint and fixed keys, and reads no setting, credential or proxy.
    pub fn isolated(region: String, endpoint: &str, access_key: &str, secret_key: &str) -> Self {
        let credentials = Credentials::new(access_key, secret_key, None, None, "keelctl");
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(endpoint)
            .time_source(SharedTimeSource::default())
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .build();
        let settings = Settings { region: Some(region), ..Settings::default() };
        Self { isolated: Some(config), ..Self::new(settings) }
    }

    /// A connection with the same settings and clients of its own, which assumes `role` if given.
    pub fn assuming(&self, role: Option<&str>) -> Self {
        let roles = self.roles.iter().cloned().chain(role.map(str::to_owned)).collect();
        let (isolated, is_profile_first) = (self.isolated.clone(), self.is_profile_first);
        Self { isolated, is_profile_first, roles, ..Self::new(self.settings.clone()) }
    }

    /// A connection with the credentials of `profile`, whatever keys the environment has.
    pub fn with_profile(&self, profile: &str) -> Self {
        let settings = Settings { profile: Some(profile.to_owned()), ..self.settings.clone() };
        Self { isolated: self.isolated.clone(), is_profile_first: true, ..Self::new(settings) }
    }

    /// The region for things that name none.
    pub async fn default_region(&self) -> Result<String, Failure> {
        if let Some(region) = &self.settings.region {
            return Ok(region.clone());
        }
        let mut chain = aws_config::default_provider::region::Builder::default();
        if let Some(profile) = &self.settings.profile {
            chain = chain.profile_name(profile);
        }
        chain.build().region().await.map(|region| region.to_string()).ok_or_else(|| {
            Failure::new("no AWS region is set")
                .hint("Pass --region, or set AWS_REGION or a region in the AWS profile.")
        })
    }

    /// The clients for `region`, made once.
    pub async fn region(&self, region: &str) -> Aws {
        let cell = {
            let mut regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
            regions.entry(region.to_owned()).or_default().clone()
        };
        cell.get_or_init(|| async { Aws::new(region, self.load(region).await) }).await.clone()
    }

    async fn load(&self, region: &str) -> SdkConfig {
        let region = Region::new(region.to_owned());
        let loaded = match &self.isolated {
            Some(config) => config.to_builder().region(region).build(),
            None => {
                let mut loader =
                    aws_config::defaults(BehaviorVersion::latest()).region(region.clone());
                if let Some(profile) = &self.settings.profile {
                    loader = loader.profile_name(profile);
                    if self.is_profile_first {
                        let own = ProfileFileCredentialsProvider::builder()
                            .configure(&ProviderConfig::default().with_region(Some(region)));
                        loader = loader.credentials_provider(own.profile_name(profile).build());
                    }
                }
                if let Some(endpoint) = &self.settings.endpoint {
                    loader = loader.endpoint_url(endpoint);
                }
                loader.load().await
            }
        };
        let mut retry = loaded.retry_config().cloned().unwrap_or_else(RetryConfig::standard);
        if retry.max_attempts() == RetryConfig::standard().max_attempts() {
            retry = retry.with_max_attempts(ATTEMPTS);
        }
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(10))
            .operation_attempt_timeout(Duration::from_secs(60));
        let mut config = loaded
            .into_builder()
            .retry_config(
                retry
                    .with_initial_backoff(Duration::from_millis(100))
                    .with_max_backoff(LONGEST_BACKOFF),
            )
            .timeout_config(timeouts.build());
        config.set_app_name(AppName::new(concat!("keelctl-", env!("CARGO_PKG_VERSION"))).ok());
        let mut config = config.build();
        for role in &self.roles {
            // The SDK renews the role's keys before they expire.
            let provider =
                AssumeRoleProvider::builder(role).session_name("keelctl").configure(&config);
            let provider = SharedCredentialsProvider::new(provider.build().await);
            config = config.into_builder().credentials_provider(provider).build();
        }
        config
    }
}
