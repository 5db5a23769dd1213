//! The connection to a garden, and the one place where its errors are classified.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::*;
use keelctl_cluster_spec::{Cluster, Gardener};
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Failure, Pace};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde_json::json;

use crate::shoot::{self, Shoot};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(15);
/// A working day. A garden may grant less.
const ADMIN_ACCESS_SECONDS: u32 = 8 * 3600;

/// Which Shoot, in which garden.
#[derive(Clone, Debug, Default)]
pub struct ShootRef {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Binds a plan to its garden, whatever the kubeconfig says later.
    pub server: String,
    pub namespace: String,
    pub name: String,
}

/// The reply to a request for a kubeconfig.
#[derive(Deserialize)]
struct AdminKubeconfig {
    status: Issued,
}

#[derive(Deserialize)]
struct Issued {
    /// In base64.
    kubeconfig: String,
}

/// A client of a garden, which is the cluster that serves Gardener's API, for one Shoot.
pub struct Garden {
    pub shoot_ref: ShootRef,
    client: kube::Client,
}

impl Garden {
    pub async fn of(cluster: &Cluster, gardener: &Gardener) -> Result<Self, Failure> {
        let path = gardener.kubeconfig.as_ref();
        Self::connect(ShootRef {
            kubeconfig: path.map(|path| cluster.resolve("spec.gardener.kubeconfig", path)),
            context: gardener.context.clone(),
            server: String::new(),
            namespace: (gardener.namespace.clone())
                .unwrap_or_else(|| format!("garden-{}", gardener.project)),
            name: cluster.name().to_owned(),
        })
        .await
    }

    /// Connects to the garden that a plan was made for.
    pub async fn reconnect(shoot_ref: &ShootRef) -> Result<Self, Failure> {
        let garden = Self::connect(shoot_ref.clone()).await?;
        if garden.shoot_ref.server != shoot_ref.server {
            let (planned, now) = (&shoot_ref.server, &garden.shoot_ref.server);
            return Err(Failure::refused(format!(
                "the plan is for the garden at {planned}, but the kubeconfig now names {now}"
            ))
            .hint("Plan again."));
        }
        Ok(garden)
    }

    async fn connect(mut shoot_ref: ShootRef) -> Result<Self, Failure> {
        let unusable = |reason: &dyn Error| {
            // A parser's further lines quote the file, which holds credentials.
            let reason = reason.to_string();
            let reason = reason.lines().next().unwrap_or_default();
            Failure::new(format!("cannot use the garden's kubeconfig: {reason}"))
                .hint("Name it in `spec.gardener.kubeconfig`, or in KUBECONFIG.")
        };
        let file =
            shoot_ref.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let options =
            KubeConfigOptions { context: shoot_ref.context.clone(), ..Default::default() };
        let mut config =
            kube::Config::from_custom_kubeconfig(file.map_err(|e| unusable(&e))?, &options)
                .await
                .map_err(|error| unusable(&error))?;
        config.connect_timeout = Some(CALL_TIMEOUT);
        config.read_timeout = Some(CALL_TIMEOUT);
        // kubectl never sends loopback traffic to a proxy either.
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        shoot_ref.server = config.cluster_url.to_string();
        let client = kube::Client::try_from(config).map_err(|error| unusable(&error))?;
        Ok(Self { shoot_ref, client })
    }

    /// The name of the Shoot.
    pub fn name(&self) -> &str {
        &self.shoot_ref.name
    }

    pub fn shoots(&self) -> Api<DynamicObject> {
        let kind = GroupVersionKind::gvk(shoot::GROUP, shoot::VERSION, "Shoot");
        Api::namespaced_with(
            self.client.clone(),
            &self.shoot_ref.namespace,
            &ApiResource::from_gvk(&kind),
        )
    }

    /// The Shoot, or `None` if the garden says that this very Shoot does not exist.
    pub async fn shoot(&self) -> Result<Option<Shoot>, Failure> {
        let (shoots, name) = (self.shoots(), self.name());
        match with_retries(|| shoots.get(name)).await {
            Ok(object) => serde_json::from_value(json!(object)).map(Some).map_err(|error| {
                Failure::new(format!("cannot make sense of Shoot {name}: {error}"))
            }),
            Err(error) if is_missing(&error, name) => self.check_project().await.map(|()| None),
            Err(error) => Err(self.failure("read", &error)),
        }
    }

    /// A Shoot is "not found" in a project that does not exist, too.
    async fn check_project(&self) -> Result<(), Failure> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Namespace"));
        let namespaces: Api<DynamicObject> = Api::all_with(self.client.clone(), &kind);
        match with_retries(|| namespaces.get(&self.shoot_ref.namespace)).await {
            // One who may read Shoots there but not the namespace has a role in it, so it exists.
            Err(error) if code(&error) != Some(403) => Err(self.failure("look for", &error)),
            _ => Ok(()),
        }
    }

    /// A short-lived administrator's access to the Shoot.
    pub async fn admin_kubeconfig(&self) -> Result<Entry, Failure> {
        let request = json!({
            "apiVersion": "authentication.gardener.cloud/v1alpha1",
            "kind": "AdminKubeconfigRequest",
            "spec": {"expirationSeconds": ADMIN_ACCESS_SECONDS},
        });
        let (shoots, params) = (self.shoots(), PostParams::default());
        let reply: AdminKubeconfig = with_retries(|| {
            shoots.create_subresource("adminkubeconfig", self.name(), &params, &request)
        })
        .await
        .map_err(|error| self.failure("get a kubeconfig for", &error))?;
        let name = format!("{}--{}", self.shoot_ref.namespace, self.name());
        let bytes = BASE64_STANDARD.decode(reply.status.kubeconfig).ok();
        bytes.and_then(|it| Entry::from_kubeconfig(&name, str::from_utf8(&it).ok()?)).ok_or_else(
            || Failure::new("Gardener's reply holds no kubeconfig that keelctl can read"),
        )
    }

    pub fn failure(&self, verb: &str, error: &kube::Error) -> Failure {
        let ShootRef { server, namespace, name, .. } = &self.shoot_ref;
        let reason = match error {
            kube::Error::Api(status) => status.message.trim().to_owned(),
            other => keelctl_plan::root_cause(other),
        };
        Failure::new(format!("cannot {verb} Shoot {namespace}/{name} at {server}: {reason}")).hint(
            match code(error) {
                Some(401) => "Renew the credentials in the garden's kubeconfig.",
                Some(403) => "Check your role in the project, and what its CloudProfile allows.",
                Some(404) => "Check the project's name, and that the kubeconfig is the garden's.",
                Some(400 | 422) => "Correct the file.",
                _ => "Run this again once the garden answers.",
            },
        )
    }
}

pub fn code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A server with no Shoot API answers 404 too, but names nothing.
pub fn is_missing(error: &kube::Error, name: &str) -> bool {
    matches!(error, kube::Error::Api(status)
        if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == name))
}

/// Repeats a call that was throttled or got no answer, for about 15 seconds.
pub async fn with_retries<T, F: Future<Output = kube::Result<T>>>(
    call: impl Fn() -> F,
) -> kube::Result<T> {
    let is_passing = |error: &kube::Error| match error {
        kube::Error::Api(status) => status.code == 429 || status.code >= 500,
        other => matches!(other, kube::Error::Service(_) | kube::Error::HyperError(_)),
    };
    Pace::slowing_to(PATIENCE / 4).retry(PATIENCE, is_passing, call).await
}
