//! The list of the objects that one document has applied, in a ConfigMap. An object is listed before
//! it is written, and until it is gone, so none is ever lost sight of.

use std::collections::BTreeSet;

use keelctl_nodes::ApiError;
use keelctl_plan::{Address, Failure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Origin, Placement};
use crate::kube::Kube;
use crate::object::{Object, ObjectId};

const NAMESPACE: &str = "kube-system";
const PREFIX: &str = "keelctl-objects-";
/// Its value is the version of the format.
const LABEL: &str = "keelctl/inventory";
const DATA_KEY: &str = "inventory";

/// The document's address within its cluster, which each of its objects carries.
pub fn owner(placement: &Placement) -> String {
    format!("objects/{}", placement.name)
}

pub fn address(placement: &Placement) -> Address {
    placement.cluster.address().join(&owner(placement))
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub name: String,
    /// The document's own.
    pub namespace: String,
    pub origin: Origin,
    pub objects: BTreeSet<ObjectId>,
}

fn id_of(name: &str) -> ObjectId {
    ObjectId::new("", "ConfigMap", NAMESPACE, &format!("{PREFIX}{name}"))
}

impl Inventory {
    fn parse(object: &Value) -> Result<Self, Failure> {
        let text = object["data"][DATA_KEY]
            .as_str()
            .filter(|_| object["metadata"]["labels"][LABEL] == "1");
        text.and_then(|it| serde_json::from_str(it).ok()).ok_or_else(|| {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            Failure::new(format!("the ConfigMap {NAMESPACE}/{name} is no inventory that this keelctl can read"))
                .hint("A newer keelctl may have written it. If it was edited by hand, delete it; the next apply makes it again.")
        })
    }

    pub async fn read(kube: &Kube, name: &str) -> Result<Option<Self>, Failure> {
        kube.get(&id_of(name)).await?.as_ref().map(Self::parse).transpose()
    }

    /// All that the cluster has, and that can be read.
    pub async fn list(kube: &Kube) -> Result<Vec<Self>, ApiError> {
        let all = kube.list(("", "ConfigMap"), NAMESPACE, LABEL).await?;
        Ok(all.iter().filter_map(|it| Self::parse(it).ok()).collect())
    }

    /// Reads it, and writes what `edit` makes of its objects. An empty one is deleted.
    pub async fn edit(
        kube: &Kube,
        placement: &Placement,
        edit: impl FnOnce(&mut BTreeSet<ObjectId>),
    ) -> Result<(), Failure> {
        let (Placement { name, namespace, origin, .. }, id) =
            (placement.clone(), id_of(&placement.name));
        let before = Self::read(kube, &name).await?;
        let mut objects = before.as_ref().map(|it| it.objects.clone()).unwrap_or_default();
        edit(&mut objects);
        let after = Self { name, namespace, origin, objects };
        if after.objects.is_empty() {
            kube.delete(&id).await?;
        } else if before.as_ref() != Some(&after) {
            let body = json!({
                "apiVersion": "v1", "kind": "ConfigMap",
                "metadata": {"name": id.name, "labels": {LABEL: "1"}},
                "data": {DATA_KEY: json!(after).to_string()},
            });
            kube.apply(&Object { id, body }).await?;
        }
        Ok(())
    }
}
