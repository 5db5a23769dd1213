//! Reads a release's records and objects, and has Helm render what an edit would make of them.

use std::sync::Arc;

use keelctl_nodes::ApiError;
use keelctl_plan::Failure;
use serde_json::Value;

use super::wanted::Wanted;
use crate::cluster::Placement;
use crate::fields::{is_same, object_leaves};
use crate::helm::program::{Helm, Package, Rendered, Subject};
use crate::helm::record::{History, Records, Status};
use crate::kube::{Kube, few_at_once};
use crate::losses::has_claims;
use crate::object::{
    LiveObjects, OWNER, Object, ObjectId, annotation, controller_of, is_kept, release_of,
};
use crate::readiness::{Bar, causes};

/// One release as it is. The default is that of a cluster that does not exist yet.
#[derive(Default)]
pub struct Observed {
    pub history: Option<History>,
    /// Those of its objects that exist, and after a preview those of the new revision's too.
    pub live: LiveObjects,
    /// What is wrong with its workloads.
    pub unready: Vec<String>,
}

/// What the next revision would be.
pub struct Preview {
    pub package: Arc<Package>,
    /// Or why the chart does not render.
    pub rendered: Result<Rendered, String>,
    pub crds: Vec<(Object, CrdChange)>,
}

pub enum CrdChange {
    Create,
    Update,
    Rejected(String),
}

pub fn records<'a>(kube: &'a Kube, placement: &'a Placement) -> Records<'a> {
    Records { kube, namespace: &placement.namespace, name: &placement.name }
}

pub fn subject<'a>(wanted: &'a Wanted, package: &'a Package) -> Subject<'a> {
    let Placement { name, namespace, .. } = &wanted.placement;
    Subject { name, namespace, package, values: &wanted.values }
}

impl Observed {
    pub async fn read(kube: &Kube, placement: &Placement) -> Result<Self, Failure> {
        let history = records(kube, placement).history().await?;
        let objects = history.iter().flat_map(History::objects);
        let live = kube.get_all(objects.map(|it| it.id.clone()).collect()).await?;
        Ok(Self { unready: causes(kube, &live, Bar::Available).await?, history, live })
    }

    /// Its history, unless that is only of a release that was uninstalled.
    pub fn installed(&self) -> Option<&History> {
        self.history.as_ref().filter(|it| it.latest.status != Status::Uninstalled)
    }

    pub fn controller(&self) -> Option<&'static str> {
        let own = self.live.iter().filter(|(id, _)| !id.is_namespace());
        own.filter_map(|(_, object)| controller_of(object)).next()
    }

    /// The objects of the deployed revision that someone has deleted.
    pub fn missing(&self) -> Vec<&ObjectId> {
        let deployed =
            self.installed().map(History::current).filter(|it| it.status == Status::Deployed);
        let ids = deployed.into_iter().flat_map(|it| &it.objects).map(|it| &it.id);
        ids.filter(|id| !id.is_transient() && !self.live.contains_key(id)).collect()
    }

    /// Whether it is as `wanted` says, so that neither Helm nor the chart is needed.
    pub fn is_settled(&self, wanted: &Wanted) -> bool {
        let latest = self.history.as_ref().map(|it| &it.latest);
        latest.is_some_and(|it| it.status == Status::Deployed && wanted.is_met_by(it))
            && self.missing().is_empty()
    }

    /// The live objects that are deleted if only `staying` stay.
    pub fn going(&self, placement: &Placement, staying: &[Object]) -> Vec<(&ObjectId, &Value)> {
        let objects = self.installed().into_iter().flat_map(History::objects);
        let dropped =
            objects.filter(|it| !is_kept(&it.body) && staying.iter().all(|new| new.id != it.id));
        let live = dropped.filter_map(|it| self.live.get_key_value(&it.id));
        let own = (placement.namespace.as_str(), placement.name.as_str());
        // Helm deletes what its record has, whoever owns that by now.
        let recorded = self.installed().into_iter().flat_map(|it| [&it.latest, it.current()]);
        let recorded: Vec<_> = recorded.flat_map(|it| &it.objects).map(|it| &it.id).collect();
        let goes = |(id, object): &(&ObjectId, &Value)| {
            // An upgrade heeds the mark on the live object. An uninstall does not.
            (staying.is_empty() || !has_keep_mark(object))
                && (recorded.contains(id) || release_of(object).is_none_or(|it| it == own))
        };
        live.filter(goes).collect()
    }

    /// What an uninstall leaves that users may expect it to take.
    pub fn staying(&self, namespace: &str) -> Vec<String> {
        let Some(history) = self.installed() else { return Vec::new() };
        let kept = history
            .objects()
            .into_iter()
            .filter(|it| is_kept(&it.body))
            .chain(&history.latest.crds);
        let retains = |it: &Value| {
            it["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] != "Delete"
        };
        let with_claims = self.live.iter().filter(|(_, it)| has_claims(it) && retains(it));
        let claims =
            with_claims.map(|(id, _)| format!("the volume claims of {}", id.label(namespace)));
        kept.map(|it| it.id.label(namespace)).chain(claims).collect()
    }

    /// Renders the next revision, and reads those of its objects that are not known yet.
    pub async fn preview(
        &mut self,
        (helm, kube): (&Helm, Option<&Kube>),
        wanted: &Wanted,
        package: Arc<Package>,
    ) -> Result<Preview, Failure> {
        let is_upgrade = self.history.as_ref().is_some_and(|it| !it.needs_install());
        let rendered = helm.render(&subject(wanted, &package), kube, is_upgrade).await;
        let mut crds = Vec::new();
        if let Ok(rendered) = &rendered {
            let owner = format!("release/{}/{}", wanted.placement.namespace, wanted.placement.name);
            let changes = rendered.crds.iter().map(|it| crd_change(kube, it, &owner, is_upgrade));
            crds.extend(few_at_once(changes.collect()).await?.into_iter().flatten());
            if let Some(kube) = kube {
                let ids = rendered.objects.iter().map(|it| it.id.clone());
                let more =
                    kube.get_all(ids.filter(|it| !self.live.contains_key(it)).collect()).await?;
                self.live.extend(more);
            }
        }
        Ok(Preview { package, rendered: rendered.map_err(|it| it.message), crds })
    }
}

/// On a live object, Helm takes only this very spelling.
fn has_keep_mark(object: &Value) -> bool {
    annotation(object, "helm.sh/resource-policy") == Some("keep")
}

/// Charts share CRDs, so one that something else has is left as it is. One with no owner is from
/// `helm install`, and so this release's if the release was there before.
async fn crd_change(
    kube: Option<&Kube>,
    crd: &Object,
    owner: &str,
    is_upgrade: bool,
) -> Result<Option<(Object, CrdChange)>, ApiError> {
    let crd = crd.clone().annotated(OWNER, owner);
    let live = match kube {
        Some(kube) => kube.get(&crd.id).await?.map(|live| (kube, live)),
        None => None,
    };
    let Some((kube, live)) = live else { return Ok(Some((crd, CrdChange::Create))) };
    let is_ours = annotation(&live, OWNER).map_or(is_upgrade, |it| it == owner);
    if !is_ours || release_of(&live).is_some() || controller_of(&live).is_some() {
        return Ok(None);
    }
    let leaves = |object: &Value| Value::from_iter(object_leaves(object));
    Ok(match kube.dry_run(&crd).await {
        Ok(next) if is_same(&leaves(&live), &leaves(&next)) => None,
        Ok(_) | Err(ApiError::Denied(_)) => Some((crd, CrdChange::Update)),
        Err(ApiError::Refused(why)) => Some((crd, CrdChange::Rejected(why))),
        Err(error) => return Err(error),
    })
}
