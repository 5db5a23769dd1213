//! Calls to the Kubernetes API.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use keelctl_plan::Failure;
use keelctl_plan::with_causes;
use kube::api::{Api, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::NAME;
use crate::api::{FINALIZER, Key, StackObject, Status};

const CONCURRENT_CALLS: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const CONFLICT_RETRIES: usize = 3;

/// A client with a bound on its calls. Clones share it.
#[derive(Clone)]
pub(crate) struct Kubernetes {
    pub(crate) client: Client,
    calls: Arc<Semaphore>,
}

/// The server's own words, without the debug output that kube adds to them.
pub(crate) fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.trim().to_owned(),
        other => with_causes(other),
    }
}

impl Kubernetes {
    pub(crate) async fn connect(kubeconfig: Option<&Path>) -> Result<Self, Failure> {
        let config = async {
            let Some(path) = kubeconfig else { return Ok(Config::infer().await?) };
            let file = Kubeconfig::read_from(path)?;
            Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
        };
        let client = config.await.and_then(|config| Ok(Client::try_from(config)?));
        let client = client.map_err(|error: Box<dyn std::error::Error + Send + Sync>| {
            Failure::new(format!("no way to a Kubernetes API: {}", with_causes(&*error)))
                .hint("Run the controller in a pod, or pass --kubeconfig.")
        })?;
        Ok(Self { client, calls: Arc::new(Semaphore::new(CONCURRENT_CALLS)) })
    }

    pub(crate) async fn call<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> kube::Result<T> {
        let _place = self.calls.acquire().await;
        let reply = tokio::time::timeout(CALL_TIMEOUT, Box::pin(request)).await;
        reply.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
    }

    fn objects(&self, namespace: &str) -> Api<StackObject> {
        Api::namespaced_with(self.client.clone(), namespace, &())
    }

    /// `object` as it is now. `None` if it is gone, even if another has its name.
    pub(crate) async fn reread(&self, object: &StackObject) -> kube::Result<Option<StackObject>> {
        let key = Key::of(object);
        let fresh = self.call(self.objects(&key.namespace).get_opt(&key.name)).await?;
        Ok(fresh.filter(|fresh| fresh.metadata.uid == object.metadata.uid))
    }

    /// Replaces the whole status. Fields that the installed CRD lacks are dropped.
    pub(crate) async fn write_status(
        &self,
        object: &StackObject,
        status: &Status,
    ) -> kube::Result<()> {
        let key = Key::of(object);
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": object.metadata.uid},
            // The server drops the nulls.
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<Value>::Json(
            serde_json::from_value(operations).map_err(kube::Error::SerdeError)?,
        );
        let (objects, params) = (self.objects(&key.namespace), params());
        match self.call(objects.patch_status(&key.name, &params, &patch)).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            written => written.map(drop),
        }
    }

    /// Adds or removes our finalizer, and keeps those of others.
    pub(crate) async fn set_finalizer(&self, object: &StackObject, on: bool) -> kube::Result<()> {
        let key = Key::of(object);
        let (objects, params) = (self.objects(&key.namespace), params());
        let (mut known, mut conflicts) = (Some(object.clone()), 0);
        while let Some(object) = known.filter(|object| object.has_finalizer() != on) {
            let others =
                object.finalizers().iter().map(String::as_str).filter(|it| *it != FINALIZER);
            let finalizers: Vec<&str> = others.chain(on.then_some(FINALIZER)).collect();
            let version = &object.metadata.resource_version;
            let patch = Patch::Merge(
                json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}}),
            );
            known = match self.call(objects.patch(&key.name, &params, &patch)).await {
                Err(kube::Error::Api(it)) if it.is_conflict() && conflicts < CONFLICT_RETRIES => {
                    conflicts += 1;
                    self.reread(&object).await?
                }
                Err(kube::Error::Api(it)) if it.is_not_found() => None,
                patched => return patched.map(drop),
            };
        }
        Ok(())
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(NAME.to_owned()), ..PatchParams::default() }
}
