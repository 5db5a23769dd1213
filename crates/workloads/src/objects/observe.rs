//! Reads a set's objects, and asks the cluster what an apply would make of each.

use std::collections::BTreeSet;

use keelctl_manifest::is_unknown;
use keelctl_nodes::ApiError;
use keelctl_plan::{Failure, digest};
use serde_json::Value;

use super::inventory::{Inventory, owner};
use crate::cluster::Placement;
use crate::kube::{Kube, few_at_once};
use crate::object::{LiveObjects, OWNER, Object, ObjectId, annotation};
use crate::readiness::{Bar, causes};

/// An annotation: a hash of the object as it was applied. It tells of an edit where no dry run can.
pub const DIGEST: &str = "keelctl/digest-v1";

/// What the cluster says of applying one object.
pub enum DryRun {
    Accepted(Value),
    /// It does not have the object's kind.
    Unserved,
    Rejected(String),
    /// It was not asked, or the caller may not ask.
    Skipped,
}

pub struct Declared {
    /// With keelctl's annotations.
    pub object: Object,
    pub live: Option<Value>,
    pub dry_run: DryRun,
}

#[derive(Default)]
pub struct Observed {
    pub inventory: Inventory,
    pub declared: Vec<Declared>,
    /// The objects that the set applied, that are still its own, and that it no longer declares.
    pub undeclared: LiveObjects,
    /// The namespaces that its objects need, and that neither it nor the cluster has.
    pub missing_namespaces: BTreeSet<String>,
    pub unready: Vec<String>,
}

fn marked(object: &Object, placement: &Placement) -> Object {
    let mut sorted = object.body.clone();
    sorted.sort_all_objects();
    let hash = digest([sorted.to_string()], 16);
    object.clone().annotated(OWNER, &owner(placement)).annotated(DIGEST, &hash)
}

/// The namespaces that `objects` are in, and that none of them is.
pub fn namespaces<'a>(objects: impl Iterator<Item = &'a Object> + Clone) -> BTreeSet<String> {
    let is_declared = |name: &str| objects.clone().any(|it| it.id == ObjectId::of_namespace(name));
    let all: BTreeSet<_> = objects.clone().map(|it| it.id.namespace.clone()).collect();
    all.into_iter().filter(|it| !it.is_empty() && !is_declared(it)).collect()
}

impl Observed {
    /// For a cluster that does not exist yet.
    pub fn of_new_cluster(placement: &Placement, objects: &[Object]) -> Self {
        let declared = |it: &Object| Declared {
            object: marked(it, placement),
            live: None,
            dry_run: if it.id.is_custom() { DryRun::Unserved } else { DryRun::Skipped },
        };
        Self { declared: objects.iter().map(declared).collect(), ..Self::default() }
    }

    pub async fn read(
        kube: &Kube,
        placement: &Placement,
        objects: &[Object],
        with_dry_run: bool,
    ) -> Result<Self, Failure> {
        let inventory = Inventory::read(kube, &placement.name).await?.unwrap_or_default();
        let mut objects: Vec<_> = objects.iter().map(|it| marked(it, placement)).collect();
        kube.settle(&mut objects).await?;

        let needed: BTreeSet<_> =
            objects.iter().map(|it| ObjectId::of_namespace(&it.id.namespace)).collect();
        let present =
            kube.get_all(needed.into_iter().filter(|it| !it.name.is_empty()).collect()).await?;
        let is_there =
            |name: &str| name.is_empty() || present.contains_key(&ObjectId::of_namespace(name));
        let mut missing_namespaces = namespaces(objects.iter());
        missing_namespaces.retain(|it| !is_there(it));

        let dropped = inventory.objects.iter().filter(|id| objects.iter().all(|it| it.id != **id));
        let mut undeclared = kube.get_all(dropped.cloned().collect()).await?;
        undeclared.retain(|_, it| annotation(it, OWNER) == Some(&owner(placement)));

        let look = |object: Object| {
            let may_try = with_dry_run && is_there(&object.id.namespace);
            Declared::read(kube, object, may_try)
        };
        let declared = few_at_once(objects.into_iter().map(look).collect()).await?;
        let live = declared.iter().filter_map(|it| Some((it.object.id.clone(), it.live.clone()?)));
        let unready = causes(kube, &live.collect(), Bar::Available).await?;
        Ok(Self { inventory, declared, undeclared, missing_namespaces, unready })
    }
}

impl Declared {
    async fn read(kube: &Kube, object: Object, may_try: bool) -> Result<Self, ApiError> {
        let live = kube.get_like(&object).await?;
        let dry_run = if !kube.serves(&object).await? {
            DryRun::Unserved
        } else if !may_try || is_unknown(&object.body.to_string()) {
            DryRun::Skipped
        } else {
            match kube.dry_run(&object).await {
                Ok(next) => DryRun::Accepted(next),
                Err(ApiError::Denied(_)) => DryRun::Skipped,
                // A field that the schema lacks, and a webhook that is down, are both a 500.
                Err(ApiError::Refused(why) | ApiError::Failing(why)) => DryRun::Rejected(why),
                Err(error) => return Err(error),
            }
        };
        Ok(Self { object, live, dry_run })
    }
}
