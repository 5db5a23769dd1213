//! What all objects' tasks have in common.

use std::sync::Arc;
use std::time::Duration;

use keelctl_aws::Connection;
use keelctl_plan::Failure;
use keelctl_plan::with_causes;
use keelctl_session::Session;
use keelctl_stack::fields::SourceKind;
use keelctl_stack::{Regions, Stacks};
use tokio::sync::Semaphore;

use crate::Settings;
use crate::api::StackObject;
use crate::artifact::{Artifacts, Downloader};
use crate::cache::Cache;
use crate::creations::Creations;
use crate::events::Events;
use crate::kubernetes::Kubernetes;
use crate::metrics::Metrics;
use crate::policy::Destination;
use crate::source::{Source, SourceApi};

pub(crate) const SOURCE_KINDS: [SourceKind; 3] =
    [SourceKind::GitRepository, SourceKind::Bucket, SourceKind::OciRepository];

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// The namespace that the controller runs in.
    pub(crate) namespace: String,
    /// The pod's name.
    pub(crate) instance: String,
    pub(crate) kubernetes: Kubernetes,
    pub(crate) objects: Cache<StackObject>,
    sources: [Cache<Source>; 3],
    pub(crate) artifacts: Artifacts,
    regions: Regions,
    pub(crate) creations: Creations,
    pub(crate) events: Events,
    pub(crate) metrics: Metrics,
    workers: [Arc<Semaphore>; 3],
}

/// Each has workers of its own, so that one edit does not queue behind a thousand checks.
#[derive(Clone, Copy)]
pub(crate) enum Queue {
    Changed,
    Routine,
    Drift,
}

impl Shared {
    /// A session in the account and region of `place`. All objects there share its clients.
    pub(crate) fn session(&self, destination: &Destination) -> Session {
        let bucket = self.settings.template_bucket.as_ref();
        let settings = keelctl_kind::Settings {
            region: Some(destination.region.clone()),
            cloudformation_role: self.settings.cloudformation_role.clone(),
            template_bucket: bucket.map(|name| name.replace("{region}", &destination.region)),
            ..Default::default()
        };
        let assumed = destination.assumed_role.as_ref().map(|role| self.regions.assuming(role));
        Session { settings, regions: assumed.unwrap_or_else(|| self.regions.clone()) }
    }

    pub(crate) async fn stacks(&self, destination: &Destination) -> Stacks {
        self.session(destination).regions.get(&destination.region).await
    }

    pub(crate) async fn new(settings: Settings, connection: Connection) -> Result<Self, Failure> {
        let flux = settings.events_url.as_deref().map(|text| {
            let url = reqwest::Url::parse(text).ok().filter(|url| url.scheme().starts_with("http"));
            url.ok_or_else(|| Failure::new("--events-addr is not an HTTP URL"))
        });
        let flux = flux.transpose()?;
        // This installs the TLS provider that reqwest then finds.
        let kubernetes = Kubernetes::connect(settings.kubeconfig.as_deref()).await?;
        let http = reqwest::Client::builder()
            .user_agent(concat!("keelctl/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(60))
            .build()
            .map_err(|error| Failure::new(format!("no HTTP client: {}", with_causes(&error))))?;

        let namespace = settings.namespace.as_deref();
        let namespace = namespace.unwrap_or(kubernetes.client.default_namespace()).to_owned();
        let scope = (!settings.watches_all_namespaces).then(|| namespace.clone());
        let instance = std::env::var("HOSTNAME").unwrap_or_else(|_| "keelctl".to_owned());
        let metrics = Metrics::new();
        let downloader = Downloader::new(http.clone(), &settings, metrics.downloads.clone());
        Ok(Self {
            objects: Cache::new(kubernetes.clone(), ((), None), scope.clone()),
            sources: SOURCE_KINDS.map(|kind| {
                Cache::new(kubernetes.clone(), SourceApi::versions(kind), scope.clone())
            }),
            artifacts: Artifacts::new(downloader),
            regions: Regions::new(connection),
            creations: Creations::default(),
            events: Events::start(
                instance.clone(),
                kubernetes.clone(),
                flux.map(|url| (http, url)),
            ),
            workers: [(); 3].map(|()| Arc::new(Semaphore::new(settings.concurrency.into()))),
            metrics,
            kubernetes,
            namespace,
            instance,
            settings,
        })
    }

    pub(crate) fn sources(&self, kind: SourceKind) -> &Cache<Source> {
        let [git, bucket, oci] = &self.sources;
        match kind {
            SourceKind::GitRepository => git,
            SourceKind::Bucket => bucket,
            SourceKind::OciRepository => oci,
        }
    }

    pub(crate) fn workers(&self, queue: Queue) -> Arc<Semaphore> {
        self.workers[queue as usize].clone()
    }
}
