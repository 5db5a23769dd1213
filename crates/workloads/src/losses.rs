//! The objects whose deletion has to be asked for by name.

use keelctl_plan::{Address, Fate, Loss};
use serde_json::Value;

use crate::object::{ObjectId, items};

/// What a run removes, besides the objects themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Objects,
    /// The cluster goes too, and with it all that is only in its API.
    Cluster,
}

/// What is lost if the live `object` of `owner` is deleted.
pub fn loss(
    (owner, namespace): (&Address, &str),
    (id, object): (&ObjectId, &Value),
    extent: Extent,
) -> Option<Loss> {
    let deletes_claims =
        object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    let what = match id.sort() {
        ("", "PersistentVolumeClaim") => "volume claim, with its data",
        ("", "PersistentVolume") => "volume",
        ("apps", "StatefulSet") if deletes_claims && has_claims(object) => {
            "StatefulSet, with its volume claims and their data"
        }
        ("", "Namespace") => "namespace, with all that is in it",
        _ if extent == Extent::Cluster => return None,
        ("karpenter.sh", "NodePool") => "node pool, with its nodes",
        _ if id.is_crd() => "CRD, with every object of its kind",
        _ => return None,
    };
    let loss = Loss::new(owner.join(&id.label(namespace)), what, Fate::Removed);
    Some(Loss { part_of: Some(owner.clone()), ..loss })
}

/// Whether it makes volume claims for its pods.
pub fn has_claims(object: &Value) -> bool {
    !items(&object["spec"]["volumeClaimTemplates"]).is_empty()
}
