//! A copy in memory of the objects of one kind, kept up by a watch.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, PoisonError, RwLock};

use futures::StreamExt;
use keelctl_plan::with_causes;
use kube::api::ListParams;
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::Error::{InitialListFailed, WatchStartFailed};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, watcher as watch_kind};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::api::Key;
use crate::kubernetes::Kubernetes;

/// A second copy of the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Unlike kube's reflector, it tells what an object was before a change, and which objects went while
/// the watch was down.
pub(crate) struct Cache<K: Resource> {
    kubernetes: Kubernetes,
    kind: K::DynamicType,
    /// The kind at an older version, for a cluster that does not serve `kind`.
    older: Option<K::DynamicType>,
    namespace: Option<String>,
    objects: RwLock<HashMap<Key, Arc<K>>>,
    /// Whether it has had a whole listing. Unset until the first attempt ends.
    is_filled: watch::Sender<Option<bool>>,
}

impl<K> Cache<K>
where
    K: Resource<Scope = DynamicResourceScope> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    pub(crate) fn new(
        kubernetes: Kubernetes,
        (kind, older): (K::DynamicType, Option<K::DynamicType>),
        namespace: Option<String>,
    ) -> Self {
        Self {
            kubernetes,
            kind,
            older,
            namespace,
            objects: RwLock::default(),
            is_filled: watch::Sender::new(None),
        }
    }

    fn api_in(&self, namespace: Option<&str>, kind: &K::DynamicType) -> Api<K> {
        let client = self.kubernetes.client.clone();
        match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, kind),
            None => Api::all_with(client, kind),
        }
    }

    pub(crate) fn api(&self) -> Api<K> {
        self.api_in(self.namespace.as_deref(), &self.kind)
    }

    fn versions(&self) -> impl Iterator<Item = &K::DynamicType> {
        std::iter::once(&self.kind).chain(&self.older)
    }

    /// The kind at the best version that the cluster serves, if it serves any.
    async fn served(&self) -> Option<&K::DynamicType> {
        for kind in self.versions() {
            let api = self.api_in(self.namespace.as_deref(), kind);
            let listed = self.kubernetes.call(api.list(&ListParams::default().limit(1))).await;
            if !listed.is_err_and(|error| is_not_served(&error)) {
                return Some(kind);
            }
        }
        None
    }

    pub(crate) fn cached(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<K>> {
        self.objects.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// What is not in the copy may be in another shard or namespace, so the server is asked.
    pub(crate) async fn get(&self, key: &Key) -> kube::Result<Option<Arc<K>>> {
        if let Some(object) = self.cached(key) {
            return Ok(Some(object));
        }
        for kind in self.versions() {
            let api = self.api_in(Some(&key.namespace), kind);
            match self.kubernetes.call(api.get(&key.name)).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                found => return Ok(Some(Arc::new(found?))),
            }
        }
        Ok(None)
    }

    pub(crate) fn is_filled(&self) -> bool {
        *self.is_filled.borrow() == Some(true)
    }

    /// Waits until the first listing has ended, however it did.
    pub(crate) async fn first_attempt(&self) {
        let _ = self.is_filled.subscribe().wait_for(Option::is_some).await;
    }

    /// Watches for ever. `changed` gets each key with its object before and after.
    pub(crate) async fn run(
        &self,
        selector: Option<&str>,
        changed: impl Fn(&Key, Option<&K>, Option<&K>),
    ) {
        let mut kind = self.served().await.unwrap_or(&self.kind);
        while let Some(other) = self.watch(kind, selector, &changed).await {
            kind = other;
        }
    }

    /// Watches until the cluster serves another version in place of `kind`, and gives that.
    async fn watch(
        &self,
        kind: &K::DynamicType,
        selector: Option<&str>,
        changed: &impl Fn(&Key, Option<&K>, Option<&K>),
    ) -> Option<&K::DynamicType> {
        let api = self.api_in(self.namespace.as_deref(), kind);
        let config =
            watcher::Config { label_selector: selector.map(str::to_owned), ..Default::default() };
        let mut events = pin!(watch_kind(api, config.page_size(100)).default_backoff());
        let set = |key: Key, after: Option<Arc<K>>| {
            let mut objects = self.objects.write().unwrap_or_else(PoisonError::into_inner);
            let before = match &after {
                Some(after) => objects.insert(key.clone(), after.clone()),
                None => objects.remove(&key),
            };
            drop(objects);
            changed(&key, before.as_deref(), after.as_deref());
        };
        let (mut unlisted, mut last_error) = (HashSet::new(), None);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted = self.all().iter().map(|it| Key::of(&**it)).collect(),
                Ok(Event::Apply(mut object) | Event::InitApply(mut object)) => {
                    object.meta_mut().managed_fields = None;
                    object.annotations_mut().remove(LAST_APPLIED);
                    unlisted.remove(&Key::of(&object));
                    set(Key::of(&object), Some(Arc::new(object)));
                }
                Ok(Event::Delete(object)) => set(Key::of(&object), None),
                Ok(Event::InitDone) => {
                    unlisted.drain().for_each(|key| set(key, None));
                    self.is_filled.send_replace(Some(true));
                    last_error = None;
                }
                Err(error) => {
                    self.is_filled.send_modify(|is_filled| _ = is_filled.get_or_insert(false));
                    if let InitialListFailed(cause) | WatchStartFailed(cause) = &error
                        && is_not_served(cause)
                        && let Some(other) = self.served().await
                        && K::version(other) != K::version(kind)
                    {
                        return Some(other);
                    }
                    let error = with_causes(&error);
                    if last_error.as_ref() != Some(&error) {
                        tracing::warn!(kind = &*K::kind(&self.kind), "cannot watch: {error}");
                    }
                    last_error = Some(error);
                }
            }
        }
        None
    }
}

/// A listing is "not found" only if its kind is.
fn is_not_served(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}
