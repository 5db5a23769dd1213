//! Reading and writing objects of any kind, by what the cluster's discovery says of it.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use keelctl_nodes::{ApiError, ClusterApi, Connect, found, list_all};
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::host::Host;
use crate::object::{LiveObjects, OWNER, Object, ObjectId};

const FIELD_MANAGER: &str = "keelctl";
const MOST_AT_ONCE: usize = 12;

/// The results of `calls`, in their order.
pub async fn few_at_once<T, E>(
    calls: Vec<impl Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    stream::iter(calls).buffered(MOST_AT_ONCE).try_collect().await
}

/// A kind that the cluster serves, at one version.
#[derive(Clone)]
struct Served {
    resource: ApiResource,
    is_namespaced: bool,
}

impl Served {
    fn api(&self, api: &ClusterApi, namespace: &str) -> Api<DynamicObject> {
        match self.is_namespaced && !namespace.is_empty() {
            true => Api::namespaced_with(api.client(), namespace, &self.resource),
            false => Api::all_with(api.client(), &self.resource),
        }
    }
}

#[derive(Default)]
struct Discovery {
    /// The `apiVersion`s of each group, the preferred one first.
    groups: Option<HashMap<String, Vec<String>>>,
    resources: HashMap<String, APIResourceList>,
}

/// One cluster's objects. It remembers which kinds there are.
pub struct Kube {
    pub host: Arc<Host>,
    discovery: Mutex<Discovery>,
}

impl Kube {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, discovery: Mutex::default() }
    }

    /// Has it ask again which kinds there are.
    pub async fn rediscover(&self) {
        *self.discovery.lock().await = Discovery::default();
    }

    async fn groups(&self) -> Result<HashMap<String, Vec<String>>, ApiError> {
        let mut discovery = self.discovery.lock().await;
        if let Some(groups) = &discovery.groups {
            return Ok(groups.clone());
        }
        let list = |api: ClusterApi| async move { Ok(api.client().list_api_groups().await?) };
        let mut groups = HashMap::from([(String::new(), vec!["v1".to_owned()])]);
        for group in self.host.with_retries(list).await?.groups {
            let mut versions = group.versions;
            versions.sort_by_key(|it| Some(it) != group.preferred_version.as_ref());
            groups.insert(group.name, versions.into_iter().map(|it| it.group_version).collect());
        }
        Ok(discovery.groups.insert(groups).clone())
    }

    async fn resources(&self, api_version: &str) -> Result<APIResourceList, ApiError> {
        let mut discovery = self.discovery.lock().await;
        if let Some(list) = discovery.resources.get(api_version) {
            return Ok(list.clone());
        }
        let list = |api: ClusterApi| async move {
            Ok(found(match api_version.contains('/') {
                true => api.client().list_api_group_resources(api_version).await,
                false => api.client().list_core_api_resources(api_version).await,
            })?)
        };
        let list = self.host.with_retries(list).await?.unwrap_or_default();
        discovery.resources.insert(api_version.to_owned(), list.clone());
        Ok(list)
    }

    async fn served_at(&self, api_version: &str, kind: &str) -> Result<Option<Served>, ApiError> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        if !self
            .groups()
            .await?
            .get(group)
            .is_some_and(|all| all.iter().any(|it| it == api_version))
        {
            return Ok(None);
        }
        let mut resources = self.resources(api_version).await?.resources.into_iter();
        Ok(resources.find(|it| it.kind == kind && !it.name.contains('/')).map(|it| {
            let kind = GroupVersionKind::gvk(group, version, kind);
            let resource = ApiResource::from_gvk_with_plural(&kind, &it.name);
            Served { resource, is_namespaced: it.namespaced }
        }))
    }

    async fn served(&self, (group, kind): (&str, &str)) -> Result<Option<Served>, ApiError> {
        for api_version in self.groups().await?.remove(group).unwrap_or_default() {
            if let Some(served) = self.served_at(&api_version, kind).await? {
                return Ok(Some(served));
            }
        }
        Ok(None)
    }

    /// Whether it has the object's kind at the object's version.
    pub async fn serves(&self, object: &Object) -> Result<bool, ApiError> {
        Ok(self.served_at(object.api_version(), &object.id.kind).await?.is_some())
    }

    /// Its version, and what a chart finds in `.Capabilities.APIVersions`.
    pub async fn capabilities(&self) -> Result<(String, Vec<String>), ApiError> {
        let ask = |api: ClusterApi| async move { Ok(api.client().apiserver_version().await?) };
        let (version, mut all) = (self.host.with_retries(ask).await?.git_version, Vec::new());
        for api_version in self.groups().await?.into_values().flatten() {
            // An aggregated API, such as that of metrics, is served by pods that may be down.
            let list = |api: ClusterApi| {
                let api_version = &api_version;
                async move { Ok(api.client().list_api_group_resources(api_version).await.ok()) }
            };
            let kinds = self.host.with_retries(list).await?.unwrap_or_default().resources;
            all.extend(kinds.iter().map(|it| format!("{api_version}/{}", it.kind)));
            all.push(api_version);
        }
        all.sort();
        all.dedup();
        Ok((version, all))
    }

    /// Takes the namespace off those whose kind has none.
    pub async fn settle(&self, objects: &mut [Object]) -> Result<(), ApiError> {
        for object in objects {
            if self.served(object.id.sort()).await?.is_some_and(|it| !it.is_namespaced) {
                object.id.namespace.clear();
            }
        }
        Ok(())
    }

    async fn get_as(
        &self,
        served: Option<Served>,
        id: &ObjectId,
    ) -> Result<Option<Value>, ApiError> {
        let Some(served) = &served else { return Ok(None) };
        let get = |api: ClusterApi| async move {
            Ok(found(served.api(&api, &id.namespace).get(&id.name).await)?)
        };
        Ok(self.host.with_retries(get).await?.map(|it| json!(it)))
    }

    pub async fn get(&self, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        self.get_as(self.served(id.sort()).await?, id).await
    }

    /// The live form of `object`, at its own version where that is served.
    pub async fn get_like(&self, object: &Object) -> Result<Option<Value>, ApiError> {
        match self.served_at(object.api_version(), &object.id.kind).await? {
            None => self.get(&object.id).await,
            served => self.get_as(served, &object.id).await,
        }
    }

    /// Those that exist.
    pub async fn get_all(&self, ids: Vec<ObjectId>) -> Result<LiveObjects, ApiError> {
        let found = few_at_once(ids.iter().map(|id| self.get(id)).collect()).await?;
        Ok(ids.into_iter().zip(found).filter_map(|(id, it)| Some((id, it?))).collect())
    }

    /// Those of one kind that have these labels. No `namespace` stands for all.
    pub async fn list(
        &self,
        sort: (&str, &str),
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>, ApiError> {
        let Some(served) = &self.served(sort).await? else { return Ok(Vec::new()) };
        let list = |api: ClusterApi| {
            list_all(served.api(&api, namespace), ListParams::default().labels(labels))
        };
        Ok(self.host.with_retries(list).await?.iter().map(|it| json!(it)).collect())
    }

    /// Server-side apply, which takes over the fields that `object` sets and leaves all others.
    pub async fn apply(&self, object: &Object) -> Result<Value, ApiError> {
        let apply = |api| self.send(api, object, false);
        self.host.with_retries(apply).await
    }

    /// What [`Self::apply`] would make of it.
    pub async fn dry_run(&self, object: &Object) -> Result<Value, ApiError> {
        self.host.with_brief_retries(|api| self.send(api, object, true)).await
    }

    async fn send(
        &self,
        api: ClusterApi,
        object: &Object,
        dry_run: bool,
    ) -> Result<Value, ApiError> {
        let ObjectId { kind, namespace, name, .. } = &object.id;
        let unknown = || ApiError::Refused(format!("it has no {kind} in {}", object.api_version()));
        let served = self.served_at(object.api_version(), kind).await?.ok_or_else(unknown)?;
        let params = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER).force() };
        let (params, body) = (params.validation_strict(), Patch::Apply(&object.body));
        Ok(json!(served.api(&api, namespace).patch(name, &params, &body).await?))
    }

    /// Takes off the mark by which a set of objects knows it as its own.
    pub async fn disown(&self, id: &ObjectId) -> Result<(), ApiError> {
        let Some(served) = &self.served(id.sort()).await? else { return Ok(()) };
        let patch = &Patch::Merge(json!({"metadata": {"annotations": {OWNER: null}}}));
        let send = |api: ClusterApi| async move {
            let objects = served.api(&api, &id.namespace);
            found(objects.patch(&id.name, &PatchParams::default(), patch).await)?;
            Ok(())
        };
        self.host.with_retries(send).await
    }

    /// Starts its deletion, if it exists. What it owns goes too.
    pub async fn delete(&self, id: &ObjectId) -> Result<(), ApiError> {
        let Some(served) = &self.served(id.sort()).await? else { return Ok(()) };
        let delete = |api: ClusterApi| async move {
            let objects = served.api(&api, &id.namespace);
            found(objects.delete(&id.name, &DeleteParams::background()).await)?;
            Ok(())
        };
        self.host.with_retries(delete).await
    }

    pub async fn make_namespace(&self, name: &str) -> Result<(), ApiError> {
        let make = |api: ClusterApi| async move { keelctl_eks::make_namespace(&api, name).await };
        self.host.with_retries(make).await
    }
}
